//! Monitors one turn, and ends it on a timeout or a signal.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::agent::{Backend, BackendError, BackendErrorKind, TurnEvent};
use crate::clock::Clock;
use crate::events::{Activity, AgentId, Todo, Usage};
use crate::process::{Interrupt, WaitError};
use crate::text::format_duration;

/// The time that a cancelled turn has to end before its backend is killed.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PREEMPTION_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_FINAL_TEXT_BYTES: usize = 16 * 1024;

/// Returns whether the running turn must be cancelled.
pub type PreemptionCheck = Arc<dyn Fn() -> bool + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub idle: Duration,
    pub phase: Duration,
}

pub struct TurnMonitor<'a> {
    receiver: Receiver<TurnEvent>,
    clock: &'a dyn Clock,
    timeouts: Timeouts,
    deadline: Instant,
    pub backend_run_id: Option<String>,
    pub usage: Option<Usage>,
    /// Any activity shows that the agent received the message.
    pub has_activity: bool,
    /// Whether the agent sent text, a plan or a tool call. Reasoning is not output.
    pub has_output: bool,
    /// The agent's latest plan in this turn.
    pub plan: Option<Vec<Todo>>,
    pub error_text: Option<BackendError>,
    /// The agent's text after its last tool call.
    pub final_text: String,
    pub preemption_check: Option<PreemptionCheck>,
    pub is_preempted: bool,
    last_preemption_poll_at: Instant,
    last_event_at: Instant,
    running_tool_calls: HashSet<String>,
    has_ended: bool,
}

impl<'a> TurnMonitor<'a> {
    /// An error in `sent` becomes a turn that ends immediately.
    pub fn new(
        sent: Result<Receiver<TurnEvent>, BackendError>,
        clock: &'a dyn Clock,
        timeouts: Timeouts,
        deadline: Instant,
    ) -> Self {
        let receiver = sent.unwrap_or_else(|error| {
            let (sender, receiver) = mpsc::channel();
            let _ = sender.send(TurnEvent::Ended(Err(error)));
            receiver
        });
        Self {
            backend_run_id: None,
            usage: None,
            has_activity: false,
            has_output: false,
            plan: None,
            error_text: None,
            final_text: String::new(),
            preemption_check: None,
            is_preempted: false,
            last_preemption_poll_at: Instant::now(),
            last_event_at: clock.now(),
            running_tool_calls: HashSet::new(),
            has_ended: false,
            receiver,
            clock,
            timeouts,
            deadline,
        }
    }

    /// A timeout or a signal is returned as `TurnEvent::Ended`.
    pub fn receive_event(&mut self, interrupt: &Interrupt) -> TurnEvent {
        let error = loop {
            if let Some(error) = self.find_phase_timeout().or_else(|| self.poll_preemption()) {
                break error;
            }
            match interrupt.recv_deadline(&self.receiver, Instant::now() + POLL_INTERVAL) {
                Ok(event) => return self.record_event(event),
                Err(WaitError::Interrupted(signal)) => break signal.into(),
                Err(WaitError::Disconnected) => {
                    break BackendErrorKind::Disconnected
                        .with_message("the turn ended without a result");
                }
                Err(WaitError::TimedOut) => match self.find_idle_timeout() {
                    Some(error) => break error,
                    None => continue,
                },
            }
        };
        TurnEvent::Ended(Err(error))
    }

    fn poll_preemption(&mut self) -> Option<BackendError> {
        if self.last_preemption_poll_at.elapsed() < PREEMPTION_POLL_INTERVAL {
            return None;
        }
        self.last_preemption_poll_at = Instant::now();
        self.is_preempted = self.preemption_check.as_ref().is_some_and(|check| check());
        self.is_preempted
            .then(|| BackendErrorKind::Cancelled.with_message("a command interrupted the turn"))
    }

    fn find_phase_timeout(&self) -> Option<BackendError> {
        (self.clock.now() >= self.deadline).then(|| {
            let timeout = format_duration(self.timeouts.phase);
            BackendErrorKind::TimedOut
                .with_message(format!("timed out after {timeout} (--phase-timeout)"))
        })
    }

