use insta::assert_snapshot;
use serde_json::json;

use crate::{
    build_task, create_initialized_project, create_project_with_prd, enqueue_tasks_reply,
    read_backups, read_persistent_files,
};
use test_support::fake::{FakeBridge, UPDATE_PROMPT};
use test_support::{HANDOVER, Project, QUEUE, build_tasks};

const OLD_UPDATE_PROMPT: &str =
    "Mark it done. Run `cyclopsctl tasks list pending`, and take the lowest id.\n";

#[test]
fn init_then_run_completes_three_cycles_from_prd() {
    let (project, fake) = create_initialized_project();
    project.run_cli("run --cycles 3").assert_success().assert_stdout_contains("3 done");
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    assert_eq!(
        fake.format_turn_sequence(),
        "Other Implement:1 Update:1 Implement:2 Update:2 Implement:3 Update:3"
    );
}

#[test]
fn init_imports_task_master_project_without_api_key() {
    let mut project = Project::new_empty();
    let queue = json!({"master": {"tasks": build_tasks("1:done")}, "v2": {"tasks": build_tasks("1:pending 2:pending:1 3:pending"), "metadata": {}}});
    project.write_json(".taskmaster/tasks/tasks.json", &queue);
    project.write_json(".taskmaster/state.json", &json!({"currentTag": "v2"}));
    let report = json!({"complexityAnalysis": [{"taskId": 2, "complexityScore": 9}]});
    project.write_json(".taskmaster/reports/task-complexity-report_v2.json", &report);
    project.write_file("prd.md", "A PRD that was parsed long ago.");
    let original_files = project.read_all_files();

    project.run_cli("init").assert_success();
    assert_eq!(project.read_file(QUEUE), project.read_file(".taskmaster/tasks/tasks.json"));
    let fake = FakeBridge::install(&mut project);
    project.run_cli("run --cycles 3").assert_success();

    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    let models: Vec<_> =
        fake.list_turns().iter().step_by(2).map(|turn| turn.model["id"].clone()).collect();
    assert_eq!(models, ["composer-2.5", "claude-opus-4-8", "composer-2.5"]);
    let files = project.read_all_files();
    assert!(original_files.iter().all(|(path, bytes)| files[path] == *bytes));
    project.run_cli("init").assert_success().assert_stdout_contains("set up already");
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
}

#[test]
fn init_imports_legacy_task_master_layout() {
    let project = Project::new_empty();
    project.write_json("tasks/tasks.json", &json!({"tasks": build_tasks("1:done 2:pending")}));
    project.write_json(
        "scripts/task-complexity-report.json",
        &json!({"complexityAnalysis": [{"taskId": 2, "complexityScore": 7}]}),
    );
    project.run_cli("init").assert_success();
    assert_eq!(project.run_cli("tasks next --format json").parse_json()["task"]["complexity"], 7);
}

#[test]
fn init_is_idempotent() {
    let (project, fake) = create_initialized_project();
    project.write_file(HANDOVER, "# Task ID: 1\n\nNotes from an agent.\n");
    let before = project.read_all_files();
    project.run_cli("init --yes").assert_success().assert_stdout_contains("set up already");
    assert_eq!((project.read_all_files(), fake.list_turns().len()), (before, 1));
}

