//! An OpenAI-compatible provider on loopback. Its default replies are the demo documents.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::{Value, json};

use crate::Project;
use crate::server::{MockServer, Request, ResponseWriter};

pub const KEY: &str = "sk-or-made-up-for-tests-0123456789";

static DESIGN: LazyLock<Value> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../src/blueprint/provider/demo/design.yaml")).unwrap()
});

#[derive(Clone)]
pub enum ScriptedReply {
    Text(String),
    /// A reply with `finish_reason` set to `length`.
    Truncated(String),
    Http(u16, Value),
    Hang,
}

#[derive(Clone)]
pub struct RecordedRequest {
    pub agent: String,
    pub body: Value,
    pub received_at: Instant,
}

#[derive(Default)]
struct Script {
    replies: HashMap<String, VecDeque<ScriptedReply>>,
    requests: Vec<RecordedRequest>,
}

pub struct FakeProvider {
    script: Arc<Mutex<Script>>,
}

/// Returns the demo document of `agent`.
pub fn get_document(agent: &str) -> Value {
    DESIGN[agent].clone()
}

pub fn reply_with(reply: Value) -> ScriptedReply {
    ScriptedReply::Text(reply.as_str().map_or_else(|| reply.to_string(), str::to_owned))
}

pub fn reply_with_edit(agent: &str, edit: impl FnOnce(&mut Value)) -> ScriptedReply {
    let mut document = get_document(agent);
    edit(&mut document);
    reply_with(document)
}

/// Formats `output` with the random suffix of each blueprint id replaced, for snapshots.
pub fn mask_blueprint_ids(output: impl ToString) -> String {
    Regex::new(r"-[0-9a-f]{6}\b").unwrap().replace_all(&output.to_string(), "-[SUFFIX]").into()
}

pub fn push_entry(list: &mut Value, entry: Value) {
    list.as_array_mut().unwrap().push(entry);
}

/// Returns an API document with a booking status that the database enum does not define.
pub fn reply_with_enum_mismatch() -> ScriptedReply {
    reply_with_edit("api", |api| {
        api["endpoints"][9]["enum_values"][0]["values"] = json!(["refunded"])
    })
}

impl FakeProvider {
    /// Configures `project` to call this provider. Each reply is delayed by `delay`.
    pub fn install(project: &mut Project, delay: Duration) -> Self {
        let provider = Self { script: Arc::default() };
        let script = Arc::clone(&provider.script);
        let server =
            MockServer::start(move |request, reply| handle_request(request, reply, &script, delay));
        project.set_variable("LLM_PROVIDER", "openrouter");
        project.set_variable("OPENROUTER_BASE_URL", format!("{}/v1", server.url));
        project.set_variable("OPENROUTER_API_KEY", KEY);
        provider
    }

    /// Queues `replies` for the next calls of `agent`.
    pub fn enqueue_replies(
        &self,
        agent: &str,
        replies: impl IntoIterator<Item = ScriptedReply>,
    ) -> &Self {
        self.script.lock().unwrap().replies.entry(agent.into()).or_default().extend(replies);
        self
    }

    pub fn list_requests(&self) -> Vec<RecordedRequest> {
        self.script.lock().unwrap().requests.clone()
    }

    pub fn list_agent_requests(&self, agent: &str) -> Vec<RecordedRequest> {
        self.list_requests().into_iter().filter(|recorded| recorded.agent == agent).collect()
    }

    /// Drains the recorded requests and returns their agent names in order. The concurrent `api`
    /// and `devops` calls are sorted by name.
    pub fn take_call_sequence(&self) -> String {
        let recorded = std::mem::take(&mut self.script.lock().unwrap().requests);
        let mut agents: Vec<_> = recorded.into_iter().map(|recorded| recorded.agent).collect();
        let is_concurrent = |agent: &String| agent == "api" || agent == "devops";
        agents.chunk_by_mut(|a, b| is_concurrent(a) && is_concurrent(b)).for_each(<[_]>::sort);
        agents.join(" ")
    }
}

impl RecordedRequest {
    pub fn get_instructions(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap()
    }

    pub fn get_last_message(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }
}

fn handle_request(
    request: &Request,
    reply: ResponseWriter,
    script: &Mutex<Script>,
    delay: Duration,
) {
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    let agent = body["response_format"]["json_schema"]["name"].as_str().unwrap_or("summarizer");
    let scripted = {
        let mut script = script.lock().unwrap();
        script.requests.push(RecordedRequest {
            agent: agent.into(),
            body: body.clone(),
            received_at: Instant::now(),
        });
        script.replies.get_mut(agent).and_then(VecDeque::pop_front)
    };
    thread::sleep(delay);
    let stream = |text: String, finish_reason: &str| {
        let chunk = json!({
            "model": body["model"],
            "choices": [{"delta": {"content": text}, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.25},
        });
        (200, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let (status, content_type, text) =
        match scripted.unwrap_or_else(|| reply_with(get_document(agent))) {
            ScriptedReply::Text(text) => stream(text, "stop"),
            ScriptedReply::Truncated(text) => stream(text, "length"),
            ScriptedReply::Http(status, body) => (status, "application/json", body.to_string()),
            ScriptedReply::Hang => return reply.wait_for_disconnect(),
        };
    // `Retry-After: 0` disables the retry backoff.
    let retry_header = if text.contains("retryDelay") { "" } else { "\r\nRetry-After: 0" };
    reply
        .write_head(status, &format!("Content-Type: {content_type}{retry_header}"))
        .write_body(text);
}
