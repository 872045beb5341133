//! Runs the checks on the base after a task has failed, to tell its failure from the environment's.

use std::path::Path;

use anyhow::Result;

use super::error::CycleError;
use super::lifecycle::Cycle;
use super::spec::CommitPolicy;
use crate::checks::{CheckResults, CheckRun};
use crate::events::{CheckPurpose, Outcome};
use crate::tasks::TaskStatus;
use crate::workspace::{self, Replacement};
use crate::{secrets, text};

impl Cycle<'_, '_> {
    /// Returns a failed or blocked task to `pending` unless the base still passes the checks.
    pub fn check_base(&mut self) -> Result<()> {
        let is_rolled_back = self.report.branch.is_some() || self.report.outcome == Outcome::Failed;
        if self.is_commit_rejected
            && self.spec.failed_check_output.is_none()
            && matches!(self.report.outcome, Outcome::Failed | Outcome::Blocked)
            && is_rolled_back
            && let Err(error) = self.worker.workspace.get_git()?.run_pre_commit_hook()
        {
            return self.requeue_task(&format!(
                "the pre-commit hook also fails without its changes, so the cause is outside the task: {error}"
            ));
        }
        let (workspace, verifier) = (&mut self.worker.workspace, &self.verifier);
        let should_check = matches!(self.report.outcome, Outcome::Failed | Outcome::Blocked)
            && self.spec.failed_check_output.is_none()
            && !verifier.policy.checks.is_empty()
            && verifier.audit.get_cancelled_status().is_none()
            && (is_rolled_back || verifier.snapshots.is_unchanged(workspace.get_tree()));
        if !should_check {
            return Ok(());
        }
        let cause = match self.run_base_checks().map_err(CycleError::from) {
            Ok(results) if results.has_passed() => return Ok(()),
            Ok(results) => format!(
                "the checks now also fail without its changes, so the cause is outside the task: {}",
                text::format_list(results.into_failures().iter().map(CheckRun::to_string))
            ),
            Err(error) => format!("the checks did not finish on the base: {error}"),
        };
        self.requeue_task(&cause)
    }

    /// Removes the cycle's new `.env*` files if the checks fail only with them.
    fn run_base_checks(&mut self) -> Result<CheckResults> {
        let results = self.run_checks_without(&[])?;
        if results.has_passed() || self.spec.policy.commit != CommitPolicy::CommitOrRollBack {
            return Ok(results);
        }
        let mut paths = self.list_new_ignored_files();
        paths.retain(|path| secrets::is_env_file(Path::new(path)));
        if paths.is_empty() {
            return Ok(results);
        }
        let results = self.run_checks_without(&paths)?;
        if results.has_passed() {
            self.move_to_backups(&paths, "new files with which the checks fail")?;
        }
        Ok(results)
    }

    fn run_checks_without(&mut self, paths: &[String]) -> Result<CheckResults> {
        let (workspace, events) = (&mut self.worker.workspace, &self.events);
        let (root, checks) = (&workspace.project.root, &self.verifier.policy.checks);
        let hidden: Vec<_> = paths.iter().map(|path| Replacement::hide(path)).collect();
        workspace.invalidate_tree();
        workspace::run_with_replacements(root, &workspace.checkpoints, &hidden, events, || {
            self.context.checks.run_checks(root, checks, CheckPurpose::Base, events)
        })
    }

    fn requeue_task(&mut self, cause: &str) -> Result<()> {
        let (workspace, task) = (&mut self.worker.workspace, &self.spec.task);
        workspace.set_status_if(task, TaskStatus::Pending, None, |queue, tag| {
            queue.get_task(tag, task).is_ok_and(|task| task.status == TaskStatus::Blocked)
        })?;
        let handover_path = &workspace.project.settings.current_handover;
        workspace.restore_file(handover_path, &self.verifier.snapshots.handover)?;
        let mut reason = format!("task {task} is pending again, because {cause}");
        reason.extend(
            self.report.branch.iter().map(|name| format!("; its work is on the branch {name}")),
        );
        (self.report.outcome, self.report.reason) = (Outcome::Requeued, Some(reason));
        Ok(())
    }
}
