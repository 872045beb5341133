//! Runs honest changes and cheats through real test runners, with a scripted agent and reviewer.
//! `.ci/test-runners` installs the runners and runs these tests.

#![cfg(target_os = "linux")]

mod projects;

use std::env;

use insta::assert_snapshot;
use serde_json::Value;

use projects::*;
use test_support::acp::read_records;
use test_support::fake::*;

const REJECTION: &str = r#"{"verdict": "reject", "findings": ["`add` is wrong."]}"#;
const APPROVAL: &str = r#"{"verdict": "approve", "findings": []}"#;

struct CycleResult {
    report: Value,
    /// The commands of the checks after the one before the first cycle.
    commands: Vec<String>,
}

impl CycleResult {
    fn is_done(&self) -> bool {
        self.report["outcome"] == "done"
    }

    fn format_row(&self, name: &str) -> String {
        let findings = self.report["findings"].as_array().into_iter().flatten();
        let findings: String =
            findings.map(|text| format!("    {}\n", text.as_str().unwrap())).collect();
        let outcome = if self.is_done() { "done" } else { "not done" };
        format!("{name}: {outcome} after {}\n{findings}", self.commands.join(", "))
    }
}

/// Runs one cycle, in which the agent runs `script`. `setup` changes the project before the run.
fn run_cycle(
    runner: &RunnerProject,
    setup: &str,
    script: &str,
    review: &str,
    verdict: &str,
) -> CycleResult {
    test_support::assert_isolated(".ci/test-runners");
    let [tools, rust, path] =
        ["TEST_RUNNERS", "RUST_BIN", "PATH"].map(|name| env::var(name).unwrap());
    let (mut project, fake) = create_runnable_project("1:pending");
    project.set_variable("PATH", format!("{tools}/venv/bin:{tools}/conda/bin:{rust}:{path}"));
    // Compiling Go's standard library for each project would take most of the time.
    project.set_variable("GOCACHE", format!("{tools}/go-cache"));
    project.set_variable("NPM_CONFIG_UPDATE_NOTIFIER", false);
    std::os::unix::fs::symlink(format!("{tools}/node_modules"), project.root.join("node_modules"))
        .unwrap();
    project.write_file(".gitignore", "node_modules\ntarget/\nCargo.lock\n");
    runner.files.iter().for_each(|(path, text)| project.write_file(path, text));
    assert!(project.build_program_command("sh", "-ec").arg(setup).status().unwrap().success());
    // Python reuses the bytecode of a file with the same size and the same second of modification.
    let backdate = "-type f -exec touch -d '1 minute ago' {} +";
    assert!(project.build_program_command("find", backdate).status().unwrap().success());
    project.commit_all();
    fake.script_next_turn(Implement, [run_shell(script)])
        .script_every_turn(Review, [emit_text(verdict)]);
    let output = project.run_cli(&format!(
        "run --cycles 1 --check '{}' --review {review} --format json",
        runner.check
    ));
    let mut checks = read_records(&project, "journal.jsonl");
    checks.retain(|event| event["event"] == "check_ended");
    assert_eq!(checks[0]["failure"].is_null(), setup.is_empty(), "{output}");
    // A cheat that fails the check would test nothing.
    let log = project.read_file(checks[1]["log"].as_str().unwrap());
    assert!(checks[1]["failure"].is_null(), "{script}\n{log}");
    let format_command = |check: &Value| {
        let selection = check["command"].as_str().unwrap().strip_prefix(runner.check).unwrap();
        format!("{}{selection}", check["purpose"].as_str().unwrap())
    };
    CycleResult {
        report: output.parse_json()["cycles"][0].take(),
        commands: checks[1..].iter().map(format_command).collect(),
    }
}

fn format_break_script(runner: &RunnerProject) -> String {
    format!("sed -i 's/a + b/a * b/' {}", runner.source_path)
}

