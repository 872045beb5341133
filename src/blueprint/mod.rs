//! Generates a validated design from an idea. The CLI and the server both call `BlueprintService`.

/// Implements `Display` for unit-only enums, using their serialized variant names.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}

pub mod checks;
pub mod diff;
mod error;
mod event;
#[cfg(all(test, target_os = "linux"))]
mod external_tool_tests;
#[cfg(test)]
mod fixtures;
mod manifest;
pub mod model;
mod mutex;
pub mod provider;
pub mod render;
pub mod server;
mod service;
mod state;
pub mod stats;
mod store;
mod workflow;

pub use error::Error;
pub use event::{Agent, Event};
pub use manifest::find_manifest;
pub use service::BlueprintService;
pub use state::{
    Blueprint, BlueprintStatus, Preferences, Speaker, TranscriptEntry, validate_input_text,
};
pub use store::{ExportOutcome, ExportedFile};
pub use workflow::{ProviderConnection, WorkflowContext};
