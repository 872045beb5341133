use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::config_args::TaskArgs;
use super::global_args::{Format, GlobalArgs};
use crate::run::TaskHistory;
use crate::ui::{self, Line, TextStyle};
use crate::workspace::DiffStat;
use crate::{secrets, text};

#[derive(Args)]
#[command(after_help = "Examples:\n  cyclopsctl diff 7\n  cyclopsctl diff 7 --stat")]
pub struct DiffArgs {
    #[command(flatten)]
    task: TaskArgs,
    /// Show only the number of added and removed lines in each file
    #[arg(long)]
    stat: bool,
}

pub fn cmd_diff(args: &DiffArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let project = args.task.open_project(global)?;
    let mut history = TaskHistory::load(&project, &args.task.id)?;
    let changes = history.list_changes()?;
    let (checkpoints, id) = (&history.workspace.checkpoints, &history.task.id);
    if global.format == Format::Json {
        let diff = (!args.stat).then(|| checkpoints.format_diff(&changes)).transpose()?;
        let files = checkpoints.compute_stats(&changes)?;
        ui::print_json(&json!({"task": id, "files": files, "diff": diff}))?;
    } else if changes.is_empty() {
        ui::print_stderr(&Line::new(format!("Task {id} changed no file.")));
    } else if args.stat {
        print_stats(&checkpoints.compute_stats(&changes)?)?;
    } else {
        let mut diff = Vec::new();
        checkpoints.write_diff(&changes, &mut diff)?;
        print_diff(diff)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A pipe receives the exact bytes, apart from secrets, so that `git apply` accepts them.
fn print_diff(diff: Vec<u8>) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return io::stdout().write_all(&secrets::redact_bytes(diff));
    }
    secrets::redact(&String::from_utf8_lossy(&diff)).lines().try_for_each(|line| {
        ui::print_stdout(&match line.as_bytes().first() {
            Some(b'+') => Line::from_styled(TextStyle::Success, line),
            Some(b'-') => Line::from_styled(TextStyle::Error, line),
            Some(b'd') => Line::from_styled(TextStyle::Bold, line),
            _ => Line::new(line),
        })
    })
}

fn print_stats(stats: &[DiffStat]) -> io::Result<()> {
    let (mut added_total, mut removed_total) = (0, 0);
    for DiffStat { path, added, removed, .. } in stats {
        let counts = match added.zip(*removed) {
            Some((added, removed)) => format!("+{added} -{removed}"),
            None => "binary".into(),
        };
        ui::print_stdout(&Line::new(format!("{counts:>13}  {}", text::collapse_whitespace(path))))?;
        added_total += added.unwrap_or(0);
        removed_total += removed.unwrap_or(0);
    }
    let file_count = text::format_count(stats.len(), "file");
    ui::print_stdout(&Line::new(format!("{file_count} changed, +{added_total} -{removed_total}")))
}
