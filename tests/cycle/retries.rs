//! Backend errors. A retry repeats only the failed turn, on the same agent.

use crate::*;
use test_support::fake::*;

pub const RETRY_NOTICE: &str = "retrying at";
const RATE_LIMIT: &str = "HTTP 429: Too Many Requests";
const USAGE_LIMIT: &str = "You've hit your usage limit";

fn run_without_backoff(project: &Project, flags: &str) -> CommandOutput {
    project.run_cli(&format!("run --cycles 1 {NO_BACKOFF} {flags}"))
}

#[test]
fn dropped_stream_reconnects_without_resending() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [DropStream, DefaultBehavior])
        .script_next_turn(Update, [DefaultBehavior, DropStream]);
    run_without_backoff(&project, "--retry-on off").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
    assert_eq!((fake.list_requests("ObserveRun").len(), fake.list_launches().len()), (2, 1));
}

#[test]
fn bridge_restarts_after_crash_or_protocol_error() {
    for end in [vec![Crash], vec![SendMalformedFrame, Hang]] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_next_turn(Implement, [vec![emit_text("Looking.")], end].concat());
        run_without_backoff(&project, "").assert_success();
        assert_eq!(fake.format_turn_sequence(), "Implement:1 Continue:1 Update:1");
        assert_eq!((fake.list_launches().len(), count_agents(&fake)), (2, 1));
    }
}

#[test]
fn failed_update_retries_only_update_phase() {
    for failure in [Crash, fail_turn("Network request failed")] {
        let (project, fake) = create_runnable_project("1:pending 2:pending");
        fake.script_next_turn(Update, [DefaultBehavior, failure]);
        assert_eq!(
            format_outcomes(&run_without_backoff(&project, "--format json").assert_success()),
            "1:done"
        );
        assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Continue:1");
        assert!(
            fake.list_turns()[2].text.contains("finish what update-handover-prompt.md asks for")
        );
        assert_eq!(project.list_statuses(), "1:done 2:pending");
    }
}

#[test]
fn undelivered_message_is_resent_in_full() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.reject_call("CreateAgent", "unavailable", "").reject_call(
        "Send",
        "resource_exhausted",
        "Slow down",
    );
    fake.script_next_turn(Implement, [fail_turn(RATE_LIMIT)])
        .script_next_turn(Update, [fail_turn(RATE_LIMIT)]);
    run_without_backoff(&project, "").assert_success().assert_stderr_contains(RETRY_NOTICE);
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Implement:1 Update:1 Update:1");
    assert_eq!(read_events(&project, "waiting").len(), 4);
}

#[test]
fn retry_flags_bound_attempt_count() {
    let mut snapshot = String::new();
    for (flags, attempt_count) in [("", 8), ("--retry-max-attempts 3", 3), ("--retry-on off", 1)] {
        let (project, fake) = create_runnable_project("1:pending");
        fake.script_every_turn(Implement, [fail_turn(RATE_LIMIT)]);
        snapshot += &format_stop(&run_without_backoff(&project, flags).assert_exit_code(2));
        assert_eq!((fake.list_turns().len(), count_agents(&fake)), (attempt_count, 1));
    }
    assert_snapshot!(snapshot, @"
    exit code: 2
    --- stdout
    Failed: the implement turn failed: HTTP 429: Too Many Requests
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0
    exit code: 2
    --- stdout
    Failed: the implement turn failed: HTTP 429: Too Many Requests
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0 --retry-max-attempts 3
    exit code: 2
    --- stdout
    Failed: the implement turn failed: HTTP 429: Too Many Requests
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0 --retry-on off
    ");
}

#[test]
fn unknown_error_is_retried_once() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [DefaultBehavior, fail_turn("")])
        .script_every_turn(Continue, [fail_turn("")]);
    let output = run_without_backoff(&project, "").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: the implement turn failed: no error message
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Continue:1");
}

#[test]
fn cancelled_turn_fails_without_update() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [DefaultBehavior, EndCancelled]);
    let output = run_without_backoff(&project, "").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: the implement turn failed: the agent's run was cancelled
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0
    ");
    assert_eq!(
        (&*fake.format_turn_sequence(), &*project.list_statuses()),
        ("Implement:1", "1:pending")
    );
}

