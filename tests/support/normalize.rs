//! Replaces the values that differ between test runs with placeholders, for snapshots.

use std::sync::LazyLock;

use regex::Regex;

/// Patterns and their replacements, in the order in which they are applied.
const RULES: &[(&str, &str)] = &[
    (r"(?:[A-Z]:)?(?:[/\\][\w.~-]+)+[/\\]my project", "[ROOT]"),
    (r"(?:[A-Z]:)?(?:[/\\][\w.~-]+)*[/\\]\.tmp\w{6}[/\\]outside", "[HOME]"),
    (r"(?:[A-Z]:)?(?:[/\\][\w.~-]+)*[/\\]\.tmp\w{6}", "[TMP]"),
    (r"\b\d{8}-\d{6}(?:\.\d{6}|-\d{3})?", "[RUN_ID]"),
    (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\+00:00)?", "[TIMESTAMP]"),
    (r"\b(127\.0\.0\.1|localhost):\d{4,5}\b", "$1:[PORT]"),
    (r"\b\d\d:\d\d(?::\d\d)?\b", "[TIME]"),
    // Measured durations only. Configured ones, as in "timed out after 1s", are kept.
    (r"\b\d+\.\d+m?s\b", "[DURATION]"),
    (r"(?m)(\bin |\btook |\(|, |· |  )(?:\d+m ?)?\d+s(\)|[,:;]| |$)", "${1}[DURATION]$2"),
    (r"\b(pid|PID|process)( |: |=)\d+", "$1$2[PID]"),
    (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[UUID]"),
    (r"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b", "[HASH]"),
    (r"\b([Cc]ommit(?:ted)?(?: as)? +)[0-9a-f]{7,12}\b", "${1}[HASH]"),
    (r"(?m)[ \t]+$", ""),
];

static COMPILED_RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    RULES
        .iter()
        .map(|&(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement))
        .collect()
});

/// Normalizes temporary paths, run ids, times, measured durations, pids, ports and hashes.
pub fn normalize_text(text: &str) -> String {
    let binary_directory = std::path::Path::new(&*crate::BINARY).parent().unwrap();
    let text = text.replace(binary_directory.to_str().unwrap(), "[BIN]");
    COMPILED_RULES.iter().fold(text, |text, (pattern, replacement)| {
        pattern.replace_all(&text, *replacement).into_owned()
    })
}
