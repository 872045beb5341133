//! `--keep-going`, which saves a failed task's changes to a branch and rolls back the working tree.

use crate::commit::{
    add_hook, create_git_project, create_subdirectory_project, create_submodule_project,
};
use crate::no_change_and_blocked::block_task;
use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE};

fn run_with_keep_going(project: &Project) -> CommandOutput {
    project.run_cli(&format!(
        "run --cycles 9 --commit --keep-going {CHECK} {NO_BACKOFF} --format json"
    ))
}

/// Returns the contents of `path` on the branch saved for the first cycle.
fn read_from_saved_branch(project: &Project, output: &CommandOutput, path: &str) -> String {
    let branch = output.parse_json()["cycles"][0]["branch"].clone();
    project.run_git(&format!("show '{}:./{path}'", branch.as_str().unwrap()))
}

#[test]
fn failed_task_is_saved_to_branch_and_rolled_back() {
    let (project, fake) = create_git_project("1:pending 2:pending:1 3:pending");
    project.run_git("checkout -qb cyclopsctl");
    let own_commit = run_shell("echo mine >mine.txt && git add mine.txt && git commit -qm Mine");
    fake.script_next_turn(
        Implement,
        [own_commit, write_file("old.txt", "edited"), write_file("broken", "half")],
    );
    let output = run_with_keep_going(&project).assert_exit_code(2);

    assert_eq!(format_outcomes(&output), "1:failed 3:done");
    assert_eq!(project.list_statuses(), "1:blocked 2:pending 3:done");
    project
        .run_cli("tasks show 1")
        .assert_stdout_contains("test ! -e broken")
        .assert_stdout_contains(output.parse_json()["cycles"][0]["branch"].as_str().unwrap());
    let work = ["mine.txt", "old.txt", "broken"]
        .map(|path| read_from_saved_branch(&project, &output, path));
    assert_eq!(work, ["mine", "edited", "half"]);
    assert_eq!(project.run_git("log --format=%s"), "Task 3: Title 3\nStart");
    assert_eq!(
        project.run_git("diff --name-only main"),
        format!("{QUEUE}\n{HANDOVER}\ntask-3.txt")
    );
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_eq!(output.parse_json()["last_actions"], json!([]));
}

#[test]
fn rollback_restores_managed_files() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    project.write_file(CONTEXT, "A fact.");
    let advance = call_cli("handover advance 1 --notes 'The cart exists.'");
    fake.script_next_turn(
        Update,
        [advance, write_file(CONTEXT, "A fact. The cart exists."), write_file(QUEUE, "{")],
    );
    assert_eq!(
        format_outcomes(&run_with_keep_going(&project).assert_exit_code(2)),
        "1:failed 2:done"
    );
    assert_eq!(project.list_statuses(), "1:blocked 2:done");
    assert!(!fake.list_turns()[2].text.contains("The cart exists."));
    assert_eq!(read_backups(&project, "tasks.json"), ["{"]);
}

#[test]
fn rollback_preserves_ignored_files_after_gitignore_change() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file(".gitignore", ".env\ndata/\n.cyclopsctl/\n");
    project.commit_all();
    project.write_file(".env", "SECRET=1");
    project.write_file("data/customers.db", "precious");
    let ignore = write_file(".gitignore", "node_modules/\n");
    fake.script_next_turn(
        Implement,
        [ignore, write_file("node_modules/left.js", ""), write_file("broken", "")],
    );
    assert_eq!(
        format_outcomes(&run_with_keep_going(&project).assert_exit_code(2)),
        "1:failed 2:done"
    );

    assert_eq!(
        [".env", "data/customers.db"].map(|path| project.read_file(path)),
        ["SECRET=1", "precious"]
    );
    assert_eq!(project.run_git("log --all --format=%s -- .env node_modules data .cyclopsctl"), "");
}

#[test]
fn blocked_task_is_saved_to_branch() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [write_file("broken", "half"), block_task()]);
    let output = run_with_keep_going(&project).assert_exit_code(3);
    assert_eq!(
        (&*format_outcomes(&output), &*read_from_saved_branch(&project, &output, "broken")),
        ("1:blocked 2:done", "half")
    );
}

#[test]
fn changes_rejected_by_hook_are_saved_to_branch() {
    let (project, _fake) = create_git_project("1:pending 2:pending");
    add_hook(&project, "test ! -e task-1.txt");
    let output = run_with_keep_going(&project).assert_exit_code(2);
    assert_eq!(format_outcomes(&output), "1:failed 2:done");
    assert!(read_from_saved_branch(&project, &output, "task-1.txt").starts_with("run-"));
}

#[test]
fn rollback_preserves_files_outside_project() {
    let (project, fake) = create_subdirectory_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [write_file("broken", "half")]);
    assert_eq!(
        format_outcomes(&run_with_keep_going(&project).assert_exit_code(2)),
        "1:failed 2:done"
    );
    assert_eq!(project.run_git("status --porcelain"), "M  sibling.txt");
    assert_eq!(project.read_file("../sibling.txt"), "the user's\n");
}

