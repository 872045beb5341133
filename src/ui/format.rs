//! Formatting of numbers, times and field lists for the views.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Line, TextStyle};
use crate::{secrets, text};

pub const FIELD_SEPARATOR: &str = " · ";

/// Redacts `text` before truncating it, since a partial secret would not be matched.
pub fn truncate_redacted(text: &str) -> String {
    text::truncate_line(&secrets::redact(text), 200)
}

pub fn format_seconds(seconds: f64) -> String {
    text::format_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// Rounds down to seconds.
pub fn format_elapsed(time: Duration) -> String {
    humantime::format_duration(Duration::from_secs(time.as_secs())).to_string()
}

pub fn format_interval(earlier: Timestamp, later: Timestamp) -> String {
    format_elapsed(later.duration_since(earlier).try_into().unwrap_or_default())
}

pub fn format_time(time: Timestamp) -> String {
    format_local_time(time, "%H:%M:%S")
}

pub fn format_date_time(time: Timestamp) -> String {
    format_local_time(time, "%Y-%m-%d %H:%M")
}

fn format_local_time(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// For example, `950`, `12.3k` or `4.1M`.
pub fn format_compact_number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// Returns `None` for 0, which means that the backend reported no count.
pub fn format_token_count(number: u64) -> Option<String> {
    (number > 0).then(|| format!("{} tokens", format_compact_number(number)))
}

/// Returns the filled and the empty segment. Neither is empty unless `value` is 0 or at least
/// `total`.
fn split_bar(value: f64, total: f64, width: usize) -> (String, String) {
    let full = match value / total {
        ratio if ratio >= 1.0 => width,
        ratio if ratio > 0.0 => ((ratio * width as f64).round() as usize).clamp(1, width - 1),
        _ => 0,
    };
    ("█".repeat(full), "░".repeat(width - full))
}

pub fn format_bar(value: f64, total: f64, width: usize) -> String {
    let (full, empty) = split_bar(value, total, width);
    full + &empty
}

pub fn render_progress_bar(value: usize, total: usize, width: usize) -> Line {
    let (full, empty) = split_bar(value as f64, total as f64, width);
    Line::from_styled(TextStyle::Accent, full).with_styled(TextStyle::Dim, empty)
}

pub fn join_fields(fields: impl IntoIterator<Item = Option<String>>) -> String {
    fields.into_iter().flatten().collect::<Vec<_>>().join(FIELD_SEPARATOR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_compact_number_rounds_to_unit() {
        assert_eq!(
            [999, 1000, 12_340, 999_950].map(format_compact_number),
            ["999", "1.0k", "12.3k", "1.0M"]
        );
    }

    #[test]
    fn format_bar_is_empty_only_at_zero_and_full_only_at_total() {
        let bars = [(0.0, 0.0), (0.0, 99.0), (1.0, 99.0), (98.0, 99.0), (99.0, 99.0)];
        assert_eq!(
            bars.map(|(value, total)| format_bar(value, total, 4)),
            ["░░░░", "░░░░", "█░░░", "███░", "████"]
        );
    }
}
