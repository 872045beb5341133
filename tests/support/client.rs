//! Starts `blueprint serve` and sends requests to it.

use std::io::{BufRead, BufReader, Lines};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::{BackgroundProcess, Project, TEST_TIMEOUT};

pub struct Api {
    pub server: BackgroundProcess,
    /// Such as `127.0.0.1:40000`.
    pub address: String,
    client: Client,
}

impl Api {
    pub fn start(project: &Project, flags: &str) -> Self {
        let provider = if flags.contains("--provider") { "" } else { "--provider demo" };
        let server = project
            .spawn_cli(&format!("blueprint serve --port 0 --format json {provider} {flags}"));
        server.wait_for_output("}");
        let startup_output: Value = serde_json::from_str(&server.read_stdout()).unwrap();
        let address = startup_output["url"].as_str().unwrap().replace("http://", "");
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(TEST_TIMEOUT).build();
        Self { server, address, client: client.unwrap() }
    }

    /// `line` is a method and a path. A path without a leading slash is relative to
    /// `/api/projects/`.
    pub fn build_request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let prefix = if path.starts_with('/') { "" } else { "/api/projects/" };
        let url = format!("http://{}{prefix}{path}", self.address);
        self.client.request(method.parse::<Method>().unwrap(), url)
    }

    #[track_caller]
    pub fn request_json(&self, line: &str) -> Value {
        assert_status(200, self.build_request(line))
    }

    #[track_caller]
    pub fn create_project(&self) -> String {
        let idea =
            json!({"business_idea": "I want a platform where users can book football fields."});
        let created = assert_status(200, self.build_request("POST /api/projects").json(&idea));
        created["project_id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn answer_questions(&self, id: &str) -> Value {
        let message = json!({"message": "Players, field owners and admins."});
        assert_status(
            200,
            self.build_request(&format!("POST {id}/discovery/message")).json(&message),
        )
    }

    #[track_caller]
    pub fn create_confirmed_project(&self) -> String {
        let id = self.create_project();
        self.answer_questions(&id);
        self.request_json(&format!("POST {id}/discovery/confirm"));
        id
    }

    pub fn build_stream_request(&self, id: &str) -> RequestBuilder {
        self.build_request(&format!("GET {id}/generation/status"))
    }

    #[track_caller]
    pub fn open_stream(&self, id: &str) -> Events {
        Events::from_request(self.build_stream_request(id))
    }
}

/// Asserts that `request` returns `status` and returns the JSON body. An error body must have
/// `detail`.
#[track_caller]
pub fn assert_status(status: u16, request: RequestBuilder) -> Value {
    let response = request.send().unwrap();
    let (actual, is_json) =
        (response.status().as_u16(), response.headers()["content-type"] == "application/json");
    let text = response.text().unwrap();
    assert!(actual == status && is_json, "{actual} instead of {status}: {text}");
    let body: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(body["detail"].is_string(), status >= 400, "{text}");
    body
}

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub id: String,
    pub name: String,
    pub data: Value,
}

pub struct Events(Lines<BufReader<Response>>);

impl Events {
    #[track_caller]
    pub fn from_request(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self(BufReader::new(response).lines())
    }

    /// Returns the remaining events, excluding heartbeats.
    pub fn read_to_end(self) -> Vec<Event> {
        self.filter(|event| event.name != "heartbeat").collect()
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let mut event = Event::default();
        loop {
            match self.0.next()?.unwrap().split_once(": ") {
                Some(("id", id)) => event.id = id.into(),
                Some(("event", name)) => event.name = name.into(),
                Some((_, data)) => event.data = serde_json::from_str(data).unwrap(),
                None => return Some(event),
            }
        }
    }
}
