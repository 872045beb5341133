//! Provider that sends each request to a new session of the project's coding agent, read-only.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Provider, ProviderError, ProviderErrorKind, Reply, Request, Usage, UsageSource};
use crate::agent::{
    AgentEnvironment, Backend, BackendError, BackendErrorKind, Connector, ToolAccess, TurnEvent,
};
use crate::blueprint::mutex::lock_ignoring_poison;
use crate::config::Project;
use crate::error::make_user_error;
use crate::events::{Activity, AgentId};
use crate::limits::{MAX_MODEL_REPLY_BYTES, MIB};
use crate::process::{Interrupt, WaitError};
use crate::routing::{Model, ModelName};
use crate::{preflight, text};

pub struct AgentProvider {
    /// A backend runs one turn at a time, so concurrent stages wait for each other.
    backend: Mutex<Box<dyn Backend>>,
    pub model: Model,
    idle_timeout: Duration,
    call_timeout: Duration,
}

impl AgentProvider {
    /// Starts the agent, and verifies that it has `requested_model`. An empty name selects the
    /// project's default model.
    pub fn start(project: &Project, requested_model: &str, connect: &Connector) -> Result<Self> {
        let mut environment = AgentEnvironment::new(&project.root)?;
        environment.tools = ToolAccess::ReadOnly;
        let mut backend = connect(&project.settings.agent, environment)?;
        let catalog = preflight::fetch_catalog(&mut *backend)?;
        let model = if requested_model.is_empty() {
            preflight::resolve_routes(project, Some(&catalog))?.select_model(None).clone()
        } else {
            let name = requested_model.parse::<ModelName>().ok();
            name.and_then(|name| catalog.find_model(&name)).ok_or_else(|| {
                let message = format!("{} has no model {requested_model}", backend.name());
                make_user_error(message, "`cyclopsctl models` lists the models")
            })?
        };
        let (idle_timeout, call_timeout) =
            (project.settings.idle_timeout, project.settings.phase_timeout);
        Ok(Self { backend: Mutex::new(backend), model, idle_timeout, call_timeout })
    }

    fn run_turn(
        &self,
        backend: &mut dyn Backend,
        session: &AgentId,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, BackendError> {
        let started_at = Instant::now();
        let events = backend
            .send_message(session, &request.list_messages().collect::<Vec<_>>().join("\n\n"))?;
        let (mut text, mut first_token, mut reported) = (String::new(), None, None);
        loop {
            let deadline = (Instant::now() + self.idle_timeout).min(started_at + self.call_timeout);
            match interrupt
                .recv_deadline(&events, deadline)
                .map_err(|error| convert_wait_error(error, started_at))?
            {
                TurnEvent::Activity(Activity::Text { text: chunk }) => {
                    first_token.get_or_insert_with(|| started_at.elapsed());
                    progress(&chunk);
                    text.push_str(&chunk);
                    if text.len() as u64 > MAX_MODEL_REPLY_BYTES {
                        let message =
                            format!("the reply exceeds {} MiB", MAX_MODEL_REPLY_BYTES / MIB);
                        return Err(BackendErrorKind::Rejected.with_message(message));
                    }
                }
                TurnEvent::Usage(usage) => reported = Some(usage),
                TurnEvent::Ended(result) => break result?,
                _ => {}
            }
        }
        let mut usage = reported.map_or_else(
            || Usage::from_estimate(request, &text),
            |usage| Usage {
                input: usage.total.saturating_sub(usage.output).max(usage.input),
                output: usage.output,
                source: UsageSource::Reported,
                cost: None,
            },
        );
        usage.cost = backend.get_cost(session).ok().flatten().map(|cost| cost.0 / 100.0);
        Ok(Reply {
            text,
            is_truncated: false,
            usage,
            model: self.model.to_string(),
            first_token,
            conversation: None,
        })
    }
}

impl Provider for AgentProvider {
    fn send_request(
        &self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, ProviderError> {
        let backend = &mut **lock_ignoring_poison(&self.backend);
        interrupt.check()?;
        let result = backend.start_agent(&self.model).and_then(|session| {
            let reply = self.run_turn(backend, &session, request, interrupt, progress)?;
            backend.close_agent(&session);
            Ok(reply)
        });
        result.map_err(|error| {
            // The turn may still be running, and billed. A retry starts a new process.
            backend.kill();
            convert_backend_error(backend, &error)
        })
    }
}

fn convert_wait_error(error: WaitError, started_at: Instant) -> BackendError {
    match error {
        WaitError::Interrupted(signal) => signal.into(),
        WaitError::Disconnected => {
            BackendErrorKind::Disconnected.with_message("the turn ended without a result")
        }
        WaitError::TimedOut => BackendErrorKind::TimedOut.with_message(format!(
            "the turn timed out after {}",
            text::format_duration(started_at.elapsed())
        )),
    }
}

fn convert_backend_error(backend: &dyn Backend, error: &BackendError) -> ProviderError {
    use BackendErrorKind::{
        Disconnected, EmptyTurn, Interrupted, TimedOut, Transient, Unauthorized, UsageLimit,
    };
    let (kind, hint) = match error.kind {
        Interrupted(signal) => return signal.into(),
        Transient | Disconnected | EmptyTurn => {
            (ProviderErrorKind::Transient { wait: None }, "try again".into())
        }
        TimedOut => (
            ProviderErrorKind::Transient { wait: None },
            "try again, or raise idle_timeout or phase_timeout".into(),
        ),
        UsageLimit => {
            (ProviderErrorKind::QuotaExhausted, "add credit, or wait for the quota to reset".into())
        }
        Unauthorized => (ProviderErrorKind::Unauthorized, backend.get_hint(error)),
        _ => (ProviderErrorKind::Rejected, backend.get_hint(error)),
    };
    kind.with_message(format!("{} failed: {error}", backend.name()), hint)
}
