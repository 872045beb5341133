//! The list of a checkpoint's files, and the difference between two lists.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use xxhash_rust::xxh3::Xxh3Default;

use super::blob_id::BlobId;
use crate::events::{CheckpointId, FileChange, FileChangeKind};

pub const SYMLINK_MODE: u16 = 0o120_000;

/// A path relative to the project's root, with `/` as the separator, and not always in UTF-8. It
/// starts with `../` in the rest of the repository.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreePath(Box<[u8]>);

impl TreePath {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn to_path(&self) -> Cow<'_, Path> {
        self.0.to_path_lossy()
    }

    /// Joins this path to the project's `root`, and resolves each `../`.
    pub fn to_absolute(&self, root: &Path) -> PathBuf {
        let (mut directory, mut rest) = (root, self.as_bytes());
        while let Some((tail, parent)) = rest.strip_prefix(b"../").zip(directory.parent()) {
            (directory, rest) = (parent, tail);
        }
        directory.join(rest.to_path_lossy())
    }
}

impl From<&[u8]> for TreePath {
    fn from(path: &[u8]) -> Self {
        Self(path.into())
    }
}

impl From<&str> for TreePath {
    fn from(path: &str) -> Self {
        path.as_bytes().into()
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.as_bstr().fmt(formatter)
    }
}

/// The discriminants are stored in manifests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    /// A file or symlink whose changes are a task's work.
    Source = b's',
    /// An untracked file of an editor or a shell. It is saved, but is not a task's work.
    Temporary = b't',
    /// An untracked `.env*` file, ignored or not.
    Env = b'e',
    /// An ignored or unreadable path. Its `id` identifies its inode, and no contents are saved.
    Ignored = b'i',
    Directory = b'd',
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub role: Role,
    /// The permission bits, or `SYMLINK_MODE`.
    pub mode: u16,
    pub id: BlobId,
}

impl Entry {
    pub fn is_symlink(&self) -> bool {
        self.mode == SYMLINK_MODE
    }

    pub fn has_contents(&self) -> bool {
        !matches!(self.role, Role::Ignored | Role::Directory)
    }

    pub fn to_git_mode(self) -> &'static str {
        match self.mode {
            SYMLINK_MODE => "120000",
            mode if mode & 0o111 != 0 => "100755",
            _ => "100644",
        }
    }

    /// Returns what a commit would record. A checkout does not preserve the other permission bits.
    pub fn to_version(self) -> (&'static str, BlobId) {
        (self.to_git_mode(), self.id)
    }
}

