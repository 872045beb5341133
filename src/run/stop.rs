//! Derives a run's exit status and the next command from how it ended.

use crate::agent::conversation::TurnError;
use crate::command_hints::{CommandHints, RunEnd};
use crate::config::CycleLimit;
use crate::cycle::CycleError;
use crate::error::UserError;
use crate::events::{CycleReport, Outcome, Stop, StopReason};
use crate::journal::RunState;
use crate::text;

/// `environment_reason` is the reason to give for a `CycleError::Environment`.
pub fn convert_to_stop(error: CycleError, environment_reason: StopReason) -> Stop {
    let (reason, next_command) = match &error {
        CycleError::Environment(error) => {
            let UserError { message, hint } = UserError::from_chain(error);
            return Stop { reason: environment_reason, message, next_command: hint };
        }
        CycleError::Backend(TurnError::Startup { hint, .. }) => {
            (StopReason::CouldNotStart, Some(hint.clone()))
        }
        CycleError::Backend(_) => (StopReason::RunFailed, None),
        CycleError::Task(_) => (StopReason::CycleFailed, None),
        CycleError::MergeDeferred { .. } | CycleError::Cancelled => (StopReason::TaskBlocked, None),
        CycleError::Budget(_) => (StopReason::BudgetExhausted, None),
        CycleError::Interrupted(signal) => (StopReason::Signal(*signal), None),
    };
    Stop { reason, message: error.to_string(), next_command }
}

pub fn describe_requeued_task(state: &RunState) -> Stop {
    let cycle = state.ended_cycles().iter().rfind(|cycle| cycle.outcome == Outcome::Requeued);
    StopReason::RunFailed
        .with_message(cycle.and_then(|cycle| cycle.reason.as_deref()).unwrap_or_default())
}

/// `finalize_stop` changes the reason to `CycleFailed` if any task failed.
pub fn describe_failure_limit(failure_count: u32) -> Stop {
    let tasks = text::format_count(failure_count as usize, "consecutive task");
    StopReason::TaskBlocked
        .with_message(format!("{tasks} ended as failed or blocked (--max-consecutive-failures)"))
}

pub fn finalize_stop(
    stop: Stop,
    state: &RunState,
    requested_count: u32,
    hints: &CommandHints,
) -> Stop {
    let (mut stop, cycles) = (apply_task_outcomes(stop, state), state.ended_cycles());
    let is_closed = |cycle: &&CycleReport| {
        cycle.number > 0 && !matches!(cycle.outcome, Outcome::Unverified | Outcome::Requeued)
    };
    let cycle_count = match CycleLimit(requested_count)
        .subtract_used(cycles.iter().filter(is_closed).count() as u32)
        .0
    {
        0 => requested_count.max(1),
        remaining_count => remaining_count,
    };
    let has_open_cycle = state.get_latest_open_cycle().is_some();
    let unfinished =
        cycles.iter().rfind(|cycle| matches!(cycle.outcome, Outcome::Failed | Outcome::Blocked));
    let end = match unfinished {
        _ if has_open_cycle => RunEnd::OpenCycle,
        _ if state.count_outcome(Outcome::Requeued) > 0 => RunEnd::Stopped(stop.reason),
        Some(cycle) => RunEnd::UnfinishedTask(&cycle.task),
        None => RunEnd::Stopped(stop.reason),
    };
    stop.next_command = match (stop.next_command, hints.suggest_after_run(end, cycle_count)) {
        (Some(hint), Some(command)) if has_open_cycle => Some(format!("{hint}; then: {command}")),
        (hint, command) => hint.or(command),
    };
    stop
}

/// A run with failed or blocked tasks does not exit 0, even if it completed its cycles.
fn apply_task_outcomes(stop: Stop, state: &RunState) -> Stop {
    let count = |outcome| state.count_outcome(outcome);
    let (format_tasks, message) = (|count| text::format_count(count, "task"), &stop.message);
    match (count(Outcome::Failed), count(Outcome::Blocked), stop.reason.exit_code()) {
        (failed @ 1.., _, 0 | 3) => StopReason::CycleFailed
            .with_message(format!("{} failed; {message}", format_tasks(failed))),
        (_, blocked @ 1.., 0) => StopReason::TaskBlocked
            .with_message(format!("{message}, with {} blocked", format_tasks(blocked))),
        _ => stop,
    }
}
