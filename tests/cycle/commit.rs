//! `--commit`, in plain repositories, subdirectories, worktrees and with submodules.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::*;
use test_support::fake::*;

const RUN: &str = "run --commit --cycles 1";

pub fn create_git_project(tasks: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project(tasks);
    project.write_file("old.txt", "old\n");
    project.commit_all();
    (project, fake)
}

/// Creates a project in a subdirectory of a repository that has a staged edit of `../sibling.txt`.
pub fn create_subdirectory_project(tasks: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project(tasks);
    project.write_file("../.gitignore", "/outside\n");
    project.write_file("../sibling.txt", "old\n");
    project.run_git("init -q -b main ..");
    set_identity(&project);
    project.run_git("add -A ..");
    project.run_git("commit -qm Start");
    project.write_file("../sibling.txt", "the user's\n");
    project.run_git("add ../sibling.txt");
    (project, fake)
}

/// Creates a project with the submodule `lib`, which contains `lib.txt`.
pub fn create_submodule_project(tasks: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_git_project(tasks);
    set_identity(&project);
    project.write_file("lib/lib.txt", "old\n");
    for step in ["init -q", "add -A", "commit -qm Start"] {
        project.run_git(&format!("-C lib {step}"));
    }
    project.run_git("submodule -q add ./lib lib");
    project.run_git("commit -qm 'Add lib'");
    (project, fake)
}

/// Replaces git's own error text, which differs between git versions.
fn redact_git_output(text: &str) -> String {
    regex::Regex::new("(`git [a-z-]+` failed: ).*").unwrap().replace(text, "$1[GIT_OUTPUT]").into()
}

fn set_identity(project: &Project) {
    project.run_git("config --global user.name Test");
    project.run_git("config --global user.email test@example.com");
}

pub fn add_hook(project: &Project, script: &str) {
    add_named_hook(project, "pre-commit", script);
}

