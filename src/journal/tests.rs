use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::paths::JOURNAL_FILE;
use super::reader::{COST, CYCLE_ENDED, CYCLE_STARTED, JournalReader, get_event_name};
use super::{Journal, RunState};
use crate::config::Money;
use crate::events::{CycleId, CycleStage, Event, EventSink, Outcome, RunId};

const STEP_COUNT: u8 = 14;

fn parse_event(json: Value) -> Event {
    serde_json::from_value(json).unwrap()
}

fn make_cycle_id(number: u32) -> CycleId {
    CycleId { run_id: RunId::from("1".to_owned()), number }
}

fn create_journal() -> (tempfile::TempDir, Arc<Journal>) {
    let directory = tempfile::tempdir().unwrap();
    let journal = Journal::create_in_directory(directory.path().into(), Vec::new()).unwrap();
    let start = json!({"event": "run_started", "version": 1, "run": "1", "pid": 1, "backend": "b",
        "tag": "t", "cycles": 9, "handover": "h"});
    journal.emit(parse_event(start)).unwrap();
    (directory, journal)
}

fn make_start(number: u32) -> Event {
    parse_event(json!({"event": "cycle_started", "number": number, "task": number, "title": "t",
        "handover": {}, "progress": {"stage": "selected", "cost": 0}, "model": {"id": "m"},
        "tasks_done": 0, "tasks_to_do": 9}))
}

fn make_cost(number: u32, total: u8) -> Event {
    parse_event(
        json!({"event": "cost", "cycle": number, "agent": "a", "total": total, "earlier": 0}),
    )
}

fn make_end(state: &RunState, number: u32, outcome: Outcome) -> Event {
    let mut report = state.get_cycle(Some(&make_cycle_id(number))).unwrap().report.clone();
    (report.outcome, report.seconds) = (outcome, 1.5);
    Event::CycleEnded(Box::new(report))
}

/// Returns the events of step `step` for the running cycle `number`.
fn make_step(state: &RunState, number: u32, step: u8, value: u8) -> Vec<Event> {
    let purposes = ["implement", "update", "correction", "escalation"];
    let purpose = purposes[usize::from(value) % purposes.len()];
    let make_turn = |purpose: &str, error: Option<&str>| {
        vec![
            json!({"event": "turn_sent", "purpose": purpose}),
            json!({"event": "turn_ended", "purpose": purpose, "error": error, "seconds": 1,
                "unheard": error.is_some(), "usage": {"input": 1, "output": 2, "total": value}}),
        ]
    };
    let events = match step {
        0 => vec![json!({"event": "phase_started", "phase": "check"})],
        1 => vec![json!({"event": "agent_started", "agent": "a", "model": {"id": purpose}})],
        2 => vec![json!({"event": "waiting", "cause": "c", "until": "2030-01-01T00:00:00Z"})],
        3 => vec![json!({"event": "check_ended", "command": "c", "log": "l", "seconds": 1})],
        4 | 5 => make_turn(purpose, None),
        6 => make_turn("update", Some("error")),
        7 => return vec![make_cost(number.saturating_sub(u32::from(value % 2)), value)],
        8 => return vec![make_end(state, number, Outcome::Unverified)],
        9 => return vec![make_end(state, number, Outcome::Failed)],
        _ => return vec![make_end(state, number, Outcome::Done)],
    };
    events.into_iter().map(parse_event).collect()
}

fn format_open_cycles(state: &RunState) -> String {
    format!("{:?} {:?}", state.open_cycles().collect::<Vec<_>>(), state.get_latest_cycle())
}

fn format_totals(state: &RunState) -> String {
    let open_cycles: Vec<_> = state.open_cycles().collect();
    let totals = (state.usage(), state.cost(), state.ended_cycles(), &state.ended_details);
    format!("{totals:?} {open_cycles:?}")
}

