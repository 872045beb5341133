//! JSON-RPC framing, and the messages that the schema crate omits or parses too strictly.
//!
//! The schema requires fields that this client never reads, such as the `name` of a permission
//! option. The types here omit them, so that a missing label does not discard the message.

use std::collections::HashMap;

use agent_client_protocol_schema::v1::{
    AuthState, JsonRpcMessage, PermissionOptionId, PermissionOptionKind, RequestId, SessionId,
    ToolCallUpdate,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::agent::BackendError;
use crate::events::{Todo, Usage};

/// The `result` or the `error` of a JSON-RPC response.
pub type RpcResult = Result<Value, BackendError>;

/// A command for the thread that writes to the agent's stdin.
pub enum Outgoing {
    Line(String),
    /// Closes stdin, which is the protocol's request to exit.
    Eof,
}

impl Outgoing {
    pub fn from_message(message: impl Serialize) -> Self {
        Self::Line(format!("{}\n", json!(JsonRpcMessage::wrap(message))))
    }
}

/// Any JSON-RPC message. The payloads stay unparsed until `method` and `id` are known.
#[derive(Deserialize)]
pub struct Incoming<'a> {
    pub jsonrpc: Option<&'a str>,
    pub id: Option<RequestId>,
    pub method: Option<String>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    pub result: Option<Value>,
    pub error: Option<Value>,
}

/// Returns `None` if `json` is not a `T`. Callers skip such a message, since agents extend the protocol.
pub fn parse_payload<T: DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(json).inspect_err(|error| tracing::debug!("invalid payload: {error}")).ok()
}

/// Parses a `ToolCall` or a `ToolCallUpdate`, without the tool's output. The output is unused and
/// can be large, and an agent that truncates it can leave an unpaired surrogate, which serde rejects.
pub fn parse_tool_call(json: &str) -> Option<ToolCallUpdate> {
    let mut fields: HashMap<&str, &RawValue> = serde_json::from_str(json).ok()?;
    fields.retain(|key, _| !["content", "rawOutput", "_meta"].contains(key));
    parse_payload(&serde_json::to_string(&fields).ok()?)
}

/// The parameters of `session/set_model`, which the protocol has dropped and Gemini CLI still needs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetSessionModelRequest<'a> {
    pub session_id: SessionId,
    pub model_id: &'a str,
}

/// The result of `auth/status`, and the parameters of `auth/status_update`.
#[derive(Clone, Deserialize)]
pub struct AuthStatus {
    pub state: AuthState,
}

/// Parses the `usage` member of `parent`. A missing count is 0.
pub fn parse_usage(parent: &Value) -> Usage {
    let [input, output, total] = ["inputTokens", "outputTokens", "totalTokens"]
        .map(|key| parent["usage"][key].as_u64().unwrap_or(0));
    Usage { input, output, total: total.max(input.saturating_add(output)) }
}

/// The parameters of `session/update`. `update` is parsed by its `UpdateTag`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionNotification<'a> {
    pub session_id: String,
    #[serde(borrow)]
    pub update: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateTag {
    pub session_update: String,
}

#[derive(Deserialize)]
pub struct Plan {
    pub entries: Vec<Todo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: Box<RawValue>,
    #[serde(default)]
    options: Vec<Value>,
}

impl PermissionRequest {
    pub fn find_option(&self, kind: PermissionOptionKind) -> Option<PermissionOptionId> {
        let option = self.options.iter().find(|option| option["kind"] == json!(kind))?;
        option["optionId"].as_str().map(PermissionOptionId::new)
    }
}
