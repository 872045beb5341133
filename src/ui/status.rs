//! The output of `status`: the active or latest run, the queue and the next command.

use jiff::Timestamp;
use serde::Serialize;

use super::format::{self, format_date_time, format_interval, format_time, truncate_redacted};
use super::{Line, TextStyle, summary};
use crate::config::{CycleLimit, Money};
use crate::events::{Outcome, Phase, Stop, Usage};
use crate::journal::RetryWait;
use crate::journal::history::RunStatus;
use crate::routing::Model;
use crate::tasks::TaskId;
use crate::text;

#[derive(Serialize)]
pub struct StatusView {
    pub run: Option<RunView>,
    /// `None` if the queue cannot be read.
    pub queue: Option<QueueView>,
    pub next: Option<String>,
}

#[derive(Serialize)]
pub struct RunView {
    pub id: String,
    pub state: RunStatus,
    pub pid: Option<u32>,
    pub tag: Option<String>,
    pub started: Option<Timestamp>,
    #[serde(rename = "last_heard")]
    pub last_activity_at: Option<Timestamp>,
    pub cycles: CycleLimit,
    /// The latest started cycle.
    pub cycle: Option<CycleView>,
    pub open_cycles: Vec<OpenCycleView>,
    /// The slots whose launchers have not started a worker yet.
    pub waiting_workers: Vec<String>,
    /// `None` once the run, or its last cycle, has ended.
    pub phase: Option<Phase>,
    pub phase_started: Option<Timestamp>,
    pub waiting: Option<RetryWait>,
    pub usage: Option<Usage>,
    pub cost_cents: Option<Money>,
    pub stop: Option<Stop>,
}

#[derive(Serialize)]
pub struct CycleView {
    pub number: u32,
    pub task: TaskId,
    pub title: String,
    pub model: Model,
    /// `None` while the cycle is running.
    pub outcome: Option<Outcome>,
    pub checked: bool,
}

/// A cycle that is running, or that ended unverified.
#[derive(Serialize)]
pub struct OpenCycleView {
    pub number: u32,
    pub task: TaskId,
    pub title: String,
    pub model: Model,
    /// The worktree's index, or `None` in the checkout.
    pub worker: Option<u32>,
    pub remote_worker: Option<String>,
    /// `None` once the cycle has stopped.
    pub phase: Option<Phase>,
}

#[derive(Serialize)]
pub struct QueueView {
    pub tag: String,
    pub done: usize,
    #[serde(rename = "to_do")]
    pub remaining_count: usize,
    pub blocked: usize,
}

impl StatusView {
    /// Elapsed times are relative to `now`.
    pub fn render_lines(&self, now: Timestamp) -> Vec<Line> {
        let mut lines = match &self.run {
            Some(run) => run.render_lines(now),
            None => vec![render_label("Run").with_text("none yet")],
        };
        lines.extend(self.queue.as_ref().map(QueueView::render_line));
        lines.extend(self.next.as_ref().map(|next| {
            render_label("Next").with_styled(TextStyle::Bold, text::collapse_whitespace(next))
        }));
        lines
    }
}

fn render_label(label: &str) -> Line {
    Line::from_styled(TextStyle::Dim, format!("{label:<7}"))
}

pub(super) fn get_status_style(state: RunStatus) -> TextStyle {
    match state {
        RunStatus::Running => TextStyle::Accent,
        RunStatus::Finished => TextStyle::Success,
        RunStatus::Stopped => TextStyle::Warning,
        RunStatus::Failed | RunStatus::Crashed => TextStyle::Error,
    }
}

impl RunView {
    fn render_lines(&self, now: Timestamp) -> Vec<Line> {
        let time_suffix = match (self.state, self.started, self.last_activity_at) {
            (RunStatus::Running, Some(started), _) => {
                format!(" for {}", format_interval(started, now))
            }
            (RunStatus::Crashed, _, Some(last_activity_at)) => {
                format!(" after {}", format_date_time(last_activity_at))
            }
            (_, _, Some(last_activity_at)) => format!(" at {}", format_date_time(last_activity_at)),
            _ => String::new(),
        };
        let process = self.pid.map(|pid| format!(", process {pid}")).unwrap_or_default();
        let heading = render_label("Run")
            .with_styled(get_status_style(self.state), self.state)
            .with_text(time_suffix)
            .with_styled(TextStyle::Dim, format!("  ({}{process})", self.id));
        let reason = match &self.stop {
            Some(stop) => Some(text::collapse_whitespace(&stop.message)),
            None => (self.state == RunStatus::Crashed)
                .then(|| "the process exited without recording a reason".into()),
        };
        let workers = self.open_cycles.iter().filter_map(|cycle| {
            let phase = cycle.phase.map_or("unverified".into(), |phase| phase.to_string());
            let title = truncate_redacted(&cycle.title);
            let name = cycle.remote_worker.clone().unwrap_or(cycle.worker?.to_string());
            Some(("Worker", format!("{name}: {phase}, task {}: {title}", cycle.task)))
        });
        let format_waiting = |name| ("Worker", format!("{name}: waiting for its launcher"));
        let workers: Vec<_> =
            workers.chain(self.waiting_workers.iter().map(format_waiting)).collect();
        let has_workers = !workers.is_empty();
        let cycle = self.cycle.iter().filter(|_| !has_workers).flat_map(|cycle| {
            let outcome =
                cycle.outcome.map(|outcome| summary::format_outcome(outcome, cycle.checked));
            let fields = [
                Some(format!("{} of {}", cycle.number, self.cycles)),
                outcome,
                Some(cycle.model.id.clone()),
            ];
            [
                ("Cycle", format::join_fields(fields)),
                ("Task", format!("{}: {}", cycle.task, truncate_redacted(&cycle.title))),
            ]
        });
        let usage_fields = [
            self.usage.and_then(|usage| format::format_token_count(usage.total)),
            self.cost_cents.map(|cost| cost.to_string()),
        ];
        let waiting = self.waiting.as_ref().map(|wait| {
            format!("at {}, after: {}", format_time(wait.until), truncate_redacted(&wait.cause))
        });
        let detail_rows = [
            ("Phase", self.format_phase(now).filter(|_| !has_workers)),
            ("Retry", waiting),
            ("Used", Some(format::join_fields(usage_fields))),
        ];
        let rows = reason.map(|reason| ("Reason", reason)).into_iter().chain(cycle).chain(workers);
        let rows =
            rows.chain(detail_rows.into_iter().filter_map(|(label, text)| Some((label, text?))));
        let rows = rows
            .filter(|(_, text)| !text.is_empty())
            .map(|(label, text)| render_label(label).with_text(text));
        [heading].into_iter().chain(rows).collect()
    }

    fn format_phase(&self, now: Timestamp) -> Option<String> {
        let (phase, started, last_activity_at) =
            (self.phase?, self.phase_started?, self.last_activity_at?);
        Some(match self.state {
            RunStatus::Running => format::join_fields([
                Some(format!("{phase}, for {}", format_interval(started, now))),
                Some(format!("last activity {} ago", format_interval(last_activity_at, now))),
            ]),
            _ => phase.to_string(),
        })
    }
}

impl QueueView {
    fn render_line(&self) -> Line {
        let total = self.done + self.remaining_count;
        render_label("Queue")
            .with_line(format::render_progress_bar(self.done, total, 12))
            .with_text(" ")
            .with_text(format::join_fields([
                Some(format!("{} of {total} done", self.done)),
                (self.blocked > 0).then(|| format!("{} blocked", self.blocked)),
                Some(format!("tag {}", text::collapse_whitespace(&self.tag))),
            ]))
    }
}
