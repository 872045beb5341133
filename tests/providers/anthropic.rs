//! Anthropic's Messages API. Mock responses follow its documentation.

use serde_json::{Value, json};

use crate::mock::{MockResponse, MockServer};
use crate::{
    EXIT_AWAITING_INPUT, KEY, NEW_COMMAND, build_discovery_reply, build_reported_usage,
    create_project, read_call_log,
};

fn build_stream(last_event: Value) -> MockResponse {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"model": "claude-x", "usage": usage}}),
        json!({"type": "ping"}),
        json!({"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "{}"}}),
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": build_discovery_reply()}}),
        last_event,
    ];
    let encode =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    MockResponse::from_events(events.map(encode).concat())
}

fn build_stopped_stream(reason: &str) -> MockResponse {
    build_stream(
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 42}}),
    )
}

fn build_error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

#[test]
fn request_drops_rejected_options_and_reports_usage() {
    let mock = MockServer::start(|_, index| {
        match ["effort is not supported", "grammar is too large"].get(index) {
            Some(message) => {
                MockResponse::from_json(400, build_error("invalid_request_error", message))
            }
            None => build_stopped_stream("end_turn"),
        }
    });
    let project = create_project("anthropic", mock.address.trim_end_matches("/v1"));
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    let first = mock.list_requests().remove(0);
    assert_eq!(first.line, "POST /v1/messages");
    assert_eq!(
        [&first.headers["x-api-key"], &first.headers["anthropic-version"]],
        [KEY, "2023-06-01"]
    );
    assert!(first.body["system"].is_string() && first.body["messages"][0]["role"] == "user");
    let options = mock.list_bodies().into_iter().map(|body| {
        json!([body["output_config"]["format"]["type"], body["output_config"]["effort"]])
    });
    assert_eq!(
        options.collect::<Value>(),
        json!([["json_schema", "low"], ["json_schema", null], [null, null]])
    );
    assert_eq!(read_call_log(&project)[0]["usage"], build_reported_usage(100, 42));
}

#[test]
fn each_failure_names_its_cause() {
    let reject =
        |status, kind, message| MockResponse::from_json(status, build_error(kind, message));
    for (response, expected) in [
        (reject(401, "authentication_error", "invalid x-api-key"), "rejected ANTHROPIC_API_KEY"),
        (reject(400, "invalid_request_error", "Your credit balance is too low"), "has no credit"),
        (reject(404, "not_found_error", "model: claude-y"), "rejected the model"),
        (reject(529, "overloaded_error", "Overloaded"), "transient error"),
        (build_stream(build_error("overloaded_error", "Overloaded")), "transient error"),
        (build_stream(json!({"type": "ping"})), "without a stop_reason"),
        (build_stopped_stream("refusal"), "refused the request"),
        (build_stopped_stream("max_tokens"), "truncated"),
    ] {
        let mock = MockServer::start(move |_, _| response.clone());
        let project = create_project("anthropic", &mock.address);
        project.run_cli(NEW_COMMAND).assert_exit_code(1).assert_stderr_contains(expected);
    }
}