#[test]
fn prd_is_not_parsed_when_another_tag_has_tasks() {
    let (project, fake) = create_project_with_prd();
    project.write_json(
        QUEUE,
        &json!({"master": {"tasks": []}, "phase-2": {"tasks": build_tasks("1:done")}}),
    );
    let queue = project.read_file(QUEUE);
    project.run_cli("init --yes").assert_success();
    assert_snapshot!(project.run_cli("bootstrap"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the active tag master has no tasks; tags with tasks: phase-2
    next: switch with `cyclopsctl tasks use-tag NAME`, or pass --tag master to generate all tasks again
    ");
    assert_eq!((project.read_file(QUEUE), fake.format_turn_sequence()), (queue, String::new()));
}

#[test]
fn dry_run_lists_same_files_as_init() {
    let (project, fake) = create_project_with_prd();
    project.write_file("Makefile", "test:\n\ttouch ran\n");
    let before = project.read_all_files();
    let planned = project.run_cli("init --dry-run --format json").assert_success().parse_json();
    assert_eq!((project.read_all_files(), fake.list_launches().len()), (before, 0));
    assert_eq!(planned["prd"], "prd.md");
    assert_eq!(
        project
            .run_cli("init --attach --test-cmd true --format json")
            .assert_success()
            .parse_json()["files"],
        planned["files"]
    );
}

#[test]
fn generated_files_are_independent_of_language_and_path() {
    let (project, _fake) = create_initialized_project();
    for (path, bytes) in read_persistent_files(&project) {
        let text = String::from_utf8(bytes).unwrap();
        assert!(!text.contains("my project") && !text.contains("pytest"), "{path}: {text}");
    }
    project.commit_all();
    let tracked = project.run_git("ls-files");
    assert!(
        tracked.contains(QUEUE)
            && tracked.contains("cyclopsctl.toml")
            && !tracked.contains("setup/"),
        "{tracked}"
    );
    assert_eq!(project.run_git("check-ignore .env"), ".env");
    project.run_cli("doctor").assert_success().assert_output_lacks("unknown key");
    project.run_cli("run --profile overnight").assert_success();
    assert_eq!(project.run_git("rev-list --count HEAD"), "4");
}

#[cfg(unix)]
#[test]
fn detected_test_command_is_enabled_even_if_trial_fails() {
    for (exit_code, line) in
        [(0, "\ncheck = \"./gradlew test\""), (1, "\ncheck = \"./gradlew test\"")]
    {
        let project = Project::with_tasks("1:pending");
        project.write_file("gradlew", format!("#!/bin/sh\necho run >> trials\nexit {exit_code}\n"));
        assert!(project.build_program_command("chmod", "+x gradlew").status().unwrap().success());
        project.run_cli("init").assert_success();
        project.run_cli("init").assert_success();
        assert!(project.read_file("cyclopsctl.toml").contains(line));
        assert_eq!(project.read_file("trials"), "run\n");
    }
}

#[test]
fn check_detected_from_prd_is_included_in_prompts() {
    let (project, fake) = create_project_with_prd();
    project.write_file("prd.md", "A small CLI in Rust.");
    enqueue_tasks_reply(&fake, [build_task(1, &[])]);
    project.run_cli("init").assert_success();
    assert!(project.read_file("cyclopsctl.toml").contains("\ncheck = \"cargo test\""));
    assert!(fake.list_turns()[0].text.contains("cargo test"));
    assert!(project.read_file(HANDOVER).contains("cargo test"));
}

#[test]
fn test_command_is_escaped_in_config() {
    let project = Project::with_tasks("1:pending");
    let command = "echo \"a\" 'b' \\\ncycles = 9";
    assert!(
        project.build_command("init --test-cmd").arg(command).output().unwrap().status.success()
    );
    let config: toml::Table = project.read_file("cyclopsctl.toml").parse().unwrap();
    assert_eq!((config["check"].as_str(), config.get("cycles")), (Some(command), None));
}

#[test]
fn python_tool_files_are_unchanged_until_refresh_workflow() {
    let mut project = Project::with_tasks("1:done 2:pending");
    FakeBridge::install(&mut project);
    let user_files = [
        ("cyclopsctl.toml", "cycles = 5\n[tasks]\nbackend = \"native\"\nmax_tasks = \"20\"\n"),
        (".gitignore", "cyclopsctl.toml\r\n.cyclopsctl/\r\n.env\r\n"),
        ("ai-context.md", "Facts that took weeks to learn.\n"),
        (HANDOVER, "# Session Handover\n# Task ID: 2\n"),
        (UPDATE_PROMPT, OLD_UPDATE_PROMPT),
    ];
    user_files.iter().for_each(|(path, text)| project.write_file(path, text));
    project.run_cli("init").assert_success().assert_stderr_contains("--refresh-workflow");
    assert!(user_files.iter().all(|(path, text)| project.read_file(path) == *text));
    project.run_cli("doctor").assert_success().assert_stdout_contains("[NOTE] Update prompt");

    project.run_cli("init --refresh-workflow").assert_success();
    assert!(user_files[..4].iter().all(|(path, text)| project.read_file(path) == *text));
    assert_eq!(read_backups(&project), [OLD_UPDATE_PROMPT]);
    project.run_cli("doctor").assert_success().assert_stdout_contains("[PASS] Update prompt");
}

#[test]
fn copied_project_does_not_modify_original() {
    let (original, _) = create_initialized_project();
    let (copy, fake) = create_initialized_project();
    copy.write_file(
        UPDATE_PROMPT,
        format!("cyclopsctl tasks set-status --project-root \"{}\"", original.root.display()),
    );
    copy.run_cli("run --cycles 1").assert_exit_code(1).assert_stderr_contains("another project");
    copy.run_cli("init --refresh-workflow").assert_success();
    copy.run_cli("run --cycles 1").assert_success();
    assert_eq!(
        (original.list_statuses().as_str(), fake.list_turns().len()),
        ("1:pending 2:pending 3:pending", 3)
    );
}

#[test]
fn force_replaces_only_managed_files_with_backup() {
    let (project, _fake) = create_initialized_project();
    project.write_file("ai-context.md", "User content");
    assert_snapshot!(project.run_cli(&format!("init --force {QUEUE}")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --force .cyclopsctl/tasks/tasks.json is not a file that init writes
    next: pass one of: update-handover-prompt.md, ai-context.md, prompts/setup-ai-workflow.md, .cursor/rules/cyclopsctl/agent-workflow.mdc, .cursor/skills/cyclopsctl/SKILL.md, cyclopsctl.toml
    ");
    project
        .run_cli("init --force ai-context.md")
        .assert_success()
        .assert_stderr_contains("backup: .cyclopsctl/kept/");
    assert_eq!(read_backups(&project), ["User content"]);
}

#[test]
fn force_all_regenerates_config_from_profile() {
    let (project, _fake) = create_initialized_project();
    project.run_cli("init --force-all --profile low-credits").assert_success();
    project.run_cli("tasks edit 1 --complexity 10").assert_success();
    project
        .run_cli("run --dry-run")
        .assert_success()
        .assert_stdout_contains("composer-2.5-fast")
        .assert_output_lacks("opus");
}

#[test]
fn init_resumes_after_missing_key_error() {
    let (mut project, fake) = create_project_with_prd();
    let key = project.environment.remove("CURSOR_API_KEY").unwrap();
    project.write_file(".env", format!("CURSOR_API_KEY={key}\n"));
    project
        .run_cli("init --no-env")
        .assert_exit_code(1)
        .assert_stderr_contains("CURSOR_API_KEY is not set")
        .assert_stderr_contains("rerun `cyclopsctl init`");
    assert_snapshot!(project.run_cli("bootstrap --no-env"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: CURSOR_API_KEY is not set
    next: create a key in Cursor's dashboard, then export it or put CURSOR_API_KEY=your-key in the project's .env; --agent selects another agent
    ");
    enqueue_tasks_reply(&fake, [build_task(1, &[])]);
    project.run_cli("init").assert_success().assert_stdout_contains("with 1 task");
}

#[test]
fn init_uses_current_directory_inside_another_project() {
    let project = Project::with_tasks("1:pending");
    project.write_file("inner/.keep", "");
    let mut init = project.build_command("init");
    assert!(init.current_dir(project.root.join("inner")).output().unwrap().status.success());
    assert_eq!(project.read_file(&format!("inner/{QUEUE}")), "{}\n");
    assert!(!project.root.join("cyclopsctl.toml").exists());
}
