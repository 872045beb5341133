//! Workflow errors. The CLI maps `ErrorKind` to an exit code, and the server to an HTTP status.

use std::fmt::Display;

use super::provider::{ProviderError, ProviderErrorKind};
use crate::error::UserError;
use crate::process::Signal;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: ErrorKind,
    pub details: UserError,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorKind {
    NotFound,
    /// The status forbids the operation, or the blueprint is locked.
    WrongState,
    BadInput,
    /// A provider call failed, or its reply was invalid.
    Provider,
    Interrupted(Signal),
    /// A database or file system error.
    Internal,
}

impl ErrorKind {
    pub(super) fn with_message(self, message: impl Display, hint: impl Display) -> Error {
        let details = UserError { message: message.to_string(), hint: Some(hint.to_string()) };
        Error { kind: self, details }
    }
}

impl From<ProviderError> for Error {
    fn from(error: ProviderError) -> Self {
        let kind = match error.kind {
            ProviderErrorKind::Interrupted(signal) => ErrorKind::Interrupted(signal),
            _ => ErrorKind::Provider,
        };
        Self { kind, details: error.error }
    }
}

impl From<Signal> for Error {
    fn from(signal: Signal) -> Self {
        ProviderError::from(signal).into()
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self { kind: ErrorKind::Internal, details: UserError::from_chain(&error) }
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Interrupted(signal) => signal.into(),
            _ => error.details.into(),
        }
    }
}
