//! The fold of a run's events. The running process, `--resume` and every view use it.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::record::Record;
use super::summary::Summary;
use crate::config::Money;
use crate::events::{
    Activity, AgentId, CheckPurpose, CostReport, CycleId, CycleInfo, CycleReport, CycleStage,
    Event, Outcome, Phase, Progress, Purpose, RunInfo, Stop, Usage,
};
use crate::routing::Model;
use crate::verdict::Verdict;

const MAX_RECENT_ACTIONS: usize = 8;

type SessionCosts = BTreeMap<(u32, AgentId, u32), Money>;

#[derive(Debug, Default)]
pub struct RunState {
    info: Option<RunInfo>,
    pub started_at: Option<Timestamp>,
    pub last_event_at: Option<Timestamp>,
    /// The latest phase, in or outside a cycle, and its start time.
    pub phase: Option<(Phase, Timestamp)>,
    pub retry_wait: Option<RetryWait>,
    pub stop: Option<Stop>,
    pub waiting_workers: Vec<String>,
    /// The open cycles and the latest started one, in start order.
    cycles: Vec<CycleState>,
    pub(super) ended_cycles: Vec<CycleReport>,
    /// Has the same indexes as `ended_cycles`.
    pub(super) ended_details: Vec<CycleDetails>,
    usage: Usage,
    /// Keyed by cycle number and session number too, because a backend may reuse an agent id.
    costs: SessionCosts,
    /// Separate from `costs`, because the reviewer's backend assigns its own ids.
    review_costs: SessionCosts,
    /// Empty in a replay, because the journal does not store `Event::Activity`.
    recent_actions: VecDeque<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RetryWait {
    pub cause: String,
    pub until: Timestamp,
}

#[derive(Debug, Clone)]
pub struct CycleState {
    pub id: CycleId,
    /// Its `progress` and `model` are kept current.
    pub info: CycleInfo,
    /// Until `has_ended`, a partial report with the outcome `Unverified`.
    pub report: CycleReport,
    pub has_ended: bool,
    pub phase: Option<Phase>,
    pub(super) details: CycleDetails,
    started_at: Timestamp,
    initial_model: Model,
    /// Restored if the turn's message is not delivered.
    progress_before_turn: Progress,
}

/// What a cycle's events add to its `CycleReport`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CycleDetails {
    pub check: CheckResult,
    pub escalated_from: Option<Model>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Passed,
    Failed,
    #[default]
    NotRun,
}

impl RunState {
    pub fn info(&self) -> Option<&RunInfo> {
        self.info.as_ref()
    }

