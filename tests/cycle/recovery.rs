//! `--resume`, `--restart` and `--accept`, after a cycle that was never verified.

use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE, build_tasks};

/// Leaves an open cycle: the agent marked task 1 done and advanced the marker, but the check fails.
fn create_unverified_cycle() -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    fake.script_next_turn(Update, [DefaultBehavior, write_file("broken", "")]);
    project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_exit_code(2);
    (project, fake)
}

/// Sends SIGKILL to the run after the agent has executed `steps` for `prompt`.
fn kill_run_during_turn(prompt: Prompt, steps: &[Step]) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let barrier = fake.create_barrier();
    fake.script_next_turn(prompt, [steps, &[barrier.to_step()]].concat());
    let run = project.spawn_cli("run --cycles 2");
    barrier.wait_for_agent();
    run.wait_for_output(&fake.list_turns().last().unwrap().run);
    run.kill();
    (project, fake)
}

#[test]
fn run_rejects_unverified_cycle_after_handover_sync() {
    let (project, fake) = create_unverified_cycle();
    assert_recovery_required(run_rejected(&project, &fake, ""));
    project.run_cli("handover sync").assert_success();
    assert_recovery_required(run_rejected(&project, &fake, "--task-id 3"));
    assert_snapshot!(run_rejected(&project, &fake, "--resume --task-id 3"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --task-id 3 cannot run first: the open cycle is for task 1
    next: omit --task-id, or use --accept
    ");
}

#[test]
fn resume_verifies_before_sending_any_turn() {
    let (project, fake) = create_unverified_cycle();
    std::fs::remove_file(project.root.join("broken")).unwrap();
    let output = project.run_cli("run --resume --cycles 2 --format json").assert_success();
    assert_eq!(format_outcomes(&output), "1:done 2:done");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Implement:2 Update:2");
}

#[test]
fn resume_sends_correction_with_note_to_same_agent() {
    let (project, fake) = create_unverified_cycle();
    let output = project.run_cli("run --resume").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log)
    Next: cyclopsctl run --resume --cycles 1
    ");
    fake.script_next_turn(Correction, [delete_file("broken")]);
    project.run_cli("run --resume --note 'Delete that file.'").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Correction:1 Correction:1");
    assert!(fake.list_turns()[3].text.contains("Delete that file.") && count_agents(&fake) == 1);
}

#[test]
fn resume_verifies_against_original_baseline() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let forged = json!({"master": {"tasks": build_tasks("1:pending 2:done")}}).to_string();
    fake.script_next_turn(Implement, [DefaultBehavior, write_file(QUEUE, forged)]);
    let mut snapshot = String::new();
    for flags in ["--cycles 1", "--resume"] {
        snapshot += &format_stop(&project.run_cli(&format!("run {flags}")).assert_exit_code(2));
    }
    assert_snapshot!(snapshot, @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 2 of tag master changed from pending to done (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 1
    exit code: 2
    --- stdout
    Failed: task 1 failed: the queue was edited directly, which is attributed to the agent: task 2 of tag master changed from pending to done (the earlier queue is .cyclopsctl/runs/open/master/tasks.json)
    Next: cyclopsctl run --resume --cycles 1
    ");
    assert_snapshot!(run_rejected(&project, &fake, "--restart"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: a restart would fail its verification, because task 2 of tag master changed from pending to done
    next: revert that (the earlier queue is .cyclopsctl/runs/open/master/tasks.json), or use --accept
    ");
    project.run_cli("tasks set-status --id 2 --status pending").assert_success();
    project.run_cli("run --resume").assert_success();
}

#[test]
fn resume_after_sigkill_repeats_only_unfinished_phase() {
    for (prompt, steps, turn_sequence) in [
        (Implement, &[emit_text("Reading.")], "Implement:1 Continue:1 Update:1"),
        (Update, &[emit_text("Reading.")], "Implement:1 Update:1 Continue:1"),
        (Update, &[DefaultBehavior], "Implement:1 Update:1"),
    ] {
        let (project, fake) = kill_run_during_turn(prompt, steps);
        project.run_cli("run --resume").assert_success();
        assert_eq!((&*fake.format_turn_sequence(), count_agents(&fake)), (turn_sequence, 1));
        assert_eq!(project.list_statuses(), "1:done 2:pending");
    }
}

#[test]
fn resume_counts_changes_made_before_sigkill() {
    let (project, fake) = kill_run_during_turn(Implement, &[DefaultBehavior]);
    fake.script_next_turn(Continue, [emit_text("It was finished already.")]);
    project.run_cli("run --resume").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Continue:1 Update:1");
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn resume_without_open_cycle_starts_new_cycle() {
    let (project, fake) = create_runnable_project("1:pending");
    project.run_cli("run --resume --cycles 3").assert_success();
    project.run_cli("tasks set-status --id 1 --status pending").assert_success();
    project.run_cli("run --resume --cycles 3").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Implement:1 Update:1");
}

#[test]
fn restart_reopens_task_without_reverting_files() {
    let (project, fake) = create_unverified_cycle();
    let advanced_handover = project.read_file(HANDOVER);
    fake.script_next_turn(
        Implement,
        [call_cli("tasks next"), run_shell("cat task-1.txt && rm broken")],
    );
    project.run_cli("run --restart --note 'Keep it small.'").assert_success();

    assert_eq!(
        (&*fake.format_turn_sequence(), count_agents(&fake)),
        ("Implement:1 Update:1 Implement:1 Update:1", 2)
    );
    let (turns, calls) = (fake.list_turns(), fake.list_shell_calls());
    assert!(turns[2].text.contains("Keep it small.") && turns[2].text.contains("Details 1"));
    assert!(calls[1].output.contains("Title 1") && calls[2].code == Some(0), "{calls:?}");
    assert!(read_backups(&project, HANDOVER).contains(&advanced_handover));
}

#[test]
fn accept_closes_cycle_without_turn() {
    let (project, fake) = create_unverified_cycle();
    assert_eq!(
        format_outcomes(&project.run_cli("run --accept --format json").assert_success()),
        "1:accepted"
    );
    assert_eq!(
        (&*fake.format_turn_sequence(), &*project.list_statuses()),
        ("Implement:1 Update:1", "1:done 2:pending 3:pending")
    );
    project.run_cli("report").assert_success().assert_stdout_contains("accepted");
    project.run_cli("run --cycles 1").assert_success();
}

#[test]
fn open_cycles_are_independent_between_tags() {
    let (project, fake) = create_runnable_project("1:pending");
    let tag = json!({"tasks": build_tasks("1:pending 2:pending")});
    project.write_json(QUEUE, &json!({"master": tag, "later": tag}));
    fake.script_next_turn(Implement, [DefaultBehavior, EndCancelled]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("run --cycles 1 --tag later").assert_success();
    let output = project.run_cli("run --cycles 1").assert_exit_code(1);
    assert_recovery_required(output);
    project.run_cli("run --resume").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn corrupt_baseline_prevents_resume_but_not_accept() {
    let (project, _fake) = create_unverified_cycle();
    project.write_file(".cyclopsctl/runs/open/master/snapshots.json", "{");
    let output = project.run_cli("run --resume").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    [TIME] run [RUN_ID] on tag master; no check is set, so cycles are unchecked
    warning: ai-context.md does not exist, so agents receive only the handover
    cyclopsctl: error: the cycle's snapshots in [ROOT]/.cyclopsctl/runs/open/master/snapshots.json are corrupt: EOF while parsing an object at line 1 column 1
    next: review the task's work, then run with --accept
    ");
    project.run_cli("run --accept").assert_success();
}
