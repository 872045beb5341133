//! Cycles that pass verification.

use serde_json::json;

use crate::*;
use test_support::fake::*;
use test_support::{HANDOVER, QUEUE, build_tasks};

#[test]
fn each_task_uses_new_agent_with_two_turns() {
    let (project, fake) = create_runnable_project("1:pending 2:pending:1 3:pending");
    let output = project.run_cli("run --cycles 2 --format json").assert_success();

    assert_eq!(format_outcomes(&output), "1:done 2:done");
    assert_eq!(project.list_statuses(), "1:done 2:done 3:pending");
    assert!(project.read_file(HANDOVER).starts_with("# Task ID: 3\n"));
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1 Implement:2 Update:2");
    let turns = fake.list_turns();
    assert_eq!([&turns[0].agent, &turns[2].agent], [&turns[1].agent, &turns[3].agent]);
    assert_ne!(turns[0].agent, turns[2].agent);
    assert_eq!((fake.list_launches().len(), fake.list_requests("CloseAgent").len()), (1, 2));
}

#[test]
fn agent_receives_context_handover_and_update_prompt_verbatim() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let (handover, update) = (project.read_file(HANDOVER), "Wrap up {{ now }}.\r\n\r\n");
    project.write_file(CONTEXT, "Prices are in cents.\n");
    project.write_file(UPDATE_PROMPT, update);
    fake.script_task_turn(
        Update,
        "1",
        [write_file(CONTEXT, "Prices are in cents. Tax is added last.\n"), DefaultBehavior],
    );
    project.run_cli("run --cycles 2").assert_success();

    let turns = fake.list_turns();
    let expected = format!("# AI Context\n\nPrices are in cents.\n\n---\n\n{handover}");
    assert_eq!(turns[0].text.trim_end(), expected.trim_end());
    assert_eq!(turns[1].text, update);
    assert!(turns[2].text.contains("Tax is added last."));
    let local = &fake.list_requests("CreateAgent")[0]["options"]["local"];
    assert_eq!(local["settingSources"], json!(["SETTING_SOURCE_PROJECT"]));
}

#[test]
fn oversized_context_is_truncated_in_middle() {
    let (project, fake) = create_runnable_project("1:pending");
    project.write_file(CONTEXT, format!("First rule.\n{}Newest fact.\n", "filler\n".repeat(500)));
    project
        .run_cli("run --cycles 1 --ai-context-max-chars 200")
        .assert_success()
        .assert_stderr_contains("middle is omitted");
    let text = &fake.list_turns()[0].text;
    assert!(text.contains("First rule.") && text.contains("Newest fact."), "{text}");
    assert!(text.matches("filler").count() < 30);
}

#[test]
fn plain_output_prints_agent_and_run_ids_per_phase() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    let output =
        project.run_cli("run --cycles 1 --plain").assert_success().assert_output_lacks("\x1b");
    for (turn, step) in fake.list_turns().iter().zip(["implement", "update"]) {
        let line = format!("[1/1] {step}: agent {}, run {}\n", turn.agent, turn.run);
        assert!(output.stderr.contains(&line), "{}", output.stderr);
    }
    project
        .run_cli("run --cycles 1 -q")
        .assert_success()
        .assert_output_lacks("implement:")
        .assert_stdout_contains("Finished");
}

#[test]
fn verbose_flag_or_rust_log_enables_diagnostics() {
    let (mut project, _fake) = create_runnable_project("1:pending 2:pending 3:pending");
    project.run_cli("run --cycles 1").assert_success().assert_output_lacks("calling the bridge");
    project
        .run_cli("run --cycles 1 -v")
        .assert_success()
        .assert_stderr_contains("calling the bridge");
    project.set_variable("RUST_LOG", "cyclopsctl=debug");
    project.run_cli("run --cycles 1").assert_success().assert_stderr_contains("calling the bridge");
}

