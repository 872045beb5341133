use super::*;
use crate::commit::create_git_project;

/// Creates a project, runs `script` in it, and commits the result.
fn create_project(script: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_git_project("1:pending");
    run_script(&project, script);
    project.commit_all();
    (project, fake)
}

#[test]
fn rollback_preserves_edit_hidden_from_git() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        for command in ["true", "echo agent >old.txt"] {
            let script = format!("git update-index {flag} old.txt; echo local >old.txt");
            let (project, fake) = create_project(&script);
            run_failing_task(&project, &fake, command);
            assert_eq!(project.read_file("old.txt"), "local\n", "{flag}, {command}");
        }
    }
}

#[test]
fn rollback_returns_moved_ignored_files() {
    let (project, fake) = create_project(
        "mkdir -p app/cache; touch app/main; printf '/app/dev.db\\n/app/cache\\n' >.gitignore
         echo data >app/dev.db; echo entry >app/cache/entry",
    );
    project.write_file("app/.env", "A=1\n");
    run_failing_task(&project, &fake, "git mv app web");
    let contents =
        ["app/dev.db", "app/cache/entry", "app/.env"].map(|path| project.read_file(path));
    assert_eq!(contents, ["data\n", "entry\n", "A=1\n"]);
    assert!(!project.root.join("web").exists());
    assert_eq!(project.run_git("log --all --format=%s -- web/dev.db web/cache web/.env"), "");
}

#[test]
fn rollback_restores_symlink_replaced_by_its_target() {
    let (project, fake) = create_project(
        "echo '*.db' >.gitignore; mkdir storage; touch storage/.keep; echo data >storage/app.db
         ln -s storage data",
    );
    run_failing_task(&project, &fake, "git rm -q data; git mv storage data");
    assert!(project.root.join("data").is_symlink());
    assert_eq!(project.read_file("storage/app.db"), "data\n");
}

#[test]
fn rollback_does_not_write_through_new_symlink() {
    let (project, fake) = create_project("mkdir src ~/other; echo 1 >src/a; echo 2 >~/other/a");
    run_failing_task(&project, &fake, "rm -r src; ln -s ~/other src");
    assert_eq!(run_script(&project, "cat src/a ~/other/a"), "1\n2\n");
}

#[test]
fn rollback_moves_aside_files_that_only_the_cycle_ignored() {
    let (project, fake) = create_project("true");
    let command = "echo out >.gitignore; mkdir out; echo built >out/app; git init -q nested";
    run_failing_task(&project, &fake, command);
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_eq!(read_backups(&project, "out/app"), ["built\n"]);
}

#[test]
fn rollback_preserves_sparse_checkout() {
    let (project, fake) = create_project("mkdir in out; echo 1 >in/a; echo 2 >out/a");
    project.run_git("sparse-checkout set in .cyclopsctl");
    run_failing_task(&project, &fake, "echo half >in/a");
    assert_eq!(project.read_file("in/a"), "1\n");
    assert!(!project.root.join("out").exists());
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn rollback_restores_converted_line_endings() {
    let (project, fake) =
        create_project("echo '*.bat text eol=crlf' >.gitattributes; printf 'a\\r\\n' >run.bat");
    run_failing_task(&project, &fake, "rm run.bat");
    assert_eq!(project.read_file("run.bat"), "a\r\n");
}

#[test]
fn rollback_removes_new_ignored_files_except_build_output() {
    let (project, fake) =
        create_project("printf 'lib\\nbuild\\n' >.gitignore; mkdir lib; touch lib/old");
    run_failing_task(&project, &fake, "mkdir build; echo new | tee lib/new build/app .env");
    let paths = ["lib/new", "lib/old", "build/app", ".env"];
    assert_eq!(paths.map(|path| project.root.join(path).exists()), [false, true, true, true]);
    assert_eq!(read_backups(&project, "-new"), ["new\n"]);
}

#[test]
fn rollback_removes_new_env_file_that_fails_checks() {
    let (project, fake) = create_project("true");
    script_shell(&fake, "echo A=1 >.env; touch broken");
    let check = "--check 'test ! -e broken && test ! -e .env'";
    let output =
        project.run_cli(&format!("run --cycles 1 --commit --keep-going {check} --format json"));
    assert_eq!(format_outcomes(&output), "1:failed");
    assert_eq!(read_backups(&project, "-.env"), ["A=1\n"]);
}

#[test]
fn files_of_new_repository_are_saved_to_branch() {
    let (project, fake) = create_project("true");
    run_failing_task(&project, &fake, "git init -q web; echo work >web/main.js");
    assert!(!project.root.join("web").exists());
    project.run_cli("tasks retry 1 --from-branch").assert_success();
    run_tasks(&project, &fake, "--commit", &["rm broken"]);
    assert_eq!(project.run_git("show HEAD:web/main.js"), "work");
}
