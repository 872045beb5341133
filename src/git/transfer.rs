//! Moves commits between repositories as pack files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Deref;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::index::Index;
use super::repository::Git;

/// A smaller pack is stored as loose objects, because many small packs make git slow.
const MIN_RETAINED_PACK_BYTES: u64 = 256 * 1024;
/// Untracked directories that a setup command recreates.
const DEPENDENCY_DIRECTORIES: [&str; 3] = ["node_modules/", ".venv/", "venv/"];

/// A full hexadecimal id, which git cannot mistake for an option or a revision expression.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommitId(String);

impl TryFrom<String> for CommitId {
    type Error = anyhow::Error;

    fn try_from(id: String) -> Result<Self> {
        let is_valid = matches!(id.len(), 40 | 64) && id.bytes().all(|c| c.is_ascii_hexdigit());
        anyhow::ensure!(is_valid, "expected a commit id of 40 or 64 hexadecimal digits");
        Ok(Self(id))
    }
}

impl Deref for CommitId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum PackOrigin {
    /// Old history may have objects that git's checks now reject.
    Trusted,
    /// Malformed objects, such as a tree with a `.git` entry, and missing ones are errors.
    Untrusted,
}

impl Git {
    /// Returns a temporary file with the objects of `commits` that `known_commits` lack.
    pub fn create_pack(&self, commits: &[CommitId], known_commits: &[CommitId]) -> Result<File> {
        let (mut revisions, mut pack) = (tempfile::tempfile()?, tempfile::tempfile()?);
        commits.iter().try_for_each(|commit| writeln!(revisions, "{}", commit.0))?;
        known_commits.iter().try_for_each(|commit| writeln!(revisions, "^{}", commit.0))?;
        self.command(&[
            "pack-objects",
            "--revs",
            "--thin",
            "--delta-base-offset",
            "--stdout",
            "-q",
        ])?
        .run_with_files(revisions, pack.try_clone()?.into())?;
        pack.rewind()?;
        Ok(pack)
    }

    pub fn import_pack(&self, pack: File, origin: PackOrigin) -> Result<()> {
        let mut arguments = match pack.metadata()?.len() < MIN_RETAINED_PACK_BYTES {
            true => vec!["unpack-objects", "-q"],
            false => vec!["index-pack", "--stdin", "--fix-thin"],
        };
        arguments.extend((origin == PackOrigin::Untrusted).then_some("--strict"));
        self.command(&arguments)?.run_with_files(pack, std::process::Stdio::null())
    }

    /// Returns the newest commits that a ref or a worktree reaches.
    pub fn list_recent_commits(&self) -> Result<Vec<CommitId>> {
        parse_commit_ids(&self.run(&["rev-list", "--all", "--max-count=16"])?)
    }

    /// Returns those of `commits` that this repository has.
    pub fn filter_existing_commits(&self, commits: &[CommitId]) -> Result<Vec<CommitId>> {
        let input: String = commits.iter().map(|commit| format!("{}\n", commit.0)).collect();
        let list = self.command(&["rev-list", "--ignore-missing", "--no-walk", "--stdin"])?;
        parse_commit_ids(&list.with_input(input).read_text()?)
    }

    /// Commits the files that git does not ignore on `parent`. No ref, index or file changes.
    pub fn commit_working_tree(&self, parent: &CommitId) -> Result<CommitId> {
        let index = Index::create_copy(self)?;
        let list =
            ["ls-files", "-z", "--full-name", "--modified", "--others", "--exclude-standard"];
        let exclusions = DEPENDENCY_DIRECTORIES.iter().flat_map(|name| ["--exclude", name]);
        let arguments = Vec::from_iter(list.into_iter().chain(exclusions));
        let mut paths = BTreeSet::from_iter(index.command(&arguments)?.read_records()?);
        // Git lists a nested repository as a directory.
        paths.retain(|path| !path.ends_with(b"/"));
        index.stage_paths(&paths)?;
        index.write_commit(parent, "Unverified work")?.try_into()
    }

    pub fn commit_tree(&self, tree: &str, parent: &str, message: &str) -> Result<CommitId> {
        self.run(&["commit-tree", "--no-gpg-sign", tree, "-p", parent, "-m", message])?.try_into()
    }
}

fn parse_commit_ids(lines: &str) -> Result<Vec<CommitId>> {
    lines.lines().map(|line| line.to_owned().try_into()).collect()
}
