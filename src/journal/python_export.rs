//! Writes the Python tool's `cycle_log` and `export_transcript_dir` formats.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::jsonl::JsonlWriter;
use super::paths::{get_runs_directory, get_transcript_path};
use super::record::Record;
use super::state::RunState;
use super::writer::Reporter;
use crate::config::{CycleLimit, Project};
use crate::events::{CycleInfo, CycleReport, Event, Outcome, Purpose, StopReason, TurnReport};
use crate::files;
use crate::handover::HandoverSnapshot;

pub struct PythonExports {
    project: Project,
    log: Option<JsonlWriter>,
    run_directory: PathBuf,
    total_cycles: CycleLimit,
    /// The number of the cycle that the current event belongs to.
    cycle_number: u32,
    cycles: BTreeMap<u32, ExportedCycle>,
}

struct ExportedCycle {
    info: CycleInfo,
    started: Timestamp,
    implementation: Option<TurnReport>,
    update: Option<TurnReport>,
    after: HandoverSnapshot,
}

impl PythonExports {
    pub fn new(project: &Project) -> Result<Self> {
        let log = project.settings.cycle_log.clone().map(JsonlWriter::open).transpose()?;
        if let Some(directory) = &project.settings.export_transcript_dir {
            fs_err::create_dir_all(directory)?;
        }
        Ok(Self {
            project: project.clone(),
            log,
            run_directory: PathBuf::new(),
            total_cycles: CycleLimit(0),
            cycle_number: 0,
            cycles: BTreeMap::new(),
        })
    }

    fn log(&mut self, event: &str, fields: Value) -> Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        let mut line = Map::from_iter([
            ("event".into(), event.into()),
            ("timestamp".into(), format_python_time(Timestamp::now(), 'T').into()),
        ]);
        if let Some(cycle) = self.cycles.get(&self.cycle_number) {
            line.extend([
                ("cycle_number".into(), cycle.info.number.into()),
                ("total_cycles".into(), json!(self.total_cycles)),
            ]);
        }
        line.extend(fields.as_object().cloned().unwrap_or_default());
        line.sort_keys();
        log.append(&line)
    }

    fn log_snapshot(&mut self, label: &str, snapshot: &HandoverSnapshot) -> Result<()> {
        self.log(
            "handover_snapshot",
            json!({
                "label": label,
                "path": self.project.settings.current_handover.to_string_lossy(),
                "task_id": snapshot.task.as_ref().map(|id| id.to_json()),
                "content_hash": snapshot.sha256,
                "missing": snapshot.sha256.is_none(),
                "captured_at": format_python_time(Timestamp::now(), 'T'),
            }),
        )
    }

    fn log_cycle_start(&mut self, info: &CycleInfo) -> Result<()> {
        let started = Timestamp::now();
        self.cycles.insert(
            info.number,
            ExportedCycle {
                info: info.clone(),
                started,
                implementation: None,
                update: None,
                after: HandoverSnapshot::default(),
            },
        );
        self.log(
            "cycle_start",
            json!({
                "next_task_id": info.task.to_json(),
                "next_task_title": info.title,
                "handover_task_id": info.task.to_json(),
                "model_id": info.model.id,
                "queue_summary": format!("{} done, {} to do", info.done_count, info.remaining_count),
            }),
        )?;
        self.log_snapshot("before", &info.handover)
    }

    fn log_turn_end(&mut self, turn: &TurnReport) -> Result<()> {
        let (phase, slot) = match (turn.purpose, self.cycles.get_mut(&self.cycle_number)) {
            (Purpose::Implement, Some(cycle)) => ("implementation", &mut cycle.implementation),
            (Purpose::Update, Some(cycle)) => ("update", &mut cycle.update),
            _ => return Ok(()),
        };
        *slot = Some(turn.clone());
        let fields = json!({"phase": phase, "agent_id": turn.agent, "run_id": turn.backend_run_id, "status": format_turn_status(turn)});
        self.log(&format!("{phase}_complete"), fields)
    }

    fn log_cycle_end(&mut self, report: &CycleReport) -> Result<()> {
        let Some(cycle) = self.cycles.get(&self.cycle_number) else { return Ok(()) };
        let result = match report.outcome {
            Outcome::Done | Outcome::NoChange => "passed",
            Outcome::Blocked | Outcome::Cancelled => "blocked",
            _ => "failed",
        };
        let (before, after) = (&cycle.info.handover, &cycle.after);
        let [before_id, after_id] =
            [before, after].map(|snapshot| snapshot.task.as_ref().map(|id| id.to_json()));
        let [implementation, update] = [&cycle.implementation, &cycle.update].map(Option::as_ref);
        let [implementation_run, update_run] =
            [implementation, update].map(|turn| turn?.backend_run_id.clone());
        let changes: Vec<_> = report
            .changes
            .iter()
            .map(|change| format!("{} {}", change.kind, change.path))
            .collect();
        let verification = json!({
            "result": result,
            "before_task_id": before_id, "after_task_id": after_id,
            "before_hash": before.sha256, "after_hash": after.sha256,
        });
        let completion = json!({
            "next_task_id": report.task.to_json(), "next_task_title": report.title,
            "model_id": report.model.id, "agent_id": report.agent,
            "impl_run_id": implementation_run, "impl_status": implementation.map(format_turn_status),
            "update_run_id": update_run, "update_status": update.map(format_turn_status),
            "handover_before_task_id": before_id, "handover_after_task_id": after_id,
            "handover_before_hash": before.sha256, "handover_after_hash": after.sha256,
            "verification_result": result,
            "started_at": format_python_time(cycle.started, ' '), "completed_at": format_python_time(Timestamp::now(), ' '),
            "git_diff_summary": self.project.settings.git_summary.then(|| changes.join("\n")),
        });
        self.write_sidecar(report.number, json!({
            "agent_id": report.agent, "cycle": report.number, "model": report.model.id,
            "run_id": implementation_run, "status": result, "task_id": report.task.to_json(),
            "transcript": get_transcript_path(&self.run_directory, report.number).to_string_lossy(),
        }))?;
        if after.sha256.is_some() {
            self.log("verification", verification)?;
        }
        if result == "failed" { Ok(()) } else { self.log("cycle_complete", completion) }
    }

    /// Backs up an earlier run's file for the same `cycle` first.
    fn write_sidecar(&self, cycle: u32, contents: Value) -> Result<()> {
        let Some(directory) = &self.project.settings.export_transcript_dir else { return Ok(()) };
        let path = directory.join(format!("cycle-{cycle}.json"));
        files::create_backup(&self.project.root, &path)?;
        files::write_atomic(&path, &[&serde_json::to_string_pretty(&contents)?, "\n"])
    }
}

