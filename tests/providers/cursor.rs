//! Cursor's Cloud Agents. The mock follows the API's OpenAPI document.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::mock::{Ending, MockResponse, MockServer, RecordedRequest};
use crate::{
    EXIT_AWAITING_INPUT, NEW_COMMAND, build_discovery_reply, build_reported_usage, create_project,
    format_error, read_call_log,
};
use test_support::wait_until;

/// Returns the method and path of `request`, with the agent id replaced by `A`.
fn format_route(request: &RecordedRequest) -> String {
    let parts =
        request.line.split('/').map(|part| if part.starts_with("bc-") { "A" } else { part });
    parts.collect::<Vec<_>>().join("/").replace("/v1/", "")
}

fn list_routes(mock: &MockServer) -> Vec<String> {
    mock.list_requests().iter().map(format_route).collect()
}

fn encode_event(name: &str, id: u32, data: Value) -> String {
    format!("id: {id}-0\nevent: {name}\ndata: {data}\n\n")
}

fn build_finished_stream(text: &str) -> MockResponse {
    let remark = encode_event("assistant", 1, json!({"text": "Let me think. {\"a\": 1}"}));
    let result = encode_event("result", 2, json!({"status": "FINISHED", "text": text}));
    MockResponse::from_events(format!(
        "event: status\ndata: {{\"status\": \"RUNNING\"}}\n\n{remark}{result}"
    ))
}

fn build_error_response(status: u16, code: &str) -> MockResponse {
    MockResponse::from_json(
        status,
        json!({"error": {"code": code, "message": format!("Message for {code}")}}),
    )
}

/// Starts a mock that succeeds on every route for which `override_response` returns `None`.
fn start_cursor_mock(
    override_response: impl Fn(&str, usize) -> Option<MockResponse> + Send + 'static,
) -> MockServer {
    MockServer::start(move |request, call_index| {
        let route = format_route(request);
        let run =
            |id| MockResponse::from_json(201, json!({"run": {"id": id, "status": "CREATING"}}));
        let usage =
            json!({"inputTokens": 6, "outputTokens": 4, "cacheReadTokens": 90, "totalTokens": 100});
        let params = json!([{"id": "thinking", "value": "high"}, {"id": "fast", "value": "true"}]);
        let quick = json!({
            "id": "quick-1", "aliases": ["quick"], "parameters": [{"id": "fast"}, {"id": "thinking"}],
            "variants": [{"params": []}, {"params": params, "isDefault": true}],
        });
        override_response(&route, call_index).unwrap_or_else(|| match route.as_str() {
            "GET models" => {
                MockResponse::from_json(200, json!({"items": [{"id": "gemini-3.8-flash"}, quick]}))
            }
            "POST agents" => run("run-1"),
            "POST agents/A/runs" => run("run-2"),
            "GET agents/A" => MockResponse::from_json(200, json!({"latestRunId": "run-1"})),
            _ if route.ends_with("/stream") => build_finished_stream(&build_discovery_reply()),
            _ if route.contains("/usage") => {
                MockResponse::from_json(200, json!({"totalUsage": usage}))
            }
            _ => MockResponse::from_json(200, json!({"id": "bc-1"})),
        })
    })
}

const STREAM: &str = "GET agents/A/runs/run-1/stream";
const POLL: &str = "GET agents/A/runs/run-1";
const CANCEL: &str = "POST agents/A/runs/run-1/cancel";
const ARCHIVE: &str = "POST agents/A/archive";

#[test]
fn call_creates_then_archives_agent_without_repository() {
    let mock = start_cursor_mock(|_, _| None);
    let mut project = create_project("cursor", &mock.address);
    project.environment.remove("LLM_PROVIDER");
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    let usage = "GET agents/A/usage?runId=run-1";
    assert_eq!(list_routes(&mock), ["GET models", "POST agents", STREAM, usage, ARCHIVE]);

    let body = mock.list_bodies().remove(0);
    let fields: Vec<_> = body.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["agentId", "name", "model", "prompt"]);
    assert_eq!(body["model"], json!({"id": "gemini-3.8-flash"}));
    let lengths: Vec<_> = body["agentId"].as_str().unwrap().split('-').map(str::len).collect();
    assert_eq!(lengths, [2, 8, 4, 4, 4, 12]);
    let prompt = body["prompt"]["text"].as_str().unwrap();
    assert!(prompt.contains("core_features") && prompt.contains("book football fields"));

    let call = read_call_log(&project).remove(0);
    assert_eq!(
        (&call["usage"], &call["reply"]),
        (&build_reported_usage(96, 4), &json!(build_discovery_reply()))
    );
}

