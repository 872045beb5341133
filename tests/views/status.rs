use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::{find_latest_journal, normalize_output};
use test_support::fake::*;
use test_support::{Project, QUEUE, build_tasks};

fn get_status(project: &Project) -> Value {
    project.run_cli("status --format json").assert_success().parse_json()
}

fn run_suggested_command(project: &Project) -> test_support::CommandOutput {
    project
        .run_cli(get_status(project)["next"].as_str().unwrap().strip_prefix("cyclopsctl ").unwrap())
}

#[test]
fn status_without_runs_shows_queue_and_writes_no_files() {
    let project = Project::with_tasks("1:done 2:pending 3:blocked 4:cancelled");
    let before = project.read_all_files();
    assert_snapshot!(project.run_cli("status").assert_success().stdout, @"
    Run    none yet
    Queue  ████░░░░░░░░ 1 of 3 done · 1 blocked · tag master
    Next   cyclopsctl run --cycles 1
    ");
    assert_eq!(project.read_all_files(), before);
}

#[test]
fn status_without_queue_fails() {
    assert_snapshot!(Project::new_empty().run_cli("status"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: there is no task queue at [ROOT]/.cyclopsctl/tasks/tasks.json
    next: run `cyclopsctl init` in the project directory, or pass `--project-root`
    ");
}

#[test]
fn status_distinguishes_running_from_crashed_by_lock() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "2", [emit_text("Working."), barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 3 --corrections 2");
    barrier.wait_for_agent();
    let running = &get_status(&project)["run"];
    assert_eq!(
        [&running["state"], &running["pid"], &running["cycle"]["task"], &running["phase"]],
        [&json!("running"), &json!(run.pid()), &json!("2"), &json!("implement")]
    );
    project
        .run_cli("report")
        .assert_stdout_contains("\trunning\t")
        .assert_stdout_contains("1 done (1 unchecked) in");

    run.kill();
    let crashed = normalize_output(&project.run_cli("status").assert_success().stdout);
    // The first agent's cost is read asynchronously, so it may be missing.
    assert_snapshot!(crashed.replace(" · $0.10", ""), @"
    Run    crashed after yyyy-mm-dd hh:mm  (RUN)
    Reason the process exited without recording a reason
    Cycle  2 of 3 · unverified · composer-2.5
    Task   2: Title 2
    Phase  implement
    Used   2.0k tokens
    Queue  ████░░░░░░░░ 1 of 3 done · tag master
    Next   cyclopsctl run --resume --cycles 2 --corrections 2
    ");
    run_suggested_command(&project).assert_success();
    assert_eq!(get_status(&project)["run"]["state"], "finished");
    run_suggested_command(&project).assert_success().assert_stdout_contains("2 done");
}

#[test]
fn status_shows_stop_reason_and_next_command() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
    project.run_cli("run --cycles 3 --max-tokens 1").assert_exit_code(3);
    project
        .run_cli("status")
        .assert_stdout_contains("stopped at")
        .assert_stdout_contains("token budget is exhausted")
        .assert_stdout_contains("$0.10");

    fake.script_task_turn(Update, "2", [emit_text("All done!")]);
    project.run_cli("run --cycles 2").assert_exit_code(2);
    project
        .run_cli("status")
        .assert_success()
        .assert_stdout_contains("failed at")
        .assert_stdout_contains("task 2 failed")
        .assert_stdout_contains("unverified");
    run_suggested_command(&project).assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
}

#[test]
fn next_command_reflects_current_queue() {
    let (project, _fake) = create_runnable_project("1:pending");
    project.run_cli("run --cycles 1").assert_success();
    for (task_spec, next) in [
        ("1:done", "cyclopsctl report"),
        ("1:done 2:pending 3:pending", "cyclopsctl run --cycles 2"),
        ("1:done 2:blocked", "cyclopsctl tasks show 2"),
    ] {
        project.write_json(QUEUE, &json!({"master": {"tasks": build_tasks(task_spec)}}));
        assert_eq!(get_status(&project)["next"], next);
    }
    project.write_file(QUEUE, "{");
    project
        .run_cli("status")
        .assert_success()
        .assert_stdout_contains("finished at")
        .assert_stderr_contains("is not a valid queue");
}

#[test]
fn status_suggests_resume_after_run_on_other_tag() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_json(
        QUEUE,
        &json!({"master": {"tasks": build_tasks("1:pending")}, "docs": {"tasks": build_tasks("7:pending")}}),
    );
    fake.script_task_turn(Implement, "1", [emit_text("Which one?")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    project.run_cli("run --cycles 1 --tag docs").assert_success();
    assert_eq!(get_status(&project)["next"], "cyclopsctl run --resume");
    project
        .run_cli("status --tag docs")
        .assert_stdout_contains("1 of 1 done · tag docs")
        .assert_stdout_contains("cyclopsctl report\n");
}

#[test]
fn piped_status_watch_prints_each_phase_until_run_ends() {
    let (project, fake) = create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [barrier.to_step(), DefaultBehavior]);
    let _run = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    let watch = project.spawn_cli("status --watch");
    watch.wait_for_output("implement, for");
    barrier.release();
    watch
        .wait_for_exit()
        .assert_success()
        .assert_stdout_contains("finished at")
        .assert_output_lacks("\x1b");
}

#[test]
fn truncated_journal_is_reported_as_crashed() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    project.run_cli("run --cycles 2 --check 'exit 0'").assert_success();
    let (path, original) =
        (find_latest_journal(&project), project.read_file(&find_latest_journal(&project)));
    for length in (0..original.len()).step_by(original.len() / 12).chain([original.len() - 1]) {
        project.write_file(&path, &original.as_bytes()[..length]);
        assert_eq!(get_status(&project)["run"]["state"], "crashed", "truncated to {length}");
        let report = project
            .run_cli("report --format json")
            .assert_success()
            .assert_output_lacks("warning")
            .parse_json();
        let started = original[..length]
            .split_inclusive('\n')
            .filter(|line| line.contains("cycle_started") && line.ends_with('\n'));
        assert_eq!(
            report["runs"][0]["cycles"].as_array().unwrap().len(),
            started.count(),
            "truncated to {length}"
        );
        project.run_cli("logs --follow").assert_success().assert_stderr_contains("the run crashed");
    }
}
