//! Moves the user's branch and files to a commit that has passed the checks, and then the queue.
//!
//! A `PendingMerge` is recorded first, so that `--resume` can finish any interrupted step.

use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::config::Project;
use crate::cycle::WorkflowUpdate;
use crate::events::{CycleId, CycleReport};
use crate::git::Git;
use crate::handover::Handover;
use crate::tasks::{QueueLock, TaskId};
use crate::workspace::{self, TagContext};
use crate::worktree_pool::{MERGE_WORKTREE_INDEX, WorktreePool};
use crate::{files, text};

pub const PENDING_MERGE_STATE: &str = "merge.json";
/// An editor's `git status` holds the index lock briefly.
const INDEX_LOCK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct PendingMerge {
    pub id: CycleId,
    pub tip: String,
    /// The tree of `commit`, with the workflow's files as they are in `tip`.
    pub source_tree: String,
    pub commit: String,
    pub report: CycleReport,
}

impl PendingMerge {
    /// Updates the checkout's files, then its branch. Returns why it cannot, with nothing changed.
    pub fn move_checkout(&self, git: &Git) -> Result<Option<String>> {
        wait_for_index_lock(git);
        git.command(&["update-index", "-q", "--refresh"])?.read_if_successful()?;
        if let Err(error) = git.run(&["read-tree", "-m", "-u", &self.tip, &self.source_tree]) {
            return Ok(Some(format!("it would overwrite an uncommitted change ({error})")));
        }
        let reason = format!("cyclopsctl: merge task {}", self.report.task);
        if let Err(error) = git.run(&["update-ref", "-m", &reason, "HEAD", &self.commit, &self.tip])
        {
            self.revert_files(git)?;
            return Ok(Some(format!("the branch could not be moved ({error})")));
        }
        Ok(None)
    }

    /// `git read-tree` would overwrite an ignored file at a path that the task adds.
    pub fn list_obstructing_paths(&self, git: &Git) -> Result<Vec<String>> {
        let is_file = |path: &BString| {
            fs::symlink_metadata(git.to_absolute_path(path))
                .is_ok_and(|metadata| !metadata.is_dir())
        };
        let added = git.list_tree_changes(&self.tip, &self.source_tree, "A")?;
        Ok(added.into_iter().filter(is_file).map(|path| git.format_path(&path)).collect())
    }

    fn revert_files(&self, git: &Git) -> Result<()> {
        wait_for_index_lock(git);
        git.revert_partial_checkout(&self.tip, &self.source_tree)
    }

    /// Finishes an interrupted `move_checkout` if possible. Returns whether HEAD contains the commit.
    pub fn recover_checkout(&self, git: &Git) -> Result<bool> {
        let Some(head) = git.get_head()? else { return Ok(false) };
        if git.is_ancestor(&self.commit, &head)? {
            return Ok(true);
        }
        // The files that were already written would otherwise look like the user's.
        self.revert_files(git)?;
        Ok(head == self.tip
            && self.list_obstructing_paths(git)?.is_empty()
            && self.move_checkout(git)?.is_none())
    }
}

fn wait_for_index_lock(git: &Git) {
    let start = Instant::now();
    while git.git_directory.join("index.lock").exists() && start.elapsed() < INDEX_LOCK_TIMEOUT {
        crate::process::sleep_with_backoff(start);
    }
}

/// Applies `update` to the workflow's files in `project`, and writes the next task's handover.
pub fn apply_workflow_update(
    project: &Project,
    lock: &QueueLock,
    update: &WorkflowUpdate,
) -> Result<()> {
    merge_context(project, update)?;
    update.proposals.apply(&project.store(), lock)?;
    let queue = project.store().load()?;
    let tag_name = update.proposals.tag.clone();
    let tag_context = TagContext { scores: project.load_scores(&tag_name)?, queue, tag_name };
    let next_task = tag_context.get_tag()?.select_next_task().task();
    let notes = update.notes.as_deref().unwrap_or_default();
    let text = tag_context.create_handover_writer(project)?.render(next_task, notes)?;
    files::write_atomic(&project.settings.current_handover, &[&text])
}

/// Merges line by line. Where two tasks changed the same lines, both versions are retained.
pub fn merge_context(project: &Project, update: &WorkflowUpdate) -> Result<()> {
    let (before, after) = (&update.context_before, &update.context_after);
    let Some(after) = after.as_deref().filter(|after| Some(*after) != before.as_deref()) else {
        return Ok(());
    };
    let current = workspace::load_ai_context(project)?.unwrap_or_default();
    let mut command =
        crate::git::GitCommand::new(&project.root, &["merge-file", "--stdout", "--union"])?;
    let mut inputs = Vec::new();
    for text in [&current, before.as_deref().unwrap_or_default(), after] {
        let mut file = tempfile::NamedTempFile::new()?;
        // Without a final line break, two appended lines would each replace the last line.
        writeln!(file, "{}", text.trim_end_matches('\n'))
            .context("cannot write a temporary file")?;
        command = command.with_argument(file.path());
        inputs.push(file);
    }
    files::write_atomic(&project.settings.ai_context, &[&command.read_text()?, "\n"])
}

/// The notes that each merged task left for the tasks that depend on it.
pub struct TaskNotes<'a> {
    pub pool: &'a WorktreePool,
    pub tag: &'a str,
}

impl TaskNotes<'_> {
    fn get_state_name(&self, task: &TaskId) -> String {
        format!("notes-{}.json", text::make_slug(&format!("{}-{task}", self.tag)))
    }

    pub fn save_notes(&self, task: &TaskId, notes: Option<&str>) -> Result<()> {
        notes.map_or(Ok(()), |notes| {
            self.pool.write_state(MERGE_WORKTREE_INDEX, &self.get_state_name(task), &notes)
        })
    }

    /// Returns the notes of `dependencies`, or else those in the checkout's handover.
    pub fn collect_notes(&self, dependencies: &[TaskId], handover: Option<Handover>) -> String {
        let read =
            |task| self.pool.read_state::<String>(MERGE_WORKTREE_INDEX, &self.get_state_name(task));
        let notes: indexmap::IndexSet<_> = dependencies.iter().filter_map(read).collect();
        match notes.is_empty() {
            true => handover.and_then(|handover| handover.extract_notes()).unwrap_or_default(),
            false => Vec::from_iter(notes).join("\n\n"),
        }
    }
}
