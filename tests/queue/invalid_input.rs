//! Invalid input exits 1 with a message and a hint on stderr, and modifies no file.

use insta::assert_snapshot;

use crate::{REPORT, STATE, collect_rejections};
use test_support::{Project, QUEUE};

const COMMANDS: [&str; 8] = [
    "list",
    "next",
    "show 1",
    "graph",
    "set-status --id 1 --status done",
    "add New",
    "remove 1",
    "use-tag master",
];

/// Asserts that all of `COMMANDS` fail with the same output, and returns that output.
fn run_all_rejected(project: &Project) -> String {
    let outputs = COMMANDS.map(|command| project.run_rejected_tasks(command).to_string());
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
    outputs[0].clone()
}

#[test]
fn missing_queue_error_suggests_init() {
    let project = Project::new_empty();
    assert_snapshot!(run_all_rejected(&project), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: there is no task queue at [ROOT]/.cyclopsctl/tasks/tasks.json
    next: run `cyclopsctl init` in the project directory, or pass `--project-root`
    ");
    assert_eq!(project.root.read_dir().unwrap().count(), 0);
}

#[test]
fn corrupt_queue_error_reports_position() {
    let nested = format!(r#"{{"tasks": [{{"id": 1, "priority": {}}}]}}"#, "[".repeat(100_000));
    let queues = [
        &b""[..],
        b"{\"tasks\": [\n{\"id\": 1},\n]}",
        b"{\"tasks\": [\n<<<<<<< HEAD\n",
        b"{\n  // Mine\n}",
        b"```json\n{}\n```",
        br#"{"tasks": []} {}"#,
        br#"[{"id": 1}]"#,
        br#"{"tasks": 3}"#,
        br#"{"master": [{"id": 1, "title": "a"}]}"#,
        br#"{"tasks": [{"title": "a"}]}"#,
        br#"{"tasks": [{"id": 1, "dependencies": "2"}]}"#,
        br#"{"tasks": [{"id": 1, "status": "done", "status": "pending"}]}"#,
        br#"{"tasks": [], "master": {"tasks": []}}"#,
        br#"{"\ud800": {"tasks": []}}"#,
        b"{\"tasks\": [{\"id\": 1},\n{\"id\": \"1\"}]}",
        br#"{"tasks": [{"id": 0}]}"#,
        b"{\"tasks\": [{\"id\": 1, \"title\": \"caf\xe9\"}]}",
        nested.as_bytes(),
    ];
    let outputs = queues.map(|contents| run_all_rejected(&Project::with_queue(contents)));
    assert_snapshot!(outputs.join("\n"));
}

#[test]
fn invalid_arguments_are_rejected() {
    let project = Project::with_tasks("1:pending");
    let commands = [
        "list finished",
        "list --tag nope",
        "use-tag nope",
        "show 2",
        "show 1.1",
        "show 'a b'",
        "set-status --id 1 --status finished",
        "set-status --id 1, --status done",
        "set-status --id 1 --status blocked --reason ' '",
        "no-change --reason Done",
        "add ' '",
        "add New --tag nope",
        "add New --depends-on 2",
        "add New --complexity 11",
        "add New --priority urgent",
        "edit 1",
        "edit 2 --title New",
        "remove 1 2",
        "add-dep 1 --on 2",
        "remove-dep 1 --on 2",
        "add-tag master",
        "add-tag tasks",
        "add-tag metadata",
        "add-tag ''",
    ];
    assert_snapshot!(collect_rejections(&project, &commands));
}

#[test]
fn add_tag_rejects_existing_top_level_key() {
    let project = Project::with_queue(include_str!("fixtures/tagged.json"));
    assert_snapshot!(project.run_rejected_tasks("add-tag tags"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: "tags" is not a valid tag name in this queue
    next: use a short name that is not a top-level key of the file, such as phase-2
    "#);
    assert_snapshot!(project.run_rejected_tasks("add-tag currentTag"), @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: "currentTag" is not a valid tag name in this queue
    next: use a short name that is not a top-level key of the file, such as phase-2
    "#);
}

#[test]
fn corrupt_report_or_config_fails_list_but_not_set_status() {
    for (path, contents) in [
        (REPORT, "{\"complexityAnalysis\": ["),
        (REPORT, r#"{"complexityAnalysis": [{"taskId": 1, "complexityScore": 90}]}"#),
        ("cyclopsctl.toml", "cycles = = 1"),
    ] {
        let project = Project::with_tasks("1:pending");
        project.write_file(path, contents);
        project.run_rejected_tasks("list").assert_stderr_contains(path.rsplit('/').next().unwrap());
        project.run_tasks("set-status --id 1 --status done");
        assert_eq!(project.read_json(QUEUE)["master"]["tasks"][0]["status"], "done");
    }
}

#[test]
fn corrupt_state_file_rejects_change_without_tag() {
    let project = Project::with_tasks("1:pending");
    project.write_file(STATE, "{\"currentTag\": ");
    assert_snapshot!(project.run_rejected_tasks("set-status --id 1 --status done"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/tasks/state.json is not valid: EOF while parsing a value at line 1 column 15
    next: delete the file, then select a tag with `cyclopsctl tasks use-tag NAME`
    ");
    assert_eq!(project.list_field("id", "--tag master"), "1");
}
