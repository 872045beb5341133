use super::*;
use crate::commit::{add_hook, create_git_project};
use test_support::fake::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";

#[test]
fn undo_reverts_one_task_and_can_be_reversed() {
    let (project, fake) = create_runnable_project("1:pending 2:pending:1 3:pending:2");
    project.write_file("lines", LINES);
    let edit = |number| format!("sed 's/{number}/edited/' lines >copy; mv copy lines");
    let first = format!("{}; mkdir new; touch new/file", edit(1));
    run_tasks(&project, &fake, "", &[&first, &edit(7), "touch third"]);
    assert_rejected(&project, "undo 1", "pass --yes");

    project.run_cli("undo 1 --yes").assert_success().assert_stdout_contains("depend on it: 2, 3");
    assert_eq!(project.read_file("lines"), "1\n2\n3\n4\n5\n6\nedited\n");
    assert!(!project.root.join("new").exists());
    assert_eq!(project.list_statuses(), "1:pending 2:done 3:done");
    assert_rejected(&project, "undo 1 --yes", "has already been undone");

    project.run_cli("undo 1 --reverse --yes").assert_success();
    assert_eq!(project.read_file("lines"), "edited\n2\n3\n4\n5\n6\nedited\n");
    assert!(project.root.join("new/file").exists());
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    assert_rejected(&project, "undo 1 --reverse --yes", "has not been undone");
}

#[test]
fn undo_of_committed_task_adds_commit_and_passes_note() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    run_tasks(&project, &fake, "--commit", &["echo new >old.txt; touch first", "touch second"]);
    project.run_cli("undo 1 --yes --note 'Use the parser.'").assert_success();
    assert_eq!(project.run_git("log -2 --format=%s"), "Task 1: undo Title 1\nTask 2: Title 2");
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_eq!(project.run_git("ls-files first second"), "second");
    assert_eq!(project.read_file("old.txt"), "old\n");

    run_tasks(&project, &fake, "--commit", &["touch again"]);
    assert!(fake.list_turns()[4].text.contains("Use the parser."));
    project.run_cli("diff 1 --stat").assert_stdout_contains("again\n1 file changed");
}

#[test]
fn undo_restores_files_deleted_by_git_clean() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    project.write_file("drafts/idea.md", "mine");
    project.write_file("experiment.log", "results");
    run_tasks(&project, &fake, "", &["echo 1 >first"]);
    script_shell(&fake, "git clean -fdq; touch broken");
    project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_exit_code(2);
    project.run_cli("undo 2 --yes").assert_success().assert_stdout_contains("--restart");
    let contents =
        ["drafts/idea.md", "experiment.log", "first"].map(|path| project.read_file(path));
    assert_eq!(contents, ["mine", "results", "1\n"]);
    run_tasks(&project, &fake, "--restart", &["touch second"]);
}

#[test]
fn conflict_changes_no_file() {
    for (first, later) in [
        ("echo 1 >old.txt", "echo 2 >old.txt"),
        ("echo 1 >added", "echo 2 >>added"),
        ("echo 1 >old.txt", "rm old.txt"),
        ("rm old.txt", "mkdir old.txt; touch old.txt/file"),
        ("rm -r directory", "touch directory"),
    ] {
        let (project, fake) = create_git_project("1:pending");
        project.write_file("directory/file", "");
        run_tasks(&project, &fake, "", &[&format!("touch other; {first}")]);
        run_script(&project, later);
        assert_rejected(&project, "undo 1 --yes", "conflicts with later changes to");
    }
}

#[test]
fn undo_does_not_commit_uncommitted_edit() {
    let (project, fake) = create_git_project("1:pending");
    project.write_file("lines", LINES);
    project.commit_all();
    run_tasks(&project, &fake, "--commit", &["tail -n 6 lines >copy; mv copy lines"]);
    run_script(&project, "echo mine >>lines");
    assert_rejected(&project, "undo 1 --yes", "your uncommitted changes to lines");
}

#[test]
fn rejected_commit_leaves_task_applied() {
    let (project, fake) = create_git_project("1:pending");
    run_tasks(&project, &fake, "--commit", &["echo new >old.txt; touch first"]);
    add_hook(&project, "false");
    project
        .run_cli("undo 1 --yes")
        .assert_exit_code(1)
        .assert_stderr_contains("nothing was changed");
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn undo_and_retry_are_rejected_during_run() {
    let (project, fake) = create_runnable_project("1:pending 2:pending 3:blocked");
    run_tasks(&project, &fake, "", &["touch first"]);
    let barrier = fake.create_barrier();
    fake.script_next_turn(Implement, [write_file("second", "half\n"), barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    for command in ["undo 1 --yes", "tasks retry 3"] {
        project.run_cli(command).assert_exit_code(1).assert_stderr_contains("run is active");
    }
    project.run_cli("diff 2").assert_stdout_contains("+half");
    barrier.release();
    run.wait_for_exit();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:blocked");
}
