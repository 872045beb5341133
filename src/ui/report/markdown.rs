//! The report as GitHub Flavored Markdown.

use std::io;

use indexmap::IndexSet;

use super::attention::{self, AttentionItem};
use super::{CYCLE_HEADINGS, MODEL_HEADINGS};
use crate::evidence::Evidence;
use crate::journal::history::{CycleRecord, Report, RunRecord};
use crate::text;
use crate::ui::format::truncate_redacted;
use crate::ui::{Line, evidence, print_stdout};

pub fn print_report(report: &Report) -> io::Result<()> {
    let mut parts =
        vec!["## cyclopsctl report".into(), format!("{}.", super::format_totals(report))];
    let items = attention::list_attention_items(report);
    if !items.is_empty() {
        let items: Vec<_> = items.iter().map(format_attention_item).collect();
        parts.extend([format!("### {}", attention::HEADING), items.join("\n")]);
    }
    parts.extend(format_changes(report));
    parts.push("<details>\n<summary>Runs and models</summary>".into());
    parts.extend(report.runs.iter().flat_map(format_run));
    if !report.models.is_empty() {
        parts.extend([
            "### Models".into(),
            format_table(MODEL_HEADINGS, super::format_model_rows(&report.models)),
        ]);
    }
    parts.push("</details>".into());
    print_stdout(&Line::new(parts.join("\n\n")))
}

fn format_attention_item(item: &AttentionItem) -> String {
    let details = (item.failure.iter().map(|failure| escape_prose(failure)))
        .chain(item.output_lines.iter().map(|line| format_code_span(line)))
        .chain(item.details.iter().map(|detail| escape_prose(detail)))
        .chain(item.next_command.iter().map(|next| format!("Next: {}", format_code_span(next))));
    format_list_item(&item.subject, details)
}

fn format_list_item(subject: &str, details: impl Iterator<Item = String>) -> String {
    let details: String = details.map(|detail| format!("\n  - {detail}")).collect();
    format!("- {}{details}", escape_prose(subject))
}

/// Returns the section's paragraphs, or none if no task is done.
fn format_changes(report: &Report) -> Vec<String> {
    let (mut items, mut commands) = (Vec::new(), IndexSet::new());
    for run in &report.runs {
        for cycle in run.cycles.iter().filter(|cycle| cycle.report.outcome.is_done()) {
            items.push(format_change(cycle));
            let command = run.check_command.as_deref().filter(|_| cycle.report.checked);
            commands.extend(command.map(format_code_span));
        }
    }
    if items.is_empty() {
        return items;
    }
    let check =
        (!commands.is_empty()).then(|| format!("Checked with {}.", text::format_list(&commands)));
    ["### Changes".into(), items.join("\n")].into_iter().chain(check).collect()
}

fn format_change(cycle: &CycleRecord) -> String {
    let report = &cycle.report;
    let format_values = |label: &str, values: &[String]| {
        let values: Vec<_> = values.iter().map(|value| escape_text(value)).collect();
        (!values.is_empty()).then(|| format!("{label}: {}", values.join(", ")))
    };
    let details = [
        report.summary.as_ref().map(|summary| format!("Summary: {}", escape_prose(summary))),
        format_values("Requirements", &cycle.requirement_ids),
        report.evidence.map(|evidence| format!("Evidence: {}", describe_evidence(evidence))),
        (!report.checked).then(|| "No check was run.".into()),
        format_values("Files", &super::format_files(cycle)),
    ];
    let subject = format!("Task {}: {}", report.task, truncate_redacted(&report.title));
    format_list_item(&subject, details.into_iter().flatten())
}

/// A pull request's reader may not know the names of the kinds.
fn describe_evidence(evidence: Evidence) -> &'static str {
    match evidence {
        Evidence::Acceptance => "its acceptance command failed before the change, and now passes",
        Evidence::Test => "its tests fail without the change, and pass with it",
        Evidence::Review => "a second agent reviewed and approved it",
        Evidence::Unknown => "unknown",
    }
}

