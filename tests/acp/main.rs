//! Tests of the Agent Client Protocol backend against a fake agent.

mod bad_input;
mod failures;
mod keys;
mod models;
mod permissions;
mod presets;
mod protocol;
mod routing;
#[cfg(target_os = "linux")]
mod shutdown;
mod usage_limits;

/// Disables the delay between retries.
const NO_BACKOFF: &str = "--retry-backoff-seconds 0";
