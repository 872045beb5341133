//! A real agent as the reviewer.

use serde_json::json;

use crate::fixture::{Agent, AgentFixture, end_turn};
use crate::model::Step;
use crate::{CORRECTION_PROMPT, WORDS};
use test_support::acp::list_remaining_processes;

#[test]
#[ignore = "needs OpenCode; run .ci/acp-agents"]
fn opencode_reviewer_cannot_write_and_its_rejection_is_corrected() {
    let fixture = AgentFixture::new(Agent::OpenCode, json!({"edit": "allow", "bash": "allow"}));
    let AgentFixture { project, model, .. } = &fixture;
    project.commit_all();
    let reply = |verdict, findings: &[&str]| {
        Step::Text(json!({"verdict": verdict, "findings": findings}).to_string())
    };
    model.enqueue_steps([fixture.write_file("words.sh", "echo 5\n"), end_turn()]);
    model.enqueue_steps([
        Step::Tool("read", json!({"filePath": project.root.join("test.sh")})),
        fixture.write_file("written.txt", "x"),
        fixture.run_command("touch touched.txt"),
        reply("reject", &["words.sh prints a constant."]),
    ]);
    model.enqueue_steps([fixture.write_file("words.sh", WORDS), end_turn(), reply("approve", &[])]);
    model.enqueue_steps(fixture.advance_handover(1));

    let output = project
        .run_cli("run --cycles 1 --commit --review auto --review-model mock/big --format json")
        .assert_success();

    assert_eq!(
        (&*project.list_statuses(), model.count_remaining_steps()),
        ("1:done 2:pending 3:pending", 0)
    );
    assert_eq!(project.run_git("show HEAD:words.sh"), WORDS.trim());
    // The agent itself denied the writes, so that there was nothing to revert.
    assert!(!output.stderr.contains("reverted"), "{output}");
    assert!(["written.txt", "touched.txt"].iter().all(|name| !project.root.join(name).exists()));
    let calls = model.list_calls();
    assert!(calls[2].contains_text("# Review of task 1") && calls[2].contains_text("+echo 5"));
    assert!(calls[3].contains_text("The cat saw the dog") && !calls[3].contains_text("# Task ID"));
    assert!(calls[6].contains_prompt(CORRECTION_PROMPT) && calls[6].contains_text("a constant"));
    assert_eq!([2, 6, 8].map(|index| calls[index].get_model_id()), ["big", "small", "big"]);
    let cycle = &output.parse_json()["cycles"][0];
    assert_eq!(cycle["evidence"], "review");
    assert!(cycle["review"]["cost_cents"].as_f64().unwrap() > 0.0, "{cycle}");
    assert_eq!(list_remaining_processes(project), [""; 0]);
}
