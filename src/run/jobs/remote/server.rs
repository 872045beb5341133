//! `cyclopsctl worker`: runs the coordinator's jobs, with the protocol on stdin and stdout.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, bail, ensure};

use super::connection::{self, Incoming, Liveness, MessageReceiver, MessageSender};
use super::frame::{Greeting, Role};
use super::protocol::{
    CoordinatorMessage, JobSpec, MergeAnswer, Note, RunSpec, StartupStep, WorkerMessage,
};
use super::repository::{WorkerRepository, write_workflow_files};
use super::uplink::{EventForwarder, Uplink};
use super::worker_process::POLL_INTERVAL;
use crate::agent::conversation::AgentPolicy;
use crate::agent::{AgentEnvironment, Connector};
use crate::checks::CheckExecutor;
use crate::config::{EnvFile, Project};
use crate::cycle::{MergeResponse, RunContext};
use crate::error::{UserError, make_user_error};
use crate::events::{Event, EventSink};
use crate::git::{Git, PackOrigin};
use crate::journal::{Journal, Reporter, RunLock};
use crate::process::{Interrupt, Signal};
use crate::run::agent_startup::{build_run_info, start_agents};
use crate::run::jobs::record_mirrors::WorktreeMirrors;
use crate::run::jobs::startup::{NullSink, prepare_worktree};
use crate::run::jobs::worker::{Job, WorkerEnvironment, WorkerReport};
use crate::run::queue_guard::{AgentScope, QueueGuard};
use crate::secrets::{Secret, StreamRedactor};
use crate::tasks::{QueueChange, TaskId};
use crate::verify::Violation;
use crate::workspace::{self, NoteStore, TaskRecord, Worktree};
use crate::{files, text};

/// The heartbeat timeout until the coordinator has sent its own.
const INITIAL_TIMEOUT: Duration = Duration::from_mins(1);
/// The time to end the agent's processes in order. After an exit, their supervisors end them.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CHECK_EXCERPT_CHARS: usize = 400;

pub type ConnectorFactory = fn(&Project, EnvFile, &Interrupt) -> Connector;

struct Server {
    sender: Arc<MessageSender<WorkerMessage>>,
    receiver: MessageReceiver<CoordinatorMessage>,
    interrupt: Interrupt,
}

/// Returns when the coordinator shuts the worker down, or is lost.
pub fn serve_coordinator(create_connector: ConnectorFactory) -> Result<()> {
    let (sender, receiver) =
        connection::open_connection(io::stdin(), io::stdout(), Role::Worker, INITIAL_TIMEOUT);
    let server = Server { sender: Arc::new(sender), receiver, interrupt: Interrupt::default() };
    start_watchdog(server.receiver.liveness.clone(), server.interrupt.clone());
    let result = server.start_and_serve(create_connector);
    server.sender.flush_messages();
    result
}

/// Ends this process if the coordinator is lost, whatever the other threads are blocked on.
fn start_watchdog(liveness: Arc<Liveness>, interrupt: Interrupt) {
    thread::spawn(move || {
        while liveness.ensure_connected().is_ok() {
            thread::sleep(POLL_INTERVAL);
        }
        interrupt.raise(Signal::Hangup);
        thread::sleep(TERMINATION_TIMEOUT);
        std::process::exit(Signal::Hangup.exit_code().into());
    });
}

