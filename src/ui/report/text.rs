//! The report for a terminal, or as tab-separated text for a pipe.

use std::fmt::Display;
use std::io;

use unicode_width::UnicodeWidthStr;

use super::{CYCLE_HEADINGS, MODEL_HEADINGS, attention};
use crate::events::Outcome;
use crate::journal::history::{CycleRecord, Report, RunRecord};
use crate::text;
use crate::ui::format::{self, FIELD_SEPARATOR, format_seconds};
use crate::ui::{Layout, Line, Table, TextStyle, evidence, print_stdout, status, summary};

const INDENT: &str = "     ";

pub fn print_report(report: &Report) -> io::Result<()> {
    let layout = Layout::for_stdout();
    match layout {
        Layout::Fitted { width } => {
            print_attention_items(report)?;
            report.runs.iter().try_for_each(|run| print_run(run, width))?
        }
        Layout::Plain => {
            // A script may expect the table's header on the first line.
            print_cycle_table(report)?;
            print_attention_items(report)?
        }
    }
    if !report.models.is_empty() {
        let mut table = Table::new(&MODEL_HEADINGS);
        for row in super::format_model_rows(&report.models) {
            table.add_row(TextStyle::Plain, &row.each_ref().map(|cell| cell as &dyn Display));
        }
        table.print(layout)?;
        print_stdout(&Line::default())?;
    }
    print_stdout(&Line::new(super::format_totals(report)))
}

fn print_attention_items(report: &Report) -> io::Result<()> {
    let items = attention::list_attention_items(report);
    if items.is_empty() {
        return Ok(());
    }
    print_stdout(&Line::from_styled(TextStyle::Warning, attention::HEADING))?;
    for item in items {
        print_stdout(&Line::new("  ").with_styled(TextStyle::Bold, item.subject))?;
        let next = item.next_command.map(|command| format!("Next: {command}"));
        let details = item.failure.into_iter().chain(item.output_lines).chain(item.details);
        for detail in details.chain(next) {
            print_stdout(&Line::new(INDENT).with_text(text::collapse_whitespace(&detail)))?;
        }
    }
    print_stdout(&Line::default())
}

fn print_cycle_table(report: &Report) -> io::Result<()> {
    let mut table =
        Table::new(&[&["Run"], &CYCLE_HEADINGS[..], &["Reason", "Evidence", "Details"]].concat());
    for run in &report.runs {
        for cycle in &run.cycles {
            let cells = super::format_cycle_cells(run, cycle);
            let reason = super::format_reason(cycle).unwrap_or_else(|| super::UNKNOWN.into());
            let evidence = evidence::format_evidence(&cycle.report);
            let details = Some(evidence::list_details(&cycle.report).join("; "));
            let details = details.filter(|text| !text.is_empty()).unwrap_or(super::UNKNOWN.into());
            let row = [&run.run].into_iter().chain(&cells).chain([&reason, &evidence, &details]);
            table.add_row(
                TextStyle::Plain,
                &row.map(|cell| cell as &dyn Display).collect::<Vec<_>>(),
            );
        }
    }
    table.print(Layout::Plain)?;
    print_stdout(&Line::default())
}

/// Prints several lines per cycle, since twelve columns exceed a terminal's width.
fn print_run(run: &RunRecord, width: usize) -> io::Result<()> {
    let mut lines = vec![
        Line::from_styled(TextStyle::Bold, super::format_run_heading(run))
            .with_text(format!(", tag {}", text::collapse_whitespace(&run.tag))),
    ];
    for cycle in &run.cycles {
        let report = &cycle.report;
        let number = if report.number == 0 { String::new() } else { report.number.to_string() };
        let style = if super::is_running(run, cycle) {
            TextStyle::Accent
        } else {
            summary::get_outcome_style(report)
        };
        let heading = Line::from_styled(TextStyle::Dim, format!("{number:>3}  "))
            .with_styled(style, super::format_result(run, cycle))
            .with_text(format!(
                "{FIELD_SEPARATOR}task {}: {}",
                report.task,
                format::truncate_redacted(&report.title)
            ));
        lines.push(heading.truncate_to_width(width));
        lines.extend(wrap_metrics(format_metrics(cycle), width));
        let details = super::format_reason(cycle).into_iter().chain(evidence::list_details(report));
        let details = details.chain(report.summary.clone()).chain(super::format_files(cycle));
        lines.extend(details.map(|detail| Line::new(INDENT).with_text(detail)));
    }
    let cause =
        run.stop.as_ref().map(|stop| format!(": {}", text::collapse_whitespace(&stop.message)));
    lines.push(
        Line::from_styled(status::get_status_style(run.state), run.state)
            .with_text(cause.unwrap_or_default()),
    );
    print_stdout(
        &lines.into_iter().fold(Line::default(), |all, line| all.with_line(line).with_text('\n')),
    )
}

fn format_metrics(cycle: &CycleRecord) -> impl Iterator<Item = String> {
    let report = &cycle.report;
    let was_run = report.outcome != Outcome::Accepted;
    let metrics = [
        Some(text::collapse_whitespace(&super::format_model(cycle))),
        was_run.then(|| format_seconds(report.seconds)),
        format::format_token_count(report.usage.total),
        cycle.cost_cents.map(|cost| cost.to_string()),
        (report.corrections > 0)
            .then(|| text::format_count(report.corrections as usize, "correction")),
        Some(format!("check {}", super::format_check_result(cycle))),
        report.evidence.map(|evidence| format!("evidence: {evidence}")),
        (was_run && cycle.ended).then(|| text::format_count(report.files_changed, "file")),
        super::get_short_commit(cycle).map(|commit| format!("commit {commit}")),
    ];
    metrics.into_iter().flatten()
}

fn wrap_metrics(metrics: impl Iterator<Item = String>, width: usize) -> impl Iterator<Item = Line> {
    let mut rows = Vec::<String>::new();
    for metric in metrics {
        let fits = |row: &mut String| {
            INDENT.len() + row.width() + FIELD_SEPARATOR.width() + metric.width() <= width
        };
        let row = rows.pop_if(fits).map(|row| row + FIELD_SEPARATOR).unwrap_or_default();
        rows.push(row + &metric);
    }
    rows.into_iter().map(|row| Line::new(INDENT).with_styled(TextStyle::Dim, row))
}