pub fn add_named_hook(project: &Project, name: &str, script: &str) {
    let path = project.root.join(project.run_git(&format!("rev-parse --git-path hooks/{name}")));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn verified_cycle_creates_one_commit_with_queue_and_handover() {
    let (project, _fake) = create_git_project("1:pending 2:pending");
    let summary =
        project.run_cli(&format!("run --commit --cycles 2 {CHECK} --format json")).parse_json();
    assert_eq!(project.run_git("log --format=%s"), "Task 2: Title 2\nTask 1: Title 1\nStart");
    assert!(project.run_git("log -1 --format=%b").ends_with("\n\nChecked with: test ! -e broken"));
    assert_eq!(
        project.run_git("show --format= --name-only"),
        ".cyclopsctl/tasks/tasks.json\ncurrent-handover-prompt.md\ntask-2.txt"
    );
    assert_eq!(summary["cycles"][1]["commit"], project.run_git("rev-parse HEAD"));
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn commit_rejects_uncommitted_changes_except_managed_files() {
    let (project, fake) = create_git_project("1:pending");
    project.write_file("old.txt", "mine");
    project.write_file("new directory/é.txt", "mine");
    let output = project.run_cli(RUN).assert_exit_code(1);
    assert_snapshot!(format_stop(&output), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --commit would include your uncommitted changes: old.txt, new directory/é.txt
    next: commit or stash them first
    ");
    assert_eq!(fake.format_turn_sequence(), "");
    project.run_git("stash -u");
    project.write_file(CONTEXT, "managed");
    project.run_cli("tasks add 'One more'").assert_success();
    project.run_cli(RUN).assert_success();
}

#[test]
fn failed_cycle_is_committed_only_after_resume_or_accept() {
    let resumed_body = "Summary: Done.\n\nNo check was set.";
    for (flag, body) in [("--resume", resumed_body), ("--accept", "Accepted by")] {
        let (project, fake) = create_git_project("1:pending");
        fake.script_next_turn(Update, []);
        project.run_cli(RUN).assert_exit_code(2);
        assert_eq!(project.run_git("log --format=%s"), "Start");
        project.run_cli(&format!("run --commit {flag}")).assert_success();
        assert!(project.run_git("log -1 --format=%b").starts_with(body));
        assert_eq!(project.run_git("status --porcelain"), "");
    }
}

#[test]
fn commit_excludes_staged_secrets_and_temporary_files() {
    let (project, fake) = create_git_project("1:pending");
    project.write_file(".env", "CURSOR_API_KEY=made-up");
    let files = "mkdir web; for f in web/.env.local .env.example .old.txt.swp; do echo x >$f; done";
    fake.script_next_turn(
        Implement,
        [run_shell(files), run_shell("git add -f .env web"), DefaultBehavior],
    );
    project.run_cli(RUN).assert_success();
    assert_eq!(
        project.run_git("status --porcelain -uall"),
        "?? .env\n?? .old.txt.swp\n?? web/.env.local"
    );
    assert!(project.run_git("ls-files").contains(".env.example"));
}

#[test]
fn commit_treats_file_names_and_titles_literally() {
    let (project, fake) = create_git_project("1:pending");
    project.run_cli("tasks edit 1 --title '--amend $(touch x) \"quoted\"'").assert_success();
    let names = ["-rf", "*", ":(top)x", "a\nb", "\"é\" \\.txt", "HEAD", " "];
    let steps: Vec<_> =
        names.iter().chain(&["*.tmp"]).map(|name| write_file(name, "new")).collect();
    fake.script_next_turn(Implement, steps);
    project.run_cli(RUN).assert_success();
    let tracked = project.run_git("ls-files -z --format=<%(path)>");
    assert!(names.iter().all(|name| tracked.contains(&format!("<{name}>"))), "{tracked}");
    assert_eq!(project.run_git("status --porcelain"), "?? *.tmp");
    assert_eq!(project.run_git("log -1 --format=%s"), "Task 1: --amend $(touch x) \"quoted\"");
}

#[test]
fn failing_commit_hook_triggers_correction() {
    let (project, fake) = create_git_project("1:pending");
    add_hook(&project, "test ! -e untidy || { echo 'lint: untidy'; exit 1; }");
    fake.script_next_turn(Implement, [DefaultBehavior, write_file("untidy", "")])
        .script_next_turn(Correction, [delete_file("untidy")]);
    let output = project.run_cli(RUN).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: the commit failed: `git commit` exited with code 1 (log: .cyclopsctl/runs/[RUN_ID]/check-1.log)
    Next: cyclopsctl run --resume --cycles 1 --commit
    ");
    project.run_cli("run --commit --resume").assert_success();
    assert!(fake.list_turns()[2].text.contains("lint: untidy"));
    assert_eq!(project.run_git("log --format=%s"), "Task 1: Title 1\nStart");
}

#[test]
fn formatting_hook_leaves_clean_working_tree() {
    for create_project in [create_git_project, create_subdirectory_project] {
        let (project, _fake) = create_project("1:pending");
        let file = project.root.join("task-1.txt");
        add_hook(&project, &format!("echo tidy >'{0}' && git add '{0}'", file.display()));
        project.run_cli(RUN).assert_success();
        assert_eq!(project.run_git("show HEAD:./task-1.txt"), "tidy");
        assert_eq!(project.run_git("status --porcelain ."), "");
    }
}

#[test]
fn commit_removes_file_untracked_by_agent() {
    let (project, fake) = create_git_project("1:pending");
    fake.script_next_turn(
        Implement,
        [run_shell("echo old.txt >.gitignore && git rm -q --cached old.txt")],
    );
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("ls-tree HEAD old.txt"), "");
    assert_eq!(project.read_file("old.txt"), "old\n");
}

#[test]
fn cycle_without_changes_reports_no_commit() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(".gitignore", ".cyclopsctl/\n*-prompt.md\n");
    project.commit_all();
    fake.script_next_turn(Implement, [call_cli("tasks no-change --reason 'it was there'")]);
    let summary = project.run_cli(&format!("{RUN} --format json")).assert_success().parse_json();
    assert_eq!(summary["cycles"][0]["commit"], Value::Null);
}

#[test]
fn subdirectory_project_does_not_commit_user_staged_file() {
    let (project, _fake) = create_subdirectory_project("1:pending");
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("status --porcelain"), "M  sibling.txt");
    assert_eq!(project.run_git("show HEAD:sibling.txt"), "old");
}

#[test]
fn linked_worktree_commits_to_worktree_branch() {
    let (mut project, _fake) = create_git_project("1:pending");
    project.run_git("worktree add -q -b night ../night");
    project.root.set_file_name("night");
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("log --format=%s main..night"), "Task 1: Title 1");
}

