//! Requests that are invalid, oversized, above a concurrency limit or slow.

use std::io::{Cursor, Read, Write};
use std::net::TcpStream;

use insta::assert_snapshot;
use reqwest::blocking::Body;
use serde_json::json;

use crate::create_project_with_hanging_provider;
use test_support::client::{Api, assert_status};
use test_support::{Project, TEST_TIMEOUT, wait_until};

fn send_raw_request(api: &Api, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&api.address).unwrap();
    socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

fn read_raw_response(api: &Api, text: &str) -> String {
    let mut response = String::new();
    send_raw_request(api, text).read_to_string(&mut response).unwrap();
    response
}

#[test]
fn invalid_body_returns_422_without_creating_project() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let long = json!({"business_idea": "a".repeat(20_001)}).to_string();
    let deep = format!("{{\"a\": {}", "[".repeat(100_000));
    let mut report = String::new();
    for body in [
        b"".as_slice(),
        b"{",
        b"{}",
        br#"["a"]"#,
        br#"{"business_idea": 1}"#,
        br#"{"business_idea": " "}"#,
        b"{\"business_idea\": \"\xff\"}",
        long.as_bytes(),
        deep.as_bytes(),
    ] {
        let error = assert_status(422, api.build_request("POST /api/projects").body(body.to_vec()));
        report += &format!("{error}\n");
    }
    assert_snapshot!(report, @r#"
    {"detail":"invalid request body: EOF while parsing a value at line 1 column 0","remedy":"send JSON that matches the schema at /docs"}
    {"detail":"invalid request body: EOF while parsing an object at line 1 column 1","remedy":"send JSON that matches the schema at /docs"}
    {"detail":"invalid request body: missing field `business_idea`","remedy":"send JSON that matches the schema at /docs"}
    {"detail":"invalid request body: invalid type: sequence, expected a map at line 1 column 0","remedy":"send JSON that matches the schema at /docs"}
    {"detail":"invalid request body: invalid type: integer `1`, expected a string","remedy":"send JSON that matches the schema at /docs"}
    {"detail":"the idea is empty","remedy":"provide text with at least one letter or digit"}
    {"detail":"invalid request body: invalid unicode code point at line 1 column 20","remedy":"send JSON that matches the schema at /docs"}
    {"detail":"the idea is longer than 20000 characters","remedy":"shorten it; if it is a complete PRD, pass it to `cyclopsctl init` instead"}
    {"detail":"invalid request body: recursion limit exceeded at line 1 column 133","remedy":"send JSON that matches the schema at /docs"}
    "#);
    let listing = project.run_cli("blueprint list --format json").assert_success().parse_json();
    assert_eq!(listing["blueprints"], json!([]));
}

#[test]
fn chunked_body_with_bom_is_accepted() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let chunked = Body::new(Cursor::new("\u{feff}{\"business_idea\": \"A shop\"}"));
    let created = assert_status(200, api.build_request("POST /api/projects").body(chunked));
    let id = created["project_id"].as_str().unwrap();
    assert_eq!(api.request_json(&format!("GET {id}"))["business_idea"], "A shop");
}

#[test]
fn unknown_resource_returns_404() {
    let project = Project::new_empty();
    project.write_file("secret.txt", "hidden");
    let api = Api::start(&project, "");
    let id = api.create_confirmed_project();
    api.request_json(&format!("POST {id}/generate"));
    api.open_stream(&id).read_to_end();
    for line in [
        "GET none",
        "GET none/generation/status",
        "GET none/artifacts",
        "POST none/generate",
        "GET /none",
    ] {
        assert_status(404, api.build_request(line));
    }
    for name in [
        "none.md",
        "../../../secret.txt",
        "..%2F..%2Fsecret.txt",
        "..\\secret.txt",
        "x/overview.md",
    ] {
        let line =
            format!("GET /api/projects/{id}/artifacts/{name} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        let response = read_raw_response(&api, &line);
        assert!(
            response.starts_with("HTTP/1.1 404") && response.contains("{\"detail\""),
            "{response}"
        );
    }
    assert_status(405, api.build_request(&format!("GET {id}/generate")));
}

#[test]
fn oversized_or_malformed_request_is_rejected_early() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let post = "POST /api/projects HTTP/1.1\r\nHost: localhost\r\n";
    for (request, status) in [
        (format!("{post}Content-Length: 999999999999\r\n\r\n"), 413),
        (format!("{post}Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n"), 413),
        (format!("{post}Cookie: {}", "a".repeat(70_000)), 431),
        (format!("{post}Content-Length: -1\r\n\r\n"), 400),
        ("hello\r\n\r\n".into(), 400),
    ] {
        let response = read_raw_response(&api, &request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
    }
    assert_status(413, api.build_request("POST /api/projects").body(vec![b' '; 1 << 20]));
}

#[test]
fn generation_above_limit_returns_429() {
    let (project, [first, second]) = create_project_with_hanging_provider();
    let api = Api::start(&project, "--max-generations 1");
    api.request_json(&format!("POST {first}/generate"));
    assert_status(429, api.build_request(&format!("POST {second}/generate")));
    assert_status(
        429,
        api.build_request("POST /api/projects").json(&json!({"business_idea": "A shop"})),
    );
    assert_eq!(api.request_json(&format!("GET {second}"))["status"], "confirmed");
}

#[test]
fn stream_above_limit_returns_429_until_client_disconnects() {
    let (project, [first, second]) = create_project_with_hanging_provider();
    let api = Api::start(&project, "--max-streams 2");
    api.request_json(&format!("POST {first}/generate"));
    let streams = [api.open_stream(&first), api.open_stream(&second)];
    assert_status(429, api.build_stream_request(&first));
    drop(streams);
    wait_until("a stream permit is released", || {
        api.build_stream_request(&first).send().unwrap().status() == 200
    });
}

#[test]
fn slow_clients_do_not_block_other_requests() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let id = api.create_confirmed_project();
    let _never_reads = send_raw_request(
        &api,
        &format!("GET /api/projects/{id}/generation/status HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    );
    let half_sent = "POST /api/projects HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{";
    let mut slow: Vec<_> = (0..140).map(|_| send_raw_request(&api, half_sent)).collect();

    api.request_json(&format!("POST {id}/generate"));
    assert_eq!(api.open_stream(&id).read_to_end().last().unwrap().name, "done");
    // Connections above the limit are closed without a response. The others time out with 408.
    let was_closed = |socket: &mut TcpStream| {
        socket.set_nonblocking(true).unwrap();
        matches!(socket.peek(&mut [0]), Ok(0))
    };
    wait_until("the oldest connection is closed", || slow.iter_mut().any(was_closed));
}
