//! The user's checkout: scans, and writes to the managed files.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;

use super::baseline::{Baseline, Snapshots};
use super::checkpoint::{CheckpointStore, PathChange, Scanner, TreePath, TreeSnapshot};
use super::inputs::TagContext;
use super::swap::undo_interrupted_swap;
use crate::config::Project;
use crate::events::{CheckpointRange, EventSink};
use crate::git::{Git, ObjectDatabase};
use crate::tasks::TaskId;
use crate::{files, limits};

pub struct Workspace<'a> {
    pub project: &'a Project,
    pub tag_context: TagContext,
    pub checkpoints: CheckpointStore,
    git: OnceLock<Git>,
    scanner: Scanner,
    cached_tree: Option<TreeSnapshot>,
}

impl<'a> Workspace<'a> {
    pub fn new(project: &'a Project, tag_context: TagContext) -> Self {
        let objects = ObjectDatabase::discover(&project.root);
        let scanner = Scanner::new(&project.root, objects.clone(), project.list_managed_paths());
        let checkpoints = CheckpointStore::new(&project.root, objects);
        Self { project, tag_context, checkpoints, git: OnceLock::new(), scanner, cached_tree: None }
    }

    /// Opens the repository on first use, and fails if the project is not in one.
    pub fn get_git(&self) -> Result<&Git> {
        if let Some(git) = self.git.get() {
            return Ok(git);
        }
        Git::open(&self.project.root).map(|git| self.git.get_or_init(|| git))
    }

    /// Scans the files only if `invalidate_tree` was called since the last scan.
    pub fn get_tree(&mut self) -> &TreeSnapshot {
        self.cached_tree.get_or_insert_with(|| self.scanner.scan())
    }

    /// Like `get_tree` followed by `invalidate_tree`, without a copy.
    pub fn take_tree(&mut self) -> TreeSnapshot {
        self.cached_tree.take().unwrap_or_else(|| self.scanner.scan())
    }

    pub fn invalidate_tree(&mut self) {
        self.cached_tree = None;
    }

    /// Saves the contents of `get_tree`, and returns that tree.
    pub fn save_checkpoint(&mut self) -> Result<TreeSnapshot> {
        let tree = self.take_tree();
        Ok(self.cached_tree.insert(self.checkpoints.save(&tree)?).clone())
    }

    /// Like `save_checkpoint`. Later scans ignore what this one did, and nothing else that it saw.
    pub fn save_start_checkpoint(&mut self) -> Result<TreeSnapshot> {
        self.scanner.freeze_roles(TreeSnapshot::default());
        if self.scanner.has_overridden_role() {
            self.invalidate_tree();
        }
        let tree = self.save_checkpoint()?;
        self.freeze_roles(tree.clone());
        Ok(tree)
    }

    /// Saves `get_tree` as the end of a cycle that began with the checkpoint `start`.
    pub fn save_end_checkpoint(&mut self, start: &TreeSnapshot) -> Result<CheckpointRange> {
        let end = self.save_checkpoint()?;
        self.checkpoints.renew(start)?;
        Ok(CheckpointRange { start: start.compute_id(), end: end.compute_id() })
    }

    /// Later scans ignore what `tree` does, and none of its other paths.
    pub fn freeze_roles(&mut self, tree: TreeSnapshot) {
        self.scanner.freeze_roles(tree);
        self.invalidate_tree();
    }

    /// Loads the snapshots of an open cycle with their tree, and continues that cycle's scans.
    pub fn load_snapshots(&mut self, baseline: &Baseline) -> Result<Snapshots> {
        undo_interrupted_swap(&self.project.root)?;
        let mut snapshots = baseline.load_snapshots()?;
        self.invalidate_tree();
        if let Some(id) = &snapshots.checkpoint {
            snapshots.tree = self.checkpoints.load(id)?;
        } else if let Some(digests) = snapshots.legacy_tree.take() {
            let (current, commit) = (self.save_checkpoint()?, snapshots.commit.clone());
            let import =
                |digests| self.checkpoints.import_digests(&digests, &current, commit.as_deref());
            snapshots.tree = import(digests)?;
            snapshots.checkpoint = Some(snapshots.tree.compute_id());
            if let Some(digests) = snapshots.legacy_tree_after_check.take() {
                snapshots.exclude_check_output(&snapshots.tree.clone(), &import(digests)?);
            }
        }
        self.scanner.freeze_roles(snapshots.tree.clone());
        Ok(snapshots)
    }

    /// Gives `paths` their state in the saved `tree`. Saves and returns the tree that it overwrites.
    pub fn restore_paths(
        &mut self,
        tree: &TreeSnapshot,
        paths: &[TreePath],
    ) -> Result<TreeSnapshot> {
        self.invalidate_tree();
        let current = self.save_checkpoint()?;
        let changes = paths.iter().map(|path| PathChange {
            path: path.clone(),
            before: current.get(path),
            after: tree.get(path),
        });
        let changes: Vec<_> = changes.filter(|change| change.before != change.after).collect();
        self.invalidate_tree();
        self.checkpoints.apply_changes(&self.project.root, &changes)?;
        Ok(current)
    }

    pub fn sync_handover(&self, task: &TaskId, reason: &str, events: &dyn EventSink) -> Result<()> {
        let writer = self.tag_context.create_handover_writer(self.project)?;
        let result = writer.write(self.tag_context.get_tag()?.get(task), None)?;
        events.note(format!("{reason}: {}", result.format_summary(&self.project.root)))
    }

    /// Writes `text` to `path` if it differs, and then returns a message suffix that names the backup.
    pub fn restore_file(&self, path: &Path, text: &str) -> Result<Option<String>> {
        let current = files::read_text(path, limits::MAX_PROMPT_FILE_BYTES).ok().flatten();
        if current.is_some_and(|current| current == text) {
            return Ok(None);
        }
        let backup = files::create_backup(&self.project.root, path)?;
        files::write_atomic(path, &[text])?;
        let suffix =
            backup.map(|backup| format!(" (backup: {})", self.project.format_path(&backup)));
        Ok(Some(suffix.unwrap_or_default()))
    }
}
