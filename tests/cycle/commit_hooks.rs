//! `commit_message`, and hooks that reject a message or change files.

use crate::commit::{add_hook, add_named_hook, create_git_project};
use crate::*;

const RUN: &str = "run --commit --cycles 1";
const CONVENTIONAL_HOOK: &str =
    r#"grep -Eq '^(feat|fix): [a-z]' "$1" || { echo 'type may not be empty'; exit 1; }"#;

#[test]
fn preflight_tries_commit_message_on_hook() {
    let (project, fake) = create_git_project("1:pending");
    add_named_hook(&project, "commit-msg", CONVENTIONAL_HOOK);
    let mut snapshot = run_rejected(&project, &fake, "--commit");
    for template in ["{{ task }}", "{{ id", " "] {
        project.write_file(CONFIG, format!("commit_message = '{template}'"));
        snapshot += &run_rejected(&project, &fake, "--commit");
    }
    assert_snapshot!(snapshot, @r#"
    exit code: 1
    --- stderr
    cyclopsctl: error: the commit-msg hook rejects the message `Task 1: Title 1`: type may not be empty
    next: set commit_message in the config to a template that the hook accepts, such as "feat: {{ title | lower }}"
    exit code: 1
    --- stderr
    cyclopsctl: error: undefined value: `task` is undefined (in commit_message:1)
    next: fix commit_message, which may use {{ id }} and {{ title }}
    exit code: 1
    --- stderr
    cyclopsctl: error: syntax error: unexpected end of input, expected end of variable block (in commit_message:1)
    next: fix commit_message, which may use {{ id }} and {{ title }}
    exit code: 1
    --- stderr
    cyclopsctl: error: commit_message renders an empty message
    next: fix commit_message, which may use {{ id }} and {{ title }}
    "#);
    project.write_file(CONFIG, "commit_message = 'fix: {{ title | lower }} #{{ id }}'");
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("log -1 --format=%s"), "fix: title 1 #1");
}

#[test]
fn rejected_message_of_later_task_blocks_no_task() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    add_named_hook(&project, "commit-msg", r#"! grep -q 'Title 2' "$1""#);
    let output = project.run_cli("run --cycles 2 --commit --keep-going --corrections 1");
    output.assert_exit_code(2).assert_stdout_contains("the commit-msg hook rejects");
    assert!(!fake.format_turn_sequence().contains("Correction"));
    assert!(!project.list_statuses().contains("blocked"));
}

#[test]
fn init_writes_conventional_template_for_hook_or_history() {
    for (subject, hook, is_expected) in [
        ("Start", None, false),
        ("fix(ui): a", None, true),
        ("Start", Some(CONVENTIONAL_HOOK), true),
    ] {
        let (project, _fake) = create_git_project("1:pending");
        project.run_git(&format!("commit -q --amend -m '{subject}'"));
        hook.inspect(|script| add_named_hook(&project, "commit-msg", script));
        project.run_cli("init --yes").assert_success();
        project.run_git("add -A");
        project.run_git("commit -qm 'feat: set up'");
        project.run_cli(RUN).assert_success();
        let expected = if is_expected { "feat: title 1 (task 1)" } else { "Task 1: Title 1" };
        assert_eq!(project.run_git("log -1 --format=%s"), expected);
    }
}

#[test]
fn commit_is_retried_without_correction_after_hook_changes_file() {
    for (path, exit_code) in [("task-1.txt", 1), ("task-1.txt", 0), (CONTEXT, 1)] {
        let (project, fake) = create_git_project("1:pending");
        project.write_file(CONTEXT, "A fact.\n");
        let script =
            format!("grep -q formatted {path} || {{ echo formatted >>{path}; exit {exit_code}; }}");
        add_hook(&project, &script);
        project.run_cli(&format!("{RUN} {CHECK}")).assert_success();
        assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
        assert_eq!(project.run_git("log --format=%s"), "Task 1: Title 1\nStart");
        assert!(project.run_git(&format!("show HEAD:{path}")).ends_with("formatted"));
    }
}

#[test]
fn hook_change_that_fails_check_leaves_no_commit() {
    let (project, _fake) = create_git_project("1:pending");
    add_hook(&project, "touch broken && git add broken");
    let output = project.run_cli(&format!("{RUN} {CHECK}")).assert_exit_code(2);
    output.assert_stdout_contains("test ! -e broken");
    assert_eq!(project.run_git("log --format=%s"), "Start");
}

#[test]
fn hook_that_always_changes_files_and_fails_runs_twice() {
    let (project, _fake) = create_git_project("1:pending");
    add_hook(&project, "echo run >>hook-runs; exit 1");
    project.run_cli(RUN).assert_exit_code(2).assert_stdout_contains("the commit failed");
    assert_eq!(project.read_file("hook-runs"), "run\nrun\n");
}

#[test]
fn hook_that_fails_on_base_blocks_no_task() {
    let (project, _fake) = create_git_project("1:pending 2:pending");
    add_hook(&project, "echo 'linter: not found'; exit 127");
    let output = project.run_cli("run --cycles 2 --commit --keep-going --format json");
    assert_eq!(format_outcomes(&output), "1:requeued");
    output.assert_stdout_contains("the pre-commit hook also fails without its changes");
    assert_eq!(project.list_statuses(), "1:pending 2:pending");
}
