//! Model providers for blueprint prompts, behind one blocking trait.

mod agent;
mod anthropic;
mod chat;
mod credentials;
mod cursor;
mod demo;
mod error;
mod error_response;
mod factory;
mod http;
mod interface;
mod presets;
mod settings;
mod sse;

pub use agent::AgentProvider;
pub use error::{ProviderError, ProviderErrorKind};
pub use factory::create_provider;
pub use interface::{FollowUp, Provider, Reply, Request, Usage, UsageSource, estimate_tokens};
pub use presets::ProviderName;
pub use settings::{ProviderChoice, Settings};
