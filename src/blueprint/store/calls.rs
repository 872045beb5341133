//! The call log: one JSON line per provider call, including failed calls.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::database::Store;
use crate::blueprint::Agent;
use crate::blueprint::provider::{ProviderName, Usage};
use crate::{files, limits, secrets};

#[derive(Serialize, Deserialize)]
pub struct CallRecord {
    pub version: u32,
    pub call_id: String,
    pub started_at: Timestamp,
    pub agent: Agent,
    pub purpose: CallPurpose,
    pub provider: ProviderName,
    pub model: String,
    pub outcome: CallOutcome,
    pub error: Option<String>,
    pub seconds: f64,
    pub first_token_seconds: Option<f64>,
    /// `None` if the call failed.
    pub usage: Option<Usage>,
    /// An estimate.
    pub schema_tokens: u64,
    /// The request text, excluding the agent's fixed instructions.
    pub prompt: String,
    pub reply: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallPurpose {
    /// The first call of an agent's run.
    Run,
    /// Follows a failed call.
    Retry,
    /// Follows an invalid reply.
    Repair,
    /// Follows a truncated reply.
    #[serde(rename = "part")]
    Chunk,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    #[serde(rename = "used")]
    Accepted,
    #[serde(rename = "unusable")]
    Invalid,
    #[serde(rename = "cut_off")]
    Truncated,
    Failed,
}

impl CallRecord {
    pub const VERSION: u32 = 1;
}

impl Store {
    pub fn append_call(&self, id: &str, call: &CallRecord) -> Result<()> {
        let path = self.get_call_log_path(id);
        let line = serde_json::to_string(call)? + "\n";
        // A single write, so that lines of concurrent stages do not interleave.
        files::open_for_append(&path)?
            .write_all(secrets::redact(&line).as_bytes())
            .map_err(|error| files::make_write_error(&path, &error))
    }

    pub fn read_calls(&self, id: &str) -> Result<Vec<CallRecord>> {
        let path = self.get_call_log_path(id);
        let log = files::read_text(&path, limits::MAX_DATA_FILE_BYTES)?.unwrap_or_default();
        let parse_line = |(line, line_number): (&str, u32)| {
            let log_error = |error: &serde_json::Error| {
                tracing::warn!("{}, line {line_number} is not counted: {error}", path.display());
            };
            serde_json::from_str(line).inspect_err(log_error).ok()
        };
        Ok(log.lines().zip(1..).filter_map(parse_line).collect())
    }

    fn get_call_log_path(&self, id: &str) -> PathBuf {
        self.directory.join(format!("{id}.jsonl"))
    }
}
