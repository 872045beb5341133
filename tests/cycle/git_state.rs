//! The agent's git commands lose no commit, and a task is committed on the run's branch.

use crate::commit::create_git_project;
use crate::*;
use test_support::fake::*;

const RUN: &str = "run --commit --cycles 1";
const KEEP_GOING: &str = "run --commit --keep-going --cycles 2";

/// Creates the branch `main` with the commits `Start` and `User work`, and the branch `upstream`,
/// which conflicts with it in `old.txt`.
fn create_diverged_project(tasks: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_git_project(tasks);
    project.run_git("checkout -qb upstream");
    project.write_file("old.txt", "upstream\n");
    project.run_git("commit -qam Upstream");
    project.run_git("checkout -q main");
    project.write_file("old.txt", "user\n");
    project.run_git("commit -qam 'User work'");
    (project, fake)
}

#[test]
fn head_is_returned_to_run_branch_and_base() {
    for command in [
        "git checkout -q upstream",
        "git checkout -q --detach",
        "git checkout -qb feature && git branch -qD main",
        "git reset -q --hard HEAD~1",
        "git reset -q --soft HEAD~1",
        "git reset -q HEAD~1",
        "echo new >new.txt && git add new.txt && git commit -q --amend -m Amended",
        "git bisect start && git checkout -q --detach HEAD~1",
    ] {
        let (project, fake) = create_diverged_project("1:pending");
        fake.script_next_turn(Implement, [run_shell(command), DefaultBehavior]);
        project.run_cli(RUN).assert_success().assert_stderr_contains("that has been repaired");
        let state = ["branch --show-current", "log --format=%s", "show HEAD:old.txt", "status -s"];
        assert_eq!(
            state.map(|query| project.run_git(query)),
            ["main", "Task 1: Title 1\nUser work\nStart", "user", ""],
            "{command}"
        );
        assert_eq!(project.run_git("log --format=%s upstream"), "Upstream\nStart");
    }
}

#[test]
fn agent_commits_on_new_branch_move_to_run_branch() {
    let (project, fake) = create_git_project("1:pending");
    let commit =
        run_shell("git checkout -qb feature && echo new >old.txt && git commit -qam Agent");
    fake.script_next_turn(Implement, [commit]);
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("log --format=%s main"), "Task 1: Title 1\nAgent\nStart");
}

#[test]
fn unfinished_operation_triggers_correction() {
    for (command, name) in [
        ("git rebase upstream", "rebase"),
        ("git merge upstream", "merge"),
        ("git cherry-pick upstream", "cherry-pick"),
        ("git format-patch -1 --stdout upstream | git am", "am"),
    ] {
        let (project, fake) = create_diverged_project("1:pending");
        fake.script_next_turn(Implement, [run_shell(format!("{command}; true")), DefaultBehavior])
            .script_next_turn(Correction, [run_shell(format!("git {name} --abort"))]);
        project.run_cli(&format!("{RUN} --corrections 1")).assert_success();
        assert!(fake.list_turns()[1].text.contains(&format!("`git {name} --abort`")), "{name}");
        assert_eq!(project.run_git("log --format=%s main"), "Task 1: Title 1\nUser work\nStart");
    }
}

#[test]
fn rollback_ends_operation_and_restores_branch() {
    for command in [
        "git rebase upstream",
        "git merge upstream",
        "git format-patch -1 --stdout upstream | git am",
        "git rebase -X theirs upstream && echo edited >old.txt",
        "git checkout -q upstream && git commit -q --allow-empty -m Agent",
    ] {
        let (project, fake) = create_diverged_project("1:pending 2:pending");
        fake.script_next_turn(Implement, [run_shell(format!("{command}; true")), DefaultBehavior]);
        project.run_cli(KEEP_GOING).assert_exit_code(2);
        assert_eq!(project.list_statuses(), "1:blocked 2:done", "{command}");
        let state = ["branch --show-current", "log --format=%s", "show HEAD:old.txt", "status -s"];
        assert_eq!(
            state.map(|query| project.run_git(query)),
            ["main", "Task 2: Title 2\nUser work\nStart", "user", ""],
            "{command}"
        );
    }
}

