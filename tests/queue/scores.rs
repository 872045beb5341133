//! The precedence of complexity score sources.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::REPORT;
use test_support::Project;

fn create_scored_project(shared_report: Value) -> Project {
    let tasks = json!({"tasks": [
        {"id": 1, "title": "One", "complexity": 2},
        {"id": 2, "title": "Two", "complexity": "3"},
        {"id": 3, "title": "Three"},
    ]});
    let project = Project::with_queue(json!({"master": tasks, "next": tasks}).to_string());
    project.write_json(REPORT, &json!({"complexityAnalysis": shared_report}));
    project
}

#[test]
fn shared_report_overrides_score_when_title_matches() {
    let project = create_scored_project(json!([
        {"taskId": "1", "taskTitle": " one", "complexityScore": "9"},
        {"taskId": 2, "taskTitle": "Another tag's task", "complexityScore": 10},
    ]));
    assert_eq!(project.list_field("complexity", ""), "9 3 null");
}

#[test]
fn tag_report_applies_only_to_its_tag() {
    let project = create_scored_project(json!([]));
    let report = json!({"complexityAnalysis": [{"taskId": 3, "complexityScore": 7}]});
    project.write_json(&REPORT.replace(".json", "_next.json"), &report);
    assert_eq!(project.list_field("complexity", "--tag next"), "2 3 7");
    assert_eq!(project.list_field("complexity", ""), "2 3 null");
}

#[test]
fn title_edit_preserves_score() {
    let project =
        create_scored_project(json!([{"taskId": 1, "taskTitle": "One", "complexityScore": 9}]));
    project.run_tasks("edit 1 --title First");
    assert_eq!(project.list_field("complexity", ""), "9 3 null");
}

#[test]
fn score_edit_warns_when_report_overrides_it() {
    let project = create_scored_project(json!([{"taskId": 1, "complexityScore": 9}]));
    project.run_cli("tasks edit 2 --complexity 8").assert_success().assert_output_lacks("warning");
    assert_snapshot!(project.run_cli("tasks edit 1 --complexity 4"), @"
    exit code: 0
    --- stdout
    Edited task 1 of tag master.
    --- stderr
    warning: the complexity report overrides `--complexity`, and scores task 1 as 9; edit or delete its entry in .cyclopsctl/reports/complexity-report.json
    ");
    assert_eq!(project.list_field("complexity", ""), "9 8 null");
}