/// Trees share their unchanged nodes.
#[derive(Debug)]
pub struct Node {
    pub path: TreePath,
    pub entry: Entry,
    /// A hash of the file's metadata when it was read, if any later write is certain to change it.
    pub stat_hash: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PathChange {
    pub path: TreePath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl PathChange {
    pub fn get_kind(&self) -> FileChangeKind {
        match (self.before, self.after) {
            (None, _) => FileChangeKind::Added,
            (_, None) => FileChangeKind::Deleted,
            _ => FileChangeKind::Modified,
        }
    }

    pub fn reverse(self) -> Self {
        Self { path: self.path, before: self.after, after: self.before }
    }

    pub fn to_file_change(&self) -> FileChange {
        FileChange { kind: self.get_kind(), path: self.path.to_string() }
    }
}

/// The repository's paths at one time, except the managed files. Cloning takes constant time. Two
/// trees are equal if `diff_sources` is empty.
#[derive(Debug, Clone, Default)]
pub struct TreeSnapshot {
    nodes: Arc<Vec<Arc<Node>>>,
    id: Arc<OnceLock<CheckpointId>>,
}

impl PartialEq for TreeSnapshot {
    fn eq(&self, other: &Self) -> bool {
        self.diff_sources(other).is_empty()
    }
}

impl TreeSnapshot {
    pub(super) fn from_nodes(mut nodes: Vec<Arc<Node>>) -> Self {
        nodes.sort_by(|left, right| left.path.cmp(&right.path));
        Self { nodes: Arc::new(nodes), id: Arc::default() }
    }

    pub(super) fn nodes(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    pub fn get(&self, path: &TreePath) -> Option<Entry> {
        find_node(&self.nodes, path.as_bytes()).map(|node| node.entry)
    }

    pub fn iter_role(&self, role: Role) -> impl Iterator<Item = (&TreePath, Entry)> {
        let nodes = self.nodes.iter().filter(move |node| node.entry.role == role);
        nodes.map(|node| (&node.path, node.entry))
    }

    pub fn iter_sources(&self) -> impl Iterator<Item = (&TreePath, Entry)> {
        self.iter_role(Role::Source)
    }

    /// An ignored directory is listed without its contents.
    pub fn iter_ignored(&self) -> impl Iterator<Item = &TreePath> {
        self.iter_role(Role::Ignored).map(|(path, _)| path)
    }

    /// Returns a hash of every entry.
    pub fn compute_id(&self) -> CheckpointId {
        let compute = || {
            let mut hasher = Xxh3Default::new();
            for node in self.nodes() {
                let Entry { role, mode, id } = &node.entry;
                let [low, high] = mode.to_le_bytes();
                hasher.update(node.path.as_bytes());
                hasher.update(&[0, *role as u8, low, high]);
                hasher.update(id.as_bytes());
            }
            CheckpointId(format!("{:032x}", hasher.digest128()))
        };
        self.id.get_or_init(compute).clone()
    }

    /// Returns a hash that is the same for equal trees.
    pub fn compute_content_hash(&self) -> String {
        let mut hasher = Xxh3Default::new();
        for (path, entry) in self.iter_sources() {
            let mode = entry.to_git_mode().as_bytes();
            for part in [path.as_bytes(), b"\0", mode, entry.id.as_bytes()] {
                hasher.update(part);
            }
        }
        format!("{:032x}", hasher.digest128())
    }

    /// Returns every difference, in path order, including directories and ignored paths.
    pub fn diff_all(&self, earlier: &Self) -> Vec<PathChange> {
        let (mut old, mut new) = (earlier.nodes.iter().peekable(), self.nodes.iter().peekable());
        let mut changes = Vec::new();
        loop {
            let order = match (old.peek(), new.peek()) {
                (Some(old), Some(new)) if Arc::ptr_eq(old, new) => Ordering::Equal,
                (Some(old), Some(new)) => old.path.cmp(&new.path),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let nodes = [old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge())];
            let Some(node) = nodes[0].or(nodes[1]) else { return changes };
            let [before, after] = nodes.map(|node| node.map(|node| node.entry));
            if before != after {
                changes.push(PathChange { path: node.path.clone(), before, after });
            }
        }
    }

    /// Returns the changes that are a task's work, in path order.
    pub fn diff_sources(&self, earlier: &Self) -> Vec<PathChange> {
        let mut changes = self.diff_all(earlier);
        changes.retain_mut(|PathChange { before, after, .. }| {
            before.take_if(|entry| entry.role != Role::Source);
            after.take_if(|entry| entry.role != Role::Source);
            before.map(Entry::to_version) != after.map(Entry::to_version)
        });
        changes
    }

    /// Like `diff_sources`, for display: the deletions are last.
    pub fn list_changes_since(&self, earlier: &Self) -> Vec<FileChange> {
        let mut changes = self.diff_sources(earlier);
        changes.sort_by_key(|change| change.after.is_none());
        changes.iter().map(PathChange::to_file_change).collect()
    }

    /// Returns a copy in which each path has its entry, or is absent for `None`. For a repeated
    /// path, the last entry applies.
    pub fn with_entries(
        &self,
        entries: impl IntoIterator<Item = (TreePath, Option<Entry>)>,
    ) -> Self {
        let entries: std::collections::BTreeMap<_, _> = entries.into_iter().collect();
        let unchanged = self.nodes.iter().filter(|node| !entries.contains_key(&node.path));
        let mut nodes: Vec<_> = unchanged.cloned().collect();
        nodes.extend(entries.into_iter().filter_map(|(path, entry)| {
            Some(Arc::new(Node { path, entry: entry?, stat_hash: None }))
        }));
        Self::from_nodes(nodes)
    }
}

/// `nodes` is sorted by path.
pub fn find_node<'a>(nodes: &'a [Arc<Node>], path: &[u8]) -> Option<&'a Arc<Node>> {
    nodes.binary_search_by(|node| node.path.as_bytes().cmp(path)).ok().map(|index| &nodes[index])
}

/// Returns the part of the sorted `nodes` whose paths start with `prefix`.
pub fn select_by_prefix<'a>(nodes: &'a [Arc<Node>], prefix: &[u8]) -> &'a [Arc<Node>] {
    let rest = &nodes[nodes.partition_point(|node| node.path.as_bytes() < prefix)..];
    &rest[..rest.partition_point(|node| node.path.as_bytes().starts_with(prefix))]
}
