//! The layout of `.cyclopsctl/runs/`.

use std::path::{Path, PathBuf};

use crate::files::STATE_DIR;

pub const RUNS_DIRECTORY: &str = "runs";
pub const JOURNAL_FILE: &str = "journal.jsonl";

pub fn get_runs_directory(root: &Path) -> PathBuf {
    root.join(STATE_DIR).join(RUNS_DIRECTORY)
}

/// `cycle_number` is 0 for turns outside a cycle.
pub fn get_transcript_path(run_directory: &Path, cycle_number: u32) -> PathBuf {
    run_directory.join(format!("transcript-{cycle_number}.jsonl"))
}
