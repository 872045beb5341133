//! The run summary and `on_finish`.

use nix::sys::signal::Signal::SIGTERM;

use crate::no_change_and_blocked::block_task;
use crate::*;
use test_support::fake::*;

#[test]
fn summary_lists_outcomes_cost_and_next_command() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending 4:pending");
    fake.script_task_turn(Implement, "2", [block_task()]);
    fake.script_task_turn(Update, "3", [run_shell("echo thinking"), emit_text("All done!")]);
    let summary = project.run_cli("run --cycles 4 --max-tokens 1M").assert_exit_code(2).stdout;

    // Column widths depend on the measured durations.
    let summary = test_support::normalize_text(&summary);
    let rows = summary.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    assert_snapshot!(rows.collect::<Vec<_>>().join("\n"), @"

    Task Title Result Model Time Tokens
    1 Title 1 done, unchecked composer-2.5 [DURATION] 2000
    2 Title 2 blocked composer-2.5 [DURATION] 2000
    3 Title 3 unverified composer-2.5 [DURATION] 2000

    Task 2: blocked: needs a password
    1 done (1 unchecked), 1 blocked, 1 unverified in [DURATION]; 6000 tokens; $0.30 at list price, as reported so far
    The agent's last actions:
    edit task-3.txt
    shell echo thinking
    Failed: task 3 failed: task 3 is pending, not done; the handover still names task 3
    Next: cyclopsctl run --resume --cycles 2 --max-tokens 1M
    ");
}

#[test]
fn printed_next_command_resumes_run() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_next_turn(Update, []);
    let mut command = project.build_command(&format!("run --cycles 2 {CHECK} --format json"));
    command.arg("--project-root").arg(&project.root).current_dir(&project.home_directory);
    let summary = CommandOutput::from(command).assert_exit_code(2).parse_json();

    let next = summary["stop"]["next"].as_str().unwrap().strip_prefix("cyclopsctl ").unwrap();
    let mut command = project.build_command(next);
    command.current_dir(&project.home_directory);
    let output = CommandOutput::from(command).assert_success();
    assert_eq!(format_outcomes(&output), "1:done 2:done");
    assert_eq!(output.parse_json()["cycles"][1]["checked"], true);
}

#[test]
fn git_summary_lists_changes_per_cycle() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file("old.txt", "old");
    project.commit_all();
    project.write_file("earlier.txt", "the user's");
    fake.script_task_turn(
        Implement,
        "2",
        [write_file("task-1.txt", "better"), delete_file("old.txt")],
    );
    let output = project
        .run_cli("run --cycles 2 --git-summary")
        .assert_success()
        .assert_output_lacks("earlier.txt");
    output
        .assert_stdout_contains("Task 1: 1 file changed\n  added task-1.txt\n")
        .assert_stdout_contains(
            "Task 2: 2 files changed\n  modified task-1.txt\n  deleted old.txt\n",
        );
}

#[test]
fn on_finish_receives_summary_for_every_stop_reason() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file(CONFIG, "on_finish = 'cat >$HOME/summary.json'");
    let read_hook_input = || project.read_json("../outside/summary.json");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Update, "2", []).script_next_turn(Correction, [barrier.to_step()]);

    for (code, reason) in [(0, "cycles_done"), (2, "cycle_failed"), (1, "could_not_start")] {
        let printed =
            project.run_cli("run --cycles 1 --format json").assert_exit_code(code).parse_json();
        assert_eq!(
            (&printed["exit_code"], &printed["stop"]["reason"]),
            (&json!(code), &json!(reason))
        );
        assert_eq!(read_hook_input(), printed);
    }
    let run = project.spawn_cli("run --resume");
    barrier.wait_for_agent();
    run.send_signal(SIGTERM);
    run.wait_for_exit().assert_exit_code(143);
    assert_eq!(read_hook_input()["stop"]["reason"], "terminate");
}

#[test]
fn failing_on_finish_only_warns() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.write_file(CONFIG, "on_finish = 'echo no webhook; sleep 0.1; echo; exit 7'");
    let output = project.run_cli("run --cycles 1 --format json").assert_success();
    assert_eq!(format_outcomes(&output), "1:done");
    let warning = test_support::normalize_text(output.stderr.lines().last().unwrap());
    assert_snapshot!(warning, @"[TIMESTAMP]  WARN on_finish failed: it exited with code 7: no webhook");
}