/// Compares the live state with the result of each way to read the journal.
fn assert_replay_matches(journal: &Journal) {
    let open_reader = || JournalReader::new(journal.directory());
    let (live, mut replayed, mut reader) = (journal.state(), RunState::default(), open_reader());
    while let Some(record) = reader.read_record().unwrap() {
        replayed.apply(&record);
    }
    assert_eq!(format!("{replayed:?}"), format!("{:?}", *live));
    let current = open_reader().read_current_state().unwrap();
    assert_eq!(format_open_cycles(&current), format_open_cycles(&live));
    assert_eq!(format_totals(&open_reader().read_totals().unwrap()), format_totals(&live));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::build_proptest_config() })]

    #[test]
    fn live_state_equals_replayed_state_on_every_prefix(
        max_running in 1..4usize,
        steps in prop::collection::vec((0..STEP_COUNT, any::<u8>(), any::<usize>()), 0..24),
    ) {
        let (_directory, journal) = create_journal();
        let (mut running, mut cycle_count) = (Vec::new(), 0);
        for (step, value, index) in steps {
            let (number, events) = match running.get(index % max_running) {
                Some(number) => (*number, make_step(&journal.state(), *number, step, value)),
                None => {
                    cycle_count += 1;
                    running.push(cycle_count);
                    (cycle_count, vec![make_start(cycle_count)])
                }
            };
            for event in events {
                if matches!(event, Event::CycleEnded(_)) {
                    running.retain(|other| *other != number);
                }
                // A serial journal may also be one that has no `cycle_id` fields.
                let cycle_id = (max_running > 1 || value % 2 == 0).then(|| make_cycle_id(number));
                journal.writer(cycle_id).emit(event).unwrap();
                assert_replay_matches(&journal);
            }
        }
    }
}

#[test]
fn concurrent_cycles_have_separate_progress_usage_and_transcripts() {
    let (directory, journal) = create_journal();
    let emit = |number, event| journal.writer(Some(make_cycle_id(number))).emit(event).unwrap();
    [1, 2].into_iter().for_each(|number| emit(number, make_start(number)));
    std::thread::scope(|scope| {
        for (number, tokens) in [(1, 4), (2, 9)] {
            let events = make_step(&journal.state(), number, 4, tokens);
            scope.spawn(move || events.into_iter().for_each(|event| emit(number, event)));
        }
    });
    let state = JournalReader::new(directory.path()).read_current_state().unwrap();
    let actual = [1, 2].map(make_cycle_id).map(|id| {
        (state.get_open_cycle(&id).unwrap().progress.stage, state.get_cycle_usage(&id).total)
    });
    assert_eq!(actual, [(CycleStage::Implemented, 4), (CycleStage::Updated, 9)]);
    let transcript = fs_err::read_to_string(directory.path().join("transcript-1.jsonl")).unwrap();
    assert!(transcript.contains("implement") && !transcript.contains("update"), "{transcript}");
}

#[test]
fn cost_sums_latest_total_of_each_cycle_when_agent_id_is_reused() {
    let (_directory, journal) = create_journal();
    for (number, total) in [(1, 40), (1, 100), (2, 100)] {
        journal.emit(make_cost(number, total)).unwrap();
    }
    assert_eq!(journal.state().to_summary().cost_cents, Some(Money(200.0)));
}

#[test]
fn event_name_constants_match_serialized_events() {
    let (directory, journal) = create_journal();
    journal.emit(make_start(1)).unwrap();
    let end = make_end(&journal.state(), 1, Outcome::Done);
    journal.emit(end).and(journal.emit(make_cost(1, 1))).unwrap();
    let text = fs_err::read_to_string(directory.path().join(JOURNAL_FILE)).unwrap();
    let names: Vec<_> = text.lines().filter_map(|line| get_event_name(line.as_bytes())).collect();
    assert_eq!(names[1..], [CYCLE_STARTED, CYCLE_ENDED, COST]);
}
