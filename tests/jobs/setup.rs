use insta::assert_snapshot;
use test_support::fake::*;

use crate::*;

#[test]
fn unusable_repository_or_setup_is_rejected_before_any_turn() {
    let outputs = [
        ("rm -rf .git", ""),
        ("git checkout -q --orphan empty", ""),
        ("echo 'worktree_setup = \"exit 7\"' >>cyclopsctl.toml", ""),
        ("mkdir .cursor; echo '{\"setup-worktree\": 1}' >.cursor/worktrees.json", ""),
        ("touch local", "--check 'test -e local'"),
        ("true", "--jobs 65"),
    ]
    .map(|(script, flags)| {
        let (project, fake) = create_project("1:pending");
        assert!(project.build_program_command("sh", "-c").arg(script).status().unwrap().success());
        let output = project.run_cli(&format!("--quiet run --cycles 1 --worktree {flags}"));
        assert!(fake.list_turns().is_empty());
        format!("$ {script}\n{output}")
    });
    assert_snapshot!(outputs.join("\n"), @r#"
    $ rm -rf .git
    exit code: 1
    --- stderr
    cyclopsctl: error: `git rev-parse` failed: fatal: not a git repository (or any of the parent directories): .git
    next: install git and run `git init` in the project, or omit --commit, --worktree and --jobs

    $ git checkout -q --orphan empty
    exit code: 1
    --- stderr
    cyclopsctl: error: a worktree needs a commit to start from
    next: make the repository's first commit

    $ echo 'worktree_setup = "exit 7"' >>cyclopsctl.toml
    exit code: 1
    --- stderr
    cyclopsctl: error: the worktree setup failed: `exit 7` exited with code 7 (log: [ROOT]/.cyclopsctl/runs/[RUN_ID]/check-1.log)
    next: fix `worktree_setup` or .cursor/worktrees.json; `cyclopsctl doctor --jobs 1` tests it

    $ mkdir .cursor; echo '{"setup-worktree": 1}' >.cursor/worktrees.json
    exit code: 1
    --- stderr
    cyclopsctl: error: .cursor/worktrees.json must give a script path or an array of commands: invalid type: integer `1`, expected a sequence
    next: cyclopsctl run --cycles 1 --quiet --worktree

    $ touch local
    exit code: 1
    --- stderr
    cyclopsctl: error: the check passes in your checkout, but not in a worktree of HEAD: `test -e local` exited with code 1 (log: [ROOT]/.cyclopsctl/runs/[RUN_ID]/check-1.log)
    next: commit the files that it needs, list ignored ones in .worktreeinclude, or set `worktree_setup` to the command that installs the dependencies

    $ true
    exit code: 1
    --- stderr
    cyclopsctl: error: --jobs: "65" is not an integer from 1 to 64
    next: see --help for valid values
    "#);
}

#[test]
fn worktree_gets_included_files_setup_and_its_own_variables() {
    let (mut project, fake) = create_project("1:pending 2:pending:1 3:pending:2");
    project.set_variable("CARGO_TARGET_DIR", "/shared/target");
    project.write_file(".gitignore", "local.cfg\nother.cfg\nsetup.log\n");
    project.write_file(".worktreeinclude", "\u{feff}# Local settings\r\nlocal.cfg\r\n");
    project.write_file(
        ".cursor/worktrees.json",
        r#"{"setup-worktree": ["test -d \"$ROOT_WORKTREE_PATH/.git\"", "echo run >>setup.log"]}"#,
    );
    project.commit_all();
    ["local.cfg", "other.cfg"].iter().for_each(|name| project.write_file(name, "local"));
    let script = "echo $CYCLOPSCTL_WORKER_INDEX *.cfg $(cat setup.log) ${CARGO_TARGET_DIR##*/worktrees/*-????????????/} >seen-$TASK";
    fake.script_task_turn(Implement, "2", [run_shell(script), write_file("package.json", "{}")]);
    fake.script_every_turn(Implement, [run_shell(script)]);
    project
        .run_cli("run --cycles 3 --worktree --check 'test -e local.cfg -a -e setup.log'")
        .assert_success();

    let seen = [1, 2, 3].map(|task| project.read_file(&format!("seen-{task}")));
    let (once, twice) =
        ("1 local.cfg run 1.state/target\n", "1 local.cfg run run 1.state/target\n");
    assert_eq!(seen, [once, once, twice]);
}

#[test]
fn tasks_run_one_at_a_time_until_the_check_passes() {
    let (project, fake) = create_project("1:pending 2:pending");
    fake.script_task_turn(Implement, "2", [run_shell("ls task-* >seen.txt")]);
    project
        .run_cli("run --cycles 2 --jobs 2 --check 'test -e task-1.txt'")
        .assert_success()
        .assert_stderr_contains("one at a time");
    assert_eq!(project.read_file("seen.txt"), "task-1.txt\n");
}

#[test]
fn project_in_a_subdirectory_merges_changes_outside_it() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("../.gitignore", "/outside\n");
    project.write_file("../library.txt", "old");
    let script = "cd .. && git init -qb main && git config user.name Test && git config user.email test@example.com && git add -A && git commit -qm Start";
    assert!(project.build_program_command("sh", "-c").arg(script).status().unwrap().success());
    fake.script_task_turn(Implement, "1", [DefaultBehavior, write_file("../library.txt", "new")]);
    project.run_cli("run --cycles 1 --worktree").assert_success();

    assert_eq!(
        (project.list_statuses(), project.read_file("../library.txt")),
        ("1:done".into(), "new".into())
    );
    assert_nothing_remains(&project);
}

