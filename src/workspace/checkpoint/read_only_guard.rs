//! Reverts the changes of an agent that must only read.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::scanner::Scanner;
use super::store::CheckpointStore;
use super::tree::{Entry, Role, TreeSnapshot};
use crate::files::{self, STATE_DIR};
use crate::git::ObjectDatabase;

/// Covers the config, the prompts and the handover too, but nothing in `STATE_DIR`.
pub struct ReadOnlyGuard {
    root: PathBuf,
    scanner: Scanner,
    checkpoints: CheckpointStore,
    saved_tree: TreeSnapshot,
}

impl ReadOnlyGuard {
    /// Saves the current files.
    pub fn new(root: &Path) -> Result<Self> {
        let objects = ObjectDatabase::discover(root);
        let mut scanner = Scanner::new(root, objects.clone(), vec![root.join(STATE_DIR)]);
        let mut checkpoints = CheckpointStore::new(root, objects);
        let saved_tree = checkpoints.save(&scanner.scan())?;
        scanner.freeze_roles(saved_tree.clone());
        Ok(Self { root: root.to_owned(), scanner, checkpoints, saved_tree })
    }

    /// Returns the paths of the restored files. Each replaced file is backed up, since the user may
    /// have saved it.
    pub fn restore_files(mut self) -> Result<Vec<String>> {
        let mut paths = self.revert_changes()?;
        // A restored `.gitignore` can reveal further new files.
        if !paths.is_empty() {
            paths.extend(self.revert_changes()?);
        }
        Ok(paths)
    }

    fn revert_changes(&mut self) -> Result<Vec<String>> {
        let current_tree = self.checkpoints.save(&self.scanner.scan())?;
        let mut changes = self.saved_tree.diff_all(&current_tree);
        let is_exempt = |entry: Option<Entry>| {
            entry.is_some_and(|entry| matches!(entry.role, Role::Ignored | Role::Temporary))
        };
        changes.retain(|change| !is_exempt(change.before) && !is_exempt(change.after));
        let mut paths = Vec::new();
        for change in &changes {
            if change.before.is_some_and(|entry| entry.has_contents() && !entry.is_symlink()) {
                files::create_backup(&self.root, &self.root.join(change.path.to_path()))?;
            }
            if change.before.iter().chain(&change.after).any(Entry::has_contents) {
                paths.push(change.path.to_string());
            }
        }
        self.checkpoints.apply_changes(&self.root, &changes)?;
        Ok(paths)
    }
}
