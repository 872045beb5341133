//! `undo`: reverts one task's changes, and reopens the task.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::history::{TaskHistory, TreeRange};
use crate::config::Project;
use crate::error::make_user_error;
use crate::events::{CheckpointRange, RunId};
use crate::journal::{ActiveRun, RunLock};
use crate::process::Interrupt;
use crate::tasks::{TaskId, TaskStatus};
use crate::workspace::{PathChange, RetryRequest, RevertPlan, TreeSnapshot, UndoRecord};
use crate::{files, git, limits, text};

#[derive(Clone, Copy, PartialEq)]
pub enum UndoDirection {
    Undo,
    /// Reverts the task's latest undo.
    Reverse,
}

pub struct UndoPlan<'a> {
    history: TaskHistory<'a>,
    direction: UndoDirection,
    tree: TreeSnapshot,
    revert: RevertPlan,
    is_committed: bool,
    pub changes: Vec<PathChange>,
    pub status: TaskStatus,
}

pub struct UndoResult {
    pub commit: Option<String>,
    /// The ignored files that were moved to `.cyclopsctl/kept/`.
    pub backups: Vec<PathBuf>,
}

impl<'a> UndoPlan<'a> {
    /// Changes no project file, and fails on a conflict.
    pub fn create(project: &'a Project, id: &TaskId, direction: UndoDirection) -> Result<Self> {
        ActiveRun::ensure_none(&project.root)?;
        let mut history = TaskHistory::load(project, id)?;
        history.ensure_no_worktree_cycle()?;
        let (ranges, status, is_committed) = match direction {
            UndoDirection::Undo => {
                let is_committed = history.list_applied_cycles().any(|end| end.commit.is_some());
                (load_ranges_to_undo(&mut history)?, TaskStatus::Pending, is_committed)
            }
            UndoDirection::Reverse => {
                let undo = get_reversible_undo(&history)?;
                let range = history.load_range(&undo.checkpoints)?;
                (vec![range], TaskStatus::parse_lenient(&undo.previous_status), undo.is_committed)
            }
        };
        let workspace = &mut history.workspace;
        // A file that has been ignored since then is still compared.
        workspace.freeze_roles(ranges.last().map(|(_, end)| end.clone()).unwrap_or_default());
        let tree = workspace.save_checkpoint()?;
        let mut revert = RevertPlan::new(tree.clone());
        for (start, end) in ranges.iter().rev() {
            workspace.checkpoints.plan_revert(&mut revert, start, end)?;
        }
        if !revert.conflicts.is_empty() {
            let paths = text::format_list(&revert.conflicts);
            return Err(make_user_error(
                format!("undoing task {id} conflicts with later changes to {paths}"),
                format!("undo those changes first, or edit the files; see `cyclopsctl diff {id}`"),
            ));
        }
        let changes = revert.list_changes();
        let plan = Self { history, direction, tree, revert, is_committed, changes, status };
        plan.ensure_can_commit().map(|()| plan)
    }

    pub fn has_open_cycle(&self) -> bool {
        self.history.open_cycle.is_some()
    }

    /// Returns the done tasks that depend on the task, directly or not.
    pub fn list_done_dependents(&self) -> Result<Vec<TaskId>> {
        let tag = self.history.workspace.tag_context.get_tag()?;
        let mut visited = BTreeSet::from([&self.history.task.id]);
        let (mut level, mut done_ids) = (visited.clone(), Vec::new());
        while !level.is_empty() {
            let mut dependents: Vec<_> =
                tag.list_dependents(&level).map(|task| &task.id).cloned().collect();
            dependents.retain(|id| !visited.contains(id));
            let dependents: Vec<_> = dependents.iter().filter_map(|id| tag.get(id)).collect();
            let done = dependents.iter().filter(|task| task.status.is_done());
            done_ids.extend(done.map(|task| task.id.clone()));
            level = dependents.iter().map(|task| &task.id).collect();
            visited.extend(&level);
        }
        Ok(done_ids)
    }

    fn list_changed_paths(&self) -> Vec<PathBuf> {
        let root = &self.history.workspace.project.root;
        self.changes.iter().map(|change| change.path.to_absolute(root)).collect()
    }

    fn ensure_can_commit(&self) -> Result<()> {
        if !self.is_committed {
            return Ok(());
        }
        let workspace = &self.history.workspace;
        workspace.get_git()?.ensure_can_commit()?;
        let edited = workspace.get_git()?.list_edited_paths(self.list_changed_paths())?;
        if edited.is_empty() {
            return Ok(());
        }
        let paths =
            text::format_list(edited.iter().map(|path| workspace.project.format_path(path)));
        Err(make_user_error(
            format!("the undo's commit would include your uncommitted changes to {paths}"),
            "commit or stash them first",
        ))
    }

