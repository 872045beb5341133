//! One run with two real agents, and Codex's sandbox.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::errors::build_plan_limit;
use crate::fixture::{API_KEY, Agent, AgentFixture, end_turn};
use crate::model::ScriptedModel;
use crate::{COMMONEST, DISTINCT, WORDS};
use test_support::acp::list_remaining_processes;

/// Returns a fixture for Claude whose `model` serves Codex, and Claude's model.
fn create_two_agent_fixture() -> (AgentFixture, ScriptedModel) {
    let mut fixture = AgentFixture::new(Agent::Claude, json!({}));
    let claude_model = std::mem::replace(&mut fixture.model, ScriptedModel::start());
    let codex_key = fixture.configure_codex();
    fixture.project.set_variable(codex_key, API_KEY);
    (fixture, claude_model)
}

fn enqueue_cycle(
    fixture: &AgentFixture,
    model: &ScriptedModel,
    task: u32,
    file: &str,
    content: &str,
) {
    model.enqueue_steps([fixture.write_file(file, content), end_turn()]);
    model.enqueue_steps(fixture.advance_handover(task));
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn scores_route_three_tasks_to_claude_and_codex() {
    let (mut fixture, claude_model) = create_two_agent_fixture();
    fixture.append_config(
        "[[routing.rules]]\nmin_score = 1\nmax_score = 8\nagent = 'codex'\nmodel = 'gpt-5.5'\neffort = 'low'\n\
         [[routing.rules]]\nmin_score = 9\nmax_score = 10\nmodel = 'opus'\neffort = 'max'",
    );
    fixture.project.commit_all();
    enqueue_cycle(&fixture, &claude_model, 3, "commonest.sh", COMMONEST);
    fixture.agent = Agent::Codex;
    enqueue_cycle(&fixture, &fixture.model, 1, "words.sh", WORDS);
    enqueue_cycle(&fixture, &fixture.model, 2, "distinct.sh", DISTINCT);

    fixture.project.run_cli("run --cycles 3 --commit").assert_success();

    assert_eq!(fixture.project.list_statuses(), "1:done 2:done 3:done");
    let efforts = [(&fixture.model, "/reasoning/effort"), (&claude_model, "/output_config/effort")]
        .map(|(model, pointer)| {
            Vec::from_iter(model.list_calls().iter().map(|call| call.get_field(pointer)))
        });
    assert_eq!(efforts, [vec![json!("low"); 8], vec![json!("max"); 4]]);
    assert_eq!(list_remaining_processes(&fixture.project), [""; 0]);
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn codex_continues_task_during_plan_limit_of_claude() {
    let (mut fixture, claude_model) = create_two_agent_fixture();
    fixture.use_claude_plan();
    fixture.prepend_config("fallback_agent = 'codex'");
    claude_model.enqueue_steps([fixture.write_file("words.sh", WORDS)]);
    claude_model
        .set_final_error(build_plan_limit("five_hour", Timestamp::now() + Duration::from_hours(2)));
    fixture.agent = Agent::Codex;
    fixture.model.enqueue_steps([end_turn()].into_iter().chain(fixture.advance_handover(1)));
    enqueue_cycle(&fixture, &fixture.model, 2, "distinct.sh", DISTINCT);

    fixture
        .project
        .run_cli("run --cycles 2")
        .assert_success()
        .assert_stderr_contains("codex:small takes over");

    assert_eq!(fixture.project.list_statuses(), "1:done 2:done 3:pending");
    assert!(fixture.model.list_calls()[0].contains_text("added words.sh"));
    assert!(claude_model.list_calls().iter().all(|call| !call.contains_text("# Task ID: 2")));
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn codex_sandbox_blocks_network_access_that_works_without_it() {
    for is_sandboxed in [false, true] {
        let fixture = AgentFixture::new(Agent::Codex, json!({}));
        fixture.prepend_config(&format!("sandbox = {is_sandboxed}"));
        let port = fixture.model.url.rsplit(':').next().unwrap();
        let command = format!("bash -c ': </dev/tcp/127.0.0.1/{port}' && touch connected.txt");
        fixture.model.enqueue_steps([fixture.run_command(&command)]);
        enqueue_cycle(&fixture, &fixture.model, 1, "words.sh", WORDS);
        fixture.project.run_cli("run --cycles 1").assert_success();
        assert_eq!(fixture.project.root.join("connected.txt").exists(), !is_sandboxed);
    }
}
