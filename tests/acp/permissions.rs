use serde_json::{Value, json};

use test_support::Project;
use test_support::acp::*;

/// The option ids are numbers, so that the client must select by `kind`.
fn build_permission_request(kind: &str, options: &[&str]) -> Step {
    let option = |(kind, id): (&&str, u8)| json!({"kind": kind, "optionId": id.to_string()});
    let options: Vec<_> = options.iter().zip(1..).map(option).collect();
    let call = json!({"toolCallId": kind, "kind": kind, "title": "Title", "rawInput": {"command": "make"}});
    let params = json!({"sessionId": "session-1", "toolCall": call, "options": options});
    Request { method: "session/request_permission".into(), params }
}

fn list_selected_options(agent: &FakeAcp) -> Vec<Value> {
    let get_selection = |response: Value| {
        let outcome = &response["result"]["outcome"];
        outcome.get("optionId").unwrap_or(&outcome["outcome"]).clone()
    };
    agent.list_responses().into_iter().map(get_selection).collect()
}

fn read_permission_events(project: &Project) -> Vec<String> {
    let mut events = read_records(project, "journal.jsonl");
    events.retain(|event| event["event"] == "permission_answered");
    let format_event =
        |event: &Value| format!("{} {} {}", event["kind"], event["subject"], event["granted"]);
    events.iter().map(|event| format_event(event).replace('"', "")).collect()
}

const STANDARD_OPTIONS: [&str; 3] = ["allow_always", "allow_once", "reject_once"];

#[test]
fn permission_request_is_granted_with_allow_once_option() {
    let (project, agent) = create_acp_project("1:pending");
    // With six requests, one request id of the agent equals that of the pending prompt.
    let mut steps = vec![build_permission_request("execute", &STANDARD_OPTIONS); 6];
    steps.push(DefaultBehavior);
    agent.script_turn(1, steps);
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(list_selected_options(&agent), ["2"; 6]);
    assert_eq!(read_permission_events(&project), ["execute make true"; 6]);
}

#[test]
fn persistent_permission_option_is_never_selected() {
    let (project, agent) = create_acp_project("1:pending");
    let persistent = ["allow_always", "reject_always"];
    agent.script_turn(
        1,
        [
            build_permission_request("edit", &["allow_always", "reject_once"]),
            build_permission_request("edit", &persistent),
            DefaultBehavior,
        ],
    );
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(list_selected_options(&agent), ["2", "cancelled"]);
    assert_eq!(read_permission_events(&project), ["edit make false"; 2]);
}

#[test]
fn permission_request_outside_active_turn_is_cancelled() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_method("session/new", [build_permission_request("edit", &STANDARD_OPTIONS)]);
    agent.script_turn(1, [AwaitCancel, build_permission_request("edit", &STANDARD_OPTIONS)]);
    project.run_cli("run --cycles 1 --idle-timeout 1s --retry-on off").assert_exit_code(2);
    assert_eq!(list_selected_options(&agent), ["cancelled"; 2]);
}

#[test]
fn unsupported_request_returns_method_not_found() {
    let (project, agent) = create_acp_project("1:pending");
    let params = json!({"path": project.root.join("by-request.txt"), "content": ""});
    agent
        .script_turn(1, [Request { method: "fs/write_text_file".into(), params }, DefaultBehavior]);
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(agent.list_responses()[0]["error"]["code"], -32601);
    assert!(!project.root.join("by-request.txt").exists());
}
