//! `tasks validate`: exits 1 if the queue has an error, and 0 if it has only warnings.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::cli::global_args::{Format, GlobalArgs};
use crate::config::Project;
use crate::error::UserError;
use crate::tasks::{Coverage, Diagnostic, Queue, Scores, Severity};
use crate::ui::{self, Line, TextStyle};
use crate::{handover, text};

pub fn cmd_validate(project: &Project, global: &GlobalArgs) -> Result<ExitCode> {
    let queue = project.store().load()?;
    let selected = project.resolve_tag_name(&queue)?;
    let mut tags = vec![selected.as_str()];
    if project.settings.tag.is_none() {
        tags.extend(
            queue.tags().iter().map(|tag| tag.name.as_str()).filter(|tag| *tag != selected),
        );
    }
    let mut findings: Vec<_> = tags.iter().flat_map(|tag| queue.validate_tag(tag)).collect();
    for tag in &tags {
        // The shared report applies to every tag, so validate it only once.
        let result = if *tag == selected {
            project.load_scores(tag).map(drop)
        } else {
            Scores::validate_tag_report(&project.settings.complexity_report, tag)
        };
        findings.extend(result.err().map(|error| Diagnostic::from_error(tag, &error)));
    }
    findings.extend(validate_coverage(project, &queue, &selected));

    let error_count =
        findings.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    match global.format {
        Format::Json => {
            ui::print_json(&json!({"valid": error_count == 0, "tags": tags, "findings": findings}))?
        }
        Format::Plain => {
            let tasks =
                tags.iter().filter_map(|tag| queue.find_tag(tag)).map(|tag| tag.tasks().len());
            let summary = format!(
                "{} in {}: {}, {}.",
                text::format_count(tasks.clone().sum(), "task"),
                text::format_count(tasks.count(), "tag"),
                text::format_count(error_count, "error"),
                text::format_count(findings.len() - error_count, "warning"),
            );
            ui::print_stdout(&format_diagnostics(&findings).with_text(summary))?
        }
    }
    Ok(if error_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Applies only to the selected tag, since other tags may come from other PRDs.
fn validate_coverage(project: &Project, queue: &Queue, tag_name: &str) -> Vec<Diagnostic> {
    let Ok(tag) = queue.get_tag(tag_name) else { return Vec::new() };
    let requirements = handover::read_requirements(&project.root);
    let coverage = match Coverage::from_tag(&requirements, queue, Some(tag)) {
        Ok(coverage) => coverage,
        Err(error) => return vec![Diagnostic::from_error(tag_name, &error)],
    };
    let hint = "correct the citations with `cyclopsctl tasks edit`, or add a task";
    let build_diagnostic = |message| Diagnostic {
        severity: Severity::Warning,
        tag: tag_name.into(),
        error: UserError { message, hint: Some(hint.into()) },
    };
    coverage.list_warnings().into_iter().map(build_diagnostic).collect()
}

/// Prints one hint per group of consecutive diagnostics that share it.
fn format_diagnostics(findings: &[Diagnostic]) -> Line {
    let mut lines = Line::default();
    for group in findings.chunk_by(|a, b| a.error.hint == b.error.hint) {
        for Diagnostic { severity, tag, error } in group {
            lines = match severity {
                Severity::Error => lines.with_styled(TextStyle::Error, "error: "),
                Severity::Warning => lines.with_styled(TextStyle::Warning, "warning: "),
            };
            lines = lines.with_text(format_args!("tag {tag}: {error}\n"));
        }
        if let Some(hint) = &group[0].error.hint {
            lines =
                lines.with_styled(TextStyle::Bold, "next: ").with_text(format_args!("{hint}\n"));
        }
    }
    lines
}
