//! A task is not blocked for a failure of the backend or the environment.

use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};

use crate::commit::create_git_project;
use crate::no_change_and_blocked::block_task;
use crate::*;
use test_support::fake::*;
use test_support::wait_until;

const CONTEXT_ERROR: &str = "Prompt is too long";

fn run_unattended(project: &Project, flags: &str) -> CommandOutput {
    project.run_cli(&format!(
        "run --cycles 9 --commit --keep-going {NO_BACKOFF} --format json {flags}"
    ))
}

#[test]
fn backend_failure_stops_run_without_blocking_task() {
    for (steps, flags, turn_count) in [
        (vec![fail_turn("Something went wrong")], "", 2),
        (vec![EndCancelled], "", 1),
        (vec![EndWithoutText], "--retry-max-attempts 3", 3),
        (vec![emit_text(" \n"), EndWithoutText], "--retry-max-attempts 2", 2),
        (vec![fail_turn(CONTEXT_ERROR)], "", 1),
        (vec![emit_text("Reading."), fail_turn(CONTEXT_ERROR)], "", 4),
        (vec![Hang], "--idle-timeout 1s", 2),
        (vec![Hang], "--phase-timeout 3s", 1),
    ] {
        let (project, fake) = create_git_project("1:pending 2:pending");
        fake.script_every_turn(Implement, steps.clone()).script_every_turn(Continue, steps.clone());
        let output = run_unattended(&project, flags).assert_exit_code(2);
        assert_eq!(output.parse_json()["stop"]["reason"], "run_failed", "{steps:?}");
        assert_eq!(project.list_statuses(), "1:pending 2:pending");
        assert_eq!(fake.list_turns().len(), turn_count, "{steps:?}");
        fake.clear_rules();
        assert_eq!(format_outcomes(&run_unattended(&project, "--resume")), "1:done 2:done");
    }
}

#[test]
fn empty_update_or_correction_is_sent_again() {
    let (project, fake) = create_git_project("1:pending");
    fake.script_next_turn(Implement, [DefaultBehavior, write_file("broken", "")])
        .script_next_turn(Correction, [EndWithoutText])
        .script_next_turn(Correction, [delete_file("broken")])
        .script_next_turn(Update, [EndWithoutText]);
    run_unattended(&project, &format!("{CHECK} --corrections 1")).assert_success();
    assert_eq!(
        fake.format_turn_sequence(),
        "Implement:1 Correction:1 Correction:1 Update:1 Update:1"
    );
}

#[test]
fn full_context_window_moves_cycle_to_new_session() {
    let (project, fake) = create_git_project("1:pending");
    // With this file, the cycle scans the tree again before its first turn.
    project.write_file(".env", "PORT=1\n");
    let plan = update_todos(&[("Parse the file", "completed"), ("Store it", "pending")]);
    fake.script_next_turn(
        Implement,
        [plan, write_file("parser.txt", "x"), fail_turn(CONTEXT_ERROR)],
    )
    .script_next_turn(Update, [fail_turn(CONTEXT_ERROR)]);
    assert_eq!(format_outcomes(&run_unattended(&project, "").assert_success()), "1:done");
    let turns = fake.list_turns();
    assert_eq!((turns.len(), count_agents(&fake)), (4, 3));
    for expected in ["Details 1", "- added parser.txt", "- (completed) Parse the file"] {
        assert!(turns[1].text.contains(expected), "{}", turns[1].text);
    }
    assert!(turns[3].text.contains(turns[2].text.trim()), "{}", turns[3].text);
}

