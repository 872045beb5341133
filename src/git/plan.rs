//! Selects the contents of a commit from the paths that a cycle is known to have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::baseline::GitBaseline;
use super::command::GitCommand;
use super::exclusion::{Exclusion, Exclusions};
use super::index::{Index, RawChange};
use super::repository::{Git, iter_prefixes};
use super::status::read_status;
use crate::limits::MAX_NEW_COMMITTED_FILE_BYTES;
use crate::secrets;

/// The inputs of a commit. Each path is absolute, or relative to the project's root.
#[derive(Default)]
pub struct ChangeSet {
    pub changed_paths: Vec<PathBuf>,
    /// The files and directories that were ignored at the cycle's start, at their current paths,
    /// and those that are ignored now.
    pub ignored_paths: Vec<PathBuf>,
    /// The workflow's files and directories. Their secrets are redacted in the commit.
    pub managed_paths: Vec<PathBuf>,
}

/// Which staged changes a commit includes in addition to its `ChangeSet`.
#[derive(Clone, Copy, PartialEq)]
pub enum StagedScope {
    Project,
    Nothing,
}

pub struct CommitPlan {
    /// The paths to stage from the working tree.
    pub(super) paths: BTreeSet<BString>,
    /// The managed files that contain a secret.
    pub redacted_paths: BTreeSet<BString>,
    /// The other files that contain a secret.
    pub leaking_paths: BTreeSet<BString>,
    /// Nested repositories with changes that a commit in this one cannot contain.
    pub nested_repositories: BTreeSet<BString>,
    pub exclusions: Exclusions,
    /// The staged changes that the commit must not contain.
    pub(super) rejected_changes: Vec<RawChange>,
    /// Those paths of `rejected_changes` that the user staged, which remain staged.
    pub(super) user_staged_paths: BTreeSet<BString>,
}

impl Git {
    pub fn plan_commit(
        &self,
        baseline: &GitBaseline,
        changes: &ChangeSet,
        scope: StagedScope,
    ) -> Result<CommitPlan> {
        let base = baseline.head.as_deref();
        let managed_files = self.list_managed_files(&changes.managed_paths)?;
        let changed_paths = self.to_repository_paths(&changes.changed_paths);
        let staged = Index::open(self).list_staged()?;
        let mut paths = &changed_paths | &managed_files;
        if scope == StagedScope::Project {
            let staged_paths = staged.iter().map(|change| &change.path);
            paths.extend(staged_paths.filter(|path| self.is_in_project(path)).cloned());
            paths.extend(baseline.uncommitted_paths.iter().map(|path| path.as_str().into()));
        }
        let mut user_staged_paths: BTreeSet<_> =
            staged.iter().map(|change| change.path.clone()).collect();
        user_staged_paths.retain(|path| !paths.contains(path));

        let removed_from_index = self.find_removed_from_index(&staged, &paths)?;
        paths.retain(|path| !removed_from_index.contains(path));
        let ignored_paths = self.to_repository_paths(&changes.ignored_paths);
        let mut nested_repositories = self.collapse_nested_repositories(&mut paths, &ignored_paths);
        let mut exclusions = self.remove_excluded_paths(&mut paths, &ignored_paths, base)?;
        for path in baseline.iter_edited_env_files() {
            if paths.remove(&path) && changed_paths.contains(&path) {
                exclusions.0.insert(path, Exclusion::LocalSettings);
            }
        }
        nested_repositories.retain(|path| paths.contains(path));
        let nested_repositories = self.filter_uncommitted(nested_repositories, &staged, base)?;

        let (redacted_paths, leaking_paths) = (self.find_secret_files(&paths, base)?.into_iter())
            .partition(|path| managed_files.contains(path));
        let mut rejected_changes = staged;
        rejected_changes.retain(|change| {
            !paths.contains(&change.path) && !removed_from_index.contains(&change.path)
        });
        Ok(CommitPlan {
            paths,
            redacted_paths,
            leaking_paths,
            nested_repositories,
            exclusions,
            rejected_changes,
            user_staged_paths,
        })
    }

    pub(super) fn to_repository_paths(&self, paths: &[PathBuf]) -> BTreeSet<BString> {
        paths.iter().filter_map(|path| self.to_repository_path(path)).collect()
    }

