use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::global_args::GlobalArgs;
use crate::config_value::ConfigValue;
use crate::journal::{self, ActiveRun};
use crate::workspace::{self, RecordMirror};
use crate::{config, run, text};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl prune --older-than 30d")]
pub struct PruneArgs {
    /// Only runs that ended, and checkpoints that were saved, at least this long ago
    #[arg(long, value_name = "DURATION", value_parser = <Duration as ConfigValue>::parse_value)]
    older_than: Duration,
}

pub fn cmd_prune(args: &PruneArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(global.project_root.as_deref())?;
    let active = ActiveRun::find(&root)?.map(|active| active.run);
    let logs = journal::prune_runs(&root, args.older_than, active.as_deref())?;
    RecordMirror::update_project(&root);
    let checkpoints = workspace::prune_checkpoints(&root, args.older_than)?;
    let (file_count, byte_count) = (logs.0 + checkpoints.0, logs.1 + checkpoints.1);
    let worktree_count = if active.is_none() { run::prune_worktrees(&root)? } else { 0 };
    let worktrees = (worktree_count > 0)
        .then(|| format!(" Removed {}.", text::format_count(worktree_count, "worktree")));
    let message = format!(
        "Deleted {}, {}.{}",
        text::format_count(file_count, "file"),
        indicatif::HumanBytes(byte_count),
        worktrees.unwrap_or_default()
    );
    global.print_result(
        &json!({"files": file_count, "bytes": byte_count, "worktrees": worktree_count}),
        message,
    )
}
