//! Queue file layouts and encodings from other tools and editors.

use serde_json::json;

use test_support::{Project, QUEUE};

const TAGGED: &str = include_str!("fixtures/tagged.json");
const FLAT: &str = include_str!("fixtures/flat.json");

#[test]
fn tags_omits_metadata_keys() {
    let project = Project::with_queue(TAGGED);
    let expected = "Tag\tTotal\tDone\tPending\tActive\nmaster\t2\t1\t1\t*\nmobile\t1\t0\t1\t\n";
    assert_eq!(project.run_tasks("tags"), expected);
    assert_eq!(project.list_statuses(), "1:done 2:pending");
}

#[test]
fn flat_file_with_text_ids_parses_as_master_tag() {
    let project = Project::with_queue(FLAT);
    assert_eq!(project.list_statuses(), "TASK-009:done TASK-010:pending");
    assert_eq!(
        project.run_tasks_json("set-status --id task-010 --status pending")["id"],
        "TASK-010"
    );
    assert_eq!(project.read_file(QUEUE), FLAT, "todo is pending already");
}

#[test]
fn set_status_changes_only_status_and_timestamp() {
    for newline in ["\n", "\r\n"] {
        let project = Project::with_queue(TAGGED.replace('\n', newline));
        project.run_tasks("set-status --id 2 --status in-progress");
        let expected = TAGGED
            .replace("\"pending\"", "\"in-progress\"")
            .replace("}\n        ]\n", "}\n        ],\n        \"updatedAt\": \"NOW\"\n");
        assert_eq!(project.read_normalized_queue(), expected.replace('\n', newline));
    }
}

#[test]
fn status_change_clears_previous_reason() {
    let project = Project::with_queue(r#"{"tasks":[{"id":1}]}"#);
    project.run_tasks("set-status --id 1 --status blocked --reason '-- a \"quote\"'");
    assert_eq!(
        project.read_normalized_queue(),
        r#"{"tasks":[{"id":1,"status":"blocked","statusReason":"-- a \"quote\"","updatedAt":"NOW"}]}"#
    );
    assert!(project.run_tasks("show 1").contains("Status: blocked (-- a \"quote\")"));
    project.run_tasks("set-status --id 1 --status done");
    assert_eq!(
        project.read_normalized_queue(),
        r#"{"tasks":[{"id":1,"status":"done","updatedAt":"NOW"}]}"#
    );
}

#[test]
fn subtask_lookup_accepts_every_id_format() {
    let project = Project::with_queue(TAGGED);
    let listed = "Subtasks\n2.1 Round to cents (done)\n2.10 Add the levy (pending)\n";
    assert!(project.run_tasks("show 2").ends_with(listed));
    project.run_tasks("set-status --id 2.10 --status review");
    let expected = TAGGED
        .replace("\"todo\"", "\"review\"")
        .replace("[\"2.1\", 1]", "[\"2.1\", 1],\n            \"updatedAt\": \"NOW\"");
    assert_eq!(project.read_normalized_queue(), expected);
    assert_eq!(project.run_tasks("show 2.10"), "Task 2.10: Add the levy\nStatus: review\n");
    assert_eq!(project.run_tasks_json("show 2.1")["task"]["id"], "2.1");
}

#[test]
fn add_matches_file_formatting_and_id_pattern() {
    let project = Project::with_queue(FLAT.replace('\n', "\r\n"));
    assert_eq!(project.run_tasks("add Weed"), "Added task TASK-011 to tag master.\n");
    let new = r#"},
		{
			"id": "TASK-011",
			"title": "Weed",
			"description": "Weed",
			"details": "",
			"testStrategy": "",
			"status": "pending",
			"priority": "medium",
			"dependencies": []
		}
	],"#;
    assert_eq!(project.read_file(QUEUE), FLAT.replace("}\n\t],", new).replace('\n', "\r\n"));
}

