//! The input and the output of a cycle.

use serde::{Deserialize, Serialize};

use crate::config::{CheckPolicy, ReviewMode, Settings, TaskSource};
use crate::events::{CycleId, Outcome, Progress, RunId};
use crate::handover::Handover;
use crate::tasks::TaskId;
use crate::text;

#[derive(Clone, Serialize, Deserialize)]
pub struct CycleSpec {
    pub id: CycleId,
    /// The cycle's position in this run, which differs from `id.number` after `--resume`.
    pub number: u32,
    pub task: TaskId,
    pub origin: CycleOrigin,
    pub policy: VerifyPolicy,
    pub update_prompt: String,
    pub note: Option<String>,
    /// The output of the checks, if they failed at the run's start and no task has passed them since.
    pub failed_check_output: Option<String>,
}

impl CycleSpec {
    /// Has no slash: git cannot create `cyclopsctl/...` if a branch named `cyclopsctl` exists.
    pub fn format_saved_work_branch(&self, run_id: &RunId) -> String {
        let slug = text::make_slug(&format!("task-{}", self.task).to_lowercase());
        format!("cyclopsctl-{run_id}-{}-{slug}", self.number)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum CycleOrigin {
    New(Handover),
    /// An earlier run saved the cycle's baseline, and reached this progress.
    Reopened(Progress),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VerifyPolicy {
    pub checks: CheckPolicy,
    pub review: ReviewMode,
    pub max_corrections: u32,
    pub allows_escalation: bool,
    pub task_source: TaskSource,
    pub commit: CommitPolicy,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum CommitPolicy {
    Off,
    /// `--commit`.
    Commit,
    /// `--commit --keep-going`: the changes of a failed or blocked task are moved to a branch.
    CommitOrRollBack,
}

impl VerifyPolicy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            checks: settings.get_check_policy(),
            review: settings.review,
            max_corrections: settings.corrections,
            allows_escalation: settings.escalate,
            task_source: settings.task_source,
            commit: match (settings.commit, settings.keep_going) {
                (false, _) => CommitPolicy::Off,
                (true, false) => CommitPolicy::Commit,
                (true, true) => CommitPolicy::CommitOrRollBack,
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct CycleResult {
    pub outcome: Outcome,
    /// Whether the workspace still contains changes that the cycle made.
    pub has_remaining_changes: bool,
}
