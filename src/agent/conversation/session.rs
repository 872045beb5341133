//! Delivers messages to one agent, retrying only the step that failed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use minijinja::context;

use super::client::AgentClient;
use super::cost::{CostPollResult, CostTracker};
use super::error::{ConversationError, TurnError};
use super::message::{CompletedWork, InitialPrompt, Message};
use super::policy::AgentPolicy;
use super::retry::Attempts;
use super::turn::{PreemptionCheck, TurnMonitor};
use crate::agent::{BackendError, BackendErrorKind, TurnEvent};
use crate::budget::BudgetError;
use crate::config::Money;
use crate::events::{Activity, AgentId, Event, EventSink, Progress, Purpose, Todo, TurnReport};
use crate::process::Remainder;
use crate::prompts;
use crate::routing::{LimitDetails, LimitScope, Model};

const WALL_CLOCK_POLL_INTERVAL: Duration = Duration::from_millis(500);
const COST_POLL_INTERVAL: Duration = Duration::from_secs(2);
const COST_TIMEOUT: Duration = Duration::from_mins(2);
/// The new sessions for one message, each after a full context window.
const MAX_SESSION_REPLACEMENTS: u32 = 3;

type Result<T, E = ConversationError> = std::result::Result<T, E>;

/// The state of the workspace after a turn.
#[derive(Default)]
pub struct WorkState {
    /// Whether a file or the queue has changed since the message was first sent.
    pub has_new_changes: bool,
    /// One line for each file that the cycle has changed.
    pub changed_files: Vec<String>,
}

/// Called only after a turn without output or with an error text, and for a new session.
type WorkInspector<'a> = &'a mut dyn FnMut() -> anyhow::Result<WorkState>;

pub struct Conversation {
    /// The user's note, which is sent with the next message.
    pub note: Option<String>,
    pub preemption_check: Option<PreemptionCheck>,
    /// The message whose turn `preemption_check` cancelled. Sending it again continues that turn.
    pub preempted_message: Option<Message>,
    /// The agent's text after the last tool call of the latest turn.
    pub final_text: String,
    /// A new session receives these again.
    delivered_notes: Vec<String>,
    is_last_turn_preempted: bool,
    policy: Arc<AgentPolicy>,
    events: Arc<dyn EventSink>,
    cycle_number: u32,
    /// The routed model. `model` differs from it while it is at its usage limit.
    preferred_model: Model,
    model: Model,
    initial_prompt: InitialPrompt,
    session: Option<Session>,
    has_started_turn: bool,
    has_last_turn_activity: bool,
    latest_plan: Vec<Todo>,
}

struct Session {
    cost: CostTracker,
    needs_resume: bool,
    has_initial_prompt: bool,
}

impl Conversation {
    /// No agent is started until the first message.
    pub fn new(
        policy: Arc<AgentPolicy>,
        events: Arc<dyn EventSink>,
        model: Model,
        initial_prompt: InitialPrompt,
    ) -> Self {
        let (note, session, cycle_number, has_started_turn) = (None, None, 0, false);
        Self {
            note,
            preemption_check: None,
            preempted_message: None,
            final_text: String::new(),
            delivered_notes: Vec::new(),
            is_last_turn_preempted: false,
            policy,
            events,
            cycle_number,
            preferred_model: model.clone(),
            model,
            initial_prompt,
            session,
            has_started_turn,
            has_last_turn_activity: false,
            latest_plan: Vec::new(),
        }
    }

    /// The first message resumes the agent in `progress`, if there is one.
    pub fn with_cycle(mut self, cycle_number: u32, progress: &Progress) -> Self {
        self.cycle_number = cycle_number;
        self.session = progress.agent.clone().map(|agent| Session {
            cost: CostTracker::new(agent, cycle_number, self.events.clone(), progress.cost),
            needs_resume: true,
            has_initial_prompt: progress.has_initial_prompt,
        });
        self
    }

    /// Replaces `InitialPrompt::prompt` for the agents that start after this call.
    pub fn set_initial_prompt(&mut self, prompt: String) {
        self.initial_prompt.prompt = prompt;
    }