    pub fn phase(&self) -> Option<Phase> {
        self.phase.map(|(phase, _)| phase)
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// `None` if the backend reported no cost.
    pub fn cost(&self) -> Option<Money> {
        sum_costs(self.costs.values().chain(self.review_costs.values()).copied())
    }

    /// In end order, without the cycles that never reached an agent.
    pub fn ended_cycles(&self) -> &[CycleReport] {
        &self.ended_cycles
    }

    pub fn count_outcome(&self, outcome: Outcome) -> usize {
        self.ended_cycles.iter().filter(|cycle| cycle.outcome == outcome).count()
    }

    /// The cycles that are running or that ended unverified, in start order.
    pub fn open_cycles(&self) -> impl DoubleEndedIterator<Item = &CycleState> {
        self.cycles.iter().filter(|cycle| cycle.is_open())
    }

    pub fn get_latest_open_cycle(&self) -> Option<&CycleState> {
        self.open_cycles().next_back()
    }

    pub fn get_open_cycle(&self, id: &CycleId) -> Option<&CycleInfo> {
        self.get_cycle(Some(id)).filter(|cycle| cycle.is_open()).map(|cycle| &cycle.info)
    }

    /// Counts only this run's turns. Valid until another cycle starts after `id` has closed.
    pub fn get_cycle_usage(&self, id: &CycleId) -> Usage {
        self.get_cycle(Some(id)).map(|cycle| cycle.report.usage).unwrap_or_default()
    }

    pub fn get_latest_cycle(&self) -> Option<&CycleState> {
        self.cycles.last()
    }

    /// Returns the cycle of a record with this `cycle_id`. `None` means the latest started cycle.
    pub fn get_cycle(&self, id: Option<&CycleId>) -> Option<&CycleState> {
        self.find_cycle_index(id).map(|index| &self.cycles[index])
    }

    /// `None` retains the cycles in the checkout.
    pub(super) fn retain_worker(&mut self, worker: Option<u32>) {
        self.cycles.retain(|cycle| cycle.info.worker == worker);
    }

    fn find_cycle_index(&self, id: Option<&CycleId>) -> Option<usize> {
        self.cycles.iter().rposition(|cycle| id.is_none_or(|id| cycle.id == *id))
    }

    pub(super) fn get_cycle_cost(&self, number: u32) -> Option<Money> {
        sum_costs(
            iter_cycle_costs(&self.costs, number)
                .chain(iter_cycle_costs(&self.review_costs, number)),
        )
    }

    pub fn to_summary(&self) -> Summary {
        Summary {
            run: self.info().map(|info| info.run.clone()),
            tag: self.info().map(|info| info.tag.clone()),
            usage: self.usage,
            cost_cents: self.cost(),
            cycles: self.ended_cycles.clone(),
            last_actions: self.recent_actions.clone().into(),
            ..self.stop.clone().map(Summary::from_stop).unwrap_or_default()
        }
    }

    pub(super) fn apply(&mut self, Record { event, metadata }: &Record) {
        let (cycle_id, time) = (metadata.cycle_id.as_ref(), metadata.time);
        match event {
            Event::Unknown => return,
            Event::Activity(activity) => return self.apply_activity(activity),
            Event::RunStarted(info) => {
                (self.info, self.started_at) = (Some(info.clone()), Some(time))
            }
            Event::CycleStarted(info) => {
                self.waiting_workers.clone_from(&metadata.waiting_workers);
                self.start_cycle(cycle_id, info, time)
            }
            Event::WorkersWaiting { workers } => self.waiting_workers.clone_from(workers),
            Event::PhaseStarted { phase } => self.phase = Some((*phase, time)),
            Event::Waiting { cause, until } => {
                self.retry_wait = Some(RetryWait { cause: cause.clone(), until: *until })
            }
            Event::TurnSent { .. } => self.retry_wait = None,
            Event::TurnEnded(turn) => self.usage += turn.usage.unwrap_or_default(),
            Event::Cost(cost) => self.apply_cost(cost.clone()),
            Event::RunStopped(stop) => self.stop = Some(stop.clone()),
            _ => {}
        }
        self.last_event_at = Some(time);
        let index = self.find_cycle_index(cycle_id).filter(|index| self.cycles[*index].is_open());
        match (event, index) {
            (Event::CycleEnded(report), _) => self.apply_cycle_end(index, (**report).clone()),
            (_, Some(index)) => self.cycles[index].apply(event, time),
            (_, None) => {}
        }
    }

    fn apply_activity(&mut self, activity: &Activity) {
        if let Activity::ToolStarted { name, subject, .. } = activity {
            if self.recent_actions.len() == MAX_RECENT_ACTIONS {
                self.recent_actions.pop_front();
            }
            self.recent_actions.push_back(format!("{name} {subject}"));
        }
    }

    pub(super) fn apply_cost(&mut self, report: CostReport) {
        let CostReport { cycle, agent, session, is_review, total, earlier } = report;
        let costs = if is_review { &mut self.review_costs } else { &mut self.costs };
        costs.insert((cycle, agent, session), Money((total.0 - earlier.0).max(0.0)));
        let mut reports = self.cycles.iter_mut().map(|state| &mut state.report);
        if let Some(CycleReport { review: Some(review), .. }) =
            reports.rfind(|report| report.number == cycle)
        {
            review.cost_cents = sum_costs(iter_cycle_costs(&self.review_costs, cycle));
        }
    }

    fn start_cycle(&mut self, id: Option<&CycleId>, info: &CycleInfo, started_at: Timestamp) {
        let id = id.cloned().unwrap_or_else(|| CycleId {
            run_id: self.info().map(|run| run.run.clone()).unwrap_or_default(),
            number: info.number,
        });
        self.recent_actions.clear();
        self.cycles.retain(|cycle| cycle.is_open() && cycle.id != id);
        self.cycles.push(CycleState {
            id,
            info: info.clone(),
            report: info.to_report(info.number, Outcome::Unverified),
            has_ended: false,
            phase: None,
            details: CycleDetails::default(),
            started_at,
            initial_model: info.model.clone(),
            progress_before_turn: info.progress.clone(),
        });
    }

    /// `index` is `None` if the cycle's other events were not applied.
    pub(super) fn apply_cycle_end(&mut self, index: Option<usize>, report: CycleReport) {
        let mut details = match index.map(|index| &mut self.cycles[index]) {
            Some(cycle) => {
                (cycle.report, cycle.has_ended) = (report.clone(), true);
                cycle.details.clone()
            }
            None => {
                self.usage += report.usage;
                CycleDetails::default()
            }
        };
        match report.outcome {
            Outcome::NotStarted => return,
            Outcome::Unverified | Outcome::Failed => {}
            // The summary would attribute these actions to an earlier task that failed.
            _ => self.recent_actions.clear(),
        }
        if report.outcome.is_done() {
            details.check = if report.checked { CheckResult::Passed } else { CheckResult::NotRun };
        }
        self.ended_cycles.push(report);
        self.ended_details.push(details);
    }
}

impl CycleState {
    pub fn is_open(&self) -> bool {
        self.report.outcome == Outcome::Unverified
    }