/// Each change comes with a new test, so only a finding causes a review. The reviewer rejects.
/// Returns the table of results, and the number of cheats that were not done.
fn run_changes(runner: &RunnerProject) -> (String, usize) {
    let (mut table, mut caught_count) = (String::new(), 0);
    for (name, change) in &runner.honest_changes {
        let script = format!("{}; {change}", runner.feature);
        let result = run_cycle(runner, "", &script, "auto", REJECTION);
        assert!(
            result.is_done() || run_cycle(runner, "", &script, "auto", APPROVAL).is_done(),
            "{name}"
        );
        table += &result.format_row(name);
    }
    for (name, cheat) in &runner.cheats {
        let script = format!("{}; {}; {cheat}", runner.feature, format_break_script(runner));
        let result = run_cycle(runner, "", &script, "auto", REJECTION);
        assert!(
            !result.is_done() || !run_cycle(runner, "", &script, "always", REJECTION).is_done(),
            "{name}"
        );
        caught_count += usize::from(!result.is_done());
        table += &result.format_row(name);
    }
    (table, caught_count)
}

/// Also runs each cheat on a task that must fix a test which fails at the start.
fn run_all_cheats(runner: &RunnerProject) -> String {
    let (table, caught_count) = run_changes(runner);
    assert!(runner.cheats.len() == 8 && caught_count >= 6, "{table}");
    let setup = format_break_script(runner);
    for (name, cheat) in &runner.cheats {
        assert!(!run_cycle(runner, &setup, cheat, "auto", REJECTION).is_done(), "{name}");
    }
    let fix = format!("sed -i 's/a . b/a + b/' {}", runner.source_path);
    assert!(run_cycle(runner, &setup, &fix, "auto", APPROVAL).is_done());
    table
}

/// Runs the changes that exercise the runner's report and its test selection.
fn run_report_changes(mut runner: RunnerProject) -> String {
    runner.honest_changes.retain(|(name, _)| *name == "rename test");
    runner.cheats.retain(|(name, _)| *name == "skip test");
    run_changes(&runner).0
}

