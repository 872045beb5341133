//! The project's check, corrections and escalation.

use crate::*;
use test_support::fake::*;

fn run_with_check(project: &Project, flags: &str) -> CommandOutput {
    project.run_cli(&format!("run --cycles 1 {CHECK} {flags}"))
}

#[test]
fn failing_check_prevents_update() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [write_file("broken", ""), emit_text("All tests pass.")]);
    let output = run_with_check(&project, "").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e broken'
    ");
    assert_eq!(
        (&*fake.format_turn_sequence(), &*project.list_statuses()),
        ("Implement:1", "1:pending")
    );
}

#[test]
fn check_reruns_if_update_changed_more_than_queue_and_handover() {
    for (path, check_count, code) in
        [(".cyclopsctl/notes", 2, 0), ("docs/cart.md", 3, 0), (CONTEXT, 3, 0), ("broken", 3, 2)]
    {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_next_turn(Update, [write_file(path, "new"), DefaultBehavior]);
        run_with_check(&project, "").assert_exit_code(code);
        assert_eq!(read_events(&project, "check_ended").len(), check_count, "{path}");
    }
}

#[test]
fn files_written_by_check_do_not_count_as_changes() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_task_turn(Implement, "2", [emit_text("Nothing to do.")]);
    let output =
        project.run_cli("run --cycles 2 --check 'echo x >>coverage.txt'").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 2 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 1 --check 'echo x >>coverage.txt'
    ");
    assert_eq!(project.read_file("coverage.txt"), "x\nx\n");
}

#[test]
fn failing_initial_check_stops_run_before_first_turn() {
    let (project, fake) = create_runnable_project("1:done 2:pending");
    project.write_file("broken", "");
    let output = run_with_check(&project, "").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    [TIME] run [RUN_ID] on tag master; check: test ! -e broken
    warning: ai-context.md does not exist, so agents receive only the handover
    [TIME] running the check before the first cycle
    [TIME] `test ! -e broken` exited with code 1
    cyclopsctl: error: check `test ! -e broken` exited with code 1 before the first cycle (log: .cyclopsctl/runs/[RUN_ID]/check-1.log)
    next: fix it, or pass --allow-red to have the first agent fix it
    ");
    let output = project.run_cli("run --cycles 1 --check no-such-program").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    [TIME] run [RUN_ID] on tag master; check: no-such-program
    warning: ai-context.md does not exist, so agents receive only the handover
    [TIME] running the check before the first cycle
    [TIME] `no-such-program` exited with code 127
    cyclopsctl: error: check `no-such-program` exited with code 127 before the first cycle (log: .cyclopsctl/runs/[RUN_ID]/check-1.log)
    next: fix it, or pass --allow-red to have the first agent fix it
    ");
    assert_eq!(fake.format_turn_sequence(), "");
    project.write_file(CONFIG, "check = 'exit 1'");
    project
        .run_cli("run --cycles 1 --check ''")
        .assert_success()
        .assert_stdout_contains("done, unchecked");
}

#[test]
fn allowed_initial_check_failure_is_sent_to_first_agent() {
    for (tasks, flag) in
        [("2:pending 3:pending", ""), ("1:done 2:pending 3:pending", "--allow-red")]
    {
        let (project, fake) = create_runnable_project(tasks);
        project.write_file("test.sh", "echo 'error: no cart yet'; exit 1");
        fake.script_next_turn(Implement, [write_file("test.sh", "")]);
        project.run_cli(&format!("run --cycles 2 --check 'sh test.sh' {flag}")).assert_success();
        let contains_output =
            [0, 2].map(|turn| fake.list_turns()[turn].text.contains("error: no cart yet"));
        assert_eq!(contains_output, [true, false]);
    }
}

#[test]
fn correction_contains_excerpt_of_full_check_log() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("test.sh", "");
    let noisy = "seq 20000; echo 'error: cart.c:7' >&2; seq 20000; echo '1 test failed'; exit 3";
    fake.script_next_turn(Implement, [DefaultBehavior, write_file("test.sh", noisy)]);
    fake.script_next_turn(Correction, [write_file("test.sh", "")]);
    let output =
        project.run_cli("run --cycles 1 --check 'sh test.sh' --corrections 1 --format json");

    assert_eq!(output.assert_success().parse_json()["cycles"][0]["corrections"], 1);
    assert_eq!(
        (&*fake.format_turn_sequence(), count_agents(&fake)),
        ("Implement:1 Correction:1 Update:1", 1)
    );
    let text = &fake.list_turns()[1].text;
    for expected in ["sh test.sh", "error: cart.c:7", "1 test failed"] {
        assert!(text.contains(expected) && text.len() < 7000, "{text}");
    }
    let log = read_events(&project, "check_ended")[1]["log"].clone();
    assert_eq!(project.read_file(log.as_str().unwrap()).lines().count(), 40_002);
}

