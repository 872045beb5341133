//! Everything before a run's first cycle.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use anyhow::Result;

use super::agent_startup::{build_run_info, start_agents};
use super::coordinator::{Coordinator, StartupFiles};
use super::jobs::{ToolCallLog, WorktreeMirrors};
use super::request::RunRequest;
use crate::agent::conversation::{AgentClient, AgentPolicy, Conversation, InitialPrompt, Message};
use crate::agent::{AgentEnvironment, Connector, UnavailableBackend};
use crate::checks::{CheckExecutor, CheckRun};
use crate::config::CycleLimit;
use crate::config::TaskSource;
use crate::cycle::{CycleError, CycleSpec, RunContext, Worker};
use crate::events::{CheckPurpose, Event, EventSink, Phase, Purpose, RunInfo, Stop, StopReason};
use crate::journal::history::History;
use crate::journal::{ActiveRun, Journal, PythonExports, Reporter, RunLock};
use crate::preflight::{self, InputResults, Start, StartPlan};
use crate::tasks::{self, Queue, TaskId};
use crate::verify::{self, Successor};
use crate::workspace::{self, OpenCycle, TagContext, Workspace};
use crate::{files, prompts, text};

impl<'a> Coordinator<'a> {
    pub fn prepare(
        request: &'a RunRequest<'a>,
        connect: Connector,
        reporter: Box<dyn Reporter + Send>,
    ) -> Result<(Self, StartPlan)> {
        let RunRequest { project, interrupt, .. } = request;
        let mut cycle_count = request.resolve_cycle_count()?;
        let (mut tag_context, update_prompt) = InputResults::load(project).into_inputs()?;
        let run_id = History::load(&project.root)?.generate_run_id();
        let environment =
            AgentEnvironment::new(&project.root)?.with_run(&run_id, &tag_context.tag_name);
        let (backend, routes) = if project.settings.get_local_job_count() > 0 {
            start_agents(project, &connect, environment)?
        } else {
            // Each worker starts its own agents, and selects their models.
            interrupt.install_signal_handlers()?;
            let backend = UnavailableBackend { agent_name: project.settings.agent.to_string() };
            (Box::new(backend) as _, preflight::resolve_routes(project, None)?)
        };

        workspace::undo_interrupted_swap(&project.root)?;
        // Plan before locking, so that a rejected run creates no file, and again under the lock.
        let plan_start = |tag_context: &mut TagContext| {
            tag_context.queue.refresh()?;
            preflight::plan_start(project, tag_context, request.recovery, &request.hints)
        };
        let readiness = plan_start(&mut tag_context).and_then(|plan| {
            preflight::ensure_ready_to_commit(
                project,
                plan.open.as_ref().map(|(recovery, open)| (*recovery, open)),
            )
        });
        // A run that started during the backend's startup is the real cause of any error above.
        ActiveRun::ensure_none(&project.root).and(readiness)?;
        let lock = RunLock::acquire(&project.root, run_id.clone(), interrupt)?;
        let plan = plan_start(&mut tag_context)?;

        let mut reporters = vec![reporter, Box::new(PythonExports::new(project)?)];
        if let Some(mirror) = workspace::RecordMirror::for_run(project) {
            // First, because it restores the files that the other reporters read.
            reporters.insert(0, Box::new(mirror));
        }
        if cycle_count > 0 {
            let open_cycles = OpenCycle::list_in_worktrees(&project.root, &tag_context.tag_name)?;
            cycle_count = cycle_count.max(open_cycles.len() as u32);
        }

        let tool_calls = ToolCallLog::new(&project.root);
        if project.settings.get_job_count().is_some() {
            reporters.push(Box::new(tool_calls.clone()));
            reporters.push(Box::new(WorktreeMirrors::new(project)));
        }
        let journal = Journal::create(&project.root, &run_id, reporters)?;
        let agents = Arc::new(AgentPolicy::new(&project.settings, routes, interrupt.clone()));
        let log_directory = journal.directory().to_owned();
        let checks =
            CheckExecutor::new(log_directory, project.settings.phase_timeout, interrupt.clone());
        let coordinator = Self {
            events: journal.writer(None),
            context: Arc::new(RunContext { run_id, journal, agents, checks, connect }),
            worker: Worker::new(Workspace::new(project, tag_context), AgentClient::new(backend)),
            consecutive_failure_count: 0,
            tool_calls,
            startup_files: StartupFiles::read(project),
            failed_check_output: None,
            request,
            cycle_count,
            update_prompt,
            lock,
        };
        Ok((coordinator, plan))
    }

    /// Continues with the reopened cycle, if there is one.
    pub fn apply_start_plan(
        &mut self,
        plan: StartPlan,
    ) -> Result<ControlFlow<Stop, Option<CycleSpec>>, CycleError> {
        self.emit_run_started(&plan)?;
        let reopened =
            plan.open.map_or(Ok(None), |(recovery, open)| self.recover_cycle(recovery, open))?;
        match plan.start {
            Start::OpenCycle(_) => {}
            Start::NothingReady => return Ok(Break(self.describe_idle_queue()?)),
            Start::Sync { task, reason } if self.cycle_count == 0 => {
                self.worker.workspace.sync_handover(&task, &reason, &self.events)?
            }
            _ if self.cycle_count == 0 => {}
            Start::Task(_) => self.run_initial_check()?,
            Start::Sync { task, reason } => {
                self.run_initial_check()?;
                self.worker.workspace.sync_handover(&task, &reason, &self.events)?;
            }
            Start::FirstPrompt(prompt) => {
                self.run_initial_check()?;
                if let Some(error) = self.run_first_prompt(prompt)? {
                    let message = format!("after the first prompt, {error}");
                    return Ok(Break(StopReason::CycleFailed.with_message(message)));
                }
            }
        }
        Ok(Continue(reopened))
    }

