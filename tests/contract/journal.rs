//! The journal and the transcripts of runs with retries, corrections and failed tasks.

use serde_json::{Value, json};
use test_support::Project;
use test_support::acp::read_records;
use test_support::fake::*;

use crate::shape::Shape;

/// Runs tasks that end as `done`, `no_change`, `blocked`, `failed`, `unverified` and `accepted`.
pub fn create_project_with_history() -> (Project, FakeBridge) {
    let (project, fake) =
        create_runnable_project("1:pending 2:pending 3:pending 4:pending 5:pending 6:pending");
    project.write_file("ai-context.md", "Prices are in cents.\n");
    let scores = json!({"complexityAnalysis": [{"taskId": 1, "complexityScore": 3}]});
    project.write_json(".cyclopsctl/reports/complexity-report.json", &scores);
    project.commit_all();
    let call_cli = |arguments: &str| run_shell(format!("cyclopsctl tasks {arguments}"));
    let todos = update_todos(&[("Read", "pending")]);
    fake.script_task_turn(Implement, "1", [fail_turn("HTTP 429: Too Many Requests")])
        .script_task_turn(Implement, "1", [todos, write_file("broken", ""), DefaultBehavior])
        .script_task_turn(Correction, "1", [delete_file("broken")])
        .script_task_turn(Implement, "2", [call_cli("no-change --reason 'already built'")])
        .script_task_turn(
            Implement,
            "3",
            [call_cli("set-status --id 3 --status blocked --reason 'no key'")],
        )
        .script_task_turn(Implement, "4", [write_file("broken", "")])
        .script_task_turn(Implement, "4", [emit_text("Escalated.")]);
    let flags = "--check 'test ! -e broken' --commit --keep-going --corrections 1 --escalate \
                 --git-summary --retry-backoff-seconds 0";
    project.run_cli(&format!("run --cycles 4 {flags}")).assert_exit_code(2);

    let barrier = fake.create_barrier();
    fake.script_task_turn(Update, "5", [barrier.to_step()]);
    let run = project.spawn_cli("run --cycles 1");
    barrier.wait_for_agent();
    project.run_cli("tasks add 'Added by the user'").assert_success();
    barrier.release();
    run.wait_for_exit().assert_exit_code(2);
    fake.script_next_turn(Correction, []);
    project.run_cli("run --resume").assert_exit_code(2);
    project.run_cli("run --accept").assert_success();
    (project, fake)
}

/// Groups `records` by the value of `tag_key`, and returns the shape of each group.
fn describe_records(records: &[Value], tag_key: &str) -> String {
    let mut shape = Shape::default();
    records.iter().for_each(|record| shape.insert(record[tag_key].as_str().unwrap(), record));
    shape.to_string()
}

#[test]
fn journal_and_transcript_records_match_snapshots() {
    let (project, _fake) = create_project_with_history();
    let events = read_records(&project, "journal.jsonl");
    insta::assert_snapshot!("journal_fields", describe_records(&events, "event"));
    let transcript = read_records(&project, "transcript-1.jsonl");
    insta::assert_snapshot!("transcript_fields", describe_records(&transcript, "type"));

    // The position of these relative to other events depends on timing.
    let is_ordered =
        |event: &&Value| !["cost", "note", "warning"].contains(&event["event"].as_str().unwrap());
    let format_event = |event: &Value| {
        let values =
            ["event", "phase", "purpose", "task", "outcome"].map(|key| event[key].as_str());
        values.into_iter().flatten().collect::<Vec<_>>().join(" ") + "\n"
    };
    let sequence: String = events.iter().filter(is_ordered).map(format_event).collect();
    insta::assert_snapshot!("journal_sequence", sequence);
}
