//! Designs with an ACP agent instead of a provider's API.

use serde_json::json;
use test_support::Project;
use test_support::acp::{FakeAcp, emit_text, respond_with_error};
use test_support::blueprint::build_tool_replies;

use crate::{DEMO, NEW};

/// Scripts the replies for the command-line tool, after `skipped_count` other turns.
fn create_project_with_agent(skipped_count: usize) -> (Project, FakeAcp) {
    let project = Project::new_empty();
    let agent = FakeAcp::install(&project);
    agent.write_config(&project, "fake", "");
    for (reply, number) in build_tool_replies().into_iter().zip(skipped_count + 1..) {
        agent.script_turn(number, [emit_text(format!("Here it is:\n```json\n{reply}\n```"))]);
    }
    (project, agent)
}

#[test]
fn configured_agent_is_the_default_provider() {
    let (project, agent) = create_project_with_agent(1);
    agent.script_turn(1, [emit_text("Let me think.")]);
    project.run_cli(NEW).assert_success().assert_stdout_contains("approved");
    let prompts = agent.list_prompts();
    assert!(
        ["book football fields", "Let me think.", "That reply is invalid"]
            .iter()
            .all(|text| prompts[1].contains(text))
    );
    assert_eq!((prompts.len(), agent.list_launches().len()), (6, 1));
    let total = project.run_cli("blueprint stats --format json").parse_json()["total"].take();
    assert_eq!((&total["reported"]["input"], &total["cost"]), (&json!(5400), &json!(1.5)));

    project.run_cli(&format!("{DEMO}2")).assert_success();
    assert_eq!(agent.list_prompts().len(), 6);
}

#[test]
fn agent_flag_is_stored_for_resume() {
    let (project, agent) = create_project_with_agent(1);
    project.write_file(
        "cyclopsctl.toml",
        project.read_file("cyclopsctl.toml").replace("agent = 'fake'", ""),
    );
    agent.script_turn(1, [respond_with_error(-32603, "Your credit balance is too low")]);
    project
        .run_cli(&format!("{NEW} --agent fake --model big"))
        .assert_exit_code(1)
        .assert_stderr_contains("credit balance");
    project.run_cli("blueprint resume --yes").assert_success().assert_stderr_contains("model: big");
}

#[test]
fn unknown_agent_or_model_is_rejected_before_any_turn() {
    let (project, agent) = create_project_with_agent(0);
    for (flags, expected) in
        [("--agent nobody", "nobody"), ("--model huge", "fake has no model huge")]
    {
        project
            .run_cli(&format!("{NEW} {flags}"))
            .assert_exit_code(1)
            .assert_stderr_contains(expected);
    }
    assert!(
        agent.list_prompts().is_empty() && !project.root.join(".cyclopsctl/blueprints").exists()
    );
}
