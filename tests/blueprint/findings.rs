//! Check findings and review issues, and the provider calls that fix them.

use serde_json::json;

use crate::{CLEAN_RUN, NEW, create_project_with_provider, read_state};
use test_support::fake_provider::{
    ScriptedReply, get_document, push_entry, reply_with, reply_with_edit, reply_with_enum_mismatch,
};

fn reply_with_blocking_issue(artifact: &str) -> ScriptedReply {
    let issue = json!({"artifact": artifact, "severity": "blocking", "problem": "No refund time."});
    reply_with(json!({"score": 40, "issues": [issue]}))
}

#[test]
fn enum_mismatch_is_fixed_with_one_call() {
    let (project, provider) = create_project_with_provider();
    provider.enqueue_replies("api", [reply_with_enum_mismatch()]);
    project.run_cli(NEW).assert_success().assert_stdout_contains("approved");
    let fix_request = provider.list_agent_requests("api").remove(1);
    let (before, finding) = fix_request.get_last_message().split_once("Fix this:").unwrap();
    assert!(before.contains("/cancellation") && finding.contains("refunded"), "{finding}");
    assert_eq!(provider.take_call_sequence(), CLEAN_RUN.replace("api", "api api"));
}

#[test]
fn finding_is_fixed_before_dependent_stage_runs() {
    let (project, provider) = create_project_with_provider();
    let dangling = |document: &mut serde_json::Value| {
        document["entities"][1]["fields"][1]["references"] = json!("owners");
    };
    provider.enqueue_replies("database", [reply_with_edit("database", dangling)]);
    project.run_cli(NEW).assert_success();
    assert_eq!(provider.take_call_sequence(), CLEAN_RUN.replace("database", "database database"));
}

#[test]
fn unresolved_finding_needs_attention_without_review() {
    let (project, provider) = create_project_with_provider();
    provider.enqueue_replies("api", [reply_with_enum_mismatch(), reply_with_enum_mismatch()]);
    project
        .run_cli(NEW)
        .assert_exit_code(2)
        .assert_stdout_contains("unresolved (api)")
        .assert_stdout_contains("needs_attention")
        .assert_output_lacks("approved");
    assert_eq!(
        provider.take_call_sequence(),
        "discovery requirements architecture database api api devops"
    );
    assert!(project.read_file("plan/api.md").contains("cancellation"));

    project.run_cli("blueprint resume").assert_success().assert_stdout_contains("approved");
    assert_eq!(provider.take_call_sequence(), "api reviewer");
}

#[test]
fn blocking_issue_reruns_only_stages_with_changed_inputs() {
    let refunded_at = json!({"name": "refunded_at", "type": "timestamp"});
    let new_field = reply_with_edit("database", |document| {
        push_entry(&mut document["entities"][3]["fields"], refunded_at)
    });
    let new_description = reply_with_edit("database", |document| {
        document["entities"][3]["description"] = json!("Refunds too.")
    });
    for (revision, expected_reruns) in [(new_field, "database api"), (new_description, "database")]
    {
        let (project, provider) = create_project_with_provider();
        provider.enqueue_replies("reviewer", [reply_with_blocking_issue("database")]);
        provider.enqueue_replies("database", [reply_with(get_document("database")), revision]);
        project.run_cli(NEW).assert_success().assert_stdout_contains("revised");
        assert!(
            provider.list_agent_requests("database")[1]
                .get_last_message()
                .contains("No refund time.")
        );
        assert_eq!(provider.take_call_sequence(), format!("{CLEAN_RUN} {expected_reruns}"));
    }
}

#[test]
fn unchanged_or_invalid_revision_needs_attention() {
    for (revision, expected_finding) in [
        (reply_with(get_document("api")), "No refund time."),
        (reply_with_enum_mismatch(), "refunded"),
    ] {
        let (project, provider) = create_project_with_provider();
        provider
            .enqueue_replies("reviewer", [reply_with_blocking_issue("api")])
            .enqueue_replies("api", [reply_with(get_document("api")), revision]);
        project.run_cli(NEW).assert_exit_code(2);
        assert!(
            read_state(&project)["findings"][0]["message"]
                .as_str()
                .unwrap()
                .contains(expected_finding)
        );
        assert_eq!(provider.take_call_sequence(), format!("{CLEAN_RUN} api"));
    }
}

