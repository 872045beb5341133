//! A user's queue commands never fail an open cycle, and an agent's require authorization.

use insta::assert_snapshot;
use test_support::fake::{
    DefaultBehavior, FakeBridge, Implement, Prompt, Update, create_runnable_project, emit_text,
    run_shell,
};
use test_support::{CommandOutput, Project, QUEUE, build_tasks};

const TASKS: &str = "1:pending 2:pending 3:pending:2 4:pending 5:pending:4";

fn apply_all_edits(project: &Project) {
    project.write_file(".cyclopsctl/TODO.md", "- [x] Done long ago\n- [ ] Still open");
    for command in [
        "add Later --depends-on 1",
        "edit 1 --details Changed",
        "add-dep 4 --on 6",
        "remove-dep 3 --on 2",
        "set-status --id 6,3 --status deferred",
        "remove 4 --detach",
        "import .cyclopsctl/TODO.md",
        "add-tag other",
        "import .cyclopsctl/TODO.md --tag other",
    ] {
        project.run_tasks(command);
    }
}

/// Starts a run, and calls `action` while the agent is paused in task 1: before the implementation
/// if `prompt` is `Implement`, and otherwise after the update.
fn run_with_concurrent_action(
    project: &Project,
    fake: &FakeBridge,
    prompt: Prompt,
    cycles: u32,
    action: impl FnOnce(),
) -> CommandOutput {
    let barrier = fake.create_barrier();
    let steps = if prompt == Update {
        [DefaultBehavior, barrier.to_step()]
    } else {
        [barrier.to_step(), DefaultBehavior]
    };
    fake.script_task_turn(prompt, "1", steps);
    let run = project.spawn_cli(&format!("run --cycles {cycles}"));
    barrier.wait_for_agent();
    action();
    barrier.release();
    run.wait_for_exit()
}

fn create_project_with_failed_update() -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project(TASKS);
    fake.script_task_turn(Update, "1", [emit_text("All done!")]);
    project.run_cli("run --cycles 1").assert_exit_code(2);
    (project, fake)
}

#[test]
fn user_edits_persist_in_both_phases() {
    for prompt in [Implement, Update] {
        let (project, fake) = create_runnable_project(TASKS);
        run_with_concurrent_action(&project, &fake, prompt, 2, || apply_all_edits(&project))
            .assert_success();
        let expected = "1:done 2:done 3:deferred 5:pending 6:deferred 7:done 8:pending";
        assert_eq!(project.list_statuses(), expected);
        let mut files =
            project.read_all_files().into_iter().filter(|(path, _)| path.ends_with(".jsonl"));
        let is_recorded = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("removed task 4");
        assert!(files.any(|(_, journal)| is_recorded(&journal)));
    }
}

#[test]
fn user_edits_before_recovery_pass_verification() {
    for flag in ["--resume", "--restart"] {
        let (project, _fake) = create_project_with_failed_update();
        apply_all_edits(&project);
        project.run_cli(&format!("run --cycles 1 {flag}")).assert_success();
        assert!(project.list_statuses().starts_with("1:done 2:pending 3:deferred"));
    }
}

#[test]
fn user_edit_of_next_task_passes_verification() {
    for command in ["add-dep 2 --on 3", "set-status --id 2 --status cancelled"] {
        let (project, fake) = create_runnable_project("1:pending 2:pending 3:pending");
        run_with_concurrent_action(&project, &fake, Update, 1, || drop(project.run_tasks(command)))
            .assert_success();
        assert!(project.list_statuses().starts_with("1:done"), "{command}");
    }
}

#[test]
fn remove_rejects_task_of_open_cycle() {
    let (project, _fake) = create_project_with_failed_update();
    assert_snapshot!(project.run_rejected_tasks("remove 1"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: task 1 cannot be removed, because its cycle is not verified yet
    next: cancel it with `cyclopsctl tasks set-status --id 1 --status cancelled`
    ");
}

#[test]
fn user_edit_does_not_authorize_direct_file_edit() {
    for (edited, violation) in [
        (
            "1:pending 2:pending 3:pending 4:pending 5:pending:4",
            "task 3 of tag master has modified",
        ),
        ("1:pending 2:pending 3:pending:2 4:pending", "task 5 of tag master was removed"),
    ] {
        let (project, fake) = create_runnable_project(TASKS);
        let output = run_with_concurrent_action(&project, &fake, Implement, 1, || {
            project
                .write_json(QUEUE, &serde_json::json!({"master": {"tasks": build_tasks(edited)}}));
            project.run_tasks("add-dep 3 --on 4");
            assert_eq!(project.run_tasks_json("add New")["id"], "6");
        });
        output.assert_exit_code(2).assert_stdout_contains(violation);
    }
}

#[test]
fn restart_accepts_status_change_of_manually_added_task() {
    let (project, _fake) = create_project_with_failed_update();
    let mut queue = project.read_json(QUEUE);
    queue["master"]["tasks"].as_array_mut().unwrap().extend(build_tasks("6:pending"));
    project.write_json(QUEUE, &queue);
    project.run_tasks("set-status --id 6 --status done");
    project.run_cli("run --cycles 1 --restart").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending 4:pending 5:pending 6:done");
}

#[test]
fn run_on_other_tag_preserves_open_cycle() {
    let (project, _fake) = create_project_with_failed_update();
    project.run_tasks("add-tag hotfix");
    project.run_tasks("add Urgent --tag hotfix");
    project.run_cli("run --cycles 1 --tag hotfix").assert_success();
    project.run_cli("run --cycles 1 --restart").assert_success();
    assert!(project.list_statuses().starts_with("1:done"));
}

#[cfg(unix)]
#[test]
fn agent_may_only_add_tasks_and_update_own_subtasks() {
    let (project, fake) = create_runnable_project("1:pending 2:pending:1");
    let mut queue = project.read_json(QUEUE);
    for task in queue["master"]["tasks"].as_array_mut().unwrap() {
        task["subtasks"] = serde_json::json!([{"id": 1}, {"id": 2}]);
    }
    queue["other"] = queue["master"].clone();
    project.write_json(QUEUE, &queue);
    project.write_file("TODO.md", "- [x] Never built");
    let calls = [
        ("add Follow-up --depends-on 1", 0),
        ("set-status --id 1.1,1.2 --status done", 0),
        ("set-status --id 1.1,1 --status done", 1),
        ("set-status --id 2.1 --status done", 1),
        ("set-status --id 1.1 --status done --tag other", 1),
        ("add Elsewhere --tag other", 1),
        ("edit 1 --test-strategy None", 1),
        ("remove 2", 1),
        ("add-dep 3 --on 2", 1),
        ("remove-dep 2 --on 1", 1),
        ("import TODO.md", 1),
        ("add-tag mine", 1),
        ("use-tag other", 1),
    ];
    let steps = calls.iter().map(|(call, _)| run_shell(format!("cyclopsctl tasks {call}")));
    fake.script_task_turn(Implement, "1", steps.chain([DefaultBehavior]).collect::<Vec<_>>());
    project.run_cli("run --cycles 1").assert_success();

    let output = fake.list_shell_calls();
    for (index, (call, code)) in calls.into_iter().enumerate() {
        assert_eq!(output[index].code, Some(code), "{call}: {}", output[index].output);
    }
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
    assert_eq!(project.run_tasks_json("show 1.2")["task"]["status"], "done");
    assert_eq!(project.read_json(QUEUE)["other"], queue["other"]);
}
