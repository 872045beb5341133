//! The messages between a coordinator and a worker.
//!
//! After the greetings, `Open` and `Prepare` start the worker, which reports each `StartupStep`.
//! Each `Job` is then answered by events, work and merge requests, and last by `Finished`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::budget::BudgetError;
use crate::cycle::{CycleError, CycleResult, CycleSpec};
use crate::error::UserError;
use crate::events::{Activity, CycleId, CycleReport, Event, RunId};
use crate::git::CommitId;
use crate::tasks::Edit;
use crate::verify::{Violation, ViolationText};
use crate::workspace::{CycleWork, NoteDelivery, Rebase, RetryRequest};

/// Contents by path, relative to the project's root. `None` is a file that does not exist.
pub type WorkflowFiles = BTreeMap<String, Option<String>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CoordinatorMessage {
    Open(RepositorySpec),
    Prepare(Box<RunSpec>),
    Job(Box<JobSpec>),
    /// Answers a `TurnSent` event, once everything before it is stored.
    TurnRecorded,
    MergeAnswered(Result<MergeAnswer, UserError>),
    Note(Note),
    /// The user's change to the running task.
    Edit(Edit),
    BudgetExhausted(BudgetError),
    Interrupt,
    Shutdown,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerMessage {
    /// Lists commits that the worker has, with their ancestors.
    Opened {
        commits: Vec<CommitId>,
    },
    StepPassed {
        step: StartupStep,
        detail: String,
    },
    StepFailed {
        step: StartupStep,
        error: UserError,
    },
    /// `attachment` is the prompt of a `TurnSent`, or the log of a `CheckEnded`.
    Event {
        cycle_id: Option<CycleId>,
        event: Event,
        attachment: Option<String>,
    },
    Activity(Activity),
    Work(CycleWork),
    Merge {
        work: CycleWork,
        report: Box<CycleReport>,
    },
    Finished(Box<JobOutcome>),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartupStep {
    Launcher,
    Version,
    Git,
    Agent,
    Setup,
    /// The last step. After it, the worker is ready for a job.
    Checks,
}

#[derive(Serialize, Deserialize)]
pub struct RepositorySpec {
    pub project_id: String,
    /// Unique in a run, and the worker's `CYCLOPSCTL_WORKER_INDEX`.
    pub slot_index: u32,
    pub object_format: String,
    /// Contents by path, relative to git's directory.
    pub git_files: BTreeMap<String, String>,
    pub heartbeat_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct RunSpec {
    pub run_id: RunId,
    pub tag: String,
    /// The project's path within the repository.
    pub prefix: PathBuf,
    pub base: CommitId,
    /// Whether the checks pass at `base` on the coordinator's machine.
    pub is_base_passing: bool,
    pub files: WorkflowFiles,
    /// The contents of the file of `--config`.
    pub config: Option<String>,
    pub profile: Option<String>,
    /// The settings from the command line, as TOML.
    pub flags: String,
    pub keys: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct JobSpec {
    pub spec: CycleSpec,
    pub base: CommitId,
    pub files: WorkflowFiles,
    /// The state of a reopened cycle.
    pub work: Option<CycleWork>,
    pub notes: Vec<Note>,
    pub retry: Option<RetryRequest>,
    /// The commit of `retry.branch`.
    pub retry_commit: Option<CommitId>,
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    pub delivery: NoteDelivery,
}

/// A `MergeResponse` without the types that only the coordinator has.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeAnswer {
    Merged(Option<String>),
    Rejected { rebase: Rebase, violations: Vec<ViolationText> },
    Deferred(String),
}

#[derive(Serialize, Deserialize)]
pub struct JobOutcome {
    pub result: Result<CycleResult, JobError>,
    /// `None` if the cycle did not start.
    pub report: Option<CycleReport>,
    pub work: CycleWork,
    /// The commit of `report.branch`.
    pub branch_commit: Option<CommitId>,
    pub budget_error: Option<JobError>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobError {
    Task(Vec<ViolationText>),
    MergeDeferred { reason: String, branch: String },
    Budget(BudgetError),
    Other(UserError),
}

impl From<CycleError> for JobError {
    fn from(error: CycleError) -> Self {
        match error {
            CycleError::Task(found) => Self::Task(found.iter().map(Violation::to_text).collect()),
            CycleError::MergeDeferred { reason, branch } => Self::MergeDeferred { reason, branch },
            CycleError::Budget(error) => Self::Budget(error),
            CycleError::Environment(error) => Self::Other(UserError::from_chain(&error)),
            error => Self::Other(UserError { message: error.to_string(), hint: None }),
        }
    }
}

impl JobError {
    pub fn into_cycle_error(self, worker_label: &str) -> CycleError {
        match self {
            Self::Task(texts) => CycleError::Task(texts.into_iter().map(Violation::Text).collect()),
            Self::MergeDeferred { reason, branch } => CycleError::MergeDeferred { reason, branch },
            Self::Budget(error) => CycleError::Budget(error),
            Self::Other(error) => CycleError::Environment(
                anyhow::Error::new(error).context(format!("on worker {worker_label}")),
            ),
        }
    }
}
