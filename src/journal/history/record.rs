//! A run and its cycles, in the format of `report`.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::runs::{History, RunStatus};
use crate::config::Money;
use crate::events::{CycleReport, Stop, Usage};
use crate::journal::reader::JournalReader;
use crate::journal::state::CycleDetails;
use crate::tasks::{Task, TaskId};

#[derive(Serialize)]
pub struct RunRecord {
    pub run: String,
    pub tag: String,
    pub state: RunStatus,
    pub started: Option<Timestamp>,
    pub seconds: f64,
    pub usage: Usage,
    /// `None` if the backend reported no cost.
    pub cost_cents: Option<Money>,
    /// The sum of the cycles' durations divided by the run's, if it had several jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speedup: Option<f64>,
    pub stop: Option<Stop>,
    pub cycles: Vec<CycleRecord>,
    #[serde(skip)]
    pub check_command: Option<String>,
    #[serde(skip)]
    pub corruption_warning: Option<String>,
}

/// The part of a cycle that one run executed.
#[derive(Serialize)]
pub struct CycleRecord {
    #[serde(flatten)]
    pub report: CycleReport,
    pub cost_cents: Option<Money>,
    #[serde(flatten)]
    pub details: CycleDetails,
    /// `false` if the run is still in this cycle, or crashed in it.
    pub ended: bool,
    /// Empty until the caller has read the cycle's checkpoints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileLineCounts>,
    /// The requirements that the task cites. Empty until the caller has read the PRD.
    #[serde(skip)]
    pub requirement_ids: Vec<String>,
}

/// The counts are `None` for a binary file.
#[derive(Serialize)]
pub struct FileLineCounts {
    pub path: String,
    pub added: Option<usize>,
    pub removed: Option<usize>,
}

impl History {
    /// Returns the latest cycle of `task` in the newest `max_run_count` runs, and its run's id.
    /// Compares titles too, because a new plan reuses task ids.
    pub fn find_latest_cycle(
        &self,
        tag: &str,
        task: &Task,
        max_run_count: usize,
    ) -> Option<(String, CycleRecord)> {
        let runs = self.runs.iter().rev().take(max_run_count);
        let mut runs =
            runs.filter_map(|run| self.load_record(run).ok()).filter(|run| run.tag == tag);
        runs.find_map(|run| {
            let is_match = |cycle: &CycleRecord| {
                cycle.report.task == task.id && cycle.report.title == task.title
            };
            Some((run.run, run.cycles.into_iter().rfind(is_match)?))
        })
    }

    /// Returns the runs that have a cycle of `task`, oldest first, with only those cycles. `tag`
    /// defaults to that of the newest such run.
    pub fn list_task_runs(&self, tag: Option<&str>, task: &TaskId) -> Vec<RunRecord> {
        let mut runs: Vec<_> =
            self.runs.iter().filter_map(|run| self.load_record(run).ok()).collect();
        runs.retain_mut(|run| {
            run.cycles.retain(|cycle| cycle.report.task == *task && cycle.report.number > 0);
            !run.cycles.is_empty()
        });
        let tag = tag.map(str::to_owned).or_else(|| runs.last().map(|run| run.tag.clone()));
        runs.retain(|run| Some(&run.tag) == tag.as_ref());
        runs
    }

    pub fn load_record(&self, run: &str) -> Result<RunRecord> {
        let mut reader = JournalReader::new(&self.directory.join(run));
        let mut state = reader.read_totals()?;
        let status = self.get_run_status(run, &state);
        let ended_at = match status {
            RunStatus::Running => Some(Timestamp::now()),
            RunStatus::Crashed => self.load_snapshot(run)?.last_activity_at,
            _ => state.last_event_at,
        };
        let reports = std::mem::take(&mut state.ended_cycles);
        let ended = reports.into_iter().zip(std::mem::take(&mut state.ended_details));
        let unfinished = state.open_cycles().filter(|cycle| !cycle.has_ended);
        let cycles = ended
            .map(|(report, details)| (report, details, true))
            .chain(unfinished.map(|cycle| (cycle.report.clone(), cycle.details.clone(), false)))
            .map(|(report, details, ended)| CycleRecord {
                // Number 0 is an accepted cycle here, but the first prompt in a `CostReport`.
                cost_cents: state.get_cycle_cost(report.number).filter(|_| report.number > 0),
                report,
                details,
                ended,
                files: Vec::new(),
                requirement_ids: Vec::new(),
            });
        let cycles: Vec<_> = cycles.collect();
        let seconds = (state.started_at.zip(ended_at))
            .map_or(0.0, |(start, end)| end.duration_since(start).as_secs_f64().max(0.0));
        let is_parallel = state.info().and_then(|info| info.jobs).is_some_and(|jobs| jobs > 1);
        let cycle_seconds: f64 = cycles.iter().map(|cycle| cycle.report.seconds).sum();
        let is_measured = seconds > 0.0 && cycle_seconds > 0.0 && state.stop.is_some();
        Ok(RunRecord {
            run: run.into(),
            tag: state.info().map(|info| info.tag.clone()).unwrap_or_default(),
            check_command: state.info().and_then(|info| info.check.clone()),
            state: status,
            started: state.started_at,
            seconds,
            speedup: (is_parallel && is_measured).then(|| cycle_seconds / seconds),
            usage: state.usage(),
            cost_cents: state.cost(),
            cycles,
            stop: state.stop,
            corruption_warning: reader.lines.take_corruption_warning(),
        })
    }
}
