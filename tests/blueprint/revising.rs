//! `revise` reruns only the affected stages, preserves ids and prints the diff.

use serde_json::{Value, json};

use crate::{DEMO, create_approved_blueprint, read_state};
use test_support::Project;
use test_support::fake_provider::{
    ScriptedReply, get_document, push_entry, reply_with, reply_with_edit,
};

fn reply_with_impact(documents: &[&str], edit: impl FnOnce(&mut Value)) -> ScriptedReply {
    let mut understanding = get_document("discovery")["understanding"].take();
    push_entry(
        &mut understanding["assumptions"],
        json!("How do players pay? Assumed: By card when they book"),
    );
    push_entry(
        &mut understanding["assumptions"],
        json!("Who lists the fields? Assumed: Many independent owners"),
    );
    edit(&mut understanding);
    reply_with(json!({"understanding": understanding, "documents": documents}))
}

#[test]
fn new_feature_updates_dependent_documents() {
    let project = Project::new_empty();
    project.run_cli(DEMO).assert_success();
    project
        .run_cli("blueprint revise 'add a waiting list'")
        .assert_success()
        .assert_stdout_contains("+ requirements > functional_requirements > FR-8: A player joins")
        .assert_stdout_contains("+ database > entities > waiting_list")
        .assert_stdout_contains("+ api > endpoints > POST /waiting-list")
        .assert_output_lacks("  - ")
        .assert_output_lacks("↻ devops")
        .assert_output_lacks("reused");
    assert!(project.read_file("plan/openapi.yaml").contains("/waiting-list"));
    project
        .run_cli("blueprint revise 'add it again'")
        .assert_success()
        .assert_stderr_contains("found nothing to change");
}

#[test]
fn single_document_change_reruns_only_its_stage_and_review() {
    let (project, provider) = create_approved_blueprint();
    provider.enqueue_replies("change", [reply_with_impact(&["devops"], |_| ())]);
    provider.enqueue_replies(
        "devops",
        [reply_with_edit("devops", |document| document["logging"] = json!("To Loki."))],
    );
    let revised = project
        .run_cli("blueprint revise 'log to Loki' --format json")
        .assert_success()
        .parse_json();
    assert!(
        provider.list_agent_requests("devops")[0]
            .get_last_message()
            .contains("requests: log to Loki")
    );
    assert_eq!(provider.take_call_sequence(), "change devops reviewer");
    assert_eq!(revised["changes"].as_array().unwrap().len(), 1);
    assert_eq!(revised["changes"][0]["path"], json!(["devops", "logging"]));
}

#[test]
fn revise_preserves_ids_when_model_renumbers() {
    let (project, provider) = create_approved_blueprint();
    let before = read_state(&project)["design"].take();
    let reversed = |list: &mut Value, prefix: &str| {
        let list = list.as_array_mut().unwrap();
        list.reverse();
        list.iter_mut()
            .zip(1..)
            .for_each(|(entry, number)| entry["id"] = json!(format!("{prefix}-{number}")));
    };
    provider.enqueue_replies(
        "change",
        [reply_with_impact(&[], |document| reversed(&mut document["core_features"], "F"))],
    );
    let requirements = reply_with_edit("requirements", |document| {
        reversed(&mut document["functional_requirements"], "FR")
    });
    provider.enqueue_replies("requirements", [requirements]);
    let revised =
        project.run_cli("blueprint revise reorder --format json").assert_success().parse_json();
    assert_eq!(revised["changes"], json!([]));
    assert_eq!(
        revised["design"]["requirements"]["functional_requirements"][0],
        before["requirements"]["functional_requirements"][6]
    );
}

#[test]
fn no_op_change_warns_after_one_call() {
    let (project, provider) = create_approved_blueprint();
    provider.enqueue_replies("change", [reply_with_impact(&[], |_| ())]);
    project
        .run_cli("blueprint revise 'use PostgreSQL'")
        .assert_success()
        .assert_stderr_contains("found nothing to change");
    assert_eq!(provider.take_call_sequence(), "change");
}

#[test]
fn failed_revision_preserves_files_until_resumed() {
    let (project, provider) = create_approved_blueprint();
    let files = || project.read_all_files().split_off("plan/");
    let before = files();
    provider.enqueue_replies(
        "change",
        [reply_with_impact(&["api"], |document| document["title"] = json!("Pitch"))],
    );
    provider.enqueue_replies(
        "api",
        [ScriptedReply::Http(402, json!({"error": {"message": "no credit"}}))],
    );
    project
        .run_cli("blueprint revise 'call it Pitch, and drop PATCH'")
        .assert_exit_code(2)
        .assert_stderr_contains("no credit");
    assert_eq!(files(), before);

    provider.take_call_sequence();
    project
        .run_cli("blueprint resume")
        .assert_success()
        .assert_stdout_contains("title: Football field booking -> Pitch");
    assert!(provider.list_agent_requests("api")[0].get_last_message().contains("drop PATCH"));
    assert_eq!(provider.take_call_sequence(), "api reviewer");
}

#[test]
fn revise_removes_obsolete_file() {
    let (project, provider) = create_approved_blueprint();
    let on_mongo = |agent| {
        let text = get_document(agent).to_string().replace("\"postgresql\"", "\"document_store\"");
        ScriptedReply::Text(
            text.replace("postgres:17-alpine", "mongo:8")
                .replace("postgres:", "mongodb:")
                .replace("PostgreSQL 17", "MongoDB 8"),
        )
    };
    provider.enqueue_replies("change", [reply_with_impact(&["architecture"], |_| ())]);
    for agent in ["architecture", "database", "devops"] {
        provider.enqueue_replies(agent, [on_mongo(agent)]);
    }
    project
        .run_cli("blueprint revise 'use MongoDB'")
        .assert_success()
        .assert_stdout_contains("1 removed");
    let files = project.read_all_files();
    assert!(files.contains_key("plan/database.json") && !files.contains_key("plan/database.sql"));
}

#[test]
fn new_column_reaches_later_stages_and_prd() {
    let (project, provider) = create_approved_blueprint();
    let column = json!({"name": "referee_name", "type": "string"});
    let database = reply_with_edit("database", |document| {
        push_entry(&mut document["entities"][2]["fields"], column)
    });
    provider.enqueue_replies("change", [reply_with_impact(&["database"], |_| ())]);
    provider.enqueue_replies("database", [database]);
    project.run_cli("blueprint revise 'store the referee'").assert_success();
    let request = provider.list_agent_requests("api").remove(0);
    for expected in
        ["store the referee", "added database > entities > bookings > fields > referee_name"]
    {
        assert!(request.get_last_message().contains(expected), "{expected}");
    }
    let prd = project.read_file("plan/prd.md");
    let section = prd.split("### ").find(|section| section.starts_with("FR-4")).unwrap();
    for expected in ["`referee_name` (string)", "`POST /bookings`", "exactly one succeeds"] {
        assert!(section.contains(expected), "{expected} is not in {section}");
    }
}

#[test]
fn change_outside_requirements_reaches_prd() {
    let (project, provider) = create_approved_blueprint();
    let devops = reply_with_edit("devops", |document| document["logging"] = json!("To Loki."));
    provider
        .enqueue_replies("change", [reply_with_impact(&["devops"], |_| ())])
        .enqueue_replies("devops", [devops]);
    project.run_cli("blueprint revise 'centralize the logs'").assert_success();
    let prd = project.read_file("plan/prd.md");
    assert!(prd.contains("- centralize the logs") && prd.contains("To Loki."), "{prd}");
}
