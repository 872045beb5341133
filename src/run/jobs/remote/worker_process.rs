//! The coordinator's side of one worker process: its launcher, its startup and its messages.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};

use super::connection::{self, Incoming, MessageReceiver, MessageSender};
use super::frame::{ConnectionError, Greeting, Role};
use super::launch::LaunchPlan;
use super::protocol::{CoordinatorMessage, StartupStep, WorkerMessage};
use crate::agent::{StderrTail, drain_lines};
use crate::config::{self, RemoteWorker};
use crate::error::{UserError, make_user_error};
use crate::git::{CommitId, Git, PackOrigin};
use crate::process::{self, Child, Interrupt, Signal};
use crate::{files, limits, secrets, text};

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The time for a worker to exit at the end of its input, before its launcher is terminated.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A startup that takes longer is reported as waiting.
const MIN_REPORTED_WAIT: Duration = Duration::from_secs(5);
const MAX_KNOWN_COMMITS: usize = 20;

pub enum WorkerError {
    /// The launcher exited or went silent. Another launch may succeed.
    Lost(String),
    /// Another launch would fail in the same way.
    Unusable(UserError),
    /// Like `Unusable`, and the worker's work on its cycle must be discarded.
    InvalidResult(String),
    /// An error or a signal on the coordinator's machine.
    Local(anyhow::Error),
}

impl From<anyhow::Error> for WorkerError {
    fn from(error: anyhow::Error) -> Self {
        Self::Local(error)
    }
}

impl From<Signal> for WorkerError {
    fn from(signal: Signal) -> Self {
        Self::Local(signal.into())
    }
}

impl WorkerError {
    pub fn from_protocol_error(message: impl ToString) -> Self {
        let hint = "the launcher must pass stdin and stdout unchanged, and allocate no terminal";
        Self::Unusable(UserError { message: message.to_string(), hint: Some(hint.into()) })
    }

    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Lost(message) => make_user_error(
                message,
                "run the launcher by hand with `cyclopsctl --version`; `program` sets its path there",
            ),
            Self::Unusable(error) => error.into(),
            Self::InvalidResult(message) => anyhow!("its result is invalid: {message}"),
            Self::Local(error) => error,
        }
    }
}

pub enum StartupProgress {
    Passed(StartupStep, String),
    /// The launcher has not started the worker yet. Has the end of its stderr.
    Waiting(String),
    Banner(String),
}

pub struct WorkerProcess<'a> {
    /// `None` once the worker's input is closed.
    sender: Option<MessageSender<CoordinatorMessage>>,
    receiver: MessageReceiver<WorkerMessage>,
    launcher: Child,
    stderr: StderrTail,
    /// Disconnected at the end of stderr.
    stderr_end: Receiver<()>,
    git: &'a Git,
    /// Commits that the worker has, newest last.
    known_commits: Vec<CommitId>,
    /// The step that is running, or that has failed.
    step: StartupStep,
}

impl<'a> WorkerProcess<'a> {
    /// The launcher's stderr is appended to a file that is named after `label`.
    pub fn spawn_launcher(
        plan: &LaunchPlan<'a>,
        worker: &RemoteWorker,
        label: &str,
    ) -> anyhow::Result<Self> {
        let mut command = process::build_launcher_command(&worker.command[0])?;
        command.args(&worker.command[1..]).current_dir(&plan.checkout.root);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // An engine copies the launcher's environment into its job record.
        config::remove_agent_keys(&mut command, &plan.checkout.settings)?;
        let mut launcher = Child::spawn(command)?;
        let child = &mut launcher.0;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.context("the launcher has no pipes")?;
        let log_path = plan.log_directory.join(format!("worker-{}.log", text::make_slug(label)));
        let (sender, receiver) =
            connection::open_connection(stdout, stdin, Role::Coordinator, Duration::MAX);
        let (stderr, stderr_end) = record_stderr(stderr, log_path);
        Ok(Self {
            sender: Some(sender),
            receiver,
            launcher,
            stderr,
            stderr_end,
            git: plan.git,
            known_commits: Vec::new(),
            step: StartupStep::Launcher,
        })
    }

