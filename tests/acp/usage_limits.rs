//! Waiting for a usage limit, and continuing on another model or agent.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::NO_BACKOFF;
use crate::routing::{create_two_agent_project, list_task_ids};
use test_support::acp::*;

fn respond_with_limit(pool: &str, resets_at: Timestamp) -> Step {
    let data = json!({"poolId": pool, "resetsAt": resets_at});
    RespondError(json!({"code": -32003, "message": "You've hit your limit", "data": data}))
}

fn get_time_after(seconds: u64) -> Timestamp {
    Timestamp::now() + Duration::from_secs(seconds)
}

fn list_models(agent: &FakeAcp) -> Vec<serde_json::Value> {
    agent.list_params("session/set_config_option", "/value")
}

#[test]
fn account_limit_is_awaited_until_its_reset_on_same_model() {
    let (project, agent, _) = create_two_agent_project(&[9, 9], "model = 'big'", "");
    let resets_at = get_time_after(2);
    agent.script_turn(1, [respond_with_limit("plan", resets_at)]);
    project.run_cli("run --cycles 2 --wait-for-limits 8h").assert_success();
    assert_eq!(list_models(&agent), ["big"; 3]);
    let prompt_times = agent.read_log().into_iter().filter_map(|record| match record {
        Record::Received { message, at_micros } if message["method"] == PROMPT => Some(at_micros),
        _ => None,
    });
    assert!(prompt_times.skip(1).all(|at_micros| at_micros as i64 >= resets_at.as_microsecond()));
}

#[test]
fn reset_later_than_wait_for_limits_stops_run_and_names_time() {
    let (project, agent) = create_acp_project("1:pending");
    agent.script_turn(1, [respond_with_limit("plan", "2999-01-02T03:04:05Z".parse().unwrap())]);
    project
        .run_cli("run --cycles 1 --wait-for-limits 8h")
        .assert_exit_code(2)
        .assert_stdout_contains("until 2999-01-02T03:04:05Z");
}

#[test]
fn limit_without_scope_keeps_strong_model_if_default_model_is_rejected_too() {
    let (project, agent, _) = create_two_agent_project(&[9, 9], "model = 'big'", "");
    for nth in [1, 2] {
        agent.script_turn(nth, [respond_with_error(-32003, "Quota exceeded.")]);
    }
    project.run_cli("run --cycles 2 --wait-for-limits 1s").assert_success();
    assert_eq!(list_models(&agent), ["big", "small", "big", "big"]);
}

#[test]
fn model_limit_uses_default_model_of_same_agent() {
    let settings = "fallback_agent = 'second'";
    let (project, first, second) = create_two_agent_project(&[9, 9], "model = 'big'", settings);
    first.script_turn(1, [respond_with_limit("seven_day_opus", get_time_after(9000))]);
    project.run_cli("run --cycles 2").assert_success();
    assert_eq!(list_models(&first), ["big", "small", "small"]);
    assert!(second.list_prompts().is_empty());
}

#[cfg(unix)]
#[test]
fn fallback_agent_takes_over_until_reset() {
    let settings = "fallback_agent = 'second'";
    for (resets_at, expected) in
        [(get_time_after(9000), ["1", "1 2"]), (Timestamp::now(), ["1 2", "1"])]
    {
        let (project, first, second) = create_two_agent_project(&[1, 1], "model = 'big'", settings);
        first.script_turn(
            1,
            [Shell("touch partial.txt".into()), respond_with_limit("plan", resets_at)],
        );
        if resets_at < Timestamp::now() {
            // An overdue reset is retried after the time by which it is overdue, plus one second.
            let seconds = format!("$(($(date +%s) - {} + 2))", resets_at.as_second());
            second.script_turn(1, [DefaultBehavior, Shell(format!("sleep {seconds}"))]);
        }
        project
            .run_cli("run --cycles 2")
            .assert_success()
            .assert_stderr_contains("second:small takes over");
        assert_eq!([&first, &second].map(list_task_ids), expected);
        assert!(second.list_prompts()[0].contains("partial.txt"));
    }
}

#[test]
fn earlier_reset_is_awaited_if_both_agents_are_at_their_limits() {
    let (project, first, second) =
        create_two_agent_project(&[1], "model = 'big'", "fallback_agent = 'second'");
    first.script_turn(1, [respond_with_limit("plan", get_time_after(2))]);
    second.script_turn(1, [respond_with_limit("plan", get_time_after(900_000))]);
    project.run_cli("run --cycles 1 --wait-for-limits 1h").assert_success();
    assert_eq!([&first, &second].map(list_task_ids), ["1 1", "1"]);
}

#[test]
fn repeated_idle_timeout_of_opencode_is_awaited_as_usage_limit() {
    let (project, agent) = create_acp_project("1:pending");
    agent.write_config(&project, "opencode", "");
    agent.script_turn(1, [AwaitCancel]).script_turn(2, [AwaitCancel]);
    project
        .run_cli(&format!("run --cycles 1 --idle-timeout 1s --wait-for-limits 1s {NO_BACKOFF}"))
        .assert_success()
        .assert_stderr_contains("sends nothing while it is at a usage limit");
}
