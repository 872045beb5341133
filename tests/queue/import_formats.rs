//! `tasks import` with other tools' plans, repeated imports, and `task_order`.

use serde_json::{Value, json};

use test_support::{Project, QUEUE};

const SPEC_KIT: &str = "# Tasks: Bike rental

- [P] marks parallel work

## Phase 1: Setup

- [X] T001 Create the crate

## Phase 2: Rent a bike

**Goal**: A rider unlocks one bike.

- [ ] T004 [US1] Write the rental service (depends on T002-T003)
- [ ] T002 [P] [US1] Write the bike model
- [ ] T003 [P] [US1] Write the rider model

## Verification

- [ ] A rider tried it
";

fn import_plan(path: &str, contents: &str) -> (Project, Value) {
    let project = Project::with_queue("{}");
    let output = reimport_plan(&project, path, contents);
    (project, output)
}

fn reimport_plan(project: &Project, path: &str, contents: &str) -> Value {
    project.write_file(path, contents);
    project.run_tasks_json(&format!("import {path}"))
}

fn get_field(project: &Project, id: &str, field: &str) -> Value {
    project.run_tasks_json(&format!("show {id}"))["task"][field].take()
}

fn assert_field_contains(project: &Project, id: &str, field: &str, expected: &str) {
    let value = get_field(project, id, field);
    assert!(value.as_str().unwrap().contains(expected), "{value}");
}

#[test]
fn spec_kit_preserves_ids_order_and_story_text() {
    let (project, output) = import_plan("tasks.md", SPEC_KIT);
    assert_eq!(output["format"], "spec-kit");
    assert_eq!(
        output["omitted"],
        json!({"acceptance criteria and verification steps": ["line 19"]})
    );
    assert_eq!(project.list_statuses(), "T001:done T002:pending T003:pending T004:pending");
    assert_eq!(get_field(&project, "T003", "dependencies"), json!(["T001"]));
    assert_eq!(get_field(&project, "T004", "dependencies"), json!(["T002", "T003"]));
    assert_field_contains(&project, "T004", "details", "A rider unlocks one bike.");
}

#[test]
fn second_feature_with_same_ids_is_renumbered_once() {
    let (project, _) = import_plan("specs/001-rent/tasks.md", SPEC_KIT);
    let output = reimport_plan(&project, "specs/002-return/tasks.md", SPEC_KIT);
    assert_eq!(output["imported"], json!(["T005", "T006", "T007", "T008"]));
    assert_eq!(get_field(&project, "T006", "dependencies"), json!(["T007", "T008"]));
    let before = project.read_all_files();
    reimport_plan(&project, "specs/002-return/tasks.md", SPEC_KIT);
    assert!(project.read_all_files() == before);
}

#[test]
fn large_parallel_phases_have_linear_edge_count() {
    let phase = |ids: std::ops::Range<u32>| -> String {
        ids.map(|id| format!("- [ ] T{id} [P] Module {id}\n")).collect()
    };
    let (project, _) =
        import_plan("tasks.md", &format!("## A\n{}## B\n{}", phase(100..400), phase(400..700)));
    assert_eq!(project.run_tasks("graph").matches("-->").count(), 599);
    assert_eq!(project.list_field("id", "--ready").split(' ').count(), 300);
}

#[test]
fn kiro_numbers_define_hierarchy() {
    let plan = "- [x] 1. Docks\n- [x] 1.1 Table\n- [ ]* 1.2 Fuzz test\n- [-] 2. Fares\n  - [ ] 2.1 Round\n    - Round up\n- [~] 3. Receipts\n";
    let (project, output) = import_plan("tasks.md", plan);
    assert_eq!(output["format"], "kiro");
    assert_eq!(project.list_statuses(), "1:done 2:in-progress 3:pending");
    assert_eq!(get_field(&project, "1.2", "title"), "Fuzz test (optional)");
    assert_eq!(get_field(&project, "2.1", "details"), "- Round up");
    assert!(project.run_tasks("validate").contains("task 1 is done, but has open subtasks: 1.2"));
}

