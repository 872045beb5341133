//! The directory in which an agent works: its files, its queue, and a cycle's baseline of both.

mod baseline;
mod changes;
mod checkout;
mod checkpoint;
mod cycle_work;
mod env_files;
mod env_values;
mod frozen_files;
mod inputs;
mod line_counts;
mod note_store;
mod prune;
mod record_mirror;
mod rollback;
mod stop_record;
mod swap;
mod task_record;
mod task_status;
mod worktree;
mod worktree_checks;
mod worktree_setup;

pub use baseline::{Baseline, OpenCycle, Snapshots};
pub use checkout::Workspace;
pub use checkpoint::{
    CheckpointStore, DiffStat, PathChange, ReadOnlyGuard, RevertPlan, Role, TreePath, TreeSnapshot,
};
pub use cycle_work::{CommitRange, CycleWork, FORWARDED_EDITS_STATE};
pub use env_files::EnvFiles;
pub use frozen_files::FrozenFiles;
pub use inputs::{TagContext, load_ai_context, load_required_prompt, read_handover};
pub use line_counts::add_line_counts;
pub use note_store::{NoteDelivery, NoteStore};
pub use prune::prune_checkpoints;
pub use record_mirror::RecordMirror;
pub use swap::{Replacement, ReplacementContents, run_with_replacements, undo_interrupted_swap};
pub use task_record::{RetryRequest, TaskRecord, UndoRecord};
pub use task_status::is_done_status_revoked;
pub use worktree::{
    CONFLICTS_STATE, REBASE_STATE, Rebase, Worktree, copy_files, list_workflow_files,
};