#[test]
fn failed_revision_preserves_document_and_review() {
    let (project, provider) = create_project_with_provider();
    let prose = reply_with(json!("I would rather not."));
    provider.enqueue_replies("reviewer", [reply_with_blocking_issue("api")]);
    provider.enqueue_replies("api", [reply_with(get_document("api")), prose.clone(), prose]);
    project
        .run_cli(NEW)
        .assert_exit_code(2)
        .assert_stderr_contains("api agent returned an invalid reply");
    assert_eq!(read_state(&project)["design"]["api"]["endpoints"].as_array().unwrap().len(), 12);

    provider.take_call_sequence();
    provider.enqueue_replies(
        "api",
        [reply_with_edit("api", |document| document["authorization"] = json!("Fixed."))],
    );
    project.run_cli("blueprint resume").assert_success().assert_stdout_contains("revised");
    assert_eq!(provider.take_call_sequence(), "api");
}

#[test]
fn max_review_rounds_limits_reviewer_calls() {
    let unreviewed = CLEAN_RUN.replace(" reviewer", "");
    for (rounds, expected_calls) in [(0, unreviewed), (3, format!("{CLEAN_RUN} api reviewer"))] {
        let (mut project, provider) = create_project_with_provider();
        project.set_variable("MAX_REVIEW_ROUNDS", rounds);
        let fixed = reply_with_edit("api", |document| document["authorization"] = json!("Fixed."));
        provider
            .enqueue_replies("reviewer", [reply_with_blocking_issue("api")])
            .enqueue_replies("api", [reply_with(get_document("api")), fixed]);
        project.run_cli(NEW).assert_success().assert_stdout_contains("approved");
        assert_eq!(provider.take_call_sequence(), expected_calls);
    }
}

#[test]
fn size_budget_scales_without_truncating_documents() {
    let (project, provider) = create_project_with_provider();
    let many = reply_with_edit("requirements", |document| {
        for number in 8..=40 {
            let more = json!({"id": format!("FR-{number}"), "text": format!("Rule {number}"), "features": ["F-1"], "acceptance_criteria": ["It holds"]});
            push_entry(&mut document["functional_requirements"], more);
        }
    });
    let meeting_all = reply_with_edit("api", |document| {
        document["endpoints"][1]["requirements"] = (1..=40).map(|n| format!("FR-{n}")).collect();
    });
    provider.enqueue_replies("requirements", [many]).enqueue_replies("api", [meeting_all]);
    project.run_cli(NEW).assert_success();
    assert!(
        provider.list_agent_requests("requirements")[0]
            .get_last_message()
            .contains("about 12 at most")
    );
    assert!(provider.list_agent_requests("api")[0].get_last_message().contains("about 80 at most"));
    assert!(project.read_file("plan/prd.md").contains("Rule 40"));
}

#[test]
fn summaries_use_fast_model_on_best_effort_basis() {
    let (mut project, provider) = create_project_with_provider();
    project.set_variable("SUMMARIZE_WITH_LLM", "true");
    project.set_variable("LLM_FAST_MODEL", "small");
    let rejected = ScriptedReply::Http(402, json!({"error": {"message": "no credit"}}));
    provider.enqueue_replies("summarizer", [reply_with(json!("Seven things to build.")), rejected]);
    project
        .run_cli(NEW)
        .assert_success()
        .assert_stderr_contains("without a summary of the architecture");
    let summaries = provider.list_agent_requests("summarizer");
    assert!(
        summaries.len() == 5 && summaries.iter().all(|request| request.body["model"] == "small")
    );
    let prompt = provider.list_agent_requests("database").remove(0);
    assert!(
        ["Seven things to build.", "FR-7"]
            .iter()
            .all(|text| prompt.get_last_message().contains(text))
    );
}

#[test]
fn init_reports_review_warnings_and_unresolved_findings() {
    let warning =
        json!({"artifact": "api", "severity": "warning", "problem": "Refunds [may] race."});
    let review = ("reviewer", vec![reply_with(json!({"issues": [warning]}))]);
    for ((agent, replies), expected) in [
        (review, vec!["warning (api): Refunds [may] race."]),
        (
            ("api", vec![reply_with_enum_mismatch(); 2]),
            vec!["status is needs_attention", "unresolved (api)"],
        ),
    ] {
        let (mut project, provider) = create_project_with_provider();
        provider.enqueue_replies(agent, replies);
        project.run_cli(NEW);
        project.root.push("plan");
        let output = project.run_cli("init --dry-run").assert_success();
        assert!(expected.iter().all(|text| output.stderr.contains(text)), "{output}");
    }
}

#[test]
fn reviewer_digest_has_criteria_descriptions_filters_and_services() {
    let (project, provider) = create_project_with_provider();
    project.run_cli(NEW).assert_success();
    let request = provider.list_agent_requests("reviewer").remove(0);
    for expected in [
        "exactly one succeeds",
        "A timer in it cancels",
        "filters: city, surface",
        "services: api; db",
    ] {
        assert!(request.get_last_message().contains(expected), "{expected}");
    }
}
