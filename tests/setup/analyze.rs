use serde_json::json;

use crate::get_last_prompt;
use test_support::fake::{FakeBridge, Other, create_runnable_project, emit_text};
use test_support::{Project, QUEUE, build_tasks};

const REPORT: &str = ".cyclopsctl/reports/complexity-report.json";

fn enqueue_scores_reply(fake: &FakeBridge, scores: impl IntoIterator<Item = (u32, u32)>) {
    let scores: Vec<_> = scores
        .into_iter()
        .map(|(id, score)| json!({"taskId": id, "complexity": score, "reasoning": "Because"}))
        .collect();
    fake.script_next_turn(Other, [emit_text(json!({"scores": scores}).to_string())]);
}

fn list_scores(project: &Project, flags: &str) -> Vec<Option<u64>> {
    let listing = project.run_cli(&format!("tasks list --format json {flags}")).parse_json();
    listing["tasks"].as_array().unwrap().iter().map(|task| task["complexity"].as_u64()).collect()
}

#[test]
fn analyze_scores_only_unscored_open_tasks() {
    let (project, fake) = create_runnable_project("1:done 2:pending 3:pending 4:pending");
    project.write_json(REPORT, &json!({"meta": {"by": "user"}, "complexityAnalysis": [{"taskId": 2, "complexityScore": 5}]}));
    project
        .run_cli("analyze-complexity --skip-if-exists")
        .assert_success()
        .assert_stdout_contains("Nothing was scored");
    enqueue_scores_reply(&fake, [(3, 9), (4, 12)]);
    enqueue_scores_reply(&fake, [(4, 2)]);
    project.run_cli("analyze-complexity").assert_success().assert_stdout_contains("Scored 2 tasks");

    assert!(
        !fake.list_turns()[0].text.contains("Title 2")
            && get_last_prompt(&fake).contains("task 4 is missing")
    );
    assert_eq!(list_scores(&project, ""), [None, Some(5), Some(9), Some(2)]);
    assert_eq!(project.read_json(REPORT)["meta"]["by"], "user");
    project
        .run_cli("tasks analyze-complexity")
        .assert_success()
        .assert_stdout_contains("Nothing was scored");

    enqueue_scores_reply(&fake, [(2, 1), (3, 1), (4, 1)]);
    project.run_cli("analyze-complexity --all").assert_success();
    assert_eq!(list_scores(&project, ""), [None, Some(1), Some(1), Some(1)]);
}

#[test]
fn analyze_writes_separate_report_per_tag() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_json(
        QUEUE,
        &json!({"master": {"tasks": build_tasks("1:pending")}, "b": {"tasks": build_tasks("1:pending")}}),
    );
    enqueue_scores_reply(&fake, [(1, 10)]);
    project
        .run_cli("analyze-complexity --tag b")
        .assert_success()
        .assert_stdout_contains("complexity-report_b.json");
    assert_eq!(
        (list_scores(&project, "--tag b"), list_scores(&project, "")),
        (vec![Some(10)], vec![None])
    );
}

#[test]
fn completed_batch_is_saved_when_next_batch_fails() {
    let (project, fake) =
        create_runnable_project(&(1..=61).map(|id| format!("{id}:pending ")).collect::<String>());
    enqueue_scores_reply(&fake, (1..=60).map(|id| (id, 4)));
    fake.script_every_turn(Other, [emit_text("No.")]);
    project
        .run_cli("analyze-complexity")
        .assert_exit_code(1)
        .assert_stderr_contains("contains no JSON");
    assert_eq!(list_scores(&project, "").into_iter().flatten().count(), 60);
}
