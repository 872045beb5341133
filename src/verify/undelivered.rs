//! The parts of a cycle's work that a commit would lack. The checks run without them.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::ignored_files::is_in_generated_directory;
use super::verifier::Verifier;
use super::violation::Violation;
use crate::events::EventSink;
use crate::workspace::{
    self, PathChange, Replacement, ReplacementContents, Role, TreePath, TreeSnapshot, Workspace,
};
use crate::{git, secrets, text};

#[derive(Default)]
pub struct UndeliveredChanges {
    /// Sorted.
    pub hidden_paths: Vec<String>,
    /// Changes to tracked files that git does not stage.
    edits: Vec<PathChange>,
    /// New directories, parents first. Git records none that is empty.
    directories: Vec<TreePath>,
}

impl UndeliveredChanges {
    /// `tree` is the workspace's current tree.
    pub fn find(verifier: &Verifier, workspace: &Workspace, tree: &TreeSnapshot) -> Self {
        let root = &workspace.project.root;
        let hidden_paths = verifier.start.list_new_ignored_files(root, tree);
        let mut undelivered = Self { hidden_paths, ..Self::default() };
        let Some(baseline) = &verifier.snapshots.git else { return undelivered };
        let (added, mut edits): (Vec<_>, Vec<_>) =
            verifier.list_task_changes(tree).into_iter().partition(|new| new.before.is_none());
        let is_excluded =
            |path: &&TreePath| git::classify_new_file(&root.join(path.to_path())).is_some();
        let excluded = added.iter().map(|change| &change.path).filter(is_excluded);
        undelivered.hidden_paths.extend(excluded.map(TreePath::to_string));

        // Without `--commit`, the repository may be unusable by now. With it, the commit fails.
        if let Ok(git) = workspace.get_git() {
            let untracked = git.list_newly_ignored_files(baseline).unwrap_or_default();
            undelivered.hidden_paths.extend(untracked.into_iter().filter(|path| {
                !is_in_generated_directory(path) && !secrets::is_env_file(Path::new(path))
            }));
            let unstageable = (!edits.is_empty()).then(|| git.list_unstageable_files(baseline));
            let unstageable = unstageable.and_then(Result::ok).unwrap_or_default();
            edits.retain(|change| {
                let path = change.path.to_string();
                unstageable.contains(&path) && !undelivered.hidden_paths.contains(&path)
            });
            undelivered.edits = edits;
        }
        undelivered.hidden_paths.sort();

        let is_new_directory = |change: &PathChange| {
            change.before.is_none()
                && change.after.is_some_and(|entry| entry.role == Role::Directory)
                && !is_in_generated_directory(&format!("{}/", change.path))
        };
        let changes = tree.diff_all(&verifier.snapshots.tree).into_iter();
        undelivered.directories = changes.filter(is_new_directory).map(|new| new.path).collect();
        undelivered
    }

    /// Calls `action` without these changes. Also returns what to report if it fails.
    pub fn run_without<T>(
        &self,
        workspace: &Workspace,
        events: &dyn EventSink,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Vec<Violation>)> {
        let root = &workspace.project.root;
        let revert = |change: &PathChange| Replacement {
            path: change.path.clone(),
            contents: ReplacementContents::Saved(change.before),
            is_check_output: false,
        };
        let hidden = self.hidden_paths.iter().map(|path| Replacement::hide(path));
        let replacements: Vec<_> = hidden.chain(self.edits.iter().map(revert)).collect();
        let remove_if_empty = |directory: &TreePath| {
            let path = root.join(directory.to_path());
            let permissions = fs::metadata(&path).ok()?.permissions();
            fs::remove_dir(&path).ok().map(|()| (format!("{directory}/"), path, permissions))
        };
        let removed: Vec<_> = self.directories.iter().rev().filter_map(remove_if_empty).collect();
        let checkpoints = &workspace.checkpoints;
        let result =
            workspace::run_with_replacements(root, checkpoints, &replacements, events, action);
        let mut missing_paths = self.hidden_paths.clone();
        for (name, path, permissions) in removed.into_iter().rev() {
            // `action` may have created it again.
            let _ = fs::create_dir(&path).and_then(|()| fs::set_permissions(&path, permissions));
            missing_paths.push(name);
        }
        let mut violations = Vec::new();
        if !missing_paths.is_empty() {
            violations.push(Violation::UncommittedFiles(text::format_list(missing_paths)));
        }
        if !self.edits.is_empty() {
            let paths = text::format_list(self.edits.iter().map(|change| &change.path));
            violations.push(Violation::UncommittedEdits(paths));
        }
        Ok((result?, violations))
    }
}
