//! The OpenAI-compatible providers. Mock responses follow each service's documentation.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::mock::{Ending, MockResponse, MockServer};
use crate::{
    EXIT_AWAITING_INPUT, KEY, NEW_COMMAND, build_discovery_reply, build_reported_usage,
    create_project, format_error, read_call_log,
};
use test_support::wait_until;

fn build_text_chunk(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}, "finish_reason": null}]})
}

fn build_finish_chunk(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn encode_chunks(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect()
}

fn build_stream_response(text: &str, ending: &[Value]) -> MockResponse {
    let thought = json!({"choices": [{"delta": {"content": null, "reasoning": "{\"a\": 1}"}}]});
    let (start, rest) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let body = encode_chunks(&[thought, build_text_chunk(start), build_text_chunk(rest)])
        + &encode_chunks(ending);
    MockResponse::from_events(format!(": OPENROUTER PROCESSING\n\n{body}data: [DONE]\n\n"))
}

pub fn build_valid_response() -> MockResponse {
    build_stream_response(&build_discovery_reply(), &[build_finish_chunk("stop")])
}

fn build_error_response(status: u16, error: Value) -> MockResponse {
    MockResponse::from_json(status, json!({"error": error}))
}

#[test]
fn request_body_matches_provider_dialect() {
    let usage = json!({"include_usage": true});
    let cases = [
        (
            "openai",
            "",
            json!({
                "model": "gpt-5.5", "max_completion_tokens": 8192, "stream": true,
                "stream_options": usage, "reasoning_effort": "low",
            }),
        ),
        (
            "openrouter",
            "",
            json!({
                "model": "google/gemini-3.8-flash", "max_tokens": 8192, "stream": true,
                "provider": {"require_parameters": true}, "reasoning": {"effort": "low"},
            }),
        ),
        (
            "openrouter",
            "--model a/b",
            json!({
                "model": "a/b", "max_tokens": 8192, "stream": true,
                "provider": {"require_parameters": true},
            }),
        ),
        (
            "groq",
            "",
            json!({
                "model": "openai/gpt-oss-120b", "max_completion_tokens": 8192, "stream": false,
                "reasoning_effort": "low",
            }),
        ),
        (
            "gemini",
            "",
            json!({
                "model": "gemini-3.8-flash", "max_tokens": 8192, "stream": true,
                "stream_options": usage, "reasoning_effort": "low",
            }),
        ),
        (
            "kimi",
            "--model kimi-k2.6",
            json!({
                "model": "kimi-k2.6", "max_completion_tokens": 8192, "stream": true,
                "stream_options": usage, "thinking": {"type": "disabled"},
            }),
        ),
        (
            "kimi",
            "",
            json!({
                "model": "kimi-k3", "max_completion_tokens": 8192, "stream": true,
                "stream_options": usage, "reasoning_effort": "low",
            }),
        ),
        (
            "ollama",
            "--model qwen3",
            json!({
                "model": "qwen3", "max_tokens": 8192, "stream": true,
                "stream_options": usage, "reasoning_effort": "none",
            }),
        ),
        (
            "llama.cpp",
            "",
            json!({
                "model": "default", "max_tokens": 8192, "stream": true, "stream_options": usage,
            }),
        ),
    ];
    for (provider, flags, expected) in cases {
        let mock = MockServer::with_responses([build_valid_response()]);
        create_project(provider, &mock.address)
            .run_cli(&format!("{NEW_COMMAND} {flags}"))
            .assert_exit_code(EXIT_AWAITING_INPUT);
        let mut request = mock.list_requests().remove(0);
        assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
        let body = request.body.as_object_mut().unwrap();
        let format = body.remove("response_format").unwrap()["json_schema"].take();
        assert_eq!((&format["name"], &format["strict"]), (&json!("discovery"), &json!(true)));
        let is_bounded = format["schema"]["properties"]["questions"].get("maxItems").is_some();
        assert_eq!(is_bounded, provider == "llama.cpp");
        let instructions = body.remove("messages").unwrap()[0]["content"].to_string();
        assert!(instructions.contains("core_features") && instructions.contains("JSON"));
        assert_eq!(request.body, expected);
    }
}

#[test]
fn usage_is_read_from_any_chunk_location() {
    let usage = json!({"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100});
    let running_total = |total| json!({"usage": {"prompt_tokens": 70, "completion_tokens": 9, "total_tokens": total}});
    for ending in [
        vec![build_finish_chunk("stop"), json!({"choices": [], "usage": usage})],
        vec![json!({"choices": [{"delta": {}, "finish_reason": "stop", "usage": usage}]})],
        vec![build_finish_chunk("stop"), json!({"x_groq": {"usage": usage}})],
        vec![running_total(80), build_finish_chunk("stop"), running_total(100)],
    ] {
        let mock =
            MockServer::with_responses([build_stream_response(&build_discovery_reply(), &ending)]);
        let project = create_project("gemini", &mock.address);
        project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
        let call = read_call_log(&project).remove(0);
        assert_eq!(
            (&call["usage"], &call["reply"]),
            (&build_reported_usage(70, 30), &json!(build_discovery_reply()))
        );
        assert!(call["first_token_seconds"].is_number());
    }
}

#[test]
fn model_and_cost_are_read_from_unstreamed_response() {
    let choice = json!({"message": {"content": build_discovery_reply()}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 3, "cost": 0.25});
    let response = MockResponse::from_json(
        200,
        json!({"model": "routed", "choices": [choice], "usage": usage}),
    );
    let project = create_project(
        "openrouter",
        &MockServer::with_responses([response, build_valid_response()]).address,
    );
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    let call = read_call_log(&project).remove(0);
    assert_eq!((&call["model"], &call["usage"]["cost"]), (&json!("routed"), &json!(0.25)));
}

#[test]
fn missing_usage_is_estimated() {
    let project =
        create_project("openrouter", &MockServer::with_responses([build_valid_response()]).address);
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    assert_eq!(read_call_log(&project)[0]["usage"]["source"], "estimated");
}

#[test]
fn incomplete_200_response_fails() {
    let reply = build_discovery_reply();
    let text = build_text_chunk(&reply);
    let error = json!({"code": 502, "message": "upstream host failed"});
    let choice = json!({"message": {"content": reply}, "finish_reason": "error", "error": error});
    let responses = [
        build_error_response(200, error.clone()),
        MockResponse::from_json(200, json!({"choices": [choice]})),
        MockResponse::from_events(encode_chunks(&[text.clone(), json!({"error": error})])),
        build_stream_response(&reply, &[json!({"x_groq": {"error": "over_capacity"}})]),
        build_stream_response(&reply, &[]),
        MockResponse::from_events(encode_chunks(&[text])),
        build_stream_response(&reply, &[build_finish_chunk("error")]),
        build_stream_response("", &[build_finish_chunk("content_filter")]),
        MockResponse::new(200, "", "<html>Sign in to the network</html>"),
        MockResponse::empty(),
    ];
    let outputs = responses.map(|response| {
        let project = create_project("openrouter", &MockServer::with_responses([response]).address);
        let output = project.run_cli(NEW_COMMAND);
        assert_eq!(read_call_log(&project)[0]["outcome"], "failed");
        format_error(output)
    });
    assert_snapshot!(outputs.join("\n"));
}

#[test]
fn permanent_errors_are_not_retried() {
    let bad_key = json!([{"error": {"code": 400, "message": format!("API key not valid: {KEY}")}}]);
    let quota_error = json!({"type": "exceeded_current_quota_error", "message": "Top up"});
    let too_long = json!({"type": "exceed_context_size_error", "message": "Too long"});
    let redirect_target = MockServer::with_responses([build_valid_response()]);
    let moved = format!("Location: {}/chat/completions\r\n", redirect_target.address);
    let responses = [
        MockResponse::from_json(400, bad_key),
        build_error_response(402, json!({"message": "Insufficient credits"})),
        build_error_response(429, quota_error),
        build_error_response(400, too_long),
        build_error_response(404, json!({"code": "model_not_found"})),
        MockResponse::new(307, &moved, ""),
    ];
    let outputs = responses.map(|response| {
        let mock = MockServer::with_responses([response, build_valid_response()]);
        let mut project = create_project("gemini", &mock.address);
        project.set_variable("MAX_LLM_RETRIES", 3);
        let output = project.run_cli(NEW_COMMAND).assert_output_lacks(KEY);
        assert_eq!(mock.list_requests().len(), 1, "{output}");
        let files = project.read_all_files();
        assert!(files.values().all(|file| !String::from_utf8_lossy(file).contains(KEY)));
        format_error(output)
    });
    assert!(redirect_target.list_requests().is_empty());
    assert_snapshot!(outputs.join("\n"));
}

#[test]
fn transient_errors_are_retried_after_requested_delay() {
    let rate_limited =
        json!([{"error": {"message": "Slow down", "details": [{"retryDelay": "0.1s"}]}}]);
    let timed_out = MockResponse::new(504, "Retry-After: 0\r\n", "<html></html>");
    let mock = MockServer::with_responses([
        MockResponse::from_json(429, rate_limited),
        timed_out,
        build_valid_response(),
    ]);
    let mut project = create_project("gemini", &mock.address);
    project.set_variable("MAX_LLM_RETRIES", 2);
    project
        .run_cli(NEW_COMMAND)
        .assert_exit_code(EXIT_AWAITING_INPUT)
        .assert_stderr_contains(" in 0.1s")
        .assert_stderr_contains("Gateway Timeout");
    assert_eq!(mock.list_requests().len(), 3);
}

#[test]
fn unsupported_options_are_dropped_in_order_and_cached() {
    let reject = |message: &str| build_error_response(400, json!({"message": message}));
    let unroutable =
        json!({"message": "No endpoints found that can handle the requested parameters"});
    let mock = MockServer::with_responses([
        reject("Reasoning is not supported"),
        build_error_response(404, unroutable),
        reject("Request contains an invalid argument"),
        build_stream_response("Sure!", &[build_finish_chunk("stop")]),
        build_valid_response(),
    ]);
    create_project("openrouter", &mock.address)
        .run_cli(NEW_COMMAND)
        .assert_exit_code(EXIT_AWAITING_INPUT);
    let options =
        |body: &Value| json!([body["response_format"]["type"], body["reasoning"].is_object()]);
    let sent_options: Value = mock.list_bodies().iter().map(options).collect();
    let (schema, plain) = ("json_schema", json!([null, false]));
    assert_eq!(
        sent_options,
        json!([[schema, true], [schema, false], ["json_object", false], plain, plain])
    );
}

#[test]
fn bad_request_fails_after_last_fallback() {
    let response = build_error_response(400, json!({"message": "Invalid argument"}));
    let mock = MockServer::with_responses([response]);
    assert_snapshot!(format_error(create_project("groq", &mock.address).run_cli(NEW_COMMAND)), @"
    exit code: 1
    --- stderr
    error: groq rejected the request (400): Invalid argument
    next: check the model, the account and GROQ_BASE_URL. [RESUME_HINT]
    ");
    assert_eq!(mock.list_requests().len(), 3);
}

#[test]
fn groq_max_tokens_is_reduced_to_rate_limit() {
    let too_large = |requested: u32| {
        let message = format!(
            "Request too large on tokens per minute (TPM): Limit 8000, Requested {requested}, please reduce"
        );
        build_error_response(
            413,
            json!({"message": message, "type": "tokens", "code": "rate_limit_exceeded"}),
        )
    };
    let mock = MockServer::with_responses([too_large(9192), build_valid_response()]);
    create_project("groq", &mock.address)
        .run_cli(NEW_COMMAND)
        .assert_exit_code(EXIT_AWAITING_INPUT);
    assert_eq!(mock.list_bodies()[1]["max_completion_tokens"], 6950);

    let mock = MockServer::with_responses([too_large(16000), build_valid_response()]);
    assert_snapshot!(format_error(create_project("groq", &mock.address).run_cli(NEW_COMMAND)), @"
    exit code: 1
    --- stderr
    error: groq rejected the request as too large (413): Request too large on tokens per minute (TPM): Limit 8000, Requested 16000, please reduce
    next: use a model, plan or server setting that allows more tokens. [RESUME_HINT]
    ");
}

#[test]
fn groq_schema_failure_triggers_repair() {
    let failed = json!({"code": "json_validate_failed", "failed_generation": "{\"questions\": 1}"});
    let mock =
        MockServer::with_responses([build_error_response(400, failed), build_valid_response()]);
    create_project("groq", &mock.address)
        .run_cli(NEW_COMMAND)
        .assert_exit_code(EXIT_AWAITING_INPUT);
    let repair = mock.list_bodies().remove(1);
    assert_eq!(
        repair["messages"][2],
        json!({"role": "assistant", "content": "{\"questions\": 1}"})
    );
    assert_eq!(repair["response_format"]["type"], "json_schema");
}

#[test]
fn truncated_reply_is_rejected_even_if_valid_json() {
    let text = "max completion tokens reached before generating a valid document";
    for response in [
        build_stream_response(&build_discovery_reply(), &[build_finish_chunk("length")]),
        build_stream_response("", &[build_finish_chunk("length")]),
        build_error_response(
            400,
            json!({"code": "json_validate_failed", "failed_generation": text}),
        ),
    ] {
        let project = create_project("groq", &MockServer::with_responses([response]).address);
        project.run_cli(NEW_COMMAND).assert_exit_code(1).assert_stderr_contains("LLM_MAX_TOKENS");
        let calls = read_call_log(&project);
        assert!(!calls.is_empty() && calls.iter().all(|call| call["outcome"] == "cut_off"));
    }
}

#[test]
fn think_block_is_stripped_from_reply() {
    let text = format!(
        "<think>{}</think>{}",
        build_discovery_reply().replace("Book", "A longer draft"),
        build_discovery_reply()
    );
    let project = create_project(
        "llama.cpp",
        &MockServer::with_responses([build_stream_response(&text, &[build_finish_chunk("stop")])])
            .address,
    );
    project.run_cli(NEW_COMMAND).assert_exit_code(EXIT_AWAITING_INPUT);
    assert_eq!(read_call_log(&project)[0]["reply"], build_discovery_reply());
}

#[test]
fn ollama_prompt_truncation_is_reported() {
    for (context, code) in [(100, 1), (32768, EXIT_AWAITING_INPUT)] {
        let loaded = json!({"models": [{"model": "qwen3:latest", "context_length": context}]});
        let mock = MockServer::start(move |request, _| match request.line.as_str() {
            "GET /api/ps" => MockResponse::from_json(200, loaded.clone()),
            _ => build_valid_response(),
        });
        // Ollama's documentation gives the URL without `/v1`.
        let project = create_project("ollama", mock.address.trim_end_matches("/v1"));
        let output =
            project.run_cli(&format!("{NEW_COMMAND} --model qwen3")).assert_exit_code(code);
        assert_eq!(output.stderr.contains("OLLAMA_CONTEXT_LENGTH"), code == 1);
        assert_eq!(mock.list_requests()[0].line, "POST /v1/chat/completions");
    }
}

#[test]
fn stalled_or_unbounded_response_fails() {
    let repeat = |start: MockResponse, text: String| start.with_ending(Ending::Repeat(text));
    let (stream, text) = (MockResponse::from_events(""), "a".repeat(100_000));
    let (idle_timeout, call_timeout) = (Some("LLM_REQUEST_TIMEOUT_S"), Some("LLM_POLL_TIMEOUT_S"));
    let cases = [
        (MockResponse::empty().with_ending(Ending::Hang), idle_timeout),
        (stream.clone().with_ending(Ending::Hang), idle_timeout),
        (repeat(stream.clone(), ": wait\n\n".into()), call_timeout),
        (repeat(stream, encode_chunks(&[build_text_chunk(&text)])), None),
        (repeat(MockResponse::new(200, "", ""), text), None),
    ];
    let outputs = cases.map(|(response, timeout_variable)| {
        let mut project = create_project("kimi", &MockServer::with_responses([response]).address);
        let Some(variable) = timeout_variable else {
            return format_error(project.run_cli(NEW_COMMAND));
        };
        project.set_variable(variable, 0.3);
        format_error(project.run_cli(NEW_COMMAND).assert_stderr_contains(" 0.3s"))
    });
    assert_snapshot!(outputs.join("\n"));
}

#[cfg(unix)]
#[test]
fn sigint_interrupts_stalled_stream() {
    let mock = MockServer::with_responses([MockResponse::from_events(encode_chunks(&[
        build_text_chunk("{"),
    ]))
    .with_ending(Ending::Hang)]);
    let project = create_project("llama.cpp", &mock.address);
    let running = project.spawn_cli(NEW_COMMAND);
    wait_until("the request arrives", || !mock.list_requests().is_empty());
    running.send_signal(nix::sys::signal::Signal::SIGINT);
    running.wait_for_exit().assert_exit_code(130).assert_stderr_contains("interrupted");
    assert_eq!(mock.list_requests().len(), 1);
}
