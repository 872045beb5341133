//! `--keep-going`: moves the changes of a failed or blocked task to a branch.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::error::CycleError;
use super::lifecycle::Cycle;
use super::spec::CommitPolicy;
use crate::events::{EventSink, Outcome};
use crate::git::SAVED_WORK_SUBJECT;
use crate::tasks::{StatusChange, TaskId, TaskStatus};
use crate::workspace::{PathChange, Role, TreeSnapshot};
use crate::{files, secrets, text};

impl Cycle<'_, '_> {
    /// Blocks the task after a `CycleError::Task`, and returns any other error unchanged.
    pub fn roll_back_failure(&mut self, error: CycleError) -> Result<(), CycleError> {
        let (CycleError::Task(_), CommitPolicy::CommitOrRollBack) =
            (&error, self.spec.policy.commit)
        else {
            return Err(error);
        };
        let mut reason = error.format_for_task(&self.spec.task);
        self.save_changes_to_branch()
            .with_context(|| format!("{reason}, and it cannot be rolled back"))?;
        reason.extend(
            self.report.branch.iter().map(|branch| format!("; its work is on the branch {branch}")),
        );
        self.block_task(&reason)?;

        // Notes about changes that are no longer in the tree would mislead the next agent.
        let (workspace, snapshots) = (&self.worker.workspace, &self.verifier.snapshots);
        let settings = &workspace.project.settings;
        workspace.restore_file(&settings.current_handover, &snapshots.handover)?;
        if let Some(text) = &snapshots.ai_context {
            workspace.restore_file(&settings.ai_context, text)?;
        }
        self.write_next_handover(Outcome::Blocked)?;
        (self.report.outcome, self.report.reason) = (Outcome::Failed, Some(reason));
        Ok(())
    }

    pub fn write_next_handover(&self, outcome: Outcome) -> Result<()> {
        let workspace = &self.worker.workspace;
        let next = workspace.tag_context.get_tag()?.select_next_task().task();
        let next = next.map_or(TaskId::NONE, |task| task.id.clone());
        workspace.sync_handover(
            &next,
            &format!("task {} is {outcome}", self.spec.task),
            &self.events,
        )
    }

    pub fn roll_back_blocked_task(&mut self) -> Result<()> {
        match (self.report.outcome, self.spec.policy.commit) {
            (Outcome::Blocked | Outcome::Cancelled, CommitPolicy::CommitOrRollBack) => {
                self.save_changes_to_branch()
            }
            // The next task resets the worktree.
            (Outcome::Blocked | Outcome::Cancelled, _) if self.get_worktree().is_some() => {
                self.save_changes_to_branch()
            }
            _ => Ok(()),
        }
    }

    /// Also reverts the agent's unauthorized changes to the queue.
    fn block_task(&mut self, reason: &str) -> Result<()> {
        let (workspace, audit) = (&mut self.worker.workspace, &mut self.verifier.audit);
        let lock = workspace.project.store().lock()?;
        audit.read_new_calls()?;
        let tag_context = &mut workspace.tag_context;
        let is_readable = tag_context.queue.refresh().is_ok() && tag_context.get_tag().is_ok();
        if !is_readable || !audit.find_unauthorized_changes(&tag_context.queue).is_empty() {
            let backup = lock.restore_queue(&audit.before)?;
            let suffix =
                backup.map(|path| format!(" (backup: {})", workspace.project.format_path(&path)));
            self.events
                .warn(format!("the queue has been restored{}", suffix.unwrap_or_default()))?;
        }
        let queue = &mut workspace.tag_context.queue;
        queue.refresh()?;
        // A status that the user set is preserved.
        if audit.get_cancelled_status() != Some(&queue.get_task(&audit.tag, &audit.task)?.status) {
            lock.set_status(
                queue,
                &StatusChange {
                    tag: audit.tag.clone(),
                    task: audit.task.clone(),
                    status: TaskStatus::Blocked,
                    reason: Some(secrets::redact(reason).into()),
                },
            )?;
        }
        queue.refresh()
    }

    /// Moves `paths` out of the tree, and lists them as `description`.
    pub fn move_to_backups(&mut self, paths: &[String], description: &str) -> Result<()> {
        let project = self.worker.workspace.project;
        let move_path = |path: &String| {
            let backup = files::move_to_backup(&project.root, &project.root.join(path))?;
            Ok(format!("{path} to {}", project.format_path(&backup)))
        };
        let moves = paths.iter().map(move_path).collect::<Result<Vec<_>>>()?;
        if moves.is_empty() {
            return Ok(());
        }
        self.worker.workspace.invalidate_tree();
        self.events.warn(format!("the rollback moved {description}: {}", text::format_list(moves)))
    }

