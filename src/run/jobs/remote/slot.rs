//! The thread that keeps one remote worker running, and gives it jobs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::launch::LaunchPlan;
use super::protocol::{CoordinatorMessage, WorkerMessage};
use super::relay::{CycleRelay, WorkerIdentity};
use super::worker_process::{POLL_INTERVAL, StartupProgress, WorkerError, WorkerProcess};
use crate::config::RemoteWorker;
use crate::events::EventSink;
use crate::process::Interrupt;
use crate::run::jobs::worker::{SlotState, WorkerEnvironment, WorkerReport};

/// An SSH server drops connections if too many authenticate at once.
const LAUNCH_INTERVAL: Duration = Duration::from_millis(50);
/// The launches of a worker that has never started, whose configuration is probably wrong.
const MAX_FIRST_LAUNCHES: u32 = 2;
const FIRST_RELAUNCH_DELAY: Duration = Duration::from_secs(1);
/// The time for a worker to report the cost of its last session.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Slot<'a> {
    pub environment: WorkerEnvironment<'a>,
    pub plan: &'a LaunchPlan<'a>,
    pub worker: &'a RemoteWorker,
    /// Unique among the workers of a run.
    pub index: u32,
    /// The worker's name, and the slot's number within it.
    pub label: String,
    /// Raised when no further job will be dispatched.
    pub shutdown: &'a Interrupt,
}

#[derive(Default)]
struct LaunchHistory {
    start_count: u32,
    /// Since the last finished job.
    failure_count: u32,
}

impl Slot<'_> {
    /// Launches the worker again each time that it is lost, with the backoff of the retry settings.
    pub fn run_until_shutdown(self) {
        let (settings, mut history) = (&self.plan.checkout.settings, LaunchHistory::default());
        let mut delay = LAUNCH_INTERVAL * (self.index - 1);
        let error = loop {
            if self.shutdown.sleep(delay).is_err() {
                return;
            }
            let Err(error) = self.launch_and_serve(&mut history) else { return };
            let (max_launches, backoff) = match history.start_count {
                0 => (MAX_FIRST_LAUNCHES, FIRST_RELAUNCH_DELAY),
                _ => (
                    settings.retry_max_attempts.get(),
                    settings.retry_backoff_seconds.get_delay(history.failure_count),
                ),
            };
            history.failure_count += 1;
            match error {
                _ if self.shutdown.check().is_err() => return,
                WorkerError::Lost(cause) if history.failure_count < max_launches => {
                    delay = backoff;
                    self.report_state(SlotState::Waiting);
                    let (label, delay) = (&self.label, crate::text::format_duration(delay));
                    let message = format!("worker {label} is launched again in {delay}: {cause}");
                    let _ = self.environment.context.journal.warn(message);
                }
                error => break error.into_error(),
            }
        };
        self.report_state(SlotState::Failed(
            error.context(format!("worker {} failed", self.label)),
        ));
    }

    fn report_state(&self, state: SlotState) {
        self.environment.send_report(WorkerReport::Slot { label: self.label.clone(), state });
    }

    fn launch_and_serve(&self, history: &mut LaunchHistory) -> Result<(), WorkerError> {
        let mut process = WorkerProcess::spawn_launcher(self.plan, self.worker, &self.label)?;
        let on_progress = &mut |progress| _ = self.report_progress(progress);
        process.complete_startup(
            self.plan,
            (self.worker, self.index),
            self.shutdown,
            on_progress,
        )?;
        history.start_count += 1;
        let identity = WorkerIdentity {
            label: &self.label,
            session_offset: WorkerIdentity::allocate_offset(),
        };
        self.environment.context.journal.note(format!("worker {} is ready", self.label))?;
        loop {
            // Without a buffer, the dispatcher gets its job back if this worker is lost meanwhile.
            let (sender, jobs) = mpsc::sync_channel(0);
            self.report_state(SlotState::Idle(sender));
            let (worktree_index, job) = loop {
                match jobs.recv_timeout(POLL_INTERVAL) {
                    Ok(job) => break job,
                    Err(RecvTimeoutError::Timeout) if self.shutdown.check().is_ok() => {
                        self.forward_idle_event(&mut process, &identity, Duration::ZERO)?
                    }
                    Err(_) => {
                        self.shut_down_worker(&mut process, &identity);
                        return Ok(());
                    }
                }
            };
            CycleRelay::run_job(&self.environment, &mut process, &identity, worktree_index, job)?;
            history.failure_count = 0;
        }
    }

    fn report_progress(&self, progress: StartupProgress) -> Result<()> {
        let (events, label) = (&self.environment.context.journal, &self.label);
        match progress {
            StartupProgress::Passed(..) => Ok(()),
            StartupProgress::Waiting(stderr) => {
                events.note(format!("worker {label} is waiting for its launcher{stderr}"))
            }
            StartupProgress::Banner(text) => {
                events.warn(format!("the launcher of worker {label} printed to stdout: {text}"))
            }
        }
    }

    fn forward_idle_event(
        &self,
        process: &mut WorkerProcess,
        identity: &WorkerIdentity,
        timeout: Duration,
    ) -> Result<(), WorkerError> {
        match process.receive_message(timeout)? {
            Some(WorkerMessage::Event { cycle_id, event, .. }) => {
                identity.emit_run_event(self.environment.context, cycle_id, event)
            }
            Some(_) => Err(WorkerError::from_protocol_error("it sent a message without a job")),
            None => Ok(()),
        }
    }

    /// The connection's end is the expected result.
    fn shut_down_worker(&self, process: &mut WorkerProcess, identity: &WorkerIdentity) {
        let start = Instant::now();
        let mut result = process.send_message(&CoordinatorMessage::Shutdown, &[]);
        while result.is_ok() && start.elapsed() < SHUTDOWN_TIMEOUT {
            result = self.forward_idle_event(process, identity, POLL_INTERVAL);
        }
    }
}
