//! `--max-time`, `--max-tokens` and `--max-cost`. Each fake turn costs 1000 tokens and 5 cents.

use crate::*;
use test_support::fake::*;

const THREE_TASKS: &str = "1:pending 2:pending 3:pending";

#[test]
fn exhausted_token_budget_stops_run_after_current_cycle() {
    let (project, _fake) = create_runnable_project(THREE_TASKS);
    let output =
        project.run_cli("run --cycles 3 --max-tokens 2.5k --format json").assert_exit_code(3);
    assert_eq!(format_outcomes(&output), "1:done 2:done");
    assert_snapshot!(format_stop(&output), @r#"
    exit code: 3
    --- stdout
    reason: "budget_spent"
    cause: "the token budget is exhausted: --max-tokens is 2500, and 4000 were used"
    next: "cyclopsctl run --cycles 1 --max-tokens 2.5k --format json"
    "#);
}

#[test]
fn exhausted_budget_prevents_correction_and_escalation() {
    let mut snapshot = String::new();
    for flag in ["--corrections 3", "--escalate"] {
        let (project, fake) = create_runnable_project(THREE_TASKS);
        fake.script_next_turn(Implement, [emit_text("Which colour?")]);
        snapshot += &format_stop(
            &project.run_cli(&format!("run --cycles 1 --max-tokens 1 {flag}")).assert_exit_code(3),
        );
        assert_eq!(fake.format_turn_sequence(), "Implement:1");
    }
    assert_snapshot!(snapshot, @"
    exit code: 3
    --- stdout
    Stopped: the token budget is exhausted: --max-tokens is 1, and 1000 were used
    Next: cyclopsctl run --resume --cycles 1 --max-tokens 1 --corrections 3
    exit code: 3
    --- stdout
    Stopped: the token budget is exhausted: --max-tokens is 1, and 1000 were used
    Next: cyclopsctl run --resume --cycles 1 --max-tokens 1 --escalate
    ");
}

#[test]
fn cost_budget_waits_for_delayed_cost() {
    let (project, fake) = create_runnable_project(THREE_TASKS);
    fake.update_account(|account| account.cost_lag = 1);
    let output =
        project.run_cli("run --cycles 3 --max-cost 0.08 --format json").assert_exit_code(3);
    assert_eq!(
        (format_outcomes(&output), &output.parse_json()["cost_cents"]),
        ("1:done".into(), &json!(10.0))
    );
    assert_snapshot!(format_stop(&output), @r#"
    exit code: 3
    --- stdout
    reason: "budget_spent"
    cause: "the cost budget is exhausted: --max-cost is $0.08, and $0.10 was used"
    next: "cyclopsctl run --cycles 2 --max-cost 0.08 --format json"
    "#);
}

#[test]
fn unmeasurable_budget_stops_run() {
    let mut snapshot = String::new();
    for flags in ["--max-tokens 1M", "--max-cost 100 --phase-timeout 8s"] {
        let (project, fake) = create_runnable_project(THREE_TASKS);
        fake.update_account(|account| {
            (account.tokens_per_turn, account.cents_per_turn) = (None, None)
        });
        snapshot +=
            &format_stop(&project.run_cli(&format!("run --cycles 3 {flags}")).assert_exit_code(3));
        assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
    }
    assert_snapshot!(snapshot, @"
    exit code: 3
    --- stdout
    Stopped: --max-tokens cannot be enforced, because the backend reported no token count
    Next: cyclopsctl run --cycles 2 --max-tokens 1M
    exit code: 3
    --- stdout
    Stopped: --max-cost cannot be enforced, because the backend reported no final cost in [DURATION]
    Next: cyclopsctl run --cycles 2 --max-cost 100 --phase-timeout 8s
    ");
}

#[test]
fn time_budget_interrupts_usage_limit_wait() {
    let (project, fake) = create_runnable_project(THREE_TASKS);
    fake.script_every_turn(Implement, [fail_turn("You've hit your usage limit")]);
    let output =
        project.run_cli("run --cycles 3 --max-time 4s --wait-for-limits 8h").assert_exit_code(3);
    assert_snapshot!(format_stop(&output), @"
    exit code: 3
    --- stdout
    Stopped: the time budget is exhausted: --max-time is [DURATION]
    Next: cyclopsctl run --resume --cycles 3 --max-time 4s --wait-for-limits 8h
    ");
    assert_eq!(read_events(&project, "waiting").len(), 1);
    assert_eq!(fake.format_turn_sequence(), "Implement:1");
}

#[test]
fn time_budget_does_not_interrupt_cycle() {
    let (project, fake) = create_runnable_project(THREE_TASKS);
    fake.script_next_turn(Implement, [Pause { millis: 4000 }, DefaultBehavior]);
    let output = project.run_cli("run --cycles 3 --max-time 4s").assert_exit_code(3);
    assert_snapshot!(format_stop(&output), @"
    exit code: 3
    --- stdout
    Stopped: the time budget is exhausted: --max-time is [DURATION]
    Next: cyclopsctl run --cycles 2 --max-time 4s
    ");
    assert_eq!(project.list_statuses(), "1:done 2:pending 3:pending");
}

#[test]
fn finished_queue_exits_0_despite_exhausted_budget() {
    let (project, _fake) = create_runnable_project("1:pending");
    let output = project.run_cli("run --cycles 3 --max-tokens 1").assert_success();
    assert_snapshot!(format_stop(&output), @"
    exit code: 0
    --- stdout
    Finished: the queue is finished
    ");
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn resume_excludes_cost_of_previous_run() {
    let (project, fake) = create_runnable_project(THREE_TASKS);
    fake.script_next_turn(Update, [])
        .script_next_turn(Correction, [call_cli("handover advance 1")]);
    assert_eq!(
        project.run_cli("run --cycles 1 --format json").assert_exit_code(2).parse_json()["cost_cents"],
        10.0
    );
    assert_eq!(
        project.run_cli("run --resume --format json").assert_success().parse_json()["cost_cents"],
        5.0
    );
}
