//! Project root discovery, settings and API keys.

mod agents;
mod api_keys;
mod checks;
mod cycle_limit;
mod env_secrets;
mod forwarded_keys;
mod layers;
mod paths;
mod presets;
mod project;
mod review;
mod settings;
mod workers;

pub use crate::routing::BackendName;
pub use agents::AcpAgent;
pub use api_keys::{EnvFile, VariableOrigin, Variables, load_agent_keys, load_cursor_key};
pub use checks::{Check, CheckPolicy};
pub use cycle_limit::CycleLimit;
pub use env_secrets::{register_env_files, register_project_secrets};
pub use forwarded_keys::{load_forwarded_keys, remove_agent_keys};
pub use layers::ConfigSources;
pub use paths::{CONFIG_FILE, ROOT_VARIABLE, find_root};
pub use presets::{AgentPreset, TokenReport, VariableValue};
pub use project::Project;
pub use review::ReviewMode;
pub use settings::{Backoff, Money, RetryOn, Settings, TaskSource};
pub use workers::{JobCount, RemoteWorker};
