//! Sends a worker's events, work and results to its coordinator.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};

use super::connection::MessageSender;
use super::protocol::{JobOutcome, WorkerMessage};
use super::worker_process::POLL_INTERVAL;
use crate::cycle::MergeRequest;
use crate::events::{Activity, CycleReport, CycleStage, Event};
use crate::git::CommitId;
use crate::journal::{Record, Reporter, RunState};
use crate::limits;
use crate::process::Interrupt;
use crate::run::jobs::worker::JobResult;
use crate::secrets::{self, StreamRedactor};
use crate::workspace::{CommitRange, Worktree};

pub struct Uplink {
    pub sender: Arc<MessageSender<WorkerMessage>>,
    pub worktree: Worktree,
    pub tag: String,
    pub interrupt: Interrupt,
    /// Whether the coordinator raised `interrupt`.
    pub is_interrupt_requested: AtomicBool,
    /// Sent with the job's result, so that the coordinator gets both or neither.
    pub ended_report: Mutex<Option<CycleReport>>,
}

impl Uplink {
    /// Whether the engine has signaled this worker, as `scancel` does. The failures that follow are
    /// not the task's, so nothing more is sent, and the coordinator continues the cycle elsewhere.
    pub fn is_terminating(&self) -> bool {
        self.interrupt.check().is_err() && !self.is_interrupt_requested.load(Ordering::SeqCst)
    }

    /// Also sends the commits of `range`. The coordinator cannot redact this machine's secrets.
    fn send_message(&self, message: &WorkerMessage, range: Option<&CommitRange>) -> Result<()> {
        if self.is_terminating() {
            return Ok(());
        }
        let create_pack = |CommitRange { base, commit }: &CommitRange| {
            self.worktree.git.create_pack(std::slice::from_ref(commit), std::slice::from_ref(base))
        };
        let pack = range.filter(|range| range.commit != range.base).map(create_pack).transpose()?;
        let json = secrets::redact(&serde_json::to_string(message)?).into_owned();
        let json = serde_json::value::RawValue::from_string(json)?;
        Ok(self.sender.send_serialized(&json, pack)?)
    }

    /// Bypasses the journal, which is locked while `EventForwarder` waits for an acknowledgement.
    pub fn send_warning(&self, message: String) -> Result<()> {
        let event = Event::Warning { message };
        self.send_message(&WorkerMessage::Event { cycle_id: None, event, attachment: None }, None)
    }

    fn send_work(&self, sources: CommitRange) -> Result<()> {
        let work = self.worktree.capture_work(&self.tag, Some(sources.clone()));
        self.send_message(&WorkerMessage::Work(work), Some(&sources))
    }

    pub fn send_merge_request(&self, request: MergeRequest) -> Result<()> {
        let sources =
            CommitRange { base: request.base.try_into()?, commit: request.commit.try_into()? };
        let work = self.worktree.capture_work(&self.tag, Some(sources.clone()));
        self.send_message(
            &WorkerMessage::Merge { work, report: Box::new(request.report) },
            Some(&sources),
        )
    }

    pub fn send_result(&self, JobResult { result, budget_error, .. }: JobResult) -> Result<()> {
        let Self { worktree, tag, .. } = self;
        let report = self.ended_report.lock().unwrap_or_else(PoisonError::into_inner).take();
        let is_open = report.is_some() && worktree.get_baseline(tag).exists();
        let sources = is_open.then(|| worktree.capture_sources(tag).ok()).flatten();
        let resolve =
            |revision: String| CommitId::try_from(worktree.git.run(&["rev-parse", &revision])?);
        let saved_work = match report.as_ref().and_then(|report| report.branch.as_ref()) {
            Some(branch) => Some(CommitRange {
                base: resolve(format!("refs/heads/{branch}^"))?,
                commit: resolve(format!("refs/heads/{branch}"))?,
            }),
            None => None,
        };
        let outcome = JobOutcome {
            result: result.map_err(Into::into),
            report,
            work: worktree.capture_work(tag, sources.clone()),
            branch_commit: saved_work.as_ref().map(|range| range.commit.clone()),
            budget_error: budget_error.map(Into::into),
        };
        self.send_message(
            &WorkerMessage::Finished(Box::new(outcome)),
            sources.or(saved_work).as_ref(),
        )
    }
}

/// Forwards the worker's journal. The work is sent before each event that depends on it.
pub struct EventForwarder {
    pub uplink: Arc<Uplink>,
    pub redactor: StreamRedactor,
    /// Receives a value for each `CoordinatorMessage::TurnRecorded`.
    pub acknowledgements: Receiver<()>,
}

impl EventForwarder {
    /// Delays a turn until the coordinator has stored the earlier ones. Otherwise a worker that
    /// cannot reach it would run further turns, which are paid for and then lost.
    fn wait_for_acknowledgement(&self) -> Result<()> {
        loop {
            match self.acknowledgements.recv_timeout(POLL_INTERVAL) {
                Ok(()) => return Ok(()),
                Err(RecvTimeoutError::Timeout) if !self.uplink.is_terminating() => {}
                Err(_) => bail!("the coordinator did not acknowledge the turn"),
            }
        }
    }

    fn send_text(&self, text: String) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.uplink.send_message(&WorkerMessage::Activity(Activity::Text { text }), None)
    }
}

impl Reporter for EventForwarder {
    fn report(&mut self, Record { event, metadata }: &Record, _: &RunState) -> Result<()> {
        let (uplink, mut attachment) = (self.uplink.clone(), None);
        let Uplink { worktree, tag, .. } = &*uplink;
        match event {
            Event::Activity(Activity::Text { text }) => {
                let text = self.redactor.push(text);
                return self.send_text(text);
            }
            Event::Activity(activity) => {
                return uplink.send_message(&WorkerMessage::Activity(activity.clone()), None);
            }
            Event::RunStarted(_) => return Ok(()),
            Event::CycleEnded(report) => {
                *uplink.ended_report.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some(*report.clone());
                return Ok(());
            }
            Event::CycleStarted(info) if info.progress.stage == CycleStage::Selected => {
                uplink.send_work(worktree.capture_sources(tag)?)?
            }
            Event::TurnEnded(_) => {
                let text = self.redactor.finish();
                self.send_text(text)?;
                // The agent may have damaged the repository, which the cycle's gates report.
                match worktree.capture_sources(tag) {
                    Ok(sources) => uplink.send_work(sources)?,
                    Err(error) => tracing::warn!("the turn's work was not sent: {error:#}"),
                }
            }
            Event::TurnSent { prompt, .. } => attachment = Some(prompt.clone()),
            Event::CheckEnded(check) => attachment = read_log_end(worktree, &check.log).ok(),
            _ => {}
        }
        let starts_turn = matches!(event, Event::TurnSent { .. });
        let (cycle_id, event) = (metadata.cycle_id.clone(), event.clone());
        uplink.send_message(&WorkerMessage::Event { cycle_id, event, attachment }, None)?;
        if starts_turn { self.wait_for_acknowledgement() } else { Ok(()) }
    }
}

fn read_log_end(worktree: &Worktree, path: &str) -> Result<String> {
    let (mut file, mut bytes) = (File::open(worktree.project.root.join(path))?, Vec::new());
    let offset = file.metadata()?.len().saturating_sub(limits::MAX_WORKER_LOG_BYTES);
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