impl Reporter for PythonExports {
    fn report(&mut self, record: &Record, state: &RunState) -> Result<()> {
        let cycle = state.get_cycle(record.metadata.cycle_id.as_ref());
        self.cycle_number = cycle.map_or(0, |cycle| cycle.info.number);
        match &record.event {
            Event::RunStarted(info) => {
                (self.total_cycles, self.run_directory) = (
                    info.cycle_limit,
                    get_runs_directory(&self.project.root).join(info.run.as_str()),
                );
            }
            Event::Warning { message } => self.log("warning", json!({"message": message}))?,
            Event::CycleStarted(info) => {
                self.cycles.retain(|number, _| {
                    state.open_cycles().any(|cycle| cycle.info.number == *number)
                });
                self.log_cycle_start(info)?
            }
            Event::TurnEnded(turn) => self.log_turn_end(turn)?,
            Event::HandoverCompared { after, .. } => {
                self.cycles
                    .entry(self.cycle_number)
                    .and_modify(|cycle| cycle.after = after.clone());
                self.log_snapshot("after", after)?;
            }
            Event::CycleEnded(report) => self.log_cycle_end(report)?,
            Event::RunStopped(stop) if matches!(stop.reason, StopReason::Signal(_)) => {
                let turn = self
                    .cycles
                    .get(&self.cycle_number)
                    .and_then(|cycle| cycle.update.as_ref().or(cycle.implementation.as_ref()));
                let (agent, run) =
                    (turn.map(|turn| &turn.agent), turn.map(|turn| &turn.backend_run_id));
                self.log(
                    "interrupt",
                    json!({"phase": state.phase(), "agent_id": agent, "run_id": run}),
                )?;
            }
            Event::RunStopped(stop) if matches!(stop.reason.exit_code(), 1 | 2) => {
                self.log("error", json!({"message": stop.message}))?
            }
            _ => {}
        }
        Ok(())
    }
}

fn format_turn_status(turn: &TurnReport) -> &'static str {
    if turn.error.is_none() { "finished" } else { "error" }
}

fn format_python_time(time: Timestamp, separator: char) -> String {
    time.strftime(&format!("%Y-%m-%d{separator}%H:%M:%S%.6f+00:00")).to_string()
}
