//! `blueprint` with a real agent as its provider.

use serde_json::json;
use test_support::acp::list_remaining_processes;
use test_support::blueprint::build_tool_replies;

use crate::fixture::{Agent, AgentFixture};
use crate::model::Step;

#[test]
#[ignore = "needs OpenCode; run .ci/acp-agents"]
fn opencode_completes_blueprint_without_write_access() {
    let fixture = AgentFixture::new(Agent::OpenCode, json!({"edit": "allow", "bash": "allow"}));
    let AgentFixture { project, model, .. } = &fixture;
    model.enqueue_steps([fixture.write_file("written.txt", "x")]);
    model.enqueue_steps(build_tool_replies().map(|reply| Step::Text(reply.to_string())));
    project
        .run_cli("blueprint new 'convert CSV to JSON' --yes --out plan")
        .assert_success()
        .assert_stdout_contains("approved");
    assert_eq!(model.count_remaining_steps(), 0);
    assert!(project.read_file("plan/commands.md").contains("--pretty"));
    assert!(!project.root.join("written.txt").exists());
    assert_eq!(list_remaining_processes(project), [""; 0]);
}
