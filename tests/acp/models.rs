use insta::assert_snapshot;
use serde_json::{Value, json};

use test_support::acp::*;
use test_support::{Project, QUEUE};

const SET_CONFIG_OPTION: &str = "session/set_config_option";

/// Task 1 has complexity 2, and task 2 has complexity 10.
fn create_scored_project(settings: &str) -> (Project, FakeAcp) {
    let (project, agent) = create_acp_project("1:pending 2:pending");
    let mut queue = project.read_json(QUEUE);
    queue["master"]["tasks"][0]["complexity"] = 2.into();
    queue["master"]["tasks"][1]["complexity"] = 10.into();
    project.write_json(QUEUE, &queue);
    agent.write_config(&project, "fake", settings);
    (project, agent)
}

fn build_modes(id: &str) -> Value {
    json!({"currentModeId": "ask", "availableModes": [{"id": "ask"}, {"id": id}]})
}

fn format_high_score_rule(model: &str) -> String {
    format!("rules = [{{min_score = 9, max_score = 10, model = '{model}'}}]")
}

#[test]
fn run_without_rules_uses_agent_default_despite_cursor_settings() {
    let (project, agent) =
        create_scored_project("default_model = 'composer-2.5'\ncomposer_tier = 'fast'");
    agent.edit_script(|script| {
        script.session_options = build_model_options(&["small", "claude-opus-4-8", "opus"])
    });
    let dry_run =
        project.run_cli("run --cycles 2 --dry-run --format json").assert_success().parse_json();
    assert_eq!(dry_run["cycles"][1]["model"], "default");
    assert!(agent.list_launches().is_empty());
    project.run_cli("run --cycles 2").assert_success().assert_output_lacks("composer");
    assert_eq!(agent.list_params(SET_CONFIG_OPTION, "/value"), ["small", "small"]);
}

#[test]
fn rule_model_matching_agent_id_is_not_treated_as_alias() {
    for id in ["big", "opus", "sonnet", "composer-2.5", "opus[1m]", "local/Llama 3:8b"] {
        let (project, agent) = create_scored_project(&format_high_score_rule(id));
        agent.edit_script(|script| {
            script.session_options = build_model_options(&["small", "claude-opus-4-8", id])
        });
        project.run_cli("run --cycles 2").assert_success();
        assert_eq!(agent.list_params(SET_CONFIG_OPTION, "/value"), ["small", id]);
    }
}

#[test]
fn default_model_flag_overrides_agent_default() {
    let (project, agent) = create_scored_project("");
    project.run_cli("run --cycles 2 --default-model BIG").assert_success();
    assert_eq!(agent.list_params(SET_CONFIG_OPTION, "/value"), ["big", "big"]);
}

#[test]
fn cursor_alias_does_not_match_similar_agent_model() {
    let (project, agent) = create_scored_project(&format_high_score_rule("opus"));
    agent.edit_script(|script| {
        script.session_options = build_model_options(&["small", "anthropic/claude-opus-4-8"])
    });
    project
        .run_cli("run --cycles 2")
        .assert_success()
        .assert_stderr_contains("no model named opus");
    assert_eq!(agent.list_params(SET_CONFIG_OPTION, "/value"), ["small", "small"]);
}

#[test]
fn unlisted_model_is_rejected_before_first_cycle() {
    let (project, agent) = create_scored_project(&format_high_score_rule("bgi"));
    assert_snapshot!(project.run_cli("run --cycles 2"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: this account has no model bgi; it has: big, small
    next: set default_model and [routing] to models that `cyclopsctl models` lists
    ");
    assert!(agent.list_prompts().is_empty());
}

#[test]
fn disabled_default_model_is_rejected() {
    let (project, agent) = create_scored_project("");
    agent.edit_script(|script| {
        script.session_options = build_model_options(&["anthropic/claude-opus-4-8", "small"])
    });
    assert_snapshot!(project.run_cli("run --cycles 1 --no-opus"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the agent's default model is anthropic/claude-opus-4-8, which the [routing] settings disable
    next: set default_model to another model that `cyclopsctl models` lists
    ");
}

#[test]
fn model_mismatch_after_selection_fails_before_prompt() {
    let (project, agent) = create_scored_project("default_model = 'big'");
    agent.script_method(SET_CONFIG_OPTION, [Respond(build_model_options(&["small", "big"]))]);
    assert_snapshot!(project.run_cli("run --cycles 1"), @"
    exit code: 1
    --- stderr
    [TIME] run [RUN_ID] on tag master; no check is set, so cycles are unchecked
    warning: ai-context.md does not exist, so agents receive only the handover
    [TIME] [1/1] task 1: Title 1 (score 2, big)
    [TIME] [1/1] task 1: not started
    cyclopsctl: error: cannot start an agent: requested the model `big`, but the agent selected `small`
    next: compare your settings with `cyclopsctl models --agent fake`
    ");
    assert!(agent.list_prompts().is_empty());
}

#[test]
fn legacy_model_list_is_selected_with_set_model() {
    let (project, agent) = create_scored_project(&format_high_score_rule("pro"));
    let available = json!([{"modelId": "auto"}, {"modelId": "pro", "name": "Pro"}]);
    let session_options =
        json!({"models": {"currentModelId": "auto", "availableModels": available}});
    agent.edit_script(|script| script.session_options = session_options);
    project.run_cli("run --cycles 2").assert_success();
    assert_eq!(agent.list_params("session/set_model", "/modelId"), ["auto", "pro"]);
}

#[test]
fn agent_without_model_options_receives_no_selection_request() {
    let (project, agent) = create_scored_project("");
    agent.edit_script(|script| script.session_options = json!({}));
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(agent.format_call_sequence(), "initialize new prompt prompt close EOF");
}

#[test]
fn models_and_doctor_list_grouped_models_without_prompt() {
    let (project, agent) = create_scored_project(&format_high_score_rule("b/big"));
    let group = |id| json!({"group": id, "options": [{"value": id, "name": "A name"}]});
    let options = [group("a/small"), group("b/big")];
    let option = json!({"id": "model", "currentValue": "a/small", "options": options});
    agent.edit_script(|script| script.session_options = json!({"configOptions": [option]}));
    project
        .run_cli("models --agent FAKE")
        .assert_success()
        .assert_stdout_contains("a/small  A name  (the agent's default)");
    assert_eq!(agent.format_call_sequence(), "initialize new close EOF");
    project
        .run_cli("doctor")
        .assert_success()
        .assert_stdout_contains("score 1-8: a/small; score 9-10: b/big");
    assert!(agent.list_prompts().is_empty());
}

#[test]
fn doctor_rejects_unsupported_mode() {
    let (project, agent) = create_scored_project("agents.fake.mode = 'yolo'");
    agent.edit_script(|script| script.session_options["modes"] = build_modes("plan"));
    project
        .run_cli("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("has no mode `yolo`; available: ask, plan");
}

#[test]
fn configured_mode_is_set_for_each_session() {
    let (project, agent) = create_scored_project("agents.fake.mode = 'yolo'");
    agent.edit_script(|script| script.session_options["modes"] = build_modes("yolo"));
    project.run_cli("run --cycles 2").assert_success();
    assert!(agent.format_call_sequence().contains("prompt new set_mode set_config_option prompt"));
}