    pub fn has_started_turn(&self) -> bool {
        self.has_started_turn
    }

    /// The next message goes to a new agent on `model`.
    pub fn switch_model(&mut self, client: &mut AgentClient, model: Model) -> anyhow::Result<()> {
        if model.agent != self.model.agent {
            self.terminate_remaining_processes(client)?;
        }
        self.end_session(client);
        self.preferred_model = model;
        Ok(())
    }

    pub fn end_session(&mut self, client: &mut AgentClient) {
        client.ended_sessions.extend(self.session.take().map(|session| session.cost));
    }

    /// Terminates the processes that turns on `client` have started since the last call. The backend
    /// is restarted only if it may depend on one of them.
    pub fn terminate_remaining_processes(
        &mut self,
        client: &mut AgentClient,
    ) -> anyhow::Result<()> {
        let is_running = |pid| client.backend.get_supervisor_pid() == Some(pid);
        let tracker =
            client.descendants.take().filter(|tracker| is_running(tracker.supervisor_pid));
        if tracker.is_none_or(|tracker| tracker.terminate_orphans() == Remainder::None) {
            return Ok(());
        }
        client.close_ended_sessions()?;
        if let Some(session) = &mut self.session {
            session.cost.poll_cost(&mut *client.backend)?;
            session.needs_resume = true;
        }
        tracing::info!("restarting the backend, to end the processes that are still below it");
        client.backend.kill();
        Ok(())
    }

    /// For an agent that is not expected to change a file: a turn without output is an error.
    pub fn send_with_retries(&mut self, client: &mut AgentClient, message: Message) -> Result<()> {
        self.send_with_inspector(client, message, &mut || Ok(WorkState::default()))
    }

    pub fn send_with_inspector(
        &mut self,
        client: &mut AgentClient,
        mut message: Message,
        inspect_work: WorkInspector,
    ) -> Result<()> {
        let policy = self.policy.clone();
        if self.session.is_none() {
            self.select_available_model()?;
        }
        let (mut attempts, mut replacement_count) = (Attempts::default(), 0);
        let mut deadline = policy.clock.now() + policy.timeouts.phase;
        while let Err(error) = self.attempt_turn(client, &mut message, deadline, inspect_work)? {
            self.session.iter_mut().for_each(|session| session.needs_resume = true);
            if self.is_last_turn_preempted {
                self.preempted_message = Some(message);
                break;
            }
            if error.kind == BackendErrorKind::UsageLimit {
                deadline += self.handle_usage_limit(client, &mut message, error, inspect_work)?;
                continue;
            }
            // If the first message of a session is too large, it is too large for a new one too.
            if error.kind == BackendErrorKind::ContextWindowFull
                && self.has_started_work()
                && replacement_count < MAX_SESSION_REPLACEMENTS
            {
                replacement_count += 1;
                self.events.warn(format!(
                    "the context window is full, so a new session continues the task: {error}"
                ))?;
                self.end_session(client);
                self.describe_completed_work(&mut message, inspect_work)?;
                continue;
            }
            let waited = match policy.retry.select_delay(error.kind, &mut attempts) {
                Some(delay) => self.wait_for_retry(delay, &error)?,
                None if error.kind == BackendErrorKind::Idle
                    && !self.has_last_turn_activity
                    && client.backend.is_idle_at_usage_limit() =>
                {
                    let error = BackendError {
                        limit: LimitDetails { scope: LimitScope::Account, resets_at: None },
                        ..BackendErrorKind::UsageLimit.with_message(format!(
                            "{error}; this agent sends nothing while it is at a usage limit"
                        ))
                    };
                    self.handle_usage_limit(client, &mut message, error, inspect_work)?;
                    policy.retry.deduct_limit_wait(policy.timeouts.idle);
                    deadline = policy.clock.now() + policy.timeouts.phase;
                    Duration::ZERO
                }
                None => return Err(self.convert_error(client, message.purpose, error)),
            };
            deadline += waited;
        }
        Ok(())
    }

