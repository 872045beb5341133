//! Formats each event as one plain line.

use std::collections::HashMap;

use jiff::Timestamp;

use super::format::{format_seconds, format_time, truncate_redacted};
use super::{Line, TextStyle, summary};
use crate::config::CycleLimit;
use crate::events::{CheckPurpose, CheckReport, Event, Phase, Purpose, QueueCall};
use crate::handover::HandoverSnapshot;
use crate::verdict::Decision;

#[derive(Default)]
pub struct EventFormatter {
    cycle_count: u32,
    cycle: Option<u32>,
    /// The purpose of each cycle's running turn.
    turn_purposes: HashMap<Option<u32>, Purpose>,
}

impl EventFormatter {
    pub fn with_cycle_count(cycle_count: u32) -> Self {
        Self { cycle_count, ..Self::default() }
    }

    /// Sets the cycle of the following lines. 0 is no cycle.
    pub fn select_cycle(&mut self, number: u32) {
        self.cycle = (number > 0).then_some(number);
    }

    /// Prefixes `text` with `time` and the cycle number.
    pub fn format_line(&self, time: Timestamp, style: TextStyle, text: &str) -> Line {
        let cycle = self.cycle.map(|cycle| format!("[{cycle}/{}] ", CycleLimit(self.cycle_count)));
        Line::from_styled(
            TextStyle::Dim,
            format!("{} {}", format_time(time), cycle.unwrap_or_default()),
        )
        .with_styled(style, text.replace(['\n', '\r'], " "))
    }

    pub fn format_event(&mut self, event: &Event) -> Option<(TextStyle, String)> {
        Some(match event {
            Event::RunStarted(run) => {
                self.cycle_count = run.cycle_limit.0;
                let check = run
                    .check
                    .as_ref()
                    .map_or("no check is set, so cycles are unchecked".into(), |check| {
                        format!("check: {check}")
                    });
                (TextStyle::Plain, format!("run {} on tag {}; {check}", run.run, run.tag))
            }
            Event::Note { message } => (TextStyle::Plain, message.clone()),
            Event::CycleStarted(cycle) => {
                let score = cycle.score.map_or("no score".into(), |score| format!("score {score}"));
                let resumed = if cycle.progress.agent.is_some() {
                    format!(", resumed at: {}", cycle.progress.stage)
                } else {
                    String::new()
                };
                (
                    TextStyle::Bold,
                    format!(
                        "task {}: {} ({score}, {}{resumed})",
                        cycle.task,
                        truncate_redacted(&cycle.title),
                        cycle.model
                    ),
                )
            }
            Event::PhaseStarted { phase: Phase::Preflight } => {
                (TextStyle::Plain, "running the check before the first cycle".into())
            }
            Event::TurnSent { purpose, .. } => {
                self.turn_purposes.insert(self.cycle, *purpose);
                return None;
            }
            Event::TurnStarted { agent, run } => {
                let purpose = self.turn_purposes.remove(&self.cycle)?;
                (TextStyle::Plain, format!("{purpose}: agent {agent}, run {run}"))
            }
            Event::TurnEnded(turn) => match &turn.error {
                None => {
                    let tokens = turn
                        .usage
                        .map(|usage| format!(", {} tokens", usage.total))
                        .unwrap_or_default();
                    (
                        TextStyle::Plain,
                        format!(
                            "{}: finished in {}{tokens}",
                            turn.purpose,
                            format_seconds(turn.seconds)
                        ),
                    )
                }
                Some(error) => (
                    TextStyle::Warning,
                    format!(
                        "{}: stopped after {}: {error}",
                        turn.purpose,
                        format_seconds(turn.seconds)
                    ),
                ),
            },
            Event::Waiting { cause, until } => {
                (TextStyle::Warning, format!("retrying at {}, after: {cause}", format_time(*until)))
            }
            Event::CheckEnded(check) => format_check(check),
            Event::ReviewEnded(stored) if stored.verdict.decision == Decision::Approve => {
                (TextStyle::Success, "review: approved".into())
            }
            Event::HandoverCompared { before, after } => (
                TextStyle::Plain,
                format!("handover: {} -> {}", format_snapshot(before), format_snapshot(after)),
            ),
            Event::ViolationsFound { faults } => {
                (TextStyle::Error, format!("not accepted: {}", faults.join("; ")))
            }
            Event::QueueCalled(QueueCall::SetStatus { by, change }) => {
                (TextStyle::Plain, format!("{by} set task {} to {}", change.task, change.status))
            }
            Event::QueueCalled(QueueCall::NoChange { by, reason }) => {
                (TextStyle::Warning, format!("{by} declared that no change is needed: {reason}"))
            }
            Event::CycleEnded(report) => (
                summary::get_outcome_style(report),
                format!("task {}: {}", report.task, summary::format_result(report)),
            ),
            _ => return None,
        })
    }
}

fn format_check(check: &CheckReport) -> (TextStyle, String) {
    let (style, result) = match &check.failure {
        None => (TextStyle::Success, format!("passed in {}", format_seconds(check.seconds))),
        Some(failure) => (TextStyle::Warning, failure.clone()),
    };
    let line = format!("{} {result}", check.format_subject());
    match check.purpose {
        CheckPurpose::Delivered | CheckPurpose::Unknown => (style, line),
        CheckPurpose::Retried => (style, format!("{line}; retrying")),
        CheckPurpose::CycleStart => (TextStyle::Plain, format!("before the task: {line}")),
        CheckPurpose::Base => (style, format!("without the task: {line}")),
        CheckPurpose::EarlierTests => (style, format!("with the earlier tests: {line}")),
        CheckPurpose::EarlierCode => {
            (TextStyle::Plain, format!("new tests on the earlier code: {line}"))
        }
    }
}

fn format_snapshot(snapshot: &HandoverSnapshot) -> String {
    let task = snapshot.task.as_ref().map_or("no marker".into(), |task| format!("task {task}"));
    format!(
        "{task} ({})",
        snapshot.sha256.as_ref().and_then(|hash| hash.get(..8)).unwrap_or("no file")
    )
}
