use std::assert_matches;

use insta::assert_snapshot;
use serde_json::json;

use crate::NO_BACKOFF;
use test_support::Project;
use test_support::acp::*;

#[test]
fn crashed_agent_restarts_and_repeats_only_failed_turn() {
    let can_resume = json!({"loadSession": true, "sessionCapabilities": {"resume": {}}});
    for (capabilities, method) in [(can_resume, "resume"), (json!({"loadSession": true}), "load")] {
        let (project, agent) = create_acp_project("1:pending");
        agent.edit_script(|script| script.capabilities = capabilities).script_turn(2, [Crash]);
        project
            .run_cli(&format!("run --cycles 1 --default-model big {NO_BACKOFF}"))
            .assert_success();
        assert_eq!(
            agent.format_call_sequence(),
            format!(
                "initialize new set_config_option prompt prompt \
                 initialize {method} set_config_option prompt EOF"
            )
        );
        assert_eq!(agent.list_params("session/set_config_option", "/value"), ["big", "big"]);
        assert_eq!(agent.list_prompts()[2], agent.list_prompts()[1]);
        assert!(
            !json!(read_records(&project, "transcript-1.jsonl")).to_string().contains("Replayed")
        );
    }
}

#[test]
fn unrestorable_session_is_replaced_by_new_session() {
    for capabilities in [json!({}), json!({"loadSession": true})] {
        let (project, agent) = create_acp_project("1:pending");
        agent.edit_script(|script| script.capabilities = capabilities).script_turn(2, [Crash]);
        agent.script_method("session/load", [respond_with_error(-32603, "Internal error")]);
        let output = project.run_cli(&format!("run --cycles 1 {NO_BACKOFF}"));
        output.assert_success().assert_stderr_contains("a new agent");
        assert_eq!(
            agent.list_params(PROMPT, "/sessionId"),
            ["session-1", "session-1", "session-2"]
        );
    }
}

