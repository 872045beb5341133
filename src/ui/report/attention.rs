//! The items of a report that need an action or a decision from the user.

use std::collections::HashSet;

use crate::command_hints::CommandHints;
use crate::events::Outcome;
use crate::journal::history::{CycleRecord, Report, RunRecord};
use crate::ui::format::truncate_redacted;

pub const HEADING: &str = "Needs your attention";
const MAX_OUTPUT_LINES: usize = 3;

pub struct AttentionItem {
    pub subject: String,
    /// The outcome and its reason, if the task needs `next_command`.
    pub failure: Option<String>,
    pub output_lines: Vec<String>,
    /// The findings, and the tasks that the agent added.
    pub details: Vec<String>,
    pub next_command: Option<String>,
}

/// Only a task's latest cycle counts, except for the tasks that its agents added.
pub fn list_attention_items(report: &Report) -> Vec<AttentionItem> {
    let cycles =
        report.runs.iter().flat_map(|run| run.cycles.iter().map(move |cycle| (run, cycle)));
    let done_titles: HashSet<_> = (cycles.clone())
        .filter(|(_, cycle)| cycle.report.outcome.is_done())
        .map(|(run, cycle)| (&run.tag, &cycle.report.title))
        .collect();
    let (mut seen_tasks, mut items) = (HashSet::new(), Vec::new());
    for (run, cycle) in cycles.rev() {
        let is_latest = seen_tasks.insert((&run.tag, cycle.report.task.to_string()));
        let mut item = AttentionItem {
            subject: format!(
                "Task {}: {}",
                cycle.report.task,
                truncate_redacted(&cycle.report.title)
            ),
            failure: None,
            output_lines: Vec::new(),
            details: Vec::new(),
            next_command: None,
        };
        if is_latest && !super::is_running(run, cycle) {
            item.next_command = suggest_recovery(run, cycle);
            if item.next_command.is_some() {
                let reason = super::format_reason(cycle).map(|reason| format!(": {reason}"));
                item.failure =
                    Some(format!("{}{}", cycle.report.outcome, reason.unwrap_or_default()));
                item.output_lines
                    .extend(cycle.report.failure_output.iter().take(MAX_OUTPUT_LINES).cloned());
            }
            item.details
                .extend(cycle.report.findings.iter().map(|finding| format!("finding: {finding}")));
        }
        item.details.extend(cycle.report.added_tasks.iter().map(|title| {
            let suffix = if done_titles.contains(&(&run.tag, title)) { " (done)" } else { "" };
            format!("its agent added a task: {}{suffix}", truncate_redacted(title))
        }));
        if item.failure.is_some() || !item.details.is_empty() {
            items.push(item);
        }
    }
    items.reverse();
    items.sort_by_key(|item| item.next_command.is_none());
    items
}

fn suggest_recovery(run: &RunRecord, CycleRecord { report, .. }: &CycleRecord) -> Option<String> {
    let hints = CommandHints::for_tag(Some(&run.tag));
    match report.outcome {
        Outcome::Blocked | Outcome::Failed => Some(hints.suggest_retry(&report.task, Some(report))),
        Outcome::Unverified => Some(hints.format_run_command("--resume")),
        _ => None,
    }
}
