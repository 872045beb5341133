//! Tests the blueprint providers through the binary, against mock servers on loopback.
//!
//! Without a terminal, `blueprint new` makes one discovery call and then exits.

mod anthropic;
mod chat;
mod cursor;
mod keys;
mod llama;
mod mock;

use serde_json::{Value, json};
use test_support::{CommandOutput, Project};

const NEW_COMMAND: &str = "blueprint new 'book football fields'";
/// Exit code after a successful discovery call.
const EXIT_AWAITING_INPUT: i32 = 3;
const KEY: &str = "made-up-key-0123456789";

fn build_discovery_reply() -> String {
    let understanding =
        json!({"title": "Fußball", "core_features": [{"id": "F-1", "text": "Book"}]});
    json!({"understanding": understanding, "confidence": 1, "questions": []}).to_string()
}

/// Creates a project that uses `provider` at `address`, with retries disabled.
fn create_project(provider: &str, address: &str) -> Project {
    let mut project = Project::new_empty();
    let prefix = provider.replace('.', "").to_uppercase();
    project.set_variable("LLM_PROVIDER", provider);
    project.set_variable(&format!("{prefix}_BASE_URL"), address);
    project.set_variable(&format!("{prefix}_API_KEY"), KEY);
    project.set_variable("MAX_LLM_RETRIES", 0);
    project.set_variable("LLM_POLL_INTERVAL_S", 0.01);
    project
}

/// Returns the records of the blueprint call log.
fn read_call_log(project: &Project) -> Vec<Value> {
    let logs = project.read_all_files().into_iter().filter(|(name, _)| name.ends_with(".jsonl"));
    let text: String = logs.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Formats `output` for a snapshot, without the progress lines that precede the error on stderr.
#[track_caller]
fn format_error(mut output: CommandOutput) -> String {
    let start = output.stderr.find("error: ").unwrap_or_else(|| panic!("no error in:\n{output}"));
    let error = output.stderr.split_off(start).replace('\\', "/");
    // The hint's second sentence is the resume command, which contains a random blueprint id.
    output.stderr = match error.split_once("\nnext: ") {
        Some((message, hint)) if hint.contains("blueprint resume") => {
            format!("{message}\nnext: {}. [RESUME_HINT]", hint.split(". ").next().unwrap())
        }
        _ => error,
    };
    output.to_string()
}

fn build_reported_usage(input: u64, output: u64) -> Value {
    json!({"input": input, "output": output, "source": "reported", "cost": null})
}
