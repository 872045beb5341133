//! The signals that stop a command.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    #[error("the terminal was closed")]
    Hangup = 1,
    #[error("interrupted")]
    Interrupt = 2,
    #[error("terminated")]
    Terminate = 15,
}

impl Signal {
    pub(super) const ALL: [Self; 3] = [Self::Hangup, Self::Interrupt, Self::Terminate];

    pub fn exit_code(self) -> u8 {
        128 + self as u8
    }
}
