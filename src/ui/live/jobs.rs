//! The live view of cycles in worktrees: a row for each worker, and one for the merge queue.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::render::{format_estimate, render_label, render_spinner, render_totals};
use super::state::LiveState;
use crate::events::{Activity, Event, Phase};
use crate::journal::{Record, RunState};
use crate::tasks::TaskId;
use crate::ui::format::{self, FIELD_SEPARATOR, format_elapsed, truncate_redacted};
use crate::ui::{Line, TextStyle};

#[derive(Default)]
pub struct JobsState {
    /// By worktree index. `None` is an idle worker.
    workers: BTreeMap<u32, Option<WorkerRow>>,
    waiting_workers: Vec<String>,
    /// The ended cycles and the open tasks, as of the latest cycle's start.
    task_count: usize,
    ended_count: usize,
    ended_duration: Duration,
    /// The remaining time as a multiple of a cycle's mean duration, and when that was computed.
    estimate: Option<(f64, Instant)>,
}

struct WorkerRow {
    task: TaskId,
    title: String,
    remote_worker: Option<String>,
    phase: Option<Phase>,
    phase_started_at: Instant,
    latest_tool_call: String,
}

impl JobsState {
    pub fn apply_record(
        &mut self,
        Record { event, metadata }: &Record,
        state: &RunState,
        now: Instant,
    ) {
        match event {
            Event::RunStopped(_) => *self = Self::default(),
            Event::WorkersWaiting { workers } => self.waiting_workers.clone_from(workers),
            Event::ScheduleEstimated { relative_duration } => {
                self.estimate = Some((*relative_duration, now))
            }
            _ => {}
        }
        let cycle = metadata.cycle_id.as_ref().and_then(|id| state.get_cycle(Some(id)));
        let Some((info, index)) = cycle.and_then(|cycle| Some((&cycle.info, cycle.info.worker?)))
        else {
            return;
        };
        let row = self.workers.entry(index).or_default();
        match (event, row) {
            (Event::CycleStarted(_), row) => {
                self.task_count = self.ended_count.saturating_add(info.remaining_count);
                *row = Some(WorkerRow {
                    task: info.task.clone(),
                    title: truncate_redacted(&info.title),
                    remote_worker: info.remote_worker.clone(),
                    phase: None,
                    phase_started_at: now,
                    latest_tool_call: String::new(),
                })
            }
            (Event::CycleEnded(report), row) => {
                *row = None;
                self.ended_count += 1;
                self.ended_duration += Duration::from_secs_f64(report.seconds);
            }
            (Event::PhaseStarted { phase }, Some(row)) => {
                (row.phase, row.phase_started_at) = (Some(*phase), now);
                row.latest_tool_call.clear();
            }
            (Event::Activity(Activity::ToolStarted { name, subject, .. }), Some(row)) => {
                row.latest_tool_call =
                    truncate_redacted(&format!("{FIELD_SEPARATOR}{name} {subject}"));
            }
            _ => {}
        }
    }

    /// Returns `None` unless a cycle has started in a worktree, or a remote worker is waiting.
    pub fn render_rows(
        &self,
        state: &LiveState,
        now: Instant,
        width: usize,
        height: usize,
    ) -> Option<Vec<Line>> {
        if self.workers.is_empty() {
            return self
                .render_waiting_workers()
                .map(|row| vec![render_spinner(state, now).with_line(row)]);
        }
        let total = state.estimate_cycle_count()? as usize;
        let running_count = self.workers.values().flatten().count();
        let total = total.min(self.task_count).max(self.ended_count + running_count);
        let heading = render_spinner(state, now)
            .with_styled(
                TextStyle::Bold,
                format!("{} of {total} cycles, {running_count} running  ", self.ended_count),
            )
            .with_line(format::render_progress_bar(
                self.ended_count,
                total,
                (width / 4).clamp(4, 30),
            ))
            .with_text(self.estimate_remaining_time(now).map(format_estimate).unwrap_or_default());
        let workers = self.workers.iter().map(|(index, row)| {
            let label = render_label(&format!("Job {index}"));
            let Some(WorkerRow {
                task,
                title,
                remote_worker,
                phase,
                phase_started_at,
                latest_tool_call,
            }) = row
            else {
                return label.with_styled(TextStyle::Dim, "idle");
            };
            let phase = phase.map_or("starting".into(), |phase| phase.to_string());
            label
                .with_styled(
                    TextStyle::Accent,
                    format!("▸ {phase} {}  ", format_elapsed(now - *phase_started_at)),
                )
                .with_styled(
                    TextStyle::Dim,
                    remote_worker.as_ref().map(|name| format!("{name}  ")).unwrap_or_default(),
                )
                .with_text(format!("{task}: {title} "))
                .with_styled(TextStyle::Dim, latest_tool_call)
        });
        let footer = [self.render_merge_queue(), render_totals(state, now)];
        let footer: Vec<_> = self.render_waiting_workers().into_iter().chain(footer).collect();
        let workers = workers.take(height.saturating_sub(1 + footer.len()));
        Some([heading].into_iter().chain(workers).chain(footer).collect())
    }

    fn render_waiting_workers(&self) -> Option<Line> {
        let names = self.waiting_workers.join(" ");
        (!names.is_empty()).then(|| render_label("Queued").with_styled(TextStyle::Dim, names))
    }

    fn render_merge_queue(&self) -> Line {
        let mut rows: Vec<_> =
            self.workers.values().flatten().filter(|row| row.phase == Some(Phase::Merge)).collect();
        rows.sort_by_key(|row| row.phase_started_at);
        let label = render_label("Merge");
        let Some((current, waiting)) = rows.split_first() else {
            return label.with_styled(TextStyle::Dim, "idle");
        };
        let waiting: String = waiting.iter().map(|row| format!(" {}", row.task)).collect();
        label
            .with_styled(TextStyle::Accent, format!("▸{}", current.task))
            .with_styled(TextStyle::Dim, waiting)
    }

    /// The simulated schedule is bounded by the critical path.
    fn estimate_remaining_time(&self, now: Instant) -> Option<Duration> {
        let (relative_duration, computed_at) = self.estimate?;
        let mean = self.ended_duration.checked_div(self.ended_count.try_into().ok()?)?;
        mean.mul_f64(relative_duration).checked_sub(now - computed_at)
    }
}
