//! A scripted model on loopback. It serves each agent's provider API, and each call consumes one
//! `Step`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use test_support::server::{MockServer, Request, ResponseWriter};

pub const INPUT_TOKENS: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 100;

pub enum Step {
    /// Ends the turn.
    Text(String),
    Tool(&'static str, Value),
    Error {
        status: u16,
        message: &'static str,
    },
}

/// An HTTP error response.
#[derive(Clone)]
pub struct ProviderError {
    pub status: u16,
    /// Header lines, each with a trailing CRLF.
    pub headers: String,
    pub body: Value,
}

/// A request that consumed a step.
#[derive(Clone)]
pub struct ModelCall {
    request: Request,
    body: Value,
}

impl ModelCall {
    pub fn contains_text(&self, text: &str) -> bool {
        self.body.to_string().contains(json!(text).to_string().trim_matches('"'))
    }

    /// Searches for the longest literal text in the first line of `template`.
    pub fn contains_prompt(&self, template: &str) -> bool {
        let fragments = template.lines().next().unwrap().split(['{', '}']);
        self.contains_text(fragments.max_by_key(|fragment| fragment.len()).unwrap().trim())
    }

    /// Returns the id in the conversation's first handover.
    pub fn find_task_id(&self) -> Option<u32> {
        let parse_id = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        self.body.to_string().split("# Task ID: ").skip(1).find_map(parse_id)
    }

    pub fn has_api_key(&self, key: &str) -> bool {
        self.request.headers.values().any(|value| value.ends_with(key))
    }

    pub fn get_field(&self, pointer: &str) -> Value {
        self.body.pointer(pointer).cloned().into()
    }

    pub fn get_model_id(&self) -> &str {
        let in_path = || self.request.line.split_once("/models/")?.1.split(':').next();
        self.body["model"].as_str().or_else(in_path).unwrap()
    }
}

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    /// By task id, for agents that run concurrently.
    task_steps: BTreeMap<u32, VecDeque<Step>>,
    calls: Vec<ModelCall>,
    final_error: Option<ProviderError>,
}

pub struct ScriptedModel {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl ScriptedModel {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let server_state = Arc::clone(&state);
        let server = MockServer::start(move |request, writer| {
            handle_request(request, writer, &server_state)
        });
        Self { url: server.url, state }
    }

    pub fn enqueue_steps(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().steps.extend(steps);
    }

    /// These steps answer only the conversation that starts with the handover of `task`.
    pub fn enqueue_task_steps(&self, task: u32, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().task_steps.entry(task).or_default().extend(steps);
    }

    /// Answers every call after the last step with `error`, including the agent's own retries.
    pub fn set_final_error(&self, error: ProviderError) {
        self.state.lock().unwrap().final_error = Some(error);
    }

    pub fn count_remaining_steps(&self) -> usize {
        let state = self.state.lock().unwrap();
        state.task_steps.values().chain([&state.steps]).map(VecDeque::len).sum()
    }

    pub fn list_calls(&self) -> Vec<ModelCall> {
        self.state.lock().unwrap().calls.clone()
    }
}

fn handle_request(request: &Request, writer: ResponseWriter, state: &Mutex<State>) {
    let Ok(body) = serde_json::from_slice::<Value>(&request.body) else {
        return writer.write_json(404, &json!({}));
    };
    let mut state = state.lock().unwrap();
    // A request without `tools`, or with an output format, is for a title or a summary.
    let has_tools = body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    let model_id = body["model"].clone();
    let step = if has_tools && body["text"]["format"].is_null() {
        let call = ModelCall { request: request.clone(), body };
        let task = call.find_task_id();
        state.calls.push(call);
        if let Some(error) = state.final_error.as_ref().filter(|_| state.steps.is_empty()) {
            let headers = format!("{}Content-Type: application/json", error.headers);
            return writer.write_head(error.status, &headers).write_body(error.body.to_string());
        }
        let State { steps, task_steps, .. } = &mut *state;
        (task.and_then(|task| task_steps.get_mut(&task)).unwrap_or(steps))
            .pop_front()
            .unwrap_or(Step::Error { status: 400, message: "the script has no more steps" })
    } else {
        Step::Text("A title".into())
    };
    let id = format!("call_{}", state.calls.len());
    let events = match step {
        Step::Error { status, message } => {
            return writer
                .write_json(status, &json!({"error": {"code": status, "message": message}}));
        }
        step if request.line.contains("/v1/messages") => {
            let mut stream = writer.write_head(200, "Content-Type: text/event-stream");
            for event in build_messages_events(step, &id, model_id) {
                let name = event["type"].as_str().unwrap();
                stream.write_body(format!("event: {name}\ndata: {event}\n\n"));
            }
            return;
        }
        step if request.line.contains("/v1beta/") => build_gemini_events(step),
        step if request.line.ends_with("/responses") => build_responses_events(step, &id),
        step => build_chat_events(step, &id),
    };
    let mut stream = writer.write_head(200, "Content-Type: text/event-stream");
    events.iter().for_each(|event| stream.write_body(format!("data: {event}\n\n")));
}

fn build_messages_events(step: Step, id: &str, model_id: Value) -> Vec<Value> {
    let (block, delta, stop_reason) = match step {
        Step::Tool(name, input) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Step::Text(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Step::Error { .. } => unreachable!(),
    };
    let message = json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model_id,
        "content": [], "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1}});
    let usage = json!({"output_tokens": OUTPUT_TOKENS});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn build_gemini_events(step: Step) -> Vec<String> {
    let part = match step {
        Step::Tool(name, args) => json!({"functionCall": {"name": name, "args": args}}),
        Step::Text(text) => json!({"text": text}),
        Step::Error { .. } => unreachable!(),
    };
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    let usage = json!({
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    vec![json!({"candidates": [candidate], "usageMetadata": usage}).to_string()]
}

fn build_chat_events(step: Step, id: &str) -> Vec<String> {
    let (delta, finish) = match step {
        Step::Tool(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"tool_calls": [call]}), "tool_calls")
        }
        Step::Text(text) => (json!({"content": text}), "stop"),
        Step::Error { .. } => unreachable!(),
    };
    let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS});
    let first = json!({"choices": [{"index": 0, "delta": delta}]});
    let last =
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage});
    vec![first.to_string(), last.to_string(), "[DONE]".into()]
}

fn build_responses_events(step: Step, id: &str) -> Vec<String> {
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    let item = match step {
        Step::Tool(name, arguments) => {
            let arguments = arguments.to_string();
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        }
        Step::Text(text) => {
            let mut item = json!({"type": "message", "id": id, "role": "assistant", "content": []});
            events.push(json!({"type": "response.output_item.added", "item": item}));
            events.push(json!({"type": "response.output_text.delta", "delta": text}));
            item["content"] = json!([{"type": "output_text", "text": text}]);
            item
        }
        Step::Error { .. } => unreachable!(),
    };
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events.push(json!({"type": "response.completed", "response": {"id": id, "usage": usage}}));
    events.iter().map(Value::to_string).collect()
}
