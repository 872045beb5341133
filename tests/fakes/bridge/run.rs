//! Executes one scripted turn, and streams its frames.

use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::http::Stream;
use crate::script::{Account, Record, ShellCall, Step};
use crate::state_directory::{self, Agent};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(50);

pub struct Run {
    id: String,
    agent: Agent,
    stream_state: Mutex<StreamState>,
    is_cancelled: AtomicBool,
    ignores_cancel: AtomicBool,
    tool_call_count: AtomicU32,
}

#[derive(Default)]
struct StreamState {
    stream: Option<Stream>,
    unread: Vec<Arc<str>>,
    has_ended: bool,
}

enum EarlyEnd {
    Error(String),
    Cancelled,
    Finished,
}

type Progress = Result<(), EarlyEnd>;

impl Run {
    pub fn new(id: String, agent: Agent) -> Self {
        let (state, is_cancelled, ignores_cancel, tool_calls) = Default::default();
        Self {
            id,
            agent,
            stream_state: state,
            is_cancelled,
            ignores_cancel,
            tool_call_count: tool_calls,
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(!self.ignores_cancel.load(SeqCst), SeqCst);
    }

    /// Sends only unread frames, without replay. For a finished run, those are its result frames.
    pub fn attach_stream(&self, mut stream: Stream) {
        let mut state = self.stream_state.lock().unwrap();
        state.unread.iter().for_each(|frame| stream.write_message(frame));
        if state.has_ended {
            return stream.write_trailer(&json!({}));
        }
        (state.stream, state.unread) = (Some(stream), Vec::new());
    }

    pub fn run_steps(&self, steps: &[Step], account: &Account) {
        self.emit_frame(self.build_frame("status", json!({"status": "RUNNING"})));
        let mut result = json!({"durationMs": "1"});
        let status = match steps.iter().try_for_each(|step| self.run_step(step)) {
            Ok(())
                if steps
                    .iter()
                    .all(|step| matches!(step, Step::WaitFor(_) | Step::Pause { .. })) =>
            {
                self.emit_frame(self.build_text_frame("Nothing to do."));
                "FINISHED"
            }
            Ok(()) | Err(EarlyEnd::Finished) => "FINISHED",
            Err(EarlyEnd::Cancelled) => "CANCELLED",
            Err(EarlyEnd::Error(message)) => {
                self.emit_frame(
                    self.build_frame("status", json!({"status": "ERROR", "message": message})),
                );
                result["errorMessage"] = message.into();
                "ERROR"
            }
        };
        if let Some(total) = account.tokens_per_turn {
            let usage = |count: fn(u64) -> Value| {
                let (input, output) = (count(total - total / 5), count(total / 5));
                json!({"inputTokens": input, "outputTokens": output, "totalTokens": count(total)})
            };
            self.emit_frame(self.build_frame("usage", json!({"usage": usage(Value::from)})));
            result["usage"] = usage(|count| count.to_string().into());
        }
        Agent { has_active_run: false, ..Agent::load(&self.agent.id).unwrap() }.save();
        let (run, at_micros) = (self.id.clone(), state_directory::get_time_micros());
        state_directory::append_record(Record::TurnEnded { run, status: status.into(), at_micros });

        let (agent, status) = (&self.agent.id, format!("RUN_LIFECYCLE_STATUS_{status}"));
        let end = json!({"agentId": agent, "runId": self.id, "status": status, "result": result});
        let last = [json!({"result": end}), json!({"done": {"agentId": agent, "runId": self.id}})];
        let mut state = self.stream_state.lock().unwrap();
        state.unread = last.map(|frame| frame.to_string().into()).into();
        state.has_ended = true;
        let stream = state.stream.take();
        drop(state);
        stream.into_iter().for_each(|stream| self.attach_stream(stream));
    }

    fn run_step(&self, step: &Step) -> Progress {
        self.wait_until(|| true)?;
        match step {
            Step::DefaultBehavior => self.run_default_behavior()?,
            Step::EmitText(text) => self.emit_frame(self.build_text_frame(text)),
            Step::Write(path, contents) => self.run_tool("edit", &json!({"path": path}), || {
                fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
                Ok(fs::write(path, contents).is_ok())
            })?,
            Step::Delete(path) => {
                self.run_tool("delete", &json!({"path": path}), || {
                    Ok(fs::remove_file(path).is_ok())
                })?;
            }
            Step::Shell(line) => {
                let [shell, flag] = if cfg!(windows) { ["cmd", "/C"] } else { ["sh", "-c"] };
                self.run_command(line, Command::new(shell).args([flag, line]))?;
            }
            Step::StartTool(name, arguments) => _ = self.start_tool(name, arguments),
            Step::Tool(name, arguments) => self.run_tool(name, arguments, || Ok(true))?,
            Step::WaitFor(barrier) => {
                fs::write(barrier.with_extension("reached"), "").unwrap();
                self.wait_until(|| barrier.exists())?;
            }
            Step::Pause { millis } => self.sleep_millis(*millis)?,
            Step::Stream { text, times, pause_millis } => {
                let frame = self.build_text_frame(text);
                for _ in 0..times.unwrap_or(u64::MAX) {
                    self.emit_frame(frame.clone());
                    self.sleep_millis(*pause_millis)?;
                }
            }
            Step::Hang => self.wait_until(|| false)?,
            Step::IgnoreCancel => self.ignores_cancel.store(true, SeqCst),
            Step::DropStream => self.stream_state.lock().unwrap().stream = None,
            Step::Crash => {
                eprintln!("Error: read ECONNRESET");
                process::exit(1);
            }
            Step::Fail(message) => return Err(EarlyEnd::Error(message.clone())),
            Step::EndCancelled => return Err(EarlyEnd::Cancelled),
            Step::EndWithoutText => return Err(EarlyEnd::Finished),
            Step::SendMalformedFrame => {
                self.write_to_stream(|stream| stream.write_chunk(b"<html>Bad gateway</html>"))
            }
        }
        Ok(())
    }

    fn run_default_behavior(&self) -> Progress {
        match &self.agent.task {
            _ if self.agent.is_reviewer => {
                let verdict = json!({"verdict": "approve", "findings": []});
                return self.run_step(&Step::EmitText(verdict.to_string()));
            }
            None => {}
            Some(task) if self.agent.is_updating => {
                let line = format!("cyclopsctl handover advance {task}");
                self.run_command(&line, Command::new("cyclopsctl").args(line.split(' ').skip(1)))?;
            }
            Some(task) => {
                self.run_step(&Step::Write(format!("task-{task}.txt"), format!("{}\n", self.id)))?;
            }
        }
        self.run_step(&Step::EmitText("Done.".into()))
    }

    /// Does not kill `command` on cancellation, to simulate an agent that leaks processes.
    fn run_command(&self, line: &str, command: &mut Command) -> Progress {
        self.run_tool("shell", &json!({"command": line}), || {
            // Use a file: a background process would hold a pipe open.
            let path = state_directory::resolve_path(&format!("{}.output", self.id));
            let file = fs::File::create(&path).unwrap();
            command.env("TASK", self.agent.task.as_deref().unwrap_or_default());
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
            let mut child = command.spawn().unwrap();
            let finished = self.wait_until(|| child.try_wait().unwrap().is_some());
            let code = finished.map(|()| child.wait().unwrap().code())?;
            let output = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            let _ = fs::remove_file(path);
            state_directory::append_record(Record::CommandFinished(ShellCall {
                command: line.into(),
                code,
                output,
            }));
            Ok(code == Some(0))
        })
    }

    fn start_tool(&self, name: &str, arguments: &Value) -> Value {
        let id = format!("call-{}", self.tool_call_count.fetch_add(1, SeqCst));
        let call = json!({"call_id": id, "name": name, "status": "running", "args": arguments});
        self.emit_frame(self.build_frame("tool_call", call.clone()));
        call
    }

    fn run_tool(
        &self,
        name: &str,
        arguments: &Value,
        succeeds: impl FnOnce() -> Result<bool, EarlyEnd>,
    ) -> Progress {
        let mut call = self.start_tool(name, arguments);
        call["result"] = json!({"status": if succeeds()? { "success" } else { "error" }});
        call["status"] = "completed".into();
        self.emit_frame(self.build_frame("tool_call", call));
        Ok(())
    }

    fn sleep_millis(&self, millis: u64) -> Progress {
        let end = Instant::now() + Duration::from_millis(millis);
        self.wait_until(|| Instant::now() >= end)
    }

    fn wait_until(&self, mut condition: impl FnMut() -> bool) -> Progress {
        let mut last_keep_alive = Instant::now();
        while !self.is_cancelled.load(SeqCst) {
            if condition() {
                return Ok(());
            }
            if last_keep_alive.elapsed() > KEEP_ALIVE_INTERVAL {
                self.write_to_stream(|stream| stream.write_message("{}"));
                last_keep_alive = Instant::now();
            }
            thread::sleep(Duration::from_millis(2));
        }
        Err(EarlyEnd::Cancelled)
    }

    fn build_text_frame(&self, text: &str) -> Arc<str> {
        let content = json!([{"type": "text", "text": text}]);
        self.build_frame("assistant", json!({"message": {"role": "assistant", "content": content}}))
    }

    fn build_frame(&self, kind: &str, mut message: Value) -> Arc<str> {
        for (key, value) in [("type", kind), ("agent_id", &self.agent.id), ("run_id", &self.id)] {
            message[key] = value.into();
        }
        json!({"sdkMessage": {"type": kind, "message": message}}).to_string().into()
    }

    fn emit_frame(&self, frame: Arc<str>) {
        let mut state = self.stream_state.lock().unwrap();
        match &mut state.stream {
            Some(stream) => stream.write_message(&frame),
            None => state.unread.push(frame),
        }
    }

    fn write_to_stream(&self, write: impl FnOnce(&mut Stream)) {
        self.stream_state.lock().unwrap().stream.as_mut().map(write);
    }
}