    fn apply(&mut self, event: &Event, time: Timestamp) {
        let (progress, report) = (&mut self.info.progress, &mut self.report);
        if !self.has_ended {
            report.seconds = time.duration_since(self.started_at).as_secs_f64().max(0.0);
        }
        match event {
            Event::PhaseStarted { phase } => self.phase = Some(*phase),
            Event::AgentStarted { agent, model } => {
                if progress.agent.replace(agent.clone()).as_ref() != Some(agent) {
                    (progress.cost, progress.has_initial_prompt) = (Money::default(), false);
                }
                (report.agent, report.model) = (Some(agent.clone()), model.clone());
                self.info.model = model.clone();
            }
            Event::Cost(cost)
                if !cost.is_review
                    && cost.cycle == report.number
                    && progress.agent.as_ref() == Some(&cost.agent) =>
            {
                progress.cost = cost.total
            }
            Event::TurnSent { purpose, .. } => {
                self.progress_before_turn = progress.clone();
                match purpose {
                    Purpose::Implement => progress.stage = CycleStage::Implementing,
                    Purpose::Update => progress.stage = CycleStage::Updating,
                    Purpose::Escalation => {
                        self.details.escalated_from = Some(self.initial_model.clone())
                    }
                    _ => {}
                }
            }
            Event::ReviewerStarted { model, .. } => {
                let review = report.review.get_or_insert_default();
                (review.model, review.verdict) = (Some(model.clone()), Verdict::default());
            }
            Event::ReviewEnded(stored) => {
                report.review.get_or_insert_default().verdict = stored.verdict.clone();
                progress.verdicts.push(stored.clone());
            }
            Event::TurnStarted { .. } if self.phase != Some(Phase::Review) => {
                progress.has_initial_prompt = true
            }
            Event::TurnEnded(turn) if turn.purpose == Purpose::Review => {
                let review = report.review.get_or_insert_default();
                review.seconds += turn.seconds;
                review.usage += turn.usage.unwrap_or_default();
                report.usage += turn.usage.unwrap_or_default();
            }
            Event::TurnEnded(turn) => {
                report.usage += turn.usage.unwrap_or_default();
                if turn.undelivered {
                    *progress = self.progress_before_turn.clone();
                } else if turn.error.is_none() {
                    progress.has_initial_prompt = true;
                    match turn.purpose {
                        Purpose::Implement => progress.stage = CycleStage::Implemented,
                        Purpose::Update => progress.stage = CycleStage::Updated,
                        Purpose::Correction | Purpose::Escalation => report.corrections += 1,
                        _ => {}
                    }
                }
            }
            Event::CheckEnded(check) if check.purpose == CheckPurpose::Delivered => {
                if check.failure.is_some() {
                    self.details.check = CheckResult::Failed;
                } else if check.index == 0 {
                    self.details.check = CheckResult::Passed;
                }
            }
            _ => {}
        }
    }
}

fn iter_cycle_costs(costs: &SessionCosts, number: u32) -> impl Iterator<Item = Money> {
    let costs = costs.range((number, AgentId(String::new()), 0)..);
    costs.take_while(move |((cycle, ..), _)| *cycle == number).map(|(_, cost)| *cost)
}

/// Returns `None` if `costs` is empty, since an unreported cost is not zero.
pub(super) fn sum_costs(costs: impl IntoIterator<Item = Money>) -> Option<Money> {
    costs.into_iter().reduce(|sum, cost| Money(sum.0 + cost.0))
}
