//! `list`, `show`, `next` and `tags`, including JSON compatibility with the Python tool.

use serde_json::json;

use crate::STATE;
use test_support::Project;

fn create_sample_project() -> Project {
    Project::with_records(json!([
        {"id": 10, "title": "Ship", "status": "cancelled"},
        {"id": 1, "title": "Store", "status": "done", "dependencies": []},
        {
            "complexity": 4, "dependencies": [1], "description": "Totals", "details": "In cart.rs",
            "id": 2, "priority": "high", "status": "todo", "testStrategy": "Unit", "title": "Sum",
        },
    ]))
}

#[test]
fn json_output_matches_python_key_order() {
    let project = create_sample_project();
    for (arguments, expected) in [
        (
            "next",
            r#"{"found":true,"tag":"master","task":{"id":"2","title":"Sum","status":"pending","priority":"high","complexity":4,"description":"Totals"}}"#,
        ),
        (
            "list pending",
            r#"{"tasks":[{"id":"2","title":"Sum","status":"pending","priority":"high","complexity":4,"dependencies":["1"],"description":"Totals"}],"tag":"master","filter":"pending"}"#,
        ),
        (
            "list done",
            r#"{"tasks":[{"id":"1","title":"Store","status":"done"}],"tag":"master","filter":"done"}"#,
        ),
        (
            "show 2",
            r#"{"found":true,"task":{"complexity":4,"dependencies":["1"],"description":"Totals","details":"In cart.rs","id":"2","priority":"high","status":"pending","testStrategy":"Unit","title":"Sum"}}"#,
        ),
        (
            "tags",
            r#"{"activeTag":"master","tags":[{"name":"master","total":3,"done":1,"pending":1,"active":true}]}"#,
        ),
        ("set-status --id 02 --status done", r#"{"updated":true,"id":"2","status":"done"}"#),
        ("next", r#"{"found":false,"tag":"master","task":null,"state":"finished"}"#),
        (
            "set-status --id 10,1 --status pending",
            r#"{"updated":true,"ids":["1","10"],"status":"pending"}"#,
        ),
        (
            "next",
            r#"{"found":true,"tag":"master","task":{"id":"1","title":"Store","status":"pending","priority":null,"complexity":null,"description":null}}"#,
        ),
        ("use-tag master", r#"{"activeTag":"master"}"#),
    ] {
        assert_eq!(project.run_tasks_json(arguments).to_string(), expected, "{arguments}");
    }
}

#[test]
fn piped_list_prints_tab_separated_rows_sorted_by_id() {
    assert_eq!(
        create_sample_project().run_tasks("list"),
        "ID\tTitle\tStatus\tComplexity\tDependencies\n1\tStore\tdone\t-\t-\n2\tSum\tpending\t4\t1\n10\tShip\tcancelled\t-\t-\n"
    );
}

#[test]
fn show_and_next_print_all_fields() {
    let expected = "Task 2: Sum\nStatus: pending\nPriority: high\nComplexity: 4\nDependencies: 1\n\n\
                    Description\nTotals\n\nDetails\nIn cart.rs\n\nTest strategy\nUnit\n";
    assert_eq!(
        [create_sample_project().run_tasks("show 2"), create_sample_project().run_tasks("next")],
        [expected, expected]
    );
}

#[test]
fn next_skips_tasks_that_are_not_ready() {
    let project = Project::with_tasks("1:cancelled 2:blocked 3:pending:2 4:odd 5:done 6:pending:5");
    assert_eq!(project.list_field("id", "pending"), "2 3 4 6");
    assert_eq!(project.list_field("id", "--ready"), "6");
    assert_eq!(project.list_field("id", "Blocked"), "2");
    assert_eq!(project.run_tasks_json("next")["task"]["id"], "6");
}

#[test]
fn next_reports_blockers_of_blocked_queue() {
    let project = Project::with_tasks("1:cancelled 2:pending:1 3:pending:99");
    let reasons =
        ["task 2 depends on 1, which is cancelled", "task 3 depends on 99, which does not exist"];
    let output = project.run_tasks_json("next");
    assert_eq!((&output["state"], &output["blockedBy"]), (&json!("blocked"), &json!(reasons)));
    assert_eq!(
        project.run_tasks("next"),
        format!("Tag master is blocked: {}.\n", reasons.join(", "))
    );
}

#[test]
fn search_matches_text_fields_case_insensitively() {
    let project = Project::with_records(json!([
        {"id": 1, "title": "CAFÉ menu", "status": "done"},
        {"id": 2, "title": "b", "details": "The café's hours"},
        {"id": 3, "title": "c", "subtasks": [{"id": 1, "title": "Café prices"}]},
        {"id": 4, "title": "d", "café": "café"},
    ]));
    assert_eq!(project.list_field("id", "--search café"), "1 2 3");
    assert_eq!(project.list_field("id", "pending --search café"), "2 3");
    assert_eq!(project.list_field("id", "--search title"), "");
}

#[test]
fn tag_flag_overrides_stored_active_tag() {
    let project = Project::with_queue(include_str!("fixtures/tagged.json"));
    project
        .write_file(STATE, r#"{"currentTag": "master", "branchTagMapping": {"main": "master"}}"#);
    project.write_file("cyclopsctl.toml", "tag = \"master\"");
    project.run_tasks("use-tag mobile");
    assert_eq!(project.list_statuses(), "2:review");
    assert_eq!(project.list_field("status", "--tag master"), "done pending");
    assert_eq!(project.read_json(STATE)["branchTagMapping"]["main"], "master");
}

#[test]
fn queries_from_subdirectory_write_no_files() {
    let project = create_sample_project();
    project.write_file("src/deep/file.txt", "");
    let before = project.read_all_files();
    for arguments in ["list", "show 2", "next", "tags", "validate", "graph"] {
        let mut command = project.build_command(&format!("tasks {arguments}"));
        command.current_dir(project.root.join("src/deep"));
        assert_eq!(test_support::CommandOutput::from(command).stdout, project.run_tasks(arguments));
    }
    assert!(project.read_all_files() == before);
}

#[test]
fn tags_without_queue_prints_empty_list() {
    assert_eq!(
        Project::new_empty().run_tasks_json("tags"),
        json!({"activeTag": "master", "tags": []})
    );
}

#[test]
fn subcommand_help_includes_example() {
    let project = Project::new_empty();
    let help = project.run_tasks("--help");
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let lines = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names: Vec<_> = lines.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"remove-dep"), "{help}");
    for name in names.into_iter().filter(|name| *name != "help") {
        project
            .run_cli(&format!("tasks {name} --help"))
            .assert_success()
            .assert_stdout_contains("Example")
            .assert_stdout_contains("  cyclopsctl ");
    }
}
