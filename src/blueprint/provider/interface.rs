//! The `Provider` trait, with its request and reply types.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::ProviderError;
use crate::process::Interrupt;

pub trait Provider: Send + Sync {
    /// Sends `request` without retries. `progress` receives each chunk of a streamed reply.
    fn send_request(
        &self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, ProviderError>;
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Schema name, in letters and underscores, such as `database`.
    pub name: &'a str,
    pub model: &'a str,
    /// Must include the schema and request JSON: most services do not pass `schema` to the model.
    pub instructions: &'a str,
    pub prompt: &'a str,
    /// Enforced if the service supports it. `None` requests plain text.
    pub schema: Option<&'a Value>,
    pub follow_up: Option<FollowUp<'a>>,
}

impl Request<'_> {
    /// Returns the system message, followed by the conversation.
    pub(super) fn build_chat_messages(&self) -> Vec<Value> {
        let mut turns = vec![("system", self.instructions), ("user", self.prompt)];
        if let Some(follow_up) = self.follow_up {
            // Some services reject an empty message.
            let earlier = Some(follow_up.reply.text.trim()).filter(|text| !text.is_empty());
            turns.extend([("assistant", earlier.unwrap_or("…")), ("user", follow_up.message)]);
        }
        turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
    }

    /// Returns the text of each message in the conversation, in order.
    pub(super) fn list_messages(&self) -> impl Iterator<Item = &str> {
        let earlier =
            self.follow_up.iter().flat_map(|follow_up| [&*follow_up.reply.text, follow_up.message]);
        [self.instructions, self.prompt].into_iter().chain(earlier)
    }
}

/// A follow-up message to an earlier `reply` with the same instructions and prompt.
#[derive(Clone, Copy)]
pub struct FollowUp<'a> {
    pub reply: &'a Reply,
    pub message: &'a str,
}

pub struct Reply {
    pub text: String,
    /// The reply reached `max_tokens`. Always false for Cursor, which does not report it.
    pub is_truncated: bool,
    pub usage: Usage,
    pub model: String,
    /// `None` if the reply was not streamed.
    pub first_token: Option<Duration>,
    /// Handle to server-side state for a follow-up, released on drop.
    pub conversation: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes cached tokens.
    pub input: u64,
    /// Includes reasoning tokens.
    pub output: u64,
    pub source: UsageSource,
    /// In US dollars, where the service reports it.
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UsageSource {
    Reported,
    Estimated,
}

impl Usage {
    pub fn from_estimate(request: &Request, reply: &str) -> Self {
        Self {
            input: request.list_messages().map(estimate_tokens).sum(),
            output: estimate_tokens(reply),
            source: UsageSource::Estimated,
            cost: None,
        }
    }
}

/// Assumes four bytes per token, which approximates English and JSON.
pub fn estimate_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
