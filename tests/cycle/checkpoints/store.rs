use super::*;
use crate::commit::create_git_project;
use test_support::fake::*;

const STORE: &str = ".git/cyclopsctl/checkpoints";

fn count_blobs(project: &Project) -> usize {
    project.root.join(STORE).join("blobs").read_dir().unwrap().count()
}

#[test]
fn checkpoints_copy_only_uncommitted_contents_and_add_no_ref() {
    for format in ["sha1", "sha256"] {
        let (project, fake) = create_runnable_project("1:pending");
        project.run_git(&format!("init -q -b main --object-format={format}"));
        run_script(&project, "for n in 1 2 3; do echo $n >file-$n; done; ln -s file-1 link");
        project.commit_all();
        run_tasks(&project, &fake, "", &["echo edited >file-1"]);
        assert_eq!(count_blobs(&project), 1);
        assert_eq!(project.run_git("for-each-ref --format=%(refname)"), "refs/heads/main");
        project.run_cli("diff 1").assert_stdout_contains("-1\n+edited\n");
    }
}

#[test]
fn records_and_untracked_workflow_files_survive_git_clean() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    run_script(&project, "git init -q; echo 1 >first; git add first; echo A=1 >.env");
    run_tasks(&project, &fake, "", &["echo 2 >first", "git clean -ffdxq; echo 3 >first"]);
    assert_eq!(project.list_statuses(), "1:done 2:done");
    assert_eq!(project.read_file(".env"), "A=1\n");

    run_script(&project, "git add .cyclopsctl/tasks; git clean -fdxq");
    project.run_cli("report --all").assert_stdout_contains("Title 1");
    project.run_cli("diff 2").assert_stdout_contains("-2\n+3\n");
}

#[test]
fn agent_can_call_cli_after_git_clean() {
    let (project, fake) = create_git_project("1:pending");
    script_shell(
        &fake,
        "git clean -fdxq; cyclopsctl tasks set-status --id 1 --status blocked --reason Unclear",
    );
    let output = project.run_cli("run --cycles 1 --format json").assert_exit_code(3);
    assert_eq!(format_outcomes(&output), "1:blocked");
}

#[test]
fn checkpoints_move_into_new_repository() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    run_tasks(&project, &fake, "", &["echo 1 >first; git init -q", "echo 2 >second"]);
    assert!(!project.root.join(".cyclopsctl/checkpoints").exists());
    project.run_cli("diff 1").assert_stdout_contains("+1\n");
}

#[test]
fn prune_deletes_old_checkpoints_except_those_of_open_cycle() {
    let (project, fake) = create_git_project("1:pending 2:pending 3:pending");
    run_tasks(&project, &fake, "", &["echo 1 >old.txt", "echo 2 >old.txt"]);
    script_shell(&fake, "echo 3 >old.txt; touch broken");
    project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_exit_code(2);
    project.run_cli("prune --older-than 1d").assert_stdout_contains("Deleted 0 files");

    project.run_cli("prune --older-than 0s").assert_success();
    assert_eq!(count_blobs(&project), 1);
    assert!(!project.read_all_files().keys().any(|path| path.contains("transcript-")));
    for command in ["diff 1", "undo 1 --yes"] {
        assert_rejected(&project, command, "has been pruned");
    }
    project.run_cli("diff 3").assert_stdout_contains("-2\n+3\n");
}

#[test]
fn corrupt_contents_are_not_restored() {
    let (project, fake) = create_git_project("1:pending");
    project.write_file("draft", "mine");
    run_tasks(&project, &fake, "", &["rm draft; echo new >old.txt"]);
    run_script(&project, &format!("echo garbage >$(grep -rlx mine {STORE}/blobs)"));
    let output = project.run_cli("undo 1 --yes").assert_exit_code(1);
    output.assert_stderr_contains("the saved contents of draft are corrupt");
    assert_eq!(project.read_file("old.txt"), "new\n");
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn unwritable_store_starts_no_agent() {
    let (project, fake) = create_git_project("1:pending");
    project.write_file(STORE, "not a directory");
    let output = project.run_cli("run --cycles 1").assert_exit_code(1);
    assert!(output.to_string().contains("cannot save a checkpoint"), "{output}");
    assert_eq!(count_agents(&fake), 0);
}
