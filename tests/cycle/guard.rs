//! Authorization of the agent's and the user's CLI calls during a run.

use crate::*;
use test_support::fake::*;

#[test]
fn guard_rejects_unauthorized_agent_calls() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("tasks add-tag other").assert_success();
    let rejected_calls = [
        "tasks set-status --id 1 --status done",
        "tasks set-status --id 2 --status done",
        "tasks set-status --id 1 --status cancelled",
        "tasks set-status --id 1 --status blocked",
        "tasks no-change",
        "tasks remove 2",
        "tasks use-tag other",
        "handover advance 1",
        "handover sync",
        "run --cycles 1",
    ];
    let steps: Vec<_> =
        rejected_calls.iter().map(|call| call_cli(call)).chain([DefaultBehavior]).collect();
    fake.script_next_turn(Implement, steps)
        .script_next_turn(Update, [call_cli("handover advance 2"), DefaultBehavior]);
    project.run_cli("run --cycles 1 --tag master").assert_success();

    // The last two calls are those of the update, of which only `handover advance 1` is allowed.
    let calls = fake.list_shell_calls();
    let codes: Vec<_> = calls.iter().map(|call| call.code.unwrap()).collect();
    assert_eq!(codes, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0]);
    let format_call = |call: &ShellCall| format!("$ {}\n{}", call.command, call.output);
    let snapshot: String = calls[..11].iter().map(format_call).collect();
    assert_snapshot!(test_support::normalize_text(&snapshot), @r#"
    $ cyclopsctl tasks set-status --id 1 --status done
    cyclopsctl: error: task 1 cannot be marked done before the update
    next: finish the work and stop; the next message asks for the update
    $ cyclopsctl tasks set-status --id 2 --status done
    cyclopsctl: error: this cycle is for task 1 of tag master, and may change no other
    next: do not modify other tasks
    $ cyclopsctl tasks set-status --id 1 --status cancelled
    cyclopsctl: error: an agent may not set a task to cancelled
    next: if it cannot be done, set it to blocked, with --reason
    $ cyclopsctl tasks set-status --id 1 --status blocked
    cyclopsctl: error: status blocked requires `--reason`
    next: add --reason "WHY"
    $ cyclopsctl tasks no-change
    error: the following required arguments were not provided:
      --reason <TEXT>

    Usage: cyclopsctl tasks no-change --reason <TEXT>

    For more information, try '--help'.
    $ cyclopsctl tasks remove 2
    cyclopsctl: error: an agent may only add pending tasks and set its own task's status
    next: do not modify the queue; describe the required change in your notes
    $ cyclopsctl tasks use-tag other
    cyclopsctl: error: an agent may not switch the active tag
    next: stay on tag master
    $ cyclopsctl handover advance 1
    cyclopsctl: error: the handover cannot be written before the update
    next: finish the work and stop; the next message asks for the update
    $ cyclopsctl handover sync
    cyclopsctl: error: the handover cannot be written before the update
    next: finish the work and stop; the next message asks for the update
    $ cyclopsctl run --cycles 1
    cyclopsctl: error: another run is active in this project: process [PID], run [RUN_ID]
    next: wait for it to finish, or run `cyclopsctl stop`
    $ cyclopsctl handover advance 2
    cyclopsctl: error: this cycle is for task 1 of tag master, and may change no other
    next: do not modify other tasks
    "#);
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn guard_allows_starting_current_task_and_adding_tasks() {
    let (project, fake) = create_runnable_project("1:pending");
    let start = call_cli("tasks set-status --id 1 --status in-progress");
    fake.script_next_turn(Implement, [start, call_cli("tasks add 'A follow-up'"), DefaultBehavior]);
    project.run_cli("run --cycles 2").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done");
}

#[test]
fn guard_applies_in_any_directory_except_other_projects() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let other = Project::with_tasks("2:pending");
    let mark = |directory: &std::path::Path| {
        run_shell(format!(
            "cd '{}' && cyclopsctl tasks set-status --id 2 --status done",
            directory.display()
        ))
    };
    fake.script_next_turn(
        Implement,
        [mark(&project.home_directory), mark(&other.root), DefaultBehavior],
    );
    project.run_cli("run --cycles 1").assert_success();
    assert_snapshot!(fake.list_shell_calls()[0].output, @"
    cyclopsctl: error: this cycle is for task 1 of tag master, and may change no other
    next: do not modify other tasks
    ");
    assert_eq!(
        (&*project.list_statuses(), &*other.list_statuses()),
        ("1:done 2:pending", "2:done")
    );
}

#[test]
fn guard_rejects_agent_of_finished_run() {
    let (mut project, fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("run --cycles 1").assert_success();
    project.environment = fake.list_launches().remove(0).environment;
    let output = project.run_cli("tasks set-status --id 2 --status done").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: run [RUN_ID] has ended, so its agent may not modify the project
    next: stop; if you are the user, unset CYCLOPSCTL_RUN_ID
    ");
}

#[test]
fn user_calls_during_run_pass_verification() {
    for prompt in [Implement, Update] {
        let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending 4:pending");
        let barrier = fake.create_barrier();
        fake.script_next_turn(prompt, [barrier.to_step(), DefaultBehavior]);
        let run = project.spawn_cli("run --cycles 2");
        barrier.wait_for_agent();
        project.run_cli("tasks set-status --id 2 --status cancelled").assert_success();
        project.run_cli("tasks add 'One more'").assert_success();
        project.run_cli("tasks set-status --id 5 --status deferred").assert_success();
        project.run_cli("tasks remove 4").assert_success();
        barrier.release();
        run.wait_for_exit().assert_success().assert_stderr_contains("set task 2 to cancelled");

        assert_eq!(project.list_statuses(), "1:done 2:cancelled 3:done 5:deferred");
        let calls = read_events(&project, "queue_called");
        assert_eq!(calls.iter().filter(|call| call["by"] == "person").count(), 4);
    }
}

#[test]
fn next_task_cancelled_by_user_is_not_started() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    let barrier = fake.create_barrier();
    fake.script_next_turn(Update, [DefaultBehavior, barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 2");
    barrier.wait_for_agent();
    project.run_cli("tasks set-status --id 2 --status cancelled").assert_success();
    barrier.release();
    let output = run.wait_for_exit().assert_exit_code(3);
    assert_snapshot!(format_stop(&output), @"
    exit code: 3
    --- stdout
    Stopped: the handover no longer names a ready task: task 2 is cancelled
    Next: cyclopsctl handover sync
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
    assert_eq!(read_events(&project, "cycle_ended")[0]["outcome"], "done");
}

#[test]
fn agent_cannot_revert_user_cancellation_of_current_task() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let barrier = fake.create_barrier();
    fake.script_next_turn(Implement, [barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 2");
    barrier.wait_for_agent();
    let output = project.run_cli("tasks remove 1").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 cannot be removed, because its cycle is not verified yet
    next: cancel it with `cyclopsctl tasks set-status --id 1 --status cancelled`
    ");
    project.run_cli("tasks set-status --id 1 --status cancelled").assert_success();
    barrier.release();
    run.wait_for_exit().assert_success();
    assert_eq!(project.list_statuses(), "1:cancelled 2:done");
    let cycle = &read_events(&project, "cycle_ended")[0];
    assert_eq!(cycle["outcome"], "cancelled");
    assert!(cycle["reason"].as_str().unwrap().contains("cancelled"), "{cycle}");
}
