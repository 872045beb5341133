use insta::assert_snapshot;
use serde_json::json;

use crate::{CONFIG, DRY_RUN, create_project_with_config, get_planned_models};
use test_support::fake;

const RULES: &str = "cycles = 5
[[routing.rules]]
min_score = 6
max_score = 8
model = 'grok'
[[routing.rules]]
min_score = 10
max_score = 10
model = 'opus'
";

#[test]
fn run_routes_each_task_by_score_band() {
    let (project, fake) = create_project_with_config("");
    project.run_cli("run --cycles 3").assert_success();
    let created = fake.list_requests("CreateAgent");
    let sent: Vec<_> = created.iter().map(|request| &request["options"]["model"]).collect();
    let composer = json!({"id": "composer-2.5", "params": [{"id": "fast", "value": "false"}]});
    let opus = json!({"id": "claude-opus-4-8", "params": fake::build_opus_model()["variants"][2]["params"]});
    assert_eq!(sent, [&composer, &composer, &opus]);
}

#[test]
fn rules_replace_default_bands_with_fallback_for_gaps() {
    let (project, _) = create_project_with_config(RULES);
    let (default, opus) = ("composer-2.5", "opus-high-thinking");
    assert_eq!(
        get_planned_models(&project, ""),
        format!("{default} grok {default} {opus} {default}")
    );
    assert_eq!(
        get_planned_models(&project, "--default-model sonnet --grok-tier fast --no-opus"),
        "sonnet grok-fast sonnet sonnet sonnet"
    );
    let fallbacks = "[routing.fallback]\nmodel = 'sonnet'\nmissing_score = 'fable'";
    project.write_file(CONFIG, format!("{RULES}{fallbacks}"));
    assert_eq!(
        get_planned_models(&project, ""),
        format!("sonnet grok sonnet {opus} fable-high-thinking")
    );
}

#[test]
fn rules_file_supplies_keys_missing_from_config() {
    let (project, _) = create_project_with_config(
        "cycles = 3\n[routing]\nrules_file = 'r.json'\ngrok_tier = 'fast'",
    );
    let rules = json!([{"min_score": 1, "max_score": "7", "model": "Grok"}]);
    let mut file =
        json!({"grok_tier": "standard", "rules": rules, "fallback": {"model": "sonnet"}});
    project.write_json("r.json", &file);
    assert_eq!(get_planned_models(&project, ""), "grok-fast grok-fast sonnet");
    file["falback"] = json!({});
    project.write_json("r.json", &file);
    project
        .run_cli(DRY_RUN)
        .assert_success()
        .assert_stderr_contains("r.json: unknown key `falback` is ignored");
}

#[test]
fn models_lists_catalog_and_model_per_band() {
    let (project, fake) = create_project_with_config("");
    let listing = project.run_cli("models --format json").assert_success().parse_json();
    assert_eq!(listing["models"], json!([fake::build_composer_model(), fake::build_opus_model()]));
    let bands = listing["bands"].as_array().unwrap().iter();
    let bands: Vec<_> = bands.map(|band| json!([band["scores"], band["model"]["id"]])).collect();
    let expected = [["1-8", "composer-2.5"], ["9-10", "claude-opus-4-8"], ["none", "composer-2.5"]];
    assert_eq!(json!(bands), json!(expected));
    project
        .run_cli("models")
        .assert_success()
        .assert_stdout_contains("composer-2.5[fast=true]  (the account's default)");
    assert!(fake.list_requests("CreateAgent").is_empty());
}

#[test]
fn unavailable_model_alias_warns_and_uses_fallback() {
    let (project, _) = create_project_with_config(RULES);
    project
        .run_cli("models")
        .assert_success()
        .assert_stderr_contains("no suitable variant of grok, so its tasks are routed to composer");
}

#[test]
fn unknown_model_id_is_rejected() {
    let (project, fake) = create_project_with_config(&RULES.replace("'opus'", "'claude-opsu-4-8'"));
    assert_snapshot!(project.run_cli("run"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: this account has no model claude-opsu-4-8; it has: claude-opus-4-8, composer-2.5
    next: set default_model and [routing] to models that `cyclopsctl models` lists
    ");
    project.run_cli("models").assert_exit_code(1).assert_stdout_contains("Opus 4.8");
    fake.update_account(|account| account.catalog = json!([]));
    assert_snapshot!(project.run_cli("run --no-opus"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: this account has no model composer-2.5; it has:
    next: set default_model and [routing] to models that `cyclopsctl models` lists
    ");
    assert_eq!(fake.format_turn_sequence(), "");
}
