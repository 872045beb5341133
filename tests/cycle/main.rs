//! `cyclopsctl run`, against the fake bridge.

mod bad_input;
mod budgets;
mod retries;
mod routing;
mod startup;
mod success;

// These script their agents and checks in the POSIX shell.
#[cfg(unix)]
mod attribution;
#[cfg(unix)]
mod check;
#[cfg(unix)]
mod checkpoints;
#[cfg(unix)]
mod commit;
#[cfg(unix)]
mod commit_contents;
#[cfg(unix)]
mod commit_hooks;
#[cfg(unix)]
mod evidence;
#[cfg(unix)]
mod frozen_inputs;
#[cfg(unix)]
mod git_state;
#[cfg(unix)]
mod guard;
#[cfg(unix)]
mod journal;
#[cfg(unix)]
mod keep_going;
#[cfg(unix)]
mod no_change_and_blocked;
#[cfg(unix)]
mod recovery;
#[cfg(unix)]
mod review;
#[cfg(unix)]
mod secrets;
#[cfg(unix)]
mod shutdown;
#[cfg(unix)]
mod steering;
#[cfg(unix)]
mod summary;
#[cfg(unix)]
mod verification;

// Reads /proc to find remaining processes.
#[cfg(target_os = "linux")]
mod fault_injection;

use insta::assert_snapshot;
use serde_json::{Value, json};

use test_support::fake::{FakeBridge, Step, run_shell};
use test_support::{CommandOutput, Project};

const CONFIG: &str = "cyclopsctl.toml";
const CONTEXT: &str = "ai-context.md";
const REPORT: &str = ".cyclopsctl/reports/complexity-report.json";
/// A check that fails while the file `broken` exists.
const CHECK: &str = "--check 'test ! -e broken'";
const NO_BACKOFF: &str = "--retry-backoff-seconds 0";

/// Returns the events named `kind` from all journals, oldest first.
fn read_events(project: &Project, kind: &str) -> Vec<Value> {
    let mut events = test_support::acp::read_records(project, "journal.jsonl");
    events.retain(|event| event["event"] == kind);
    events
}

/// Formats the cycles of a JSON summary as `"1:done 2:blocked"`.
fn format_outcomes(output: &CommandOutput) -> String {
    let format_cycle =
        |cycle: &Value| format!("{}:{}", cycle["task"], cycle["outcome"]).replace('"', "");
    output.parse_json()["cycles"]
        .as_array()
        .unwrap()
        .iter()
        .map(format_cycle)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Writes a complexity report with `scores` for tasks 1, 2 and so on.
fn write_scores(project: &Project, scores: &[u8]) {
    let entry = |(score, id): (&u8, u32)| json!({"taskId": id, "complexityScore": score});
    let entries: Vec<_> = scores.iter().zip(1..).map(entry).collect();
    project.write_json(REPORT, &json!({"complexityAnalysis": entries}));
}

fn list_turn_models(fake: &FakeBridge) -> Vec<String> {
    fake.list_turns().iter().map(|turn| turn.model["id"].as_str().unwrap().into()).collect()
}

/// Omits reviewers, whose tools are restricted.
fn count_agents(fake: &FakeBridge) -> usize {
    let requests = fake.list_requests("CreateAgent");
    requests.iter().filter(|request| request["options"]["tools"].is_null()).count()
}

/// Returns the contents of each backup of the file `name`.
fn read_backups(project: &Project, name: &str) -> Vec<String> {
    let files = project.read_all_files().into_iter();
    let backups =
        files.filter(|(path, _)| path.starts_with(".cyclopsctl/kept/") && path.ends_with(name));
    backups.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect()
}

/// Returns a step in which the agent runs `cyclopsctl` with `arguments`.
fn call_cli(arguments: &str) -> Step {
    run_shell(format!("cyclopsctl {arguments}"))
}

/// Asserts that `run` with `flags` exits 1 without starting a turn or changing a file, and returns
/// its output for a snapshot.
#[track_caller]
fn run_rejected(project: &Project, fake: &FakeBridge, flags: &str) -> String {
    let (files, turn_sequence) = (project.read_all_files(), fake.format_turn_sequence());
    let output = project.run_cli(&format!("run --cycles 1 {flags}")).assert_exit_code(1);
    assert_eq!(fake.format_turn_sequence(), turn_sequence);
    assert!(project.read_all_files() == files, "the rejected run changed files:\n{output}");
    output.to_string()
}

/// Formats the exit code and the stop message of a run for a snapshot. Progress lines and the
/// summary table are omitted, because they depend on timing.
#[track_caller]
fn format_stop(output: &CommandOutput) -> String {
    if output.stdout.is_empty() {
        return output.to_string();
    }
    let stdout = if output.stdout.starts_with('{') {
        let stop = &output.parse_json()["stop"];
        format!("reason: {}\ncause: {}\nnext: {}", stop["reason"], stop["cause"], stop["next"])
    } else {
        let find_heading = |heading| output.stdout.rfind(heading);
        let start = ["Finished: ", "Failed: ", "Stopped: "].into_iter().find_map(find_heading);
        output.stdout[start.unwrap_or_else(|| panic!("no stop message in:\n{output}"))..].into()
    };
    CommandOutput { code: output.code, stdout, stderr: String::new() }.to_string()
}

/// Asserts that `run` was rejected because task 1 has an unverified cycle.
#[track_caller]
fn assert_recovery_required(output: impl std::fmt::Display) {
    insta::allow_duplicates! {
        insta::assert_snapshot!(output, @"
        exit code: 1
        --- stderr
        cyclopsctl: error: the cycle for task 1, in run [RUN_ID], was never verified
        next: choose one:
          cyclopsctl run --resume   # continue where it stopped
          cyclopsctl run --restart  # give the task to a new agent
          cyclopsctl run --accept   # accept the queue as it is, after your own review
        ");
    }
}
