//! `--worktree`, `--jobs` and `--workers`: cycles in pooled worktrees, and the merge queue behind them.

mod checkout_monitor;
mod diagnosis;
mod dispatcher;
mod merge_queue;
mod publish;
mod record_mirrors;
mod recovery;
mod remote;
mod startup;
mod worker;
mod worker_pool;

pub use checkout_monitor::ToolCallLog;
pub use diagnosis::{WorkerDiagnosis, diagnose_workers};
pub use record_mirrors::WorktreeMirrors;
pub use remote::{StartupStep, serve_coordinator};
pub use startup::{has_open_worktree_cycle, prune_worktrees, remove_worktree_pool};
