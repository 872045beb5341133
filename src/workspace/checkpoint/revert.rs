//! Reverts the changes between two checkpoints in a later tree, with a three-way merge.

use std::collections::HashMap;
use std::fs;
use std::io::Cursor;
use std::path::PathBuf;

use anyhow::Result;
use bstr::ByteSlice;
use similar::TextMerge;

use super::blob_id::BlobReader;
use super::store::CheckpointStore;
use super::tree::{Entry, PathChange, Role, TreePath, TreeSnapshot, select_by_prefix};
use crate::files;

pub struct RevertPlan {
    current: TreeSnapshot,
    target: TreeSnapshot,
    /// The current and the original path of each ignored or `.env*` file that was moved.
    moves: Vec<(TreePath, TreePath)>,
    pub conflicts: Vec<TreePath>,
}

impl RevertPlan {
    /// Starts a plan that changes nothing in the saved tree `current`.
    pub fn new(current: TreeSnapshot) -> Self {
        Self { target: current.clone(), current, moves: Vec::new(), conflicts: Vec::new() }
    }

    pub fn list_changes(&self) -> Vec<PathChange> {
        self.target.diff_sources(&self.current)
    }

    /// Leaves the paths that match `is_excluded` as they are.
    pub fn exclude_paths(&mut self, is_excluded: impl Fn(&TreePath) -> bool) {
        let changes = self.target.diff_all(&self.current).into_iter();
        let excluded = changes.filter(|change| is_excluded(&change.path));
        self.target = self.target.with_entries(excluded.map(|change| (change.path, change.before)));
    }

    fn add_moves(&mut self, changes: &[PathChange]) {
        let is_movable = |entry: &Entry| matches!(entry.role, Role::Ignored | Role::Env);
        let mut new_paths: HashMap<_, _> = (changes.iter())
            .filter(|change| self.target.get(&change.path) == change.after)
            .filter_map(|change| Some((change.after.filter(is_movable)?.id, change)))
            .filter(|(id, change)| change.before.is_none_or(|before| before.id != *id))
            .collect();
        let mut entries = Vec::new();
        for PathChange { path, before, .. } in changes {
            if let Some(entry) = before.filter(is_movable)
                && self.target.get(path).is_none()
                && let Some(moved) = new_paths.remove(&entry.id)
            {
                entries.extend([(moved.path.clone(), None), (path.clone(), Some(entry))]);
                // A later cycle may have moved it again.
                match self.moves.iter_mut().find(|(_, original)| *original == moved.path) {
                    Some((_, original)) => *original = path.clone(),
                    None => self.moves.push((moved.path.clone(), path.clone())),
                }
            }
        }
        self.target = self.target.with_entries(entries);
    }

    /// Finds the restored files for which a later file or directory leaves no room.
    fn add_type_conflicts(&mut self, restored: &[(TreePath, Option<Entry>)]) {
        let is_file =
            |path: &[u8]| self.target.get(&path.into()).is_some_and(|entry| entry.has_contents());
        for (path, _) in restored.iter().filter(|(path, _)| is_file(path.as_bytes())) {
            let bytes = path.as_bytes();
            let children = select_by_prefix(self.target.nodes(), &[bytes, b"/"].concat());
            if children.iter().any(|child| child.entry.has_contents())
                || bytes.find_iter("/").any(|end| is_file(&bytes[..end]))
            {
                self.conflicts.push(path.clone());
            }
        }
    }
}

impl CheckpointStore {
    /// Adds to `plan` the reversal of the changes from `start` to `end`. Untracked `.env*` files are
    /// only moved back, and temporary files are only restored.
    pub fn plan_revert(
        &self,
        plan: &mut RevertPlan,
        start: &TreeSnapshot,
        end: &TreeSnapshot,
    ) -> Result<()> {
        let changes = end.diff_all(start);
        plan.add_moves(&changes);
        let mut entries = Vec::new();
        for PathChange { path, before, after } in changes {
            let current = plan.target.get(&path);
            let to_version = |entry: Option<Entry>| entry.map(Entry::to_version);
            let roles = [before, after].map(|entry| entry.map(|entry| entry.role));
            let is_source = roles.contains(&Some(Role::Source));
            let entry = match roles {
                [Some(Role::Ignored | Role::Env), _] => continue,
                [None, Some(Role::Ignored | Role::Env | Role::Temporary)] => continue,
                [Some(Role::Temporary), Some(Role::Temporary)] => continue,
                _ if to_version(current) == to_version(after) => before,
                _ if !is_source || to_version(current) == to_version(before) => continue,
                _ if let Some(merged) = self.merge_file(&path, [after, current, before])? => {
                    Some(merged)
                }
                _ => {
                    plan.conflicts.push(path);
                    continue;
                }
            };
            entries.push((path, entry));
        }
        plan.target = plan.target.with_entries(entries.clone());
        plan.add_type_conflicts(&entries);
        Ok(())
    }

    /// Applies the change from `base` to `theirs` to `ours`. Returns `None` on a conflict.
    fn merge_file(&self, path: &TreePath, entries: [Option<Entry>; 3]) -> Result<Option<Entry>> {
        let is_regular = |entry: &Entry| entry.has_contents() && !entry.is_symlink();
        let [Some(base), Some(ours), Some(theirs)] = entries.map(|entry| entry.filter(is_regular))
        else {
            return Ok(None);
        };
        let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
        if base.id == theirs.id || base.id == ours.id {
            let id = if base.id == ours.id { theirs.id } else { ours.id };
            return Ok(Some(Entry { mode, id, ..ours }));
        }
        self.blobs.fetch([base, ours, theirs])?;
        let Some([base, ours_text, theirs]) = self.read_texts(path, entries)? else {
            return Ok(None);
        };
        let merge = TextMerge::from_lines(&base[..], &ours_text[..], &theirs[..]);
        if merge.is_conflicted() {
            return Ok(None);
        }
        let mut merged = Vec::new();
        merge.to_writer(&mut merged)?;
        let size = merged.len() as u64;
        let reader = BlobReader::new(Cursor::new(merged), size);
        Ok(Some(self.blobs.save_blob(reader, Entry { mode, ..ours })?))
    }

    /// Returns the paths in `.cyclopsctl/kept/` of the unsaved files that had to be moved there.
    pub fn apply_revert(&self, plan: &RevertPlan) -> Result<Vec<PathBuf>> {
        let mut changes = plan.target.diff_all(&plan.current);
        changes.retain(|change| plan.moves.iter().all(|(_, original)| *original != change.path));
        self.ensure_restorable(&changes)?;
        // The parent of either path may be about to change its type.
        let mut pending_moves = Vec::new();
        for (path, original) in &plan.moves {
            let path = self.root.join(path.to_path());
            if fs::symlink_metadata(&path).is_ok() {
                pending_moves.push((files::move_to_backup(&self.root, &path)?, original));
            }
        }
        let mut backups = self.apply_changes(&self.root, &changes)?;
        for (backup, original) in pending_moves {
            let path = self.root.join(original.to_path());
            path.parent().map(fs::create_dir_all);
            if fs::symlink_metadata(&path).is_ok() || fs::rename(&backup, &path).is_err() {
                backups.push(backup);
            }
        }
        Ok(backups)
    }
}
