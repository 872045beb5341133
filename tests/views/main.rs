//! Tests of the live view, `status`, `report`, `logs` and the manual.

#[cfg(unix)]
mod live;
mod logs;
mod manual;
mod report;
mod status;

use serde_json::Value;
use test_support::{Project, QUEUE};

/// Contains escape codes that clear the screen and set the window title, and Markdown syntax.
const ESCAPES_AND_MARKDOWN: &str =
    "a\x1b[2J\x1b]0;owned\x07 | **b** <img src=x> [c](http://d) `e` @f\n# g";

fn edit_task(project: &Project, index: usize, field: &str, value: impl Into<Value>) {
    let mut queue = project.read_json(QUEUE);
    queue["master"]["tasks"][index][field] = value.into();
    project.write_json(QUEUE, &queue);
    project.run_cli("handover sync").assert_success();
}

/// Returns the path of the latest journal, relative to the project root.
fn find_latest_journal(project: &Project) -> String {
    project.read_all_files().into_keys().rfind(|name| name.ends_with("/journal.jsonl")).unwrap()
}

/// Replaces times, run ids and spinner frames with placeholders.
fn normalize_output(text: &str) -> String {
    let word = |word: &str| {
        let core = word.trim_matches(['(', ')', ',', ';']);
        let shape = core.replace(|c: char| c.is_ascii_digit(), "0");
        let placeholder = match shape.as_str() {
            "00:00:00" => "hh:mm:ss",
            "00:00" => "hh:mm",
            "0000-00-00" => "yyyy-mm-dd",
            "00000000-000000-000" => "RUN",
            "0s" | "00s" | "0.0s" => "Ts",
            "◐" | "◓" | "◑" | "◒" => "◐",
            _ => return word.to_owned(),
        };
        word.replace(core, placeholder)
    };
    let line = |line: &str| line.trim_end().split(' ').map(word).collect::<Vec<_>>().join(" ");
    text.trim_end().lines().map(line).collect::<Vec<_>>().join("\n")
}
