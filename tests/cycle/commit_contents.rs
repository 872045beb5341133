//! The files that a commit and a saved branch contain, and those that they exclude.

use crate::commit::{create_git_project, create_subdirectory_project};
use crate::*;
use test_support::fake::*;

const RUN: &str = "run --commit --cycles 1";
const SECRET: &str = "made-up-0123456789";
const CREATE_EXCLUDED_FILES: &str = "
    mkdir -p node_modules/a tools/env/lib keys
    touch node_modules/a/index.js tools/env/pyvenv.cfg tools/env/lib/site.py
    touch .netrc .dev.vars credentials.json prod.tfstate keys/master.key keys/id_rsa keys/id_rsa.pub .env.local
    echo '-----BEGIN EC PRIVATE KEY-----' >keys/server
    echo '-----BEGIN CERTIFICATE-----' >keys/root.pem
    dd if=/dev/null of=model.bin bs=1 seek=52428801";

/// Lists the files of `revision`, without those that the fixture and the fake agent write.
fn list_files(project: &Project, revision: &str) -> String {
    let files = project.run_git(&format!("ls-tree -r --name-only {revision}"));
    let is_listed = |path: &&str| {
        ![".cyclopsctl/", "task-", "old.txt"].iter().any(|prefix| path.starts_with(prefix))
            && !path.ends_with("-prompt.md")
    };
    files.lines().filter(is_listed).collect::<Vec<_>>().join(" ")
}

fn create_project_with_secret(tasks: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_git_project(tasks);
    project.write_file("web/.env.local", format!("DATABASE_URL=postgres://app:{SECRET}@db/app"));
    (project, fake)
}

#[track_caller]
fn assert_history_lacks_secret(project: &Project) {
    assert!(!project.run_git("log --all --patch").contains(SECRET));
}

#[test]
fn excluded_files_are_listed_and_in_no_commit() {
    for last_command in ["true", "git add -A", "git add -A && git commit -qm Agent"] {
        let (project, fake) = create_git_project("1:pending 2:pending");
        let steps = [run_shell(CREATE_EXCLUDED_FILES), run_shell(last_command)];
        fake.script_next_turn(Implement, steps);
        let output = project.run_cli(RUN).assert_success();
        output.assert_stderr_contains("excluded from the commit: .dev.vars (a credential file), ");
        project.run_cli(RUN).assert_success();
        assert_eq!(list_files(&project, "HEAD"), "keys/id_rsa.pub keys/root.pem");
        assert_eq!(project.run_git("log --format=%s"), "Task 2: Title 2\nTask 1: Title 1\nStart");
    }
}

#[test]
fn saved_branch_has_same_exclusions_and_redacted_secrets() {
    let (project, fake) = create_project_with_secret("1:pending");
    let steps = [run_shell(CREATE_EXCLUDED_FILES), write_file("broken", format!("key {SECRET}"))];
    fake.script_next_turn(Implement, steps);
    project.run_cli(&format!("{RUN} --keep-going {CHECK}")).assert_exit_code(2);
    let branch = project.run_git("branch --list 'cyclopsctl-*' --format=%(refname)");
    assert_eq!(list_files(&project, &branch), "broken keys/id_rsa.pub keys/root.pem");
    assert_eq!(project.run_git(&format!("show {branch}:broken")), "key [redacted]");
    assert_history_lacks_secret(&project);
}

#[test]
fn formerly_ignored_files_are_in_no_later_commit() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file(".gitignore", "data/\n/app/local*\n");
    project.write_file("app/main", "code");
    project.commit_all();
    project.write_file("data/users.db", "private");
    project.write_file("app/local [1].yml", "private");
    fake.script_task_turn(Implement, "1", [run_shell("echo dist >.gitignore; git mv app web")])
        .script_task_turn(Implement, "2", [write_file("data/users.db", "new"), DefaultBehavior]);
    let output = project.run_cli(RUN).assert_success();
    output.assert_stderr_contains("web/local [1].yml (ignored at the cycle's start)");
    project.run_cli(RUN).assert_success();
    assert_eq!(list_files(&project, "HEAD"), ".gitignore web/main");
}

