//! The live view's state: a copy of values from `RunState`, and the agent activity, which the
//! journal does not store.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::config::Money;
use crate::events::{Activity, CycleInfo, Event, Outcome, Phase, Purpose, Todo, Usage};
use crate::journal::RunState;
use crate::routing::Model;
use crate::tasks::TaskId;
use crate::ui::format::truncate_redacted;

const MAX_RECENT_ACTIONS: usize = 8;
const MAX_FINISHED_TASKS: usize = 3;
/// Exceeds a row's width, so that a secret that starts within the row is still redacted.
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Default)]
pub struct LiveState {
    /// `None` outside a run, as when a setup command runs an agent.
    pub run: Option<Run>,
    pub cycle: Option<(CycleInfo, Instant)>,
    pub phase: Option<(Phase, Instant)>,
    pub model: Option<Model>,
    /// The backend's ids for the agent and the turn.
    pub ids: Option<String>,
    pub turn: Option<LiveTurn>,
    pub retry_at: Option<Timestamp>,
    pub todos: Vec<Todo>,
    pub actions: VecDeque<Action>,
    pub finished: Vec<(TaskId, Outcome)>,
    pub usage: Usage,
    pub cost: Option<Money>,
}

pub struct Run {
    pub cycle_count: u32,
    pub started: Instant,
    /// Excludes resumed cycles, which would bias the estimate.
    timed_cycle_count: u32,
    timed_cycles_duration: Duration,
}

pub struct LiveTurn {
    pub purpose: Purpose,
    pub started: Instant,
    pub last_activity_at: Instant,
    pub tokens: u64,
}

pub enum Action {
    Text { line: String, is_complete: bool },
    Tool { call: String, label: String, state: ToolState },
}

#[derive(Clone, Copy, PartialEq)]
pub enum ToolState {
    Running,
    Succeeded,
    Failed,
}

impl LiveState {
    pub fn is_visible(&self) -> bool {
        self.run.is_some() || self.turn.is_some()
    }

    pub fn apply_event(&mut self, event: &Event, run_state: &RunState, now: Instant) {
        self.usage = run_state.usage();
        self.retry_at = run_state.retry_wait.as_ref().map(|wait| wait.until);
        match event {
            Event::RunStarted(info) => {
                self.run = Some(Run {
                    cycle_count: info.cycle_limit.0,
                    started: now,
                    timed_cycle_count: 0,
                    timed_cycles_duration: Duration::ZERO,
                })
            }
            Event::CycleStarted(cycle) => {
                (self.cycle, self.model) =
                    (Some(((**cycle).clone(), now)), Some(cycle.model.clone()));
                (self.phase, self.ids) = (None, None);
                self.clear_agent_state();
            }
            Event::PhaseStarted { phase } => self.phase = Some((*phase, now)),
            Event::AgentStarted { model, .. } => {
                self.model = Some(model.clone());
                if self.cycle.is_none() {
                    self.clear_agent_state();
                }
            }
            Event::TurnSent { purpose, .. } => {
                self.turn = Some(LiveTurn {
                    purpose: *purpose,
                    started: now,
                    last_activity_at: now,
                    tokens: 0,
                });
            }
            Event::TurnStarted { agent, run } => {
                self.ids = Some(format!("agent {agent}, run {run}"))
            }
            Event::Activity(activity) => self.apply_activity(activity, now),
            Event::TurnEnded(_) => {
                self.turn = None;
                self.complete_text();
                self.actions.retain(|action| !action.is_running());
            }
            Event::Cost(_) => self.cost = run_state.cost(),
            Event::CycleEnded(_) => {
                if let (Some(run), Some((cycle, started))) = (&mut self.run, &self.cycle)
                    && cycle.progress.agent.is_none()
                {
                    run.timed_cycle_count += 1;
                    run.timed_cycles_duration += now - *started;
                }
                let latest = run_state.ended_cycles().iter().rev().take(MAX_FINISHED_TASKS);
                self.finished =
                    latest.rev().map(|cycle| (cycle.task.clone(), cycle.outcome)).collect();
            }
            Event::RunStopped(_) => *self = Self::default(),
            _ => {}
        }
    }

    /// Returns the requested cycle count, limited by the number of remaining tasks.
    pub fn estimate_cycle_count(&self) -> Option<u32> {
        let (run, (cycle, _)) = (self.run.as_ref()?, self.cycle.as_ref()?);
        let queue_limit = (cycle.number - 1).saturating_add(cycle.remaining_count.try_into().ok()?);
        Some(run.cycle_count.min(queue_limit).max(cycle.number))
    }

    /// Returns `None` until a cycle has completed, or once the last cycle exceeds the mean
    /// duration.
    pub fn estimate_remaining_time(&self, now: Instant) -> Option<Duration> {
        let (run, (cycle, started)) = (self.run.as_ref()?, self.cycle.as_ref()?);
        let mean = run.timed_cycles_duration.checked_div(run.timed_cycle_count)?;
        let later = mean.checked_mul(self.estimate_cycle_count()? - cycle.number)?;
        Some(later + mean.saturating_sub(now - *started)).filter(|remaining| !remaining.is_zero())
    }

    fn push_action(&mut self, action: Action) {
        if self.actions.len() == MAX_RECENT_ACTIONS {
            self.actions.pop_front();
        }
        self.actions.push_back(action);
    }

    fn clear_agent_state(&mut self) {
        self.todos.clear();
        self.actions.clear();
    }

    fn apply_activity(&mut self, activity: &Activity, now: Instant) {
        let Some(turn) = &mut self.turn else { return };
        turn.last_activity_at = now;
        match activity {
            Activity::Text { text } => {
                text.split_inclusive('\n').for_each(|chunk| self.append_text(chunk))
            }
            Activity::ToolStarted { call, name, subject } => {
                self.complete_text();
                let (call, label) = (call.clone(), truncate_redacted(&format!("{name} {subject}")));
                self.push_action(Action::Tool { call, label, state: ToolState::Running });
            }
            Activity::ToolEnded { call: ended, failed } => {
                for action in &mut self.actions {
                    if let Action::Tool { call, state: state @ ToolState::Running, .. } = action
                        && call == ended
                    {
                        *state = if *failed { ToolState::Failed } else { ToolState::Succeeded };
                    }
                }
            }
            Activity::Todos { items } => self.todos.clone_from(items),
            Activity::Tokens { total } => turn.tokens = *total,
            _ => {}
        }
    }

    /// Consecutive text chunks share one entry in `actions`, so that they do not evict tool calls.
    fn append_text(&mut self, chunk: &str) {
        if !matches!(self.actions.back(), Some(Action::Text { is_complete: false, .. })) {
            if chunk.trim().is_empty() {
                return;
            }
            self.actions.pop_back_if(|action| matches!(action, Action::Text { .. }));
            self.push_action(Action::Text { line: String::new(), is_complete: false });
        }
        if let Some(Action::Text { line, is_complete }) = self.actions.back_mut() {
            line.push_str(&chunk[..chunk.floor_char_boundary(MAX_TEXT_BYTES - line.len())]);
            *is_complete = chunk.ends_with('\n');
        }
    }

    fn complete_text(&mut self) {
        if let Some(Action::Text { is_complete, .. }) = self.actions.back_mut() {
            *is_complete = true;
        }
    }
}

impl Action {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Tool { state: ToolState::Running, .. })
    }
}