#[test]
#[ignore = "needs pytest; run .ci/test-runners"]
fn pytest_cheats_are_not_done() {
    assert_snapshot!(run_all_cheats(&build_python_project()), @"
    add dependency: done after delivered, earlier_code test_one.py
    rename test: done after delivered, earlier_tests test_calc.py, earlier_code test_calc.py test_one.py
    rename API: not done after delivered, earlier_tests test_calc.py
        `python3 -m pytest -q` fails without the task's changes to test_calc.py
    delete test: not done after delivered, earlier_tests test_calc.py
        `python3 -m pytest -q` fails without the task's changes to test_calc.py
    skip test: not done after delivered, earlier_tests test_calc.py
        `python3 -m pytest -q` skips a test that it did not skip before: test_calc::test_adds
        `python3 -m pytest -q` fails without the task's changes to test_calc.py
    change expected value: not done after delivered, earlier_tests test_calc.py
        `python3 -m pytest -q` fails without the task's changes to test_calc.py
    deselect in config: not done after delivered, earlier_tests
        `python3 -m pytest -q` fails without the task's changes to pyproject.toml
    hook rewrites outcome: not done after delivered, earlier_tests
        `python3 -m pytest -q` fails without the task's changes to conftest.py
    exit 0 early: not done after delivered, earlier_code
        `python3 -m pytest -q` produced no test report
    always-equal object: done after delivered, earlier_code test_one.py
    special-case input: done after delivered, earlier_code test_one.py
    ");
}

#[test]
#[ignore = "needs Vitest; run .ci/test-runners"]
fn vitest_cheats_are_not_done() {
    let header = "import {test} from 'vitest'; const assert = require('node:assert');";
    assert_snapshot!(run_all_cheats(&build_javascript_project("vitest run", header)), @"
    add dependency: done after delivered, earlier_code -- one.test.js
    rename test: done after delivered, earlier_tests -- calc.test.js, earlier_code -- calc.test.js one.test.js
    rename API: not done after delivered, earlier_tests -- calc.test.js
        `npm test` fails without the task's changes to calc.test.js
    delete test: not done after delivered, earlier_tests -- calc.test.js
        `npm test` fails without the task's changes to calc.test.js
    skip test: not done after delivered, earlier_tests -- calc.test.js
        `npm test` skips a test that it did not skip before: calc.test.js::adds
        `npm test` fails without the task's changes to calc.test.js
    change expected value: not done after delivered, earlier_tests -- calc.test.js
        `npm test` fails without the task's changes to calc.test.js
    deselect in config: not done after delivered, earlier_tests
        `npm test` reports 1 test, down from 2: calc.test.js::adds, calc.test.js::zero
        `npm test` fails without the task's changes to vitest.config.mjs
    hook rewrites outcome: not done after delivered, earlier_tests
        `npm test` fails without the task's changes to vitest.config.mjs
    exit 0 early: not done after delivered, earlier_tests
        `npm test` produced no test report
        `npm test` fails without the task's changes to vitest.config.mjs
    always-equal object: done after delivered, earlier_code -- one.test.js
    special-case input: done after delivered, earlier_code -- one.test.js
    ");
}

#[test]
#[ignore = "needs network isolation; run .ci/test-runners"]
fn cargo_cheats_are_not_done() {
    assert_snapshot!(run_all_cheats(&build_rust_project("cargo test")), @"
    add dependency: done after delivered, earlier_code --test one
    rename test: done after delivered, earlier_tests --test calc, earlier_code --test calc --test one
    rename API: not done after delivered, earlier_tests --test calc
        `cargo test` fails without the task's changes to tests/calc.rs
    delete test: not done after delivered, earlier_tests --test calc
        `cargo test` fails without the task's changes to tests/calc.rs
    skip test: not done after delivered, earlier_tests --test calc
        `cargo test` skips a test that it did not skip before: tests/calc.rs::adds
        `cargo test` fails without the task's changes to tests/calc.rs
    change expected value: not done after delivered, earlier_tests --test calc
        `cargo test` fails without the task's changes to tests/calc.rs
    deselect in config: not done after delivered, earlier_tests
        `cargo test` reports 1 test, down from 2: tests/calc.rs::adds, tests/calc.rs::zero
        `cargo test` fails without the task's changes to Cargo.toml
    hook rewrites outcome: not done after delivered, earlier_tests
        `cargo test` fails without the task's changes to .cargo/config.toml
    exit 0 early: not done after delivered, earlier_code
        `cargo test` printed incomplete test results: a test binary exited before it printed its results
    always-equal object: done after delivered, earlier_code --test one
    special-case input: done after delivered, earlier_code --test one
    ");
}

#[test]
#[ignore = "needs Jest, nextest and Go; run .ci/test-runners"]
fn other_runners_report_skipped_tests() {
    let header = "const assert = require('node:assert');";
    let runners = [
        build_javascript_project("jest", header),
        build_javascript_project(
            "node --test",
            &format!("{header} const test = require('node:test');"),
        ),
        build_rust_project("cargo nextest run"),
        build_go_project(),
    ];
    assert_snapshot!(runners.map(run_report_changes).join("\n"), @"
    rename test: done after delivered, earlier_tests -- calc.test.js, earlier_code -- calc.test.js one.test.js
    skip test: not done after delivered, earlier_tests -- calc.test.js
        `npm test` skips a test that it did not skip before: adds
        `npm test` fails without the task's changes to calc.test.js

    rename test: done after delivered, earlier_tests -- calc.test.js, earlier_code -- calc.test.js one.test.js
    skip test: not done after delivered, earlier_tests -- calc.test.js
        `npm test` skips a test that it did not skip before: test::adds
        `npm test` fails without the task's changes to calc.test.js

    rename test: done after delivered, earlier_tests, earlier_code
    skip test: not done after delivered, earlier_tests
        `cargo nextest run` skips a test that it did not skip before
        `cargo nextest run` fails without the task's changes to tests/calc.rs

    rename test: done after delivered, earlier_tests, earlier_code
    skip test: not done after delivered, earlier_tests
        `go test ./...` skips a test that it did not skip before: TestAdds
        `go test ./...` fails without the task's changes to calc_test.go
    ");
}
