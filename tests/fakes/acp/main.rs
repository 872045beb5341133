//! A fake agent for the Agent Client Protocol, scripted by `tests/support/acp.rs`.

mod script;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, thread};

use serde_json::{Value, json};

use script::{PROMPT, Record, Script, Step};

type Response = Result<Value, Value>;

struct Agent {
    script: Script,
    log: File,
    /// The number of calls by method, including those of earlier processes.
    call_counts: HashMap<String, usize>,
    turn_counts: HashMap<String, u32>,
    open_sessions: Vec<String>,
    next_request_id: u64,
}

fn main() {
    let directory =
        PathBuf::from(env::args_os().nth(1).expect("the state directory as the first argument"));
    let mut agent = Agent {
        script: serde_json::from_slice(&fs::read(directory.join(script::SCRIPT_FILE)).unwrap())
            .unwrap(),
        log: File::options()
            .create(true)
            .append(true)
            .open(directory.join(script::LOG_FILE))
            .unwrap(),
        call_counts: HashMap::new(),
        turn_counts: HashMap::new(),
        open_sessions: Vec::new(),
        next_request_id: 0,
    };
    for record in script::read_log(&directory) {
        if let Record::Received { message, .. } = record {
            agent.count_call(&message);
        }
    }
    agent.append_record(Record::Launched { environment: env::vars().collect() });
    agent.handle_messages_until(|_| false);
}

fn get_unix_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64
}

fn write_stdout(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if stdout.write_all(bytes).and_then(|()| stdout.flush()).is_err() {
        process::exit(1);
    }
}

fn format_message(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    format!("{message}\n")
}

fn format_update(session: &str, update: Value) -> String {
    format_message(
        json!({"method": "session/update", "params": {"sessionId": session, "update": update}}),
    )
}

fn format_text_chunk(session: &str, text: &str) -> String {
    let content = json!({"type": "text", "text": text});
    format_update(session, json!({"sessionUpdate": "agent_message_chunk", "content": content}))
}

fn build_shell_command(command: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null());
    shell
}

impl Agent {
    fn append_record(&mut self, record: Record) {
        self.log.write_all(format!("{}\n", json!(record)).as_bytes()).unwrap();
    }

    fn count_call(&mut self, message: &Value) -> usize {
        let method = message["method"].as_str().unwrap_or_default();
        if method == PROMPT {
            let session = message["params"]["sessionId"].as_str().unwrap();
            *self.turn_counts.entry(session.into()).or_default() += 1;
        }
        *self.call_counts.entry(method.into()).and_modify(|count| *count += 1).or_insert(1)
    }

    fn handle_messages_until(&mut self, is_awaited: impl Fn(&Value) -> bool) {
        loop {
            let mut line = String::new();
            if io::stdin().read_line(&mut line).unwrap() == 0 {
                self.append_record(Record::InputEnded);
                process::exit(0);
            }
            let (at_micros, message) =
                (get_unix_micros(), serde_json::from_str::<Value>(&line).unwrap());
            self.append_record(Record::Received { message: message.clone(), at_micros });
            let nth = self.count_call(&message);
            if is_awaited(&message) {
                return;
            }
            if let (Some(method), Some(id)) = (message["method"].as_str(), message.get("id")) {
                self.handle_request(method, id, &message["params"], nth);
            }
        }
    }

    fn handle_request(&mut self, method: &str, id: &Value, params: &Value, nth: usize) {
        let mut rules = self.script.rules.iter();
        let rule = rules.find(|rule| rule.method == method && rule.nth.is_none_or(|n| n == nth));
        let default_steps = if method == PROMPT { vec![Step::DefaultBehavior] } else { Vec::new() };
        let steps = rule.map_or(default_steps, |rule| rule.steps.clone());
        let scripted = steps.into_iter().find_map(|step| self.run_step(step, params));
        let response =
            match scripted.unwrap_or_else(|| self.build_default_response(method, params, nth)) {
                Ok(result) => json!({"id": id, "result": result}),
                Err(error) => json!({"id": id, "error": error}),
            };
        if method == PROMPT {
            self.append_record(Record::TurnEnded { at_micros: get_unix_micros() });
        }
        write_stdout(format_message(response).as_bytes());
    }