#[test]
fn add_accepts_every_empty_queue_layout() {
    for empty in [
        "{}",
        " {\n}\n",
        r#"{"tasks": []}"#,
        r#"{"master": {}}"#,
        r#"{"master": {"tasks": [ ]}}"#,
        r#"{"master": {"metadata": {"created": "2026-05-01"}}}"#,
    ] {
        let project = Project::with_queue(empty);
        assert!(project.run_tasks("next").contains("has no tasks"), "{empty}");
        project.run_tasks("add First");
        assert_eq!(project.list_statuses(), "1:pending", "{empty}");
    }
}

#[test]
fn add_tag_extends_flat_file() {
    let project = Project::with_queue(FLAT);
    project.run_tasks("add-tag spring");
    let tag = "2},\n\t\"spring\": {\n\t\t\"tasks\": []\n\t}\n";
    assert_eq!(project.read_file(QUEUE), FLAT.replace("2}\n", tag));
    project.run_tasks("add Sow --tag spring");
    assert_eq!(project.list_field("id", "--tag spring"), "1");
    assert_eq!(project.list_field("id", ""), "TASK-009 TASK-010");
}

#[test]
fn add_tag_preserves_implicit_active_tag() {
    let project = Project::with_queue(json!({"mvp": {"tasks": [{"id": 4}]}}).to_string());
    assert_eq!(project.list_statuses(), "4:pending");
    assert_eq!(project.run_tasks_json("add-tag later")["activeTag"], "mvp");
    assert_eq!(project.list_statuses(), "4:pending");
}

#[test]
fn queue_parses_with_bom_crlf_or_utf16() {
    let with_bom = format!("\u{feff}{}", TAGGED.replace('\n', "\r\n"));
    let utf16: Vec<_> = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [with_bom.as_bytes(), &utf16] {
        let project = Project::with_queue(bytes);
        project.run_tasks("set-status --id 1 --status review");
        assert_eq!(project.list_field("title", ""), "Store orders Price a café order / tip");
        assert_eq!(project.list_statuses(), "1:review 2:pending");
    }
}

#[test]
fn queue_accepts_mixed_case_keys_and_null_fields() {
    let project = Project::with_queue(
        r#"{"Tasks": [{"ID": " 1 ", "Status": "In_Progress", "title": null, "dependencies": null}]}"#,
    );
    assert_eq!(project.list_statuses(), "1:in-progress");
    project.run_tasks("set-status --id 1 --status DONE");
    assert!(project.read_file(QUEUE).contains(r#""Status": "done", "title""#));
}

#[test]
fn integers_parse_with_decimal_point() {
    let project = Project::with_queue(
        r#"{"tasks": [{"id": 2.0, "complexity": 9.0, "subtasks": [{"id": 3.0, "title": "Part"}]}]}"#,
    );
    assert_eq!(project.list_field("complexity", ""), "9");
    assert_eq!(project.run_tasks("show 2.3"), "Task 2.3: Part\nStatus: pending\n");
}

#[test]
fn titles_match_across_unicode_normalization_forms() {
    let (composed, decomposed) = ("Caf\u{e9}", "CAFE\u{301}");
    let project = Project::with_records(json!([{"id": 1, "title": composed}]));
    let entry = json!({"taskId": 1, "taskTitle": decomposed, "complexityScore": 9});
    project.write_json(crate::REPORT, &json!({"complexityAnalysis": [entry]}));
    assert_eq!(project.list_field("complexity", &format!("--search {decomposed}")), "9");
    project.write_file("TODO.md", format!("- [ ] {decomposed}"));
    assert_eq!(project.run_tasks_json("import TODO.md")["skipped"], 1);
}

#[test]
fn edits_find_task_list_after_duplicate_key() {
    for queue in [
        r#"{"master": {"metadata": {}}, "master": {"tasks": [{"id": 1}]}}"#,
        r#"{"Tasks": {}, "tasks": [{"id": 1}]}"#,
    ] {
        let project = Project::with_queue(queue);
        project.run_tasks("add Second");
        project.run_tasks("remove 1");
        assert_eq!(project.list_statuses(), "2:pending", "{queue}");
    }
}
