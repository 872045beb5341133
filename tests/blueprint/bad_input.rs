//! Invalid arguments, provider errors, and invalid or truncated replies.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::{CLEAN_RUN, NEW, create_approved_blueprint, create_project_with_provider, read_state};
use test_support::fake_provider::{
    ScriptedReply, get_document, mask_blueprint_ids, push_entry, reply_with, reply_with_edit,
};
use test_support::{Project, normalize_text};

const STORE: &str = ".cyclopsctl/blueprints/blueprints.db";

fn reply_with_error(status: u16, message: &str) -> ScriptedReply {
    ScriptedReply::Http(status, json!({"error": {"code": status, "message": message}}))
}

#[test]
fn invalid_arguments_are_rejected_without_side_effects() {
    let (mut project, provider) = create_project_with_provider();
    insta::allow_duplicates! {
        for idea in ["''", "' \n '", "..."] {
            assert_snapshot!(project.run_cli(&format!("blueprint new {idea}")), @"
            exit code: 1
            --- stderr
            cyclopsctl: error: the idea is empty
            next: provide text with at least one letter or digit
            ");
        }
    }
    assert_snapshot!(project.run_cli(&format!("blueprint new {}", "é".repeat(20_001))), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the idea is longer than 20000 characters
    next: shorten it; if it is a complete PRD, pass it to `cyclopsctl init` instead
    ");
    project.write_file("notes", "mine");
    assert_snapshot!(project.run_cli("blueprint new shop --out notes/plan"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: invalid --out: [ROOT]/notes is not a directory
    next: pass a directory path to --out
    ");
    project.environment.remove("OPENROUTER_API_KEY");
    assert_snapshot!(project.run_cli(NEW), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: OPENROUTER_API_KEY is not set
    next: create a key at https://openrouter.ai/keys, then export it or put OPENROUTER_API_KEY=your-key in .env; --provider demo needs no key
    ");
    assert_eq!(provider.take_call_sequence(), "");
    assert_eq!(project.read_all_files().len(), 1);
}

#[test]
fn rejected_api_key_fails_resumably_without_retry() {
    let (project, provider) = create_project_with_provider();
    provider.enqueue_replies("discovery", [reply_with_error(401, "User not found")]);
    assert_snapshot!(mask_blueprint_ids(project.run_cli(NEW)), @"
    exit code: 1
    --- stderr
    Using openrouter (model: google/gemini-3.8-flash).
    → discovery     started
    ✗ discovery     stopped
    cyclopsctl: error: openrouter rejected OPENROUTER_API_KEY (401): User not found
    next: create a key at https://openrouter.ai/keys, and set OPENROUTER_API_KEY to it. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    ");
    assert_eq!(provider.take_call_sequence(), "discovery");
    project.run_cli("blueprint resume --yes").assert_success();
    assert_eq!(provider.take_call_sequence(), CLEAN_RUN);
}

#[test]
fn failed_stage_is_resumable_from_finished_stages() {
    let error_in_200 =
        ScriptedReply::Http(200, json!({"error": {"code": 502, "message": "Model is down"}}));
    let prose = reply_with(json!("Certainly! First, a few thoughts on databases."));
    let wrong_type = reply_with_edit("database", |document| {
        document["entities"][2]["fields"] = json!("id, price")
    });
    let mut report = String::new();
    for replies in [
        vec![reply_with_error(402, "Insufficient credits")],
        vec![error_in_200; 2],
        vec![prose; 2],
        vec![wrong_type; 2],
        vec![reply_with(json!({"tables": []})); 2],
        vec![reply_with(json!([get_document("database")])); 2],
        vec![ScriptedReply::Truncated(String::new()); 5],
    ] {
        let (project, provider) = create_project_with_provider();
        let call_count = replies.len();
        provider.enqueue_replies("database", replies);
        let output = project.run_cli(&format!("{NEW} --quiet --format json")).assert_exit_code(2);
        assert_eq!(output.parse_json()["status"], "needs_attention");
        assert_eq!(provider.list_agent_requests("database").len(), call_count, "{output}");
        report += &normalize_text(&output.stderr);

        provider.take_call_sequence();
        project.run_cli("blueprint resume").assert_success();
        assert_eq!(provider.take_call_sequence(), "database api devops reviewer");
    }
    assert_snapshot!(mask_blueprint_ids(report), @r#"
    cyclopsctl: error: openrouter has no credit or quota left (402): Insufficient credits
    next: add credit, wait for the quota to reset, or use another --provider. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    cyclopsctl: error: openrouter returned a transient error (502): Model is down
    next: try again later. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    cyclopsctl: error: the database agent returned an invalid reply: the reply contains no JSON
    next: try again, or choose a stronger model with --model. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    cyclopsctl: error: the database agent returned an invalid reply: entities[2].fields: invalid type: string "id, price", expected a sequence
    next: try again, or choose a stronger model with --model. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    cyclopsctl: error: the database agent returned an invalid reply: missing field `engine`
    next: try again, or choose a stronger model with --model. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    cyclopsctl: error: the database agent returned an invalid reply: the reply is a list, not an object
    next: try again, or choose a stronger model with --model. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    cyclopsctl: error: the database agent's reply is truncated at the smallest chunk size
    next: raise LLM_MAX_TOKENS, or choose another --model. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    "#);
}

#[test]
fn retry_delay_above_maximum_fails_immediately() {
    let (project, provider) = create_project_with_provider();
    let later = json!({"error": {"message": "Slow down", "details": [{"retryDelay": "3600s"}]}});
    provider.enqueue_replies("discovery", [ScriptedReply::Http(429, later)]);
    assert_snapshot!(mask_blueprint_ids(project.run_cli(NEW)), @"
    exit code: 1
    --- stderr
    Using openrouter (model: google/gemini-3.8-flash).
    → discovery     started
    ✗ discovery     stopped
    cyclopsctl: error: openrouter returned a transient error (429): Slow down
    next: wait 1h, as the provider requested. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    ");
    assert_eq!(provider.take_call_sequence(), "discovery");
}

#[test]
fn transient_errors_cost_one_retry_or_repair() {
    let (project, provider) = create_project_with_provider();
    let fenced = format!("Here you are:\n```json\n{:#}\n```\nEnjoy!", get_document("devops"));
    provider
        .enqueue_replies("discovery", [reply_with(json!({"understanding": {}, "questions": []}))]);
    provider.enqueue_replies("requirements", [reply_with_error(429, "Slow down")]);
    provider.enqueue_replies(
        "architecture",
        [reply_with_edit("architecture", |document| document["runtime"] = json!("cobol"))],
    );
    provider.enqueue_replies(
        "api",
        [reply_with_edit("api", |document| document["endpoints"][0]["roles"] = Value::Null)],
    );
    provider.enqueue_replies("devops", [ScriptedReply::Text(fenced)]);
    project.run_cli(NEW).assert_success().assert_stderr_contains("Slow down");
    assert!(
        provider.list_agent_requests("architecture")[1]
            .get_last_message()
            .contains("runtime: unknown variant")
    );
    assert_eq!(
        provider.take_call_sequence(),
        "discovery discovery requirements requirements architecture architecture database api devops reviewer"
    );
}

#[test]
fn truncated_list_is_requested_in_pages() {
    let (reference, _) = create_approved_blueprint();
    let database = get_document("database");
    let page = |from: usize, to: usize| {
        reply_with(
            json!({"entities": database["entities"].as_array().unwrap()[from..to], "more": to < 4}),
        )
    };
    // Valid JSON at the token limit may be incomplete, and some providers do not report truncation.
    let fragment = json!({"engine": "postgresql", "entities": [database["entities"][0]]});
    let unreported = ScriptedReply::Text(database.to_string()[..900].into());
    for truncated in [ScriptedReply::Truncated(fragment.to_string()), unreported] {
        let (project, provider) = create_project_with_provider();
        let malformed = reply_with(json!({"entities": ["users"], "more": true}));
        let rest = reply_with_edit("database", |document| document["entities"] = json!([]));
        provider.enqueue_replies(
            "database",
            [truncated.clone(), truncated, malformed, page(0, 3), page(2, 4), rest],
        );
        project.run_cli(NEW).assert_success().assert_stderr_contains("requesting it in chunks");
        let requests = provider.list_agent_requests("database");
        assert!(requests[1].get_last_message().contains("at most 12"));
        assert!(requests[4].get_last_message().contains("at most 6"));
        assert!(requests[4].get_last_message().contains("password_hash"));
        assert_eq!(read_state(&project)["design"], read_state(&reference)["design"]);
    }
}

#[test]
fn truncated_devops_files_are_requested_individually() {
    let (project, provider) = create_project_with_provider();
    provider
        .enqueue_replies("devops", [ScriptedReply::Truncated("{\"dockerfile\": \"FROM".into())]);
    project.run_cli(NEW).assert_success();
    assert_eq!(provider.list_agent_requests("devops").len(), 5);
    assert!(project.read_file("plan/github-actions.yml").contains("actions/checkout"));
}

#[test]
fn pagination_without_progress_fails() {
    let (project, provider) = create_project_with_provider();
    let same_page =
        reply_with(json!({"entities": get_document("database")["entities"], "more": true}));
    provider.enqueue_replies(
        "database",
        [ScriptedReply::Truncated(String::new()), same_page.clone(), same_page],
    );
    assert_snapshot!(mask_blueprint_ids(project.run_cli(&format!("{NEW} --quiet"))), @"
    exit code: 2
    --- stderr
    cyclopsctl: error: the database agent returned an invalid reply: pagination of `entities` did not terminate
    next: try again, or choose a stronger model with --model. Finished stages are saved; continue with `cyclopsctl blueprint resume book-football-fields-[SUFFIX]`
    ");
    assert_eq!(read_state(&project)["design"]["database"], Value::Null);
}

#[test]
fn special_characters_in_names_are_escaped() {
    let (project, provider) = create_project_with_provider();
    let names = ["user", "end", "a\"b", "../x"];
    let database = reply_with_edit("database", |document| {
        for name in names {
            let key = json!({"name": name, "type": "integer", "primary_key": true});
            push_entry(
                &mut document["entities"],
                json!({"name": name, "requirements": ["FR-1"], "fields": [key]}),
            );
        }
    });
    let title = json!("../x \u{1b}[2J{{ 7 * 7 }}");
    provider.enqueue_replies(
        "discovery",
        [reply_with_edit("discovery", |document| document["understanding"]["title"] = title)],
    );
    provider.enqueue_replies("database", [database]);
    project
        .run_cli("blueprint new ../x --yes")
        .assert_success()
        .assert_output_lacks("\u{1b}")
        .assert_stderr_contains("{{ 7 * 7 }}");

    let id = read_state(&project)["id"].as_str().unwrap().to_owned();
    let is_expected_path =
        |path: &String| path.starts_with(".cyclopsctl/") || path.starts_with(&id);
    assert!(project.read_all_files().keys().all(is_expected_path));
    assert!(!project.root.join("../x").exists());
    let sql = project.read_file(&format!("{id}/database.sql"));
    assert!(
        ["\"user\"", "\"end\"", "\"a\"\"b\"", "\"../x\""].iter().all(|name| sql.contains(name))
    );
}

#[test]
fn corrupt_store_is_reported_without_modification() {
    let project = Project::new_empty();
    project.write_file(STORE, "not a database, but long enough to be taken for one".repeat(9));
    assert_snapshot!(project.run_cli("blueprint list"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: cannot access the database [ROOT]/.cyclopsctl/blueprints/blueprints.db: file is not a database
    next: check the free disk space and the file's permissions; if it is corrupt, rename it
    ");
    assert!(project.read_file(STORE).starts_with("not a database"));
}

#[test]
fn newer_store_version_is_rejected() {
    let project = Project::new_empty();
    project.write_file(STORE, "");
    let store = rusqlite::Connection::open(project.root.join(STORE)).unwrap();
    store.pragma_update(None, "user_version", 99).unwrap();
    assert_snapshot!(project.run_cli("blueprint list"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/blueprints/blueprints.db was written by a newer cyclopsctl
    next: upgrade cyclopsctl
    ");
}
