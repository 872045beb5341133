//! `add`, `edit`, `remove` and the dependency commands.

use insta::assert_snapshot;
use serde_json::json;

use crate::REMOVED;
use test_support::{Project, QUEUE};

const TAGGED: &str = include_str!("fixtures/tagged.json");

#[test]
fn add_stores_all_fields_with_next_id() {
    let project = Project::with_tasks("1:done 7:pending");
    let output = project.run_tasks_json(
        "add 'Export' --description Why --details '- How' --test-strategy Proof --priority HIGH --complexity 9 --depends-on 7,1,7",
    );
    assert_eq!(output, json!({"added": true, "tag": "master", "id": "8"}));
    assert_eq!(
        project.read_json(QUEUE)["master"]["tasks"][2],
        json!({
            "id": 8, "title": "Export", "description": "Why", "details": "- How", "testStrategy": "Proof",
            "status": "pending", "priority": "high", "dependencies": ["1", "7"], "complexity": 9,
        })
    );
}

#[test]
fn add_skips_ids_referenced_by_dependencies() {
    assert_eq!(Project::with_tasks("1:pending:2").run_tasks_json("add New")["id"], "3");
}

#[test]
fn edit_updates_only_specified_fields_idempotently() {
    let project = Project::with_queue(TAGGED);
    let edit = "edit 2 --tag mobile --title Renamed --details More";
    project.run_tasks(edit);
    let expected = TAGGED.replace(
        r#""Same id, other tag", "status": "review"}"#,
        r#""Renamed", "status": "review", "details": "More", "updatedAt": "NOW"}"#,
    );
    assert_eq!(project.read_normalized_queue(), expected);
    let once = project.read_file(QUEUE);
    project.run_tasks(edit);
    assert_eq!(project.read_file(QUEUE), once);
}

#[test]
fn edit_of_handover_task_prints_stale_warning() {
    let project = Project::with_tasks("1:pending 2:pending");
    project.run_cli("handover sync").assert_success();
    project.run_cli("tasks edit 2 --details New").assert_success().assert_output_lacks("handover");
    project
        .run_cli("tasks edit 1 --details Newer")
        .assert_success()
        .assert_stderr_contains("cyclopsctl handover sync");
    project.run_cli("handover sync").assert_success();
    assert!(project.read_file(test_support::HANDOVER).contains("Newer"));
}

#[test]
fn dependency_edits_follow_stored_id_format() {
    let project = Project::with_queue(
        r#"{"tasks":[{"id":1},{"id":2,"dependencies":null},{"id":3,"dependencies":["01",1]}]}"#,
    );
    assert_eq!(project.run_tasks("add-dep 2 --on 1"), "Task 2 depends on 1.\n");
    project.run_tasks("add-dep 3 --on 1,2");
    assert!(project.read_file(QUEUE).contains(r#"["01",1,2]"#));
    assert_eq!(project.run_tasks_json("remove-dep 3 --on 1")["dependencies"], json!(["2"]));
    assert_eq!(project.run_tasks("remove-dep 2 --on 1"), "Task 2 depends on nothing.\n");
    assert_eq!(
        project.read_normalized_queue(),
        r#"{"tasks":[{"id":1},{"id":2,"dependencies":[],"updatedAt":"NOW"},{"id":3,"dependencies":[2],"updatedAt":"NOW"}]}"#
    );
}

#[test]
fn add_dep_rejects_dependency_cycle() {
    let project = Project::with_tasks("1:pending 2:done:1 3:pending:2.1");
    assert_snapshot!(project.run_rejected_tasks("add-dep 1 --on 3"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: task 3 already depends on 1, so this would create a dependency cycle
    next: `cyclopsctl tasks graph` shows the dependencies
    ");
    assert_snapshot!(project.run_rejected_tasks("add-dep 1 --on 1"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 cannot depend on itself
    next: `cyclopsctl tasks graph` shows the dependencies
    ");
}

#[test]
fn remove_dep_repairs_invalid_dependencies() {
    let project = Project::with_tasks("1:pending:2,99 2:pending:1");
    project.run_tasks("remove-dep 1 --on 2,99");
    assert_snapshot!(project.run_tasks("validate"), @"2 tasks in 1 tag: 0 errors, 0 warnings.");
}

#[test]
fn remove_archives_record_and_reserves_id() {
    let project = Project::with_queue(TAGGED);
    let start = TAGGED.find("{\n        \"id\": \"2\"").unwrap();
    let record = &TAGGED[start..TAGGED.find("\n    ],").unwrap()];
    let output = project.run_tasks_json("remove 2");
    assert_eq!(output, json!({"tag": "master", "removed": ["2"], "keptIn": REMOVED}));
    assert_eq!(project.read_file(QUEUE), TAGGED.replace(&format!(",\n      {record}"), ""));
    assert!(project.read_file(REMOVED).contains(record));

    project.run_tasks("remove 1");
    assert_eq!(project.run_tasks_json("add New")["id"], "3");
    assert_eq!(project.list_field("id", "--tag mobile"), "2");
    project.commit_all();
    assert_eq!(project.run_git("ls-files"), format!("{REMOVED}\n{QUEUE}"));
}

#[test]
fn remove_with_dependents_requires_detach() {
    let project = Project::with_tasks("1:done 2:pending:1 3:pending:2.1,1 4:pending:3 5:pending:4");
    assert_snapshot!(project.run_rejected_tasks("remove 2"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: other tasks depend on 2: 3
    next: remove the dependent tasks too, or pass `--detach` to remove their dependencies
    ");
    project.run_tasks("remove 5 4");
    project.run_tasks("remove 2 --detach");
    assert_eq!(project.list_field("dependencies", ""), r#"null ["1"]"#);
}

#[test]
fn corrupt_removed_file_rejects_remove_and_add() {
    let project = Project::with_tasks("1:pending");
    project.run_tasks("add Second");
    project.write_file(REMOVED, "<<<<<<< HEAD");
    assert_snapshot!(project.run_rejected_tasks("remove 1"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/removed.json is not a valid queue: expected value at line 1 column 1, near `<<<<<<< HEAD`
    next: fix the file, or restore it from version control; it was not modified
    ");
    assert_snapshot!(project.run_rejected_tasks("add Third"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/removed.json is not a valid queue: expected value at line 1 column 1, near `<<<<<<< HEAD`
    next: fix the file, or restore it from version control; it was not modified
    ");
}

#[test]
fn set_status_with_multiple_ids_is_atomic() {
    let project = Project::with_queue(TAGGED);
    assert_snapshot!(project.run_rejected_tasks("set-status --id 1,2.1,9 --status deferred"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: tag master has no task 9
    next: `cyclopsctl tasks list` shows the ids
    ");
    project.run_tasks("set-status --id '2.1, 1,2' --id 02.1 --status deferred");
    assert_eq!(project.list_statuses(), "1:deferred 2:deferred");
    assert_eq!(project.read_file(QUEUE).matches("deferred").count(), 3);
}

#[test]
fn empty_description_defaults_to_title() {
    let project = Project::with_queue("{}");
    for (command, description) in [
        ("add Sow", "Sow"),
        ("edit 1 --title Reap", "Reap"),
        ("edit 1 --description Own", "Own"),
        ("edit 1 --title Weed", "Own"),
        ("edit 1 --description ''", "Weed"),
    ] {
        project.run_tasks(command);
        assert_eq!(project.list_field("description", ""), description, "after {command}");
    }
    assert!(!project.run_tasks("show 1").contains("Description"));
}
