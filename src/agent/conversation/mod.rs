//! Sends messages to one agent session, with retries and timeouts. It uses no journal or run state.

mod client;
mod cost;
mod error;
mod message;
mod policy;
mod retry;
mod session;
mod turn;

pub use client::AgentClient;
pub use error::{ConversationError, TurnError};
pub use message::{InitialPrompt, Message};
pub use policy::AgentPolicy;
pub use session::{Conversation, WorkState};
