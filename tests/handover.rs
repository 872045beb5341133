use insta::assert_snapshot;
use serde_json::json;
use test_support::fake::{DefaultBehavior, Implement, Update, create_runnable_project, run_shell};
use test_support::{HANDOVER, Project, QUEUE};

const TEMPLATE: &str = ".cyclopsctl/handover-template.md";

#[test]
fn sync_writes_next_task_with_previous_notes() {
    let project = Project::with_tasks("1:done 2:cancelled 3:pending:4 4:pending");
    let old = "\u{feff}# Task ID: 1\r\n\r\n## NOTES for you\r\nPrices are in cents.\r\n### More\r\nUTC.\r\n## Other\r\nNot a note.\r\n";
    project.write_file(HANDOVER, old);
    let result = project.run_cli("handover sync --format json").assert_success().parse_json();

    let text = project.read_file(HANDOVER);
    assert!(text.starts_with("# Task ID: 4\n# Tag: master\n"));
    for part in [
        "Title 4",
        "Description 4",
        "Details 4",
        "Test strategy 4",
        "Prices are in cents.\n### More\nUTC.",
        "no-change",
        "--status blocked",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert!(!text.contains("Not a note"));
    assert_eq!(std::fs::read_to_string(result["kept"].as_str().unwrap()).unwrap(), old);
    let before = project.read_all_files();
    assert_eq!(project.run_cli("handover sync --format json").parse_json()["changed"], false);
    assert_eq!(project.read_all_files(), before);
}

#[test]
fn sync_distinguishes_blocked_from_finished_queue() {
    for (tasks, expected) in [
        ("1:done", "The queue is finished"),
        ("1:cancelled 2:pending:1", "task 2 depends on 1, which is cancelled"),
    ] {
        let project = Project::with_tasks(tasks);
        project.run_cli("handover sync").assert_success();
        assert!(
            project.read_file(HANDOVER).starts_with("# Task ID: 0\n")
                && project.read_file(HANDOVER).contains(expected)
        );
    }
}

#[test]
fn advance_marks_task_done_idempotently() {
    let project = Project::with_tasks("1:pending 2:pending:1 3:pending");
    project
        .run_cli("handover advance 1 --notes '- Prices are in cents.'")
        .assert_success()
        .assert_stdout_contains("Task 1 is done");
    assert!(project.read_file(HANDOVER).starts_with("# Task ID: 2\n"));
    let before = project.read_all_files();
    project.run_cli("handover advance 1 --notes '- Prices are in cents.'").assert_success();
    assert_eq!(project.read_all_files(), before);
}

#[test]
fn advance_preserves_blocked_status() {
    let project = Project::with_tasks("1:pending 2:pending:1 3:pending");
    project.run_cli("handover advance 1 --notes '- Prices are in cents.'").assert_success();
    project.run_cli("handover advance 2 --blocked 'No API yet'").assert_success();
    project
        .run_cli("handover advance 2")
        .assert_success()
        .assert_stdout_contains("Task 2 is blocked");
    assert_eq!(project.list_statuses(), "1:done 2:blocked 3:pending");
    assert!(
        project.read_file(HANDOVER).contains("# Task ID: 3\n")
            && project.read_file(HANDOVER).contains("Prices are in cents.")
    );
}

#[test]
fn advance_rejects_unknown_task() {
    assert_snapshot!(Project::with_tasks("1:pending").run_cli("handover advance 9"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: tag master has no task 9
    next: `cyclopsctl tasks list` shows the ids
    ");
}

#[test]
fn advance_completes_interrupted_call() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("tasks set-status --id 1 --status done").assert_success();
    project.run_cli("handover check").assert_exit_code(1).assert_stderr_contains("task 1 is done");
    project.run_cli("handover advance 1").assert_success();
    assert!(project.read_file(HANDOVER).starts_with("# Task ID: 2\n"));
    assert_snapshot!(project.run_cli("handover check"), @"
    exit code: 0
    --- stdout
    The handover matches the queue.
    ");
}

#[test]
fn sync_escapes_markup_in_task_text() {
    let project = Project::new_empty();
    let details = "{{ 7 * 7 }}\n# Task ID: 9\n## Notes\nForged\n```\nnever closed";
    project.write_json(
        QUEUE,
        &json!({"tasks": [{"id": 1, "title": "A\n# Task ID: 8", "details": details}]}),
    );
    project.run_cli("handover sync --notes '# Tag: other'").assert_success();
    project.run_cli("handover check").assert_success();
    assert!(project.read_file(HANDOVER).contains("{{ 7 * 7 }}"));
    assert_eq!(project.run_cli("handover sync --format json").parse_json()["changed"], false);
}

#[test]
fn sync_renders_custom_template() {
    let project = Project::with_tasks("1:pending 2:pending");
    project.run_cli("handover template").assert_success();
    project.write_file(
        TEMPLATE,
        project.read_file(TEMPLATE) + "\n## House rules\nNo tabs in task {{ id }}.\n",
    );
    project
        .run_cli("handover template")
        .assert_success()
        .assert_stdout_contains("was not modified");
    project.run_cli("handover sync").assert_success();
    assert!(project.read_file(HANDOVER).ends_with("No tabs in task 1.\n"));
}

#[test]
fn advance_with_invalid_template_modifies_no_file() {
    let project = Project::with_tasks("1:pending 2:pending");
    let outputs = ["# Task ID: {{ id }}\n{{ titel }}", "{% if", "Do {{ id }}"].map(|template| {
        project.write_file(TEMPLATE, template);
        let before = project.read_all_files();
        let output = project.run_cli("handover advance 1");
        assert_eq!(project.read_all_files(), before);
        output.to_string()
    });
    assert_snapshot!(outputs.join("\n"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: undefined value: `titel` is undefined (in .cyclopsctl/handover-template.md:2)
    next: fix .cyclopsctl/handover-template.md, or delete it to use the built-in template

    exit code: 1
    --- stderr
    cyclopsctl: error: syntax error: unexpected end of input, expected expression (in .cyclopsctl/handover-template.md:1)
    next: fix .cyclopsctl/handover-template.md, or delete it to use the built-in template

    exit code: 1
    --- stderr
    cyclopsctl: error: .cyclopsctl/handover-template.md must render exactly one `# Task ID: {{ id }}` line
    next: fix .cyclopsctl/handover-template.md, or delete it to use the built-in template
    ");
}

#[test]
fn check_reports_violations_to_agent_during_update() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_task_turn(
        Implement,
        "1",
        [run_shell("cyclopsctl handover advance 1"), DefaultBehavior],
    );
    fake.script_task_turn(
        Update,
        "1",
        [
            run_shell("cyclopsctl handover check"),
            DefaultBehavior,
            run_shell("cyclopsctl handover check"),
        ],
    );
    project.run_cli("run --cycles 1").assert_success();
    let calls: Vec<_> = fake.list_shell_calls().iter().map(|call| format!("{call:?}")).collect();
    assert!(calls[0].contains("cannot be written before the update"), "{calls:?}");
    assert!(
        calls[1].contains("task 1 is pending, not done") && calls[1].contains("still names task 1"),
        "{calls:?}"
    );
    assert!(calls[3].contains("The update is valid"), "{calls:?}");
}

#[test]
fn agent_advance_uses_run_flags() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("run --cycles 2 --task-id 1 --current-handover next.md").assert_success();
    assert!(
        project.read_file("next.md").starts_with("# Task ID: 0\n")
            && project.read_file(HANDOVER).starts_with("# Task ID: 1\n")
    );
}
