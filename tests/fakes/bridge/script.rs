//! Types shared by the tests and the fake bridge: scripted rules and log records.
//!
//! They are stored in one directory, so they persist across bridge restarts.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const DIRECTORY_VARIABLE: &str = "FAKE_BRIDGE_DIRECTORY";
pub const ACCOUNT: &str = "account.json";
pub const LOG: &str = "log.jsonl";
/// Directory with one file per `Rule`, matched in file name order.
pub const RULES: &str = "rules";

/// The kind of message sent to the agent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Prompt {
    /// A handover, with its `# Task ID:` line.
    Implement,
    Update,
    Correction,
    /// Any message to a reviewer, which approves by default.
    Review,
    /// A request to continue an interrupted turn.
    Continue,
    /// Any message to an agent that has received no handover, such as a first prompt or planning.
    Other,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    /// The behavior of a turn that matches no rule.
    DefaultBehavior,
    EmitText(String),
    Write(String, String),
    Delete(String),
    /// A shell command, shown as a tool call, with the task's id in `$TASK`.
    Shell(String),
    /// A tool call that never completes.
    StartTool(String, Value),
    Tool(String, Value),
    /// Sends only keep-alives until the file exists.
    WaitFor(PathBuf),
    Pause {
        millis: u64,
    },
    /// Emits `text` repeatedly: `times` times, or indefinitely if that is `None`.
    Stream {
        text: String,
        times: Option<u64>,
        pause_millis: u64,
    },
    /// Sends only keep-alives until the run is cancelled.
    Hang,
    /// Subsequent `CancelRun` calls have no effect.
    IgnoreCancel,
    /// Closes the connection. The run continues, and `ObserveRun` can reconnect.
    DropStream,
    Crash,
    /// Ends in `ERROR`, with this message and no code.
    Fail(String),
    EndCancelled,
    /// Finishes the turn. Otherwise a turn without output ends with a short text.
    EndWithoutText,
    SendMalformedFrame,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rule {
    pub repeat: Repeat,
    pub effect: Effect,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Repeat {
    Once,
    Always,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Effect {
    Turn { prompt: Prompt, task: Option<String>, steps: Vec<Step> },
    Reject { method: String, code: String, message: String },
    Hang { method: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Account {
    /// The only key that is accepted.
    pub key: String,
    /// The `items` of `ListModels`.
    pub catalog: Value,
    /// `None` reports no usage.
    pub tokens_per_turn: Option<u64>,
    /// `None` reports no cost.
    pub cents_per_turn: Option<f64>,
    /// Number of `GetUsage` calls after a turn that omit the turn's cost.
    pub cost_lag: u32,
    pub start: StartupBehavior,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum StartupBehavior {
    Normal,
    /// Prints this on stderr, and exits with 1.
    Failing(String),
    /// Prints the ready line, then responds to every request with HTML.
    MalformedResponses,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Record {
    Launched(Launch),
    Called { method: String, request: Value },
    TurnStarted(TurnRecord),
    CommandFinished(ShellCall),
    TurnEnded { run: String, status: String, at_micros: u64 },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub pid: u32,
    pub arguments: Vec<String>,
    pub working_directory: PathBuf,
    pub environment: BTreeMap<String, String>,
}

/// A message that an agent accepted, and that is therefore billed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TurnRecord {
    pub agent: String,
    pub run: String,
    pub model: Value,
    pub prompt: Prompt,
    pub task: Option<String>,
    pub text: String,
    pub at_micros: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShellCall {
    pub command: String,
    pub code: Option<i32>,
    pub output: String,
}