    /// Returns once the worker has passed every step.
    pub fn complete_startup(
        &mut self,
        plan: &LaunchPlan,
        (worker, slot_index): (&RemoteWorker, u32),
        interrupt: &Interrupt,
        on_progress: &mut dyn FnMut(StartupProgress),
    ) -> Result<(), WorkerError> {
        let run_spec = Box::new(plan.build_run_spec()?);
        let greeting = self.wait_for_greeting(worker, interrupt, on_progress)?;
        self.receiver.liveness.set_timeout(worker.heartbeat_timeout);
        let command = shlex::try_join(worker.command.iter().map(String::as_str));
        on_progress(StartupProgress::Passed(self.step, command.unwrap_or_default()));

        self.step = StartupStep::Version;
        let (version, expected) = (greeting.format_version(), Greeting::new(Role::Worker));
        if greeting != expected {
            return Err(WorkerError::Unusable(UserError {
                message: format!("it runs {version}, expected {}", expected.format_version()),
                hint: Some("install the same version on both machines".into()),
            }));
        }
        on_progress(StartupProgress::Passed(self.step, version));

        self.step = StartupStep::Git;
        let open = CoordinatorMessage::Open(plan.build_repository_spec(worker, slot_index)?);
        self.send_message(&open, &[])?;
        let mut prepare = Some(CoordinatorMessage::Prepare(run_spec));
        loop {
            interrupt.check()?;
            match self.receive_message(POLL_INTERVAL)? {
                None => {}
                Some(WorkerMessage::Opened { commits }) if let Some(prepare) = prepare.take() => {
                    self.known_commits = self.git.filter_existing_commits(&commits)?;
                    self.send_message(&prepare, std::slice::from_ref(&plan.base))?;
                }
                Some(WorkerMessage::StepPassed { step, detail }) => {
                    on_progress(StartupProgress::Passed(step, detail));
                    if step == StartupStep::Checks {
                        return Ok(());
                    }
                }
                Some(WorkerMessage::StepFailed { step, error }) => {
                    self.step = step;
                    return Err(WorkerError::Unusable(error));
                }
                Some(_) => {
                    return Err(WorkerError::from_protocol_error("it sent a message out of order"));
                }
            }
        }
    }

    fn wait_for_greeting(
        &mut self,
        worker: &RemoteWorker,
        interrupt: &Interrupt,
        on_progress: &mut dyn FnMut(StartupProgress),
    ) -> Result<Greeting, WorkerError> {
        let (start, mut has_reported_wait) = (Instant::now(), false);
        while start.elapsed() < worker.start_timeout {
            interrupt.check()?;
            let incoming = self.receiver.receive_next(POLL_INTERVAL);
            if let Some(Incoming::Greeting { greeting, banner }) =
                incoming.map_err(|error| self.convert_error(error))?
            {
                if !banner.is_empty() {
                    on_progress(StartupProgress::Banner(banner));
                }
                return Ok(greeting);
            }
            if start.elapsed() > MIN_REPORTED_WAIT
                && !std::mem::replace(&mut has_reported_wait, true)
            {
                on_progress(StartupProgress::Waiting(self.stderr.format_suffix()));
            }
        }
        let timeout = text::format_duration(worker.start_timeout);
        Err(WorkerError::Lost(format!(
            "it did not start within its start_timeout of {timeout}{}",
            self.stderr.format_suffix()
        )))
    }

    /// Also sends the objects of `commits` that the worker lacks.
    pub fn send_message(
        &mut self,
        message: &CoordinatorMessage,
        commits: &[CommitId],
    ) -> Result<(), WorkerError> {
        let has_all = commits.iter().all(|commit| self.known_commits.contains(commit));
        let pack = (!has_all).then(|| self.git.create_pack(commits, &self.known_commits));
        let sender = self.sender.as_ref().context("the worker's input is closed")?;
        let result = sender.send_message(message, pack.transpose()?);
        self.known_commits.extend_from_slice(commits);
        self.known_commits.drain(..self.known_commits.len().saturating_sub(MAX_KNOWN_COMMITS));
        match result {
            // The next call of `receive_message` reports it, after any message that explains it.
            Ok(()) | Err(ConnectionError::Closed) => Ok(()),
            Err(error) => Err(self.convert_error(error)),
        }
    }

