//! The formatting that the text and Markdown outputs of `report` share.

mod attention;
pub mod markdown;
pub mod text;

use super::format::{self, format_date_time, format_seconds};
use super::summary;
use crate::config::Money;
use crate::events::Outcome;
use crate::journal::CheckResult;
use crate::journal::history::{CycleRecord, ModelStatistics, Report, RunRecord, RunStatus};

const UNKNOWN: &str = "-";
const MAX_LISTED_FILES: usize = 20;
const BAR_WIDTH: usize = 8;
const CYCLE_HEADINGS: [&str; 12] = [
    "Cycle",
    "Task",
    "Title",
    "Result",
    "Model",
    "Time",
    "Tokens",
    "Cost",
    "Corrections",
    "Check",
    "Files",
    "Commit",
];
const MODEL_HEADINGS: [&str; 5] = ["Model", "Score", "Done", "First time", "Cost per done"];

fn format_run_heading(run: &RunRecord) -> String {
    let started = run.started.map(|started| format!(", started {}", format_date_time(started)));
    let speedup = run.speedup.map(|speedup| format!(", speedup {speedup:.1}x"));
    format!("Run {}{}{}", run.run, started.unwrap_or_default(), speedup.unwrap_or_default())
}

/// Returns a line for each changed file, up to `MAX_LISTED_FILES`.
fn format_files(cycle: &CycleRecord) -> Vec<String> {
    let lines = cycle.files.iter().take(MAX_LISTED_FILES).map(|file| {
        let path = crate::text::collapse_whitespace(&file.path);
        match file.added.zip(file.removed) {
            Some((added, removed)) => format!("{path} (+{added} -{removed})"),
            None => format!("{path} (binary)"),
        }
    });
    let omitted_count = cycle.files.len().saturating_sub(MAX_LISTED_FILES);
    lines.chain((omitted_count > 0).then(|| format!("and {omitted_count} more"))).collect()
}

fn is_running(run: &RunRecord, cycle: &CycleRecord) -> bool {
    !cycle.ended && run.state == RunStatus::Running
}

fn format_result(run: &RunRecord, cycle: &CycleRecord) -> String {
    match cycle.report.outcome {
        _ if is_running(run, cycle) => run.state.to_string(),
        Outcome::Accepted => "accepted, not verified".into(),
        _ => summary::format_result(&cycle.report),
    }
}

fn format_check_result(cycle: &CycleRecord) -> &'static str {
    match cycle.details.check {
        CheckResult::Passed => "passed",
        CheckResult::Failed => "failed",
        CheckResult::NotRun => "not run",
    }
}

fn format_model(cycle: &CycleRecord) -> String {
    let last = &cycle.report.model.format_name();
    cycle
        .details
        .escalated_from
        .as_ref()
        .map_or_else(|| last.clone(), |first| format!("{}, then {last}", first.id))
}

fn get_short_commit(cycle: &CycleRecord) -> Option<&str> {
    cycle.report.commit.as_deref().map(|hash| hash.get(..7).unwrap_or(hash))
}

/// Returns the cells for `CYCLE_HEADINGS`. An accepted cycle has no measurements, and an unfinished
/// cycle has no file count.
fn format_cycle_cells(run: &RunRecord, cycle: &CycleRecord) -> [String; 12] {
    let report = &cycle.report;
    let was_run = report.outcome != Outcome::Accepted;
    let cells = [
        was_run.then(|| report.number.to_string()),
        Some(report.task.to_string()),
        Some(format::truncate_redacted(&report.title)),
        Some(format_result(run, cycle)),
        Some(format_model(cycle)),
        was_run.then(|| format_seconds(report.seconds)),
        (report.usage.total > 0).then(|| report.usage.total.to_string()),
        cycle.cost_cents.map(|cost| cost.to_string()),
        was_run.then(|| report.corrections.to_string()),
        Some(format_check_result(cycle).into()),
        (was_run && cycle.ended).then(|| report.files_changed.to_string()),
        get_short_commit(cycle).map(Into::into),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| UNKNOWN.into()))
}

/// Returns the cycle's `reason`, with the branch that has a blocked task's changes.
fn format_reason(cycle: &CycleRecord) -> Option<String> {
    let branch = cycle
        .report
        .branch
        .as_ref()
        .filter(|_| matches!(cycle.report.outcome, Outcome::Blocked | Outcome::Cancelled));
    let branch = branch.map(|branch| format!("; its work is on the branch {branch}"));
    Some(
        crate::text::collapse_whitespace(cycle.report.reason.as_ref()?)
            + &branch.unwrap_or_default(),
    )
}

/// Returns the rows for `MODEL_HEADINGS`.
fn format_model_rows(groups: &[ModelStatistics]) -> impl Iterator<Item = [String; 5]> {
    let max_cost = groups
        .iter()
        .filter_map(|group| group.cost_per_done_cents)
        .fold(0.0, |max, cost| cost.0.max(max));
    let widest = Money(max_cost).to_string().len();
    groups.iter().map(move |group| {
        // Model parameters are included only if two rows have the same model id.
        let is_ambiguous = groups
            .iter()
            .any(|other| other.model.id == group.model.id && other.model != group.model);
        let (first_time, tasks) = (group.passed_first_time, group.tasks);
        let cost = |cost: Money| {
            format!(
                "{:>widest$} {}",
                cost.to_string(),
                format::format_bar(cost.0, max_cost, BAR_WIDTH)
            )
        };
        [
            if is_ambiguous { group.model.to_string() } else { group.model.format_name() },
            group.scores.into(),
            format!("{}/{tasks}", group.done),
            format!(
                "{:>3}% {}",
                first_time * 100 / tasks,
                format::format_bar(first_time as f64, tasks as f64, BAR_WIDTH)
            ),
            group.cost_per_done_cents.map_or(UNKNOWN.into(), cost),
        ]
    })
}

fn format_totals(report: &Report) -> String {
    let runs = (report.runs.len() > 1).then(|| format!(" over {} runs", report.runs.len()));
    let tokens =
        format::format_token_count(report.usage.total).unwrap_or("tokens not reported".into());
    let cost = report
        .cost_cents
        .map_or("cost not reported".into(), |cost| format!("{cost} at list price"));
    let counts = summary::format_outcome_counts(report.outcomes.iter().copied());
    format!(
        "{counts} in {}{}; {tokens}; {cost}",
        format_seconds(report.seconds),
        runs.unwrap_or_default()
    )
}
