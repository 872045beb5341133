use crate::{PRD, build_task, create_initialized_project, enqueue_tasks_reply};
use insta::assert_snapshot;
use test_support::Project;
use test_support::fake::{Update, create_runnable_project, emit_text};
#[cfg(unix)]
use test_support::terminal::Terminal;

#[test]
fn launch_without_project_suggests_init() {
    let project = Project::new_empty();
    assert_snapshot!(project.run_cli(""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT] is not set up for cyclopsctl
    next: run `cyclopsctl init` there; `cyclopsctl demo` shows a run first, and --help lists the commands
    ");
    assert!(project.read_all_files().is_empty());
}

#[test]
fn misspelled_subcommand_is_not_treated_as_launch() {
    assert_snapshot!(Project::new_empty().run_cli("doctr"), @"
    exit code: 1
    --- stderr
    error: unrecognized subcommand 'doctr'

      tip: a similar subcommand exists: 'doctor'

    Usage: cyclopsctl [OPTIONS] <COMMAND>

    For more information, try '--help'.
    ");
}

#[test]
fn noninteractive_launch_requires_cycles_or_yes() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file("cyclopsctl.toml", "cycles = 2");
    project.run_cli("").assert_exit_code(1).assert_stderr_contains("add --cycles N");
    assert_eq!(fake.format_turn_sequence(), "");
    project
        .run_cli("--cycles 1")
        .assert_success()
        .assert_stdout_contains("Next: cyclopsctl run --cycles 1");
    assert_eq!(
        project.run_cli("launch --yes --format json").assert_success().parse_json()["stop"]["reason"],
        "queue_finished"
    );
    project.run_cli("").assert_success().assert_stdout_contains("the queue is finished");
}

#[test]
fn launch_forwards_config_and_flags_to_run() {
    let (project, fake) = create_runnable_project("1:pending");
    project.run_cli("tasks edit 1 --complexity 10").assert_success();
    project.write_file("cyclopsctl.toml", "[routing]\nfable_enabled = false");
    project.write_file("my notes.md", "Prices are in cents.");
    project
        .run_cli("launch --cycles 1 --ai-context 'my notes.md' --composer-tier fast")
        .assert_success();
    let first = &fake.list_turns()[0];
    assert!(first.text.contains("Prices are in cents."));
    assert_eq!(
        (first.model["id"].as_str(), first.model["params"][0]["value"].as_str()),
        (Some("composer-2.5"), Some("true"))
    );
}

#[test]
fn action_flag_runs_another_subcommand() {
    let (project, _fake) = create_runnable_project("1:pending");
    project
        .run_cli("launch --action models")
        .assert_success()
        .assert_stdout_contains("claude-opus-4-8");
}

#[test]
fn launch_requires_resume_flag_for_unverified_cycle() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_task_turn(Update, "1", [emit_text("Done!")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("launch --yes").assert_exit_code(1).assert_stderr_contains("--resume");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
    project.run_cli("launch --yes --resume").assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn launch_with_changed_prd_preserves_task_statuses() {
    let (project, fake) = create_initialized_project();
    project.write_file("prd.md", format!("{PRD}Coupons.\n"));
    project
        .run_cli("launch --cycles 1")
        .assert_success()
        .assert_stderr_contains("prd.md has changed");
    enqueue_tasks_reply(&fake, [build_task(4, &[])]);
    project.run_cli("launch --cycles 1 --yes").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:pending 4:pending");
}

#[cfg(unix)]
#[test]
fn interactive_launch_repeats_question_after_invalid_input() {
    for (input, statuses) in
        [("lots\n2\n\n", "1:done 2:done 3:pending"), ("\nno\n", "1:pending 2:pending 3:pending")]
    {
        let (project, _fake) = create_runnable_project("1:pending 2:pending 3:pending");
        let mut terminal = Terminal::start(&project.build_command(""), 120, 200);
        terminal.send_keys(input);
        let exit_code = terminal.wait_for_exit();
        let screen = terminal.get_raw_output();

        assert_eq!(exit_code, 0, "{screen}");
        assert!(screen.contains("How many tasks?") && screen.contains("[3]"), "{screen}");
        assert_eq!(screen.contains("is not an integer"), input.starts_with("lots"));
        assert_eq!(project.list_statuses(), statuses);
    }
}