#[test]
fn finished_queue_exits_0_without_starting_agent() {
    let (project, fake) = create_runnable_project("1:pending 2:cancelled");
    project
        .run_cli("run --cycles 5")
        .assert_success()
        .assert_stdout_contains("the queue is finished");
    project
        .run_cli("run --cycles 5")
        .assert_success()
        .assert_stdout_contains("the queue is finished");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn queue_without_ready_task_exits_3() {
    let (project, fake) = create_runnable_project("1:pending 2:cancelled 3:pending:2 4:pending:99");
    let mut snapshot = String::new();
    for _ in 0..2 {
        snapshot += &format_stop(&project.run_cli("run --cycles 5").assert_exit_code(3));
    }
    assert_snapshot!(snapshot, @"
    exit code: 3
    --- stdout
    Stopped: no remaining task is ready: task 3 depends on 2, which is cancelled, task 4 depends on 99, which does not exist
    Next: cyclopsctl tasks list pending
    exit code: 3
    --- stdout
    Stopped: no remaining task is ready: task 3 depends on 2, which is cancelled, task 4 depends on 99, which does not exist
    Next: cyclopsctl tasks list pending
    ");
    assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
}

#[test]
fn run_selects_only_ready_tasks() {
    for source in ["handover", "sequential"] {
        let (project, fake) = create_runnable_project(
            "1:cancelled 2:blocked 3:deferred 4:review 5:pending:6 6:pending 7:in-progress",
        );
        project.run_cli(&format!("run --cycles 9 --task-source {source}")).assert_exit_code(3);
        assert_eq!(
            fake.format_turn_sequence(),
            "Implement:7 Update:7 Implement:6 Update:6 Implement:5 Update:5"
        );
    }
}

#[test]
fn run_accepts_non_numeric_task_ids() {
    let (project, fake) = create_runnable_project("TASK-10:pending TASK-9:pending");
    project.run_cli("run --cycles 2").assert_success();
    assert_eq!(
        fake.format_turn_sequence(),
        "Implement:TASK-9 Update:TASK-9 Implement:TASK-10 Update:TASK-10"
    );
}

#[test]
fn tag_flag_restricts_updates_and_routing_to_tag() {
    let (project, fake) = create_runnable_project("1:pending");
    let mut later = build_tasks("1:pending 2:pending");
    later[0]["title"] = "Another thing".into();
    project.write_json(
        QUEUE,
        &json!({"master": {"tasks": build_tasks("1:pending")}, "later": {"tasks": later}}),
    );
    let entry = json!({"taskId": 1, "taskTitle": "Title 1", "complexityScore": 10});
    project.write_json(REPORT, &json!({"complexityAnalysis": [entry]}));
    let update = [call_cli("tasks set-status --id 1 --status done"), call_cli("handover sync")];
    fake.script_task_turn(Update, "1", update);
    project
        .run_cli("run --cycles 1 --tag later")
        .assert_success()
        .assert_stderr_contains("is for tag master, not later");

    assert_eq!(project.list_statuses(), "1:pending");
    assert_eq!(project.read_json(QUEUE)["later"]["tasks"][0]["status"], "done");
    assert_eq!(list_turn_models(&fake), ["composer-2.5"; 2]);
}

#[test]
fn project_root_is_resolved_from_subdirectory_or_flag() {
    let (project, _fake) = create_runnable_project("1:pending 2:pending");
    project.write_file("src/main.c", "");
    let mut from_subdirectory = project.build_command("run --cycles 1");
    from_subdirectory.current_dir(project.root.join("src"));
    CommandOutput::from(from_subdirectory).assert_success();
    let mut from_outside = project.build_command("run --cycles 1 --project-root");
    from_outside.arg(&project.root).current_dir(&project.home_directory);
    CommandOutput::from(from_outside).assert_success();
    assert_eq!(project.list_statuses(), "1:done 2:done");
    assert!(project.root.join("task-2.txt").exists());
}

#[test]
fn run_accepts_utf_16_and_crlf_prompts() {
    fn encode_utf_16(text: &str) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    for encode in [encode_utf_16, windows] {
        let (project, fake) = create_runnable_project("1:pending");
        project.write_file(CONTEXT, "Prices are in €.\n");
        for name in [HANDOVER, UPDATE_PROMPT, CONTEXT] {
            project.write_file(name, encode(&project.read_file(name)));
        }
        project.run_cli("run --cycles 1").assert_success().assert_output_lacks("warning");
        assert_eq!(fake.format_turn_sequence(), "Implement:1 Update:1");
        assert!(fake.list_turns()[0].text.starts_with("# AI Context\n\nPrices are in €."));
    }
}
