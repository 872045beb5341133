//! Each launcher rewrites frames, as a modified worker would.

use crate::*;

#[test]
fn merge_queue_runs_the_checks_that_a_worker_skipped() {
    let launcher = r#"sed -u 's/"checks":\[[^]]*\]/"checks":[]/' | "$@""#;
    let (project, fake) = create_project("1:pending", launcher, "");
    fake.script_task_turn(Implement, "1", [write_file("broken", "")]);
    fake.script_every_turn(Correction, [emit_text("It passes here.")]);
    project
        .run_cli(RUN)
        .assert_exit_code(2)
        .assert_stderr_contains("the check failed in a clean worktree");
    assert_eq!(
        (project.list_statuses(), project.run_git("ls-files broken")),
        ("1:pending".into(), "".into())
    );
}

#[test]
fn invalid_result_names_the_worker_and_blocks_no_task() {
    let orphan = "$(git commit-tree -m orphan HEAD^{tree})";
    let rewrite_merge = |command: &str| format!("\"$@\" | sed -u \"/{{\\\"merge\\\":/{command}\"");
    for (launcher, work, expected) in [
        (
            rewrite_merge(&format!(r#"s/\"commit\":\"[0-9a-f]*/\"commit\":\"{orphan}/"#)),
            "echo >work.txt",
            "does not descend from the task's base",
        ),
        (
            r#"sed -u 's/"protected_paths":\[[^]]*\]/"protected_paths":[]/' | "$@""#.into(),
            "echo >LICENSE",
            "protected or outside the project: LICENSE",
        ),
        (
            rewrite_merge(r#"s/Injected/&\\\\\", \\\\\"acceptance\\\\\": \\\\\"id/g"#),
            "echo >work.txt; cyclopsctl tasks add Injected",
            "has an acceptance command",
        ),
        (
            r#"{ while test ! -e ~/requested && IFS= read -r line; do printf '%s\n' "$line"; done
                 echo '{"message":{"merge_answered":{"Ok":{"merged":null}}}}'; exec cat; } |
               "$@" | sed -u -e "/{\"merge\":/{w $HOME/request" -e 'e touch ~/requested' -e 'd}'"#
                .into(),
            "echo >work.txt",
            "reported its task as done without a merge",
        ),
    ] {
        let (project, fake) = create_project("1:pending", &launcher, "");
        fake.script_task_turn(Implement, "1", [run_shell(work)]);
        project
            .run_cli(&format!("{RUN} --keep-going"))
            .assert_exit_code(2)
            .assert_stdout_contains("worker box-1 failed: its result is invalid")
            .assert_stdout_contains(expected);
        assert_eq!(
            (project.list_statuses(), project.run_git("rev-list --count main")),
            ("1:pending".into(), "1".into())
        );

        write_launcher(&project, "exec \"$@\"");
        project.run_cli(RUN).assert_success();
        assert_eq!(project.run_git("ls-files *.txt LICENSE"), "shared.txt\ntask-1.txt");
    }
}