#[test]
fn resumed_run_excludes_session_cost_of_previous_run() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_turn(2, [emit_text("Nothing to do.")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    let summary = project.run_cli("run --cycles 1 --resume --format json");
    assert_eq!(agent.list_params("session/resume", "/sessionId"), ["session-1"]);
    assert_eq!(
        (&*project.list_statuses(), &summary.assert_success().parse_json()["cost_cents"]),
        ("1:done", &json!(25.0))
    );
}

#[test]
fn failed_turn_attempt_count_depends_on_error_kind() {
    let responses = [
        respond_with_error(429, "Slow down"),
        respond_with_error(-32603, "Internal error: Overloaded"),
        respond_with_error(-32603, "Internal error"),
        respond_with_error(400, "Bad request"),
        respond_with_error(-32603, "Your credit is spent"),
        stop_turn("max_tokens"),
        stop_turn("max_turn_requests"),
        stop_turn("refusal"),
        stop_turn("cancelled"),
        stop_turn("bored"),
        Respond(json!(null)),
    ];
    let rows = responses.map(|response| {
        let (project, agent) = create_acp_project("1:pending");
        agent.script_method(PROMPT, [DefaultBehavior, response]);
        let output =
            project.run_cli(&format!("run --cycles 1 --retry-max-attempts 4 {NO_BACKOFF}"));
        let errors = list_turn_errors(&project);
        let output = output.assert_exit_code(2).assert_stdout_contains(&errors[0]);
        assert_eq!(output.stdout.contains("--wait-for-limits"), errors[0].contains("credit"));
        assert_eq!(agent.list_params(PROMPT, "/sessionId"), vec!["session-1"; errors.len()]);
        assert_eq!(project.list_statuses(), "1:pending");
        format!("attempts={}: {}", errors.len(), errors[0])
    });
    assert_snapshot!(rows.join("\n"), @"
    attempts=4: Slow down
    attempts=4: Internal error: Overloaded
    attempts=2: Internal error
    attempts=1: Bad request
    attempts=1: Your credit is spent
    attempts=2: the agent ended the turn with the stop reason `max_tokens`
    attempts=2: the agent ended the turn with the stop reason `max_turn_requests`
    attempts=1: the agent ended the turn with the stop reason `refusal`
    attempts=1: the agent ended the turn with the stop reason `cancelled`
    attempts=2: the agent ended the turn with the stop reason `bored`
    attempts=2: the agent ended the turn with the stop reason `null`
    ");
}

#[test]
fn text_chunk_is_turn_error_only_with_failure_marker() {
    // codex-acp 2.18 ends a failed turn with the first response, and 2.14 with the second.
    for response in [respond_with_error(-32603, "Internal error"), stop_turn("end_turn")] {
        let (project, agent) = create_acp_project("1:pending");
        agent.write_config(&project, "codex", "");
        let modes = json!({"availableModes": [{"id": "agent-full-access"}]});
        let meta = json!({"codex": {"threadStatus": {"type": "systemError"}}});
        let marker = Update(json!({"sessionUpdate": "session_info_update", "_meta": meta}));
        agent.edit_script(|script| script.session_options["modes"] = modes);
        agent.script_turn(1, [marker, emit_text("429 Too Many Requests"), response]);
        agent.script_turn(
            2,
            [emit_text("503 Overloaded"), respond_with_error(-32603, "Internal error")],
        );
        agent.script_turn(3, [DefaultBehavior, emit_text("429 Too Many Requests")]);
        project
            .run_cli(&format!("run --cycles 1 --retry-max-attempts 4 {NO_BACKOFF}"))
            .assert_success();
        assert_eq!(list_turn_errors(&project), ["429 Too Many Requests", "Internal error"]);
        assert_eq!(agent.list_prompts().len(), 4);
    }
}

#[test]
fn idle_turn_is_retried_despite_end_turn_response() {
    let (project, agent) = create_acp_project("1:pending");
    let subagent = json!({"sessionUpdate": "tool_call", "toolCallId": "a", "kind": "think", "status": "in_progress"});
    // The default response, `end_turn`, follows the cancellation.
    agent.script_turn(1, [Update(subagent), AwaitCancel]);
    project.run_cli(&format!("run --cycles 1 --idle-timeout 2s {NO_BACKOFF}")).assert_success();
    assert_matches!(&list_turn_errors(&project)[..], [error] if error.contains("--idle-timeout"));
    assert!(
        agent
            .format_call_sequence()
            .contains("prompt cancel close resume set_config_option prompt prompt"),
        "{}",
        agent.format_call_sequence()
    );
}

#[cfg(unix)]
#[test]
fn running_tool_call_suspends_idle_timeout() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_turn(1, [Shell("sleep 3".into()), DefaultBehavior]);
    project.run_cli("run --cycles 1 --idle-timeout 2s --retry-on off").assert_success();
    assert_eq!((&*project.list_statuses(), list_turn_errors(&project).len()), ("1:done", 0));
}

#[test]
fn missing_agent_error_includes_install_command() {
    let mut project = Project::with_tasks("1:pending");
    project.set_variable("PATH", project.home_directory.display().to_string());
    project
        .run_cli("doctor --agent gemini")
        .assert_exit_code(1)
        .assert_stdout_contains("cannot start gemini")
        .assert_stdout_contains("npm install -g @google/gemini-cli");
    // The text of the operating system's error differs on Windows.
    #[cfg(unix)]
    assert_snapshot!(project.run_cli("models --agent opencode"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot list the account's models: the agent exited; its last output: cannot start opencode: No such file or directory (os error 2)
    next: install or update it with `npm install -g opencode-ai`, and check that `opencode acp` starts
    ");
}

#[test]
fn authentication_error_includes_login_command() {
    let (project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "opencode", "");
    agent.script_method("session/new", [respond_with_error(-32000, "Authentication required")]);
    let outputs = ["run --cycles 1", "models"].map(|command| project.run_cli(command).to_string());
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the key was rejected: Authentication required
    next: run `opencode auth login`

    exit code: 1
    --- stderr
    cyclopsctl: error: the key was rejected: Authentication required
    next: run `opencode auth login`
    ");
    project.run_cli("doctor").assert_exit_code(1).assert_stdout_contains("opencode auth login");
    assert!(
        !agent.format_call_sequence().contains("authenticate"),
        "`authenticate` may open a browser or hang"
    );
}

#[test]
fn escape_sequence_before_message_is_ignored() {
    for sequence in ["\x1b]0;{title}\x07", "\x1b]7;file:///\x1b\\", "\x1b[?25l\x1b[2K\r"] {
        let (project, agent) = create_acp_project("1:pending");
        agent.script_turn(1, [DefaultBehavior, emit_raw(sequence)]);
        project.run_cli("run --cycles 1 --retry-on off").assert_success();
        assert_eq!(project.list_statuses(), "1:done");
    }
}

#[test]
fn sessions_with_same_id_each_count_their_cost() {
    let (project, agent) = create_acp_project("1:pending");
    let report_cost = |amount: f64| {
        let cost = json!({"amount": amount, "currency": "USD"});
        Update(json!({"sessionUpdate": "usage_update", "cost": cost}))
    };
    agent.edit_script(|script| script.dollars_per_turn = None);
    let mut session = build_model_options(&["small"]);
    session["sessionId"] = "session-1".into();
    agent.add_rule("session/new", Some(2), [Respond(session)]);
    let error = respond_with_error(-32603, "Prompt is too long");
    agent.script_turn(1, [emit_text("Reading."), report_cost(3.0), error]);
    agent.script_turn(2, [DefaultBehavior, report_cost(1.0)]);
    let summary = project.run_cli("run --cycles 1 --format json").assert_success().parse_json();
    assert_eq!(agent.list_params(PROMPT, "/sessionId"), ["session-1"; 3]);
    assert_eq!(summary["cost_cents"], 400.0);
}

#[cfg(unix)]
#[test]
fn agent_restarts_if_cycle_leaves_child_process() {
    let (project, agent) = create_acp_project("1:pending 2:pending 3:pending");
    let server = Detach(r#"echo $$ >"$HOME/pid"; exec sleep 600"#.into());
    agent.script_turn(1, [server, DefaultBehavior]);
    let probe = Shell(r#"kill -0 $(cat "$HOME/pid") || echo ended >probe.txt"#.into());
    agent.script_turn(3, [probe]);
    let output = project.run_cli("run --cycles 3 --max-cost 9 --format json").assert_success();
    assert_eq!((&*project.read_file("probe.txt"), agent.list_launches().len()), ("ended\n", 2));
    assert_eq!(output.parse_json()["cost_cents"], 150.0);
}
