//! `cyclopsctl run`: the coordinator, which selects tasks and runs a cycle for each.

mod agent_startup;
mod coordinator;
mod dry_run;
mod execute;
mod git_records;
mod jobs;
mod queue_guard;
mod recovery;
mod request;
mod startup;
mod stop;
mod task_changes;
mod task_split;

pub use dry_run::{DryRunPlan, plan_dry_run};
pub use execute::execute_run;
pub use jobs::{
    StartupStep, WorkerDiagnosis, diagnose_workers, has_open_worktree_cycle, prune_worktrees,
    remove_worktree_pool, serve_coordinator,
};
pub use queue_guard::{AgentScope, QueueGuard};
pub use request::RunRequest;
pub use task_changes::{RetrySource, TaskHistory, UndoDirection, UndoPlan, retry_task};
pub use task_split::TaskSplit;