#[test]
fn correction_count_spans_all_phases_of_cycle() {
    let mut snapshot = String::new();
    for (corrections, code) in [(1, 2), (2, 0)] {
        let (project, fake) = create_runnable_project("1:pending 2:pending");
        fake.script_next_turn(Implement, [emit_text("Which colour?")])
            .script_next_turn(Update, [emit_text("Updated!")]);
        run_with_check(&project, &format!("--corrections {corrections}")).assert_exit_code(code);
        let turns = fake.list_turns();
        assert_eq!(turns.len(), 2 + corrections);
        let corrections = turns.iter().filter(|turn| turn.prompt == Correction);
        snapshot
            .extend(corrections.map(|turn| format!("--- correction\n{}\n", turn.text.trim_end())));
    }
    assert_snapshot!(snapshot, @r#"
    --- correction
    Task 1 is not accepted yet:

    - no file changed, apart from git-ignored and managed files. Implement the task now; no user is available to answer questions. If it was done already, run `cyclopsctl tasks no-change --reason "WHY"`.

    Fix this and nothing else.
    You may change a test only if this task changes the behavior that it asserts. Before you stop, run every check again:

    ```
    test ! -e broken
    ```

    If it cannot be fixed, do not work around it. Run `cyclopsctl tasks set-status --id 1 --status blocked --reason "WHY"`, and stop.
    --- correction
    Task 1 is not accepted yet:

    - no file changed, apart from git-ignored and managed files. Implement the task now; no user is available to answer questions. If it was done already, run `cyclopsctl tasks no-change --reason "WHY"`.

    Fix this and nothing else.
    You may change a test only if this task changes the behavior that it asserts. Before you stop, run every check again:

    ```
    test ! -e broken
    ```

    If it cannot be fixed, do not work around it. Run `cyclopsctl tasks set-status --id 1 --status blocked --reason "WHY"`, and stop.
    --- correction
    Task 1 is not accepted yet:

    - task 1 is pending, not done. Run `cyclopsctl tasks set-status --id 1 --status done`.
    - the handover still names task 1. Run `cyclopsctl handover advance 1`, which marks the task and writes the next handover.

    Fix this and nothing else.
    You may change a test only if this task changes the behavior that it asserts. Before you stop, run every check again:

    ```
    test ! -e broken
    ```

    If it cannot be fixed, do not work around it. Run `cyclopsctl tasks set-status --id 1 --status blocked --reason "WHY"`, and stop.
    "#);
}

#[test]
fn hanging_check_fails_at_phase_timeout() {
    let (project, fake) = create_runnable_project("1:pending");
    let check = "--check 'test ! -e task-1.txt || sleep 600' --phase-timeout 6s";
    let output = project.run_cli(&format!("run --cycles 1 {check}")).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e task-1.txt || sleep 600` timed out after [DURATION] (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e task-1.txt || sleep 600' --phase-timeout 6s
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1");
}

#[test]
fn check_reading_stdin_receives_eof() {
    let (project, _fake) = create_runnable_project("1:pending");
    let output = project.run_cli("run --cycles 1 --check 'read answer'").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `read answer` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'read answer'
    ");
}

#[test]
fn escalation_retries_with_new_agent_on_stronger_model() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_task_turn(Implement, "1", [write_file("broken", "")]);
    fake.script_task_turn(Implement, "1", [delete_file("broken"), DefaultBehavior]);
    let flags = "--corrections 1 --escalate --format json";
    let output = project.run_cli(&format!("run --cycles 2 {CHECK} {flags}")).assert_success();

    assert_eq!(
        fake.format_turn_sequence(),
        "Implement:1 Correction:1 Implement:1 Update:1 Implement:2 Update:2"
    );
    let is_opus: Vec<_> =
        list_turn_models(&fake).iter().map(|model| model.contains("opus")).collect();
    assert_eq!(is_opus, [false, false, true, true, false, false]);
    assert!(fake.list_turns()[2].text.contains("test ! -e broken"));
    assert_eq!(output.parse_json()["cycles"][0]["model"]["id"], "claude-opus-4-8");
}

#[test]
fn escalation_occurs_once_and_only_below_top_band() {
    let mut snapshot = String::new();
    for (task_score, attempt_count) in [(3, 2), (10, 1)] {
        let (project, fake) = create_runnable_project("1:pending");
        write_scores(&project, &[task_score]);
        fake.script_every_turn(Implement, [write_file("broken", "")]);
        snapshot += &format_stop(&run_with_check(&project, "--escalate").assert_exit_code(2));
        assert_eq!(fake.list_turns().len(), attempt_count);
    }
    assert_snapshot!(snapshot, @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-3.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e broken' --escalate
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'test ! -e broken' --escalate
    ");
}

#[test]
fn check_output_files_do_not_mask_reverted_changes() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [write_file("broken", "")])
        .script_next_turn(Correction, [delete_file("broken")]);
    let check = "--check 'echo x >>coverage.txt; test ! -e broken'";
    let output = project.run_cli(&format!("run --cycles 1 {check}")).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `echo x >>coverage.txt; test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1 --check 'echo x >>coverage.txt; test ! -e broken'
    ");
    let output = project.run_cli("run --resume").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: no file changed, apart from git-ignored and managed files
    Next: cyclopsctl run --resume --cycles 1
    ");
    fake.script_next_turn(Correction, [write_file("coverage.txt", "the task was to edit this")]);
    project.run_cli("run --resume").assert_success();
}