    /// Returns each managed file, and the changed files of each managed directory.
    fn list_managed_files(&self, managed_paths: &[PathBuf]) -> Result<BTreeSet<BString>> {
        let mut files = BTreeSet::new();
        for path in self.to_repository_paths(managed_paths) {
            let absolute = self.to_absolute_path(&path);
            if absolute.is_symlink() {
                let target = dunce::canonicalize(&absolute).ok().filter(|target| target.is_file());
                files.extend(target.and_then(|target| self.to_repository_path(&target)));
            } else if absolute.is_dir() {
                let list = ["ls-files", "-z", "--modified", "--others", "--exclude-standard"];
                let names = GitCommand::new(&absolute, &list)?.read_records()?;
                let to_path = |name: BString| [path.as_bytes(), b"/", &name].concat().into();
                files.extend(names.into_iter().map::<BString, _>(to_path));
                continue;
            }
            files.insert(path);
        }
        Ok(files)
    }

    /// Returns the paths of `git rm --cached` that must not be added again: ignored and `.env*`
    /// files.
    fn find_removed_from_index(
        &self,
        staged: &[RawChange],
        paths: &BTreeSet<BString>,
    ) -> Result<BTreeSet<BString>> {
        let deleted =
            staged.iter().filter(|change| change.is_deletion()).map(|change| &change.path);
        let present: Vec<_> = deleted
            .filter(|path| paths.contains(*path) && self.to_absolute_path(path).exists())
            .collect();
        let ignored = self.filter_ignored(present.iter().copied())?;
        let is_private = |path: &&BString| {
            ignored.contains(*path) || secrets::is_env_file(&path.to_path_lossy())
        };
        Ok(present.into_iter().filter(is_private).cloned().collect())
    }

    /// Replaces the paths in each nested repository by its directory, and returns the directories.
    fn collapse_nested_repositories(
        &self,
        paths: &mut BTreeSet<BString>,
        ignored_paths: &BTreeSet<BString>,
    ) -> BTreeSet<BString> {
        let mut is_repository = BTreeMap::new();
        paths.retain(|path| {
            let mut prefixes =
                iter_prefixes(path).take_while(|prefix| !ignored_paths.contains(prefix.as_bstr()));
            !prefixes.any(|prefix| {
                *is_repository.entry(BString::from(prefix)).or_insert_with(|| {
                    let directory = self.to_absolute_path(prefix);
                    directory.join(".git").exists() && !directory.is_symlink()
                })
            })
        });
        is_repository.retain(|_, is_repository| *is_repository);
        paths.extend(is_repository.keys().cloned());
        is_repository.into_keys().collect()
    }

    /// Returns those of `repositories` that are not submodules, or have uncommitted changes.
    fn filter_uncommitted(
        &self,
        repositories: BTreeSet<BString>,
        staged: &[RawChange],
        base: Option<&str>,
    ) -> Result<BTreeSet<BString>> {
        let head = if repositories.is_empty() { None } else { self.read_refs()?.head };
        let tracked =
            self.filter_tracked(head.as_deref().or(base), &repositories.iter().collect())?;
        let mut uncommitted = BTreeSet::new();
        for path in repositories {
            let is_submodule = tracked.contains(&path)
                || staged.iter().any(|change| change.path == path && change.is_gitlink());
            if !is_submodule || !read_status(&self.to_absolute_path(&path))?.is_empty() {
                uncommitted.insert(path);
            }
        }
        Ok(uncommitted)
    }

    pub(super) fn find_secret_files(
        &self,
        paths: &BTreeSet<BString>,
        base: Option<&str>,
    ) -> Result<BTreeSet<BString>> {
        let mut paths_by_secret: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for path in paths.iter().filter(|_| secrets::has_secrets()) {
            let absolute = self.to_absolute_path(path);
            let is_readable = fs::symlink_metadata(&absolute)
                .is_ok_and(|file| file.is_file() && file.len() <= MAX_NEW_COMMITTED_FILE_BYTES);
            if is_readable && !self.is_below_symlink(path) {
                let name_and_contents = [path.as_bytes(), b"\n", &fs_err::read(absolute)?].concat();
                for secret in secrets::find_secrets(&name_and_contents) {
                    paths_by_secret.entry(secret).or_default().push(path.clone());
                }
            }
        }
        let mut leaking_paths = BTreeSet::new();
        for (secret, paths) in paths_by_secret {
            if !self.is_value_committed(&secret, base)? {
                leaking_paths.extend(paths);
            }
        }
        Ok(leaking_paths)
    }

    /// A value that `base` contains, such as a default from `.env.example`, is not the task's leak.
    pub(super) fn is_value_committed(&self, value: &str, base: Option<&str>) -> Result<bool> {
        let Some(base) = base else { return Ok(false) };
        let longest_line = value.lines().max_by_key(|line| line.len()).unwrap_or(value);
        let grep = self.command(&["grep", "--quiet", "--fixed-strings", "-f", "-", base, "--"])?;
        Ok(grep.with_input(longest_line).read_if_successful()?.is_some())
    }
}
