//! Model selection by complexity score.

use crate::*;
use test_support::QUEUE;
use test_support::fake::*;

const COMPOSER: &str = "composer-2.5";
const OPUS: &str = "claude-opus-4-8";

fn list_task_models(fake: &FakeBridge) -> Vec<String> {
    list_turn_models(fake).into_iter().step_by(2).collect()
}

fn get_parameter(model: &Value, id: &str) -> Value {
    let parameters = model["params"].as_array().unwrap();
    parameters.iter().find(|parameter| parameter["id"] == id).unwrap()["value"].clone()
}

#[test]
fn default_routing_uses_opus_only_for_scores_9_and_10() {
    let (project, fake) =
        create_runnable_project("1:pending 2:pending 3:pending 4:pending 5:pending");
    write_scores(&project, &[1, 8, 9, 10]);
    project.run_cli("run --cycles 5").assert_success();
    assert_eq!(list_task_models(&fake), [COMPOSER, COMPOSER, OPUS, OPUS, COMPOSER]);
    let turns = fake.list_turns();
    assert_eq!(get_parameter(&turns[0].model, "fast"), "false");
    let opus = ["context", "effort"].map(|id| get_parameter(&turns[4].model, id));
    assert_eq!(opus, ["300k", "high"]);
}

#[test]
fn routing_falls_back_to_task_complexity() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let mut queue = project.read_json(QUEUE);
    for task in queue["master"]["tasks"].as_array_mut().unwrap() {
        task["complexity"] = 10.into();
    }
    project.write_json(QUEUE, &queue);
    write_scores(&project, &[2]);
    project.run_cli("run --cycles 2").assert_success();
    assert_eq!(list_task_models(&fake), [COMPOSER, OPUS]);
}

#[test]
fn routing_falls_back_to_composer_without_opus() {
    let (project, fake) = create_runnable_project("1:pending");
    write_scores(&project, &[10]);
    fake.update_account(|account| account.catalog = json!([build_composer_model()]));
    project
        .run_cli("run --cycles 1")
        .assert_success()
        .assert_stderr_contains("no suitable variant of opus");
    assert_eq!(list_task_models(&fake), [COMPOSER]);
}

#[test]
fn routing_precedence_is_flag_then_profile_then_config() {
    let rules = "rules = [{ min_score = 1, max_score = 4, model = 'opus' }]";
    let profile = "opus_enabled = false\n[profile.night]\nopus_enabled = true";
    for (routing, flags, expected) in [
        ("fable_enabled = false", "", [COMPOSER, COMPOSER]),
        (rules, "", [OPUS, COMPOSER]),
        (profile, "", [COMPOSER, COMPOSER]),
        (profile, "--profile night", [COMPOSER, OPUS]),
        (profile, "--profile night --no-opus", [COMPOSER, COMPOSER]),
    ] {
        let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
        write_scores(&project, &[3, 10]);
        project.write_file(CONFIG, format!("cycles = 2\n[routing]\n{routing}"));
        project.run_cli(&format!("run {flags}")).assert_success();
        assert_eq!(list_task_models(&fake), expected, "{routing} {flags}");
    }
}

#[test]
fn exhausted_model_credit_switches_run_to_fallback() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    write_scores(&project, &[9, 10]);
    fake.script_next_turn(
        Implement,
        [emit_text("Starting."), fail_turn("You're out of usage. Switch to another model.")],
    );
    project
        .run_cli("run --cycles 2")
        .assert_success()
        .assert_stderr_contains("claude-opus-4-8 is at its usage limit");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Continue:1 Update:1 Implement:2 Update:2");
    assert_eq!(list_turn_models(&fake), [OPUS, COMPOSER, COMPOSER, COMPOSER, COMPOSER]);
}

#[test]
fn sandbox_option_is_sent_to_cursor_only_if_enabled() {
    for (setting, expected) in
        [("sandbox = false", Value::Null), ("sandbox = true", json!({"enabled": true}))]
    {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file(CONFIG, setting);
        project.run_cli("run --cycles 1").assert_success();
        assert_eq!(
            fake.list_requests("CreateAgent")[0]["options"]["local"]["sandboxOptions"],
            expected
        );
    }
}

#[test]
fn newest_opus_is_used_only_if_named_or_if_opus_4_8_is_missing() {
    let newest = json!({"id": "claude-opus-5-5", "variants": [{}]});
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    write_scores(&project, &[10, 10, 10]);
    fake.update_account(|account| account.catalog.as_array_mut().unwrap().push(newest.clone()));
    project.run_cli("models").assert_stdout_contains("claude-opus-5-5 is newer");
    project.run_cli("run --cycles 1").assert_success();
    fake.update_account(|account| account.catalog = json!([build_composer_model(), newest]));
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(list_task_models(&fake), [OPUS, "claude-opus-5-5"]);
}
