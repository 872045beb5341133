//! The open cycles that an earlier run left in worktrees.

use anyhow::Result;

use super::merge_queue::{TARGET_BRANCH_STATE, refresh_managed_index};
use super::publish::{self, PENDING_MERGE_STATE, PendingMerge};
use super::remote::discard_running_turn;
use crate::cycle::{CycleSpec, WorkflowUpdate};
use crate::events::{CycleReport, Event, EventSink, Outcome};
use crate::git::{self, Git};
use crate::preflight::Recovery;
use crate::run::coordinator::Coordinator;
use crate::run::recovery::prepare_open_cycle;
use crate::workspace::{
    FORWARDED_EDITS_STATE, FrozenFiles, OpenCycle, TagContext, Workspace, Worktree,
};

impl Coordinator<'_> {
    /// Returns the cycle to run in `worktree`, unless `open` is closed without an agent.
    pub(super) fn recover_worktree_cycle(
        &mut self,
        worktree: &Worktree,
        mut open: OpenCycle,
        number: u32,
        git: &Git,
    ) -> Result<Option<CycleSpec>> {
        let recovery = self.request.recovery.unwrap_or(Recovery::Resume);
        let tag = &self.worker.workspace.tag_context.tag_name;
        if worktree.restore_work(self.request.project, tag)? {
            discard_running_turn(&mut open.info.progress);
        }
        // The replica has these edits, and the user may have reverted them since.
        worktree.pool.remove_state(worktree.index, FORWARDED_EDITS_STATE);
        let report = match self.finish_pending_merge(worktree, &open, git)? {
            Some(report) => report,
            None if recovery == Recovery::Accept => self.save_accepted_work(worktree, &open)?,
            None => {
                FrozenFiles::restore_after_crash(&worktree.project.root)?
                    .into_iter()
                    .try_for_each(|text| self.events.warn(text))?;
                let mut workspace =
                    Workspace::new(&worktree.project, TagContext::load(&worktree.project)?);
                prepare_open_cycle(&mut workspace, recovery, &open, &self.events)?;
                return self.build_reopened_spec(recovery, open, number).map(Some);
            }
        };
        // Number 0 marks a cycle that an earlier run started.
        let report = Box::new(CycleReport { number: 0, ..report });
        self.context.journal.writer(Some(open.id.clone())).emit(Event::CycleEnded(report))?;
        open.baseline.discard();
        worktree.pool.remove_state(worktree.index, PENDING_MERGE_STATE);
        git.delete_branch(&git::format_waiting_branch(&open.id.run_id, open.id.number))
            .map(|()| None)
    }

    /// Returns the cycle's report if its merge was interrupted, and is now complete.
    fn finish_pending_merge(
        &self,
        worktree: &Worktree,
        open: &OpenCycle,
        git: &Git,
    ) -> Result<Option<CycleReport>> {
        let (Worktree { pool, index, .. }, checkout) = (worktree, self.request.project);
        let pending = pool.read_state::<PendingMerge>(*index, PENDING_MERGE_STATE);
        let Some(pending) = pending.filter(|pending| pending.id == open.id) else {
            return Ok(None);
        };
        let lock = checkout.store().lock()?;
        let is_on_branch = pool.read_state(*index, TARGET_BRANCH_STATE) == Some(git.get_branch()?);
        if !is_on_branch || !pending.recover_checkout(git)? {
            return Ok(None);
        }
        let (tag, task) = (&self.worker.workspace.tag_context.tag_name, &open.info.task);
        if !checkout.store().load()?.get_task(tag, task)?.status.is_done() {
            let context_before = open.baseline.load_snapshots()?.ai_context;
            let update = WorkflowUpdate::load(worktree, tag, task, context_before)?;
            publish::apply_workflow_update(checkout, &lock, &update)?;
        }
        refresh_managed_index(worktree, git)?;
        Ok(Some(pending.report))
    }

    /// Unverified work is never merged, so `--accept` leaves it on a branch, and the task open.
    fn save_accepted_work(&self, worktree: &Worktree, open: &OpenCycle) -> Result<CycleReport> {
        let mut workspace = Workspace::new(&worktree.project, TagContext::load(&worktree.project)?);
        let branch = format!("cyclopsctl-{}-{}-accepted", open.id.run_id, open.id.number);
        let snapshots = workspace.load_snapshots(&open.baseline)?;
        let mut changes = workspace.build_change_set(&snapshots.tree);
        changes.managed_paths.clear();
        let message = format!("Unverified work on task {}", open.info.task);
        worktree.git.save_to_branch(snapshots.get_git_baseline()?, &changes, &branch, &message)?;
        let mut report = open.info.to_report(0, Outcome::Accepted);
        report.reason = Some(format!("its work is on the branch {branch}, and is not merged"));
        report.branch = Some(branch);
        report.checkpoints = Some(workspace.save_end_checkpoint(&snapshots.tree)?);
        Ok(report)
    }
}
