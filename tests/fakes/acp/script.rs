//! The script and the log of the fake ACP agent. The agent and the tests both compile this file.
//!
//! Both are files in the directory given as the agent's first argument, so they persist across
//! restarts.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const SCRIPT_FILE: &str = "script.json";
pub const LOG_FILE: &str = "log.jsonl";
pub const PROMPT: &str = "session/prompt";

#[derive(Serialize, Deserialize)]
pub struct Script {
    pub capabilities: Value,
    /// The result of `session/new`, without `sessionId`.
    pub session_options: Value,
    /// The `usage` of each turn.
    pub usage: Value,
    pub dollars_per_turn: Option<f64>,
    pub rules: Vec<Rule>,
}

/// The steps to run for a request. The default response follows, unless a step responds.
#[derive(Serialize, Deserialize)]
pub struct Rule {
    pub method: String,
    /// The 1-based call number, across restarts. `None` matches every call of `method`.
    pub nth: Option<usize>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// Writes `task-ID.txt` for a handover, advances the handover for the update prompt, and
    /// approves a review.
    DefaultBehavior,
    /// Sends a `session/update` notification.
    Update(Value),
    /// Sends `text` as a message chunk, `times` times.
    Stream {
        text: String,
        times: u64,
    },
    /// Writes the bytes to stdout unchanged.
    Raw(Vec<u8>),
    EndlessLine,
    Stderr {
        text: String,
        times: u64,
    },
    /// Sends a request, and waits for the response.
    Request {
        method: String,
        params: Value,
    },
    /// Runs a shell command as a tool call, and sends its stdout as a message chunk.
    Shell(String),
    /// Spawns a shell command in a new process group, and does not wait for it.
    Detach(String),
    AwaitCancel,
    /// Blocks forever, without reading stdin.
    Hang,
    Crash,
    Respond(Value),
    /// Responds with this JSON-RPC error object.
    RespondError(Value),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    Launched { environment: BTreeMap<String, String> },
    Received { message: Value, at_micros: u64 },
    TurnEnded { at_micros: u64 },
    InputEnded,
}

pub fn read_log(directory: &Path) -> Vec<Record> {
    let log = fs::read_to_string(directory.join(LOG_FILE)).unwrap_or_default();
    // A running or killed agent may have written a partial line.
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