    /// A running tool call, such as a long build, suspends the idle timeout.
    fn find_idle_timeout(&self) -> Option<BackendError> {
        let is_idle = self.running_tool_calls.is_empty()
            && self.clock.now() >= self.last_event_at + self.timeouts.idle;
        is_idle.then(|| {
            let timeout = format_duration(self.timeouts.idle);
            BackendErrorKind::Idle
                .with_message(format!("the agent was idle for {timeout} (--idle-timeout)"))
        })
    }

    fn record_event(&mut self, event: TurnEvent) -> TurnEvent {
        self.last_event_at = self.clock.now();
        match &event {
            TurnEvent::Started { run } => self.backend_run_id = Some(run.clone()),
            TurnEvent::Usage(usage) => self.usage = Some(*usage),
            TurnEvent::Activity(Activity::ToolStarted { call, .. }) => {
                self.final_text.clear();
                self.running_tool_calls.insert(call.clone());
            }
            TurnEvent::Activity(Activity::Text { text })
                if self.final_text.len() < MAX_FINAL_TEXT_BYTES =>
            {
                self.final_text.push_str(text)
            }
            TurnEvent::Activity(Activity::ToolEnded { call, .. }) => {
                _ = self.running_tool_calls.remove(call)
            }
            TurnEvent::Activity(Activity::Todos { items }) => self.plan = Some(items.clone()),
            TurnEvent::Activity(_) | TurnEvent::Permission(_) => {}
            TurnEvent::ErrorText(error) => self.error_text = Some(error.clone()),
            TurnEvent::Ended(_) => self.has_ended = true,
        }
        self.has_output |= match &event {
            TurnEvent::Activity(Activity::Text { text }) => !text.trim().is_empty(),
            TurnEvent::Activity(Activity::Working | Activity::Tokens { .. }) => false,
            other => matches!(other, TurnEvent::Activity(_) | TurnEvent::Permission(_)),
        };
        self.has_activity |= matches!(event, TurnEvent::Activity(_));
        event
    }

    /// Cancels the turn if it is running, and kills the backend if that fails. A turn that finishes
    /// during cancellation counts as finished, so that it is not sent again.
    pub fn ensure_stopped(
        &mut self,
        mut result: Result<(), BackendError>,
        backend: &mut dyn Backend,
        agent: &AgentId,
    ) -> Result<(), BackendError> {
        let (deadline, uninterruptible) = (Instant::now() + CANCEL_TIMEOUT, Interrupt::default());
        let mut may_be_running =
            !self.has_ended || result.as_ref().is_err_and(BackendError::is_connection_lost);
        let mut has_cancelled = false;
        while !self.has_ended {
            if let Some(run) = self.backend_run_id.as_ref().filter(|_| !has_cancelled) {
                backend.cancel_turn(agent, run);
                has_cancelled = true;
            }
            let Ok(event) = uninterruptible.recv_deadline(&self.receiver, deadline) else { break };
            if let TurnEvent::Ended(last) = self.record_event(event) {
                may_be_running = last.as_ref().is_err_and(BackendError::is_connection_lost);
                result = last.or(result);
            }
        }
        if may_be_running {
            backend.kill();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::BackendErrorKind::{Idle, TimedOut};
    use super::*;

    #[test]
    fn timeouts_expire_exactly_at_their_limits() {
        let (call, name, subject) = <(String, String, String)>::default();
        let tool_call = Activity::ToolStarted { call, name, subject };
        let timeouts = Timeouts { idle: Duration::from_mins(20), phase: Duration::from_mins(120) };
        // The activity arrives at minute 10.
        for (activity, minute, expected) in [
            (Activity::Working, 29, None),
            (Activity::Working, 30, Some(Idle)),
            (tool_call.clone(), 119, None),
            (tool_call, 120, Some(TimedOut)),
        ] {
            let start = Instant::now();
            let clock = Mutex::new(start);
            let mut monitor =
                TurnMonitor::new(Ok(mpsc::channel().1), &clock, timeouts, start + timeouts.phase);
            *clock.lock().unwrap() = start + Duration::from_mins(10);
            monitor.record_event(TurnEvent::Activity(activity));
            *clock.lock().unwrap() = start + Duration::from_mins(minute);
            let error = monitor.find_phase_timeout().or_else(|| monitor.find_idle_timeout());
            assert_eq!(error.map(|error| error.kind), expected, "minute {minute}");
        }
    }
}