#[test]
fn agent_text_is_not_classified_as_error() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(
        Implement,
        [DefaultBehavior, emit_text(format!("Error: {USAGE_LIMIT}. {RATE_LIMIT}. I failed."))],
    );
    run_without_backoff(&project, "").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn replacement_for_unknown_agent_receives_initial_prompt() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Update, [emit_text("Updating."), Crash]).reject_call(
        "ResumeAgent",
        "not_found",
        "Unknown agent",
    );
    run_without_backoff(&project, "")
        .assert_success()
        .assert_stderr_contains("a new agent continues");
    let text = &fake.list_turns()[2].text;
    assert!(text.contains("Details 1") && text.contains("Another agent began this task"), "{text}");
    assert_eq!((fake.list_turns().len(), count_agents(&fake)), (3, 2));
}

#[test]
fn agent_creation_failure_leaves_no_open_cycle() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.reject_call("CreateAgent", "invalid_argument", "Cannot use this model");
    let output = run_without_backoff(&project, "").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    [TIME] run [RUN_ID] on tag master; no check is set, so cycles are unchecked
    warning: ai-context.md does not exist, so agents receive only the handover
    [TIME] [1/1] task 1: Title 1 (no score, composer-2.5[fast=false])
    [TIME] [1/1] task 1: not started
    cyclopsctl: error: cannot start an agent: Cannot use this model
    next: compare the routing settings with `cyclopsctl models`
    ");
    run_without_backoff(&project, "").assert_success();
}

#[test]
fn usage_limit_stops_run_without_wait_for_limits() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [DefaultBehavior, fail_turn(USAGE_LIMIT)])
        .script_next_turn(Continue, [fail_turn(USAGE_LIMIT)]);
    let output = run_without_backoff(&project, "").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: a usage limit is reached (--wait-for-limits waits for its reset): You've hit your usage limit
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1");
    run_without_backoff(&project, "--resume --wait-for-limits 1s")
        .assert_success()
        .assert_stderr_contains(RETRY_NOTICE);
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Continue:1 Continue:1 Update:1");
}

#[test]
fn wait_for_limits_applies_to_entire_run() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [fail_turn(USAGE_LIMIT)])
        .script_next_turn(Update, [fail_turn(USAGE_LIMIT)]);
    let output = run_without_backoff(&project, "--wait-for-limits 1s").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: a usage limit is reached (--wait-for-limits waits for its reset): You've hit your usage limit
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0 --wait-for-limits 1s
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Implement:1 Update:1");
}

#[test]
fn idle_timeout_expires_despite_keep_alives() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_every_turn(Implement, [Hang]);
    let output = run_without_backoff(&project, "--idle-timeout 1s").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: the implement turn failed: the agent was idle for [DURATION] (--idle-timeout)
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0 --idle-timeout 1s
    ");
    assert_eq!(read_events(&project, "turn_sent").len(), 2);
    assert!(!fake.list_requests("CancelRun").is_empty());
}

#[test]
fn running_tool_suspends_idle_timeout_but_not_phase_timeout() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Implement, [StartTool("shell".into(), json!({"command": "make"})), Hang]);
    let output =
        run_without_backoff(&project, "--idle-timeout 4s --phase-timeout 6s").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the implement turn failed: timed out after [DURATION] (--phase-timeout)
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0 --idle-timeout 4s --phase-timeout 6s
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1");
}

#[test]
fn agent_ignoring_cancellation_is_killed() {
    let (project, fake) = create_runnable_project("1:pending");
    let endless_stream = Stream { text: "More. ".into(), times: None, pause_millis: 5 };
    fake.script_next_turn(Implement, [IgnoreCancel, endless_stream]);
    let output = run_without_backoff(&project, "--phase-timeout 2s").assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the implement turn failed: timed out after [DURATION] (--phase-timeout)
    Next: cyclopsctl run --resume --cycles 1 --retry-backoff-seconds 0 --phase-timeout 2s
    ");
    assert!(fake.list_requests("Shutdown").is_empty());
}
