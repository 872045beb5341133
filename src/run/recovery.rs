//! Unverified cycles of earlier runs: `--resume`, `--restart` and `--accept`.

use anyhow::Result;

use super::coordinator::Coordinator;
use super::git_records::commit_accepted_task;
use crate::cycle::{CycleOrigin, CycleSpec};
use crate::events::{Event, EventSink, Outcome, Progress};
use crate::preflight::Recovery;
use crate::tasks::{StatusChange, TaskId, TaskStatus};
use crate::workspace::{Baseline, OpenCycle, Workspace};

impl Coordinator<'_> {
    /// Returns the cycle to run first, unless `open` is accepted as it is.
    pub fn recover_cycle(
        &mut self,
        recovery: Recovery,
        open: OpenCycle,
    ) -> Result<Option<CycleSpec>> {
        prepare_open_cycle(&mut self.worker.workspace, recovery, &open, &self.events)?;
        match recovery {
            Recovery::Accept => self.accept_cycle(&open).map(|()| None),
            _ => self.build_reopened_spec(recovery, open, 1).map(Some),
        }
    }

    pub fn build_reopened_spec(
        &mut self,
        recovery: Recovery,
        open: OpenCycle,
        number: u32,
    ) -> Result<CycleSpec> {
        self.failed_check_output = open.baseline.load_failed_check_output()?;
        let progress = match recovery {
            Recovery::Resume => open.info.progress.clone(),
            _ => Progress { verdicts: open.info.progress.verdicts.clone(), ..Progress::default() },
        };
        let mut spec =
            self.build_spec(number, open.info.task.clone(), CycleOrigin::Reopened(progress));
        spec.note = self.request.note.clone();
        // After a crash, the config may be the agent's. Otherwise a change to it is the user's.
        let is_config_trusted = self.request.has_check_flag || !open.has_crashed;
        if !(is_config_trusted && self.request.project.settings.has_check_setting()) {
            spec.policy.checks = open.info.get_check_policy();
        }
        if recovery == Recovery::Resume {
            spec.id = open.id;
            spec.policy.max_corrections = spec.policy.max_corrections.max(1);
        }
        Ok(spec)
    }

    fn accept_cycle(&mut self, open: &OpenCycle) -> Result<()> {
        let (project, workspace) = (self.request.project, &mut self.worker.workspace);
        let events = self.context.journal.writer(Some(open.id.clone()));
        let mut report = open.info.to_report(0, Outcome::Accepted);
        if project.settings.commit {
            report.commit =
                commit_accepted_task(workspace, &self.context, &open.baseline, &report, &events)?;
        }
        // `--accept` is also the remedy for corrupt snapshots.
        report.checkpoints = (workspace.load_snapshots(&open.baseline))
            .and_then(|snapshots| workspace.save_end_checkpoint(&snapshots.tree))
            .ok();
        events.emit(Event::CycleEnded(Box::new(report)))?;
        open.baseline.discard();
        Ok(())
    }

    /// Otherwise another tag's open cycle would attribute the new status of `task` to its own agent.
    pub fn propagate_status_to_baselines(&mut self, task: &TaskId) -> Result<()> {
        let (project, tag_context) = (self.request.project, &mut self.worker.workspace.tag_context);
        let (tag, queue) = (&tag_context.tag_name, &mut tag_context.queue);
        let own_baseline = Baseline::for_tag(&project.root, tag);
        for baseline in Baseline::list_all(&project.root).filter(|other| *other != own_baseline) {
            let lock = project.store().lock()?;
            if let (Ok(before), Ok(())) = (baseline.load_queue(), queue.refresh())
                && let (Ok(_), Ok(current)) =
                    (before.get_task(tag, task), queue.get_task(tag, task))
            {
                let (tag, task, status) = (tag.clone(), task.clone(), current.status.clone());
                let reason = queue.parse_record(current)?.get_reason();
                lock.set_status(&before, &StatusChange { tag, task, status, reason })?;
            }
        }
        Ok(())
    }
}

/// Gives the task in `workspace` the status from which `recovery` continues.
pub fn prepare_open_cycle(
    workspace: &mut Workspace,
    recovery: Recovery,
    open: &OpenCycle,
    events: &dyn EventSink,
) -> Result<()> {
    if recovery != Recovery::Restart {
        return workspace.restore_done_status(&open.info);
    }
    let snapshots = open.baseline.load_snapshots()?;
    let (project, tag_context) = (workspace.project, &mut workspace.tag_context);
    let lock = project.store().lock()?;
    tag_context.queue.refresh()?;
    let (tag, task) = (tag_context.tag_name.clone(), open.info.task.clone());
    let change = StatusChange { tag, task, status: TaskStatus::Pending, reason: None };
    for queue in [&tag_context.queue, &open.baseline.load_queue()?] {
        if !queue.get_task(&change.tag, &change.task)?.status.is_schedulable() {
            lock.set_status(queue, &change)?;
        }
    }
    open.baseline.clear_calls();
    tag_context.queue.refresh()?;
    drop(lock);
    let backup = workspace.restore_file(&project.settings.current_handover, &snapshots.handover)?;
    let (task, backup) = (change.task, backup.unwrap_or_default());
    events.note(format!("task {task} is reopened, with its handover{backup}"))
}
