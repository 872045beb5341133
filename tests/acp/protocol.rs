use insta::assert_snapshot;
use serde_json::json;

use test_support::acp::*;
use test_support::fake::UPDATE_PROMPT;

#[test]
fn run_uses_one_process_and_one_session_per_cycle() {
    let (project, agent) = create_acp_project("1:pending 2:pending:1");
    let summary = project.run_cli("run --cycles 2 --format json").assert_success().parse_json();
    assert_eq!(project.list_statuses(), "1:done 2:done");
    assert_eq!(
        agent.format_call_sequence(),
        "initialize new set_config_option prompt prompt \
         new set_config_option prompt close prompt close EOF"
    );
    assert_eq!(agent.list_params("initialize", "/protocolVersion"), [1]);
    assert_eq!(agent.list_params("session/new", "/cwd")[0], json!(project.root));
    assert_eq!(
        agent.list_params(PROMPT, "/sessionId"),
        ["session-1", "session-1", "session-2", "session-2"]
    );
    assert_eq!(agent.list_prompts()[1], project.read_file(UPDATE_PROMPT));
    assert_eq!(summary["usage"], json!({"input": 3600, "output": 400, "total": 4000}));
    assert_eq!(summary["cost_cents"], 100.0);
}

#[test]
fn session_is_not_closed_without_close_capability() {
    let (project, agent) = create_acp_project("1:pending");
    agent.edit_script(|script| script.capabilities = json!({}));
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(agent.format_call_sequence(), "initialize new set_config_option prompt prompt EOF");
}

#[test]
fn end_turn_without_changes_fails_cycle() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_turn(1, [emit_text("All done!")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    assert_eq!((agent.list_prompts().len(), &*project.list_statuses()), (1, "1:pending"));
}

#[test]
fn prompt_with_leading_slash_is_prefixed() {
    let (project, agent) = create_acp_project("1:pending");
    project
        .write_file(UPDATE_PROMPT, " /docs must be current. Run `cyclopsctl handover advance ID`.");
    project.run_cli("run --cycles 1").assert_success();
    assert!(agent.list_prompts()[1].starts_with("Instructions:\n\n /docs must be current."));
}

#[test]
fn transcript_records_each_tool_call_of_turn_once() {
    let (project, agent) = create_acp_project("1:pending");
    let call = |kind, mut rest: serde_json::Value| {
        (rest["sessionUpdate"], rest["toolCallId"]) = (json!(kind), json!("a"));
        Update(rest)
    };
    let entries = json!([{"content": "Write it", "status": "pending", "priority": "high"}]);
    agent.script_method("session/set_config_option", [emit_text("[MODE_UPDATE] default")]).script_turn(
        1,
        [
            Update(json!({"sessionUpdate": "plan", "entries": entries})),
            call("tool_call", json!({"kind": "edit", "title": "write", "rawInput": {}})),
            call(
                "tool_call_update",
                json!({"status": "in_progress", "locations": [{"path": project.root.join("a.txt")}]}),
            ),
            call("tool_call_update", json!({"status": "failed"})),
            call("tool_call_update", json!({"status": "failed"})),
            emit_text("Sorry."),
            DefaultBehavior,
        ],
    );
    project.run_cli("run --cycles 1").assert_success();
    let mut entries = read_records(&project, "transcript-1.jsonl");
    entries.retain(|entry| entry["type"] != "prompt");
    entries.iter_mut().for_each(|entry| _ = entry.as_object_mut().unwrap().remove("time"));
    assert_eq!(
        json!(entries),
        json!([
            {"type": "todos", "items": [{"content": "Write it", "status": "pending"}]},
            {"type": "tool_started", "call": "a", "name": "edit", "subject": "a.txt"},
            {"type": "tool_ended", "call": "a", "failed": true},
            {"type": "text", "text": "Sorry."},
        ])
    );
}

#[test]
fn transcript_separates_messages_and_omits_notices() {
    let (project, agent) = create_acp_project("1:pending");
    let chunk = |id: &str, text: &str| {
        let content = json!({"type": "text", "text": text});
        Update(json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": content}))
    };
    let notice = Update(json!({"sessionUpdate": "notice", "severity": "info", "title": "Note"}));
    agent.script_turn(
        1,
        [chunk("a", "On"), notice, chunk("a", "e."), chunk("b", "Two."), DefaultBehavior],
    );
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(agent.list_params("initialize", "/clientCapabilities/session/notices"), [json!({})]);
    assert_eq!(read_records(&project, "transcript-1.jsonl")[1]["text"], "One.\n\nTwo.");
}

#[test]
fn model_switch_by_agent_prints_warning() {
    let (project, agent) = create_acp_project("1:pending");
    let build_model_update = |model: &str| {
        let mut update = build_model_options(&[model]);
        update["sessionUpdate"] = "config_option_update".into();
        Update(update)
    };
    agent.script_turn(1, [build_model_update("small"), build_model_update("big"), DefaultBehavior]);
    let output = project.run_cli("run --cycles 1").assert_success();
    output
        .assert_stderr_contains("switched to the model big")
        .assert_output_lacks("switched to the model small");
}

#[test]
fn exhausted_budget_stops_run_between_cycles() {
    for (budget, expected) in [("--max-cost 0.5", "$0.50"), ("--max-tokens 2k", "2000 tokens")] {
        let (project, _) = create_acp_project("1:pending 2:pending");
        project
            .run_cli(&format!("run --cycles 2 {budget}"))
            .assert_exit_code(3)
            .assert_stdout_contains(expected);
        assert_eq!(project.list_statuses(), "1:done 2:pending");
    }
}

#[test]
fn zero_cost_model_does_not_exhaust_cost_budget() {
    let (project, agent) = create_acp_project("1:pending 2:pending");
    agent.edit_script(|script| script.dollars_per_turn = Some(0.0));
    project.run_cli("run --cycles 2 --max-cost 1").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done");
}

#[test]
fn budget_without_reported_usage_stops_run() {
    for budget in ["--max-cost", "--max-tokens"] {
        let (project, agent) = create_acp_project("1:pending 2:pending");
        agent.edit_script(|script| (script.usage, script.dollars_per_turn) = (json!(null), None));
        project
            .run_cli(&format!("run --cycles 2 {budget} 5000"))
            .assert_exit_code(3)
            .assert_stdout_contains(&format!("{budget} cannot be"));
        assert_eq!(project.list_statuses(), "1:done 2:pending");
    }
}

#[test]
fn budget_unsupported_by_preset_is_rejected_before_launch() {
    let outputs = [("opencode", "max_tokens"), ("gemini", "max_cost")].map(|(name, budget)| {
        let (project, agent) = create_acp_project("1:pending");
        agent.write_config(&project, name, &format!("{budget} = 5000"));
        let output = project.run_cli("run --cycles 1");
        assert!(agent.list_launches().is_empty());
        project.run_cli("models").assert_success();
        output.to_string()
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --max-tokens cannot be enforced: opencode does not report token usage
    next: remove --max-tokens and max_tokens; --max-time works with any agent

    exit code: 1
    --- stderr
    cyclopsctl: error: --max-cost cannot be enforced: gemini does not report cost
    next: remove --max-cost and max_cost; --max-time works with any agent
    ");
}

#[test]
fn opencode_partial_token_count_is_not_reported() {
    let (project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "opencode", "");
    assert_eq!(
        project.run_cli("run --cycles 1 --format json").assert_success().parse_json()["usage"]["total"],
        0
    );
}
