//! The cycles of one task, with their checkpoints.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::Project;
use crate::error::make_user_error;
use crate::events::{CheckpointRange, CycleReport, Outcome};
use crate::journal::get_runs_directory;
use crate::journal::history::History;
use crate::run::queue_guard::{AgentScope, QueueGuard};
use crate::tasks::{StatusChange, Task, TaskId, TaskStatus};
use crate::workspace::{
    OpenCycle, PathChange, RecordMirror, TagContext, TaskRecord, TreeSnapshot, Workspace,
};

pub struct TaskHistory<'a> {
    pub workspace: Workspace<'a>,
    pub task: Task,
    pub(super) record: TaskRecord,
    /// Oldest first.
    pub(super) closed_cycles: Vec<CycleReport>,
    pub(super) open_cycle: Option<OpenCycle>,
    /// The task's open cycle in a worktree, and the project's root there.
    worktree_cycle: Option<(PathBuf, OpenCycle)>,
}

/// The trees at the start and the end of a cycle.
pub type TreeRange = (TreeSnapshot, TreeSnapshot);

impl<'a> TaskHistory<'a> {
    pub fn load(project: &'a Project, id: &TaskId) -> Result<Self> {
        let tag_context = TagContext::load(project)?;
        let (root, tag) = (&project.root, &tag_context.tag_name);
        let task = tag_context.queue.get_task(tag, id)?.clone();
        let mut closed_cycles = History::load(root)?.list_task_reports(tag, &task.id)?;
        closed_cycles.retain(|report| report.outcome != Outcome::Unverified);
        let worktree_cycle = (OpenCycle::list_in_worktrees(root, tag)?.into_iter())
            .find(|(_, _, open)| open.info.task == task.id)
            .map(|(pool, index, open)| (pool.get_root(index), open));
        Ok(Self {
            worktree_cycle,
            record: TaskRecord::load(&get_runs_directory(root), tag, &task.id)?,
            open_cycle: OpenCycle::find(root, tag)?.filter(|open| open.info.task == task.id),
            workspace: Workspace::new(project, tag_context),
            closed_cycles,
            task,
        })
    }

    /// Returns the changes of each cycle whose work is in the tree, or else of the latest cycle.
    pub fn list_changes(&mut self) -> Result<Vec<PathChange>> {
        let mut ranges = self.load_applied_ranges()?;
        if let Some((root, open)) = &self.worktree_cycle {
            let project = self.workspace.project.with_root(root.clone());
            let mut workspace = Workspace::new(&project, TagContext::load(self.workspace.project)?);
            ranges.push(load_open_range(&mut workspace, open)?);
        }
        if ranges.is_empty() {
            ranges.push(self.load_cycle_range(self.get_latest_cycle()?)?);
        }
        Ok(ranges.iter().flat_map(|(start, end)| end.diff_sources(start)).collect())
    }

    pub(super) fn ensure_no_worktree_cycle(&self) -> Result<()> {
        if self.worktree_cycle.is_none() {
            return Ok(());
        }
        Err(make_user_error(
            format!(
                "the cycle for task {} is still open in a worktree, and is not merged",
                self.task.id
            ),
            "run `cyclopsctl run` with `--resume` or `--restart`, or with `--accept` to move its work to a branch",
        ))
    }

    pub(super) fn get_latest_cycle(&self) -> Result<&CycleReport> {
        self.closed_cycles.last().ok_or_else(|| {
            make_user_error(
                format!("task {} has no recorded cycle", self.task.id),
                "`cyclopsctl report --all` lists the recorded cycles",
            )
        })
    }

    /// Returns the closed cycles that were neither rolled back nor undone.
    pub(super) fn list_applied_cycles(&self) -> impl Iterator<Item = &CycleReport> {
        let undone_count = self.record.undos.last().map_or(0, |undo| undo.cycle_count);
        let cycles = self.closed_cycles.iter().skip(undone_count);
        cycles.filter(|report| report.branch.is_none() && report.outcome != Outcome::Failed)
    }

    /// An open cycle is last, and ends with the current tree.
    pub(super) fn load_applied_ranges(&mut self) -> Result<Vec<TreeRange>> {
        let closed = self.list_applied_cycles().map(|report| self.load_cycle_range(report));
        let mut ranges = closed.collect::<Result<Vec<_>>>()?;
        if let Some(open) = &self.open_cycle {
            ranges.push(load_open_range(&mut self.workspace, open)?);
        }
        Ok(ranges)
    }

    fn load_cycle_range(&self, report: &CycleReport) -> Result<TreeRange> {
        let Workspace { project, checkpoints, .. } = &self.workspace;
        let range = checkpoints.load_cycle_range(project, report);
        range.with_context(|| self.format_unavailable_error())?.ok_or_else(|| {
            make_user_error(
                format!("task {} has neither checkpoints nor a commit", self.task.id),
                "use `git log` to find its changes",
            )
        })
    }

    fn format_unavailable_error(&self) -> String {
        format!("the changes of task {} are unavailable", self.task.id)
    }

    pub(super) fn load_range(&self, range: &CheckpointRange) -> Result<TreeRange> {
        let load = |id| {
            self.workspace.checkpoints.load(id).with_context(|| self.format_unavailable_error())
        };
        Ok((load(&range.start)?, load(&range.end)?))
    }

    pub(super) fn set_status(&mut self, status: TaskStatus) -> Result<()> {
        let Workspace { project, tag_context, .. } = &mut self.workspace;
        let (tag, task) = (tag_context.tag_name.clone(), self.task.id.clone());
        let change = StatusChange { tag, task, status, reason: None };
        QueueGuard::open(&project.root, &AgentScope::default())?
            .set_status(tag_context.queue.clone(), |_| Ok(Some(change.clone())))?;
        tag_context.queue.refresh()
    }

    /// Writes the handover for this task if it is ready, or else for the next one. The handover of
    /// an open cycle, or of another tag, is left as it is.
    pub(super) fn sync_handover(&self) -> Result<()> {
        let Workspace { project, tag_context, .. } = &self.workspace;
        let tag = tag_context.get_tag()?;
        let marker = crate::workspace::read_handover(project).and_then(|text| text.parse_marker());
        if OpenCycle::find(&project.root, &tag.name)?.is_none()
            && marker.is_ok_and(|marker| marker.tag.is_none_or(|name| name == tag.name))
        {
            let next = tag.get_ready_task(&self.task.id).ok().or(tag.select_next_task().task());
            tag_context.create_handover_writer(project)?.write(next, None)?;
        }
        Ok(())
    }

    pub(super) fn save_record(&self) -> Result<()> {
        self.record.save()?;
        RecordMirror::update_project(&self.workspace.project.root);
        Ok(())
    }
}

fn load_open_range(workspace: &mut Workspace, open: &OpenCycle) -> Result<TreeRange> {
    let start = workspace.load_snapshots(&open.baseline)?.tree;
    Ok((start, workspace.save_checkpoint()?))
}
