use insta::assert_snapshot;
use test_support::Project;

#[test]
fn demo_detects_deleted_test_and_stale_handover_without_api_key() {
    let project = Project::new_empty();
    let output = project
        .run_cli("demo")
        .assert_success()
        .assert_stderr_contains("scripted")
        .assert_stderr_contains("finding: ")
        .assert_stderr_contains("the reviewer rejected it: words.sh no longer")
        .assert_stderr_contains("the handover still names task 3")
        .assert_stdout_contains("Task 2: review: rejected an earlier attempt");
    output.assert_stdout_contains("3 done").assert_stdout_contains("cyclopsctl run --cycles 3");
    assert!(project.read_all_files().is_empty());
}

#[test]
fn demo_creates_project_only_in_empty_directory() {
    let project = Project::new_empty();
    assert_eq!(
        project.run_cli("demo . --format json").assert_success().parse_json()["cycles"][2]["model"]
            ["id"],
        "claude-opus-4-8"
    );
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
    assert!(project.root.join("tests/words.sh").exists());
    let before = project.read_all_files();
    assert_snapshot!(project.run_cli("demo ."), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: . exists and is not an empty directory
    next: pass a new directory, or omit the argument
    ");
    assert_eq!(project.read_all_files(), before);
}

#[test]
fn demo_with_jobs_resolves_one_conflict_and_removes_its_worktrees() {
    for job_count in [2, 3] {
        let project = Project::new_empty();
        project.write_file("../outside/.gitconfig", "[commit]\ngpgSign = true\n");
        let output = project
            .run_cli(&format!("demo . --jobs {job_count}"))
            .assert_success()
            .assert_stdout_contains("3 done")
            .assert_stdout_contains(&format!("cyclopsctl run --cycles 3 --jobs {job_count}"));
        assert_eq!(output.stderr.matches("conflict with this one in usage.txt").count(), 1);
        assert_eq!(project.run_git("rev-list --count HEAD"), "4");
        let usage = project.read_file("usage.txt");
        let commands: Vec<_> = usage.lines().filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(commands, ["words.sh", "distinct.sh", "commonest.sh"]);
        assert_eq!(project.run_git("status --short"), "");
        assert_eq!(project.run_git("worktree list").lines().count(), 1);
    }
}
