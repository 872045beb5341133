use super::*;
use crate::commit::{create_git_project, create_subdirectory_project};
use test_support::fake::*;

#[test]
fn diff_shows_one_task_without_managed_files() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file("old.txt", "one\ntwo\n");
    let first = r"echo three >>old.txt; printf '\0' >data.bin; chmod +x old.txt";
    run_tasks(&project, &fake, "", &[first, "rm old.txt"]);
    assert_eq!(
        project.run_cli("diff 1").assert_success().stdout,
        "diff --git a/data.bin b/data.bin\nnew file mode 100644\n\
         Binary files /dev/null and b/data.bin differ\n\
         diff --git a/old.txt b/old.txt\nold mode 100644\nnew mode 100755\n\
         --- a/old.txt\n+++ b/old.txt\n@@ -1,2 +1,3 @@\n one\n two\n+three\n"
    );
    project.run_cli("diff 2 --stat").assert_stdout_contains("1 file changed, +0 -3");
    assert_eq!(
        project.run_cli("diff 2 --stat --format json").parse_json()["files"],
        json!([{"path": "old.txt", "kind": "deleted", "added": 0, "removed": 3}])
    );
}

#[test]
fn git_applies_diff_of_unusual_files() {
    let (project, fake) = create_git_project("1:pending");
    let command = r#"printf 'a\r\nb' >'a "b".txt'; echo x >'c d'; rm old.txt; ln -s target old.txt; touch empty"#;
    run_tasks(&project, &fake, "", &[command]);
    let diff = project.run_cli("diff 1").assert_success().stdout;
    std::fs::write(project.home_directory.join("patch"), diff).unwrap();
    run_script(&project, "git apply --reverse ~/patch");
    assert_eq!(project.run_git("status --porcelain -- old.txt a* c?d empty"), "");
}

#[test]
fn diff_shows_open_and_failed_cycles() {
    let (project, fake) = create_git_project("1:pending");
    script_shell(&fake, "echo half >broken");
    project.run_cli(&format!("run --cycles 1 --commit {CHECK}")).assert_exit_code(2);
    project.run_cli("diff 1").assert_stdout_contains("+half");
    project.run_cli(&format!("{KEEP_GOING} --resume")).assert_exit_code(2);
    assert!(!project.root.join("broken").exists());
    project.run_cli("diff 1").assert_stdout_contains("+half");
}

#[test]
fn diff_includes_files_outside_project() {
    let (project, fake) = create_subdirectory_project("1:pending");
    run_tasks(&project, &fake, "", &["echo more >>../sibling.txt"]);
    project.run_cli("diff 1").assert_stdout_contains("+++ b/sibling.txt\n@@ -1 +1,2 @@");
}

#[test]
fn tracked_file_matching_ignore_rule_counts_as_change() {
    let (project, fake) = create_git_project("1:pending");
    run_script(&project, "mkdir out; echo 1 >out/a; echo out >.gitignore; git add -f out/a");
    run_tasks(&project, &fake, "", &["echo 2 >out/a; echo 3 >out/b"]);
    project.run_cli("diff 1 --stat").assert_stdout_contains("out/a\n1 file changed");
}

#[test]
fn rewritten_ignore_rules_neither_add_nor_delete_files() {
    let (project, fake) = create_runnable_project("1:pending");
    run_script(&project, "echo private >.gitignore; touch private draft");
    run_tasks(&project, &fake, "", &["echo draft >.gitignore"]);
    project.run_cli("diff 1 --stat").assert_stdout_contains(".gitignore\n1 file changed");
}

#[test]
fn diff_rejects_task_without_cycle() {
    let (project, _fake) = create_runnable_project("1:pending");
    assert_rejected(&project, "diff 9", "no task 9");
    assert_rejected(&project, "diff 1", "task 1 has no recorded cycle");
}
