//! Signals, `cyclopsctl stop`, and termination of descendant processes.

use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGTERM};

use crate::*;
use test_support::fake::*;
use test_support::{BINARY, BackgroundProcess, wait_until};

/// Starts a process that ignores SIGTERM, creates `$HOME/started`, and waits.
const IGNORE_SIGTERM_SCRIPT: &str = r#"trap "" TERM; sleep 600 & : >"$HOME/started"; wait"#;

fn wait_for_script_start(project: &Project) {
    wait_until("the command runs", || project.home_directory.join("started").exists());
}

#[track_caller]
fn assert_no_remaining_processes(_project: &Project) {
    #[cfg(target_os = "linux")]
    assert_eq!(test_support::acp::list_remaining_processes(_project), [""; 0]);
}

#[test]
fn signal_cancels_turn_and_leaves_cycle_resumable() {
    for (signal, code) in [(SIGINT, 130), (SIGTERM, 143), (SIGHUP, 129)] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_next_turn(Implement, [run_shell(IGNORE_SIGTERM_SCRIPT)]);
        let run = project.spawn_cli("run --cycles 3");
        wait_for_script_start(&project);
        run.send_signal(signal);
        run.wait_for_exit()
            .assert_exit_code(code)
            .assert_stdout_contains("Next: cyclopsctl run --resume --cycles 3");

        assert_no_remaining_processes(&project);
        assert_eq!(fake.list_requests("CancelRun")[0]["runId"], fake.list_turns()[0].run);
        project.run_cli("run --resume").assert_success();
        assert_eq!(
            (&*fake.format_turn_sequence(), count_agents(&fake)),
            ("Implement:1 Continue:1 Update:1", 1)
        );
    }
}

#[test]
fn signal_during_backoff_prevents_retry() {
    for error in ["HTTP 429", "You've hit your usage limit"] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_next_turn(Implement, [fail_turn(error)]);
        let run =
            project.spawn_cli("run --cycles 1 --retry-backoff-seconds 600 --wait-for-limits 8h");
        run.wait_for_output(crate::retries::RETRY_NOTICE);
        run.send_signal(SIGINT);
        run.wait_for_exit().assert_exit_code(130);
        assert_eq!(fake.format_turn_sequence(), "Implement:1");
    }
}

#[test]
fn signal_during_check_does_not_repeat_implementation() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("test.sh", format!("test -e task-1.txt || exit 0; {IGNORE_SIGTERM_SCRIPT}"));
    let run = project.spawn_cli("run --cycles 1 --check 'sh test.sh' --corrections 1");
    wait_for_script_start(&project);
    run.send_signal(SIGTERM);
    run.wait_for_exit().assert_exit_code(143);
    assert_no_remaining_processes(&project);
    project.run_cli("run --resume --check true").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn signal_interrupts_hanging_bridge_call() {
    for method in ["ListModels", "CreateAgent", "Send"] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.hang_call(method);
        let run = project.spawn_cli("run --cycles 1");
        wait_until("the bridge is called", || !fake.list_requests(method).is_empty());
        run.send_signal(SIGINT);
        run.wait_for_exit().assert_exit_code(130);
        assert_no_remaining_processes(&project);
        project.run_cli("run --cycles 1").assert_success();
    }
}

#[test]
fn second_signal_exits_immediately() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [IgnoreCancel, run_shell(IGNORE_SIGTERM_SCRIPT)])
        .hang_call("CancelRun");
    let run = project.spawn_cli("run --cycles 1");
    wait_for_script_start(&project);
    run.send_signal(SIGINT);
    wait_until("the turn is cancelled", || !fake.list_requests("CancelRun").is_empty());
    run.send_signal(SIGINT);
    run.wait_for_exit().assert_exit_code(130).assert_output_lacks("Stopped:");
    project.run_cli("run --resume").assert_success();
}

#[cfg(target_os = "linux")]
#[test]
fn sigkill_terminates_all_descendants() {
    let detached_script = format!("setsid sh -c '{IGNORE_SIGTERM_SCRIPT}' & sleep 600");
    for is_check in [false, true] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file("test.sh", "");
        fake.script_next_turn(
            Implement,
            [if is_check {
                write_file("test.sh", &detached_script)
            } else {
                run_shell(&detached_script)
            }],
        );
        let run = project.spawn_cli("run --cycles 1 --check 'sh test.sh'");
        wait_for_script_start(&project);
        assert!(
            test_support::acp::list_remaining_processes(&project)
                .iter()
                .any(|line| line.starts_with("sleep"))
        );
        run.kill();
        // Descendants do not inherit the run lock, so the next run can acquire it.
        project
            .run_cli("run --cycles 1")
            .assert_exit_code(1)
            .assert_stderr_contains("run --accept");
        wait_until("all descendants exit", || {
            test_support::acp::list_remaining_processes(&project).is_empty()
        });
    }
}

#[test]
fn agent_background_process_terminates_with_run() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [run_shell("nohup sleep 600 &"), DefaultBehavior]);
    project.run_cli("run --cycles 1").assert_success();
    assert_no_remaining_processes(&project);
}

#[test]
fn stop_command_ends_run_after_cycle_or_immediately() {
    for (flag, code, statuses) in
        [("", 3, "1:done 2:pending"), ("--now", 130, "1:pending 2:pending")]
    {
        let (project, fake) = create_runnable_project("1:pending 2:pending");
        let barrier = fake.create_barrier();
        fake.script_next_turn(Implement, [barrier.to_step(), DefaultBehavior]);
        let run = project.spawn_cli("run --cycles 2");
        barrier.wait_for_agent();
        project
            .run_cli(&format!("stop {flag}"))
            .assert_success()
            .assert_stdout_contains(&run.pid().to_string());
        if flag.is_empty() {
            barrier.release();
        }
        run.wait_for_exit().assert_exit_code(code);
        assert_eq!(project.list_statuses(), statuses);
        project.run_cli("stop").assert_exit_code(1).assert_stderr_contains("no run is active");
        project
            .run_cli("run --resume --cycles 2")
            .assert_success()
            .assert_stdout_contains("the queue is finished");
    }
}

#[test]
fn terminal_hangup_stops_run_with_journal_record() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [run_shell(IGNORE_SIGTERM_SCRIPT)]);
    let mut command = portable_pty::CommandBuilder::new(&*BINARY);
    command.args(["run", "--cycles", "1"]);
    command.cwd(&project.root);
    command.env_clear();
    command.env("TERM", "xterm");
    project.environment.iter().for_each(|(name, value)| command.env(name, value));
    let terminal = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
    let mut run = terminal.slave.spawn_command(command).unwrap();
    wait_for_script_start(&project);
    drop(terminal);

    wait_until("the run ends", || run.try_wait().unwrap().is_some());
    assert_eq!(run.wait().unwrap().exit_code(), 129);
    assert_eq!(read_events(&project, "run_stopped")[0]["reason"], "hangup");
    assert_eq!(fake.list_requests("CancelRun").len(), 1);
    project.run_cli("run --resume").assert_success();
}

#[test]
fn run_under_nohup_ignores_sighup() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    fake.script_next_turn(Implement, [barrier.to_step(), DefaultBehavior]);
    let run = BackgroundProcess::start(
        project.build_program_command("nohup", &format!("'{}' run --cycles 1", *BINARY)),
    );
    barrier.wait_for_agent();
    run.send_signal(SIGHUP);
    barrier.release();
    run.wait_for_exit().assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn run_continues_after_output_pipe_closes() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = project.build_command("run --cycles 2");
    let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!((status.code(), &*project.list_statuses()), (Some(0), "1:done 2:done"));
}