#[test]
fn fast_parameter_is_sent_only_to_supporting_models() {
    let fast = |value| json!({"id": "fast", "value": value});
    let thinking = json!({"id": "thinking", "value": "high"});
    for (model, fast_mode, expected) in [
        ("quick", "", json!([thinking, fast("false")])),
        ("quick-1", "True", json!([thinking, fast("true")])),
        ("gemini-3.8-flash", "true", json!(null)),
        ("composer-unlisted", "", json!([fast("false")])),
    ] {
        let mock = start_cursor_mock(|_, _| None);
        let mut project = create_project("cursor", &mock.address);
        project.set_variable("CURSOR_FAST_MODE", fast_mode);
        project
            .run_cli(&format!("{NEW_COMMAND} --model {model}"))
            .assert_exit_code(EXIT_AWAITING_INPUT);
        assert_eq!(mock.list_bodies()[0]["model"]["params"], expected, "{model}");
    }
}

#[test]
fn repair_reuses_agent() {
    let mock = start_cursor_mock(|route, _| {
        (route == STREAM).then(|| build_finished_stream("Which sport?"))
    });
    create_project("cursor", &mock.address)
        .run_cli(NEW_COMMAND)
        .assert_exit_code(EXIT_AWAITING_INPUT);
    let posts: Vec<_> =
        list_routes(&mock).into_iter().filter(|route| route.starts_with("POST")).collect();
    assert_eq!(posts, ["POST agents", "POST agents/A/runs", ARCHIVE]);
    assert!(!mock.list_bodies()[1].to_string().contains("book football fields"));
}

#[test]
fn lost_create_response_starts_no_second_agent() {
    let mock = start_cursor_mock(|route, call_index| match (route, call_index) {
        ("POST agents", 0) => Some(MockResponse::empty()),
        ("POST agents", _) => Some(build_error_response(409, "agent_id_conflict")),
        _ => None,
    });
    create_project("cursor", &mock.address)
        .run_cli(NEW_COMMAND)
        .assert_exit_code(EXIT_AWAITING_INPUT);
    assert_eq!(mock.list_bodies()[0], mock.list_bodies()[1]);
    assert_eq!(list_routes(&mock)[3..5], ["GET agents/A", STREAM]);
}

#[test]
fn expired_stream_falls_back_to_polling() {
    let status = |status| {
        MockResponse::from_json(200, json!({"status": status, "result": build_discovery_reply()}))
    };
    let mock = start_cursor_mock(move |route, call_index| match (route, call_index) {
        (STREAM, 0) => {
            Some(MockResponse::from_events(encode_event("assistant", 7, json!({"text": "{"}))))
        }
        (STREAM, _) => Some(build_error_response(410, "stream_expired")),
        (POLL, 0) => Some(status("RUNNING")),
        (POLL, 1) => Some(build_error_response(429, "rate_limit_exceeded")),
        (POLL, 2) => Some(MockResponse::empty()),
        (POLL, _) => Some(status("FINISHED")),
        _ if route.contains("/usage") => Some(build_error_response(403, "feature_unavailable")),
        _ => None,
    });
    let project = create_project("cursor", &mock.address);
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    assert_eq!(list_routes(&mock)[2..8], [STREAM, POLL, STREAM, POLL, POLL, POLL]);
    assert_eq!(mock.list_requests()[4].headers["last-event-id"], "7-0");
    assert_eq!(read_call_log(&project)[0]["usage"]["source"], "estimated");
}