impl Server {
    fn start_and_serve(&self, create_connector: ConnectorFactory) -> Result<()> {
        let CoordinatorMessage::Open(repository_spec) = self.wait_for_message(None)? else {
            bail!("the coordinator's first message is not `open`")
        };
        self.receiver.liveness.set_timeout(repository_spec.heartbeat_timeout);
        let (_repository, spec, project) = self.run_step(StartupStep::Git, || {
            let repository = WorkerRepository::open(&repository_spec)?;
            let commits = repository.git.list_recent_commits()?;
            self.sender.send_message(&WorkerMessage::Opened { commits }, None)?;
            let CoordinatorMessage::Prepare(spec) = self.wait_for_message(Some(&repository.git))?
            else {
                bail!("the coordinator's second message is not `prepare`")
            };
            spec.keys.iter().for_each(|(_, key)| _ = Secret::new(key));
            let project = repository.open_project(&spec)?;
            let detail = format!(
                "{}, with a clone in {}",
                repository.git.run(&["version"])?,
                repository.git.root.display()
            );
            Ok(((repository, spec, project), detail))
        })?;
        let RunSpec { run_id, tag, keys, is_base_passing, .. } = *spec;
        let (project, interrupt) = (&project, &self.interrupt);
        let lock = RunLock::acquire(&project.root, run_id.clone(), interrupt)?;

        let connect = create_connector(project, EnvFile::Forwarded(keys.leak()), interrupt);
        let (routes, backend_name) = self.run_step(StartupStep::Agent, || {
            let environment = AgentEnvironment::new(&project.root)?;
            let (backend, routes) =
                start_agents(project, &connect, environment).map_err(|error| {
                    make_user_error(
                        format!("{error:#}"),
                        "install the agent on the worker and log in there, or pass --forward-keys",
                    )
                })?;
            let name = backend.name().to_owned();
            Ok(((routes, name.clone()), format!("{name} accepts the worker's credentials")))
        })?;

        let run_directory =
            files::create_ignored_directory(&project.root, "runs")?.join(run_id.as_str());
        fs_err::create_dir_all(&run_directory)?;
        let checks = CheckExecutor::new(
            run_directory.clone(),
            project.settings.phase_timeout,
            interrupt.clone(),
        );
        let (worktree, _pool_lock) = self.run_step(StartupStep::Setup, || {
            let git = Git::open(&project.root)?;
            let prepared =
                prepare_worktree(project, &git, repository_spec.slot_index, &checks, &NullSink)?;
            let detail = format!("a worktree is prepared in {}", prepared.0.project.root.display());
            Ok((prepared, detail))
        })?;
        self.run_step(StartupStep::Checks, || {
            Ok(((), run_initial_checks(&worktree, &checks, is_base_passing)?))
        })?;

        let uplink = Arc::new(Uplink {
            sender: self.sender.clone(),
            interrupt: interrupt.clone(),
            is_interrupt_requested: AtomicBool::new(false),
            ended_report: Mutex::new(None),
            worktree,
            tag,
        });
        let (acknowledgement_sender, acknowledgements) = mpsc::channel();
        let reporters: Vec<Box<dyn Reporter + Send>> = vec![
            Box::new(WorktreeMirrors::new(project)),
            Box::new(EventForwarder {
                uplink: uplink.clone(),
                redactor: StreamRedactor::default(),
                acknowledgements,
            }),
        ];
        let journal = Journal::create_in_directory(run_directory, reporters)?;
        journal.emit(Event::RunStarted(build_run_info(
            project,
            &lock,
            &uplink.tag,
            backend_name,
        )))?;
        let agents = Arc::new(AgentPolicy::new(&project.settings, routes, interrupt.clone()));
        self.serve_jobs(
            project,
            &RunContext { run_id, journal, agents, checks, connect },
            &uplink,
            &acknowledgement_sender,
        )
    }

    /// `step` returns its value, and a description for `doctor`.
    fn run_step<T>(
        &self,
        step: StartupStep,
        run: impl FnOnce() -> Result<(T, String)>,
    ) -> Result<T> {
        let result = run();
        // After a signal, another launch may succeed.
        self.interrupt.check()?;
        let message = match &result {
            Ok((_, detail)) => WorkerMessage::StepPassed { step, detail: detail.clone() },
            Err(error) => WorkerMessage::StepFailed { step, error: UserError::from_chain(error) },
        };
        self.sender.send_message(&message, None)?;
        result.map(|(value, _)| value)
    }

    fn wait_for_message(&self, git: Option<&Git>) -> Result<CoordinatorMessage> {
        loop {
            if let Some(message) = self.receive_message(git)? {
                return Ok(message);
            }
        }
    }

