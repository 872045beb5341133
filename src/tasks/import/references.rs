//! Parses the ids and labels at the start of a task's text, and Spec Kit's dependency notation.

use crate::tasks::TaskId;

const DEPENDENCY_KEYWORDS: [&str; 8] = [
    "depends",
    "depend on",
    "dependencies",
    "dependency",
    "blocked by",
    "(requires",
    "(after",
    "依赖",
];
/// A longer range contributes only its ends, so that the number of edges stays linear.
const MAX_RANGE_LENGTH: u64 = 100;

/// Splits `T012 text`, `**T012**: text` or `[T012a] text` into the id and the text.
pub fn split_spec_kit_id(text: &str) -> Option<(&str, &str)> {
    let start = text.trim_start_matches(['*', '[', '`', '~']);
    let number = start.strip_prefix(['T', 't'])?;
    let number = number.strip_prefix('-').unwrap_or(number);
    let digit_count = number.bytes().take_while(u8::is_ascii_digit).count();
    let rest = number.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || ".-".contains(c));
    let id = start[..start.len() - rest.len()].trim_end_matches(['.', '-']);
    (digit_count >= 2).then(|| (id, strip_separator(rest)))
}

/// Splits `2. text`, `2.1 text` or `**2a.** text` into the number and the text.
pub fn split_number(text: &str) -> Option<(&str, &str)> {
    let start = text.trim_start_matches('*');
    let rest = start.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '.');
    let token = &start[..start.len() - rest.len()];
    let number = token.trim_end_matches('.');
    let is_part = |part: &str| {
        let digits = part.strip_suffix(|c: char| c.is_ascii_lowercase()).unwrap_or(part);
        (1..=6).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    // Without punctuation, a number is a quantity: `3 retries per request`.
    let has_punctuation = token.contains('.') || rest.starts_with([':', ')']);
    (has_punctuation && number.split('.').all(is_part) && !rest.starts_with(['%', '-']))
        .then(|| (number, strip_separator(rest)))
}

/// Splits the heading `Task 2: text`, `Iteration 2a - text` or `T012: text`.
pub fn split_task_heading(heading: &str) -> Option<(&str, &str)> {
    let heading = heading.trim_start_matches(|c: char| !c.is_alphanumeric());
    let Some((_, numbered)) = heading.split_once(char::is_whitespace).filter(|(keyword, _)| {
        ["task", "iteration"].iter().any(|known| keyword.eq_ignore_ascii_case(known))
    }) else {
        return split_spec_kit_id(heading);
    };
    let numbered = numbered.trim_start().trim_start_matches('#');
    let rest = numbered.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '.');
    let number = numbered[..numbered.len() - rest.len()].trim_end_matches('.');
    // A template's last tasks are numbered `N-1` and `N`.
    let is_number = number.contains(|c: char| c.is_ascii_digit()) || number == "N";
    let rest =
        if number == "N" { rest.split_once(':').map_or(rest, |(_, rest)| rest) } else { rest };
    is_number.then(|| (number, strip_separator(rest)))
}

fn strip_separator(text: &str) -> &str {
    let text = text.trim_start_matches(['*', ']', '`', ':', ')', '：']).trim_start();
    ["- ", "– ", "— ", ": "].iter().find_map(|dash| text.strip_prefix(dash)).unwrap_or(text)
}

/// Splits off the leading labels such as `[P]`, `(P)` and `[US1]`.
pub fn split_labels(mut text: &str) -> (Vec<&str>, &str) {
    let mut labels = Vec::new();
    while let Some((label, rest)) = (text.strip_prefix("(P)").map(|rest| ("P", rest)))
        .or_else(|| text.strip_prefix('[')?.split_once(']'))
        .filter(|(label, rest)| label.len() <= 24 && !rest.starts_with('(') && !rest.is_empty())
    {
        labels.push(label);
        text = rest.trim_start();
    }
    (labels, text)
}

/// Returns the ids in `(depends on T007, T009-T012)` and `**Dependencies**: T001`.
pub fn find_references(text: &str) -> Vec<TaskId> {
    let lowercase = text.to_ascii_lowercase();
    let mut ids = Vec::new();
    for keyword in DEPENDENCY_KEYWORDS {
        for (start, _) in lowercase.match_indices(keyword) {
            let before = &lowercase[..start];
            if ["not ", "no ", "n't ", "不"].iter().any(|negation| before.ends_with(negation)) {
                continue;
            }
            let rest = &text[start + keyword.len()..];
            let rest = rest
                .get(..3)
                .filter(|word| word.eq_ignore_ascii_case(" on"))
                .map_or(rest, |_| &rest[3..]);
            ids.extend(parse_id_list(rest).0);
        }
    }
    ids
}

/// Parses the ids and ranges at the start of `text`, and returns them with the remaining text.
pub fn parse_id_list(mut text: &str) -> (Vec<TaskId>, &str) {
    let mut ids = Vec::<String>::new();
    loop {
        let rest =
            text.trim_start_matches(|c: char| c.is_whitespace() || "*_`:：,、&+/[]".contains(c));
        let range_end = ["-", "–", "—", "..", "~", "to ", "through "]
            .iter()
            .find_map(|operator| rest.strip_prefix(operator));
        let start = range_end.or(rest.strip_prefix("and ")).unwrap_or(rest).trim_start();
        let after = start.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        let id = &start[..start.len() - after.len()];
        if split_spec_kit_id(id).is_none() {
            return (ids.iter().filter_map(|id| id.parse().ok()).collect(), rest);
        }
        let parse_number = |id: &str| id[1..].parse::<u64>().ok();
        if range_end.is_some()
            && let Some(first) = ids.last().and_then(|id| parse_number(id))
            && let Some(last) = parse_number(id)
            && (1..=MAX_RANGE_LENGTH).contains(&last.saturating_sub(first))
        {
            let width = id.len() - 1;
            ids.extend((first + 1..last).map(|number| format!("T{number:0width$}")));
        }
        ids.push(id.into());
        // Skip a short remark, as in `T001 (schema), T002`.
        let remark = after.strip_prefix(" (").and_then(|remark| {
            let end = remark.bytes().take(80).position(|byte| byte == b')')?;
            Some(&remark[end + 1..])
        });
        text = remark.unwrap_or(after);
    }
}
