//! `tasks validate`.

use insta::assert_snapshot;
use serde_json::json;

use crate::{REPORT, STATE};
use test_support::{Project, QUEUE, build_tasks};

#[test]
fn valid_queue_prints_only_summary() {
    let project = Project::with_tasks("1:done 2:pending:1 3:blocked:2");
    assert_eq!(project.run_tasks("validate"), "3 tasks in 1 tag: 0 errors, 0 warnings.\n");
    let output = project.run_tasks_json("validate");
    assert_eq!(output, json!({"valid": true, "tags": ["master"], "findings": []}));
}

#[test]
fn validate_classifies_errors_and_warnings() {
    let queues = [
        "1:pending:2 2:blocked:1",
        "1:pending:9",
        "1:cancelled 2:pending:1",
        "1:pending 01:done",
        "1:waiting",
        "1:done:9",
    ];
    let outputs = queues.map(|specs| {
        let project = Project::with_tasks(specs);
        let output = project.run_cli("tasks validate");
        let json_output = project.run_cli("tasks validate --format json");
        assert_eq!(json_output.code, output.code);
        assert_eq!(json_output.parse_json()["valid"], output.code == Some(0));
        format!("{specs}\n{output}")
    });
    assert_snapshot!(outputs.join("\n"));
}

#[test]
fn validate_checks_all_tags_unless_tag_is_specified() {
    let project = Project::new_empty();
    let [valid, invalid] =
        ["1:pending", "1:pending:1"].map(|specs| json!({"tasks": build_tasks(specs)}));
    project.write_json(QUEUE, &json!({"master": valid, "a": invalid, "b": valid}));
    project.write_file(&REPORT.replace(".json", "_b.json"), "{");
    project.write_file(STATE, r#"{"currentTag": "gone"}"#);
    assert_snapshot!(project.run_cli("tasks validate"), @r#"
    exit code: 1
    --- stdout
    error: tag gone: the queue has no tag "gone"; its tags are: a, b, master
    next: pass one with --tag, switch with `cyclopsctl tasks use-tag NAME`, or create one with `tasks add-tag NAME`
    error: tag a: task 1 depends on itself
    next: remove a dependency with `cyclopsctl tasks remove-dep ID --on OTHER`
    error: tag b: [ROOT]/.cyclopsctl/reports/complexity-report_b.json is not a valid complexity report: EOF while parsing an object at line 1 column 1, near `{`
    next: fix the file, or delete it to use each task's `complexity` field
    3 tasks in 3 tags: 3 errors, 0 warnings.
    "#);
    assert_snapshot!(project.run_tasks("validate --tag master"), @"1 task in 1 tag: 0 errors, 0 warnings.");
}

#[test]
fn long_dependency_chain_does_not_overflow_stack() {
    let chain = (1..=20_000).map(|id| json!({"id": id, "title": "t", "dependencies": [id + 1]}));
    let project =
        Project::with_records(chain.chain([json!({"id": 20_001, "title": "t"})]).collect());
    assert_snapshot!(project.run_tasks("validate"), @"20001 tasks in 1 tag: 0 errors, 0 warnings.");
    assert_eq!(project.run_tasks("graph").matches("-->").count(), 20_000);
    assert_snapshot!(project.run_rejected_tasks("add-dep 20001 --on 1"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 already depends on 20001, so this would create a dependency cycle
    next: `cyclopsctl tasks graph` shows the dependencies
    ");
}
