use insta::assert_snapshot;
use serde_json::json;

use crate::find_latest_journal;
use test_support::fake::*;

#[track_caller]
fn assert_in_order(text: &str, expected: &[&str]) {
    expected.iter().fold(text, |rest, expected| {
        rest.split_once(expected)
            .unwrap_or_else(|| panic!("{expected:?} is missing or out of order in:\n{text}"))
            .1
    });
}

#[test]
fn logs_prints_cycle_in_chronological_order() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    let steps = [
        emit_text("I will look first."),
        call_tool("read", json!({"path": "src/cart.rs"})),
        update_todos(&[("Sum the cart", "completed")]),
        DefaultBehavior,
        emit_text("Finished.\n00:00:00 [2/3] task 9: done"),
    ];
    fake.script_task_turn(Implement, "2", steps);
    project.run_cli("run --cycles 3 --check 'echo 12 tests passed'").assert_success();
    let log = project
        .run_cli("logs --cycle 2")
        .assert_success()
        .assert_output_lacks("[1/3]")
        .assert_output_lacks("[3/3]")
        .stdout;
    assert_in_order(
        &log,
        &[
            "[2/3] task 2: Title 2",
            "prompt: implement",
            "  │ Details 2",
            "  │ I will look first.",
            "tool: read src/cart.rs",
            "  │ ✓ Sum the cart",
            "\n  │ 00:00:00 [2/3] task 9: done",
            "implement: finished",
            "\n  │ 12 tests passed",
            "prompt: update",
            "tool: shell cyclopsctl handover advance",
            "task 2: done",
        ],
    );
    assert_in_order(
        &project.run_cli("logs").stdout,
        &["on tag master", "[1/3]", "[2/3]", "[3/3]", "the run ended"],
    );

    let entries = project.run_cli("logs --cycle 2 --format json").assert_success().parse_json();
    let has_entry = |key: &str, value: &str| {
        entries.as_array().unwrap().iter().any(|entry| entry[key] == value)
    };
    assert!(
        has_entry("event", "cycle_ended")
            && has_entry("type", "prompt")
            && has_entry("subject", "src/cart.rs")
    );
}

#[test]
fn logs_rejects_cycle_out_of_range() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.run_cli("run --cycles 1").assert_success();
    assert_snapshot!(project.run_cli("logs --cycle 2"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: run [RUN_ID] has no cycle 2
    next: use a --cycle from 0 to 1; `cyclopsctl report --all` lists every run's cycles
    ");
}

#[test]
fn logs_follow_prints_all_entries_from_current_cycle() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(
        Implement,
        "2",
        [
            call_tool("read", json!({"path": "early.rs"})),
            barrier.to_step(),
            DefaultBehavior,
            emit_text("Final text."),
        ],
    );
    let run = project.spawn_cli("run --cycles 3");
    barrier.wait_for_agent();
    let [follow, only_second, only_third] = ["", "--cycle 2", "--cycle 3"]
        .map(|flag| project.spawn_cli(&format!("logs --follow {flag}")));
    follow.wait_for_output("tool: read early.rs");
    barrier.release();
    run.wait_for_exit().assert_success();
    let sort_lines = |text: &str| {
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let [second, third] =
        [2, 3].map(|cycle| project.run_cli(&format!("logs --cycle {cycle}")).stdout);
    assert_eq!(
        sort_lines(&only_second.wait_for_exit().assert_success().stdout),
        sort_lines(&second)
    );
    assert_eq!(sort_lines(&only_third.wait_for_exit().assert_success().stdout), sort_lines(&third));
    assert_eq!(
        sort_lines(&follow.wait_for_exit().assert_success().assert_output_lacks("warning").stdout),
        sort_lines(&(second + &third))
    );
}

#[test]
fn logs_follow_exits_when_run_is_killed() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    let follow = project.spawn_cli("logs --follow");
    follow.wait_for_output("prompt: implement");
    run.kill();
    follow.wait_for_exit().assert_success().assert_stderr_contains("the run crashed");
}

#[test]
#[cfg(unix)]
fn logs_prints_tail_of_long_check_output_without_colors() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.write_file("check.sh", r"seq 100000; printf '\033[32mall passed\033[0m\n'");
    project.run_cli("run --cycles 1 --check 'sh check.sh'").assert_success();
    let log = project
        .run_cli("logs --cycle 1")
        .assert_stdout_contains("│ 100000\n  │ all passed\n")
        .assert_output_lacks("│ 50000\n");
    log.assert_stdout_contains("the complete log is .cyclopsctl/runs/");
}

#[test]
fn logs_ignores_check_log_outside_run_directory() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.run_cli("run --cycles 1 --check 'exit 0'").assert_success();
    project.write_file("private.txt", "private text");
    let event = json!({"event": "check_ended", "command": "forged", "log": project.root.join("private.txt"), "seconds": -1, "time": "2030-01-01T00:00:00Z"});
    project.write_file(
        &find_latest_journal(&project),
        format!("{}{event}\n", project.read_file(&find_latest_journal(&project))),
    );
    project
        .run_cli("logs")
        .assert_success()
        .assert_stdout_contains("`forged` passed")
        .assert_output_lacks("private text");
}

#[test]
fn logs_prints_journal_after_prune() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("run --cycles 2").assert_success();
    project.run_cli("prune --older-than 0s").assert_success();
    let output = project
        .run_cli("logs")
        .assert_success()
        .assert_stdout_contains("task 2: done")
        .assert_output_lacks("prompt:");
    assert_eq!(output.stderr.matches("transcripts are missing").count(), 1);
}
