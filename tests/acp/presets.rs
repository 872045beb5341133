//! The behavior that differs between presets.

use serde_json::{Value, json};

use crate::NO_BACKOFF;
use test_support::Project;
use test_support::acp::*;

fn create_preset_project(name: &str, settings: &str) -> (Project, FakeAcp) {
    let (project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, name, settings);
    let modes = ["acceptEdits", "auto-edit", "agent-full-access", "workspace-write"]
        .map(|id| json!({"id": id}));
    agent.edit_script(|script| script.session_options["modes"] = json!({"availableModes": modes}));
    (project, agent)
}

fn run_and_count_tokens(project: &Project) -> Value {
    project.run_cli("run --cycles 1 --format json").assert_success().parse_json()["usage"]["total"]
        .clone()
}

#[test]
fn cumulative_usage_of_copilot_is_counted_once() {
    let (project, agent) = create_preset_project("copilot", "");
    let result = json!({"stopReason": "end_turn", "usage": {"totalTokens": 2500}});
    agent.script_turn(2, [DefaultBehavior, Respond(result)]);
    assert_eq!(run_and_count_tokens(&project), 2500);
}

#[test]
fn token_usage_updates_are_summed_and_not_added_to_usage_of_result() {
    let (project, agent) = create_acp_project("1:pending");
    let update = Update(json!({"sessionUpdate": "token_usage", "usage": {"totalTokens": 500}}));
    let updates = [DefaultBehavior, update.clone(), update];
    agent.script_turn(1, updates.clone());
    agent.script_turn(2, [&updates[..], &[stop_turn("end_turn")]].concat());
    assert_eq!(run_and_count_tokens(&project), 2000);
    assert_eq!(
        agent.list_params("initialize", "/clientCapabilities/session/tokenUsage"),
        [json!({})]
    );
}

#[test]
fn error_text_applies_only_to_turn_without_work() {
    let no_quota = || emit_text("Error: 402 You have no quota");
    for (name, steps, expected) in [
        (
            "copilot",
            vec![emit_text("Info: retrying"), no_quota()],
            &["Error: 402 You have no quota"][..],
        ),
        (
            "cursor-cli",
            vec![emit_text("\n\nError: RetriableError: closed")],
            &["Error: RetriableError: closed"],
        ),
        ("copilot", vec![DefaultBehavior, no_quota()], &[]),
    ] {
        let (project, agent) = create_preset_project(name, "");
        agent.script_turn(1, steps);
        project
            .run_cli(&format!("run --cycles 1 --wait-for-limits 1s {NO_BACKOFF}"))
            .assert_success();
        assert_eq!(list_turn_errors(&project), expected);
    }
}

#[test]
fn doctor_and_run_reject_logged_out_agent() {
    let (project, agent) = create_preset_project("claude", "");
    let notification = json!({"jsonrpc": "2.0", "method": "auth/status_update", "params": {"state": "unauthenticated"}});
    agent.script_method("session/new", [emit_raw(&format!("{notification}\n"))]);
    project.run_cli("doctor").assert_exit_code(1).assert_stdout_contains("claude is not logged in");
    project
        .run_cli("run --cycles 1")
        .assert_exit_code(1)
        .assert_stderr_contains("set ANTHROPIC_API_KEY");
    assert!(agent.list_prompts().is_empty());
}

#[test]
fn doctor_and_run_name_key_that_comes_from_env_file() {
    const WARNING: &str = "claude gets ANTHROPIC_API_KEY from .env";
    let (project, agent) = create_preset_project("claude", "");
    project.write_file(".env", "ANTHROPIC_API_KEY=made-up-key\nANTHROPIC_API_KEY=\n");
    project.run_cli("doctor").assert_success().assert_output_lacks(WARNING);
    assert!(!agent.list_launches()[0].contains_key("ANTHROPIC_API_KEY"));
    project.write_file(".env", "ANTHROPIC_API_KEY=made-up-key\n");
    project.run_cli("doctor --no-env").assert_success().assert_output_lacks(WARNING);
    project.run_cli("doctor").assert_success().assert_stdout_contains(WARNING);
    project.run_cli("run --cycles 1").assert_success().assert_stderr_contains(WARNING);
}

#[test]
fn sandbox_selects_mode_and_denies_requests_to_leave_it() {
    let (project, agent) = create_preset_project("codex", "sandbox = true");
    let options = json!([{"optionId": "yes", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}]);
    let params = json!({"toolCall": {"toolCallId": "1", "kind": "execute"}, "options": options});
    agent.script_turn(
        1,
        [Request { method: "session/request_permission".into(), params }, DefaultBehavior],
    );
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(agent.list_params("session/set_mode", "/modeId"), ["workspace-write"; 2]);
    assert_eq!(agent.list_responses()[0]["result"]["outcome"]["optionId"], "no");
}

#[test]
fn sandbox_is_rejected_for_agent_without_one() {
    let (project, agent) = create_preset_project("qwen", "sandbox = true");
    project
        .run_cli("run --cycles 1")
        .assert_exit_code(1)
        .assert_stderr_contains("qwen has no supported sandbox");
    assert!(agent.list_launches().is_empty());
}
