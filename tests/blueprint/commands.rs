//! The end-to-end flow from an idea to verified commits, and the read-only commands.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::{DEMO, NEW, create_approved_blueprint, create_project_with_provider, read_state};
use test_support::Project;
use test_support::fake::{FakeBridge, Other, Step, emit_text};
use test_support::fake_provider::{KEY, ScriptedReply, get_document, mask_blueprint_ids};

fn emit_two_task_plan() -> Step {
    let details = ["FR-1 FR-3 FR-4 FR-5 FR-6 FR-7", "FR-2 NFR-1 NFR-2 NFR-3"];
    let task = |id: u32, dependencies: &[u32]| {
        json!({
            "id": id, "title": format!("Build FR-{id}"), "description": "What", "details": details[id as usize - 1],
            "testStrategy": "Proof", "priority": "high", "dependencies": dependencies, "complexity": 3,
        })
    };
    emit_text(json!({"tasks": [task(1, &[]), task(2, &[1])]}).to_string())
}

#[test]
fn idea_becomes_verified_commits_with_requirement_ids() {
    let mut project = Project::new_empty();
    project
        .run_cli(DEMO)
        .assert_success()
        .assert_stderr_contains("scripted")
        .assert_stdout_contains("approved")
        .assert_stdout_contains("cd plan && cyclopsctl init");
    assert_eq!(
        project.read_all_files().keys().filter(|path| path.starts_with("plan/")).count(),
        15
    );

    project.root.push("plan");
    let fake = FakeBridge::install(&mut project);
    fake.script_next_turn(Other, [emit_two_task_plan()]);
    project.run_cli("init").assert_success();
    let planning = fake.list_turns().remove(0).text;
    for expected in ["FR-1", "FR-7", "NFR-3", "database.sql", "openapi.yaml"] {
        assert!(planning.contains(expected), "{expected} is not in:\n{planning}");
    }
    // The check that `init` chose would need the real product, which the fake agent does not write.
    project.commit_all();
    project.run_cli("run --cycles 2 --commit --check 'git --version'").assert_success();
    assert_eq!(project.run_git("log --format=%s"), "Task 2: Build FR-2\nTask 1: Build FR-1\nStart");
    for (revision, path) in [("HEAD~", "task-1.txt"), ("HEAD", "task-2.txt")] {
        let commit = project.run_git(&format!("show --format=%b --name-only {revision}"));
        assert!(
            commit.contains("Checked with: git --version") && commit.contains(path),
            "{commit}"
        );
    }
    assert_eq!(project.run_git("status --porcelain"), "");
    assert_eq!(project.list_statuses(), "1:done 2:done");
    let report = project.run_cli("report --requirements --format json").parse_json();
    let requirements = report["requirements"].as_array().unwrap();
    assert_eq!(requirements.len(), 10, "{report}");
    assert!(requirements.iter().all(|requirement| requirement["status"] == "done"), "{report}");

    // `plan` is now a project root, and the store is found in its parent directory.
    project
        .run_cli("blueprint revise 'add a waiting list'")
        .assert_success()
        .assert_stdout_contains("cyclopsctl bootstrap");
    assert!(project.read_file("prd.md").contains("FR-8"));
}

