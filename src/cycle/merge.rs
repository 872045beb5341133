//! Delivers the result of a cycle in a worktree through the merge queue.

use anyhow::Context;

use super::error::CycleError;
use super::lifecycle::Cycle;
use super::merge_protocol::{MergeRequest, MergeResponse, WorkflowUpdate};
use crate::events::{Event, EventSink, Outcome, Phase};
use crate::git;
use crate::tasks::Store;
use crate::verify::Violation;
use crate::workspace::{CONFLICTS_STATE, REBASE_STATE, Rebase, Worktree};

type Result<T> = std::result::Result<T, CycleError>;

/// A rejection on a new base is caused by other tasks, and uses none of `--corrections`.
const MAX_MERGE_CORRECTIONS: u32 = 10;

impl<'p> Cycle<'_, 'p> {
    pub fn get_worktree(&self) -> Option<&'p Worktree> {
        self.worker.merge_client.as_ref().map(|client| client.worktree)
    }

    /// Returns the violations for which the merge queue rejected the committed task.
    pub fn merge_task(&mut self) -> Result<Vec<Violation>> {
        let Some(client) = &self.worker.merge_client else { return Ok(Vec::new()) };
        let (worktree, git) = (client.worktree, &client.worktree.git);
        let base =
            self.verifier.snapshots.commit.clone().context("the cycle has no base commit")?;
        let commit = git.get_head()?.context("the worktree has no commit")?;
        let mut report = self.report.clone();
        let queue = &self.worker.workspace.tag_context.queue;
        (report.outcome, report.reason) = self.verifier.audit.determine_outcome(queue);
        report.checked = self.verifier.has_passed_check();
        let request = MergeRequest {
            id: self.spec.id.clone(),
            worktree_index: worktree.index,
            base: base.clone(),
            commit: commit.clone(),
            checks: self.verifier.policy.checks.clone(),
            conflicted_paths: worktree.list_conflicted_paths(),
            update: self.read_workflow_update(worktree)?,
            report,
        };
        self.events.emit(Event::PhaseStarted { phase: Phase::Merge })?;
        let response = request.submit(&client.sender);
        self.report.commit = None;
        let save_to_branch = || {
            let branch = self.get_waiting_branch();
            git.run(&["branch", "--force", &branch, &commit]).map(|_| branch)
        };
        match response {
            Ok(MergeResponse::Merged(commit)) => {
                self.report.commit = commit;
                Ok(Vec::new())
            }
            Ok(MergeResponse::Rejected { rebase, violations }) => {
                if self.merge_correction_count == 0
                    || rebase.base != base && self.merge_correction_count < MAX_MERGE_CORRECTIONS
                {
                    self.merge_correction_count += 1;
                }
                worktree.pool.write_state(worktree.index, REBASE_STATE, &rebase)?;
                self.finish_rebase()?;
                Ok(violations)
            }
            Ok(MergeResponse::Deferred(reason)) => {
                Err(CycleError::MergeDeferred { reason, branch: save_to_branch()? })
            }
            Err(error) => {
                let _ = save_to_branch();
                Err(error.into())
            }
        }
    }

    fn get_waiting_branch(&self) -> String {
        git::format_waiting_branch(&self.spec.id.run_id, self.spec.id.number)
    }

    /// Makes the new base the cycle's start, with the task's changes staged on it. It can be
    /// repeated after a crash at any step.
    pub fn finish_rebase(&mut self) -> anyhow::Result<()> {
        let Some(worktree @ Worktree { pool, index, git, .. }) = self.get_worktree() else {
            return Ok(());
        };
        let Some(Rebase { base, tree, conflicted_paths }) = pool.read_state(*index, REBASE_STATE)
        else {
            return Ok(());
        };
        worktree.restore_sources(&base)?;
        git.run(&["reset", "--quiet", "--soft", &base, "--"])?;
        self.replace_start_state()?;
        worktree.restore_sources(&tree)?;
        pool.write_state(*index, CONFLICTS_STATE, &conflicted_paths)?;
        pool.remove_state(*index, REBASE_STATE);
        // Another task may have added a dependency. If this fails, so does the check.
        worktree.run_setup(&self.context.checks, &self.events).map(drop)
    }

    /// Call when the cycle closes. A merge has already delivered the status of a done task.
    pub fn release_worktree(&self) -> anyhow::Result<()> {
        let Some(worktree) = self.get_worktree() else { return Ok(()) };
        if matches!(self.report.outcome, Outcome::Blocked | Outcome::Cancelled | Outcome::Failed) {
            let store = Store::new(&worktree.pool.checkout);
            self.read_workflow_update(worktree)?.proposals.apply(&store, &store.lock()?)?;
        }
        if self.is_reopened() {
            worktree.git.delete_branch(&self.get_waiting_branch())?;
        }
        worktree.pool.remove_state(worktree.index, CONFLICTS_STATE);
        Ok(())
    }

    fn read_workflow_update(&self, worktree: &Worktree) -> anyhow::Result<WorkflowUpdate> {
        let context_before = self.verifier.snapshots.ai_context.clone();
        WorkflowUpdate::load(worktree, &self.verifier.audit.tag, &self.spec.task, context_before)
    }
}
