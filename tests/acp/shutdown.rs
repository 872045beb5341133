use nix::sys::signal::Signal;

use test_support::acp::*;
use test_support::{BackgroundProcess, Project, wait_until};

/// Returns once the agent has spawned a command outside its own process group.
fn spawn_busy_run(last_step: Step) -> (Project, FakeAcp, BackgroundProcess) {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_turn(
        1,
        [emit_text("Working."), Detach("touch started; sleep 600".into()), last_step],
    );
    let run = project.spawn_cli("run --cycles 1");
    wait_until("the command has started", || project.root.join("started").exists());
    (project, agent, run)
}

#[test]
fn signal_stops_agent_gracefully_with_resumable_cycle() {
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let (project, agent, run) = spawn_busy_run(AwaitCancel);
        run.send_signal(signal);
        run.wait_for_exit().assert_exit_code(code).assert_stdout_contains("--resume");
        assert!(
            agent.format_call_sequence().ends_with("prompt cancel close EOF"),
            "{}",
            agent.format_call_sequence()
        );
        assert_eq!(list_remaining_processes(&project), [""; 0]);
        project.run_cli("run --cycles 1 --resume").assert_success();
        assert_eq!(agent.list_params("session/new", "/cwd").len(), 2);
        assert!(
            agent.list_params(PROMPT, "/sessionId").iter().all(|session| session == "session-1")
        );
    }
}

#[test]
fn sigint_kills_unresponsive_agent() {
    let (project, _, run) = spawn_busy_run(Hang);
    run.send_signal(Signal::SIGINT);
    run.wait_for_exit().assert_exit_code(130);
    assert_eq!(list_remaining_processes(&project), [""; 0]);
}

#[test]
fn sigkill_terminates_all_descendants() {
    let (project, _, run) = spawn_busy_run(Hang);
    assert_ne!(list_remaining_processes(&project), [""; 0]);
    run.kill();
    wait_until("all descendants have exited", || list_remaining_processes(&project).is_empty());
}

#[test]
fn sigint_interrupts_pending_initialize_request() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_method("initialize", [Hang]);
    let run = project.spawn_cli("run --cycles 1");
    wait_until("the agent receives `initialize`", || agent.format_call_sequence() == "initialize");
    run.send_signal(Signal::SIGINT);
    run.wait_for_exit().assert_exit_code(130);
    assert_eq!(list_remaining_processes(&project), [""; 0]);
}

#[test]
fn endless_text_stream_hits_phase_timeout() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_turn(1, [Stream { text: String::new(), times: u64::MAX }]);
    project
        .run_cli("run --cycles 1 --phase-timeout 2s")
        .assert_exit_code(2)
        .assert_stdout_contains("--phase-timeout");
    assert_eq!(list_remaining_processes(&project), [""; 0]);
}
