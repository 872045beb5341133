//! Reads and edits the repository's index, or a temporary one.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use bstr::{BString, ByteSlice};
use tempfile::TempDir;

use super::command::GitCommand;
use super::repository::Git;
use crate::secrets;

const GITLINK_MODE: &[u8] = b"160000";
const ABSENT_MODE: &[u8] = b"000000";

/// One record of git's raw diff format.
pub struct RawChange {
    pub path: BString,
    /// `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`.
    header: BString,
}

impl RawChange {
    pub fn read_all(command: GitCommand) -> Result<Vec<Self>> {
        let mut records = command.read_records()?.into_iter();
        let read_change = || Some(Self { header: records.next()?, path: records.next()? });
        Ok(std::iter::from_fn(read_change).collect())
    }

    fn get_field(&self, index: usize) -> &[u8] {
        self.header[1..].split_str(" ").nth(index).unwrap_or_default()
    }

    /// Returns the mode and the object id before and after the change.
    pub fn get_versions(&self) -> [(&[u8], &[u8]); 2] {
        [0, 1].map(|side| (self.get_field(side), self.get_field(side + 2)))
    }

    pub fn is_deletion(&self) -> bool {
        self.get_field(1) == ABSENT_MODE && self.get_field(4) != b"U"
    }

    pub fn is_gitlink(&self) -> bool {
        self.get_field(1) == GITLINK_MODE
    }
}

pub(super) struct Index<'a> {
    git: &'a Git,
    /// `None` for the repository's own index.
    temp_directory: Option<TempDir>,
}

impl<'a> Index<'a> {
    pub fn open(git: &'a Git) -> Self {
        Self { git, temp_directory: None }
    }

    fn create_empty(git: &'a Git) -> Result<Self> {
        Ok(Self { git, temp_directory: Some(tempfile::tempdir()?) })
    }

    pub fn create_from_commit(git: &'a Git, commit: &str) -> Result<Self> {
        let index = Self::create_empty(git)?;
        index.command(&["read-tree", commit])?.run().map(|()| index)
    }

    /// Copies the repository's index, with its cached file metadata and its flags.
    pub fn create_copy(git: &'a Git) -> Result<Self> {
        let (directory, source) = (tempfile::tempdir()?, git.git_directory.join("index"));
        let copy = directory.path().join("index");
        fs_err::copy(&source, &copy)?;
        // Git rereads each file that is not older than the index.
        let modified_at = fs::metadata(source)?.modified()?;
        fs::File::options().write(true).open(copy)?.set_modified(modified_at)?;
        Ok(Self { git, temp_directory: Some(directory) })
    }

    pub fn is_temporary(&self) -> bool {
        self.temp_directory.is_some()
    }

    pub fn command(&self, arguments: &[&str]) -> Result<GitCommand> {
        let command = self.git.command(arguments)?;
        Ok(match &self.temp_directory {
            Some(directory) => {
                command.with_variable("GIT_INDEX_FILE", directory.path().join("index"))
            }
            None => command,
        })
    }

    /// Compares the index with HEAD.
    pub fn list_staged(&self) -> Result<Vec<RawChange>> {
        let head = self.git.read_refs()?.head.map_or_else(|| self.git.run(&["mktree"]), Ok)?;
        RawChange::read_all(self.command(&["diff-index", "--cached", "-z", &head, "--"])?)
    }

    pub fn list_staged_outside_project(&self) -> Result<BTreeSet<BString>> {
        let paths = self.list_staged()?.into_iter().map(|change| change.path);
        Ok(paths.filter(|path| !self.git.is_in_project(path)).collect())
    }

    /// Sets the entry of each change to its old side.
    pub fn revert<'c>(&self, changes: impl IntoIterator<Item = &'c RawChange>) -> Result<()> {
        let format_entry = |change: &RawChange| {
            [change.get_field(0), b" ", change.get_field(2), b"\t", &change.path].concat()
        };
        self.update_entries(&["--index-info"], changes.into_iter().map(format_entry))
    }

    /// Sets every entry but those of `preserved_paths` to its version in HEAD.
    pub fn unstage_except(&self, preserved_paths: &BTreeSet<BString>) -> Result<()> {
        let staged = self.list_staged()?;
        self.revert(staged.iter().filter(|change| !preserved_paths.contains(&change.path)))
    }

    /// Stages the working tree's version of `paths`, or their deletion.
    pub fn stage_paths(&self, paths: &BTreeSet<BString>) -> Result<()> {
        // `--remove` rejects a path below a symlink, and a file that is now a directory.
        let is_replaced = |path: &&BString| {
            let absolute = self.git.to_absolute_path(path);
            let is_directory = absolute.is_dir() && !absolute.is_symlink();
            (is_directory && !absolute.join(".git").exists()) || self.git.is_below_symlink(path)
        };
        let (replaced, direct): (Vec<_>, Vec<_>) = paths.iter().partition(is_replaced);
        self.update_entries(&["--force-remove", "--stdin"], replaced)?;
        // In reverse order, a directory's entries are removed before a file replaces it.
        let flags = ["--add", "--remove", "--replace", "--ignore-skip-worktree-entries", "--stdin"];
        self.update_entries(&flags, direct.into_iter().rev())
    }

    /// Stages the working tree's version of `path`, with its secrets redacted.
    pub fn stage_redacted(&self, path: &[u8]) -> Result<()> {
        let contents = secrets::redact_bytes(fs_err::read(self.git.to_absolute_path(path))?);
        let id = self.git.command(&["hash-object", "-w", "--stdin"])?.with_input(contents);
        let entry = [b"100644 ", id.read_text()?.as_bytes(), b"\t", path].concat();
        self.update_entries(&["--index-info"], [entry])
    }

    /// Creates a commit without running hooks or moving a ref, and returns its id.
    pub fn write_commit(&self, parent: &str, message: &str) -> Result<String> {
        let tree = self.command(&["write-tree"])?.read_text()?;
        self.git.run(&["commit-tree", &tree, "-p", parent, "-m", &sanitize_message(message)])
    }

    fn update_entries(
        &self,
        flags: &[&str],
        records: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<()> {
        let mut records = records.into_iter().peekable();
        if records.peek().is_none() {
            return Ok(());
        }
        self.command(&[&["update-index", "-z"], flags].concat())?.with_records(records).run()
    }
}

impl Git {
    /// Compares `revision` with its parent.
    pub fn list_commit_changes(&self, revision: &str) -> Result<Vec<RawChange>> {
        let diff = ["diff-tree", "-r", "-z", "--no-commit-id", "--end-of-options", revision, "--"];
        RawChange::read_all(self.command(&diff)?)
    }

    pub(super) fn is_below_symlink(&self, path: &[u8]) -> bool {
        path.find_iter("/").any(|end| self.to_absolute_path(&path[..end]).is_symlink())
    }
}

pub(super) fn sanitize_message(message: &str) -> String {
    crate::text::sanitize_controls(&secrets::redact(message)).into_owned()
}
