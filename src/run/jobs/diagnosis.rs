//! `doctor --jobs` and `doctor --workers`: a run's startup, without a cycle.

use anyhow::Result;

use super::remote::{self, LaunchPlan, StartupStep};
use super::startup::{NullSink, check_worktree};
use crate::checks::CheckExecutor;
use crate::config::Project;
use crate::events::RunId;
use crate::git::Git;
use crate::process::Interrupt;

pub enum WorkerDiagnosis<'a> {
    /// The checks that fail in a worktree on this machine.
    Worktree(Vec<String>),
    Step {
        worker: &'a str,
        step: StartupStep,
        result: Result<String>,
    },
}

/// Prepares a worktree, and then starts one slot of each remote worker.
pub fn diagnose_workers(
    project: &Project,
    keys: &[(String, String)],
    interrupt: &Interrupt,
    on_diagnosis: &mut dyn FnMut(WorkerDiagnosis),
) -> Result<()> {
    let mut logs = tempfile::Builder::new().prefix("cyclopsctl-worktree-").tempdir()?;
    let executor =
        CheckExecutor::new(logs.path().into(), project.settings.phase_timeout, interrupt.clone());
    let git = Git::open(&project.root)?;
    let checked = check_worktree(project, &git, &executor, &NullSink);
    logs.disable_cleanup(checked.is_err());
    let checked = checked?;
    let failing_checks = checked.failures.iter().map(|failure| failure.report.format_subject());
    on_diagnosis(WorkerDiagnosis::Worktree(failing_checks.collect()));
    let plan = LaunchPlan {
        checkout: project,
        git: &git,
        run_id: &RunId::generate(),
        tag: &project.resolve_tag_name(&project.store().load()?)?,
        base: checked.base,
        is_base_passing: checked.failures.is_empty(),
        keys,
        log_directory: logs.path(),
    };
    for worker in project.settings.list_remote_workers()? {
        remote::diagnose_worker(&plan, &worker, interrupt, &mut |step, result| {
            on_diagnosis(WorkerDiagnosis::Step { worker: &worker.name, step, result })
        })?;
    }
    Ok(())
}
