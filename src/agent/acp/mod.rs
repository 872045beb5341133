//! The backend for version 1 of the Agent Client Protocol: one process per run, restarted if it
//! exits, and one session per cycle.

mod capabilities;
mod connection;
mod errors;
mod launch;
mod reader;
mod session_options;
mod token_counter;
mod tool_calls;
mod turn;
mod wire;

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, AgentCapabilities, LoadSessionRequest, NewSessionRequest, PromptRequest,
    SessionId,
};
use serde_json::Value;

pub use launch::LaunchConfig;

use self::connection::Connection;
use self::errors::make_stopped_error;
use self::session_options::{Selector, SessionOptions};
use self::token_counter::SessionUsage;
use self::turn::{AcpTurn, CostTable};
use super::{Backend, BackendError, BackendErrorKind, TurnEvent};
use crate::config::Money;
use crate::events::AgentId;
use crate::process::Interrupt;
use crate::routing::{Catalog, Model};

/// The time for the agent to terminate its commands after EOF, which it may not do on a signal.
const EXIT_TIMEOUT: Duration = Duration::from_millis(2500);
const FORCED_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct AcpBackend {
    // Declared first, so that it is dropped before the temporary directory in `launch`.
    process: Option<AgentProcess>,
    launch: LaunchConfig,
    interrupt: Interrupt,
    /// The options of the last new session. The response for a restored session may omit them.
    default_options: SessionOptions,
    costs: CostTable,
    turn_count: u64,
}

struct AgentProcess {
    connection: Connection,
    capabilities: AgentCapabilities,
    sessions: HashMap<String, SessionOptions>,
    usage_by_session: HashMap<String, SessionUsage>,
    /// The session that `list_models` opened, until `start_agent` takes it.
    unused_session: Option<AgentId>,
}

impl AgentProcess {
    fn can_close_sessions(&self) -> bool {
        self.capabilities.session_capabilities.close.is_some()
    }
}

impl AcpBackend {
    pub fn new(launch: LaunchConfig, interrupt: Interrupt) -> Self {
        Self {
            process: None,
            launch,
            interrupt,
            default_options: SessionOptions::parse(&Value::Null),
            costs: CostTable::default(),
            turn_count: 0,
        }
    }

    fn ensure_process(&mut self) -> Result<&mut AgentProcess, BackendError> {
        self.process.take_if(|process| process.connection.is_closed());
        match &mut self.process {
            Some(process) => Ok(process),
            absent => {
                let mut connection = Connection::open(&self.launch, self.interrupt.clone())?;
                Ok(absent.insert(AgentProcess {
                    capabilities: capabilities::negotiate_capabilities(&mut connection)?,
                    connection,
                    sessions: HashMap::new(),
                    usage_by_session: HashMap::new(),
                    unused_session: None,
                }))
            }
        }
    }

    /// Converts lossily, since serializing a path that is not UTF-8 fails.
    fn format_cwd(&self) -> String {
        self.launch.environment.root.to_string_lossy().into()
    }

    fn create_session(&mut self) -> Result<AgentId, BackendError> {
        let request =
            NewSessionRequest::new(self.format_cwd()).meta(self.launch.get_session_meta());
        let process = self.ensure_process()?;
        if let Some(session) = process.unused_session.take() {
            return Ok(session);
        }
        let result = process.connection.call_method(AGENT_METHOD_NAMES.session_new, request)?;
        let Some(session_id) = result["sessionId"].as_str() else {
            return Err(errors::make_protocol_error("a `session/new` result without `sessionId`"));
        };
        let options = SessionOptions::parse(&result);
        process.sessions.insert(session_id.into(), options.clone());
        process.usage_by_session.remove(session_id);
        self.default_options = options;
        Ok(AgentId(session_id.into()))
    }

    fn restore_session(&mut self, session: &AgentId) -> Result<(), BackendError> {
        use BackendErrorKind::{Unknown, UnknownAgent};
        // `session/resume` takes the same parameters, but its type omits an empty `mcpServers`.
        let request = LoadSessionRequest::new(to_session_id(session), self.format_cwd())
            .meta(self.launch.get_session_meta());
        let default_options = self.default_options.clone();
        let process = self.ensure_process()?;
        if process.sessions.contains_key(&session.0) {
            return Ok(());
        }
        let method =
            capabilities::select_restore_method(&process.capabilities).ok_or_else(|| {
                UnknownAgent
                    .with_message("the agent supports neither `session/resume` nor `session/load`")
            })?;
        // Agents have no common error code for an unknown session id.
        let result = (process.connection.call_method(method, request)).map_err(|error| {
            if error.kind == Unknown { UnknownAgent.with_message(error) } else { error }
        })?;
        let options = SessionOptions::parse(&result).with_fallback(default_options);
        process.sessions.insert(session.0.clone(), options);
        Ok(())
    }