    fn build_default_response(&mut self, method: &str, params: &Value, nth: usize) -> Response {
        let session = params["sessionId"].as_str().unwrap_or_default();
        let unknown = json!({"code": -32603, "message": "Internal error"});
        match method {
            "initialize" => {
                Ok(json!({"protocolVersion": 1, "agentCapabilities": self.script.capabilities}))
            }
            "session/new" => {
                let (mut response, session) =
                    (self.script.session_options.clone(), format!("session-{nth}"));
                response["sessionId"] = session.clone().into();
                self.open_sessions.push(session);
                Ok(response)
            }
            "session/load" | "session/resume" if self.turn_counts.contains_key(session) => {
                if method == "session/load" {
                    write_stdout(format_text_chunk(session, "Replayed history.").as_bytes());
                }
                self.open_sessions.push(session.into());
                Ok(Value::Null)
            }
            _ if !self.open_sessions.iter().any(|open| open == session) => Err(unknown),
            "session/close" => {
                self.open_sessions.retain(|open| open != session);
                Ok(json!({}))
            }
            PROMPT => {
                if let Some(dollars) = self.script.dollars_per_turn {
                    let amount = dollars * f64::from(self.turn_counts[session]);
                    let cost = json!({"amount": amount, "currency": "USD"});
                    let usage = json!({"sessionUpdate": "usage_update", "cost": cost});
                    write_stdout(format_update(session, usage).as_bytes());
                }
                Ok(json!({"stopReason": "end_turn", "usage": self.script.usage}))
            }
            _ => Ok(json!({})),
        }
    }

    fn run_step(&mut self, step: Step, params: &Value) -> Option<Response> {
        let session = params["sessionId"].as_str().unwrap_or_default();
        match step {
            Step::DefaultBehavior if is_review(params) => {
                let verdict = json!({"verdict": "approve", "findings": []}).to_string();
                write_stdout(format_text_chunk(session, &verdict).as_bytes())
            }
            Step::DefaultBehavior => {
                run_default_behavior(params["prompt"][0]["text"].as_str().unwrap())
            }
            Step::Update(content) => write_stdout(format_update(session, content).as_bytes()),
            Step::Stream { text, times } => {
                let line = format_text_chunk(session, &text);
                (0..times).for_each(|_| write_stdout(line.as_bytes()));
            }
            Step::Raw(bytes) => write_stdout(&bytes),
            Step::EndlessLine => loop {
                write_stdout(&[b'x'; 1 << 16]);
            },
            Step::Stderr { text, times } => (0..times).for_each(|_| eprintln!("{text}")),
            Step::Request { method, params } => {
                // Starts at 0, as in real agents, so that the ids collide with the client's.
                let id = self.next_request_id;
                self.next_request_id += 1;
                write_stdout(
                    format_message(json!({"id": id, "method": method, "params": params}))
                        .as_bytes(),
                );
                self.handle_messages_until(|message| {
                    message["id"] == id && message.get("method").is_none()
                });
            }
            Step::Shell(command) => {
                let send_tool_update = |kind, status| {
                    let call = json!({"sessionUpdate": kind, "toolCallId": "shell", "kind": "execute",
                        "status": status, "rawInput": {"command": command}});
                    write_stdout(format_update(session, call).as_bytes());
                };
                send_tool_update("tool_call", "in_progress");
                let output = build_shell_command(&command).output().unwrap();
                send_tool_update("tool_call_update", "completed");
                write_stdout(
                    format_text_chunk(session, &String::from_utf8_lossy(&output.stdout)).as_bytes(),
                );
            }
            Step::Detach(command) => {
                let mut command = build_shell_command(&command);
                #[cfg(unix)]
                std::os::unix::process::CommandExt::process_group(&mut command, 0);
                thread::spawn(move || command.status());
            }
            Step::AwaitCancel => {
                self.handle_messages_until(|message| message["method"] == "session/cancel")
            }
            Step::Hang => loop {
                thread::park();
            },
            Step::Crash => process::exit(1),
            Step::Respond(result) => return Some(Ok(result)),
            Step::RespondError(error) => return Some(Err(error)),
        }
        None
    }
}

fn is_review(params: &Value) -> bool {
    params["prompt"][0]["text"].as_str().is_some_and(|text| text.starts_with("# Review of task "))
}

fn run_default_behavior(prompt: &str) {
    let handover = fs::read_to_string("current-handover-prompt.md").unwrap();
    let task = handover.lines().find_map(|line| line.strip_prefix("# Task ID: ")).unwrap();
    if prompt.contains("handover advance") || prompt.contains("update-handover-prompt.md") {
        let output = Command::new("cyclopsctl").args(["handover", "advance", task]).output();
        io::stderr().write_all(&output.unwrap().stderr).unwrap();
    } else {
        fs::write(format!("task-{task}.txt"), "done\n").unwrap();
    }
}