#[test]
fn three_consecutive_failures_stop_run() {
    let (project, fake) =
        create_git_project("1:pending 2:pending 3:pending 4:pending 5:pending 6:pending");
    fake.script_task_turn(Implement, "2", [DefaultBehavior])
        .script_every_turn(Implement, [emit_text("Which colour?")]);
    let output = run_with_keep_going(&project).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @r#"
    exit code: 2
    --- stdout
    reason: "cycle_failed"
    cause: "4 tasks failed; 3 consecutive tasks ended as failed or blocked (--max-consecutive-failures)"
    next: "cyclopsctl tasks show 5"
    "#);
    assert_eq!(format_outcomes(&output), "1:failed 2:done 3:failed 4:failed 5:failed");
    assert_eq!(project.run_git("branch --format=%(refname:short)"), "main");
}

#[test]
fn usage_limit_error_blocks_no_task() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [DefaultBehavior, fail_turn("You've hit your usage limit")]);
    assert_eq!(format_outcomes(&run_with_keep_going(&project).assert_exit_code(2)), "1:unverified");
    assert_eq!(project.list_statuses(), "1:pending 2:pending");
    assert!(project.root.join("task-1.txt").exists());
}

#[test]
fn rollback_does_not_move_branch_checked_out_by_agent() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    let release = project.run_git("commit-tree HEAD^{tree} -p HEAD -m Release");
    project.run_git(&format!("branch release {release}"));
    fake.script_next_turn(
        Implement,
        [run_shell("git checkout -q release"), write_file("broken", "")],
    );
    let output = run_with_keep_going(&project).assert_exit_code(2);
    assert_eq!(project.run_git("branch --show-current"), "main");
    assert_eq!(
        (&*format_outcomes(&output), project.run_git("rev-parse release")),
        ("1:failed 2:done", release)
    );
}

#[test]
fn rollback_preserves_user_commit_between_runs() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [write_file("broken", "")]);
    project.run_cli(&format!("run --cycles 1 --commit {CHECK}")).assert_exit_code(2);
    project.write_file("old.txt", "mine");
    project.run_git("commit -qm Mine old.txt");
    project.run_cli("run --resume --commit --keep-going").assert_exit_code(2);
    assert_eq!(project.list_statuses(), "1:blocked 2:pending");
    assert!(project.run_git("log --format=%s").ends_with("Mine\nStart"));
    assert_eq!(project.read_file("old.txt"), "mine");
    assert!(!project.root.join("broken").exists());
}

#[test]
fn rollback_reverts_agent_commit_outside_project() {
    let (project, fake) = create_subdirectory_project("1:pending");
    let commit =
        run_shell("echo new >../new.txt; git add ../new.txt; git commit -qm New ../new.txt");
    fake.script_next_turn(Implement, [write_file("broken", ""), commit]);
    let output = run_with_keep_going(&project).assert_exit_code(2);
    assert_eq!(read_from_saved_branch(&project, &output, "../new.txt"), "new");
    assert_eq!(project.run_git("log --format=%s -- ../new.txt"), "");
    assert!(!project.root.join("../new.txt").exists());
    assert_eq!(project.read_file("../sibling.txt"), "the user's\n");
}

#[test]
fn failed_changes_in_submodule_stop_run() {
    let mut snapshot = String::new();
    for last_command in ["true", "git -C lib commit -qam New"] {
        let (project, fake) = create_submodule_project("1:pending 2:pending");
        fake.script_next_turn(
            Implement,
            [write_file("lib/lib.txt", "half"), write_file("broken", ""), run_shell(last_command)],
        );
        let output = run_with_keep_going(&project).assert_exit_code(2);
        snapshot += &format_stop(&output);
        assert_eq!(format_outcomes(&output), "1:unverified");
        assert_eq!(project.read_file("lib/lib.txt"), "half");
    }
    assert_snapshot!(snapshot, @r#"
    exit code: 2
    --- stdout
    reason: "run_failed"
    cause: "task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log), and it cannot be rolled back: lib is a nested git repository with changes"
    next: "finish or revert the work there, or delete its `.git`; then: cyclopsctl run --resume --cycles 9 --commit --keep-going --check 'test ! -e broken' --retry-backoff-seconds 0 --format json"
    exit code: 2
    --- stdout
    reason: "run_failed"
    cause: "task 1 failed: the check failed: `test ! -e broken` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-2.log), and it cannot be rolled back: lib is a nested git repository with changes"
    next: "finish or revert the work there, or delete its `.git`; then: cyclopsctl run --resume --cycles 9 --commit --keep-going --check 'test ! -e broken' --retry-backoff-seconds 0 --format json"
    "#);
}

#[test]
fn rollback_saves_tracked_file_matching_ignore_rule() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    project.write_file(".git/info/exclude", "old.txt\n");
    fake.script_next_turn(Implement, [write_file("old.txt", "half"), write_file("broken", "")]);
    let output = run_with_keep_going(&project).assert_exit_code(2);
    assert_eq!(
        (&*read_from_saved_branch(&project, &output, "old.txt"), &*project.read_file("old.txt")),
        ("half", "old\n")
    );
}

#[test]
fn rollback_preserves_tracked_env_file() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(".env", "PASSWORD=old");
    project.commit_all();
    project.write_file(".env", "PASSWORD=new");
    fake.script_next_turn(
        Implement,
        [run_shell("git rm -q --cached .env"), write_file("broken", "")],
    );
    assert_eq!(format_outcomes(&run_with_keep_going(&project).assert_exit_code(2)), "1:failed");
    assert_eq!(project.read_file(".env"), "PASSWORD=new");
}
