//! Selects the text around the tasks of a Markdown plan that an agent needs for each of them.

use super::outline::{Outline, Section, join_lines};
use super::plan::{PlanFormat, append_paragraph};
use crate::text;

/// Context is copied into every task, so these limits keep the queue linear in the plan's size.
const MAX_SECTION_CHARS: usize = 2500;
const MAX_SHARED_CHARS: usize = 8000;

pub fn format_section(section: &Section, lines: &[&str]) -> String {
    match join_lines(lines) {
        body if body.is_empty() || section.title.is_empty() => body,
        body => format!("{}:\n{body}", section.title.trim_end_matches(':')),
    }
}

pub fn truncate_context(context: &str) -> String {
    text::truncate_middle(context, MAX_SECTION_CHARS).into_owned()
}

/// Returns, for each section, its own text after that of the sections that enclose it.
pub fn build_section_contexts(outline: &Outline, format: PlanFormat) -> Vec<String> {
    let mut contexts = Vec::<String>::with_capacity(outline.sections.len());
    for section in &outline.sections {
        let mut context = section.parent.map(|index| contexts[index].clone()).unwrap_or_default();
        let lines = match (format, section.introduction_length) {
            _ if section.level < 2 => &[][..],
            (PlanFormat::Checklist, Some(length)) => &section.lines[..length],
            _ => &section.lines[..],
        };
        append_paragraph(&mut context, &truncate_context(&format_section(section, lines)));
        contexts.push(context);
    }
    contexts
}

/// Returns the text of the sections before `first_task_section`, which applies to every task.
pub fn build_shared_context(
    outline: &Outline,
    format: PlanFormat,
    first_task_section: usize,
) -> String {
    let ancestors: Vec<_> = list_ancestors(outline, first_task_section).collect();
    let mut context = String::new();
    for (index, section) in outline.sections.iter().enumerate().take(first_task_section + 1) {
        let is_shared = match format {
            // Spec Kit's preamble only explains its notation.
            PlanFormat::SpecKit => false,
            _ if section.level < 2 => format != PlanFormat::Checklist && section.level == 1,
            _ => !ancestors.contains(&index),
        };
        if is_shared {
            let lines =
                &section.lines[..section.introduction_length.unwrap_or(section.lines.len())];
            append_paragraph(&mut context, &truncate_context(&format_section(section, lines)));
        }
    }
    text::truncate_middle(&context, MAX_SHARED_CHARS).into_owned()
}

/// Returns `section`, and then the indices of the sections that enclose it.
pub fn list_ancestors(outline: &Outline, section: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(section), |index| outline.sections[*index].parent)
}
