//! What `init` finds in an existing project: checks, plans, a config and other tools' rules.

use serde_json::json;
use test_support::Project;
use test_support::fake::FakeBridge;

const CONFIG: &str = "cyclopsctl.toml";
const KIRO_PATH: &str = ".kiro/specs/fares/tasks.md";

#[test]
fn dry_run_reports_check_that_exits_by_itself() {
    let build_manifest = |script: &str| json!({"scripts": {"test": script}}).to_string();
    let (jest, node) = (build_manifest("jest --watchAll"), build_manifest("node --test --watch"));
    let bun = r#"{"packageManager": "bun@1.3.0", "scripts": {"test": "x"}}"#;
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Files, &[&str]); 6] = [
        (&[("package.json", &jest)], &["npm test -- --watchAll=false"]),
        (&[("package.json", &node)], &["npm exec --no --call 'node --test'"]),
        (&[("package.json", bun), ("pnpm-lock.yaml", "")], &["bun run test"]),
        (&[("Makefile", "test:\n\tcargo watch -x test\n"), ("Cargo.toml", "")], &["cargo test"]),
        (&[("composer.json", &node)], &["composer test"]),
        (
            &[("api/go.mod", ""), ("apps/my web/package.json", bun)],
            &["cd api && go test ./...", "cd 'apps/my web' && bun run test"],
        ),
    ];
    for (files, expected) in cases {
        let project = Project::new_empty();
        files.iter().for_each(|(path, text)| project.write_file(path, text));
        let output = project.run_cli("init --dry-run --format json").assert_success().parse_json();
        assert_eq!(output["checks"], json!(expected));
    }
}

#[cfg(unix)]
#[test]
fn existing_config_gets_missing_checks_and_force_preserves_agents() {
    let project = Project::with_tasks("1:pending");
    let config = "agent = \"mine\"\n\n[agents.mine]\ncommand = [\"mine\"]\n";
    project.write_file(CONFIG, config);
    ["api", "web"].iter().for_each(|name| project.write_file(&format!("{name}/gradlew"), ""));
    for arguments in ["init", "init --force-all"] {
        project.run_cli(arguments).assert_success();
        let table: toml::Table = project.read_file(CONFIG).parse().unwrap();
        assert_eq!(table["checks"][1]["name"].as_str(), Some("web"));
        assert_eq!(table["agent"].as_str(), Some("mine"));
        assert!(table["agents"].get("mine").is_some() && !table.contains_key("task_order"));
    }
    assert!(!project.root.join(".cursor").exists());
}

#[test]
fn run_commit_works_directly_after_init_imports_plan() {
    let mut project = Project::new_empty();
    FakeBridge::install(&mut project);
    project.write_file(".gitignore", "*.log\n");
    project.commit_all();
    project.write_file(KIRO_PATH, "- [ ] 1. Docks\n- [ ] 2. Fares\n");
    project.run_cli("init --yes").assert_success().assert_stderr_contains("Imported 2 tasks");
    assert!(project.read_file(CONFIG).contains("\ntask_order = \"priority\""));
    project.run_cli("run --commit --cycles 1").assert_success();
    assert_eq!(project.run_git("status --porcelain"), "");
}

#[test]
fn uncommitted_gitignore_edit_still_blocks_commit() {
    let mut project = Project::with_tasks("1:pending");
    FakeBridge::install(&mut project);
    project.write_file(".gitignore", "*.log\n");
    project.commit_all();
    project.write_file(".gitignore", "*.log\nprivate\n");
    project.run_cli("init").assert_success();
    project
        .run_cli("run --commit --cycles 1")
        .assert_exit_code(1)
        .assert_stderr_contains(".gitignore");
}

#[test]
fn several_plans_invalid_queue_and_conflicting_rule_are_reported() {
    let project = Project::new_empty();
    project.write_file(".taskmaster/tasks/tasks.json", "");
    project.write_file(KIRO_PATH, "- [ ] 1. Docks\n");
    project.write_file("specs/001-maps/tasks.md", "- [ ] T001 Maps\n");
    project.write_file(".cursor/rules/on.mdc", "---\nalwaysApply: true\n---\nRun task-master next");
    project
        .write_file(".cursor/rules/off.mdc", "---\nalwaysApply: false\n---\nRun task-master next");
    (project.run_cli("init --yes").assert_success())
        .assert_stderr_contains("the Task Master queue was not imported")
        .assert_stderr_contains("`cyclopsctl tasks import specs/001-maps/tasks.md`")
        .assert_stderr_contains("on.mdc tells every agent")
        .assert_output_lacks("off.mdc")
        .assert_output_lacks("Imported");
}

#[test]
fn profile_names_are_shared_by_init_and_run() {
    let project = Project::with_tasks("1:pending");
    for name in ["overnight", "low-credits"] {
        project.run_cli(&format!("init --profile {name}")).assert_success();
    }
    project
        .run_cli("run --dry-run --profile low-credits")
        .assert_success()
        .assert_stdout_contains("composer-2.5-fast");
    project
        .run_cli("init --profile other")
        .assert_exit_code(1)
        .assert_stderr_contains("unknown profile");
}

#[test]
fn unattended_run_requires_explicit_check_setting() {
    let mut project = Project::with_tasks("1:pending");
    FakeBridge::install(&mut project);
    project.run_cli("init").assert_success();
    project.write_file("Makefile", "test:\n\ttrue\n");
    project.commit_all();
    project
        .run_cli("run --profile overnight")
        .assert_exit_code(1)
        .assert_stderr_contains("`make test`");
    project.run_cli("run --profile overnight --check=").assert_success();
}
