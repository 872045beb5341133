//! The events of a run, which are the journal's stored format (see `docs/journal.md`).
//!
//! Version 1 may gain events and enum values, so each enum has a variant for unknown ones.

use std::fmt;
use std::ops::{AddAssign, Deref};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config::{Check, CheckPolicy, CycleLimit, Money};
use crate::evidence::Evidence;
use crate::handover::HandoverSnapshot;
use crate::process::Signal;
use crate::routing::Model;
use crate::tasks::{Score, StatusChange, TaskId};
use crate::verdict::Verdict;

/// The UTC start time of a run, so that ids sort chronologically.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(String);

impl RunId {
    pub fn generate() -> Self {
        Self::generate_after(None)
    }

    /// The result sorts after `previous`, even if the system clock has been set back.
    pub fn generate_after(previous: Option<&str>) -> Self {
        const FORMAT: &str = "%Y%m%d-%H%M%S-%3f";
        let successor = previous.and_then(|id| {
            let time = jiff::civil::DateTime::strptime(FORMAT, id).ok()?;
            let time = jiff::tz::Offset::UTC.to_timestamp(time).ok()?;
            time.checked_add(jiff::SignedDuration::from_millis(1)).ok()
        });
        Self(Timestamp::now().max(successor.unwrap_or(Timestamp::MIN)).strftime(FORMAT).to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The run that started a cycle, and the cycle's number in that run. `--resume` does not change
/// it. Serialized as `RUN/NUMBER`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CycleId {
    pub run_id: RunId,
    pub number: u32,
}

pub trait EventSink: Send + Sync {
    fn emit(&self, event: Event) -> Result<()>;

    fn note(&self, message: String) -> Result<()> {
        self.emit(Event::Note { message })
    }

    fn warn(&self, message: String) -> Result<()> {
        self.emit(Event::Warning { message })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted(RunInfo),
    Note {
        message: String,
    },
    Warning {
        message: String,
    },
    CycleStarted(Box<CycleInfo>),
    PhaseStarted {
        phase: Phase,
    },
    AgentStarted {
        agent: AgentId,
        model: Model,
    },
    ReviewerStarted {
        agent: AgentId,
        model: Model,
    },
    ReviewEnded(StoredVerdict),
    /// `prompt` is stored only in the transcript.
    TurnSent {
        purpose: Purpose,
        #[serde(skip)]
        prompt: String,
    },
    TurnStarted {
        agent: AgentId,
        run: String,
    },
    /// Stored only in the transcript.
    #[serde(skip)]
    Activity(Activity),
    PermissionAnswered(Permission),
    TurnEnded(TurnReport),
    Waiting {
        cause: String,
        until: Timestamp,
    },
    CheckEnded(CheckReport),
    #[serde(rename = "faults_found")]
    ViolationsFound {
        faults: Vec<String>,
    },
    HandoverCompared {
        before: HandoverSnapshot,
        after: HandoverSnapshot,
    },
    QueueCalled(QueueCall),
    /// The simulated remaining time of a run with `--jobs`, as a multiple of the mean cycle time.
    ScheduleEstimated {
        relative_duration: f64,
    },
    /// Lists every slot whose launcher has not started a worker yet.
    WorkersWaiting {
        workers: Vec<String>,
    },
    Cost(CostReport),
    CycleEnded(Box<CycleReport>),
    RunStopped(Stop),
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunInfo {
    pub version: u32,
    pub run: RunId,
    pub pid: u32,
    pub backend: String,
    pub tag: String,
    #[serde(rename = "cycles")]
    pub cycle_limit: CycleLimit,
    /// The handover path, which the agent's `handover` commands must use too.
    pub handover: PathBuf,
    pub check: Option<String>,
    /// The number of workers, if cycles run in worktrees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<u32>,
    /// The flags to repeat in the next run, each preceded by a space.
    #[serde(default)]
    pub flags: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CycleInfo {
    pub number: u32,
    pub task: TaskId,
    pub title: String,
    pub score: Option<Score>,
    pub handover: HandoverSnapshot,
    pub check: Option<String>,
    /// The index of the cycle's worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    /// The name and the slot number of the remote worker that runs the cycle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote_worker: Option<String>,
    /// `None` in a journal that has only `check`.
    #[serde(default)]
    pub check_policy: Option<CheckPolicy>,
    /// Whether the next handover must name the result of `tasks next`.
    #[serde(default)]
    pub sequential: bool,
    #[serde(default)]
    pub ai_context: Option<PathBuf>,
    /// Differs from the default if an earlier run started the cycle.
    pub progress: Progress,
    pub model: Model,
    #[serde(rename = "tasks_done")]
    pub done_count: usize,
    #[serde(rename = "tasks_to_do")]
    pub remaining_count: usize,
    /// The next tasks in the queue, for the live view.
    #[serde(default)]
    pub upcoming: Vec<TaskId>,
}

impl CycleInfo {
    pub fn get_check_policy(&self) -> CheckPolicy {
        self.check_policy.clone().unwrap_or_else(|| CheckPolicy {
            checks: self.check.as_deref().map(Check::from_command).into_iter().collect(),
            ..CheckPolicy::default()
        })
    }

    /// Returns a report whose measurements are all zero.
    pub fn to_report(&self, number: u32, outcome: Outcome) -> CycleReport {
        CycleReport {
            number,
            outcome,
            task: self.task.clone(),
            title: self.title.clone(),
            score: self.score,
            model: self.model.clone(),
            agent: self.progress.agent.clone(),
            reason: None,
            summary: None,
            added_tasks: Vec::new(),
            checked: false,
            evidence: None,
            findings: Vec::new(),
            review: self.progress.verdicts.last().map(|stored| ReviewReport {
                verdict: stored.verdict.clone(),
                ..ReviewReport::default()
            }),
            failure_output: Vec::new(),
            corrections: 0,
            seconds: 0.0,
            usage: Usage::default(),
            files_changed: 0,
            changes: Vec::new(),
            commit: None,
            branch: None,
            checkpoints: None,
        }
    }
}

/// The state that is needed to resume a cycle.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    #[serde(deserialize_with = "deserialize_or_default")]
    pub stage: CycleStage,
    pub agent: Option<AgentId>,
    /// Whether `agent` has received the handover.
    #[serde(default)]
    #[serde(rename = "briefed")]
    pub has_initial_prompt: bool,
    pub cost: Money,
    /// The cycle's verdicts, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<StoredVerdict>,
}

/// A verdict, with the inputs for which it can be reused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredVerdict {
    pub tree_hash: String,
    pub task_hash: String,
    /// The user's `--note` in the run that requested the review.
    pub note: Option<String>,
    /// The findings that the reviewer was given.
    pub findings: Vec<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// A cycle's latest verdict, and the totals of its review turns in one run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReviewReport {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// `None` if the run started no reviewer.
    pub model: Option<Model>,
    pub seconds: f64,
    pub usage: Usage,
    pub cost_cents: Option<Money>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CycleStage {
    #[default]
    Selected,
    Implementing,
    Implemented,
    Updating,
    Updated,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Preflight,
    FirstPrompt,
    Implement,
    Check,
    Review,
    Update,
    Verify,
    Commit,
    /// Waiting for the merge queue, or being checked by it.
    Merge,
    #[serde(other)]
    Unknown,
}

/// The kind of message that starts a turn.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    FirstPrompt,
    Implement,
    Update,
    Correction,
    Escalation,
    Review,
    /// Generating tasks from a PRD, or scoring them.
    Plan,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentId(pub String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Activity {
    /// A chunk of the agent's text output.
    Text {
        text: String,
    },
    /// The turn's cumulative token count.
    Tokens {
        total: u64,
    },
    ToolStarted {
        call: String,
        name: String,
        subject: String,
    },
    ToolEnded {
        call: String,
        failed: bool,
    },
    Todos {
        items: Vec<Todo>,
    },
    /// Activity that has nothing to display, such as reasoning.
    #[serde(other)]
    Working,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub content: String,
    #[serde(default)]
    pub status: String,
}

/// An agent's request to use a tool, and the response.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Permission {
    pub kind: String,
    pub subject: String,
    pub granted: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    /// Includes cached tokens.
    pub total: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.total = self.total.saturating_add(other.total);
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TurnReport {
    pub purpose: Purpose,
    pub agent: Option<AgentId>,
    /// `None` if the backend did not start the turn.
    #[serde(rename = "run")]
    pub backend_run_id: Option<String>,
    /// `None` if the turn finished.
    pub error: Option<String>,
    /// The turn failed before any agent activity, so its message must be sent again.
    #[serde(default)]
    #[serde(rename = "unheard")]
    pub undelivered: bool,
    pub usage: Option<Usage>,
    pub seconds: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CostReport {
    /// The cycle's number in this run, or 0 outside a cycle.
    pub cycle: u32,
    pub agent: AgentId,
    /// Distinguishes sessions for which the backend reused `agent`.
    #[serde(default)]
    pub session: u32,
    #[serde(default, rename = "review", skip_serializing_if = "std::ops::Not::not")]
    pub is_review: bool,
    /// The agent's cumulative cost.
    pub total: Money,
    /// The part of `total` that earlier runs counted.
    pub earlier: Money,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckReport {
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The check's index in the configured list.
    #[serde(default)]
    pub index: usize,
    #[serde(default)]
    pub purpose: CheckPurpose,
    /// `None` if the check passed.
    pub failure: Option<String>,
    pub log: String,
    pub seconds: f64,
}

impl CheckReport {
    pub fn format_subject(&self) -> String {
        match &self.name {
            Some(name) => format!("{name} (`{}`)", self.command),
            None => format!("`{}`", self.command),
        }
    }
}

/// Why a check ran. Only the result of `Delivered` describes the project's current files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckPurpose {
    #[default]
    Delivered,
    /// A failed attempt that another one follows.
    Retried,
    CycleStart,
    /// The new code, with the tests and configuration of the cycle's start.
    EarlierTests,
    /// The new tests, on the code of the cycle's start.
    EarlierCode,
    /// The cycle's base, after a failed or blocked task.
    Base,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Agent,
    #[serde(rename = "person")]
    User,
    #[serde(other)]
    Unknown,
}

/// A CLI call that was made while a cycle was open.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
pub enum QueueCall {
    SetStatus {
        by: Caller,
        #[serde(flatten)]
        change: StatusChange,
    },
    NoChange {
        by: Caller,
        reason: String,
    },
    /// Any other queue mutation. `what` describes it.
    Edit {
        by: Caller,
        what: String,
    },
    #[serde(other)]
    Unknown,
}

impl QueueCall {
    /// Returns the task's id if this is an agent's `tasks add`.
    pub fn parse_agent_addition(&self) -> Option<TaskId> {
        let Self::Edit { by: Caller::Agent, what } = self else { return None };
        what.strip_prefix("added task ")?.split_once(" to tag ")?.0.parse().ok()
    }

    pub fn is_user_mutation(&self) -> bool {
        matches!(
            self,
            Self::SetStatus { by: Caller::User, .. } | Self::Edit { by: Caller::User, .. }
        )
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CycleReport {
    /// The cycle's number in this run, or 0 if this run only accepted it.
    pub number: u32,
    pub task: TaskId,
    pub title: String,
    pub score: Option<Score>,
    pub model: Model,
    pub agent: Option<AgentId>,
    pub outcome: Outcome,
    /// Set for any outcome that the user should review.
    pub reason: Option<String>,
    /// The end of the agent's reply to the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The titles of the tasks that the agent added. A merge may change their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added_tasks: Vec<String>,
    pub checked: bool,
    /// `None` unless the task is done.
    #[serde(default)]
    pub evidence: Option<Evidence>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<ReviewReport>,
    /// The first error lines of the last failed commands, unless the task is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_output: Vec<String>,
    pub corrections: u32,
    pub seconds: f64,
    pub usage: Usage,
    pub files_changed: usize,
    /// Empty without `--git-summary`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<FileChange>,
    pub commit: Option<String>,
    /// The branch to which `--keep-going` saved the changes.
    pub branch: Option<String>,
    /// The end is before any rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<CheckpointRange>,
}

impl CycleReport {
    /// Returns whether the cycle was closed with changes that were not rolled back to a branch.
    pub fn has_unfinished_changes(&self) -> bool {
        matches!(self.outcome, Outcome::Blocked | Outcome::Cancelled)
            && self.branch.is_none()
            && self.files_changed > 0
    }
}

/// A hash of all entries of a saved tree.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CheckpointId(pub String);

impl std::fmt::Display for CheckpointId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckpointRange {
    pub start: CheckpointId,
    pub end: CheckpointId,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// The agent declared that the task needs no change.
    NoChange,
    Blocked,
    /// The task was cancelled, deferred or split during its cycle.
    Cancelled,
    /// Failed, and `--keep-going` saved the changes to a branch.
    Failed,
    /// Failed or blocked while the base failed the checks too, so the task is pending again.
    Requeued,
    /// Accepted by the user without verification.
    Accepted,
    /// Still open: the next run must resume, restart or accept it.
    Unverified,
    /// No agent received the task.
    NotStarted,
    /// Treated as closed, and not done.
    #[serde(other)]
    Unknown,
}

impl Outcome {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Done | Self::NoChange)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub kind: FileChangeKind,
    pub path: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileChangeKind {
    Added,
    Modified,
    Deleted,
    #[serde(other)]
    Unknown,
}

/// The reason that a run ended, and the suggested next command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stop {
    #[serde(deserialize_with = "deserialize_or_default")]
    pub reason: StopReason,
    #[serde(rename = "cause")]
    pub message: String,
    #[serde(rename = "next")]
    pub next_command: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    CyclesDone,
    QueueFinished,
    CouldNotStart,
    /// Attributed to the task: a failed turn, check or verification, or a timeout.
    CycleFailed,
    /// Independent of the task, such as a network, account or disk error.
    RunFailed,
    #[serde(rename = "budget_spent")]
    BudgetExhausted,
    TaskBlocked,
    NothingReady,
    Requested,
    #[default]
    Unknown,
    #[serde(untagged)]
    Signal(Signal),
}

impl StopReason {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::CyclesDone | Self::QueueFinished => 0,
            Self::CouldNotStart => 1,
            Self::CycleFailed | Self::RunFailed => 2,
            Self::Unknown
            | Self::BudgetExhausted
            | Self::TaskBlocked
            | Self::NothingReady
            | Self::Requested => 3,
            Self::Signal(signal) => signal.exit_code(),
        }
    }

    pub fn with_message(self, message: impl fmt::Display) -> Stop {
        Stop { reason: self, message: message.to_string(), next_command: None }
    }
}

/// Replaces `#[serde(other)]` for enums whose last variant cannot be the fallback.
fn deserialize_or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(String::deserialize(deserializer)?.into()).unwrap_or_default())
}

impl From<String> for RunId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl Deref for RunId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for CycleId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}/{}", self.run_id, self.number))
    }
}

impl<'de> Deserialize<'de> for CycleId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let (run_id, number) = text.rsplit_once('/').unwrap_or_default();
        Ok(Self {
            run_id: RunId(run_id.into()),
            number: number.parse().map_err(de::Error::custom)?,
        })
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Agent => "agent",
            Self::User => "user",
            Self::Unknown => "unknown",
        })
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Implements `Display` as the serialized name, with spaces for underscores.
macro_rules! display_as_stored {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                let stored = serde_json::to_value(self).map_err(|_| fmt::Error)?;
                f.write_str(&stored.as_str().unwrap_or_default().replace('_', " "))
            }
        }
    )*};
}
display_as_stored!(Phase, Purpose, Outcome, CycleStage, FileChangeKind);
