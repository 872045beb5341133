//! The run summary: outcomes, totals and the next command.

use std::fmt::Display;
use std::io;

use super::format::format_seconds;
use super::{Layout, Line, Table, TextStyle, evidence, print_stdout};
use crate::events::{CycleReport, Outcome};
use crate::journal::Summary;
use crate::text;

pub fn format_result(cycle: &CycleReport) -> String {
    format_outcome(cycle.outcome, cycle.checked)
}

pub(super) fn format_outcome(outcome: Outcome, is_checked: bool) -> String {
    match outcome {
        Outcome::Done | Outcome::NoChange if !is_checked => format!("{outcome}, unchecked"),
        _ => outcome.to_string(),
    }
}

pub fn get_outcome_style(cycle: &CycleReport) -> TextStyle {
    match cycle.outcome {
        Outcome::Done => TextStyle::Success,
        Outcome::NoChange
        | Outcome::Blocked
        | Outcome::Cancelled
        | Outcome::Requeued
        | Outcome::Accepted
        | Outcome::Unknown => TextStyle::Warning,
        Outcome::Failed | Outcome::Unverified | Outcome::NotStarted => TextStyle::Error,
    }
}

pub fn print_summary(summary: &Summary) -> io::Result<()> {
    let format_tokens = |tokens: u64| (tokens > 0).then(|| tokens.to_string());
    if !summary.cycles.is_empty() {
        let headings = ["Task", "Title", "Result", "Model", "Time", "Tokens", "Evidence"];
        let has_evidence = summary.cycles.iter().any(|cycle| cycle.evidence.is_some());
        let column_count = headings.len() - usize::from(!has_evidence);
        let mut table = Table::new(&headings[..column_count]);
        for cycle in &summary.cycles {
            table.add_row(
                get_outcome_style(cycle),
                &[
                    &cycle.task as &dyn Display,
                    &cycle.title,
                    &format_result(cycle),
                    &cycle.model.format_name(),
                    &format_seconds(cycle.seconds),
                    &format_tokens(cycle.usage.total).unwrap_or("-".into()),
                    &evidence::format_evidence(cycle),
                ][..column_count],
            );
        }
        print_stdout(&Line::default())?;
        table.print(Layout::for_stdout())?;
        print_stdout(&Line::default())?;
        summary.cycles.iter().try_for_each(print_cycle_details)?;
        let cost = summary.cost_cents.map_or("cost not reported".into(), |cost| {
            format!("{cost} at list price, as reported so far")
        });
        print_stdout(&Line::new(format!(
            "{} in {}; {}; {cost}",
            format_outcome_counts(
                summary.cycles.iter().map(|cycle| (cycle.outcome, cycle.checked))
            ),
            format_seconds(summary.seconds),
            format_tokens(summary.usage.total)
                .map_or("tokens not reported".into(), |tokens| tokens + " tokens")
        )))?;
    }

    let Some(stop) = &summary.stop else { return Ok(()) };
    if summary.exit_code == 2 && !summary.last_actions.is_empty() {
        print_stdout(&Line::from_styled(TextStyle::Bold, "The agent's last actions:"))?;
        summary
            .last_actions
            .iter()
            .try_for_each(|action| print_stdout(&Line::new(format!("  {action}"))))?;
    }
    let (style, heading) = match summary.exit_code {
        0 => (TextStyle::Success, "Finished: "),
        2 => (TextStyle::Error, "Failed: "),
        _ => (TextStyle::Warning, "Stopped: "),
    };
    print_stdout(&Line::from_styled(style, heading).with_text(&stop.message))?;
    stop.next_command.iter().try_for_each(|next| {
        print_stdout(&Line::from_styled(TextStyle::Bold, "Next: ").with_text(next))
    })
}

fn print_cycle_details(cycle: &CycleReport) -> io::Result<()> {
    let print_detail = |text: String| {
        print_stdout(
            &Line::from_styled(TextStyle::Bold, format!("Task {}: ", cycle.task)).with_text(text),
        )
    };
    if let Some(reason) = cycle.reason.as_ref().filter(|_| cycle.outcome != Outcome::Unverified) {
        print_detail(format!("{}: {}", cycle.outcome, text::collapse_whitespace(reason)))?;
    }
    if let Some(branch) = cycle
        .branch
        .as_ref()
        .filter(|_| matches!(cycle.outcome, Outcome::Blocked | Outcome::Cancelled))
    {
        print_detail(format!("its work is on the branch {branch}"))?;
    }
    evidence::list_details(cycle).into_iter().try_for_each(&print_detail)?;
    if !cycle.changes.is_empty() {
        print_detail(format!("{} changed", text::format_count(cycle.changes.len(), "file")))?;
        cycle.changes.iter().try_for_each(|change| {
            print_stdout(&Line::new(format!(
                "  {} {}",
                change.kind,
                text::collapse_whitespace(&change.path)
            )))
        })?;
    }
    Ok(())
}

/// Formats `(outcome, is_checked)` pairs, for example as `3 done (1 unchecked), 1 blocked`.
pub(super) fn format_outcome_counts(
    cycles: impl Iterator<Item = (Outcome, bool)> + Clone,
) -> String {
    let done = cycles.clone().filter(|(outcome, _)| outcome.is_done());
    let unchecked = match done.clone().filter(|(_, is_checked)| !is_checked).count() {
        0 => String::new(),
        unchecked => format!(" ({unchecked} unchecked)"),
    };
    let others = [
        Outcome::Blocked,
        Outcome::Cancelled,
        Outcome::Failed,
        Outcome::Requeued,
        Outcome::Accepted,
        Outcome::Unverified,
        Outcome::Unknown,
    ]
    .map(|expected| (cycles.clone().filter(|(outcome, _)| *outcome == expected).count(), expected));
    let others = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, outcome)| format!(", {count} {outcome}"));
    format!("{} done{unchecked}{}", done.count(), others.collect::<String>())
}
