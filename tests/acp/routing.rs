//! Routing and escalation across agents.

use insta::assert_snapshot;
use serde_json::json;

use test_support::acp::*;
use test_support::{Project, QUEUE};

const SET_OPTION: &str = "session/set_config_option";

/// Creates tasks with `scores`, and two agents. `rule` applies to scores 9 and 10.
pub fn create_two_agent_project(
    scores: &[u8],
    rule: &str,
    settings: &str,
) -> (Project, FakeAcp, FakeAcp) {
    let specs: Vec<_> = (1..=scores.len()).map(|id| format!("{id}:pending")).collect();
    let (project, first) = create_acp_project(&specs.join(" "));
    let mut queue = project.read_json(QUEUE);
    for (index, score) in scores.iter().enumerate() {
        queue["master"]["tasks"][index]["complexity"] = json!(score);
    }
    project.write_json(QUEUE, &queue);
    let second = FakeAcp::install_in(&project, "second-acp");
    second.edit_script(|script| {
        let options = json!([{"value": "low"}, {"value": "max"}]);
        let effort = json!({"id": "reasoning", "category": "thought_level", "currentValue": "low", "options": options});
        script.session_options["configOptions"].as_array_mut().unwrap().push(effort);
    });
    let rules = format!("routing.rules = [{{ min_score = 9, max_score = 10, {rule} }}]");
    first.write_config(
        &project,
        "fake",
        &format!("{}\n{rules}\n{settings}", second.format_setting("second")),
    );
    (project, first, second)
}

/// Returns the id of the task in each prompt that starts a session.
pub fn list_task_ids(agent: &FakeAcp) -> String {
    let prompts = agent.list_prompts();
    let ids = prompts
        .iter()
        .filter_map(|prompt| prompt.lines().find_map(|line| line.strip_prefix("# Task ID: ")));
    ids.collect::<Vec<_>>().join(" ")
}

#[test]
fn rule_selects_agent_model_and_effort() {
    let rule = "agent = 'Second', model = 'big', effort = 'Max'";
    let (project, first, second) = create_two_agent_project(&[2, 9, 3], rule, "");
    project.run_cli("run --cycles 3 --dry-run").assert_stdout_contains("second:big[effort=max]");
    let summary = project.run_cli("run --cycles 3 --format json").assert_success().parse_json();
    assert_eq!([&first, &second].map(list_task_ids), ["1 3", "2"]);
    assert_eq!(second.list_params(SET_OPTION, "/value"), ["big", "max", "big", "max"]);
    assert_eq!(summary["cycles"][1]["model"]["agent"], "second");
    assert_eq!(summary["cost_cents"], 150.0);
}

#[test]
fn invalid_rule_fails_before_first_turn() {
    let rules = [
        "agent = 'secnod'",
        "agent = 'second', model = 'bgi'",
        "agent = 'second', effort = 'hihg'",
        "effort = 'max'",
    ];
    let errors = rules.map(|rule| {
        let (project, first, second) = create_two_agent_project(&[2, 9], rule, "");
        let output = project.run_cli("run --cycles 2").assert_exit_code(1);
        assert_eq!([&first, &second].map(list_task_ids), ["", ""]);
        output.stderr
    });
    assert_snapshot!(errors.concat(), @r#"
    cyclopsctl: error: unknown agent "secnod"; available agents: cursor, claude, codex, copilot, cursor-cli, gemini, opencode, qwen, fake, second
    next: select one of them, or add [agents.NAME] with command = ["PROGRAM", "ARGUMENT"] to cyclopsctl.toml
    cyclopsctl: error: second has no model bgi; it has: big, small
    next: set default_model and [routing] to models that `cyclopsctl models --agent second` lists
    cyclopsctl: error: cannot use second:small[effort=hihg]: the agent has no effort `hihg`; available: low, max
    next: correct or remove the effort of that rule in [routing]
    cyclopsctl: error: cannot use small[effort=max]: the agent has no effort `max`; available: none
    next: correct or remove the effort of that rule in [routing]
    "#);
}

#[test]
fn doctor_starts_every_routed_agent() {
    let (project, _, second) = create_two_agent_project(&[2], "agent = 'second'", "");
    project.run_cli("doctor").assert_success().assert_stdout_contains("score 9-10: second:small");
    second.script_method("session/new", [respond_with_error(-32000, "Authentication required")]);
    project
        .run_cli("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("cannot use the agent second");
}

#[cfg(unix)]
#[test]
fn escalation_moves_task_to_other_agent() {
    let settings = "check = 'test -e task-1.txt'\nescalate = true";
    let (project, first, second) = create_two_agent_project(&[2], "agent = 'second'", settings);
    first.script_turn(1, [Shell("touch wrong.txt".into())]);
    second.script_turn(1, [Shell("touch task-1.txt".into())]);
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!([&first, &second].map(list_task_ids), ["1", "1"]);
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn resume_restores_session_on_its_own_agent() {
    let (project, first, second) = create_two_agent_project(&[9], "agent = 'second'", "");
    second.script_turn(1, [emit_text("Starting."), respond_with_error(400, "No")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("run --cycles 1 --resume").assert_success();
    assert_eq!(second.list_params("session/resume", "/sessionId"), ["session-1"]);
    assert!(first.list_prompts().is_empty());
}