#[test]
fn preflight_rejects_unusable_repository() {
    let (project, fake) = create_runnable_project("1:pending");
    assert_snapshot!(redact_git_output(&run_rejected(&project, &fake, "--commit")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: `git rev-parse` failed: [GIT_OUTPUT]
    next: install git and run `git init` in the project, or omit --commit, --worktree and --jobs
    ");
    project.run_git("init -q ..");
    project.run_git("config user.useConfigOnly true");
    assert_snapshot!(redact_git_output(&run_rejected(&project, &fake, "--commit")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: `git var` failed: [GIT_OUTPUT]
    next: set your identity with `git config user.name` and `git config user.email`
    ");
    set_identity(&project);
    project.write_file("../.gitignore", "my project/\n");
    assert_snapshot!(run_rejected(&project, &fake, "--commit"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the repository around this project ignores it, so nothing could be committed
    next: run `git init` in the project, or omit --commit
    ");
    project.run_git("init -q");
    assert_snapshot!(run_rejected(&project, &fake, "--commit --keep-going"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: --keep-going needs a commit to return to
    next: make the repository's first commit
    ");

    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("log --format=%s"), "Task 1: Title 1");
}

#[test]
fn preflight_rejects_merge_in_progress() {
    let (project, fake) = create_git_project("1:pending");
    let side = project.run_git("commit-tree HEAD^{tree} -p HEAD -m Side");
    project.run_git(&format!("merge --no-ff --no-commit {side}"));
    assert_snapshot!(run_rejected(&project, &fake, "--commit"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: a merge is in progress, and --commit would become part of it
    next: run `git merge --continue` or `git merge --abort`
    ");
}

#[test]
fn preflight_rejects_rebase_in_progress() {
    let (project, fake) = create_git_project("1:pending");
    project.run_git("-c 'sequence.editor=echo break >>' rebase -q --interactive HEAD");
    assert_snapshot!(run_rejected(&project, &fake, "--commit"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: a rebase is in progress, and --commit would become part of it
    next: run `git rebase --continue` or `git rebase --abort`
    ");
}

#[test]
fn preflight_rejects_unusable_signing_key() {
    let (project, fake) = create_git_project("1:pending");
    project.run_git("config commit.gpgSign yes");
    project.run_git("config gpg.program false");
    let output = project.run_cli(RUN).assert_exit_code(1);
    assert_snapshot!(redact_git_output(&output.to_string()), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: `git commit-tree` failed: [GIT_OUTPUT]
    next: commits are to be signed: unlock your key first, or omit --commit
    ");
    assert_eq!(fake.format_turn_sequence(), "");
}

#[test]
fn commit_on_detached_head_moves_no_branch() {
    let (project, fake) = create_git_project("1:pending 2:pending");
    project.run_git("checkout -q --detach");
    fake.script_next_turn(Implement, [write_file("broken", "")]);
    project.run_cli(&format!("run --cycles 2 --commit --keep-going {CHECK}")).assert_exit_code(2);
    assert_eq!(project.run_git("log --format=%s"), "Task 2: Title 2\nStart");
    assert_eq!(project.run_git("log --format=%s main"), "Start");
}

#[test]
fn commit_removes_but_never_updates_tracked_env_file() {
    for removal in ["git rm -q --cached .env", "echo .env >.gitignore; git rm -q --cached .env"] {
        let (project, fake) = create_runnable_project("1:pending 2:pending");
        project.write_file(".env", "PASSWORD=old");
        project.commit_all();
        project.write_file(".env", "PASSWORD=new");
        fake.script_task_turn(Implement, "1", [run_shell("git add .env"), DefaultBehavior]);
        project.run_cli(RUN).assert_success();
        assert_eq!(project.run_git("show HEAD:.env"), "PASSWORD=old");

        fake.script_task_turn(Implement, "2", [run_shell(removal), DefaultBehavior]);
        project.run_cli(RUN).assert_success();
        assert_eq!(project.run_git("ls-tree HEAD .env"), "");
        assert_eq!(project.read_file(".env"), "PASSWORD=new");
    }
}

#[test]
fn uncommitted_submodule_changes_fail_verification() {
    let (project, fake) = create_submodule_project("1:pending");
    fake.script_next_turn(Implement, [write_file("lib/lib.txt", "new")]);
    let output = project.run_cli(RUN).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: lib is a nested git repository with uncommitted changes
    Next: cyclopsctl run --resume --cycles 1 --commit
    ");
    fake.script_next_turn(Correction, [run_shell("git -C lib commit -qam New")]);
    project.run_cli("run --commit --resume").assert_success();
    assert_eq!(project.run_git("rev-parse HEAD:lib"), project.run_git("-C lib rev-parse HEAD"));
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn nested_repository_is_not_committed_as_gitlink() {
    let (project, fake) = create_git_project("1:pending");
    fake.script_next_turn(Implement, [write_file("web/app.js", ""), run_shell("git init -q web")]);
    let output = project.run_cli(RUN).assert_exit_code(2);
    assert_snapshot!(format_stop(&output), @"
    exit code: 2
    --- stdout
    Failed: task 1 failed: web is a nested git repository with uncommitted changes
    Next: cyclopsctl run --resume --cycles 1 --commit
    ");
    let output = project.run_cli("run --commit --accept").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    [TIME] run [RUN_ID] on tag master; no check is set, so cycles are unchecked
    warning: ai-context.md does not exist, so agents receive only the handover
    cyclopsctl: error: the accepted work cannot be committed: web is a nested git repository with uncommitted changes
    next: fix that, or omit --commit
    ");
    fake.script_next_turn(Correction, [run_shell("rm -rf web/.git")]);
    project.run_cli("run --commit --resume").assert_success();
    assert_eq!(project.run_git("ls-files web"), "web/app.js");
}