#[test]
fn orphaned_process_ends_with_its_cycle_without_backend_restart() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let server = run_shell(r#"(trap '' TERM; exec sleep 600) & echo $! >"$HOME/pid""#);
    fake.script_task_turn(Implement, "1", [server, DefaultBehavior]).script_task_turn(
        Implement,
        "2",
        [run_shell(r#"kill -0 $(cat "$HOME/pid")"#), DefaultBehavior],
    );
    project.run_cli("run --cycles 2").assert_success();
    let codes: Vec<_> = fake.list_shell_calls().iter().map(|call| call.code.unwrap()).collect();
    assert_eq!((codes, fake.list_launches().len()), (vec![0, 0, 1, 0], 1));
}

#[test]
fn suspension_counts_toward_no_timeout() {
    let (project, fake) = create_runnable_project("1:pending");
    let (barrier, home) = (fake.create_barrier(), &project.home_directory);
    fake.script_next_turn(Implement, [barrier.to_step(), DefaultBehavior]);
    let check = "test ! -e task-1.txt || { touch ~/checking; until test -e ~/resumed; do sleep 0.05; done; }";
    let run = project.spawn_cli(&format!(
        "run --cycles 1 --phase-timeout 4s --idle-timeout 4s --retry-on off --check '{check}'"
    ));
    let suspend_run = || {
        run.send_signal(SIGSTOP);
        thread::sleep(Duration::from_millis(4500));
        run.send_signal(SIGCONT);
        thread::sleep(Duration::from_millis(200));
    };
    barrier.wait_for_agent();
    suspend_run();
    barrier.release();
    wait_until("the check starts", || home.join("checking").exists());
    suspend_run();
    std::fs::write(home.join("resumed"), "").unwrap();
    run.wait_for_exit().assert_success();
}

#[test]
fn run_id_sorts_after_id_from_later_clock_time() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.write_file(".cyclopsctl/runs/20990101-235959-999/journal.jsonl", "");
    let output = project.run_cli("run --cycles 1 --format json").assert_success();
    assert_eq!(output.parse_json()["run"], "20990102-000000-000");
}

/// Fails while the file `database-down` exists outside the project.
const DATABASE_CHECK: &str = "--check 'test ! -e ~/database-down && test ! -e broken'";

#[test]
fn environment_failure_returns_task_to_pending_and_stops_run() {
    let stop_database = || run_shell("touch ~/database-down");
    for (steps, flags) in [
        (vec![DefaultBehavior, stop_database()], "--commit --keep-going"),
        (vec![DefaultBehavior, stop_database(), block_task()], "--commit --keep-going"),
        (vec![stop_database(), block_task()], ""),
    ] {
        let (project, fake) = create_git_project("1:pending 2:pending 3:pending");
        fake.script_task_turn(Implement, "2", steps);
        let command = format!("run --cycles 9 {DATABASE_CHECK} --format json {flags}");
        let output = project.run_cli(&command).assert_exit_code(2);
        assert_eq!(format_outcomes(&output), "1:done 2:requeued");
        assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
        let summary = output.parse_json();
        assert_eq!(summary["stop"]["reason"], "run_failed");
        assert!(summary["stop"]["next"].as_str().unwrap().starts_with("cyclopsctl run --cycles 8"));
        assert_eq!(summary["cycles"][1]["branch"].is_string(), !flags.is_empty());
        std::fs::remove_file(project.home_directory.join("database-down")).unwrap();
        assert_eq!(format_outcomes(&project.run_cli(&command).assert_success()), "2:done 3:done");
    }
}

#[test]
fn base_that_never_passed_requeues_no_task() {
    let (project, fake) = create_git_project("1:pending 2:pending 3:pending");
    fake.script_next_turn(Implement, [DefaultBehavior, EndCancelled]);
    let check = "--check 'test -e task-3.txt'";
    run_unattended(&project, check).assert_exit_code(2);
    let output = run_unattended(&project, &format!("{check} --resume"));
    assert_eq!(format_outcomes(&output), "1:failed 2:failed 3:done");
}

#[test]
fn blocked_tasks_count_toward_max_consecutive_failures() {
    for (flags, expected) in
        [("", "1:blocked 2:blocked 3:blocked"), ("--max-consecutive-failures 1", "1:blocked")]
    {
        let (project, fake) = create_git_project("1:pending 2:pending 3:pending 4:pending");
        fake.script_every_turn(Implement, [block_task()]);
        let output = run_unattended(&project, flags).assert_exit_code(3);
        assert_eq!(format_outcomes(&output), expected);
    }
}

#[test]
fn log_of_passing_check_retains_only_start_and_end() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.run_cli("run --cycles 1 --check 'seq 100000; test -e task-1.txt'").assert_success();
    let events = read_events(&project, "check_ended");
    let [failed, passed] =
        [0, 1].map(|index| project.read_file(events[index]["log"].as_str().unwrap()));
    assert_eq!(failed.lines().count(), 100_000);
    assert!(
        passed.starts_with("1\n2\n") && passed.ends_with("\n100000\n") && passed.len() < 33_000
    );
}
