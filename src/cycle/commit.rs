//! Commits a verified cycle, or saves a failed one to a branch.

use std::fs;

use anyhow::Result;

use super::lifecycle::Cycle;
use crate::checks::CheckExecutor;
use crate::events::{Event, EventSink, Phase};
use crate::git::{self, ChangeSet, Exclusions, Git, GitBaseline, StagedScope};
use crate::text;
use crate::verify::Violation;
use crate::workspace::TreeSnapshot;

/// One attempt to commit a task.
pub struct TaskCommit<'a> {
    pub git: &'a Git,
    pub baseline: &'a GitBaseline,
    pub changes: ChangeSet,
    pub message: &'a str,
}

impl TaskCommit<'_> {
    /// Returns why no commit was made, unless there was nothing to commit.
    pub fn execute(
        &self,
        checks: &CheckExecutor,
        events: &dyn EventSink,
    ) -> Result<Option<Violation>> {
        let Self { git, baseline, changes, message } = self;
        if git.undo_unsafe_commits(baseline, changes)? {
            events.warn(
                "a commit of the agent's has a secret or an excluded file, so the task's commit replaces it".into(),
            )?;
        }
        let plan = git.plan_commit(baseline, changes, StagedScope::Project)?;
        if let Some(path) = plan.nested_repositories.first() {
            let path = git.format_path(path);
            let detail = format!("{path} is a nested git repository with uncommitted changes");
            return Ok(Some(Violation::NestedRepository(detail)));
        }
        if !plan.leaking_paths.is_empty() {
            return Ok(Some(Violation::SecretInFile(git.format_paths(&plan.leaking_paths))));
        }
        let run_command = |command| checks.run_check(&git.root, "git commit", command, events);
        let attempt = git.commit_plan(&plan, message, run_command)?;
        if let Some(attempt) = attempt.filter(|attempt| !attempt.has_passed()) {
            // No correction can change the message, so its rejection is not the task's failure.
            git.ensure_message_accepted(message)?;
            return Ok(Some(Violation::CommitFailed(attempt)));
        }
        git.keep_paths_ignored(&plan.exclusions)?;
        warn_of_exclusions(git, &plan.exclusions, "the commit", events)?;
        if !plan.redacted_paths.is_empty() {
            let paths = git.format_paths(&plan.redacted_paths);
            events.warn(format!("a secret in {paths} is redacted in the commit; remove it"))?;
        }
        Ok(None)
    }
}

impl Cycle<'_, '_> {
    /// If a hook changes files, calls `verify_again`, and retries the commit once unless it
    /// contains those changes. No commit remains after a violation.
    pub fn commit_task<E: From<anyhow::Error>>(
        &mut self,
        verify_again: fn(&mut Self) -> Result<Vec<Violation>, E>,
    ) -> Result<Vec<Violation>, E> {
        let message = self.format_commit_message()?;
        self.events.emit(Event::PhaseStarted { phase: Phase::Commit })?;
        let has_hook = self.worker.workspace.get_git()?.has_commit_hook()?;
        for is_retry in [false, true] {
            let verified_files = has_hook.then(|| self.read_file_versions());
            let violation = self.attempt_commit(&message)?;
            self.is_commit_rejected = matches!(violation, Some(Violation::CommitFailed(_)));
            let is_changed = verified_files.is_some_and(|files| {
                self.worker.workspace.invalidate_tree();
                self.read_file_versions() != files
            });
            match violation {
                Some(violation) if is_retry || !is_changed => return Ok(vec![violation]),
                None if !is_changed => break,
                _ => {}
            }
            self.events.note("a git hook changed files, so they are checked again".into())?;
            let violations = verify_again(self)?;
            let (workspace, start_tree) =
                (&mut self.worker.workspace, &self.verifier.snapshots.tree);
            let changes = workspace.build_change_set(start_tree);
            let git = workspace.get_git()?;
            if violation.is_none() {
                let baseline = self.verifier.snapshots.get_git_baseline()?;
                if violations.is_empty() && (is_retry || git.is_committed(baseline, &changes)?) {
                    break;
                }
                git.undo_last_commit()?;
            }
            if !violations.is_empty() {
                return Ok(violations);
            }
        }
        let head = self.worker.workspace.get_git()?.read_refs()?.head;
        let base = &self.verifier.snapshots.get_git_baseline()?.head;
        self.report.commit = head.filter(|head| Some(head) != base.as_ref());
        Ok(Vec::new())
    }

    /// Includes the workflow's files, which are not in the tree, and which a hook may reformat.
    fn read_file_versions(&mut self) -> (TreeSnapshot, [Option<Vec<u8>>; 3]) {
        let project = self.worker.workspace.project;
        let (settings, queue_path) = (&project.settings, project.store().get_queue_path());
        let paths = [&queue_path, &settings.current_handover, &settings.ai_context];
        (self.worker.workspace.get_tree().clone(), paths.map(|path| fs::read(path).ok()))
    }

    fn attempt_commit(&mut self, message: &str) -> Result<Option<Violation>> {
        let (workspace, snapshots) = (&mut self.worker.workspace, &self.verifier.snapshots);
        let changes = workspace.build_change_set(&snapshots.tree);
        let (git, baseline) = (workspace.get_git()?, snapshots.get_git_baseline()?);
        TaskCommit { git, baseline, changes, message }.execute(&self.context.checks, &self.events)
    }

    fn format_commit_message(&self) -> Result<String> {
        let template = &self.worker.workspace.project.settings.commit_message;
        let subject =
            git::render_commit_message(template, &self.spec.task.to_string(), &self.report.title)?;
        let message = git::append_agent_summary(&subject, self.report.summary.as_deref());
        Ok(git::append_check_summary(&message, self.verifier.policy.format_commands().as_deref()))
    }

    /// Saves the cycle's changes as one commit on its base, and changes no file.
    pub fn save_work_to_branch(&mut self, branch: &str, message: &str) -> Result<()> {
        let (workspace, snapshots) = (&mut self.worker.workspace, &self.verifier.snapshots);
        let mut changes = workspace.build_change_set(&snapshots.tree);
        changes.managed_paths.clear();
        let git = workspace.get_git()?;
        let exclusions =
            git.save_to_branch(snapshots.get_git_baseline()?, &changes, branch, message)?;
        warn_of_exclusions(git, &exclusions, &format!("the branch {branch}"), &self.events)
    }
}

fn warn_of_exclusions(
    git: &Git,
    exclusions: &Exclusions,
    destination: &str,
    events: &dyn EventSink,
) -> Result<()> {
    let paths = exclusions.format_notable(git);
    if paths.is_empty() {
        return Ok(());
    }
    events.warn(format!("excluded from {destination}: {}", text::format_list(paths)))
}
