//! A repository's directories, its paths, and queries about HEAD.

use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::{Result, bail};
use bstr::{BString, ByteSlice, ByteVec};

use super::baseline::GitBaseline;
use super::command::GitCommand;

/// A repository, opened from the project's root, which may be a subdirectory of it.
///
/// A `BString` path is relative to `top_level`, with `/` as the separator.
pub struct Git {
    pub root: PathBuf,
    pub top_level: PathBuf,
    /// The directory of this worktree's HEAD and index.
    pub git_directory: PathBuf,
    /// The directory that all worktrees share.
    pub common_directory: PathBuf,
    /// The path of `root`: empty, or with a trailing `/`.
    pub(super) prefix: BString,
    /// The refs, with a hash of the metadata of their files.
    pub(super) cached_refs: Mutex<Option<(u64, GitBaseline)>>,
    /// The project's uncommitted paths at the start of the first cycle.
    pub(super) initial_paths: OnceLock<Vec<String>>,
}

impl Git {
    pub fn open(root: &Path) -> Result<Self> {
        let query =
            ["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix"];
        let output = GitCommand::new(root, &query)?.read_bytes()?;
        let [top_level, git_directory, common_directory, prefix] =
            output.lines().collect::<Vec<_>>()[..]
        else {
            bail!("the path of the repository around {} contains a line break", root.display());
        };
        let resolve = |path: &[u8]| root.join(path.to_path_lossy());
        Ok(Self {
            root: root.to_owned(),
            top_level: resolve(top_level),
            git_directory: resolve(git_directory),
            common_directory: resolve(common_directory),
            prefix: prefix.into(),
            cached_refs: Mutex::default(),
            initial_paths: OnceLock::new(),
        })
    }

    /// Returns whether `root` or an ancestor contains `.git`, without starting a process.
    pub fn is_present(root: &Path) -> bool {
        root.ancestors().any(|directory| directory.join(".git").exists())
    }

    /// Builds a command that runs in `top_level`.
    pub fn command(&self, arguments: &[&str]) -> Result<GitCommand> {
        GitCommand::new(&self.top_level, arguments)
    }

    /// Returns stdout without trailing line breaks.
    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        self.command(arguments)?.read_text()
    }

    /// Returns an empty string if HEAD is detached.
    pub fn get_branch(&self) -> Result<String> {
        self.run(&["branch", "--show-current"])
    }

    pub fn get_head(&self) -> Result<Option<String>> {
        self.resolve_commit("HEAD")
    }

    pub fn resolve_commit(&self, revision: &str) -> Result<Option<String>> {
        let commit =
            self.run(&["rev-list", "--ignore-missing", "--max-count=1", revision, "--"])?;
        Ok((!commit.is_empty()).then_some(commit))
    }

    pub fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        let query = ["merge-base", "--is-ancestor", ancestor, descendant];
        Ok(ancestor == descendant || self.command(&query)?.read_if_successful()?.is_some())
    }

    /// `path` is absolute or relative to `root`. Returns `None` if it is outside the repository.
    pub fn to_repository_path(&self, path: &Path) -> Option<BString> {
        let (prefix, relative): (&[u8], _) = match path.strip_prefix(&self.root) {
            Ok(relative) => (&self.prefix, relative),
            Err(_) if path.is_relative() => (&self.prefix, path),
            Err(_) => (b"", path.strip_prefix(&self.top_level).ok()?),
        };
        let mut names: Vec<_> = prefix.split_str("/").map(<[u8]>::to_vec).collect();
        names.pop();
        for component in relative.components() {
            match component {
                Component::Normal(name) => names.push(Vec::from_os_str_lossy(name).into_owned()),
                Component::ParentDir => drop(names.pop()?),
                _ => {}
            }
        }
        (!names.is_empty()).then(|| names.join(&b'/').into())
    }

    pub fn to_absolute_path(&self, path: &[u8]) -> PathBuf {
        self.top_level.join(path.to_path_lossy())
    }

    /// Formats `path` relative to `root`.
    pub fn format_path(&self, path: &[u8]) -> String {
        match path.strip_prefix(self.prefix.as_bytes()) {
            Some(relative) => relative.to_str_lossy().into_owned(),
            None => "../".repeat(self.prefix.find_iter("/").count()) + &path.to_str_lossy(),
        }
    }

    pub(super) fn is_in_project(&self, path: &[u8]) -> bool {
        path.starts_with(&self.prefix)
    }
}

/// Yields the directories that contain `path`, outermost first, and then `path`.
pub(super) fn iter_prefixes(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.find_iter("/").chain([path.len()]).map(|end| &path[..end])
}
