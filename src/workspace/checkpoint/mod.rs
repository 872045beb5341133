//! Checkpoints: the contents of the repository's files at one time, with or without git.

mod blob_id;
mod blobs;
mod commit_range;
mod discarded;
mod ignore_rules;
mod legacy;
mod manifest;
mod parallel;
mod prune;
mod read_only_guard;
mod restore;
mod revert;
mod scanner;
mod store;
mod tree;
mod unified_diff;

pub use legacy::LegacyDigests;
pub use read_only_guard::ReadOnlyGuard;
pub use revert::RevertPlan;
pub use scanner::Scanner;
pub use store::CheckpointStore;
pub use tree::{Entry, PathChange, Role, TreePath, TreeSnapshot};
pub use unified_diff::DiffStat;
