//! Lists uncommitted changes with `git status`, which scans the whole project.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::baseline::GitBaseline;
use super::command::GitCommand;
use super::repository::Git;

pub struct UncommittedPath {
    pub path: BString,
    pub is_untracked: bool,
}

impl Git {
    /// Returns the project's uncommitted paths, without those that a commit would exclude.
    pub fn list_uncommitted_paths(&self) -> Result<Vec<UncommittedPath>> {
        let mut changes = read_status(&self.root)?;
        let mut paths = changes.iter().map(|change| change.path.clone()).collect();
        self.remove_excluded_paths(
            &mut paths,
            &BTreeSet::new(),
            self.read_refs()?.head.as_deref(),
        )?;
        changes.retain(|change| paths.contains(&change.path));
        Ok(changes)
    }

    /// Returns the value for `GitBaseline::uncommitted_paths`.
    pub fn format_uncommitted_paths(&self) -> Result<Vec<String>> {
        Ok(self.list_uncommitted_paths()?.iter().map(|change| change.path.to_string()).collect())
    }

    pub fn list_untracked_paths(&self) -> Result<Vec<String>> {
        let untracked = read_status(&self.root)?.into_iter().filter(|change| change.is_untracked);
        Ok(untracked.map(|change| change.path.to_string()).collect())
    }

    /// Returns the tracked files whose edits a commit omits, relative to the project's root.
    pub fn list_unstageable_files(&self, baseline: &GitBaseline) -> Result<HashSet<String>> {
        let records = self.command(&["ls-files", "-v", "-z"])?.read_records()?;
        // The tag is `S` for `skip-worktree`, and lowercase for `assume-unchanged`.
        let flagged = records.iter().filter_map(|record| match record.as_bytes() {
            [b'S' | b'a'..=b'z', b' ', path @ ..] => Some(BString::from(path)),
            _ => None,
        });
        let paths = flagged.chain(baseline.iter_edited_env_files());
        Ok(paths.map(|path| self.format_path(&path)).collect())
    }

    /// Returns the base's files that have left the index and are ignored, as after
    /// `git rm --cached`, relative to the project's root.
    pub fn list_newly_ignored_files(&self, baseline: &GitBaseline) -> Result<Vec<String>> {
        let Some(base) = &baseline.head else { return Ok(Vec::new()) };
        let query = ["diff-index", "--cached", "-z", "--name-only", "--diff-filter=D", base, "--"];
        let mut paths = self.command(&query)?.read_records()?;
        paths.retain(|path| self.to_absolute_path(path).is_file());
        Ok(self.filter_ignored(paths.iter())?.iter().map(|path| self.format_path(path)).collect())
    }

    /// Like `read_refs`, with `uncommitted_paths`, which only the first call queries.
    pub fn read_commit_baseline(&self) -> Result<GitBaseline> {
        if self.initial_paths.get().is_none() {
            let _ = self.initial_paths.set(self.format_uncommitted_paths()?);
        }
        let uncommitted_paths = self.initial_paths.get().cloned().unwrap_or_default();
        Ok(GitBaseline { uncommitted_paths, ..self.read_refs()? })
    }
}

/// Returns the changes below `directory`, by their paths in its repository.
pub(super) fn read_status(directory: &Path) -> Result<Vec<UncommittedPath>> {
    let status =
        ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--", "."];
    let parse_record = |record: BString| {
        let (state, path) = record.split_at_checked(3)?;
        let path = path.strip_suffix(b"/").unwrap_or(path).into();
        Some(UncommittedPath { path, is_untracked: state.starts_with_str("??") })
    };
    let records = GitCommand::new(directory, &status)?.read_records()?;
    Ok(records.into_iter().filter_map(parse_record).collect())
}
