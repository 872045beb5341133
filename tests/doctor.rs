use insta::assert_snapshot;
use serde_json::json;
use test_support::fake::{
    FakeBridge, Implement, KEY, StartupBehavior, UPDATE_PROMPT, Update, build_composer_model,
    create_runnable_project, emit_text, write_file,
};
use test_support::{HANDOVER, Project, QUEUE, build_tasks, normalize_text};

#[test]
fn doctor_passes_valid_project_without_modifying_it() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("cyclopsctl.toml", "check = 'git --version'");
    let before = project.read_all_files();
    let output = project
        .run_cli("doctor")
        .assert_success()
        .assert_output_lacks("[FAIL]")
        .assert_output_lacks(KEY);
    output
        .assert_stdout_contains("score 1-8: composer-2.5[fast=false]")
        .assert_stdout_contains("score 9-10: claude-opus-4-8")
        .assert_stdout_contains("`git --version` passes");
    assert_eq!((project.read_all_files(), fake.format_turn_sequence()), (before, String::new()));
}

#[test]
fn doctor_reports_same_error_as_run() {
    let faults: [fn(&Project, &FakeBridge); _] = [
        |project, _| project.write_file("cyclopsctl.toml", "\ncorrections = many"),
        |project, _| project.write_file(QUEUE, "{\"tasks\": [{\"id\": 1,]}"),
        |project, _| project.write_file(".cyclopsctl/reports/complexity-report.json", "[1"),
        |project, _| {
            project.write_json(QUEUE, &json!({"tasks": build_tasks("2:pending:3 3:pending:2")}))
        },
        |project, _| project.write_file(UPDATE_PROMPT, ""),
        |project, _| std::fs::remove_file(project.root.join(HANDOVER)).unwrap(),
        |project, _| project.write_file(HANDOVER, "No marker"),
        |project, _| project.write_file(HANDOVER, "# Task ID: 2\n# Task ID: 3"),
        |project, _| project.write_file(HANDOVER, "# Task ID: 1"),
        |_, fake| _ = fake.update_account(|account| account.key = "another".into()),
        |_, fake| set_startup_behavior(fake, StartupBehavior::Failing("no glibc".into())),
        |_, fake| set_startup_behavior(fake, StartupBehavior::MalformedResponses),
    ];
    let failures = faults.map(|inject_fault| {
        let (project, fake) = create_runnable_project("1:done 2:pending");
        inject_fault(&project, &fake);
        let report = project.run_cli("doctor --format json").assert_exit_code(1).parse_json();
        let mut findings = report["findings"].as_array().unwrap().iter();
        let failure = findings.find(|finding| finding["verdict"] == "fail").unwrap();
        let [name, detail, hint] =
            ["name", "detail", "remedy"].map(|key| failure[key].as_str().unwrap());
        let output = project.run_cli("run --cycles 1").assert_exit_code(1);
        detail.lines().for_each(|line| assert!(output.stderr.contains(line), "{line}\n{output}"));
        normalize_text(&format!("{name}: {detail}\n  hint: {hint}\n"))
    });
    assert_snapshot!(failures.concat(), @r#"
    Config: [ROOT]/cyclopsctl.toml, line 2: invalid TOML: string values must be quoted, expected literal string
      hint: fix that line
    Queue: [ROOT]/.cyclopsctl/tasks/tasks.json is not a valid queue: key must be a string at line 1 column 21, near `{"tasks": [{"id": 1,]}`
      hint: fix the file, or restore it from version control; it was not modified
    Queue: [ROOT]/.cyclopsctl/reports/complexity-report.json is not a valid complexity report: invalid type: integer `1`, expected a sequence at line 1 column 2, near `[1`
      hint: fix the file, or delete it to use each task's `complexity` field
    Dependencies: tasks 2, 3 depend on each other in a cycle
      hint: remove one of those dependencies in .cyclopsctl/tasks/tasks.json
    Update prompt: the update prompt, update-handover-prompt.md, is empty
      hint: write it; if it is missing, `cyclopsctl init` or `cyclopsctl doctor --fix` writes the standard one
    Handover: the handover, current-handover-prompt.md, does not exist
      hint: run `cyclopsctl handover sync`
    Handover: [ROOT]/current-handover-prompt.md has no `# Task ID: N` line
      hint: fix the marker, or run `cyclopsctl handover sync`, which backs up the file
    Handover: [ROOT]/current-handover-prompt.md names two tasks: 2 on line 1, and 3 on line 2
      hint: fix the marker, or run `cyclopsctl handover sync`, which backs up the file
    Handover: current-handover-prompt.md names a task that is not ready: task 1 is done
      hint: run `cyclopsctl handover sync`
    Agent: the key was rejected: Invalid User API Key
      hint: create a key in Cursor's dashboard, and set CURSOR_API_KEY to it
    Agent: cannot list the account's models: Cursor's bridge did not start: the process exited; its last output: cursor-sdk-bridge failed: no glibc
      hint: check CURSOR_SDK_BRIDGE_BIN, or unset it to use the pinned bridge
    Agent: cannot list the account's models: protocol error from Cursor's bridge: HTTP 200 OK, expected value at line 1 column 1
      hint: check CURSOR_SDK_BRIDGE_BIN, or unset it to use the pinned bridge
    "#);
}

fn set_startup_behavior(fake: &FakeBridge, behavior: StartupBehavior) {
    fake.update_account(|account| account.start = behavior);
}

/// The two messages name different log files, so they are not compared for equality.
#[test]
fn failing_check_fails_both_doctor_and_run() {
    let (project, fake) = create_runnable_project("1:done 2:pending");
    project.write_file("cyclopsctl.toml", "check = 'git nonsense'");
    let output = project.run_cli("doctor").assert_exit_code(1);
    let failure = output.stdout.split_once("[FAIL] Check").unwrap().1;
    assert!(failure.contains("`git nonsense`") && failure.contains("--allow-red"), "{output}");
    project
        .run_cli("run --cycles 1")
        .assert_exit_code(1)
        .assert_stderr_contains("`git nonsense`")
        .assert_stderr_contains("--allow-red");
    assert_eq!(fake.format_turn_sequence(), "");
}

#[test]
fn doctor_exits_zero_with_only_notes() {
    let (project, fake) = create_runnable_project("1:pending 2:pending:99");
    project.write_file("cyclopsctl.toml", "corections = 1");
    fake.update_account(|account| account.catalog = json!([build_composer_model()]));
    project
        .run_cli("check")
        .assert_success()
        .assert_stdout_contains("did you mean `corrections`")
        .assert_stdout_contains("depends on 99")
        .assert_stdout_contains("no suitable variant");
}

#[test]
fn fix_creates_missing_files_without_overwriting() {
    let mut project = Project::with_tasks("1:pending");
    project.write_file("ai-context.md", "User content");
    project.write_file(".gitignore", "target");
    project
        .run_cli("doctor --fix")
        .assert_exit_code(1)
        .assert_stdout_contains("CURSOR_API_KEY is not set");
    assert_eq!(
        (project.read_file("ai-context.md").as_str(), project.read_file(".env").as_str()),
        ("User content", "CURSOR_API_KEY=\n")
    );
    assert!(project.read_file(".gitignore").starts_with("target\n.env\n"));
    FakeBridge::install(&mut project);
    project.run_cli("doctor --fix").assert_success().assert_output_lacks("[FIXED]");
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn fix_preserves_handover_of_unverified_cycle() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_task_turn(Update, "1", [write_file(HANDOVER, "Invalid handover")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("doctor --fix").assert_exit_code(1).assert_stdout_contains("--resume");
    assert_eq!(project.read_file(HANDOVER), "Invalid handover");
}

#[test]
fn fix_writes_nothing_outside_project() {
    let project = Project::new_empty();
    project.run_cli("doctor --fix").assert_exit_code(1).assert_stdout_contains("[FAIL] Queue");
    assert!(project.read_all_files().is_empty());
}

#[test]
fn live_runs_one_cycle_in_temporary_project() {
    let (project, fake) = create_runnable_project("5:pending");
    let before = project.read_all_files();
    fake.script_next_turn(Implement, [write_file("hello.txt", "hello")]);
    project
        .run_cli("doctor --live")
        .assert_success()
        .assert_stderr_contains("two billed agent turns")
        .assert_stdout_contains("[PASS] Live cycle");
    assert_eq!(
        (project.read_all_files(), fake.format_turn_sequence().as_str()),
        (before, "Implement:1 Update:1")
    );
}

#[test]
fn live_fails_when_agent_changes_no_file() {
    let (project, fake) = create_runnable_project("5:pending");
    fake.script_next_turn(Implement, [emit_text("I have written it.")]);
    project
        .run_cli("doctor --live")
        .assert_exit_code(1)
        .assert_stdout_contains("[FAIL] Live cycle")
        .assert_stdout_contains("no file changed");
}
