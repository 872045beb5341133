use std::fs;
use std::os::unix::fs::PermissionsExt;

use test_support::fake::*;

use crate::*;

#[test]
fn resume_continues_every_open_cycle_after_sigkill() {
    let (project, fake) = create_project("1:pending 2:pending 3:pending");
    let barriers = ["1", "2", "3"].map(|task| {
        let barrier = fake.create_barrier();
        fake.script_task_turn(Update, task, [EmitText("Starting.".into()), barrier.to_step()]);
        barrier
    });
    let run = project.spawn_cli("run --cycles 3 --jobs 3");
    barriers.iter().for_each(Barrier::wait_for_agent);
    run.kill();

    project.run_cli("run --cycles 3").assert_exit_code(1).assert_stderr_contains("--resume");
    project.run_cli("prune --older-than 0s").assert_success();
    project.run_cli("run --resume --jobs 3").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    assert_eq!(fake.list_turns().iter().filter(|turn| turn.prompt == Implement).count(), 3);
    assert_eq!(list_commits(&project).len(), 3);
    assert_nothing_remains(&project);
}

/// Runs one cycle, and kills it when the update of `main` reaches `transaction_state`.
fn kill_during_merge(project: &Project, transaction_state: &str) {
    let hook = project.root.join(".git/hooks/reference-transaction");
    let script = format!(
        "#!/bin/sh\ngrep -q refs/heads/main && test $1 = {transaction_state} || exit 0\nrm \"$0\"\n\
         kill -9 $(sed 's/.*\"pid\":\\([0-9]*\\).*/\\1/' .cyclopsctl/locks/run.json)\nexit 1\n"
    );
    fs::write(&hook, script).unwrap();
    fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(project.run_cli("run --cycles 1 --worktree").code, None);
    assert_eq!(project.list_statuses(), "1:pending");
    test_support::wait_until("git has exited", || !project.root.join(".git/HEAD.lock").exists());
}

#[test]
fn resume_merges_over_partly_written_files_and_preserves_user_changes() {
    let commit = "echo user >user.txt && git add user.txt && git commit -qm User user.txt";
    let truncate = "git reset -q && : >new/file.txt && rm shared.txt";
    let cases = [
        (commit.into(), 0),
        (truncate.into(), 0),
        (format!("{truncate} && {commit}"), 0),
        (format!("echo draft >>new/file.txt && {commit}"), 3),
    ];
    for (script, exit_code) in cases {
        let (project, fake) = create_project("1:pending");
        project.write_file("new", "This file becomes a directory.");
        project.commit_all();
        let edit = "rm new; mkdir new; echo added >new/file.txt; echo changed >shared.txt";
        fake.script_task_turn(Implement, "1", [run_shell(edit)]);
        kill_during_merge(&project, "prepared");
        let mut shell = project.build_program_command("sh", "-c");
        assert!(shell.arg(&script).status().unwrap().success());

        project.run_cli("run --resume --worktree").assert_exit_code(exit_code);
        if exit_code == 0 {
            assert_eq!(project.run_git("show main:new/file.txt main:shared.txt"), "added\nchanged");
            assert_nothing_remains(&project);
        } else {
            assert_eq!(project.read_file("new/file.txt"), "added\ndraft\n");
        }
        assert_eq!(project.root.join("user.txt").exists(), script.contains(commit));
    }
}

#[test]
fn sigkill_while_the_branch_moves_merges_the_task_exactly_once() {
    for transaction_state in ["prepared", "committed"] {
        let (project, fake) = create_project("1:pending");
        kill_during_merge(&project, transaction_state);

        project.run_cli("run --resume --worktree").assert_success();
        assert_eq!((project.list_statuses(), fake.list_turns().len()), ("1:done".into(), 2));
        assert_eq!(project.run_git("log --format=%s main -- task-1.txt"), "Task 1: Title 1");
        assert_nothing_remains(&project);
    }
}

#[test]
fn accept_saves_unverified_work_without_merging_it() {
    let (project, fake) = create_project("1:pending");
    fake.script_task_turn(Implement, "1", [write_file("broken", "work")]);
    project.run_cli("run --cycles 1 --worktree").assert_exit_code(2);
    let output = project.run_cli("run --accept --format json").assert_success();

    let branch = output.parse_json()["cycles"][0]["branch"].clone();
    assert_eq!(project.run_git(&format!("show {}:broken", branch.as_str().unwrap())), "work");
    assert_eq!(
        (project.list_statuses(), project.run_git("ls-files broken")),
        ("1:pending".into(), "".into())
    );
}

#[test]
fn deleted_and_pruned_worktrees_are_created_again() {
    let (project, _fake) = create_project("1:pending 2:pending 3:pending");
    project.run_cli("run --cycles 1 --worktree").assert_success();
    fs::remove_dir_all(project.home_directory.join(".local/share/cyclopsctl")).unwrap();
    project.run_cli("run --cycles 1 --worktree").assert_success();
    project
        .run_cli("prune --older-than 30d")
        .assert_success()
        .assert_stdout_contains("2 worktrees");
    assert_eq!(project.run_git("worktree list").lines().count(), 1);
    project.run_cli("run --cycles 1 --worktree").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
}

#[test]
fn git_clean_in_a_worktree_does_not_fail_the_cycle() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_every_turn(Implement, [run_shell("git clean -fdxq"), DefaultBehavior]);
    project.run_cli("run --cycles 2 --worktree").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done");
    assert_nothing_remains(&project);
}

#[test]
fn worktree_deleted_during_a_turn_blocks_no_task() {
    let (project, fake) = create_project("1:pending 2:pending:1");
    fake.script_task_turn(Implement, "2", [run_shell("rm -rf \"$PWD\"")]);
    project.run_cli("run --cycles 2 --worktree --keep-going").assert_exit_code(2);
    assert_eq!(project.list_statuses(), "1:done 2:pending");

    project.run_cli("run --resume --cycles 1 --worktree").assert_success();
    assert_eq!(list_commits(&project), ["Task 1: Title 1", "Task 2: Title 2"]);
}