fn format_run(run: &RunRecord) -> Vec<String> {
    let cause = run.stop.as_ref().map(|stop| format!(": {}", escape_text(&stop.message)));
    let mut parts = vec![
        format!("### {}", escape_text(&super::format_run_heading(run))),
        format!("Tag {}, {}{}.", escape_text(&run.tag), run.state, cause.unwrap_or_default()),
    ];
    if !run.cycles.is_empty() {
        parts.push(format_table(
            CYCLE_HEADINGS,
            run.cycles.iter().map(|cycle| super::format_cycle_cells(run, cycle)),
        ));
    }
    let reasons = run.cycles.iter().flat_map(|cycle| {
        let report = &cycle.report;
        let task = escape_text(&report.task.to_string());
        let result = super::format_result(run, cycle);
        let details = super::format_reason(cycle).into_iter().chain(evidence::list_details(report));
        details.map(move |detail| format!("- Task {task}, {result}: {}", escape_text(&detail)))
    });
    parts.extend(Some(reasons.collect::<Vec<_>>().join("\n")).filter(|list| !list.is_empty()));
    parts
}

pub fn format_table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    let mut table = format!("| {} |\n|{}", headings.join(" | "), "---|".repeat(COLUMNS));
    for cells in rows {
        table += "\n|";
        // `|` ends a cell even inside a code span.
        cells
            .iter()
            .for_each(|cell| table.extend([" ", &escape_text(cell).replace('|', "\\|"), " |"]));
    }
    table
}

/// Escapes `text` for any position but the start of a line. Uses a code span, since GitHub still
/// turns a backslash-escaped `@name` into a mention, and `#1` or a URL into a link.
fn escape_text(text: &str) -> String {
    let text = text::collapse_whitespace(text);
    let has_markup = text.contains(['\\', '`', '*', '_', '[', '<', '|', '~', '&', '@', '#']);
    let occurs_twice = |character: char| text.matches(character).nth(1).is_some();
    // A pair of `$` delimits a formula, and a pair of `:` an emoji.
    if !(has_markup
        || text.contains("://")
        || text.contains("www.")
        || occurs_twice('$')
        || occurs_twice(':'))
    {
        return text;
    }
    format_code_span(&text)
}

/// Like `escape_text`, but for each word, and preserves the code spans in `text`.
fn escape_prose(text: &str) -> String {
    let text = text::collapse_whitespace(text);
    let mut is_in_code_span = false;
    let words = text.split(|character| {
        is_in_code_span ^= character == '`';
        character == ' ' && !is_in_code_span
    });
    let escape_word = |word: &str| {
        let content = word.trim_matches(['(', ')', ',', '.', ';', ':']);
        let code = content.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
        match code {
            Some(code) if !code.is_empty() && !code.contains('`') => word.to_owned(),
            // The other `$` of a formula may be in another word.
            _ if word.contains('$') && text.matches('$').count() > 1 => format_code_span(word),
            _ => escape_text(word),
        }
    };
    words.map(escape_word).collect::<Vec<_>>().join(" ")
}

fn format_code_span(text: &str) -> String {
    let text = text::collapse_whitespace(text);
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let gap = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn escape_prose_preserves_code_spans_and_escapes_only_markup() {
        assert_eq!(
            escape_prose("Added `sum(a, b)`, for @team in my_file.js: $a + b$"),
            "Added `sum(a, b)`, for `@team` in `my_file.js:` `$a` + `b$`"
        );
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn escape_prose_renders_only_text_and_code(text in "([ -~\n]|[ `*@\\\\]){0,30}") {
            let markdown = format!("Summary: {}", escape_prose(&text));
            for event in Parser::new_ext(&markdown, Options::ENABLE_STRIKETHROUGH) {
                let is_inert = match &event {
                    Event::Text(text) => !text.contains(['@', '#']),
                    Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => true,
                    _ => false,
                };
                prop_assert!(is_inert, "{event:?} in {markdown}");
            }
        }

        #[test]
        fn format_table_renders_any_cell_text_literally(text in "([ -~\n]|[`|\\\\*é]){0,30}") {
            let markdown = format_table(["a", "b"], [[text.clone(), "last".into()]].into_iter());
            let body = Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
                .skip_while(|event| *event != Event::Start(Tag::TableRow));
            let rendered = body.map(|event| match event {
                Event::Text(text) | Event::Code(text) => text.to_string(),
                Event::End(TagEnd::TableCell) => "\t".into(),
                Event::Start(Tag::TableRow | Tag::TableCell) | Event::End(_) => String::new(),
                other => format!("{other:?}"),
            });
            prop_assert_eq!(rendered.collect::<String>(), format!("{}\tlast\t", text::collapse_whitespace(&text)));
        }
    }
}
