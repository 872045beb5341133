//! Complete cycles. The proxy converts agents to cloud agents, and the mock API runs their
//! commands.

use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::proxy::AgentKind;
use test_support::wait_until;

fn read_transcript_field(fixture: &Fixture, kind: &str, field: &str) -> Vec<Value> {
    let entries = fixture.read_records("transcript-1.jsonl").into_iter();
    entries.filter(|entry| entry["type"] == kind).map(|entry| entry[field].clone()).collect()
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn verified_cycles_record_usage_and_transcripts() {
    let mut fixture = Fixture::new("1:pending 2:pending:1");
    let proxy = fixture.install_proxy(AgentKind::Cloud);
    // The bridge restricts only a local agent's tools, so a reviewer cannot be a cloud agent.
    fixture.project.write_file("cyclopsctl.toml", "review = 'off'\n");
    let run = fixture.project.run_cli("run --cycles 2 --check 'test -f task-1.txt' --format json");
    let summary = run.assert_success().parse_json();
    assert_eq!(fixture.project.list_statuses(), "1:done 2:done");
    assert_eq!(proxy.list_run_statuses(), ["FINISHED"; 4]);
    assert_eq!(summary["usage"], json!({"input": 2800, "output": 800, "total": 4000}));
    assert_eq!(summary["cost_cents"], 10.0);

    let [first, update, second, _] = &fixture.api.list_turns()[..] else {
        panic!("expected 4 turns")
    };
    assert!(first.agent == update.agent && first.agent != second.agent);
    assert_eq!(update.prompt, include_str!("../../prompts/update.md"));
    let model = json!({"id": "composer-2.5", "params": [{"id": "fast", "value": "false"}]});
    assert_eq!(first.model, model);

    assert_eq!(read_transcript_field(&fixture, "text", "text"), ["First words. Last words."; 2]);
    let subjects = ["", "touch task-1.txt", "", "cyclopsctl handover advance 1"];
    assert_eq!(read_transcript_field(&fixture, "tool_started", "subject"), subjects);
    assert_eq!(read_transcript_field(&fixture, "todos", "items")[0][0]["status"], "in_progress");
    assert_eq!(proxy.list_requests("CloseAgent").len(), 2);
    fixture.assert_no_leaks();
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn cost_budget_stops_run() {
    let mut fixture = Fixture::new("1:pending 2:pending");
    let _proxy = fixture.install_proxy(AgentKind::Cloud);
    fixture
        .project
        .run_cli("run --cycles 2 --max-cost 0.04")
        .assert_exit_code(3)
        .assert_stdout_contains("cost budget");
    assert_eq!(fixture.project.list_statuses(), "1:done 2:pending");
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn reconnect_delivers_text_exactly_once() {
    let mut fixture = Fixture::new("1:pending");
    let proxy = fixture.install_proxy(AgentKind::Cloud);
    proxy.disconnect_after("First words");
    fixture.api.pause_turn(0);
    let run = fixture.project.spawn_cli("run --cycles 1 --format json");
    wait_until("the client reconnects", || proxy.list_requests("ObserveRun").len() == 1);
    fixture.api.resume_turn();
    assert_eq!(run.wait_for_exit().assert_success().parse_json()["usage"]["total"], 2000);
    assert_eq!((proxy.list_requests("Send").len(), fixture.api.list_turns().len()), (2, 2));
    assert_eq!(read_transcript_field(&fixture, "text", "text"), ["First words. Last words."; 2]);
}

#[test]
#[ignore = "needs Cursor's bridge"]
fn bridge_crash_during_update_does_not_repeat_implementation() {
    let mut fixture = Fixture::new("1:pending");
    let proxy = fixture.install_proxy(AgentKind::Cloud);
    fixture.api.pause_turn(1);
    let run = fixture.project.spawn_cli("run --cycles 1 --retry-backoff-seconds 0");
    fixture.wait_for_turns(2);
    proxy.kill_bridge();
    run.wait_for_exit().assert_success();
    let turns = fixture.api.list_turns();
    assert!(turns.iter().all(|turn| turn.agent == turns[0].agent));
    let handovers = turns.iter().filter(|turn| turn.prompt.contains("Details 1"));
    assert_eq!((turns.len(), handovers.count()), (3, 1));
    assert_eq!(fixture.project.list_statuses(), "1:done");
}
