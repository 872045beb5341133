use test_support::CommandOutput;
use test_support::fake::*;

use crate::*;

/// Calls `act` while the agent of task 1 is working, which then runs `script`.
fn run_with_user_action(
    project: &Project,
    fake: &FakeBridge,
    script: &str,
    act: impl FnOnce(),
) -> CommandOutput {
    let barrier = fake.create_barrier();
    fake.script_task_turn(Implement, "1", [barrier.to_step(), run_shell(script)]);
    let run = project.spawn_cli("run --cycles 1 --worktree");
    barrier.wait_for_agent();
    act();
    barrier.release();
    run.wait_for_exit()
}

#[test]
fn user_commits_become_the_base_and_drafts_are_preserved() {
    let (project, fake) = create_project("1:pending");
    project.write_file("shared.txt", "uncommitted\n");
    let output = run_with_user_action(&project, &fake, "touch new.txt", || {
        project.write_file("hotfix.txt", "fix");
        project.run_git("add hotfix.txt");
        project.run_git("commit -qm Hotfix");
        project.write_file("staged.txt", "staged");
        project.run_git("add staged.txt");
    });

    output.assert_success().assert_stderr_contains("files changed in your checkout");
    assert_eq!(list_commits(&project), ["Hotfix", "Task 1: Title 1"]);
    assert_eq!(project.run_git("status --short"), "M shared.txt\nA  staged.txt");
    assert_eq!(project.read_file("new.txt"), "");
}

#[test]
fn result_waits_on_a_branch_until_the_checkout_can_take_it() {
    for (obstruct, clear) in [
        ("echo mine >shared.txt", "git checkout -q shared.txt"),
        ("echo mine >new.txt", "rm new.txt"),
        ("echo new.txt >.gitignore; echo mine >new.txt", "rm new.txt .gitignore"),
        ("git checkout -qb other", "git checkout -q main; git branch -qD other"),
    ] {
        let (project, fake) = create_project("1:pending");
        let run_script = |script| {
            assert!(
                project.build_program_command("sh", "-c").arg(script).status().unwrap().success()
            )
        };
        let barrier = fake.create_barrier();
        fake.script_task_turn(Implement, "1", [run_shell("echo task | tee shared.txt >new.txt")]);
        fake.script_task_turn(Update, "1", [barrier.to_step(), DefaultBehavior]);
        let run = project.spawn_cli("run --cycles 1 --worktree");
        barrier.wait_for_agent();
        run_script(obstruct);
        let status = project.run_git("status --short --ignored shared.txt new.txt");
        barrier.release();
        run.wait_for_exit().assert_exit_code(3).assert_stdout_contains("cyclopsctl-waiting-");
        assert_eq!(project.list_statuses(), "1:pending", "{obstruct}");
        assert_eq!(project.run_git("status --short --ignored shared.txt new.txt"), status);

        run_script(clear);
        let turn_count = fake.list_turns().len();
        project.run_cli("run --resume").assert_success();
        assert_eq!(
            (project.read_file("new.txt"), fake.list_turns().len()),
            ("task\n".into(), turn_count)
        );
        assert_eq!(list_commits(&project), ["Task 1: Title 1"]);
        assert_nothing_remains(&project);
    }
}

#[test]
fn task_cancelled_in_the_checkout_is_not_merged() {
    let (project, fake) = create_project("1:pending");
    run_with_user_action(&project, &fake, "touch new.txt", || {
        project.run_cli("tasks set-status --id 1 --status cancelled").assert_success();
    });

    assert_eq!(project.list_statuses(), "1:cancelled");
    assert_eq!(project.run_git("ls-files new.txt"), "");
    project
        .run_cli("run --cycles 1 --worktree")
        .assert_success()
        .assert_stdout_contains("the queue is finished");
}

#[test]
fn agent_that_writes_into_the_checkout_gets_a_correction() {
    let (project, fake) = create_project("1:pending");
    let path = project.root.join("escaped.txt");
    fake.script_task_turn(
        Implement,
        "1",
        [run_shell(format!("touch new.txt '{}'", path.display()))],
    );
    fake.script_task_turn(Correction, "1", [run_shell(format!("mv '{}' .", path.display()))]);
    project
        .run_cli("run --cycles 1 --worktree")
        .assert_success()
        .assert_stderr_contains("outside its worktree");

    assert_eq!(project.run_git("ls-files escaped.txt"), "escaped.txt");
    assert_nothing_remains(&project);
}

#[test]
fn agent_is_told_not_to_stash_and_a_dropped_stash_entry_is_recovered() {
    let (project, fake) = create_project("1:pending");
    project.write_file("shared.txt", "stashed\n");
    project.run_git("stash -q");
    fake.script_task_turn(Implement, "1", [run_shell("git stash clear"), DefaultBehavior]);
    project.run_cli("run --cycles 1 --jobs 2").assert_success();

    assert!(fake.list_turns()[0].text.contains("Do not use `git stash`"));
    let recovered = project.run_git("for-each-ref --format=%(refname) refs/cyclopsctl/recovered");
    assert_eq!(project.run_git(&format!("show {recovered}:shared.txt")), "stashed");
}

#[test]
fn git_clean_in_the_checkout_during_a_run_loses_no_record() {
    let (project, fake) = create_project("1:pending");
    run_with_user_action(&project, &fake, "touch new.txt", || drop(project.run_git("clean -fdxq")))
        .assert_success();
    assert_eq!(list_commits(&project), ["Task 1: Title 1"]);
    project.run_cli("diff 1 --stat").assert_success().assert_stdout_contains("new.txt");
}