    /// `note` is for the task's next agent. After an error, the files are as they were.
    pub fn apply(mut self, note: Option<String>) -> Result<UndoResult> {
        let project = self.history.workspace.project;
        let _lock = RunLock::acquire(&project.root, RunId::default(), &Interrupt::default())?;
        let workspace = &mut self.history.workspace;
        workspace.invalidate_tree();
        if *workspace.get_tree() != self.tree {
            return Err(make_user_error("files have changed since `undo` started", "run it again"));
        }
        let block_reason = (workspace.tag_context.queue.parse_record(&self.history.task)?)
            .get_reason()
            .filter(|_| self.history.task.status == TaskStatus::Blocked);
        let workflow_paths =
            [project.store().get_queue_path(), project.settings.current_handover.clone()];
        let workflow_texts = (workflow_paths.each_ref())
            .map(|path| files::read_text(path, limits::MAX_DATA_FILE_BYTES).ok().flatten());
        let result = self.apply_and_commit(&workflow_paths);
        let workspace = &mut self.history.workspace;
        workspace.invalidate_tree();
        let end = workspace.save_checkpoint()?;
        if result.is_err() {
            let mut revert = RevertPlan::new(end.clone());
            workspace.checkpoints.plan_revert(&mut revert, &self.tree, &end)?;
            workspace.checkpoints.apply_revert(&revert)?;
            self.history.set_status(self.history.task.status.clone())?;
            for (path, text) in workflow_paths.iter().zip(workflow_texts) {
                text.map_or(Ok(()), |text| files::write_atomic(path, &[&text]))?;
            }
            return result;
        }
        let TaskHistory { record, task, closed_cycles, .. } = &mut self.history;
        let earlier = record.retry.take().unwrap_or_default();
        record.retry = (!self.status.is_done()).then(|| RetryRequest {
            failure: block_reason.or(earlier.failure),
            note: note.or(earlier.note),
            branch: None,
            is_reverted: self.direction == UndoDirection::Undo,
        });
        match self.direction {
            UndoDirection::Reverse => drop(record.undos.pop()),
            UndoDirection::Undo => record.undos.push(UndoRecord {
                checkpoints: CheckpointRange {
                    start: self.tree.compute_id(),
                    end: end.compute_id(),
                },
                cycle_count: closed_cycles.len(),
                previous_status: task.status.to_string(),
                is_committed: self.is_committed,
            }),
        }
        self.history.save_record().and(result)
    }

    fn apply_and_commit(&mut self, workflow_paths: &[PathBuf]) -> Result<UndoResult> {
        let backups = self.history.workspace.checkpoints.apply_revert(&self.revert)?;
        self.history.set_status(self.status.clone())?;
        self.history.sync_handover()?;
        if !self.is_committed {
            return Ok(UndoResult { commit: None, backups });
        }
        let TaskHistory { workspace, task, .. } = &self.history;
        let verb = if self.direction == UndoDirection::Undo { "undo" } else { "reapply" };
        let (template, title) =
            (&workspace.project.settings.commit_message, format!("{verb} {}", task.title));
        let message = git::render_commit_message(template, &task.id.to_string(), &title)?;
        let paths = [&self.list_changed_paths()[..], workflow_paths].concat();
        let git = workspace.get_git()?;
        let commit = git.commit_paths(&paths, &message);
        if commit.is_err() {
            git.unstage_paths(&paths)?;
        }
        Ok(UndoResult { commit: commit.context("nothing was changed")?, backups })
    }
}

fn load_ranges_to_undo(history: &mut TaskHistory) -> Result<Vec<TreeRange>> {
    let (ranges, id) = (history.load_applied_ranges()?, &history.task.id);
    if !ranges.is_empty() {
        return Ok(ranges);
    }
    history.get_latest_cycle()?;
    Err(match get_reversible_undo(history) {
        Ok(_) => make_user_error(
            format!("task {id} has already been undone"),
            format!("to apply its changes again, run `cyclopsctl undo {id} --reverse`"),
        ),
        Err(_) => make_user_error(
            format!("the changes of task {id} have already been rolled back"),
            format!("to reopen it, run `cyclopsctl tasks retry {id}`"),
        ),
    })
}

fn get_reversible_undo<'a>(history: &'a TaskHistory) -> Result<&'a UndoRecord> {
    let id = &history.task.id;
    let latest = history.record.undos.last();
    latest.filter(|undo| undo.cycle_count == history.closed_cycles.len()).ok_or_else(|| {
        make_user_error(
            format!("task {id} has not been undone since its last cycle"),
            format!("`cyclopsctl diff {id}` shows its changes"),
        )
    })
}