#[test]
fn zero_usage_is_replaced_by_estimate() {
    let zeros = json!({"totalUsage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}});
    let mock = start_cursor_mock(move |route, _| {
        route.contains("/usage").then(|| MockResponse::from_json(200, zeros.clone()))
    });
    let project = create_project("cursor", &mock.address);
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    assert_eq!(read_call_log(&project)[0]["usage"]["source"], "estimated");
}

#[test]
fn permanent_error_is_reported_without_retry() {
    let errors = [
        (401, "unauthorized"),
        (429, "usage_limit_exceeded"),
        (403, "feature_unavailable"),
        (400, "invalid_model"),
    ];
    let outputs = errors.map(|(status, code)| {
        let mock = start_cursor_mock(move |route, _| {
            (route == "POST agents").then(|| build_error_response(status, code))
        });
        let mut project = create_project("cursor", &mock.address);
        project.set_variable("MAX_LLM_RETRIES", 3);
        let output = project.run_cli(NEW_COMMAND);
        assert_eq!(list_routes(&mock), ["GET models", "POST agents"]);
        format_error(output)
    });
    assert_snapshot!(outputs.join("\n"));
}

#[test]
fn failed_run_reports_stream_error() {
    let mock = start_cursor_mock(|route, _| match route {
        STREAM => {
            let error = json!({"code": "usage_limit_exceeded", "message": "Usage limit reached"});
            Some(MockResponse::from_events(encode_event("error", 1, error)))
        }
        POLL => Some(MockResponse::from_json(
            200,
            json!({"status": "ERROR", "result": build_discovery_reply()}),
        )),
        _ => None,
    });
    assert_snapshot!(format_error(create_project("cursor", &mock.address).run_cli(NEW_COMMAND)), @"
    exit code: 1
    --- stderr
    error: cursor has no credit or quota left (502): Usage limit reached
    next: add credit, wait for the quota to reset, or use another --provider. [RESUME_HINT]
    ");
    assert_eq!(list_routes(&mock).last().unwrap(), ARCHIVE);
}

#[test]
fn failed_run_is_classified_by_code_of_polled_error() {
    let run =
        json!({"status": "ERROR", "error": {"code": "PRO_USER_USAGE_LIMIT", "message": "No"}});
    let mock = start_cursor_mock(move |route, _| match route {
        STREAM => Some(build_error_response(410, "stream_expired")),
        POLL => Some(MockResponse::from_json(200, run.clone())),
        _ => None,
    });
    create_project("cursor", &mock.address)
        .run_cli(NEW_COMMAND)
        .assert_exit_code(1)
        .assert_stderr_contains("no credit or quota left");
}

fn start_hanging_mock(blocked_route: &'static str) -> MockServer {
    start_cursor_mock(move |route, _| {
        (route == blocked_route).then(|| MockResponse::empty().with_ending(Ending::Hang))
    })
}

#[cfg(unix)]
#[test]
fn sigint_cancels_run() {
    for blocked_route in [STREAM, "POST agents"] {
        let mock = start_hanging_mock(blocked_route);
        let project = create_project("cursor", &mock.address);
        let running = project.spawn_cli(NEW_COMMAND);
        wait_until("the request arrives", || list_routes(&mock).contains(&blocked_route.into()));
        running.send_signal(nix::sys::signal::Signal::SIGINT);
        running.wait_for_exit().assert_exit_code(130);
        assert!(
            list_routes(&mock).ends_with(&[CANCEL.into(), ARCHIVE.into()]),
            "{:?}",
            list_routes(&mock)
        );
    }
}

#[test]
fn call_timeout_cancels_run() {
    let mock = start_hanging_mock(STREAM);
    let mut project = create_project("cursor", &mock.address);
    project.set_variable("LLM_POLL_TIMEOUT_S", 3);
    assert_snapshot!(format_error(project.run_cli(NEW_COMMAND)), @"
    exit code: 1
    --- stderr
    error: cursor timed out after [DURATION]
    next: try again, or raise LLM_POLL_TIMEOUT_S. [RESUME_HINT]
    ");
    assert_eq!(list_routes(&mock)[2..], [STREAM, CANCEL, ARCHIVE]);
}
