//! The journal, the transcripts, and the Python tool's logs.

use std::path::Path;

use crate::*;
use test_support::acp::read_records;
use test_support::fake::*;

fn join_field(records: &[Value], field: &str) -> String {
    records.iter().map(|record| record[field].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Copies the project stored by the first release: task 1 done, task 2 killed during its update.
/// Also returns the journal's path. Never edit the fixture; add one for each new format.
fn load_version_1_fixture() -> (Project, FakeBridge, String) {
    let mut project = Project::new_empty();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cycle/fixtures/version-1");
    for entry in ignore::WalkBuilder::new(&fixture).standard_filters(false).build().flatten() {
        if let Ok(bytes) = std::fs::read(entry.path()) {
            project
                .write_file(entry.path().strip_prefix(&fixture).unwrap().to_str().unwrap(), bytes);
        }
    }
    let fake = FakeBridge::install(&mut project);
    let run = project.read_file(".cyclopsctl/runs/open/master/run");
    (project, fake, format!(".cyclopsctl/runs/{run}/journal.jsonl"))
}

#[test]
fn journal_records_each_step_with_ids_usage_and_cost() {
    let (project, fake) = create_runnable_project("1:pending");
    project.run_cli(&format!("run --cycles 1 {CHECK}")).assert_success();
    let mut journal = read_records(&project, "journal.jsonl");
    journal.retain(|event| event["event"] != "warning");
    let turn = "turn_sent turn_started turn_ended";
    assert_eq!(
        join_field(&journal, "event"),
        format!(
            "run_started phase_started check_ended cycle_started phase_started agent_started {turn} \
             phase_started check_ended phase_started reviewer_started {turn} review_ended \
             phase_started phase_started {turn} phase_started queue_called \
             handover_compared cost cycle_ended cost run_stopped"
        )
    );
    assert_eq!(journal[0]["version"], 1);
    assert!(journal.iter().all(|event| event["time"].is_string()));
    for (ended, turn) in read_events(&project, "turn_ended").iter().zip(fake.list_all_turns()) {
        assert_eq!([&ended["agent"], &ended["run"]], [&turn.agent, &turn.run]);
        assert_eq!(ended["usage"], json!({"input": 800, "output": 200, "total": 1000}));
    }
    let costs = read_events(&project, "cost");
    assert_eq!([&costs[0]["total"], &costs[1]["total"]], [5.0, 10.0]);
}

#[test]
fn journal_records_verification_failure() {
    let (project, fake) = create_runnable_project("1:pending");
    fake.script_next_turn(Update, []);
    project.run_cli("run --cycles 1 --cycle-log cycles.jsonl").assert_exit_code(2);
    assert_snapshot!(read_events(&project, "faults_found")[0]["faults"], @r#"["task 1 is pending, not done","the handover still names task 1"]"#);
    assert_eq!(read_events(&project, "run_stopped")[0]["reason"], "cycle_failed");
    let log = read_records(&project, "cycles.jsonl");
    assert!(join_field(&log, "event").ends_with("verification error"));
    assert_eq!(log[log.len() - 2]["result"], "failed");
}

#[test]
fn transcript_records_turn_until_pruned() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    fake.script_next_turn(Implement, [emit_text("Let me "), emit_text("look."), DefaultBehavior]);
    project.run_cli("run --cycles 1").assert_success();
    let transcript = read_records(&project, "transcript-1.jsonl");
    assert!(
        join_field(&transcript, "type")
            .starts_with("prompt text tool_started tool_ended text prompt")
    );
    assert_eq!(
        [&transcript[0]["text"], &transcript[1]["text"]],
        [&fake.list_turns()[0].text, "Let me look."]
    );

    project.run_cli("run --cycles 1").assert_success();
    project
        .run_cli("prune --older-than 1d")
        .assert_success()
        .assert_stdout_contains("Deleted 0 files");
    project
        .run_cli("prune --older-than 0s")
        .assert_success()
        .assert_stdout_contains("Deleted 7 files");
    assert!(read_records(&project, "transcript-1.jsonl").is_empty());
    assert_eq!(read_events(&project, "cycle_ended").len(), 2);
}

#[test]
fn python_export_preserves_output_of_previous_run() {
    let (project, fake) = create_runnable_project("1:pending 2:pending");
    project.write_file(CONTEXT, "A fact.");
    project.write_file(
        CONFIG,
        "[run]\ncycle_log = 'logs/cycles.jsonl'\nexport_transcript_dir = 'out'",
    );
    project.run_cli("run --cycles 1").assert_success();
    project.run_cli("run --cycles 1 --git-summary").assert_success();

    let (log, turns) = (read_records(&project, "cycles.jsonl"), fake.list_turns());
    let cycle = "cycle_start handover_snapshot implementation_complete update_complete \
                 handover_snapshot verification cycle_complete";
    assert_eq!(join_field(&log, "event"), format!("{cycle} {cycle}"));
    for (field, expected) in [
        ("next_task_id", json!(2)),
        ("handover_after_task_id", json!(0)),
        ("update_run_id", json!(turns[3].run)),
        ("verification_result", json!("passed")),
        ("git_diff_summary", json!("added task-2.txt")),
    ] {
        assert_eq!(log[13][field], expected);
    }
    let sidecar = project.read_json("out/cycle-1.json");
    assert_eq!([&sidecar["agent_id"], &sidecar["run_id"]], [&turns[2].agent, &turns[2].run]);
    assert!(Path::new(sidecar["transcript"].as_str().unwrap()).exists());
    assert!(read_backups(&project, "cycle-1.json")[0].contains(&turns[0].agent));
}

#[test]
fn version_1_open_cycle_resumes_without_reimplementation() {
    let (project, fake, _) = load_version_1_fixture();
    let output = project.run_cli("run --cycles 1").assert_exit_code(1);
    assert_snapshot!(output, @"
    exit code: 1
    --- stderr
    cyclopsctl: error: the cycle for task 2, in run [RUN_ID], was never verified
    next: choose one:
      cyclopsctl run --resume   # continue where it stopped
      cyclopsctl run --restart  # give the task to a new agent
      cyclopsctl run --accept   # accept the queue as it is, after your own review
    ");
    let output = project.run_cli("run --resume --format json").assert_success();

    assert_eq!(
        (&*format_outcomes(&output), &*project.list_statuses()),
        ("2:done", "1:done 2:done 3:deferred 4:pending")
    );
    assert_eq!(output.parse_json()["cycles"][0]["checked"], true);
    assert_eq!(output.parse_json()["cycles"][0]["files_changed"], 1);
    let [turn] = &fake.list_turns()[..] else { panic!("{}", fake.format_turn_sequence()) };
    assert!(turn.text.contains("finish what update-handover-prompt.md asks for"));
    project.run_cli("report --all").assert_success().assert_stdout_contains("Title 1");
}

#[test]
fn resume_skips_partial_last_line_and_unknown_event() {
    let (project, _fake, journal) = load_version_1_fixture();
    let appended_lines =
        "{\"event\":\"added_later\",\"detail\":1}\n{\"event\":\"cycle_ended\",\"num";
    project.write_file(&journal, project.read_file(&journal) + appended_lines);
    assert_eq!(
        format_outcomes(&project.run_cli("run --resume --format json").assert_success()),
        "2:done"
    );
}

#[test]
fn resume_rejects_corrupt_or_newer_journal() {
    let (project, fake, journal) = load_version_1_fixture();
    let original = project.read_file(&journal);
    project.write_file(&journal, format!("{original}oops\n"));
    assert_snapshot!(run_rejected(&project, &fake, "--resume"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/runs/[RUN_ID]/journal.jsonl, line 32, is corrupt
    next: delete that line
    ");
    project.write_file(&journal, "{\"event\":\"run_started\",\"version\":3}\n");
    assert_snapshot!(run_rejected(&project, &fake, "--resume"), @"
    exit code: 1
    --- stderr
    cyclopsctl: error: [ROOT]/.cyclopsctl/runs/[RUN_ID]/journal.jsonl was written by a newer cyclopsctl: version 3, expected 2
    next: upgrade cyclopsctl
    ");
}
