//! Formats a blueprint's understanding, status and statistics for the terminal.

mod progress;
mod tables;

use unicode_width::UnicodeWidthStr;

pub use self::progress::with_progress;
pub use self::tables::{print_list, print_stats};
use super::format::{self, truncate_redacted};
use super::{Layout, Line, TextStyle, print_warning};
use crate::blueprint::diff::{ChangeKind, DesignChange};
use crate::blueprint::model::{Design, Question, Severity};
use crate::blueprint::{Blueprint, BlueprintStatus, ExportOutcome, ExportedFile};
use crate::text::{self, collapse_whitespace};

pub fn format_question(question: &Question) -> Vec<Line> {
    let option = |(option, number): (&String, u32)| {
        let suffix = if number == 1 { " (recommended)" } else { "" };
        Line::new(format!("  {number}. {}", collapse_whitespace(option)))
            .with_styled(TextStyle::Dim, suffix)
    };
    let options = question.options.iter().zip(1..).map(option);
    [Line::from_styled(TextStyle::Bold, collapse_whitespace(&question.question))]
        .into_iter()
        .chain(options)
        .collect()
}

pub fn format_understanding(blueprint: &Blueprint) -> Vec<Line> {
    let understanding = &blueprint.design.understanding;
    let features = understanding
        .core_features
        .iter()
        .map(|feature| format!("{} {}", feature.id, feature.text))
        .collect();
    let sections = [
        ("Summary", vec![understanding.summary.clone()]),
        ("Problem", vec![understanding.problem.clone()]),
        ("Users", understanding.target_users.clone()),
        ("Roles", vec![understanding.user_roles.join(", ")]),
        ("Goals", understanding.business_goals.clone()),
        ("Features", features),
        ("Not included", understanding.out_of_scope.clone()),
        ("Constraints", understanding.constraints.clone()),
        ("Integrations", understanding.integrations.clone()),
        ("Technology", understanding.technology_preferences.clone()),
        ("Assumptions", understanding.assumptions.clone()),
    ];
    let max_width = match Layout::for_stdout() {
        Layout::Fitted { width } => width.saturating_sub(16),
        Layout::Plain => usize::MAX,
    };
    let mut lines =
        vec![Line::default(), Line::from_styled(TextStyle::Bold, blueprint.format_title())];
    let details = understanding.list_details().into_iter().map(|(label, text)| (label, vec![text]));
    for (label, items) in sections.into_iter().chain(details) {
        for (number, row) in items.iter().flat_map(|item| wrap_text(item, max_width)).enumerate() {
            let label = format!("  {:<14}", if number == 0 { label } else { "" });
            lines.push(Line::from_styled(TextStyle::Dim, label).with_text(row));
        }
    }
    lines.push(Line::default());
    lines
}

/// Wraps `text` at `width` columns, indenting continuation lines.
fn wrap_text(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::<String>::new();
    for word in text.split_whitespace() {
        match rows.last_mut() {
            Some(row) if row.width() + word.width() < width => row.extend([" ", word]),
            Some(_) => rows.push(format!("  {word}")),
            None => rows.push(word.into()),
        }
    }
    rows
}

/// Formats the open questions, the latest diff, the findings and the status.
pub fn format_status(blueprint: &Blueprint) -> Vec<Line> {
    let mut lines: Vec<_> = blueprint.questions.iter().flat_map(format_question).collect();
    if blueprint.previous.is_some() {
        lines.push(Line::from_styled(TextStyle::Bold, "Changed by the latest revision:"));
        let changes = blueprint.diff_last_revision();
        lines.extend(changes.iter().map(format_change));
        lines.extend(changes.is_empty().then(|| Line::new("  nothing")));
    }
    let issues = blueprint.reviews.last().into_iter().flat_map(|review| &review.issues);
    for issue in issues.filter(|issue| issue.severity != Severity::Blocking) {
        let message = collapse_whitespace(&format!("{} {}", issue.problem, issue.fix));
        let label = format!("{} ({}): ", issue.severity, issue.artifact);
        lines.push(Line::from_styled(TextStyle::Warning, label).with_text(message));
    }
    for finding in &blueprint.findings {
        let label = format!("unresolved ({}): ", finding.stage);
        lines.push(
            Line::from_styled(TextStyle::Error, label)
                .with_text(collapse_whitespace(&finding.message)),
        );
    }
    if let Some(error) = &blueprint.error {
        lines.push(Line::from_styled(TextStyle::Error, "stopped by: ").with_text(error));
    }
    let status = Line::from_styled(get_status_style(blueprint.status), blueprint.status);
    let fields =
        [Some(blueprint.id.clone())].into_iter().chain(format_design_counts(&blueprint.design));
    lines.push(status.with_text(": ").with_text(format::join_fields(fields)));
    lines
}

pub fn format_export_summary(files: &[ExportedFile], directory: &str) -> Option<Line> {
    let format_outcome_count = |outcome, label| {
        let number = files.iter().filter(|file| file.result == outcome).count();
        (number > 0).then(|| format!("{number} {label}"))
    };
    let fields = format::join_fields([
        format_outcome_count(ExportOutcome::Written, "written"),
        format_outcome_count(ExportOutcome::Unchanged, "unchanged"),
        format_outcome_count(ExportOutcome::Removed, "removed"),
        format_outcome_count(ExportOutcome::WrittenAsNew, "written as .new"),
        format_outcome_count(ExportOutcome::Skipped, "not written"),
    ]);
    (!files.is_empty()).then(|| Line::new(format!("files in {directory}: {fields}")))
}

pub fn warn_about_modified_files(files: &[ExportedFile], directory: &str) {
    for ExportedFile { name, result } in files {
        let detail = match result {
            ExportOutcome::WrittenAsNew => format!("the generated version is {name}.new"),
            ExportOutcome::Skipped => {
                format!("{name}.new is also modified: delete it to export the generated version")
            }
            _ => continue,
        };
        print_warning(&format!("{directory}/{name} is modified and was not overwritten; {detail}"));
    }
}

fn format_change(change: &DesignChange) -> Line {
    let (style, sign) = match change.kind {
        ChangeKind::Added => (TextStyle::Success, '+'),
        ChangeKind::Removed => (TextStyle::Error, '-'),
        ChangeKind::Changed => (TextStyle::Warning, '~'),
    };
    Line::from_styled(style, format!("  {sign} {}: ", truncate_redacted(&change.path.join(" > "))))
        .with_text(&change.detail)
}

fn format_design_counts(design: &Design) -> [Option<String>; 4] {
    [
        design
            .requirements
            .as_ref()
            .map(|document| text::format_count(document.iter_ids().count(), "requirement")),
        design
            .architecture
            .as_ref()
            .map(|document| text::format_count(document.components.len(), "component")),
        design
            .database
            .as_ref()
            .map(|database| text::format_count(database.entities.len(), "table")),
        design.api.as_ref().map(|api| text::format_count(api.endpoints.len(), "endpoint")),
    ]
}

fn get_status_style(status: BlueprintStatus) -> TextStyle {
    match status {
        BlueprintStatus::Approved | BlueprintStatus::Revised => TextStyle::Success,
        BlueprintStatus::NeedsAttention => TextStyle::Error,
        _ => TextStyle::Warning,
    }
}
