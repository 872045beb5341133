//! The backend of `demo`. It calls no model: each agent runs the turns of one `Script`.

use std::cmp::Ordering;
use std::process::Stdio;
use std::slice;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::BackendErrorKind::Rejected;
use super::{AgentEnvironment, Backend, BackendError, ToolAccess, TurnEvent};
use crate::config::Money;
use crate::events::{Activity, AgentId, Todo};
use crate::routing::{Catalog, Model};
use crate::{files, process, worktree_pool};

pub enum Action {
    /// The items of a to-do list, and the number of completed items.
    Plan(&'static [&'static str], usize),
    Read(&'static str),
    Write {
        path: &'static str,
        text: &'static str,
    },
    Delete(&'static str),
    /// Runs `cyclopsctl` with these arguments in the agent's environment.
    RunCli(&'static [&'static str]),
    EmitText(&'static str),
}

pub struct Script {
    /// Selects this script if the agent's first message contains it.
    pub prompt_text: &'static str,
    pub turns: &'static [&'static [Action]],
}

pub struct ScriptedBackend {
    runner: Arc<ActionRunner>,
    catalog: Catalog,
    scripts: &'static [Script],
    /// `None` until the latest agent has received a message.
    remaining_turns: Option<slice::Iter<'static, &'static [Action]>>,
    agent_count: u32,
    turn_count: u32,
}

struct ActionRunner {
    environment: AgentEnvironment,
    /// The duration of each tool call, so that the user can follow the output.
    tool_call_duration: Duration,
}

impl ScriptedBackend {
    pub fn new(
        environment: AgentEnvironment,
        catalog: Catalog,
        scripts: &'static [Script],
        tool_call_duration: Duration,
    ) -> Self {
        Self {
            runner: Arc::new(ActionRunner { environment, tool_call_duration }),
            catalog,
            scripts,
            remaining_turns: None,
            agent_count: 0,
            turn_count: 0,
        }
    }
}

impl ActionRunner {
    fn run_action(&self, action: &Action, events: &Sender<TurnEvent>) -> Result<()> {
        let emit_activity = |activity| _ = events.send(TurnEvent::Activity(activity));
        let emit_tool_call = |name: &str, subject: &str| {
            emit_activity(Activity::ToolStarted {
                call: name.into(),
                name: name.into(),
                subject: subject.into(),
            });
            thread::sleep(self.tool_call_duration);
            emit_activity(Activity::ToolEnded { call: name.into(), failed: false });
        };
        match action {
            Action::EmitText(text) => emit_activity(Activity::Text { text: (*text).into() }),
            Action::Plan(items, done_count) => {
                let get_status = |index: usize| match index.cmp(done_count) {
                    Ordering::Less => "completed",
                    Ordering::Equal => "inProgress",
                    Ordering::Greater => "pending",
                };
                let items = items.iter().enumerate().map(|(index, item)| Todo {
                    content: (*item).into(),
                    status: get_status(index).into(),
                });
                emit_activity(Activity::Todos { items: items.collect() });
            }
            Action::Read(path) => emit_tool_call("read", path),
            Action::Write { path, text } => {
                emit_tool_call("edit", path);
                files::write_atomic(&self.environment.root.join(path), &[text])?;
            }
            Action::Delete(path) => {
                emit_tool_call("delete", path);
                fs_err::remove_file(self.environment.root.join(path))?;
            }
            Action::RunCli(arguments) => {
                let command_line = shlex::try_join(arguments.iter().copied())?;
                emit_tool_call("shell", &format!("cyclopsctl {command_line}"));
                let mut command = process::build_command("cyclopsctl")?;
                self.environment.apply_to_command(&mut command);
                let output = command.args(*arguments).stdout(Stdio::null()).output()?;
                ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            }
        }
        Ok(())
    }
}

impl Backend for ScriptedBackend {
    fn name(&self) -> &str {
        "scripted"
    }

    fn list_models(&mut self) -> Result<Catalog, BackendError> {
        Ok(self.catalog.clone())
    }

    fn start_agent(&mut self, _: &Model) -> Result<AgentId, BackendError> {
        self.agent_count += 1;
        self.remaining_turns = None;
        let role = match self.runner.environment.tools {
            ToolAccess::All => "scripted",
            ToolAccess::ReadOnly => "reviewer",
        };
        // Each worker has its own backend, and ids must be unique in a run.
        let (_, worker) = worktree_pool::resolve_checkout(&self.runner.environment.root);
        let prefix = worker.map(|index| format!("{index}.")).unwrap_or_default();
        Ok(AgentId(format!("{role}-{prefix}{}", self.agent_count)))
    }

    fn resume_agent(&mut self, _: &AgentId, _: &Model) -> Result<(), BackendError> {
        Ok(())
    }

    fn send_message(
        &mut self,
        _: &AgentId,
        text: &str,
    ) -> Result<Receiver<TurnEvent>, BackendError> {
        let turns = self.remaining_turns.get_or_insert_with(|| {
            let script = self.scripts.iter().find(|script| text.contains(script.prompt_text));
            script.map(|script| script.turns.iter()).unwrap_or_default()
        });
        let turn = turns.next().ok_or_else(|| Rejected.with_message("the script has ended"))?;
        let (runner, (events, receiver)) = (Arc::clone(&self.runner), mpsc::channel());
        self.turn_count += 1;
        let _ = events.send(TurnEvent::Started { run: format!("turn-{}", self.turn_count) });
        thread::spawn(move || {
            let result = turn.iter().try_for_each(|action| runner.run_action(action, &events));
            drop(runner);
            let _ =
                events.send(TurnEvent::Ended(result.map_err(|error| Rejected.with_message(error))));
        });
        Ok(receiver)
    }

    fn cancel_turn(&mut self, _: &AgentId, _: &str) {}

    fn kill(&mut self) {}

    fn get_cost(&mut self, _: &AgentId) -> Result<Option<Money>, BackendError> {
        Ok(None)
    }

    fn close_agent(&mut self, _: &AgentId) {}

    fn get_hint(&self, _: &BackendError) -> String {
        "run the demo again in a new directory".into()
    }
}
