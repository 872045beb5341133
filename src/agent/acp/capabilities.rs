//! The `initialize` handshake.

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, AgentCapabilities, AuthState, ClientCapabilities,
    ClientSessionCapabilities, Implementation, InitializeRequest, InitializeResponse,
    NoticeCapabilities, TokenUsageCapabilities,
};

use super::connection::Connection;
use super::errors::make_protocol_error;
use super::wire::AuthStatus;
use crate::agent::BackendError;

/// In version 2, the response to `session/prompt` no longer marks the end of the turn.
const VERSION: ProtocolVersion = ProtocolVersion::V1;

/// Declares no `fs` or `terminal` capability, so the agent uses its own file and shell tools.
pub fn negotiate_capabilities(
    connection: &mut Connection,
) -> Result<AgentCapabilities, BackendError> {
    // Without `notices`, the agent sends its warnings as model output.
    let session = ClientSessionCapabilities::new()
        .notices(NoticeCapabilities::new())
        .token_usage(TokenUsageCapabilities::new());
    let request = InitializeRequest::new(VERSION)
        .client_capabilities(ClientCapabilities::new().session(session))
        .client_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")));
    let result = connection.call_method(AGENT_METHOD_NAMES.initialize, request)?;
    match serde_json::from_value::<InitializeResponse>(result) {
        Ok(response) if response.protocol_version == VERSION => Ok(response.agent_capabilities),
        _ => Err(make_protocol_error(format!("a protocol version other than {VERSION}"))),
    }
}

/// An agent without credentials may open a session, and fail only at the first prompt.
pub fn is_logged_out(connection: &mut Connection, capabilities: &AgentCapabilities) -> bool {
    let status = capabilities.auth.status.is_some().then(|| {
        connection.call_method(AGENT_METHOD_NAMES.auth_status, serde_json::Map::new()).ok()
    });
    let state = status.flatten().and_then(|status| serde_json::from_value(status).ok());
    state
        .or_else(|| connection.get_auth_status())
        .is_some_and(|status: AuthStatus| status.state == AuthState::Unauthenticated)
}

/// Prefers `session/resume`, since `session/load` replays the conversation to the client.
pub fn select_restore_method(capabilities: &AgentCapabilities) -> Option<&'static str> {
    let can_resume = capabilities.session_capabilities.resume.is_some();
    (can_resume.then_some(AGENT_METHOD_NAMES.session_resume))
        .or(capabilities.load_session.then_some(AGENT_METHOD_NAMES.session_load))
}
