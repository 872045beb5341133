//! `cyclopsctl tasks retry`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::values::parse_reason;
use crate::cli::global_args::GlobalArgs;
use crate::cli::views::suggest_next_command;
use crate::command_hints::CommandHints;
use crate::config::Project;
use crate::run::{self, RetrySource};
use crate::tasks::{TaskId, TaskStatus};

#[derive(Args)]
pub struct RetryArgs {
    /// The id of a blocked task
    id: TaskId,
    /// Start from the work that --keep-going saved to a branch
    #[arg(long)]
    from_branch: bool,
    /// A note for the next agent, which also receives the reason for the failure
    #[arg(long, value_name = "TEXT", value_parser = parse_reason, allow_hyphen_values = true)]
    note: Option<String>,
}

pub fn cmd_retry(project: &Project, args: RetryArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let RetryArgs { id, from_branch, note } = args;
    let source = if from_branch { RetrySource::SavedBranch } else { RetrySource::CurrentTree };
    let result = run::retry_task(project, &id, source, note)?;
    let hints = CommandHints::for_tag(project.settings.tag.as_deref());
    let suffix = result.branch.as_ref().map(|name| format!(" Its next cycle starts from {name}."));
    let mut lines = vec![format!("Task {id} is pending.{}", suffix.unwrap_or_default())];
    if result.has_unfinished_changes {
        lines.push(format!(
            "Its unfinished changes were not rolled back. Before a run with --commit, commit them, or revert them with `{}`.",
            hints.format_task_command("undo", &id)
        ));
    }
    lines.extend(suggest_next_command(project, hints).map(|command| format!("Next: {command}")));
    global.print_result(
        &json!({"id": id, "status": TaskStatus::Pending, "branch": result.branch}),
        lines.join("\n"),
    )
}
