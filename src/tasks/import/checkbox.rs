//! Parses one line as a checkbox, including the markers that GitHub Flavored Markdown lacks.

use std::iter::successors;

use crate::tasks::TaskStatus;

pub struct Checkbox<'a> {
    /// The text between the brackets.
    pub marker: &'a str,
    /// Kiro writes `*` after the checkbox of an optional task.
    pub is_optional: bool,
    pub text: &'a str,
}

/// Returns the text after the list marker of `line`, which has no indentation.
pub fn strip_list_marker(line: &str) -> Option<&str> {
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = match after_digits.len() < line.len() {
        true => after_digits.strip_prefix(['.', ')']),
        false => line.strip_prefix(['-', '*', '+', '•', '–', '—']),
    };
    rest.filter(|rest| rest.starts_with(|c: char| c.is_whitespace() || c == '['))
        .map(str::trim_start)
}

pub fn parse_checkbox(line: &str) -> Option<Checkbox<'_>> {
    let line = line.trim_start_matches(|c: char| c == '>' || c.is_whitespace() || is_invisible(c));
    let item = strip_list_marker(line);
    let content = successors(item, |item| strip_list_marker(item)).last().unwrap_or(line);
    // Some editors escape the brackets on save.
    let (marker, rest) = content.trim_start_matches('\\').strip_prefix('[')?.split_once(']')?;
    let marker = marker.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\\' | '\u{fe0f}'));
    let is_link = !marker.is_empty() && rest.starts_with(['(', '[', ':']);
    // `[P]` begins Spec Kit's legend, and `[1]` a citation.
    let is_symbol = marker.chars().count() == 1
        && !marker.starts_with(|c: char| c == 'P' || c.is_ascii_digit());
    let is_checkbox = match item {
        Some(_) => is_symbol || parse_marker(marker).is_some(),
        None => matches!(marker, "" | "x" | "X" | "✓" | "✔"),
    };
    let after_asterisk = (rest.trim_start_matches('\\').strip_prefix('*'))
        .filter(|text| text.starts_with(char::is_whitespace));
    (is_checkbox && !is_link).then(|| Checkbox {
        marker,
        is_optional: after_asterisk.is_some(),
        text: after_asterisk.unwrap_or(rest).trim(),
    })
}

/// Returns `None` for a marker with no common meaning.
pub fn parse_marker(marker: &str) -> Option<TaskStatus> {
    Some(match marker {
        "" | "~" | "⬜" | "TODO" | "todo" => TaskStatus::Pending,
        "x" | "X" | "✓" | "✔" | "✅" | "☑" | "√" | "DONE" | "done" => TaskStatus::Done,
        "-" | "/" | ">" | "🔄" | "🚧" | "⏳" | "WIP" | "wip" => TaskStatus::InProgress,
        "!" | "⛔" | "🚫" | "BLOCKED" | "blocked" => TaskStatus::Blocked,
        _ => return None,
    })
}

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}' | '\u{feff}')
}
