//! Requests JSON from a read-only agent, and repairs invalid responses in the same session.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow, ensure};
use minijinja::context;
use serde_json::Value;

use crate::agent::conversation::{
    AgentClient, AgentPolicy, Conversation, ConversationError, InitialPrompt, Message, TurnError,
};
use crate::agent::{AgentEnvironment, Connector, ToolAccess};
use crate::config::Project;
use crate::error::{HintExt, UserError, make_user_error};
use crate::events::{Activity, Event, EventSink, Purpose, RunId};
use crate::journal::{ActiveRun, Journal, Record, Reporter, RunState};
use crate::process::Interrupt;
use crate::routing::{Model, ModelName};
use crate::workspace::ReadOnlyGuard;
use crate::{files, json_extract, limits, preflight, prompts, secrets, text};

const MAX_REPAIRS: u32 = 2;

/// The errors in a response, and which entries the agent must resend.
pub struct ValidationErrors {
    pub messages: Vec<String>,
    pub resend: Resend,
}

#[derive(PartialEq)]
pub enum Resend {
    AllEntries,
    /// Valid entries are retained, which reduces token usage for a long response.
    ChangedEntries,
}

impl ValidationErrors {
    pub fn with_full_resend(message: impl ToString) -> Self {
        Self { messages: vec![message.to_string()], resend: Resend::AllEntries }
    }
}

pub struct Planner<'a> {
    project: &'a Project,
    client: AgentClient,
    policy: Arc<AgentPolicy>,
    journal: Arc<Journal>,
    model: Model,
    output: Arc<Mutex<TurnOutput>>,
    saved_reply_count: u32,
}

impl<'a> Planner<'a> {
    /// `requested_model` is the value of `parse_model` or `analyze_model`.
    pub fn start(
        project: &'a Project,
        requested_model: Option<&str>,
        connect: Connector,
        reporter: Box<dyn Reporter + Send>,
        interrupt: &Interrupt,
    ) -> Result<Self> {
        let requested_model =
            requested_model.filter(|name| !matches!(&*text::normalize_keyword(name), "" | "auto"));
        let name: ModelName = requested_model
            .unwrap_or("sonnet")
            .parse()
            .map_err(|reason| make_user_error(reason, "`cyclopsctl models` lists the models"))?;
        let mut environment = AgentEnvironment::new(&project.root)?;
        environment.tools = ToolAccess::ReadOnly;
        let mut backend = connect(&project.settings.agent, environment)?;
        let catalog = preflight::fetch_catalog(&mut *backend)?;
        let routes = preflight::resolve_routes(project, Some(&catalog))?;
        let found = catalog.find_model(&name);
        // An unavailable alias uses the fallback. An unavailable id is probably a typo.
        if found.is_none() && name.family().is_none() {
            return Err(make_user_error(
                format!("this account has no model {name}"),
                "`cyclopsctl models` lists the models",
            ));
        }

        let output = Arc::default();
        let directory = files::create_ignored_directory(&project.root, "setup")?
            .join(RunId::generate().as_str());
        let journal = Journal::create_in_directory(
            directory,
            vec![reporter, Box::new(OutputCollector(Arc::clone(&output)))],
        )?;
        backend.list_warnings().into_iter().try_for_each(|warning| journal.warn(warning))?;
        let model = found.clone().unwrap_or_else(|| routes.select_model(None).clone());
        if let (None, Some(requested_model)) = (found, requested_model) {
            journal.warn(format!(
                "this account has no suitable variant of {requested_model}; using {model}"
            ))?;
        }
        Ok(Self {
            project,
            client: AgentClient::new(backend),
            policy: Arc::new(AgentPolicy::new(&project.settings, routes, interrupt.clone())),
            journal,
            model,
            output,
            saved_reply_count: 0,
        })
    }

    /// Sends `prompt` to a new agent. `validate` receives the first response, then each repair.
    pub fn request_json<T>(
        &mut self,
        description: &str,
        prompt: String,
        validate: impl FnMut(Value) -> Result<T, ValidationErrors>,
    ) -> Result<T> {
        self.request_json_with_warnings(description, prompt, validate, |_| Vec::new())
    }

