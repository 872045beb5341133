//! What a run records in git outside a cycle: an accepted task, and its final state.

use anyhow::{Context, Result};

use crate::cycle::{RunContext, TaskCommit};
use crate::error::make_user_error;
use crate::events::{CycleReport, EventSink};
use crate::git::{self, ChangeSet, Git};
use crate::tasks::TaskId;
use crate::workspace::{Baseline, Workspace};

/// Commits the project's uncommitted changes, and returns the new commit's id, if any.
pub fn commit_accepted_task(
    workspace: &mut Workspace,
    context: &RunContext,
    open_baseline: &Baseline,
    report: &CycleReport,
    events: &dyn EventSink,
) -> Result<Option<String>> {
    // `--accept` is also the remedy for corrupt snapshots.
    let mut changes = match workspace.load_snapshots(open_baseline) {
        Ok(snapshots) => workspace.build_change_set(&snapshots.tree),
        Err(_) => ChangeSet::default(),
    };
    changes.managed_paths = workspace.project.list_managed_paths();
    let git = workspace.get_git()?;
    let baseline = git.read_refs()?;
    let baseline =
        &git::GitBaseline { uncommitted_paths: git.format_uncommitted_paths()?, ..baseline };
    let template = &workspace.project.settings.commit_message;
    let subject = git::render_commit_message(template, &report.task.to_string(), &report.title)?;
    let message = &format!("{subject}\n\nAccepted by the user, not verified.");
    let commit = TaskCommit { git, baseline, changes, message };
    if let Some(violation) = commit.execute(&context.checks, events)? {
        let message = format!("the accepted work cannot be committed: {violation}");
        return Err(make_user_error(message, "fix that, or omit --commit"));
    }
    Ok(git.get_head()?.filter(|head| Some(head) != baseline.head.as_ref()))
}

/// Records the untracked files of an open cycle. Otherwise, under `--commit`, commits the queue if
/// the last cycle did not.
pub fn record_final_state(workspace: &Workspace, context: &RunContext) -> Result<()> {
    let (project, tag) = (workspace.project, &workspace.tag_context.tag_name);
    let baseline = Baseline::for_tag(&project.root, tag);
    let last_cycle = context.journal.state().ended_cycles().last().cloned();
    let Some(last_cycle) = last_cycle.filter(|_| Git::is_present(&project.root)) else {
        return Ok(());
    };
    if baseline.exists() {
        let Ok(git) = workspace.get_git() else { return Ok(()) };
        return baseline.save_untracked_paths(&git.list_untracked_paths()?);
    }
    let is_committed = |cycle: &CycleReport| cycle.commit.is_some() || cycle.outcome.is_done();
    // `run_jobs` commits the queue itself, and only on its own branch.
    if !project.settings.commit
        || is_committed(&last_cycle)
        || project.settings.get_job_count().is_some()
    {
        return Ok(());
    }
    commit_queue(workspace, &last_cycle.task)
}

/// Commits the managed files alone, if they have changed.
pub fn commit_queue(workspace: &Workspace, last_task: &TaskId) -> Result<()> {
    let project = workspace.project;
    let (template, task) = (&project.settings.commit_message, last_task.to_string());
    let message = git::render_commit_message(template, &task, "Update the queue")?;
    let changes = ChangeSet { managed_paths: project.list_managed_paths(), ..ChangeSet::default() };
    let git = workspace.get_git()?;
    let commit = || git.commit_changes(&changes, &message);
    // A formatting hook fails once, after it has changed a file.
    commit()
        .or_else(|_| commit())
        .map(drop)
        .context("the final state of the queue was not committed")
}
