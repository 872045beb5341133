//! `resume` does not rerun finished stages.

use insta::assert_snapshot;
use serde_json::json;

use crate::{DEMO, FakeProvider, NEW, create_project_with_provider, read_state};
use test_support::fake_provider::{ScriptedReply, mask_blueprint_ids, reply_with};
use test_support::{BackgroundProcess, Project, wait_until};

/// The `api` call hangs while `devops` finishes, which requires that they run concurrently.
fn spawn_with_hanging_api_stage() -> (Project, FakeProvider, BackgroundProcess) {
    let (project, provider) = create_project_with_provider();
    provider.enqueue_replies("api", [ScriptedReply::Hang]);
    let running = project.spawn_cli(NEW);
    running.wait_for_output("✓ devops");
    wait_until("the api request arrives", || provider.list_agent_requests("api").len() == 1);
    provider.take_call_sequence();
    (project, provider, running)
}

#[test]
fn resume_after_crash_runs_only_unfinished_stages() {
    let (project, provider, running) = spawn_with_hanging_api_stage();
    assert_eq!(read_state(&project)["status"], "generating");
    insta::allow_duplicates! {
        for command in ["resume --quiet", "revise more --quiet"] {
            let output = project.run_cli(&format!("blueprint {command}"));
            assert_snapshot!(mask_blueprint_ids(output), @"
            exit code: 1
            --- stderr
            cyclopsctl: error: book-football-fields-[SUFFIX] is locked by another command or request
            next: retry when that operation has finished
            ");
        }
    }
    running.kill();
    assert_eq!(read_state(&project)["status"], "confirmed");

    project.run_cli("blueprint resume").assert_success().assert_stderr_contains("reused");
    assert_eq!(provider.take_call_sequence(), "api reviewer");
    assert!(project.read_file("plan/prd.md").contains("FR-1"));
}

#[cfg(unix)]
#[test]
fn sigint_aborts_call_with_resume_hint() {
    let (project, provider, running) = spawn_with_hanging_api_stage();
    running.send_signal(nix::sys::signal::SIGINT);
    running
        .wait_for_exit()
        .assert_exit_code(130)
        .assert_stderr_contains("cyclopsctl blueprint resume book-football-fields-");
    project.run_cli("blueprint resume").assert_success();
    assert_eq!(provider.take_call_sequence(), "api reviewer");
}

#[test]
fn answers_persist_after_failed_discovery_turn() {
    let (project, provider) = create_project_with_provider();
    project.run_cli("blueprint new 'book fields'").assert_exit_code(3);
    provider.enqueue_replies(
        "discovery",
        [ScriptedReply::Http(402, json!({"error": {"message": "no credit"}}))],
    );
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint resume --answer 'In cash'")), @"
    exit code: 1
    --- stderr
    Using openrouter (model: google/gemini-3.8-flash).
    → discovery     started
    ✗ discovery     stopped
    cyclopsctl: error: openrouter has no credit or quota left (402): no credit
    next: add credit, wait for the quota to reset, or use another --provider
    ");
    project.run_cli("blueprint resume --yes").assert_success();
    assert!(provider.list_agent_requests("discovery")[2].get_last_message().contains("In cash"));
}

#[test]
fn resume_exports_approved_blueprint_without_api_key() {
    let (mut project, provider) = crate::create_approved_blueprint();
    std::fs::remove_dir_all(project.root.join("plan")).unwrap();
    project.environment.remove("OPENROUTER_API_KEY");
    project.run_cli("blueprint resume").assert_success().assert_stdout_contains("15 written");
    assert_eq!(provider.take_call_sequence(), "");
}

#[test]
fn concurrent_commands_create_one_store() {
    let project = Project::new_empty();
    let running: Vec<_> =
        (0..4).map(|index| project.spawn_cli(&format!("{DEMO}{index}"))).collect();
    running.into_iter().for_each(|command| _ = command.wait_for_exit().assert_success());
    let listing = project.run_cli("blueprint list --format json").assert_success().parse_json();
    assert_eq!(listing["blueprints"].as_array().unwrap().len(), 4);
}

#[test]
fn version_1_store_opens_without_data_loss() {
    const ID: &str = "book-football-fields-2686ce";
    let mut project = Project::new_empty();
    let directory = ".cyclopsctl/blueprints";
    project.write_file(&format!("{directory}/{ID}.jsonl"), include_bytes!("store-v1/calls.jsonl"));
    let store = rusqlite::Connection::open(project.root.join(directory).join("blueprints.db"));
    store.unwrap().execute_batch(include_str!("store-v1/blueprints.sql")).unwrap();

    let stats = project
        .run_cli(&format!("blueprint stats {ID} --format json"))
        .assert_success()
        .parse_json();
    assert_eq!(stats["total"]["calls"], 2);
    // The fixture was saved during a revision, after the requirements stage.
    let resumed = project.run_cli(&format!("blueprint resume {ID} --format json")).assert_success();
    let resumed = resumed
        .assert_stderr_contains("requirements  reused")
        .assert_output_lacks("↻ devops")
        .parse_json();
    assert_eq!(resumed["status"], "approved");
    assert_eq!(resumed["changes"].as_array().unwrap().len(), 4);
    assert!(project.read_file("plan/database.sql").contains("waiting_list"));
    project.run_cli(&format!("blueprint export {ID} --out copy")).assert_success();
    assert!(project.read_file("copy/prd.md").contains("Interfaces: HTTP"));

    let provider = FakeProvider::install(&mut project, std::time::Duration::ZERO);
    let impact =
        json!({"understanding": resumed["design"]["understanding"], "documents": ["devops"]});
    provider.enqueue_replies("change", [reply_with(impact)]);
    project
        .run_cli(&format!("blueprint revise 'log to Loki' {ID} --provider openrouter"))
        .assert_success();
    assert_eq!(provider.take_call_sequence(), "change devops reviewer");
}
