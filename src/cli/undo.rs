use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::config_args::TaskArgs;
use super::global_args::GlobalArgs;
use super::user_input::{Answer, UserInput};
use crate::error::make_user_error;
use crate::run::{UndoDirection, UndoPlan};
use crate::text;
use crate::ui::{self, Line};
use crate::workspace::PathChange;

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl undo 7 --note 'Use the existing parser.'")]
pub struct UndoArgs {
    #[command(flatten)]
    task: TaskArgs,
    /// A note for the task's next agent
    #[arg(long, value_name = "TEXT", value_parser = super::tasks::parse_reason, allow_hyphen_values = true)]
    note: Option<String>,
    /// Reverse the task's last undo: apply its changes again, and restore its status
    #[arg(long, conflicts_with = "note")]
    reverse: bool,
    #[command(flatten)]
    input: UserInput,
}

pub fn cmd_undo(args: UndoArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let (project, id) = (args.task.open_project(global)?, &args.task.id);
    let direction = if args.reverse { UndoDirection::Reverse } else { UndoDirection::Undo };
    let plan = UndoPlan::create(&project, id, direction)?;
    let changes: Vec<_> = plan.changes.iter().map(PathChange::to_file_change).collect();
    let dependents = if args.reverse { Vec::new() } else { plan.list_done_dependents()? };
    let status = plan.status.clone();
    let mut summary = match changes.iter().map(|change| format!("{} {}", change.kind, change.path))
    {
        _ if changes.is_empty() => vec!["Files: no change".into()],
        lines => vec![format!("Files: {}", text::format_list(lines))],
    };
    if !dependents.is_empty() {
        summary.push(format!("Done tasks that depend on it: {}", text::format_list(&dependents)));
    }
    if !args.input.yes {
        summary.drain(..).for_each(|line| ui::print_stderr(&Line::new(line)));
        let question = format!("Change these files, and set task {id} to {status}?");
        if !args.input.ask_confirmation(&question, Answer::No)? {
            return Err(make_user_error("the undo was not confirmed", "pass --yes to confirm it"));
        }
    }
    let has_open_cycle = plan.has_open_cycle();
    let result = plan.apply(args.note)?;
    let backups: Vec<_> = result.backups.iter().map(|path| project.format_path(path)).collect();
    if !backups.is_empty() {
        summary.push(format!("Ignored files moved to: {}", text::format_list(&backups)));
    }
    summary.extend(result.commit.iter().map(|commit| format!("Commit: {commit}")));
    summary.push(format!("Task {id} is {status}."));
    if !args.reverse {
        summary.push(format!("To reverse this, run `cyclopsctl undo {id} --reverse`."));
    }
    if has_open_cycle && !args.reverse {
        summary
            .push("Its cycle is still open: run it again with `cyclopsctl run --restart`.".into());
    }
    let json = json!({
        "task": id,
        "status": status,
        "changes": changes,
        "commit": result.commit,
        "dependents": dependents,
        "backups": backups,
    });
    global.print_result(&json, summary.join("\n"))
}