#[test]
fn openspec_deferred_or_done_task_does_not_break_order() {
    let plan = "## 1. Core\n- [ ] 1.1 Parse\n- [~] 1.2 Cache\n- [x] 1.3 Print\n## 2. Docs\n- [ ] 2.1 Describe\n";
    let (project, _) = import_plan("tasks.md", plan);
    assert_eq!(project.list_statuses(), "1.1:pending 1.2:deferred 1.3:done 2.1:pending");
    assert_eq!(get_field(&project, "2.1", "dependencies"), json!(["1.1", "1.3"]));
}

#[test]
fn ralphex_sections_are_tasks_with_shared_context() {
    let plan = "# Fares\n## Context\nUse UTC.\n## Validation Commands\n- `make test`\n## Steps\n### Task 1: Clock\n- [x] add it\n### Task 2: Tariff\nEdit `fare.go`.\n- [ ] run tests\n## Later\n- [ ] announce it\n";
    let (project, output) = import_plan("plan.md", plan);
    assert_eq!(output["omitted"], json!({"checkboxes outside the task sections": ["line 13"]}));
    assert_eq!(project.list_statuses(), "1:done 2:pending");
    assert_field_contains(&project, "2", "details", "Edit `fare.go`.\n\nContext:\nUse UTC.");
    assert_field_contains(&project, "2", "testStrategy", "make test");
}

#[test]
fn ralph_priorities_define_order_and_replaced_plan_is_added() {
    let build_plan = |branch: &str, [first, second]: [&str; 2]| {
        json!({"branchName": branch, "userStories": [
            {"id": "US-001", "title": first, "priority": 2, "passes": false, "acceptanceCriteria": ["It works offline"]},
            {"id": "US-002", "title": second, "priority": 1, "passes": false},
        ]})
        .to_string()
    };
    let (project, _) = import_plan("prd.json", &build_plan("rent", ["Unlock", "Sign in"]));
    assert_eq!(get_field(&project, "US-001", "dependencies"), json!(["US-002"]));
    assert_eq!(get_field(&project, "US-001", "testStrategy"), "- It works offline");
    let output = reimport_plan(&project, "prd.json", &build_plan("pay", ["Charge", "Refund"]));
    assert_eq!(output["imported"], json!(["US-003", "US-004"]));
}

#[test]
fn beads_epic_follows_its_children_and_names_are_omitted() {
    let edge = |id: &str, kind: &str| json!([{"depends_on_id": id, "type": kind}]);
    let issues = [
        json!({"id": "b-x", "title": "Docks", "status": "open", "priority": 0, "owner": "a-person"}),
        json!({"id": "b-e", "title": "Epic", "status": "open", "dependencies": edge("b-x", "blocks")}),
        json!({"id": "b-e.1", "title": "Part", "status": "open", "dependencies": edge("b-e", "parent-child")}),
        json!({"id": "b-z", "title": "Deleted", "status": "tombstone"}),
    ];
    let (project, output) =
        import_plan("issues.jsonl", &issues.map(|issue| format!("{issue}\n")).concat());
    assert_eq!(output["omitted"], json!({"deleted issues": ["b-z"]}));
    assert_eq!(get_field(&project, "b-e", "dependencies"), json!(["b-x", "b-e.1"]));
    assert_eq!(get_field(&project, "b-e.1", "dependencies"), json!(["b-x"]));
    assert!(!project.read_file(QUEUE).contains("a-person"));
}