    /// Selects the configured mode and `model`. A restored session may have lost both.
    fn configure_session(
        &mut self,
        session: &AgentId,
        model: Option<&Model>,
    ) -> Result<(), BackendError> {
        let process = self.process.as_mut().ok_or_else(make_stopped_error)?;
        let options = process.sessions.get_mut(&session.0).ok_or_else(make_stopped_error)?;
        let mut select = |selector: &Selector, id: &str| {
            selector.select_value(to_session_id(session), id, |method, params| {
                process.connection.call_method(method, params)
            })
        };
        if let Some(mode) = self.launch.get_mode() {
            select(&options.mode, mode)?;
        }
        if let Some(model) = model {
            // The effort levels depend on the model.
            let listed = select(&options.model, &model.id)?.with_fallback(options.clone());
            options.model.current_id = Some(model.id.clone());
            if let Some(effort) = model.get_effort() {
                select(&listed.effort, effort)?;
            }
        }
        Ok(())
    }
}

fn to_session_id(session: &AgentId) -> SessionId {
    SessionId::new(&*session.0)
}

impl Backend for AcpBackend {
    fn name(&self) -> &str {
        &self.launch.agent.name
    }

    fn list_warnings(&self) -> Vec<String> {
        Vec::from_iter(self.launch.key_warning.clone())
    }

    fn is_idle_at_usage_limit(&self) -> bool {
        self.launch.agent.preset.is_idle_at_usage_limit
    }

    fn list_models(&mut self) -> Result<Catalog, BackendError> {
        let session = self.create_session()?;
        self.configure_session(&session, None)?;
        let process = self.process.as_mut().ok_or_else(make_stopped_error)?;
        process.unused_session = Some(session);
        if capabilities::is_logged_out(&mut process.connection, &process.capabilities) {
            let message = format!("{} is not logged in", self.launch.agent.name);
            return Err(BackendErrorKind::LoggedOut.with_message(message));
        }
        Ok(self.default_options.to_catalog())
    }

    fn start_agent(&mut self, model: &Model) -> Result<AgentId, BackendError> {
        let session = self.create_session()?;
        // An earlier session may have had the same id.
        self.costs.lock().remove(&session.0);
        self.configure_session(&session, Some(model)).map(|()| session)
    }

    fn resume_agent(&mut self, session: &AgentId, model: &Model) -> Result<(), BackendError> {
        self.restore_session(session)?;
        self.configure_session(session, Some(model))
    }

    fn send_message(
        &mut self,
        session: &AgentId,
        message: &str,
    ) -> Result<Receiver<TurnEvent>, BackendError> {
        // A new process would not have `session` open, so the caller's retry must restore it first.
        let process = self.process.as_mut().ok_or_else(make_stopped_error)?;
        // Agents parse a leading `/` as a slash command, and may discard the prompt.
        let prefix = if message.trim_start().starts_with('/') { "Instructions:\n\n" } else { "" };
        let prompt = vec![format!("{prefix}{message}").into()];
        self.turn_count += 1;
        let options = process.sessions.get(&session.0);
        let model_id = options.and_then(|options| options.model.current_id.clone());
        let usage = process.usage_by_session.entry(session.0.clone()).or_default().clone();
        let (turn, events) = AcpTurn::new(
            session,
            model_id,
            self.turn_count,
            &self.launch,
            self.costs.clone(),
            usage,
        );
        process.connection.send_prompt(PromptRequest::new(to_session_id(session), prompt), turn)?;
        Ok(events)
    }

    fn cancel_turn(&mut self, session: &AgentId, _: &str) {
        let Some(process) = &mut self.process else { return };
        // Some agents leave the commands of a cancelled turn running until `session/close`.
        let should_close =
            process.can_close_sessions() && process.sessions.remove(&session.0).is_some();
        process.connection.cancel_turn(to_session_id(session), should_close);
    }

    fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            process.connection.shut_down(FORCED_EXIT_TIMEOUT);
        }
    }

    fn get_supervisor_pid(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.connection.get_supervisor_pid())
    }

    fn get_cost(&mut self, session: &AgentId) -> Result<Option<Money>, BackendError> {
        Ok(self.costs.lock().get(&session.0).copied())
    }

    fn is_cost_delayed(&self) -> bool {
        false
    }

    fn close_agent(&mut self, session: &AgentId) {
        self.costs.lock().remove(&session.0);
        if let Some(process) = &mut self.process
            && process.sessions.remove(&session.0).is_some()
            && process.can_close_sessions()
        {
            process.connection.close_session(to_session_id(session));
        }
    }

    fn get_hint(&self, error: &BackendError) -> String {
        errors::format_hint(&self.launch.agent, error)
    }
}

impl Drop for AcpBackend {
    fn drop(&mut self) {
        if let Some(session) =
            self.process.as_mut().and_then(|process| process.unused_session.take())
        {
            self.close_agent(&session);
        }
        if let Some(process) = self.process.take() {
            process.connection.shut_down(EXIT_TIMEOUT);
        }
    }
}
