//! A mock of Cursor's public API: models, usage and cloud agents. It runs the agents' commands
//! locally.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use test_support::fake::{KEY, build_composer_model, build_opus_model};
use test_support::server::{MockServer, Request, ResponseWriter};
use test_support::{CommandOutput, Project, wait_until};

pub struct MockApi {
    pub server: MockServer,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    root: PathBuf,
    /// File with the bridge's environment variables, written by `proxy.sh`.
    environment: PathBuf,
    forced_error: Mutex<Option<(u16, String)>>,
    turns: Mutex<Vec<RecordedTurn>>,
    paused_turn: Mutex<Option<usize>>,
}

#[derive(Clone)]
pub struct RecordedTurn {
    pub agent: String,
    pub prompt: String,
    /// Null except in an agent's first turn.
    pub model: Value,
}

impl MockApi {
    pub fn start(project: &Project) -> Self {
        let (root, environment) =
            (project.root.clone(), project.home_directory.join("environment"));
        let state = Arc::new(State { root, environment, ..State::default() });
        let shared = state.clone();
        Self {
            server: MockServer::start(move |request, reply| shared.handle_request(request, reply)),
            state,
        }
    }

    pub fn reject_all_requests(&self, status: u16, message: &str) {
        *self.state.forced_error.lock().unwrap() = Some((status, message.into()));
    }

    /// Pauses the turn with the zero-based index `turn` after its first text chunk.
    pub fn pause_turn(&self, turn: usize) {
        *self.state.paused_turn.lock().unwrap() = Some(turn);
    }

    pub fn resume_turn(&self) {
        *self.state.paused_turn.lock().unwrap() = None;
    }

    pub fn list_turns(&self) -> Vec<RecordedTurn> {
        self.state.turns.lock().unwrap().clone()
    }
}

fn format_run_id(turn: usize) -> String {
    format!("run-00000000-0000-4000-8000-{turn:012}")
}

fn build_usage(turns: usize) -> Value {
    json!({
        "inputTokens": 700 * turns, "outputTokens": 200 * turns,
        "cacheReadTokens": 100 * turns, "cacheWriteTokens": 0, "totalTokens": 1000 * turns,
    })
}

fn send_error(reply: ResponseWriter, status: u16, message: &str) {
    reply.write_json(status, &json!({"error": {"message": message}}));
}

impl State {
    fn handle_request(&self, request: &Request, reply: ResponseWriter) {
        if let Some((status, message)) = &*self.forced_error.lock().unwrap() {
            return send_error(reply, *status, message);
        }
        let authorization = request.headers.get("authorization").cloned().unwrap_or_default();
        if authorization != format!("Bearer {KEY}") {
            return send_error(reply, 401, &format!("Invalid User API Key: {authorization}"));
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let agent_info = |id: &str| json!({"id": id, "status": "ACTIVE"});
        let response = match request.line.split('/').collect::<Vec<_>>()[..] {
            ["GET ", "v1", "models"] => {
                json!({"items": [build_composer_model(), build_opus_model()]})
            }
            ["POST ", "v1", "agents"] => {
                let agent = body["agentId"].as_str().unwrap();
                json!({"agent": agent_info(agent), "run": self.start_run(agent, &body)})
            }
            ["GET ", "v1", "agents", agent] => agent_info(agent),
            ["POST ", "v1", "agents", agent, "runs"] => {
                json!({"run": self.start_run(agent, &body)})
            }
            ["POST ", "v1", "agents", _, "runs", run, "cancel"] => json!({"id": run}),
            ["GET ", "v1", "agents", _, "runs", run, "stream"] => {
                return self.stream_run(run, reply);
            }
            ["GET ", "v1", "agents", agent, "usage"] => {
                let turns =
                    self.turns.lock().unwrap().iter().filter(|turn| turn.agent == agent).count();
                let cost = json!({"rawCostCents": 2.5 * turns as f64, "chargedCents": 0});
                json!({"totalUsage": build_usage(turns), "cost": cost, "runs": []})
            }
            // Includes the key exchange, which precedes the private protocol of local agents.
            _ => return send_error(reply, 404, "not mocked"),
        };
        reply.write_json(200, &response);
    }

    fn start_run(&self, agent: &str, body: &Value) -> Value {
        let mut turns = self.turns.lock().unwrap();
        let (id, prompt) =
            (format_run_id(turns.len()), body["prompt"]["text"].as_str().unwrap().into());
        turns.push(RecordedTurn { agent: agent.into(), prompt, model: body["model"].clone() });
        json!({"id": id, "agentId": agent, "status": "RUNNING", "createdAt": "2026-01-01T00:00:00Z"})
    }

    fn stream_run(&self, run: &str, reply: ResponseWriter) {
        let number: usize = run.rsplit('-').next().unwrap().parse().unwrap();
        let mut stream = reply.write_head(200, "Content-Type: text/event-stream");
        let mut emit = |event: &str, data: Value| {
            stream.write_body(format!("event: {event}\ndata: {data}\n\n"))
        };
        emit("status", json!({"runId": run, "status": "RUNNING"}));
        emit("assistant", json!({"text": "First words. "}));
        wait_until("the turn is resumed", || *self.paused_turn.lock().unwrap() != Some(number));
        // The bridge loses one message after a disconnect, so send one that has no text.
        emit("thinking", json!({"text": "Hmm."}));
        emit("assistant", json!({"text": "Last "}));
        emit("assistant", json!({"text": "words."}));

        let mut call = |name: &str, arguments: Value, work: &dyn Fn()| {
            let mut call = json!({"callId": name, "name": name, "args": arguments});
            call["status"] = "running".into();
            emit("tool_call", call.clone());
            work();
            call["status"] = "completed".into();
            call["result"] = json!({"status": "success", "value": {"exitCode": 0}});
            emit("tool_call", call);
        };
        let todos = json!({"todos": [{"content": "Do it", "status": "inProgress"}]});
        call("updateTodos", todos, &|| {});
        if let Some(command) = self.select_command(number) {
            call("shell", json!({"command": command}), &|| self.run_agent_command(&command));
        }
        emit("interaction_update", json!({"type": "turn-ended", "usage": build_usage(1)}));
        emit(
            "result",
            json!({"runId": run, "status": "FINISHED", "text": "Done.", "durationMs": 1}),
        );
        emit("done", json!({}));
    }

    fn select_command(&self, number: usize) -> Option<String> {
        let turns = self.turns.lock().unwrap();
        let agent_turns = turns[..=number].iter().filter(|turn| turn.agent == turns[number].agent);
        let prompts = agent_turns.map(|turn| &*turn.prompt).collect::<Vec<_>>().join("\n");
        let task = prompts.lines().find_map(|line| line.strip_prefix("# Task ID: "))?;
        Some(match prompts.contains(include_str!("../../prompts/update.md")) {
            true => format!("cyclopsctl handover advance {task}"),
            false => format!("touch task-{task}.txt"),
        })
    }

    fn run_agent_command(&self, line: &str) {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!(". \"$0\" && {line}")]).arg(&self.environment);
        shell.env_clear().current_dir(&self.root);
        CommandOutput::from(shell).assert_success();
    }
}