#[test]
fn backlog_directory_resolves_old_id_prefix() {
    let project = Project::with_queue("{}");
    project
        .write_file("backlog/completed/a.md", "---\nid: BIKE-1\ntitle: Docks\nstatus: Done\n---\n");
    project.write_file(
        "backlog/tasks/b.md",
        "---\nid: BIKE-2\ntitle: 'Fares: round'\nassignee: @me\nstatus: \"To Do\"\ndependencies: [task-1]\n---\n## Acceptance Criteria\n- [ ] #1 Rounds up\n",
    );
    project.run_tasks("import backlog");
    assert_eq!(project.list_statuses(), "BIKE-1:done BIKE-2:pending");
    assert_eq!(get_field(&project, "BIKE-2", "dependencies"), json!(["BIKE-1"]));
    assert_field_contains(&project, "BIKE-2", "testStrategy", "Rounds up");
}

#[test]
fn repeated_import_merges_changes_of_plan_and_queue() {
    let (project, _) =
        import_plan("tasks.md", "- [ ] 1. Docks\n- [ ] 2. Fares\n- [x] 3. Receipts\n");
    project.run_tasks("set-status --id 1 --status done");
    let updated =
        "- [ ] 1. Docks\n- [ ] 2. Maps\n- [x] 3. Fares\n- [ ] 4. Receipts\n  - [ ] 4.1 As PDF\n";
    assert_eq!(reimport_plan(&project, "tasks.md", updated)["imported"], json!(["4"]));
    assert_eq!(project.list_statuses(), "1:done 2:done 3:pending 4:pending");
    assert_eq!(get_field(&project, "3.1", "title"), "As PDF");
    assert_eq!(project.list_field("title", "--ready"), "Maps");
}

#[test]
fn dry_run_lists_tasks_and_writes_nothing() {
    let project = Project::with_queue("{}");
    project.write_file("TODO.md", "- [!] Docks\n- [?] Fares\n- Maps\n");
    let before = project.read_all_files();
    let output = project.run_cli("tasks import TODO.md --dry-run").assert_success();
    output
        .assert_stdout_contains("  1 Docks (blocked)\n  2 Fares (pending)")
        .assert_stdout_contains("no checkbox (line 3)")
        .assert_stderr_contains("[?] on line 2");
    assert!(project.read_all_files() == before);
}

#[test]
fn unrecognized_file_is_rejected_with_supported_formats() {
    let project = Project::with_queue("{}");
    for contents in ["", "{}", "[1]", r#"{"name": "app"}"#, r#"{"userStories": []}"#] {
        project.write_file("plan.json", contents);
        project
            .run_rejected_tasks("import plan.json")
            .assert_stderr_contains("Spec Kit")
            .assert_output_lacks("fix the file");
    }
}

#[test]
fn subtask_dependency_counts_for_parent_unless_mutual() {
    let build_task = |id: u64, on: &[&str]| json!({"id": id, "title": format!("Task {id}"), "subtasks": [{"id": 1, "dependencies": on}]});
    let plan = json!({"master": [build_task(1, &["2.1"]), build_task(2, &["3.1"]), build_task(3, &["2.1"])]});
    let (project, _) = import_plan("tasks.json", &plan.to_string());
    assert_eq!(project.list_field("id", "--ready"), "2 3");
}

#[test]
fn task_order_selects_by_priority_then_id() {
    let project = Project::with_records(json!([
        {"id": 1, "priority": "low"}, {"id": 2}, {"id": 3, "priority": "High"}, {"id": 4, "priority": "high"},
        {"id": 5, "priority": "critical", "dependencies": [1]},
    ]));
    assert_eq!(project.run_tasks_json("next")["task"]["id"], "1");
    project.write_file("cyclopsctl.toml", "task_order = \"priority\"\n");
    assert_eq!(project.run_tasks_json("next")["task"]["id"], "3");
}

#[test]
fn color_codes_and_beads_list_are_accepted() {
    let (project, _) = import_plan("TODO.md", "\u{1b}[32m- [x] Docks\u{1b}[0m\n");
    assert_eq!(project.list_statuses(), "1:done");
    let issues = json!([{"id": "b-1", "title": "Docks", "status": "open", "issue_type": "task"}]);
    assert_eq!(import_plan("issues.json", &issues.to_string()).0.list_statuses(), "b-1:pending");
}
