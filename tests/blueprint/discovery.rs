//! The discovery questions, and the confirmation that generation requires.

use insta::assert_snapshot;
use serde_json::json;

use crate::{CLEAN_RUN, NEW, create_project_with_provider, read_state};
use test_support::fake_provider::{mask_blueprint_ids, reply_with_edit};

#[test]
fn yes_flag_records_default_answers_without_extra_call() {
    let (project, provider) = create_project_with_provider();
    project.run_cli(NEW).assert_success();
    let assumption = "How do players pay? Assumed: By card when they book";
    assert!(
        provider.list_agent_requests("requirements")[0].get_last_message().contains(assumption)
    );
    assert!(project.read_file("plan/overview.md").contains("By card when they book"));
    assert_eq!(provider.take_call_sequence(), CLEAN_RUN);
}

#[test]
fn non_interactive_run_exits_at_questions_and_confirmation() {
    let (project, provider) = create_project_with_provider();
    project
        .run_cli("blueprint new 'book fields'")
        .assert_exit_code(3)
        .assert_stdout_contains("2. At the venue")
        .assert_stdout_contains("--answer");
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint revise more")), @"
    exit code: 1
    --- stderr
    Using openrouter (model: google/gemini-3.8-flash).
    cyclopsctl: error: book-fields-[SUFFIX] cannot be revised while its status is discovery
    next: answer its questions first
    ");
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint export")), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: book-fields-[SUFFIX] has no files yet
    next: cyclopsctl blueprint resume book-fields-[SUFFIX]
    ");

    provider.enqueue_replies(
        "discovery",
        [reply_with_edit("discovery", |document| document["questions"] = json!([]))],
    );
    project
        .run_cli("blueprint resume --answer 'In cash'")
        .assert_exit_code(3)
        .assert_stdout_contains("ready_for_confirmation");
    assert!(provider.list_requests()[1].get_last_message().contains("In cash"));
    project
        .run_cli("blueprint resume")
        .assert_exit_code(3)
        .assert_stdout_contains("F-1 Accounts")
        .assert_stdout_contains("--yes");
    assert_eq!(provider.take_call_sequence(), "discovery discovery");

    let done =
        project.run_cli("blueprint resume --yes --format json").assert_success().parse_json();
    assert!(!project.read_file(&format!("{}/prd.md", done["id"].as_str().unwrap())).is_empty());
    assert_snapshot!(mask_blueprint_ids(project.run_cli("blueprint resume --answer late")), @"
    exit code: 1
    --- stderr
    Using openrouter (model: google/gemini-3.8-flash).
    cyclopsctl: error: book-fields-[SUFFIX] cannot be updated by discovery while its status is approved
    next: it is finished: fetch its files, or revise it
    ");
}

#[test]
fn discovery_ends_after_two_question_rounds() {
    let (project, provider) = create_project_with_provider();
    project.run_cli("blueprint new 'book fields'").assert_exit_code(3);
    for _ in 0..2 {
        assert_eq!(read_state(&project)["status"], "discovery");
        project.run_cli("blueprint resume --answer 1").assert_exit_code(3);
    }
    assert!(provider.list_requests()[2].get_last_message().contains("Ask no more questions"));
    assert_eq!(read_state(&project)["status"], "ready_for_confirmation");
}

#[cfg(unix)]
#[test]
fn terminal_interview_accepts_numbers_text_and_corrections() {
    let (project, provider) = create_project_with_provider();
    let no_questions = reply_with_edit("discovery", |document| document["questions"] = json!([]));
    provider.enqueue_replies(
        "discovery",
        [reply_with_edit("discovery", |_| ()), no_questions.clone(), no_questions],
    );
    let command = project.build_command("blueprint new 'book fields'");
    let mut terminal = test_support::terminal::Terminal::start(&command, 100, 40);
    terminal.send_keys("7\n2,3\nThe town council\nAlso futsal\nYes\n");
    let exit_code = terminal.wait_for_exit();
    let screen = terminal.get_raw_output();

    assert_eq!(exit_code, 0, "{screen}");
    assert!(screen.contains("enter numbers from 1 to 3"), "{screen}");
    let last_turn = provider.list_agent_requests("discovery").remove(2);
    for expected in ["pay? At the venue; A deposit", "fields? The town council", "Also futsal"] {
        assert!(last_turn.get_last_message().contains(expected), "{expected}");
    }
    assert_eq!(read_state(&project)["status"], "approved");
}

#[test]
fn low_confidence_or_critical_gap_continues_discovery() {
    let critical = json!([{"field": "payment_requirement", "importance": "critical"}]);
    for (confidence, missing, expected) in [
        (0.89, json!([]), "Does the design need anything else?"),
        (0.95, critical, "What applies for payment requirement?"),
        (0.9, json!([]), "Payments      By card"),
    ] {
        let (project, provider) = create_project_with_provider();
        let reply = reply_with_edit("discovery", |document| {
            (document["confidence"], document["questions"]) = (json!(confidence), json!([]));
            document["missing_information"] = missing;
            document["understanding"]["payment_requirement"] = json!("By card");
        });
        provider.enqueue_replies("discovery", [reply]);
        project
            .run_cli("blueprint new 'book fields'")
            .assert_exit_code(3)
            .assert_stdout_contains(expected);
        project.run_cli("blueprint resume --yes --out plan").assert_success();
        assert!(
            provider.list_agent_requests("api")[0].get_last_message().contains("payments: By card")
        );
        assert_eq!(provider.take_call_sequence(), CLEAN_RUN);
    }
}
