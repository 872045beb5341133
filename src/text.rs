//! String formatting and normalization.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

pub fn hash_sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Replaces bidirectional overrides and control characters, except `\n` and `\t`, with U+FFFD.
pub fn sanitize_controls(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // Fast path: in UTF-8, every unsafe character starts with one of these bytes.
    let is_lead_byte = |byte: u8| {
        (byte < 0x20 && byte != b'\n' && byte != b'\t') | matches!(byte, 0x7f | 0xc2 | 0xe2)
    };
    if text.bytes().fold(false, |any, byte| any | is_lead_byte(byte)) && text.contains(is_unsafe) {
        text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}").into()
    } else {
        text.into()
    }
}

pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns the first `max_chars` characters of `text`, with whitespace collapsed.
pub fn truncate_line(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => collapse_whitespace(&text[..end]) + "…",
        None => collapse_whitespace(text),
    }
}

/// Truncates `text` to `max_chars` by omitting the middle, since rules tend to come first and
/// recent entries last.
pub fn truncate_middle(text: &str, max_chars: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= max_chars {
        return text.into();
    }
    let head: String = text.chars().take(max_chars / 2).collect();
    let tail: String = text.chars().skip(length - max_chars.div_ceil(2)).collect();
    format!("{head}\n[... {} characters omitted ...]\n{tail}", length - max_chars).into()
}

pub fn capitalize_first(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// Normalizes a keyword for comparison: `In_Progress` becomes `in-progress`.
pub fn normalize_keyword(text: &str) -> String {
    text.trim().to_lowercase().replace(['_', ' '], "-")
}

/// Converts `text` to lowercase NFC, for case-insensitive comparison.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

/// Formats `error` with an excerpt of `json`, which exposes a comment or a conflict marker.
pub fn format_json_error(json: &str, error: &serde_json::Error) -> String {
    if json.trim().is_empty() {
        return "the file is empty".into();
    }
    let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let start = line.floor_char_boundary(error.column().saturating_sub(30));
    let excerpt = &line[start..line.floor_char_boundary(start + 60)];
    format!(
        "{error}, near `{}`{}",
        truncate_line(line[start..].trim(), 60),
        describe_confusable_char(excerpt)
    )
}

/// Returns a message suffix if `text` has a confusable character, as pasted text often does.
pub fn describe_confusable_char(text: &str) -> &'static str {
    let describe = |c| match c {
        '\u{a0}' | '\u{202f}' => Some(" (the line has a no-break space)"),
        '\u{200b}' | '\u{feff}' => Some(" (the line has an invisible character)"),
        '“' | '”' | '‘' | '’' => Some(" (the line has curly quotes)"),
        _ => None,
    };
    text.chars().find_map(describe).unwrap_or_default()
}

/// Returns a short name that is valid in a path or a git branch, and distinct for each `text`.
pub fn make_slug(text: &str) -> String {
    let is_allowed =
        |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
    let name: String =
        text.to_lowercase().replace(|c| !is_allowed(c), "-").chars().take(48).collect();
    if name == text { name } else { format!("{name}-{}", &hash_sha256(text)[..8]) }
}

pub fn find_closest<'a>(
    input: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(input, candidate))
}

pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins the first 8 `items`, followed by the number omitted.
pub fn format_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let listed: Vec<_> = items.by_ref().take(8).map(|item| item.to_string()).collect();
    match items.count() {
        0 => listed.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed.join(", ")),
    }
}

pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// Returns the 1-based number of the line that contains the byte at `offset`.
pub fn get_line_number(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

pub fn quote_shell_arg(argument: &str) -> Cow<'_, str> {
    shlex::try_quote(argument).unwrap_or(argument.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitize_controls_replaces_escapes_and_bidi_overrides() {
        assert_eq!(sanitize_controls("a\x1b[2J\u{9b}b\rc\u{202e}\r\n\td"), "a�[2J�b�c�\n\td");
    }

    #[test]
    fn truncate_middle_preserves_both_ends() {
        assert_eq!(truncate_middle("abcdéfghij", 4), "ab\n[... 6 characters omitted ...]\nij");
        assert_eq!(truncate_middle("abcd", 4), "abcd");
    }

    #[test]
    fn make_slug_returns_distinct_path_safe_names() {
        assert_eq!(make_slug("phase-2"), "phase-2");
        assert!(make_slug("../x").starts_with("---x-"));
        assert_ne!(make_slug("A"), make_slug("a"));
    }
}