    /// Also imports the message's commits. Returns `None` if nothing arrives within `timeout`.
    pub fn receive_message(
        &mut self,
        timeout: Duration,
    ) -> Result<Option<WorkerMessage>, WorkerError> {
        let incoming = self.receiver.receive_next(timeout);
        let Some(Incoming::Message { message, pack }) =
            incoming.map_err(|error| self.convert_error(error))?
        else {
            return Ok(None);
        };
        let imported =
            pack.map_or(Ok(()), |pack| self.git.import_pack(pack, PackOrigin::Untrusted));
        imported.map_err(|error| WorkerError::from_protocol_error(format!("{error:#}")))?;
        Ok(Some(message))
    }

    fn convert_error(&mut self, error: ConnectionError) -> WorkerError {
        let cause = match error {
            ConnectionError::Protocol(_) => return WorkerError::from_protocol_error(error),
            ConnectionError::Closed if let Some(code) = self.close_input() => {
                format!("the launcher exited with code {code}")
            }
            error => error.to_string(),
        };
        WorkerError::Lost(cause + &self.stderr.format_suffix())
    }

    /// Returns the launcher's exit code, if it exits in time.
    fn close_input(&mut self) -> Option<i32> {
        self.sender.take()?;
        let code = self.launcher.wait(Instant::now() + EXIT_TIMEOUT, &Interrupt::default());
        let code = code.ok().flatten()?;
        let _ = self.stderr_end.recv_timeout(EXIT_TIMEOUT);
        Some(code)
    }
}

impl Drop for WorkerProcess<'_> {
    fn drop(&mut self) {
        // A launcher that has started no worker ignores the end of its input.
        if self.step != StartupStep::Launcher {
            self.close_input();
        }
    }
}

fn record_stderr(stderr: ChildStderr, log_path: PathBuf) -> (StderrTail, Receiver<()>) {
    let (tail, (end_sender, end)) = (StderrTail::default(), mpsc::channel());
    let thread_tail = tail.clone();
    thread::spawn(move || {
        let mut log = None;
        drain_lines(stderr, |line| {
            thread_tail.push_line(line);
            let _ = append_log_line(&mut log, &log_path, line);
        });
        drop(end_sender);
    });
    (tail, end)
}

fn append_log_line(log: &mut Option<File>, path: &Path, line: &str) -> anyhow::Result<()> {
    let file = match log {
        Some(file) => file,
        None => log.insert(files::open_for_append(path)?),
    };
    if file.metadata()?.len() < limits::MAX_WORKER_LOG_BYTES {
        writeln!(file, "{}", secrets::redact(line))?;
    }
    Ok(())
}

/// Starts one slot of `worker`, and passes the result of each step to `on_step`.
pub fn diagnose_worker(
    plan: &LaunchPlan,
    worker: &RemoteWorker,
    interrupt: &Interrupt,
    on_step: &mut dyn FnMut(StartupStep, anyhow::Result<String>),
) -> anyhow::Result<()> {
    let mut process = WorkerProcess::spawn_launcher(plan, worker, &worker.name)?;
    let mut on_progress = |progress| match progress {
        StartupProgress::Passed(step, detail) => on_step(step, Ok(detail)),
        StartupProgress::Waiting(stderr) => {
            tracing::warn!("waiting for the launcher of worker {}{stderr}", worker.name)
        }
        StartupProgress::Banner(_) => {}
    };
    match process.complete_startup(plan, (worker, 1), interrupt, &mut on_progress) {
        Err(WorkerError::Local(error)) => return Err(error),
        Err(error) => on_step(process.step, Err(error.into_error())),
        Ok(()) => {}
    }
    Ok(())
}
