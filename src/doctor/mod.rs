//! `cyclopsctl doctor`: checks the preconditions of `run` with the same functions that `run` calls.

mod finding;

use anyhow::Result;

pub use finding::{Finding, FindingStatus, Subject};

use crate::agent::{AgentEnvironment, Connector};
use crate::checks::CheckRunner;
use crate::command_hints::CommandHints;
use crate::config::{Check, Project};
use crate::preflight::{self, InputResults, Start};
use crate::process::{Interrupt, Signal};
use crate::routing::Catalog;
use crate::tasks::{Tag, TaskStatus};
use crate::workspace::TagContext;
use crate::{prompts, text};

pub struct Doctor<'a> {
    pub project: &'a Project,
    pub commands: &'a CommandHints,
    pub interrupt: &'a Interrupt,
    pub report: &'a mut dyn FnMut(Finding),
}

impl Doctor<'_> {
    pub fn run_all_checks(&mut self, connect: &Connector) -> Result<(), Signal> {
        let tag_context = self.run_local_checks();
        if self.project.settings.get_local_job_count() > 0 {
            self.check_backend(connect);
        }
        self.interrupt.check()?;
        if let Some(tag_context) = &tag_context {
            self.run_checks(tag_context);
        }
        self.interrupt.check()
    }

    /// Runs the checks that start neither an agent nor a project command.
    pub fn run_local_checks(&mut self) -> Option<TagContext> {
        let InputResults { settings, run_lock, tag_context, update_prompt, ai_context } =
            InputResults::load(self.project);
        self.check_config(settings);
        self.check_prompts(update_prompt, ai_context);
        let tag_context = self.check_queue(tag_context);
        let is_idle = self
            .report_result(Subject::RunLock, run_lock, |()| "no run is active".into())
            .is_some();
        let tag_context = tag_context.filter(|_| is_idle);
        if let Some(tag_context) = &tag_context {
            self.check_handover(tag_context);
        }
        tag_context
    }

    fn report_result<T>(
        &mut self,
        subject: Subject,
        result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        (self.report)(match &result {
            Ok(value) => Finding::new(subject, FindingStatus::Pass, describe(value)),
            Err(error) => Finding::from_error(subject, error),
        });
        result.ok()
    }

    fn report_note(&mut self, subject: Subject, detail: &str, hint: &str) {
        (self.report)(Finding {
            hint: Some(hint.into()),
            ..Finding::new(subject, FindingStatus::Note, detail)
        });
    }

    fn check_config(&mut self, settings: Result<()>) {
        let project = self.project;
        self.report_result(Subject::Config, settings, |()| {
            let paths: Vec<_> = project
                .config_files
                .iter()
                .filter(|path| path.exists())
                .map(|path| project.format_path(path))
                .collect();
            if paths.is_empty() {
                "no config file; using the defaults".into()
            } else {
                paths.join(", ")
            }
        });
        for warning in &project.warnings {
            self.report_note(Subject::Config, warning, "fix or delete that key");
        }
    }

    fn check_prompts(&mut self, update_prompt: Result<String>, ai_context: Result<Option<String>>) {
        let project = self.project;
        let update = project.format_path(&project.settings.update_handover);
        match update_prompt {
            Ok(prompt) if prompts::selects_lowest_id(&prompt) => self.report_note(
                Subject::UpdatePrompt,
                "the prompt selects the lowest pending id; the cycle fails if that task is not ready",
                "`cyclopsctl init --refresh-workflow` backs it up and replaces it",
            ),
            prompt => _ = self.report_result(Subject::UpdatePrompt, prompt, |_| update),
        }
        let context = project.format_path(&project.settings.ai_context);
        match ai_context {
            Ok(None) => self.report_note(
                Subject::Context,
                &format!("{context} does not exist"),
                "`cyclopsctl doctor --fix` creates it",
            ),
            text => _ = self.report_result(Subject::Context, text, |_| context),
        }
    }

    fn check_queue(&mut self, tag_context: Result<TagContext>) -> Option<TagContext> {
        let project = self.project;
        let tag_context = self.report_result(Subject::Queue, tag_context, |tag_context| {
            let count = |predicate: fn(&TaskStatus) -> bool| {
                tag_context.get_tag().map_or(0, |tag| tag.count_tasks(predicate))
            };
            format!(
                "tag {}: {} done, {} remaining",
                tag_context.tag_name,
                count(TaskStatus::is_done),
                count(TaskStatus::is_open)
            )
        })?;
        let tag = tag_context.get_tag().ok()?;
        let unsatisfiable = text::format_list(tag.list_unsatisfiable_dependencies());
        let is_acyclic = self
            .report_result(Subject::Dependencies, tag_context.ensure_acyclic(project), |()| {
                "no dependency cycle".into()
            })
            .is_some();
        if !unsatisfiable.is_empty() {
            self.report_note(
                Subject::Dependencies,
                &unsatisfiable,
                "remove those dependencies, or cancel the dependent tasks",
            );
        }
        self.check_complexity(&tag_context, tag);
        is_acyclic.then_some(tag_context)
    }

    fn check_complexity(&mut self, tag_context: &TagContext, tag: &Tag) {
        let open_tasks = tag.tasks().iter().filter(|task| task.status.is_open());
        let unscored = text::format_list(
            open_tasks
                .filter(|task| tag_context.scores.get_score(task).is_none())
                .map(|task| &task.id),
        );
        if !unscored.is_empty() {
            let hint = "`cyclopsctl analyze-complexity` scores them; \
                          until then they use the model for unscored tasks";
            return self.report_note(
                Subject::Complexity,
                &format!("tasks without a score: {unscored}"),
                hint,
            );
        }
        let reports = tag_context.scores.sources.iter().map(|path| self.project.format_path(path));
        let sources: Vec<_> = reports.chain(["the tasks' complexity fields".into()]).collect();
        let detail = format!("every open task has a score, from {}", sources.join(", then "));
        (self.report)(Finding::new(Subject::Complexity, FindingStatus::Pass, detail));
    }

    fn check_handover(&mut self, tag_context: &TagContext) {
        let plan = preflight::plan_start(self.project, tag_context, None, self.commands);
        let plan = self.report_result(Subject::Handover, plan, |plan| match &plan.start {
            Start::Task(task) | Start::OpenCycle(task) => {
                format!("task {task} is ready")
            }
            Start::Sync { task, reason } => {
                format!("{reason}; a run will write it for task {task}")
            }
            Start::FirstPrompt(_) => {
                "a run will begin with the first prompt, which writes it".into()
            }
            Start::NothingReady => "no task is ready, so a run has nothing to do".into(),
        });
        if plan.is_some() && self.project.settings.commit {
            self.report_result(
                Subject::Git,
                preflight::ensure_ready_to_commit(self.project, None),
                |()| "ready to commit".into(),
            );
        }
    }

    fn check_backend(&mut self, connect: &Connector) {
        let connected = AgentEnvironment::new(&self.project.root)
            .and_then(|environment| connect(&self.project.settings.agent, environment));
        let started = connected
            .and_then(|mut backend| Ok((preflight::fetch_catalog(&mut *backend)?, backend)));
        let describe = |(catalog, _): &(Catalog, _)| {
            format!(
                "started; {} available for this account",
                text::format_count(catalog.0.len(), "model")
            )
        };
        let Some((catalog, mut backend)) = self.report_result(Subject::Agent, started, describe)
        else {
            return;
        };
        let routes = self.report_result(
            Subject::Models,
            preflight::fetch_routes(self.project, &mut *backend, catalog),
            |routes| {
                routes
                    .list_bands()
                    .iter()
                    .map(|band| format!("score {}: {}", band.scores, band.model))
                    .collect::<Vec<_>>()
                    .join("; ")
            },
        );
        for warning in backend.list_warnings() {
            self.report_note(
                Subject::Agent,
                &warning,
                "if the key is meant for the agent, export it",
            );
        }
        for warning in routes.iter().flat_map(|routes| &routes.warnings) {
            self.report_note(
                Subject::Models,
                warning,
                "`cyclopsctl models` lists the models to use in [routing]",
            );
        }
    }

    fn run_checks(&mut self, tag_context: &TagContext) {
        let checks = self.project.settings.list_checks();
        if checks.is_empty() {
            self.report_note(
                Subject::Check,
                "`check` is not set, so cycles will be unchecked",
                "put `check = \"YOUR TEST COMMAND\"` in cyclopsctl.toml",
            );
        }
        checks.iter().for_each(|check| self.run_check(check, tag_context));
    }

    fn run_check(&mut self, check: &Check, tag_context: &TagContext) {
        let (project, line) = (self.project, &check.command);
        let run = || -> Result<_> {
            let log =
                tempfile::Builder::new().prefix("cyclopsctl-check-").suffix(".log").tempfile()?;
            let runner = CheckRunner {
                root: &project.root,
                timeout: project.settings.phase_timeout,
                interrupt: self.interrupt,
                log: log.path(),
            };
            let mut report = runner.run_configured_check(check)?.report;
            for _ in 0..check.retries {
                if report.failure.is_none() {
                    break;
                }
                report = runner.run_configured_check(check)?.report;
            }
            if report.failure.is_some() {
                log.keep()?;
            }
            preflight::ensure_initial_check_passed(project, tag_context, &report)
                .map(|()| report.failure)
        };
        match run() {
            Ok(Some(failure)) => self.report_note(
                Subject::Check,
                &format!("`{line}` {failure}"),
                "a run will send the check output to the first agent",
            ),
            result => {
                _ = self.report_result(Subject::Check, result, |_| format!("`{line}` passes"))
            }
        }
    }
}