    fn describe_completed_work(
        &self,
        message: &mut Message,
        inspect_work: WorkInspector,
    ) -> Result<()> {
        let (changed_files, plan) = (inspect_work()?.changed_files, self.latest_plan.clone());
        message.prepare_for_new_session(CompletedWork { changed_files, plan });
        Ok(())
    }

    /// Returns the time waited, which is at most `delay`.
    fn wait_for_retry(&self, delay: Duration, cause: &BackendError) -> Result<Duration> {
        let delay = delay.min(self.policy.budget.get_remaining_time());
        let until = Timestamp::now() + delay;
        self.events.emit(Event::Waiting { cause: cause.to_string(), until })?;
        // A limit also resets while the machine is suspended, when the monotonic clock stops.
        let start = Instant::now();
        while let Ok(remaining) = Duration::try_from(until.duration_since(Timestamp::now()))
            && start.elapsed() < delay
        {
            self.policy.budget.ensure_time_remains()?;
            self.policy.interrupt.sleep(remaining.min(WALL_CLOCK_POLL_INTERVAL))?;
        }
        self.policy.budget.ensure_time_remains()?;
        Ok(start.elapsed())
    }

    /// Continues on a model or an agent that is not at its limit, after a wait if there is none.
    /// Returns the time waited.
    fn handle_usage_limit(
        &mut self,
        client: &mut AgentClient,
        message: &mut Message,
        mut error: BackendError,
        inspect_work: WorkInspector,
    ) -> Result<Duration> {
        let (policy, now) = (self.policy.clone(), Timestamp::now());
        policy.lock_routes().record_limit(&self.model, error.limit, now);
        let find_model =
            |now| policy.lock_routes().find_available_model(&self.preferred_model, now).cloned();
        let (model, waited) = match find_model(now) {
            Ok(model) => {
                let name = self.model.format_name();
                self.events.warn(format!(
                    "{name} is at its usage limit, so {model} takes over: {error}"
                ))?;
                (model, Duration::ZERO)
            }
            Err(retry_time) => {
                let Some(delay) = policy.retry.reserve_limit_wait(retry_time, now) else {
                    if let Some(resets_at) = error.limit.resets_at {
                        error.message += &format!(" (until {resets_at:.0})");
                    }
                    return Err(self.convert_error(client, message.purpose, error));
                };
                let waited = self.wait_for_retry(delay, &error)?;
                let model = find_model(retry_time.at);
                policy.lock_routes().clear_estimated_limits();
                (model.unwrap_or_else(|_| self.model.clone()), waited)
            }
        };
        if model.agent != self.model.agent {
            self.terminate_remaining_processes(client)?;
            if self.has_started_work() {
                self.describe_completed_work(message, inspect_work)?;
            }
            self.end_session(client);
        }
        self.model = model;
        Ok(waited)
    }

