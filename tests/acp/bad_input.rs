use std::assert_matches;

use insta::assert_snapshot;
use proptest::prelude::*;
use serde_json::{Value, json};

use test_support::acp::*;
use test_support::build_proptest_config;

fn list_protocol_violations() -> [Vec<Step>; 6] {
    let null_id = json!({"jsonrpc": "2.0", "id": null, "error": {"message": "Parse error"}});
    [
        vec![emit_raw(&"<html>\n".repeat(200)), Hang],
        vec![emit_raw("{\"jsonrpc\": \"2.0\", \"id\n"), Hang],
        vec![EndlessLine],
        vec![Stderr { text: "out of memory".into(), times: 1 }, Crash],
        vec![emit_raw("{\"jsonrpc\": \"2.0\", \"id"), Crash],
        vec![emit_raw(&format!("{null_id}\n")), Hang],
    ]
}

#[test]
fn protocol_violation_during_initialize_fails_startup() {
    let wrong_versions =
        [json!({"protocolVersion": 2}), json!([])].map(|result| vec![Respond(result)]);
    let outputs = list_protocol_violations().into_iter().chain(wrong_versions).map(|steps| {
        let (project, agent) = create_acp_project("1:pending");
        agent.script_method("initialize", steps);
        project.run_cli("run --cycles 1").to_string()
    });
    assert_snapshot!(outputs.collect::<Vec<_>>().join("\n"));
}

#[test]
fn initialize_without_response_times_out() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_method("initialize", [Hang]);
    assert_snapshot!(project.run_cli("run --cycles 1 --phase-timeout 1s"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot list the account's models: the agent did not respond to `initialize` within [DURATION]
    next: check that `[BIN]/fake-acp [HOME]/fake-acp`, the command in [agents.fake], is installed and supports ACP
    ");
}

#[test]
fn protocol_violation_during_turn_fails_turn() {
    let errors = list_protocol_violations().map(|steps| {
        let (project, agent) = create_acp_project("1:pending");
        agent.script_turn(1, [vec![DefaultBehavior], steps].concat());
        let output = project.run_cli("run --cycles 1 --retry-on off").assert_exit_code(2);
        assert_eq!(project.list_statuses(), "1:pending");
        let [error] = list_turn_errors(&project).try_into().unwrap();
        output.assert_stdout_contains(&error);
        error
    });
    assert_snapshot!(errors.join("\n"), @r#"
    the agent sent output that is not JSON-RPC; its last output: <html> | <html> | <html> | <html> | <html>
    the agent sent output that is not JSON-RPC; its last output: {"jsonrpc": "2.0", "id
    the agent sent a line longer than the limit of 64 MiB
    the agent exited; its last output: out of memory
    the agent exited; its last output: {"jsonrpc": "2.0", "id
    the agent sent a response without an id (Parse error)
    "#);
}

#[test]
fn long_prompt_to_unread_stdin_hits_idle_timeout() {
    let (project, agent) = create_acp_project("1:pending");
    project.write_file("ai-context.md", "é".repeat(99_000));
    let response = "{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{}}\n";
    agent.script_method("session/set_config_option", [emit_raw(response), Hang]);
    project.run_cli("run --cycles 1 --idle-timeout 1s --retry-on off").assert_exit_code(2);
    assert_matches!(&list_turn_errors(&project)[..], [error] if error.contains("--idle-timeout"));
}

#[test]
fn non_protocol_output_and_unknown_messages_are_skipped() {
    let (project, agent) = create_acp_project("1:pending");
    agent
        .script_method("initialize", [emit_raw("Welcome!\r\n\n{\"level\": \"info\", \"id\": 1}\n")])
        .script_turn(
            1,
            [
                Stderr { text: "a full pipe would block the agent ".repeat(30), times: 1000 },
                Raw(b"\xff\xfe\n".into()),
                emit_raw("{\"jsonrpc\":\"2.0\",\"method\":\"_vendor/event\"}\r\n"),
                emit_raw(
                    "{\"jsonrpc\":\"2.0\",\"id\":999,\"result\":{\"stopReason\":\"refusal\"}}\n",
                ),
                Update(json!({"sessionUpdate": "added_in_a_later_version"})),
                Update(
                    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "image"}}),
                ),
                DefaultBehavior,
            ],
        );
    project.run_cli("run --cycles 1 --retry-on off").assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}

/// JavaScript agents produce this escape when they truncate output inside a surrogate pair.
#[test]
fn unpaired_surrogate_in_tool_output_still_ends_tool_call() {
    let (project, agent) = create_acp_project("1:pending");
    let content = json!([{"type": "content", "content": {"type": "text", "text": "SURROGATE"}}]);
    let update = json!({"sessionUpdate": "tool_call", "toolCallId": "a", "status": "completed",
        "content": content, "rawOutput": "SURROGATE"});
    let params = json!({"sessionId": "session-1", "update": update});
    let line = json!({"jsonrpc": "2.0", "method": "session/update", "params": params});
    let line = format!("{line}\n").replace("SURROGATE", r"\ud83d");
    agent.script_turn(1, [emit_raw(&line), DefaultBehavior]);
    project.run_cli("run --cycles 1").assert_success();
    let transcript = read_records(&project, "transcript-1.jsonl");
    assert!(transcript.iter().any(|entry| entry["type"] == "tool_ended"), "{transcript:?}");
}

fn generate_protocol_like_json() -> impl Strategy<Value = Value> {
    let token = "(pending|completed|execute|allow_once|USD|model|\\PC{0,4})";
    let key = "(toolCallId|toolCall|kind|status|title|locations|rawInput|command|content|text|entries\
               |cost|amount|currency|options|optionId|configOptions|category)";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<f64>().prop_map(Value::from),
        token.prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    prop::collection::vec((key, value), 0..5).prop_map(Value::from_iter)
}

proptest! {
    #![proptest_config(build_proptest_config(4))]

    #[test]
    fn arbitrary_updates_and_requests_do_not_fail_turn(
        shapes in prop::collection::vec(generate_protocol_like_json(), 60),
    ) {
        let kinds = "tool_call tool_call_update plan usage_update agent_message_chunk config_option_update";
        let mut steps = Vec::new();
        for (mut shape, kind) in shapes.into_iter().zip(kinds.split(' ').cycle()) {
            shape["toolCallId"] = "a".into();
            let params = json!({"toolCall": shape, "options": shape["options"]});
            for params in [params, shape.clone()] {
                steps.push(Request { method: "session/request_permission".into(), params });
            }
            shape["sessionUpdate"] = kind.into();
            steps.push(Update(shape));
        }
        steps.push(DefaultBehavior);
        let (project, agent) = create_acp_project("1:pending");
        agent.script_turn(1, steps);
        project.run_cli("run --cycles 1 --retry-on off").assert_success();
        prop_assert_eq!(agent.list_responses().len(), 120);
    }
}