    fn emit_run_started(&self, plan: &StartPlan) -> Result<()> {
        let (project, settings) = (self.request.project, &self.request.project.settings);
        let (tag, backend) =
            (&self.worker.workspace.tag_context.tag_name, self.worker.client.backend_name());
        self.events.emit(Event::RunStarted(RunInfo {
            cycle_limit: CycleLimit(self.cycle_count),
            flags: self.request.hints.run_flags.clone(),
            ..build_run_info(project, &self.lock, tag, backend.into())
        }))?;
        let mut warnings = self.context.agents.lock_routes().warnings.clone();
        if !settings.ai_context.exists() {
            let path = project.format_path(&settings.ai_context);
            warnings.push(format!("{path} does not exist, so agents receive only the handover"));
        }
        if self.request.note.is_some()
            && plan.open.is_none()
            && !matches!(plan.start, Start::OpenCycle(_))
        {
            warnings.push("the note is not sent, because no cycle is open".into());
        }
        warnings.into_iter().try_for_each(|warning| self.events.warn(warning))
    }

    fn run_initial_check(&mut self) -> Result<()> {
        let project = self.request.project;
        let checks = project.settings.list_checks();
        // `run_jobs` runs the checks in a worktree instead.
        if checks.is_empty() || project.settings.get_job_count().is_some() {
            return Ok(());
        }
        self.events.emit(Event::PhaseStarted { phase: Phase::Preflight })?;
        self.worker.workspace.register_current_secrets()?;
        let (executor, purpose) = (&self.context.checks, CheckPurpose::Delivered);
        let results = executor.run_checks(&project.root, &checks, purpose, &self.events)?;
        let workspace = &mut self.worker.workspace;
        workspace.invalidate_tree();
        let tree_hash = workspace.take_tree().compute_content_hash();
        executor.store_outcomes(tree_hash, &checks, results.to_outcomes());
        self.accept_initial_failures(results.into_failures())
    }

    /// Fails unless the run may start with `failures`, whose output the agents then receive.
    pub fn accept_initial_failures(&mut self, failures: Vec<CheckRun>) -> Result<()> {
        let Workspace { project, tag_context, .. } = &self.worker.workspace;
        let mut output = String::new();
        for CheckRun { report, excerpt, .. } in failures {
            preflight::ensure_initial_check_passed(project, tag_context, &report)?;
            output += &format!("$ {}\n{excerpt}", report.command);
        }
        self.failed_check_output =
            (!output.is_empty()).then(|| prompts::wrap_in_code_fence(&output));
        Ok(())
    }

    /// Returns what is invalid in the queue or the handover afterwards, if anything.
    fn run_first_prompt(&mut self, prompt: String) -> Result<Option<String>, CycleError> {
        let (project, settings) = (self.request.project, &self.request.project.settings);
        self.events.emit(Event::PhaseStarted { phase: Phase::FirstPrompt })?;
        let queue_path = project.store().get_queue_path();
        let queue_before = self.worker.workspace.tag_context.queue.clone();
        for path in [
            &settings.current_handover,
            &settings.update_handover,
            &settings.ai_context,
            &queue_path,
        ] {
            if let Some(backup) = files::create_backup(&project.root, path)? {
                let (path, backup) = (project.format_path(path), project.format_path(&backup));
                self.events.note(format!("{path} is backed up as {backup}"))?;
            }
        }
        let context = workspace::load_ai_context(project)?;
        let prompt = InitialPrompt { context, prompt, failed_check_output: None };
        let (agents, events) = (self.context.agents.clone(), Arc::new(self.events.clone()));
        let model = agents.lock_routes().select_model(None).clone();
        let message = Message::from_source(
            Purpose::FirstPrompt,
            None,
            &project.format_path(&settings.first_prompt),
        )?;
        let Worker { previous_conversation, client, .. } = &mut self.worker;
        (previous_conversation.insert(Conversation::new(agents, events, model, prompt)))
            .send_with_retries(client, message)?;

        let error = self.validate_first_prompt(&queue_before)?;
        if error.is_none() {
            // A first prompt usually writes the update prompt too.
            self.update_prompt = preflight::load_update_prompt(project)?;
            self.startup_files = StartupFiles::read(project);
        }
        Ok(error)
    }

    fn validate_first_prompt(&mut self, queue_before: &Queue) -> Result<Option<String>> {
        let Workspace { project, tag_context, .. } = &mut self.worker.workspace;
        tag_context.queue.refresh()?;
        let changes = tasks::diff_queues(queue_before, &tag_context.queue);
        if !changes.is_empty() {
            let changes = text::format_list(changes);
            return Ok(Some(format!(
                "{changes}; the earlier queue is in {}/kept",
                files::STATE_DIR
            )));
        }
        let successor = match project.settings.task_source {
            TaskSource::Handover => Successor::AnyReady,
            TaskSource::Sequential => Successor::Sequential,
        };
        let marker = workspace::read_handover(project).and_then(|handover| handover.parse_marker());
        Ok(verify::find_handover_error(&TaskId::NONE, tag_context.get_tag()?, marker, successor))
    }
}