#[test]
fn init_selects_check_command_of_backend_runtime() {
    let (mut project, provider) = create_project_with_provider();
    let in_java = |agent| {
        let text = get_document(agent)
            .to_string()
            .replace("node:22-alpine", "maven:3")
            .replace("npm test", "mvn test");
        ScriptedReply::Text(text.replace(r#""runtime":"node""#, r#""runtime":"java""#))
    };
    provider
        .enqueue_replies("architecture", [in_java("architecture")])
        .enqueue_replies("devops", [in_java("devops")]);
    project.run_cli(NEW).assert_success();
    project.root.push("plan");
    FakeBridge::install(&mut project).script_next_turn(Other, [emit_two_task_plan()]);
    project.run_cli("init").assert_success().assert_stderr_contains("mvn test");
}

#[test]
fn read_only_commands_create_no_store() {
    let project = Project::new_empty();
    project
        .run_cli("blueprint list")
        .assert_success()
        .assert_stdout_contains("There are no blueprints");
    let listing = project.run_cli("blueprint list --format json").assert_success().parse_json();
    assert_eq!(listing, json!({"blueprints": []}));
    insta::allow_duplicates! {
        for command in ["show", "stats", "export", "resume", "revise more"] {
            assert_snapshot!(project.run_cli(&format!("blueprint {command}")), @r#"
            exit code: 1
            --- stderr
            cyclopsctl: error: this project has no blueprint
            next: create one: cyclopsctl blueprint new "YOUR IDEA"
            "#);
        }
    }
    assert!(project.read_all_files().is_empty());
}

#[test]
fn blueprint_is_selected_by_id_prefix_or_working_directory() {
    let mut project = Project::new_empty();
    for arguments in ["'book fields' --out a", "'book pitches' --out b"] {
        project
            .run_cli(&format!("blueprint new {arguments} --provider demo --yes"))
            .assert_success();
    }
    let idea = |project: &Project, id: &str| {
        project.run_cli(&format!("blueprint show {id} --format json")).assert_success().parse_json()
            ["design"]["idea"]
            .take()
    };
    assert_eq!(idea(&project, ""), "book pitches");
    assert_eq!(idea(&project, "Book-F"), "book fields");
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint show book")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the id prefix `book` is ambiguous: book-pitches-[SUFFIX], book-fields-[SUFFIX]
    next: use a longer prefix
    ");
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint show ../x")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: there is no blueprint `../x`
    next: run `cyclopsctl blueprint list` to see the ids
    ");
    project
        .run_cli("blueprint list")
        .assert_success()
        .assert_stdout_contains("approved")
        .assert_stdout_contains("Football field booking");
    project.root.push("a");
    assert_eq!(idea(&project, ""), "book fields");
}

#[test]
fn show_file_prints_exported_content() {
    let (project, _provider) = create_approved_blueprint();
    let output = project.run_cli("blueprint show --file database.sql").assert_success();
    assert_eq!(output.stdout, project.read_file("plan/database.sql"));
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint show --file ../x")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: book-football-fields-[SUFFIX] has no file `../x`
    next: available files: overview.md, requirements.md, architecture.md, architecture.mmd, database.md, database.sql, erd.mmd, api.md, openapi.yaml, devops.md, Dockerfile, docker-compose.yml, github-actions.yml, prd.md, blueprint.json
    ");
}

#[test]
fn show_prints_understanding_and_review_issues() {
    let (project, _provider) = create_approved_blueprint();
    project
        .run_cli("blueprint show")
        .assert_success()
        .assert_stdout_contains("F-4 Players book")
        .assert_stdout_contains("suggestion (database)");
}

#[test]
fn stats_separate_reported_from_estimated_tokens() {
    let (project, _provider) = create_approved_blueprint();
    let stats = project.run_cli("blueprint stats --format json").assert_success().parse_json();
    assert_eq!(stats["engineering"]["calls"], 6);
    assert_eq!(stats["total"]["reported"], json!({"input": 700, "output": 70}));
    assert_eq!(stats["total"]["estimated"], json!({"input": 0, "output": 0}));
    project
        .run_cli("blueprint stats")
        .assert_success()
        .assert_stdout_contains("$1.7500")
        .assert_output_lacks("estimated");

    project.run_cli(DEMO).assert_success();
    project
        .run_cli("blueprint stats")
        .assert_success()
        .assert_stdout_contains("Tokens estimated")
        .assert_output_lacks("reported");
}

#[test]
fn call_log_records_every_call_with_key_redacted() {
    let (project, provider) = create_project_with_provider();
    provider.enqueue_replies("api", [ScriptedReply::Text(format!("Your key is {KEY}."))]);
    project
        .run_cli(&NEW.replace("fields", &format!("fields {KEY}")))
        .assert_success()
        .assert_output_lacks(KEY);
    let id = read_state(&project)["id"].take();
    let log = project.read_file(&format!(".cyclopsctl/blueprints/{}.jsonl", id.as_str().unwrap()));
    let calls: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(calls.len(), provider.list_requests().len());
    let api: Vec<_> = calls.iter().filter(|call| call["agent"] == "api").collect();
    assert_eq!([&api[0]["outcome"], &api[1]["purpose"]], ["unusable", "repair"]);
    for (path, bytes) in project.read_all_files() {
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{path}");
    }
}

#[test]
fn instructions_of_clean_run_fit_token_budget() {
    let (project, provider) = create_project_with_provider();
    project.run_cli(NEW).assert_success();
    let char_count: usize =
        provider.list_requests().iter().map(|request| request.get_instructions().len()).sum();
    // Three characters per token overestimates the token count of this text.
    assert!(char_count / 3 <= 8000, "{char_count} characters");
}
