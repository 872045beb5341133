//! The error type of a provider call.

use std::fmt::Display;
use std::time::Duration;

use crate::error::UserError;
use crate::process::Signal;
use crate::{secrets, text};

#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct ProviderError {
    pub kind: ProviderErrorKind,
    /// The message is redacted and truncated.
    pub error: UserError,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProviderErrorKind {
    /// The only retryable kind. `wait` is the delay that the service requested.
    Transient {
        wait: Option<Duration>,
    },
    Unauthorized,
    QuotaExhausted,
    /// The request is invalid, for example an unknown model or an oversized prompt.
    Rejected,
    Interrupted(Signal),
}

impl ProviderErrorKind {
    pub fn with_message(self, message: impl Display, hint: impl Display) -> ProviderError {
        // Redact before truncating, which could leave a partial key.
        let message = text::truncate_line(&secrets::redact(&message.to_string()), 500);
        let message = text::sanitize_controls(&message).into_owned();
        ProviderError { kind: self, error: UserError { message, hint: Some(hint.to_string()) } }
    }
}

impl From<Signal> for ProviderError {
    fn from(signal: Signal) -> Self {
        let error = UserError { message: signal.to_string(), hint: None };
        Self { kind: ProviderErrorKind::Interrupted(signal), error }
    }
}