    /// Also imports the message's commits into `git`.
    fn receive_message(&self, git: Option<&Git>) -> Result<Option<CoordinatorMessage>> {
        match self.receiver.receive_next(POLL_INTERVAL).context("the coordinator is lost")? {
            Some(Incoming::Message { message, pack }) => {
                git.zip(pack)
                    .map_or(Ok(()), |(git, pack)| git.import_pack(pack, PackOrigin::Trusted))?;
                Ok(Some(message))
            }
            Some(Incoming::Greeting { greeting, .. }) => {
                let version = greeting.format_version();
                ensure!(
                    greeting == Greeting::new(Role::Coordinator),
                    "the coordinator runs {version}"
                );
                Ok(None)
            }
            None => Ok(None),
        }
    }

    /// Runs the same worker thread as `--jobs`, with its channels connected to the coordinator.
    fn serve_jobs(
        &self,
        checkout: &Project,
        context: &RunContext,
        uplink: &Uplink,
        acknowledgements: &Sender<()>,
    ) -> Result<()> {
        let ((merge_sender, requests), (reports, report_receiver)) =
            (mpsc::channel(), mpsc::channel());
        let ((job_sender, jobs), (answer_sender, answers)) = (mpsc::channel(), mpsc::channel());
        let Uplink { worktree, tag, .. } = uplink;
        let environment = WorkerEnvironment {
            checkout,
            context,
            pool: &worktree.pool,
            tag,
            branch: "",
            merge_sender,
            reports,
        };
        thread::scope(|scope| {
            scope.spawn(move || {
                while let Ok(job) = jobs.recv() {
                    environment.run_worker(worktree.index, job, &jobs);
                }
            });
            scope.spawn(move || {
                for (request, response) in requests {
                    let _ = response.send(
                        uplink.send_merge_request(request).and_then(|()| wait_for_answer(&answers)),
                    );
                }
            });
            scope.spawn(move || {
                for report in report_receiver {
                    if let WorkerReport::Finished(result) = report
                        && let Err(error) = uplink.send_result(result)
                    {
                        tracing::warn!("the job's result was not sent: {error:#}");
                        uplink.is_interrupt_requested.store(false, Ordering::SeqCst);
                        uplink.interrupt.raise(Signal::Hangup);
                    }
                }
            });
            let result = self.dispatch_messages(
                checkout,
                context,
                uplink,
                &job_sender,
                &answer_sender,
                acknowledgements,
            );
            if result.is_err() {
                uplink.is_interrupt_requested.store(false, Ordering::SeqCst);
                self.interrupt.raise(Signal::Hangup);
            }
            drop((job_sender, answer_sender));
            result
        })
    }

    fn dispatch_messages(
        &self,
        checkout: &Project,
        context: &RunContext,
        uplink: &Uplink,
        jobs: &Sender<Job>,
        answers: &Sender<Result<MergeAnswer, UserError>>,
        acknowledgements: &Sender<()>,
    ) -> Result<()> {
        let (Uplink { worktree, tag, .. }, mut task) = (uplink, TaskId::NONE);
        loop {
            ensure!(!uplink.is_terminating(), "the worker was terminated");
            let Some(message) = self.receive_message(Some(&worktree.git))? else { continue };
            match message {
                CoordinatorMessage::Job(job) => {
                    task = job.spec.task.clone();
                    let _ = jobs.send(prepare_job(*job, checkout, context, uplink)?);
                }
                CoordinatorMessage::TurnRecorded => _ = acknowledgements.send(()),
                CoordinatorMessage::MergeAnswered(answer) => _ = answers.send(answer),
                CoordinatorMessage::Note(Note { text, delivery }) => {
                    NoteStore::new(context.get_runs_directory()?, tag, &task)
                        .add_note(&text, delivery)?
                }
                CoordinatorMessage::Edit(edit) => {
                    let guard = QueueGuard::open(&worktree.project.root, &AgentScope::default())?;
                    let build_change =
                        |_: &_| Ok(QueueChange { tag: tag.clone(), edit: edit.clone() });
                    if let Err(error) = guard.apply_change(build_change) {
                        uplink.send_warning(format!(
                            "your change did not reach task {task}: {error:#}"
                        ))?;
                    }
                }
                CoordinatorMessage::BudgetExhausted(error) => {
                    context.agents.budget.mark_exhausted(error)
                }
                CoordinatorMessage::Interrupt => {
                    uplink.is_interrupt_requested.store(true, Ordering::SeqCst);
                    self.interrupt.raise(Signal::Interrupt);
                }
                CoordinatorMessage::Shutdown => return Ok(()),
                CoordinatorMessage::Open(_) | CoordinatorMessage::Prepare(_) => {
                    bail!("the coordinator sent a message out of order")
                }
            }
        }
    }
}