    /// A branch can hold the files of a repository that the cycle created only as ordinary files.
    fn detach_new_repositories(&mut self) -> Result<()> {
        let workspace = &mut self.worker.workspace;
        workspace.invalidate_tree();
        let changes = workspace.get_tree().diff_all(&self.verifier.snapshots.tree).into_iter();
        let is_new_directory = |change: &PathChange| {
            change.before.is_none() && change.after.is_some_and(|new| new.role == Role::Directory)
        };
        let paths: Vec<_> = (changes.filter(is_new_directory))
            .map(|change| format!("{}/.git", change.path))
            // A `.git` file belongs to a submodule, which may have been moved there.
            .filter(|path| workspace.project.root.join(path).is_dir())
            .collect();
        let is_directory_missing =
            (self.verifier.snapshots.tree.iter_role(Role::Directory)).any(|(path, _)| {
                !paths.is_empty() && !workspace.project.root.join(path.to_path()).is_dir()
            });
        // The repository may then be an existing one at a new path.
        if is_directory_missing { Ok(()) } else { self.move_to_backups(&paths, "new repositories") }
    }

    /// Otherwise the next task's checks could depend on these files. `check_base` handles `.env*`
    /// files, which the user may have created meanwhile.
    fn remove_new_ignored_files(&mut self) -> Result<()> {
        let mut paths = self.list_new_ignored_files();
        paths.retain(|path| !secrets::is_env_file(Path::new(path)));
        self.move_to_backups(&paths, "new ignored files")
    }

    pub fn list_new_ignored_files(&mut self) -> Vec<String> {
        let workspace = &mut self.worker.workspace;
        self.verifier.start.list_new_ignored_files(&workspace.project.root, workspace.get_tree())
    }

    fn save_changes_to_branch(&mut self) -> Result<()> {
        self.detach_new_repositories()?;
        let (workspace, start) = (&mut self.worker.workspace, self.verifier.snapshots.tree.clone());
        self.env_files.restore_values(workspace, &self.events)?;
        workspace.invalidate_tree();
        self.report.checkpoints = Some(workspace.save_end_checkpoint(&start)?);
        let (end, task) = (workspace.get_tree().clone(), &self.spec.task);
        if end != start {
            let branch = self.spec.format_saved_work_branch(&self.context.run_id);
            let title = text::truncate_line(&self.report.title, 100);
            self.save_work_to_branch(&branch, &format!("{SAVED_WORK_SUBJECT} {task}: {title}"))?;
            self.events.note(format!("the work on task {task} is saved on the branch {branch}"))?;
            (self.report.branch, self.report.changes) =
                (Some(branch), end.list_changes_since(&start));
        }
        self.return_to_start(&start, &end)?;
        self.worker.workspace.invalidate_tree();
        self.remove_new_ignored_files()
    }

    /// The changes of the user's commits remain.
    fn return_to_start(&mut self, start: &TreeSnapshot, end: &TreeSnapshot) -> Result<()> {
        let (workspace, task) = (&mut self.worker.workspace, &self.spec.task);
        let (project, mut changes) = (workspace.project, end.diff_sources(start));
        let get_path = |change: &PathChange| change.path.to_absolute(&project.root);
        let committed_paths = workspace.get_git()?.return_to_base(
            self.verifier.snapshots.get_git_baseline()?,
            &Vec::from_iter(changes.iter().map(get_path)),
            &format!("Revert the unfinished work on task {task}"),
        )?;
        let committed_paths = HashSet::from_iter(committed_paths);
        let backups = workspace.roll_back_files(start, end, &committed_paths)?;

        changes.retain(|change| !committed_paths.contains(&get_path(change)));
        if !changes.is_empty() {
            let lines =
                changes.iter().map(|change| format!("{} {}", change.get_kind(), change.path));
            self.events.note(format!("rolled back: {}", text::format_list(lines)))?;
        }
        if !backups.is_empty() {
            let paths = text::format_list(backups.iter().map(|path| project.format_path(path)));
            self.events.warn(format!("the rollback moved ignored files to {paths}"))?;
        }
        Ok(())
    }
}