#[test]
fn rollback_reverts_agent_commit_below_user_commit() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    let barrier = fake.create_barrier();
    let commit = run_shell("touch broken && git add broken && git commit -qm Agent");
    fake.script_next_turn(Implement, [commit, barrier.to_step()]);
    std::thread::scope(|scope| {
        scope.spawn(|| project.run_cli(&format!("{KEEP_GOING} {CHECK}")).assert_exit_code(2));
        barrier.wait_for_agent();
        project.write_file("old.txt", "hotfix\n");
        project.run_git("commit -qm Hotfix old.txt");
        barrier.release();
    });
    assert_snapshot!(project.run_git("log --format=%s"), @"
    Task 2: Title 2
    Revert the unfinished work on task 1
    Hotfix
    Agent
    Start
    ");
    assert_eq!(project.read_file("old.txt"), "hotfix\n");
    assert_eq!(project.run_git("status --porcelain") + &project.run_git("ls-files broken"), "");
}

#[test]
fn unreachable_commits_get_refs_without_commit_flag() {
    let (project, fake) = create_diverged_project("1:pending");
    for text in ["first draft", "second draft"] {
        project.write_file("old.txt", text);
        project.run_git("stash -q");
    }
    let commits = project.run_git("rev-parse main upstream stash@{0} stash@{1}");
    let command = "git branch -qD upstream && git stash clear && git reset -q --hard HEAD~1";
    fake.script_next_turn(Implement, [run_shell(command), DefaultBehavior]);
    let output = project.run_cli("run --cycles 1").assert_success();
    output.assert_stderr_contains("refs/heads/upstream was deleted or rewritten");
    for commit in commits.lines() {
        assert_ne!(project.run_git(&format!("for-each-ref --contains {commit}")), "", "{commit}");
    }
}

#[test]
fn resume_accepts_branch_and_amend_by_user() {
    let (project, fake) = create_diverged_project("1:pending");
    fake.script_next_turn(Update, []);
    project.run_cli(RUN).assert_exit_code(2);
    project.run_git("checkout -qb night");
    project.run_git("commit -q --amend -m Reworded");
    project.run_cli("run --commit --resume").assert_success();
    assert_eq!(project.run_git("log --format=%s night"), "Task 1: Title 1\nReworded\nStart");
}

#[test]
fn resume_rejects_file_created_after_stop_until_staged() {
    let (project, fake) = create_git_project("1:pending");
    fake.script_next_turn(Update, []);
    project.run_cli(RUN).assert_exit_code(2);
    project.write_file("fixture.csv", "new");
    project.write_file("task-1.txt", "repaired");
    assert_snapshot!(run_rejected(&project, &fake, "--commit --resume"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --commit would include files created after the run stopped: fixture.csv
    next: stage them with `git add` if they belong to the task; otherwise ignore or remove them
    ");
    project.run_git("add fixture.csv");
    project.run_cli("run --commit --resume").assert_success();
    assert_eq!(project.run_git("show HEAD:fixture.csv HEAD:task-1.txt"), "newrepaired");
}

#[test]
fn preflight_rejects_unfinished_am_and_bisect() {
    let (project, fake) = create_diverged_project("1:pending");
    project.run_git("bisect start");
    let mut snapshot = run_rejected(&project, &fake, "--commit");
    project.run_git("bisect reset");
    let patch = project.run_git("format-patch -1 -o ../outside upstream");
    let mut apply = project.build_program_command("git", "am");
    assert!(!apply.arg(patch).output().unwrap().status.success());
    snapshot += &run_rejected(&project, &fake, "--commit");
    assert_snapshot!(snapshot, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: a bisect is in progress, and --commit would become part of it
    next: run `git bisect reset`
    exit code: 1
    --- stderr
    cyclopsctl: error: a `git am` session is in progress, and --commit would become part of it
    next: run `git am --continue` or `git am --abort`
    ");
}

#[test]
fn queue_is_committed_after_last_task_fails() {
    let (project, fake) = create_git_project("1:pending");
    fake.script_next_turn(Implement, [write_file("broken", "")]);
    project.run_cli(&format!("{KEEP_GOING} {CHECK}")).assert_exit_code(2);
    assert_eq!(project.run_git("log --format=%s"), "Task 1: Update the queue\nStart");
    assert!(project.run_git("show HEAD:.cyclopsctl/tasks/tasks.json").contains("blocked"));
    assert_eq!(project.run_git("status --porcelain"), "");
}