    /// Like `request_json`, but requests one repair of a valid response for which `list_warnings`
    /// returns messages. If that repair fails, returns the valid response.
    pub fn request_json_with_warnings<T>(
        &mut self,
        description: &str,
        prompt: String,
        mut validate: impl FnMut(Value) -> Result<T, ValidationErrors>,
        list_warnings: impl Fn(&T) -> Vec<String>,
    ) -> Result<T> {
        self.journal.note(format!("{description} with {}", self.model))?;
        let prompt = InitialPrompt { prompt, ..InitialPrompt::default() };
        let mut conversation = Conversation::new(
            self.policy.clone(),
            self.journal.clone(),
            self.model.clone(),
            prompt,
        );
        let mut message = Message::from_source(
            Purpose::Plan,
            None,
            "my first message, with the complete JSON in one reply,",
        )?;
        let (mut saved, mut repair_count) = (Vec::new(), 0);
        let mut fallback = None;
        let result = loop {
            let (send_result, reply) = self.send_read_only_turn(&mut conversation, message)?;
            saved.extend(self.save_reply(&reply)?.map(|path| self.project.format_path(&path)));
            if let Err(error) = send_result {
                break Err(error);
            }
            let ValidationErrors { messages, resend } = match json_extract::extract_json(&reply)
                .map_err(ValidationErrors::with_full_resend)
                .and_then(&mut validate)
            {
                Ok(value) => {
                    let messages = list_warnings(&value);
                    if messages.is_empty() || fallback.is_some() || repair_count == MAX_REPAIRS {
                        break Ok(value);
                    }
                    fallback = Some(value);
                    ValidationErrors { messages, resend: Resend::ChangedEntries }
                }
                Err(errors) if fallback.is_some() => {
                    break Err(anyhow!(text::format_list(errors.messages)).into());
                }
                Err(errors) => errors,
            };
            if repair_count == MAX_REPAIRS {
                break Err(anyhow!(
                    "invalid response after {MAX_REPAIRS} repairs: {}",
                    text::format_list(messages)
                )
                .into());
            }
            repair_count += 1;
            self.journal.emit(Event::ViolationsFound { faults: messages.clone() })?;
            let repair = prompts::REPAIR.render(
                context! { errors => messages, only_changes => resend == Resend::ChangedEntries },
            )?;
            message = Message::from_text(Purpose::Correction, repair);
        };
        conversation.end_session(&mut self.client);
        if let (Err(error), Some(value)) = (&result, fallback) {
            self.policy.interrupt.check()?;
            self.journal
                .warn(format!("the repair failed ({error}); using the previous response"))?;
            return Ok(value);
        }
        let hint = match &result {
            Ok(_) => return Ok(result?),
            Err(ConversationError::Turn(TurnError::Startup { hint, .. })) => hint.clone(),
            Err(ConversationError::Environment(error))
                if let Some(hint) = UserError::from_chain(error).hint =>
            {
                hint
            }
            Err(_) => "retry the command".into(),
        };
        self.policy.interrupt.check()?;
        let saved = if saved.is_empty() {
            String::new()
        } else {
            format!("; the responses are saved in {}", saved.join(", "))
        };
        result.map_err(anyhow::Error::from).with_hint(hint + &saved)
    }

    /// Returns the turn's result and reply. An agent's own settings can override its read-only
    /// mode, so every change to the files is reverted.
    fn send_read_only_turn(
        &mut self,
        conversation: &mut Conversation,
        message: Message,
    ) -> Result<(Result<(), ConversationError>, String)> {
        let (root, store) = (&self.project.root, self.project.store());
        let (guard, had_active_run) = (ReadOnlyGuard::new(root)?, ActiveRun::find(root)?.is_some());
        let queue_path = store.get_queue_path();
        let queue_before = fs::read_to_string(&queue_path).ok();
        let result = conversation.send_with_retries(&mut self.client, message);
        let output =
            std::mem::take(&mut *self.output.lock().unwrap_or_else(PoisonError::into_inner));
        // During a run, the changes are those of the run's agent.
        if had_active_run || ActiveRun::find(root)?.is_some() {
            return Ok((result, output.reply));
        }
        let mut paths = guard.restore_files()?;
        // Without such a tool call, a change to the queue is the user's.
        if let Some(text) = queue_before.filter(|_| output.has_accessed_queue) {
            let _lock = store.lock()?;
            if fs::read_to_string(&queue_path).ok().as_ref() != Some(&text) {
                files::create_backup(root, &queue_path)?;
                files::write_atomic(&queue_path, &[&text])?;
                paths.push(self.project.format_path(&queue_path));
            }
        }
        if !paths.is_empty() {
            self.journal.warn(format!(
                "planning is read-only, so the changes to {} were reverted (backups: {}/kept)",
                text::format_list(paths),
                files::STATE_DIR
            ))?;
        }
        Ok((result, output.reply))
    }

    fn save_reply(&mut self, reply: &str) -> Result<Option<PathBuf>> {
        if reply.is_empty() {
            return Ok(None);
        }
        self.saved_reply_count += 1;
        let path = self.journal.directory().join(format!("reply-{}.md", self.saved_reply_count));
        files::write_atomic(&path, &[&secrets::redact(reply)]).map(|()| Some(path))
    }

    /// Closes the agent, and reports its token usage and cost.
    pub fn finish(mut self) -> Result<()> {
        self.client.close_ended_sessions()?;
        let summary = self.journal.state().to_summary();
        let tokens = (summary.usage.total > 0).then(|| format!("{} tokens", summary.usage.total));
        let cost = summary.cost_cents.map(|cost| format!("{cost} at list price so far"));
        let metrics: Vec<_> = tokens.into_iter().chain(cost).collect();
        if metrics.is_empty() {
            return Ok(());
        }
        self.journal.note(format!("used {}", metrics.join(", ")))
    }
}

#[derive(Default)]
struct TurnOutput {
    reply: String,
    /// Whether a tool call other than a read named the queue's file or ran `cyclopsctl`.
    has_accessed_queue: bool,
}

struct OutputCollector(Arc<Mutex<TurnOutput>>);

impl Reporter for OutputCollector {
    fn report(&mut self, Record { event, .. }: &Record, _: &RunState) -> Result<()> {
        let TurnOutput { reply, has_accessed_queue } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::TurnSent { .. } => reply.clear(),
            Event::Activity(Activity::Text { text }) => reply.push_str(text),
            Event::Activity(Activity::ToolStarted { name, subject, .. }) if name != "read" => {
                *has_accessed_queue |=
                    subject.contains("tasks.json") || subject.contains("cyclopsctl ");
            }
            _ => {}
        }
        ensure!(
            reply.len() as u64 <= limits::MAX_PROMPT_FILE_BYTES
                || !matches!(event, Event::Activity(_)),
            "the response exceeds the limit of {} MiB",
            limits::MAX_PROMPT_FILE_BYTES / limits::MIB
        );
        Ok(())
    }
}