/// A check that fails only here would be attributed to each task.
fn run_initial_checks(
    worktree: &Worktree,
    executor: &CheckExecutor,
    is_base_passing: bool,
) -> Result<String> {
    let checks = worktree.project.settings.list_checks();
    let results = worktree.run_checks(executor, &checks, &NullSink)?;
    match results.into_failures().first() {
        None if checks.is_empty() => Ok("no check is configured".into()),
        None => Ok("the checks pass".into()),
        Some(_) if !is_base_passing => Ok("the checks fail, as on the coordinator".into()),
        Some(failure) => {
            let output = text::collapse_whitespace(&failure.excerpt);
            let output = text::truncate_middle(&output, MAX_CHECK_EXCERPT_CHARS);
            Err(make_user_error(
                format!(
                    "the check passes on the coordinator, but not on the worker: {failure}: {output}"
                ),
                "install its tools on the worker, or set `worktree_setup`; a worker gets no ignored files",
            ))
        }
    }
}

/// Writes the records that a local worker would find in the user's checkout.
fn prepare_job(
    job: JobSpec,
    checkout: &Project,
    context: &RunContext,
    uplink: &Uplink,
) -> Result<Job> {
    let JobSpec { spec, base, files, work, notes, retry, retry_commit } = job;
    let (Uplink { worktree, tag, .. }, runs_directory) = (uplink, context.get_runs_directory()?);
    write_workflow_files(&checkout.root, &files)?;
    let note_store = NoteStore::new(runs_directory, tag, &spec.task);
    note_store.delete_notes();
    notes.iter().try_for_each(|note| note_store.add_note(&note.text, note.delivery))?;
    if let Some((branch, commit)) =
        retry.as_ref().and_then(|retry| retry.branch.as_ref()).zip(retry_commit)
    {
        worktree.git.run(&["update-ref", &format!("refs/heads/{branch}"), &commit])?;
    }
    let mut record = TaskRecord::load(runs_directory, tag, &spec.task)?;
    if record.retry.is_some() || retry.is_some() {
        record.retry = retry;
        record.save()?;
    }
    if let Some(work) = work {
        workspace::undo_interrupted_swap(&worktree.project.root)?;
        worktree.discard_work(tag);
        worktree.store_work(tag, &work)?;
        worktree.restore_work(checkout, tag)?;
        fs_err::copy(checkout.store().get_queue_path(), worktree.get_initial_queue_path())?;
    }
    Ok(Job { spec, base: base.to_string() })
}

fn wait_for_answer(answers: &Receiver<Result<MergeAnswer, UserError>>) -> Result<MergeResponse> {
    Ok(match answers.recv().context("the coordinator is lost")?? {
        MergeAnswer::Merged(commit) => MergeResponse::Merged(commit),
        MergeAnswer::Deferred(reason) => MergeResponse::Deferred(reason),
        MergeAnswer::Rejected { rebase, violations } => MergeResponse::Rejected {
            rebase,
            violations: violations.into_iter().map(Violation::Text).collect(),
        },
    })
}
