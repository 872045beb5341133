//! Creates backends by agent name.

use std::sync::Arc;

use anyhow::Result;

use super::backend::Backend;
use super::environment::AgentEnvironment;
use crate::config::BackendName;

/// Each call returns a new backend, whose process starts with its first request.
pub type Connector =
    Arc<dyn Fn(&BackendName, AgentEnvironment) -> Result<Box<dyn Backend>> + Send + Sync>;
