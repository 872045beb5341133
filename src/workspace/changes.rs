//! A cycle's changes, in the form that git commits, and the secrets that they must not contain.

use anyhow::Result;

use super::checkout::Workspace;
use super::checkpoint::{Role, TreePath, TreeSnapshot};
use super::env_files::read_contents;
use crate::git::ChangeSet;
use crate::{config, secrets};

impl Workspace<'_> {
    pub fn register_secrets(&self, tree: &TreeSnapshot) -> Result<()> {
        let root = &self.project.root;
        let paths = tree.iter_role(Role::Env).map(|(path, _)| root.join(path.to_path()));
        config::register_env_files(root, paths.collect())
    }

    /// Call this before a check that precedes a cycle's start checkpoint.
    pub fn register_current_secrets(&mut self) -> Result<()> {
        let tree = self.get_tree().clone();
        self.register_secrets(&tree)
    }

    /// Registers the secrets that were written to `.env*` files since `start_tree`. A value that a
    /// sample file has too is a development default.
    pub fn register_new_secrets(&mut self, start_tree: &TreeSnapshot) {
        let (root, tree) = (&self.project.root, self.get_tree());
        let list_secrets = |path: &TreePath| {
            let contents = read_contents(&root.join(path.to_path()));
            secrets::list_env_file_secrets(&contents.unwrap_or_default())
        };
        let values: Vec<_> = (tree.iter_role(Role::Env))
            .filter(|(path, entry)| start_tree.get(path) != Some(*entry))
            .flat_map(|(path, _)| list_secrets(path))
            .collect();
        if values.is_empty() {
            return;
        }
        let is_sample = |path: &&TreePath| {
            let name = path.to_path().file_name().unwrap_or_default().display().to_string();
            name.contains("env") && secrets::is_sample_name(&name.to_lowercase())
        };
        let samples = tree.iter_sources().map(|(path, _)| path).filter(is_sample);
        let defaults: Vec<_> = samples.flat_map(list_secrets).collect();
        for value in values.iter().filter(|value| !defaults.contains(value)) {
            secrets::Secret::new(value);
        }
    }

    /// Includes the changed untracked `.env*` files, so that their exclusion is listed.
    pub fn build_change_set(&mut self, start_tree: &TreeSnapshot) -> ChangeSet {
        let project = self.project;
        let tree = self.get_tree();
        let resolve = |path: &TreePath| project.root.join(path.to_path());
        let sources = tree.diff_sources(start_tree);
        let env_files = (tree.iter_role(Role::Env))
            .filter(|(path, entry)| start_tree.get(path) != Some(*entry))
            .map(|(path, _)| path);
        let changed = sources.iter().map(|change| &change.path).chain(env_files);
        ChangeSet {
            changed_paths: changed.map(resolve).collect(),
            ignored_paths: tree.iter_role(Role::Ignored).map(|(path, _)| resolve(path)).collect(),
            managed_paths: project.list_managed_paths(),
        }
    }
}
