//! `diff`, `undo` and `tasks retry` for tasks that ran in worktrees.

use test_support::fake::*;

use crate::*;

#[track_caller]
fn list_changed_lines(project: &Project, task: u32) -> String {
    let diff = project.run_cli(&format!("diff {task}")).assert_success().stdout;
    let is_change = |line: &&str| line.starts_with(['+', '-']) && !line.starts_with("---");
    diff.lines().filter(is_change).collect::<Vec<_>>().join(" ")
}

#[test]
fn undo_reverts_only_its_task_below_later_merges() {
    let (project, fake) = create_project("1:pending 2:pending");
    project.write_file("shared.txt", "a\nb\nc\nd\ne\n");
    project.commit_all();
    let edit = |old, new| format!("sed s/{old}/{new}/ shared.txt >new && mv new shared.txt");
    run_overlapping(&project, &fake, &edit("a", "one"), &edit("e", "two"), "").assert_success();
    assert_eq!(list_changed_lines(&project, 2), "+++ b/shared.txt -e +two");

    project.run_cli("undo 1 --yes").assert_success();
    assert_eq!(project.run_git("show main:shared.txt"), "a\nb\nc\nd\ntwo");
    project.run_cli("undo 1 --reverse --yes").assert_success();
    project.run_cli("undo 2 --yes").assert_success();
    assert_eq!(project.run_git("show main:shared.txt"), "one\nb\nc\nd\ne");
    assert_eq!(project.list_statuses(), "1:done 2:pending");
    assert_nothing_remains(&project);

    project.run_cli("run --cycles 1 --jobs 2").assert_success();
    assert!(!list_changed_lines(&project, 2).contains("shared.txt"));
}

#[test]
fn undo_after_a_conflict_restores_the_other_task() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_task_turn(Correction, "2", [write_file("shared.txt", "both\n")]);
    let first = "echo one | tee shared.txt >one.txt";
    run_overlapping(&project, &fake, first, "echo two >shared.txt", "").assert_success();
    assert_eq!(list_changed_lines(&project, 2), "+++ b/shared.txt -one +both");

    project.run_cli("undo 1 --yes").assert_exit_code(1).assert_stderr_contains("shared.txt");
    project.run_cli("undo 2 --yes").assert_success();
    assert_eq!(project.run_git("show main:shared.txt main:one.txt"), "one\none");
    project.run_cli("undo 1 --yes").assert_success();
    assert_eq!(project.run_git("show main:shared.txt"), "original");
    assert_nothing_remains(&project);
}

#[test]
fn cycle_open_in_a_worktree_has_a_diff_and_no_undo_or_retry() {
    let (project, fake) = create_project("1:pending");
    fake.script_task_turn(Implement, "1", [write_file("broken", "work\n")]);
    project.run_cli("run --cycles 1 --jobs 2").assert_exit_code(2);
    project.write_file("draft.txt", "draft\n");

    assert_eq!(list_changed_lines(&project, 1), "+++ b/broken +work");
    for command in ["undo 1 --yes", "tasks retry 1"] {
        project.run_cli(command).assert_exit_code(1).assert_stderr_contains("is still open");
    }
}

#[test]
fn retry_from_branch_applies_the_saved_work_on_later_merges() {
    for command in ["run --resume --jobs 2 --keep-going", "run --accept"] {
        let (project, fake) = create_project("1:pending 2:pending");
        run_overlapping(&project, &fake, "touch one", "touch broken; echo work >two", "")
            .assert_exit_code(2);
        fake.script_every_turn(Correction, [run_shell("true")]);
        project.run_cli(command);
        assert_eq!(list_changed_lines(&project, 2), "+++ b/two +work");

        project.run_cli("tasks retry 2 --from-branch --note 'Delete it.'").assert_success();
        fake.script_task_turn(Implement, "2", [run_shell("test -e one && rm broken")]);
        project.run_cli("run --cycles 1 --jobs 2").assert_success();
        assert_eq!(project.run_git("show main:two"), "work");
        assert!(fake.list_turns().iter().any(|turn| turn.text.contains("Delete it.")));
    }
}

#[test]
fn conflict_markers_on_a_saved_branch_are_not_merged_by_a_retry() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_task_turn(Correction, "2", [run_shell("true")]);
    let (first, second) = ("echo one >shared.txt", "echo two >shared.txt");
    run_overlapping(&project, &fake, first, second, "--keep-going").assert_exit_code(2);

    project.run_cli("tasks retry 2 --from-branch").assert_success();
    fake.script_task_turn(Correction, "2", [write_file("shared.txt", "both\n")]);
    project.run_cli("run --cycles 1 --jobs 2").assert_success();
    assert_eq!(project.run_git("show main:shared.txt"), "both");
}
