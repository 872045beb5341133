//! Secret values, and their redaction from all output.

mod detection;
mod registry;

pub use detection::{
    is_env_file, is_sample_name, list_env_file_secrets, register_env_file, register_environment,
};
pub use registry::{Secret, StreamRedactor, find_secrets, has_secrets, redact, redact_bytes};