    fn has_started_work(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.has_initial_prompt)
    }

    /// Avoids a model whose limit an earlier conversation has reached. A session keeps its model,
    /// since another agent would have to read the project again.
    fn select_available_model(&mut self) -> anyhow::Result<()> {
        let routes = self.policy.lock_routes();
        let model = routes.find_available_model(&self.preferred_model, Timestamp::now());
        self.model = model.unwrap_or(&self.preferred_model).clone();
        drop(routes);
        if self.model == self.preferred_model {
            return Ok(());
        }
        let name = self.preferred_model.format_name();
        self.events.note(format!("{name} is at its usage limit, so {} takes over", self.model))
    }

    fn convert_error(
        &self,
        client: &AgentClient,
        purpose: Purpose,
        error: BackendError,
    ) -> ConversationError {
        use BackendErrorKind::*;
        ConversationError::Turn(match error.kind {
            Interrupted(signal) => return signal.into(),
            _ if !self.policy.has_started_turn() => {
                TurnError::Startup { hint: client.backend.get_hint(&error), error }
            }
            Refused => TurnError::Unfinished(purpose, error),
            TimedOut if self.has_last_turn_activity => TurnError::Unfinished(purpose, error),
            UsageLimit => TurnError::UsageLimit(error),
            _ => TurnError::Service(purpose, error),
        })
    }

    /// The outer error ends the conversation. The inner error is the backend's, and may be retried.
    fn attempt_turn(
        &mut self,
        client: &mut AgentClient,
        message: &mut Message,
        deadline: Instant,
        inspect_work: WorkInspector,
    ) -> Result<Result<(), BackendError>> {
        let policy = self.policy.clone();
        policy.interrupt.check()?;
        self.is_last_turn_preempted = false;
        let agent = match self.attach_agent(client)? {
            Ok(agent) => agent,
            Err(error) => return Ok(Err(error)),
        };
        let (prompt, purpose) =
            (crate::secrets::redact(&self.render_prompt(message)?).into_owned(), message.purpose);
        client.track_descendants();
        let start = Instant::now();
        self.events.emit(Event::TurnSent { purpose, prompt: prompt.clone() })?;
        let sent = client.backend.send_message(&agent, &prompt);
        let mut turn = TurnMonitor::new(sent, &*policy.clock, policy.timeouts, deadline);
        turn.preemption_check = self.preemption_check.clone();
        let forwarded = self.forward_events(client, &mut turn, &agent);
        // The agent must also be stopped if its events cannot be recorded.
        let result = match &forwarded {
            Ok(result) => result.clone(),
            Err(error) => Err(BackendErrorKind::Cancelled.with_message(error)),
        };
        let mut result = turn.ensure_stopped(result, &mut *client.backend, &agent);
        // The planner requests a repair of an empty reply itself.
        let lacks_output = result.is_ok() && !turn.has_output && purpose != Purpose::Plan;
        if lacks_output && !inspect_work()?.has_new_changes {
            result = Err(BackendErrorKind::EmptyTurn
                .with_message("the agent ended its turn with no text, tool call or change"));
        }
        if let Some(error) = turn.error_text.take().filter(|_| result.is_ok())
            && !inspect_work()?.has_new_changes
        {
            result = Err(error);
        }
        self.has_last_turn_activity = turn.has_activity;
        self.is_last_turn_preempted = turn.is_preempted;
        self.final_text = std::mem::take(&mut turn.final_text);
        if let Some(plan) = turn.plan.take() {
            self.latest_plan = plan;
        }
        let is_delivered = turn.has_activity || result.is_ok();
        if is_delivered || turn.backend_run_id.is_some() {
            self.has_started_turn = true;
            policy.mark_turn_started();
        }
        forwarded.map(drop)?;

        if let Some(session) = self.session.as_mut().filter(|_| is_delivered) {
            session.has_initial_prompt = true;
            session.cost.mark_cost_pending();
            message.mark_delivered();
            self.delivered_notes.extend(self.note.take());
        }
        if result.is_ok() && turn.usage.is_none() {
            policy.budget.mark_usage_missing();
        }
        self.events.emit(Event::TurnEnded(TurnReport {
            purpose,
            agent: Some(agent),
            backend_run_id: turn.backend_run_id,
            error: result.as_ref().err().map(BackendError::to_string),
            undelivered: !is_delivered,
            usage: turn.usage,
            seconds: start.elapsed().as_secs_f64(),
        }))?;
        Ok(result)
    }

    fn forward_events(
        &self,
        client: &mut AgentClient,
        turn: &mut TurnMonitor,
        agent: &AgentId,
    ) -> anyhow::Result<Result<(), BackendError>> {
        loop {
            let event = match turn.receive_event(&self.policy.interrupt) {
                TurnEvent::Started { run } => {
                    self.events.emit(Event::TurnStarted { agent: agent.clone(), run })?;
                    client.close_ended_sessions()?;
                    continue;
                }
                TurnEvent::Activity(activity) => Event::Activity(activity),
                TurnEvent::Permission(permission) => Event::PermissionAnswered(permission),
                TurnEvent::Usage(usage) => Event::Activity(Activity::Tokens { total: usage.total }),
                TurnEvent::ErrorText(_) => continue,
                TurnEvent::Ended(result) => return Ok(result),
            };
            self.events.emit(event)?;
        }
    }

    /// Returns the session's agent, after resuming or starting it if necessary.
    fn attach_agent(&mut self, client: &mut AgentClient) -> Result<Result<AgentId, BackendError>> {
        use BackendErrorKind::{Rejected, UnknownAgent};
        let attached = match &mut self.session {
            Some(Session { cost, needs_resume: false, .. }) => return Ok(Ok(cost.agent.clone())),
            Some(Session { cost, needs_resume, .. }) => {
                match client.backend.resume_agent(&cost.agent, &self.model) {
                    Err(error) if matches!(error.kind, UnknownAgent | Rejected) => {
                        self.events.warn(format!(
                            "{} cannot be resumed, so a new agent continues the task: {error}",
                            cost.agent
                        ))?;
                        self.end_session(client);
                        return self.attach_agent(client);
                    }
                    result => {
                        result.map(|()| cost.agent.clone()).inspect(|_| *needs_resume = false)
                    }
                }
            }
            None => self.start_session(client)?,
        };
        match &attached {
            Ok(agent) => (self.events)
                .emit(Event::AgentStarted { agent: agent.clone(), model: self.model.clone() })?,
            Err(error) if error.is_connection_lost() => client.backend.kill(),
            Err(_) => {}
        }
        Ok(attached)
    }

    fn start_session(&mut self, client: &mut AgentClient) -> Result<Result<AgentId, BackendError>> {
        client.poll_final_costs()?;
        Ok(client.backend.start_agent(&self.model).inspect(|agent| {
            // Closing an ended session with the same id would close the new one.
            client.ended_sessions.retain(|ended| ended.agent != *agent);
            client.started_session_count += 1;
            let (events, earlier) = (self.events.clone(), Money::default());
            let mut cost = CostTracker::new(agent.clone(), self.cycle_number, events, earlier);
            cost.session_number = client.started_session_count;
            self.session = Some(Session { cost, needs_resume: false, has_initial_prompt: false });
        }))
    }

    fn render_prompt(&self, message: &Message) -> anyhow::Result<String> {
        let text = match (message.get_text(), &self.session) {
            (Some(text), Some(Session { has_initial_prompt: true, .. })) => text.clone(),
            _ => message
                .render_with_initial_prompt(&self.initial_prompt, self.policy.max_context_chars)?,
        };
        let repeated = self.delivered_notes.iter().filter(|_| !self.has_started_work());
        let notes: Vec<_> = repeated.chain(&self.note).map(String::as_str).collect();
        if notes.is_empty() {
            return Ok(text);
        }
        prompts::NOTE.render(context! { note => notes.join("\n\n"), text })
    }

    /// Under `--max-cost`, polls the cost until it has increased and is then stable.
    /// `ensure_budget` is called between polls, and ends the wait early.
    pub fn wait_for_cost(
        &mut self,
        client: &mut AgentClient,
        ensure_budget: impl Fn() -> Result<(), BudgetError>,
    ) -> Result<()> {
        let policy = self.policy.clone();
        let Some(session) = self.session.as_ref().filter(|_| policy.budget.has_cost_limit()) else {
            return Ok(());
        };
        let Some(floor) = session.cost.pending_above else { return Ok(()) };
        // A restarted backend knows no cost until the agent is resumed. If that fails, polling does.
        if client.backend.is_cost_delayed() {
            let _ = self.attach_agent(client)?;
        }
        let Some(Session { cost, .. }) = &mut self.session else { return Ok(()) };
        let timeout = COST_TIMEOUT.min(policy.timeouts.phase);
        let deadline = policy.clock.now() + timeout;
        while cost.pending_above.is_some() {
            match (cost.poll_cost(&mut *client.backend)?, client.backend.is_cost_delayed()) {
                (CostPollResult::Unavailable, false) => return Err(BudgetError::MissingCost.into()),
                (_, false) => break,
                (CostPollResult::Unchanged(total), true) if total > floor => break,
                _ => ensure_budget()?,
            }
            if policy.clock.now() >= deadline {
                return Err(BudgetError::CostTimeout(timeout).into());
            }
            policy.interrupt.sleep(COST_POLL_INTERVAL)?;
        }
        cost.pending_above = None;
        Ok(())
    }
}
