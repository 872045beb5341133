//! Each provider error, as the agent that receives it reports it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixture::{Agent, AgentFixture};
use crate::model::ProviderError;
use test_support::acp::list_turn_errors;

const RUN: &str = "run --cycles 1 --retry-backoff-seconds 0 --retry-max-attempts 3";

/// How a run ends if every model call fails.
#[derive(Debug, PartialEq)]
enum Handling {
    Retried,
    RetriedOnce,
    NotRetried,
    UsageLimit,
}

fn build_error(status: u16, kind: &str, message: &str) -> ProviderError {
    let body = json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}});
    ProviderError { status, headers: String::new(), body }
}

/// `window` names the limit, such as `five_hour`.
pub fn build_plan_limit(window: &str, resets_at: Timestamp) -> ProviderError {
    let prefix = "anthropic-ratelimit-unified";
    let headers = format!(
        "{prefix}-status: rejected\r\n{prefix}-reset: {}\r\n{prefix}-representative-claim: {window}\r\nretry-after: 7200\r\n",
        resets_at.as_second()
    );
    ProviderError { headers, ..build_error(429, "rate_limit_error", "No") }
}

/// Returns the run's stdout.
#[track_caller]
fn assert_handling(
    fixture: &AgentFixture,
    error: ProviderError,
    expected: Handling,
    expected_text: &str,
) -> String {
    let description = format!("{:?}, {}", fixture.agent, error.body);
    fixture.model.set_final_error(error);
    let output = fixture.project.run_cli(RUN).assert_exit_code(2);
    let errors = list_turn_errors(&fixture.project);
    let actual = match errors.len() {
        _ if output.stdout.contains("--wait-for-limits") => Handling::UsageLimit,
        1 => Handling::NotRetried,
        2 => Handling::RetriedOnce,
        _ => Handling::Retried,
    };
    assert_eq!(actual, expected, "{description}: {errors:?}");
    assert_eq!(fixture.project.list_statuses(), "1:pending 2:pending 3:pending");
    output.assert_stdout_contains(expected_text).stdout
}

fn create_fixture(agent: Agent) -> AgentFixture {
    AgentFixture::new(agent, json!({}))
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn claude_api_key_errors() {
    for (status, kind, message, expected, expected_text) in [
        (429, "rate_limit_error", "No", Handling::Retried, "429"),
        (529, "overloaded_error", "Overloaded", Handling::Retried, "529"),
        (
            400,
            "invalid_request_error",
            "Your credit balance is too low",
            Handling::UsageLimit,
            "Credit balance",
        ),
        (404, "not_found_error", "model: x", Handling::NotRetried, "selected model"),
        (401, "authentication_error", "invalid x-api-key", Handling::RetriedOnce, "Authentication"),
    ] {
        let error = build_error(status, kind, message);
        assert_handling(&create_fixture(Agent::Claude), error, expected, expected_text);
    }
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn claude_plan_errors() {
    let resets_at = Timestamp::now() + Duration::from_hours(2);
    for (error, expected, expected_text) in [
        (build_plan_limit("five_hour", resets_at), Handling::UsageLimit, "5-hour limit"),
        (build_plan_limit("seven_day_opus", resets_at), Handling::UsageLimit, "Opus limit"),
        (build_error(429, "rate_limit_error", "No"), Handling::Retried, "not your usage limit"),
    ] {
        let mut fixture = create_fixture(Agent::Claude);
        fixture.use_claude_plan();
        let stdout = assert_handling(&fixture, error, expected, expected_text);
        // Because of a race within it, the adapter does not always report the reset time.
        assert_eq!(stdout.contains("(until "), stdout.contains(&format!("(until {resets_at:.0})")));
    }
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn doctor_detects_logged_out_claude() {
    let fixture = create_fixture(Agent::Claude);
    fixture
        .project
        .run_cli("doctor --no-env")
        .assert_exit_code(1)
        .assert_stdout_contains("claude is not logged in");
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn codex_errors() {
    for (status, kind, message, expected, expected_text) in [
        (429, "rate_limit_exceeded", "No", Handling::Retried, "429"),
        (500, "server_error", "No", Handling::Retried, "high demand"),
        (503, "server_is_overloaded", "No", Handling::Retried, "at capacity"),
        (400, "context_length_exceeded", "No", Handling::Retried, "context window"),
        (
            400,
            "invalid_request_error",
            "Your credit balance is too low",
            Handling::UsageLimit,
            "credit balance",
        ),
        (429, "usage_limit_reached", "No", Handling::UsageLimit, "hit your usage limit"),
        (429, "insufficient_quota", "No", Handling::UsageLimit, "Quota exceeded"),
    ] {
        let error = build_error(status, kind, message);
        assert_handling(&create_fixture(Agent::Codex), error, expected, expected_text);
    }
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn copilot_and_qwen_errors() {
    for (agent, status, message, expected, expected_text) in [
        (Agent::Copilot, 402, "You have no quota", Handling::UsageLimit, "no quota"),
        (Agent::Copilot, 401, "No", Handling::RetriedOnce, "Authentication failed"),
        (
            Agent::Qwen,
            401,
            "Incorrect API key provided",
            Handling::RetriedOnce,
            "Incorrect API key",
        ),
    ] {
        let error = build_error(status, "invalid_request_error", message);
        assert_handling(&create_fixture(agent), error, expected, expected_text);
    }
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn gemini_daily_quota_is_usage_limit() {
    let violation = json!({"quotaId": "GenerateRequestsPerDayPerProjectPerModel"});
    let details: Value = json!([{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}]);
    let body = json!({"error": {"code": 429, "message": "No", "status": "RESOURCE_EXHAUSTED", "details": details}});
    let error = ProviderError { status: 429, headers: String::new(), body };
    assert_handling(&create_fixture(Agent::Gemini), error, Handling::UsageLimit, "daily quota");
}

#[test]
#[ignore = "needs the real agents; run .ci/acp-agents"]
fn opencode_idle_after_long_retry_delay_is_usage_limit() {
    let fixture = create_fixture(Agent::OpenCode);
    fixture.prepend_config("idle_timeout = '5s'");
    let error = ProviderError {
        headers: "Retry-After: 7200\r\n".into(),
        ..build_error(429, "rate_limit_exceeded", "No")
    };
    assert_handling(&fixture, error, Handling::UsageLimit, "sends nothing");
}
