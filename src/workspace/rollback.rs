//! Returns the files to a cycle's start checkpoint.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkout::Workspace;
use super::checkpoint::{RevertPlan, Role, TreePath, TreeSnapshot};
use crate::files;

impl Workspace<'_> {
    /// Reverts the changes from `start` to the saved current tree, `end`, except at the absolute
    /// `preserved_paths`. Returns the new path of each unsaved file that had to leave the tree.
    pub fn roll_back_files(
        &mut self,
        start: &TreeSnapshot,
        end: &TreeSnapshot,
        preserved_paths: &HashSet<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let root = &self.project.root;
        let mut plan = RevertPlan::new(end.clone());
        self.checkpoints.plan_revert(&mut plan, start, end)?;
        plan.exclude_paths(|path| preserved_paths.contains(&path.to_absolute(root)));
        self.invalidate_tree();
        let mut backups = self.checkpoints.apply_revert(&plan)?;

        // Otherwise the next commit would include what only the cycle's rules ignored, or would
        // fail on a repository that it created.
        let tree = self.take_tree();
        let is_leftover = |path: &TreePath| {
            let roles = [end, &tree].map(|tree| tree.get(path).map(|entry| entry.role));
            matches!(roles, [Some(Role::Ignored), Some(Role::Source | Role::Directory)])
                || root.join(path.to_path()).join(".git").exists()
        };
        let added = tree.diff_all(start).into_iter().filter(|change| change.before.is_none());
        for path in added.map(|change| change.path).filter(is_leftover) {
            let path = path.to_absolute(root);
            if !preserved_paths.contains(&path) && Path::symlink_metadata(&path).is_ok() {
                backups.push(files::move_to_backup(root, &path)?);
            }
        }
        Ok(backups)
    }
}