#[test]
fn dry_run_shows_start_order_and_attainable_speedup() {
    let (project, _fake) = create_project("1:pending 2:pending 3:pending 4:pending:3");
    assert_snapshot!(project.run_cli("run --cycles 9 --jobs 2 --dry-run"), @"
    exit code: 0
    --- stdout
    Cycle	Task	Title	Score	Model
    1	3	Title 3	-	composer-2.5
    2	1	Title 1	-	composer-2.5
    3	2	Title 2	-	composer-2.5
    4	4	Title 4	-	composer-2.5
    --- stderr
    note: attainable speedup: 2.0x with --jobs 2, 2.0x with any number; the critical path is 3, 4
    note: the queue would then be finished
    This was a dry run. `cyclopsctl models` shows whether the account has these models.
    ");
}

#[test]
fn git_clean_by_an_agent_is_followed_by_the_setup() {
    let (project, fake) = create_project("1:pending 2:pending:1");
    project.write_file(".gitignore", "local.cfg\nnode_modules/\n");
    project.write_file(".worktreeinclude", "# Local settings\rlocal.cfg\r");
    let config = "check = 'test -e local.cfg -a -e node_modules/library'\nreview = 'off'\n\
        worktree_setup = 'mkdir -p node_modules && touch node_modules/library'";
    project.write_file("cyclopsctl.toml", config);
    project.commit_all();
    project.write_file("local.cfg", "local");
    fake.script_task_turn(Implement, "1", [run_shell("git clean -fdxq"), DefaultBehavior]);
    fake.script_task_turn(Update, "1", [run_shell("git clean -fdXq"), DefaultBehavior]);
    fake.script_task_turn(Implement, "2", [run_shell("ls node_modules >seen.txt")]);
    project.run_cli("run --cycles 2 --jobs 2").assert_success();
    assert_eq!(project.read_file("seen.txt"), "library\n");
}

#[test]
fn serial_check_runs_in_one_worktree_at_a_time() {
    let (project, _fake) = create_project("1:pending 2:pending 3:pending");
    let command = "mkdir $HOME/database && sleep 0.3 && rmdir $HOME/database";
    let config = format!("review = 'off'\n[[checks]]\ncommand = '{command}'\nserial = true");
    project.write_file("cyclopsctl.toml", config);
    project.run_cli("run --cycles 3 --jobs 3").assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done 3:done");
}