#[test]
fn tracked_and_fixture_files_are_committed() {
    let (project, fake) = create_runnable_project("1:pending");
    for path in [".env.test", "node_modules/a.js", "credentials.json", "run.log"] {
        project.write_file(path, "old\n");
    }
    project.write_file(".gitignore", "*.log\n");
    project.commit_all();
    project.run_git("add -f run.log");
    project.run_git("commit -qm Log");
    let command = "mkdir tests; for path in .env.test node_modules/b.js credentials.json run.log \
        tests/input.tmp tests/expected.log; do echo new >>$path; done; git add -f tests";
    fake.script_next_turn(Implement, [run_shell(command)]);
    project.run_cli(&format!("{RUN} --check 'touch generated.lock'")).assert_success();
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_snapshot!(list_files(&project, "HEAD"), @".env.test .gitignore credentials.json generated.lock node_modules/a.js node_modules/b.js run.log tests/expected.log tests/input.tmp");
}

#[test]
fn moved_tracked_credential_file_is_committed() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("app/credentials.json", "{}");
    project.commit_all();
    fake.script_next_turn(Implement, [run_shell("mv app web && touch web/.netrc")]);
    project.run_cli(RUN).assert_success();
    assert_eq!(list_files(&project, "HEAD"), "web/credentials.json");
}

#[test]
fn change_outside_subdirectory_project_is_committed() {
    let (project, fake) = create_subdirectory_project("1:pending");
    fake.script_next_turn(Implement, [write_file("../shared/library", "new")]);
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("show HEAD:shared/library"), "new");
    assert_eq!(project.run_git("status --porcelain"), "M  sibling.txt");
}

#[test]
fn file_type_changes_are_committed() {
    let (project, fake) = create_runnable_project("1:pending");
    for path in ["file", "directory/child", "link/child", "script"] {
        project.write_file(path, "old");
    }
    project.commit_all();
    let command = r"rm -r file directory link; mkdir file; touch file/child directory
        ln -s file link; chmod +x script; touch $(printf 'caf\351') || true";
    fake.script_next_turn(Implement, [run_shell(command)]);
    project.run_cli(RUN).assert_success();
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn sparse_checkout_keeps_absent_files() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file("absent/file", "old");
    project.write_file("present/file", "old");
    project.commit_all();
    project.run_git("sparse-checkout set --cone .cyclopsctl present");
    fake.script_next_turn(Implement, [write_file("added/file", "new")]);
    project.run_cli(RUN).assert_success();
    assert_eq!(list_files(&project, "HEAD"), "absent/file added/file present/file");
}

#[test]
fn secret_in_file_triggers_correction() {
    for last_command in ["true", "git add client.js && git commit -qm Agent"] {
        let (project, fake) = create_project_with_secret("1:pending");
        let steps = [write_file("client.js", SECRET), run_shell(last_command)];
        fake.script_next_turn(Implement, steps)
            .script_next_turn(Correction, [write_file("client.js", "process.env.DATABASE_URL")]);
        let output = project.run_cli(&format!("{RUN} --corrections 1")).assert_success();
        output.assert_output_lacks(SECRET);
        assert!(fake.list_turns()[2].text.contains("`.env*` file is in client.js"));
        assert_history_lacks_secret(&project);
    }
}

#[test]
fn value_that_base_commit_contains_is_no_violation() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(".env.example", format!("APP_SECRET={SECRET}"));
    project.commit_all();
    project.write_file(".env", format!("APP_SECRET={SECRET}"));
    fake.script_next_turn(Implement, [write_file("compose.yml", SECRET)]);
    project.run_cli(RUN).assert_success();
}

#[test]
fn secrets_are_redacted_in_tasks_notes_prompts_and_context_file() {
    let (mut project, fake) = create_project_with_secret("1:pending 2:pending");
    let token = r#"made"up\token-1"#;
    project.set_variable("DEPLOY_TOKEN", token);
    project.set_variable("DB_PASSWORD", "postgres");
    let advance = format!("handover advance 1 --notes 'postgres: {SECRET} {token}'");
    fake.script_next_turn(
        Implement,
        [call_cli(&format!("tasks add 'Rotate {SECRET}'")), DefaultBehavior],
    )
    .script_next_turn(Update, [write_file(CONTEXT, SECRET), call_cli(&advance)]);
    project.run_cli("run --commit --cycles 2").assert_success().assert_output_lacks(SECRET);

    let prompt = &fake.list_turns()[2].text;
    assert!(
        prompt.contains("postgres: [redacted] [redacted]") && !prompt.contains(SECRET),
        "{prompt}"
    );
    assert_history_lacks_secret(&project);
    for (path, bytes) in project.read_all_files() {
        let text = String::from_utf8_lossy(&bytes);
        let is_record = path.starts_with(".cyclopsctl/");
        assert!(!is_record || !(text.contains(SECRET) || text.contains("token-1")), "{path}");
    }
}
