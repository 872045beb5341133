//! Totals over runs, and statistics for each model and score band.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::record::{CycleRecord, RunRecord};
use super::runs::{History, RunStatus};
use crate::config::Money;
use crate::events::{Outcome, Usage};
use crate::journal::state::sum_costs;
use crate::routing::Model;
use crate::tasks::Score;

/// The maximum score and label of each band. Finer than the default routing, to help tune it.
const BANDS: [(usize, &str); 4] = [(3, "1-3"), (6, "4-6"), (8, "7-8"), (10, "9-10")];

#[derive(Default, Serialize)]
pub struct Report {
    pub seconds: f64,
    pub usage: Usage,
    pub cost_cents: Option<Money>,
    pub models: Vec<ModelStatistics>,
    pub runs: Vec<RunRecord>,
    /// Each task's last outcome, and whether it was checked.
    #[serde(skip)]
    pub outcomes: Vec<(Outcome, bool)>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// Covers the tasks of one score band that were first routed to `model`.
#[derive(Serialize)]
pub struct ModelStatistics {
    pub model: Model,
    pub scores: &'static str,
    pub tasks: usize,
    pub done: usize,
    pub passed_first_time: usize,
    pub cost_cents: Option<Money>,
    /// Includes the cost of failed tasks. Excludes tasks whose cost is unknown.
    pub cost_per_done_cents: Option<Money>,
    #[serde(skip)]
    done_at_known_cost: usize,
}

/// The cycles of one task, over any number of runs.
struct TaskAttempts<'a> {
    first: &'a CycleRecord,
    last: &'a CycleRecord,
    last_run: &'a RunRecord,
    cost: Option<Money>,
}

impl TaskAttempts<'_> {
    /// Compares titles too, because a new plan reuses task ids.
    fn is_continued_by(&self, cycle: &CycleRecord) -> bool {
        self.last.report.outcome == Outcome::Unverified
            || self.last.report.title == cycle.report.title
    }
}

/// The commits of `REF..HEAD`.
pub struct CommitRange {
    pub commits: HashSet<String>,
    /// The commit time of the merge base.
    pub base_time: Timestamp,
}

impl CommitRange {
    /// Removes the cycles whose commits are outside the range, and returns whether `run` is in it.
    fn filter_run(&self, run: &mut RunRecord) -> bool {
        let has_commit =
            |run: &RunRecord| run.cycles.iter().any(|cycle| cycle.report.commit.is_some());
        if !has_commit(run) {
            return run.started.is_some_and(|started| started >= self.base_time);
        }
        run.cycles.retain(|cycle| {
            cycle.report.commit.as_ref().is_none_or(|commit| self.commits.contains(commit))
        });
        has_commit(run)
    }
}

impl History {
    /// Reports `requested_run`, or all runs if it is `None`. Always reads earlier runs, since a
    /// task may have started in one.
    pub fn build_report(
        &self,
        requested_run: Option<&str>,
        range: Option<&CommitRange>,
    ) -> Result<Report> {
        let mut report = Report::default();
        let is_reported = |run: &str| requested_run.is_none_or(|id| id == run);
        for run in
            self.runs.iter().take_while(|run| requested_run.is_none_or(|id| run.as_str() <= id))
        {
            match self.load_record(run) {
                Ok(record) => report.runs.push(record),
                Err(error) if requested_run == Some(run) => return Err(error),
                Err(error) => report.warnings.push(format!("{error:#}; that run is skipped")),
            }
        }
        report.runs.retain_mut(|run| range.is_none_or(|range| range.filter_run(run)));
        let is_decided = |attempts: &TaskAttempts| {
            attempts.last.ended || attempts.last_run.state != RunStatus::Running
        };
        let mut tasks = group_attempts_by_task(&report.runs);
        tasks.retain(|attempts| is_decided(attempts) && is_reported(&attempts.last_run.run));
        report.outcomes = tasks
            .iter()
            .map(|attempts| (attempts.last.report.outcome, attempts.last.report.checked))
            .collect();
        report.models = compute_model_statistics(tasks);
        report.runs.retain(|run| is_reported(&run.run));
        for run in &mut report.runs {
            report.seconds += run.seconds;
            report.usage += run.usage;
            report.warnings.extend(run.corruption_warning.take());
        }
        report.cost_cents = sum_costs(report.runs.iter().filter_map(|run| run.cost_cents));
        Ok(report)
    }
}

fn group_attempts_by_task(runs: &[RunRecord]) -> Vec<TaskAttempts<'_>> {
    let (mut tasks, mut unfinished) = (Vec::new(), BTreeMap::<_, TaskAttempts>::new());
    for (run, cycle) in runs.iter().flat_map(|run| run.cycles.iter().map(move |cycle| (run, cycle)))
    {
        let task = (&run.tag, &cycle.report.task);
        let (first, earlier_cost) = match unfinished.remove(&task) {
            Some(earlier) if earlier.is_continued_by(cycle) => (earlier.first, earlier.cost),
            other => {
                tasks.extend(other);
                (cycle, None)
            }
        };
        let cost = sum_costs(earlier_cost.into_iter().chain(cycle.cost_cents));
        let attempts = TaskAttempts { first, last: cycle, last_run: run, cost };
        match cycle.report.outcome {
            Outcome::Done | Outcome::NoChange | Outcome::Accepted => tasks.push(attempts),
            // The failure was not the model's.
            Outcome::Requeued | Outcome::Cancelled => {}
            _ => _ = unfinished.insert(task, attempts),
        }
    }
    tasks.extend(unfinished.into_values());
    tasks
}

fn compute_model_statistics(tasks: Vec<TaskAttempts>) -> Vec<ModelStatistics> {
    let mut groups = BTreeMap::new();
    for TaskAttempts { first, last, cost, .. } in tasks {
        // Attributes an escalated task to the initial model, whose failures would otherwise be
        // missed.
        let model = first.details.escalated_from.as_ref().unwrap_or(&first.report.model);
        let band = get_band_index(first.report.score);
        let params: Vec<_> = model.params.iter().map(|param| (&param.id, &param.value)).collect();
        let group = groups.entry((band, &model.id, params)).or_insert_with(|| ModelStatistics {
            model: model.clone(),
            scores: BANDS.get(band).map_or("none", |(_, name)| name),
            tasks: 0,
            done: 0,
            passed_first_time: 0,
            cost_cents: None,
            cost_per_done_cents: None,
            done_at_known_cost: 0,
        });
        group.tasks += 1;
        if last.report.outcome.is_done() {
            group.done += 1;
            group.done_at_known_cost += usize::from(cost.is_some());
            group.passed_first_time +=
                usize::from(std::ptr::eq(first, last) && last.report.corrections == 0);
        }
        group.cost_cents = sum_costs(group.cost_cents.into_iter().chain(cost));
        let divisor = group.done_at_known_cost as f64;
        group.cost_per_done_cents =
            group.cost_cents.filter(|_| divisor > 0.0).map(|cost| Money(cost.0 / divisor));
    }
    groups.into_values().collect()
}

/// Returns an index into `BANDS`, or `BANDS.len()` if `score` is `None`.
fn get_band_index(score: Option<Score>) -> usize {
    let number =
        score.map_or(usize::MAX, |score| Score::iter_all().filter(|each| *each <= score).count());
    BANDS.partition_point(|(highest, _)| *highest < number)
}
