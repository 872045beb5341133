use super::*;
use crate::commit::create_git_project;

#[test]
fn retry_from_branch_continues_saved_work() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    run_failing_task(&project, &fake, "echo half >>old.txt");
    assert_rejected(&project, "undo 1 --yes", "already been rolled back");
    run_tasks(&project, &fake, "--commit", &["touch second"]);

    project.run_cli("tasks show 1").assert_stdout_contains("tasks retry 1 --from-branch");
    project.run_cli("tasks retry 1 --from-branch --note 'Delete it.'").assert_success();
    assert_eq!(project.read_file("old.txt"), "old\n");
    let turn_count = fake.list_turns().len();
    run_tasks(&project, &fake, "--commit", &["rm broken"]);
    let prompt = &fake.list_turns()[turn_count].text;
    assert!(prompt.contains("Delete it.") && prompt.contains("test ! -e broken"), "{prompt}");
    assert_eq!(project.run_git("show HEAD:old.txt"), "old\nhalf");
    project.run_cli("diff 1").assert_stdout_contains("+half");
}

#[test]
fn retry_without_branch_starts_from_current_tree() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    run_failing_task(&project, &fake, "echo half >>old.txt");
    project.run_cli("tasks retry 1").assert_success();
    run_tasks(&project, &fake, "--commit", &["touch first"]);
    assert_eq!(project.list_statuses(), "1:done 2:pending");
    assert_eq!(project.read_file("old.txt"), "old\n");
}

#[test]
fn invalid_retry_changes_no_file() {
    let (project, fake) = create_git_project("1:pending 2:done 3:blocked");
    let output = run_failing_task(&project, &fake, "echo half >old.txt");
    assert_rejected(&project, "tasks retry 9", "no task 9");
    assert_rejected(&project, "tasks retry 2", "task 2 is done, not blocked");
    assert_rejected(&project, "tasks retry 3 --from-branch", "has no saved branch");
    let retry = "tasks retry 1 --from-branch";
    project.write_file("old.txt", "mine\n");
    assert_rejected(&project, retry, "conflicts with uncommitted changes");
    project.run_git("commit -qam Mine");
    assert_rejected(&project, retry, "conflicts with later commits");
    project.run_git(&format!("branch -D {}", output.parse_json()["cycles"][0]["branch"]));
    assert_rejected(&project, retry, "has been deleted");
}

#[test]
fn hints_lead_from_blocked_task_to_next_run_and_undo_preserves_note() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    let block = "cyclopsctl tasks set-status --id 1 --status blocked --reason 'No schema'";
    script_shell(&fake, &format!("echo half >>old.txt; {block}"));
    let output = project.run_cli("run --cycles 1 --commit").assert_exit_code(3);
    output.assert_stdout_contains("Next: cyclopsctl tasks show 1");
    project.run_cli("tasks show 1").assert_stdout_contains("Next: cyclopsctl tasks retry 1");
    project
        .run_cli("tasks retry 1 --note 'Use schema.sql.'")
        .assert_stdout_contains("`cyclopsctl undo 1`")
        .assert_stdout_contains("Next: cyclopsctl run --cycles 2 --commit");
    project.run_cli("status").assert_stdout_contains("cyclopsctl run --cycles 2 --commit");
    assert_rejected(&project, "run --cycles 2 --commit", "`cyclopsctl undo 1 --tag master`");

    project.run_cli("undo 1 --yes").assert_success();
    let turn_count = fake.list_turns().len();
    run_tasks(&project, &fake, "--commit", &["touch first"]);
    let prompt = &fake.list_turns()[turn_count].text;
    for expected in ["Use schema.sql.", "ended with: No schema", "changes were reverted"] {
        assert!(prompt.contains(expected), "{prompt}");
    }
}
