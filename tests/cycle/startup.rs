//! Run startup: the lock, the handover sync, the first prompt and `--dry-run`.

use std::fs;

use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE};

const FIRST_PROMPT: &str = "prompts/setup-ai-workflow.md";

#[test]
fn second_run_reports_pid_of_lock_holder() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    fake.script_next_turn(Implement, [barrier.to_step(), DefaultBehavior]);
    let first = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    let mut snapshot = String::new();
    for command in ["run --cycles 1", "run --resume", "run --cycles 1 --dry-run", "handover sync"] {
        let output = project.run_cli(command).assert_exit_code(1);
        snapshot += &output.assert_stderr_contains(&first.pid().to_string()).to_string();
    }
    assert_snapshot!(snapshot, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: another run is active in this project: process [PID], run [RUN_ID]
    next: wait for it to finish, or run `cyclopsctl stop`
    exit code: 1
    --- stderr
    cyclopsctl: error: another run is active in this project: process [PID], run [RUN_ID]
    next: wait for it to finish, or run `cyclopsctl stop`
    exit code: 1
    --- stderr
    cyclopsctl: error: another run is active in this project: process [PID], run [RUN_ID]
    next: wait for it to finish, or run `cyclopsctl stop`
    exit code: 1
    --- stderr
    cyclopsctl: error: another run is active in this project: process [PID], run [RUN_ID]
    next: wait for it to finish, or run `cyclopsctl stop`
    ");
    barrier.release();
    first.wait_for_exit().assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn concurrent_runs_execute_task_once() {
    let (project, fake) = create_runnable_project("1:pending");
    let runs = [(); 4].map(|()| project.spawn_cli("run --cycles 1"));
    for output in runs.map(|run| run.wait_for_exit()) {
        assert!(
            output.code == Some(0) || output.stderr.contains("another run is active"),
            "{output:?}"
        );
    }
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn task_id_flag_selects_first_task() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    write_scores(&project, &[1, 1, 9]);
    let old = project.read_file(HANDOVER);
    let output = project.run_cli("run --cycles 2 --task-id 3 --format json").assert_success();

    assert_eq!(format_outcomes(&output), "3:done 1:done");
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:done");
    let text = &fake.list_turns()[0].text;
    assert!(text.contains("Details 3") && text.contains("Test strategy 3"), "{text}");
    assert_eq!(list_turn_models(&fake)[0], "claude-opus-4-8");
    assert_eq!(read_backups(&project, HANDOVER)[0], old);
}

#[test]
fn stale_handover_is_synced_unless_strict() {
    let mut snapshot = String::new();
    for (handover, flags) in [
        ("# Task ID: 0", ""),
        ("# Task ID: 2", "--task-id 1"),
        ("# Task ID: 2", "--task-source sequential"),
        ("# Task ID: 2\n# Tag: other", ""),
    ] {
        let (project, fake) = create_runnable_project("1:pending 2:pending");
        project.write_file(HANDOVER, handover);
        let strict = format!("{flags} --strict-handover");
        snapshot += &run_rejected(&project, &fake, &strict);
        project
            .run_cli(&format!("run --cycles 1 {flags}"))
            .assert_success()
            .assert_stderr_contains(".cyclopsctl/kept/");
        assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
        assert_eq!(read_backups(&project, HANDOVER)[0], handover);
    }
    assert_snapshot!(snapshot, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the handover names no task, but task 1 is ready, and --strict-handover forbids rewriting current-handover-prompt.md
    next: run without --strict-handover, or write the handover first
    exit code: 1
    --- stderr
    cyclopsctl: error: the handover is for task 2, not 1, and --strict-handover forbids rewriting current-handover-prompt.md
    next: run without --strict-handover, or write the handover first
    exit code: 1
    --- stderr
    cyclopsctl: error: the handover is for task 2, not 1, and --strict-handover forbids rewriting current-handover-prompt.md
    next: run without --strict-handover, or write the handover first
    exit code: 1
    --- stderr
    cyclopsctl: error: the handover is for tag other, not master, and --strict-handover forbids rewriting current-handover-prompt.md
    next: run without --strict-handover, or write the handover first
    ");
}

#[test]
fn custom_handover_for_ready_task_is_sent_verbatim() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file(HANDOVER, "# Task ID: 2\n\nUse the blue one.");
    project.run_cli("run --cycles 1").assert_success();
    assert!(fake.list_turns()[0].text.starts_with("# Task ID: 2\n\nUse the blue one.\n"));
    assert_eq!(project.list_statuses(), "1:pending 2:done");
}

#[test]
fn first_prompt_runs_once_without_counting_as_cycle() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fs::remove_file(project.root.join(HANDOVER)).unwrap();
    assert_snapshot!(run_rejected(&project, &fake, ""), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: there is no handover yet, and the first prompt, prompts/setup-ai-workflow.md, does not exist
    next: run `cyclopsctl handover sync`, which writes the handover and costs nothing
    ");
    project.write_file(FIRST_PROMPT, "Set the project up.");
    fake.script_next_turn(Other, [call_cli("handover sync")]);
    project.run_cli("run --cycles 1").assert_success();
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Other Implement:1 Update:1 Implement:2 Update:2");
    assert_eq!(count_agents(&fake), 3);
}

#[test]
fn first_prompt_is_skipped_in_started_project() {
    let (project, fake) = create_runnable_project("1:done 2:pending");
    project.write_file(FIRST_PROMPT, "Set the project up.");
    project.write_file(HANDOVER, "# Task ID: 0");
    project.run_cli("run --cycles 1").assert_success();
    assert_eq!(fake.format_turn_sequence(), "Implement:2 Update:2");
}

#[test]
fn first_prompt_fails_on_invalid_handover_or_modified_queue() {
    let mut snapshot = String::new();
    for step in [
        write_file(HANDOVER, "# Task ID: 7"),
        delete_file(HANDOVER),
        write_file(QUEUE, r#"{"tasks": []}"#),
    ] {
        let (project, fake) = create_runnable_project("1:pending");
        let queue = project.read_file(QUEUE);
        project.write_file(FIRST_PROMPT, "Set the project up.");
        fake.script_next_turn(Other, [step]);
        snapshot += &format_stop(&project.run_cli("run --cycles 1 --fresh").assert_exit_code(2));
        assert_eq!(
            (fake.format_turn_sequence(), read_backups(&project, "tasks.json")),
            ("Other".into(), vec![queue])
        );
    }
    assert_snapshot!(snapshot, @"
    exit code: 2
    --- stdout
    Failed: after the first prompt, the handover names a task that is not ready: tag master has no task 7
    Next: cyclopsctl handover sync
    exit code: 2
    --- stdout
    Failed: after the first prompt, the handover does not exist
    Next: cyclopsctl handover sync
    exit code: 2
    --- stdout
    Failed: after the first prompt, task 1 of tag master was removed; the earlier queue is in .cyclopsctl/kept
    Next: cyclopsctl handover sync
    ");
}

#[test]
fn dry_run_plans_cycles_without_side_effects() {
    let (mut project, fake) =
        create_runnable_project("1:pending:2 2:pending 3:pending:1 4:pending:99");
    write_scores(&project, &[9, 3]);
    project.write_file(
        CONFIG,
        "check = 'echo >ran'\non_finish = 'echo >ran'\ncycle_log = 'log.jsonl'",
    );
    project.environment.remove("CURSOR_API_KEY");
    let files = project.read_all_files();

    let plan =
        project.run_cli("run --cycles 9 --dry-run --format json").assert_success().parse_json();
    let row = |cycle: &Value| {
        format!("{} {}", cycle["task"], cycle["model"].as_str().unwrap()).replace('"', "")
    };
    let rows: Vec<_> = plan["cycles"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows.len(), 3, "{rows:?}");
    for (row, start) in rows.iter().zip(["2 composer-2.5", "1 opus", "3 composer-2.5"]) {
        assert!(row.starts_with(start), "{rows:?}");
    }
    project
        .run_cli("run --cycles 9 --dry-run --task-id 2")
        .assert_success()
        .assert_stderr_contains("no task would then be");
    assert!(project.read_all_files() == files && fake.read_log().is_empty());
}

#[test]
fn dry_run_preserves_unverified_cycle() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Update, []);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    assert_recovery_required(run_rejected(&project, &fake, "--dry-run"));
    let files = project.read_all_files();
    for flag in ["--resume", "--restart", "--accept"] {
        project.run_cli(&format!("run --dry-run {flag}")).assert_success();
    }
    assert!(project.read_all_files() == files);
}

#[cfg(unix)]
#[test]
fn run_reports_lock_acquired_during_bridge_startup() {
    use std::os::unix::fs::PermissionsExt;

    let (project, fake) = create_runnable_project("1:pending");
    let (bridge, real) = (project.home_directory.join("slow"), env!("CARGO_BIN_EXE_fake-bridge"));
    let wait = r#": >"$0.started"; until test -e "$0.go"; do sleep 0.05; done"#;
    project.write_file("../outside/slow", format!("#!/bin/sh\n{wait}\nexec '{real}' \"$@\"\n"));
    std::fs::set_permissions(&bridge, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = project.build_command("run --cycles 1");
    command.env("CURSOR_SDK_BRIDGE_BIN", &bridge);
    let slow = test_support::BackgroundProcess::start(command);
    test_support::wait_until("its bridge starts", || bridge.with_extension("started").exists());

    let barrier = fake.create_barrier();
    fake.script_next_turn(Implement, [barrier.to_step(), DefaultBehavior]);
    let quick = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    project.write_file("../outside/slow.go", "");
    slow.wait_for_exit()
        .assert_exit_code(1)
        .assert_stderr_contains(&quick.pid().to_string())
        .assert_output_lacks("--accept");
    barrier.release();
    quick.wait_for_exit().assert_success();
}
