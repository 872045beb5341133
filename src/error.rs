//! A user-facing error, with a hint that names the next step.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct UserError {
    #[serde(rename = "cause")]
    pub message: String,
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

pub fn make_user_error(message: impl Display, hint: impl Display) -> anyhow::Error {
    UserError { message: message.to_string(), hint: Some(hint.to_string()) }.into()
}

impl UserError {
    /// Joins the messages of `error`'s source chain, and takes the first hint in the chain.
    pub fn from_chain(error: &anyhow::Error) -> Self {
        let hint = error.chain().find_map(|cause| cause.downcast_ref::<Self>()?.hint.clone());
        Self { message: format!("{error:#}"), hint }
    }
}

pub trait HintExt<T> {
    /// Attaches `hint`, unless the error already has a hint.
    fn with_hint(self, hint: impl Display) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> HintExt<T> for Result<T, E> {
    fn with_hint(self, hint: impl Display) -> anyhow::Result<T> {
        self.map_err(|error| {
            let error = UserError::from_chain(&error.into());
            make_user_error(error.message, error.hint.unwrap_or_else(|| hint.to_string()))
        })
    }
}
