//! Lists and hashes the repository's files, with or without git.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::blob_id::{BlobId, BlobReader};
use super::ignore_rules::{IgnoreFileCache, IgnoreRules};
use super::parallel::map_in_parallel;
use super::tree::{Entry, Node, Role, SYMLINK_MODE, TreeSnapshot, find_node, select_by_prefix};
use crate::files::STATE_DIR;
use crate::git::{ObjectDatabase, ObjectFormat};
use crate::process::platform;
use crate::temporary_files::is_temporary_file;

/// Compares by content, so a touched or reverted file is unchanged. A file is hashed again only if
/// its metadata changed.
pub struct Scanner {
    root: PathBuf,
    git: Option<ObjectDatabase>,
    managed_paths: Vec<PathBuf>,
    exclude_files: Vec<PathBuf>,
    ignore_files: IgnoreFileCache,
    tracked: TrackedPaths,
    previous_tree: TreeSnapshot,
    /// The paths of this tree keep their roles, whatever happens to the ignore rules or the index.
    frozen_tree: TreeSnapshot,
    frozen_inodes: HashSet<BlobId>,
    has_overridden_role: bool,
}

/// The paths in git's index, and their ancestors.
#[derive(Default)]
struct TrackedPaths {
    index_stat_hash: Option<u64>,
    path_hashes: HashSet<u64>,
    /// A repository that tracks nothing in the project may be a home directory, so only the project
    /// is scanned.
    includes_project: bool,
}

struct Directory {
    path: PathBuf,
    /// The start of its children's `TreePath`s.
    prefix: Vec<u8>,
    rules: IgnoreRules,
    /// Only its tracked files are sources.
    is_ignored: bool,
}

#[derive(Default)]
struct Listing {
    nodes: Vec<Arc<Node>>,
    subdirectories: Vec<Directory>,
    has_overridden_role: bool,
}

/// The values that are constant during one scan.
struct Scan<'a> {
    scanner: &'a Scanner,
    is_own_output: &'a (dyn Fn(&Metadata) -> bool + Sync),
    start_milliseconds: i64,
}

impl Scanner {
    pub fn new(root: &Path, git: Option<ObjectDatabase>, managed_paths: Vec<PathBuf>) -> Self {
        let local_excludes = git.as_ref().map(|git| git.common_directory.join("info/exclude"));
        let global_excludes = ignore::gitignore::gitconfig_excludes_path();
        Self {
            root: root.to_owned(),
            exclude_files: global_excludes.into_iter().chain(local_excludes).collect(),
            git,
            managed_paths,
            ignore_files: IgnoreFileCache::default(),
            tracked: TrackedPaths::default(),
            previous_tree: TreeSnapshot::default(),
            frozen_tree: TreeSnapshot::default(),
            frozen_inodes: HashSet::new(),
            has_overridden_role: false,
        }
    }

    /// Until the next call, the paths of `tree` keep their roles, and its ignored files stay ignored
    /// if they are moved.
    pub fn freeze_roles(&mut self, tree: TreeSnapshot) {
        self.frozen_inodes = tree.iter_role(Role::Ignored).map(|(_, entry)| entry.id).collect();
        self.frozen_tree = tree;
    }

    /// Returns whether `freeze_roles` affected the last scan.
    pub fn has_overridden_role(&self) -> bool {
        self.has_overridden_role
    }

    pub fn scan(&mut self) -> TreeSnapshot {
        self.refresh_tracked_paths();
        let path = self.git.as_ref().map_or(&self.root, |git| &git.top_level).clone();
        let mut rules = IgnoreRules::default();
        for file in &self.exclude_files {
            self.ignore_files.extend_rules(&mut rules, &path, file);
        }
        let prefix = self.get_ancestor_prefix(&path).unwrap_or_default();
        let mut directories = vec![Directory { path, prefix, rules, is_ignored: false }];
        let scan = Scan {
            scanner: self,
            is_own_output: &platform::build_output_file_filter(),
            start_milliseconds: jiff::Timestamp::now().as_millisecond(),
        };
        let mut nodes = Vec::with_capacity(self.previous_tree.nodes().len());
        let mut has_overridden_role = false;
        while !directories.is_empty() {
            let parents = std::mem::take(&mut directories);
            for listing in map_in_parallel(&parents, |parent| scan.list_directory(parent)) {
                nodes.extend(listing.nodes);
                directories.extend(listing.subdirectories);
                has_overridden_role |= listing.has_overridden_role;
            }
        }
        self.has_overridden_role = has_overridden_role;
        self.previous_tree = TreeSnapshot::from_nodes(nodes);
        self.previous_tree.clone()
    }

    /// Returns `None` unless `directory` is the project's root or an ancestor of it.
    fn get_ancestor_prefix(&self, directory: &Path) -> Option<Vec<u8>> {
        Some(b"../".repeat(self.root.strip_prefix(directory).ok()?.iter().count()))
    }

    fn refresh_tracked_paths(&mut self) {
        let Some(git) = &self.git else { return };
        let index_stat_hash = fs::metadata(&git.index_file).ok().as_ref().map(hash_stat);
        if index_stat_hash == self.tracked.index_stat_hash {
            return;
        }
        // If the agent has broken the repository, the previous paths still apply.
        let Ok(paths) = git.list_tracked_paths() else { return };
        let tracked = &mut self.tracked;
        tracked.index_stat_hash = index_stat_hash;
        tracked.path_hashes.clear();
        for mut path in paths.split_str("\0").filter(|path| !path.is_empty()) {
            tracked.includes_project |= !path.starts_with(b"../");
            while tracked.path_hashes.insert(xxh3_64(path))
                && let Some((parent, _)) = path.rsplit_once_str("/")
            {
                path = parent;
            }
        }
    }
}

impl Scan<'_> {
    fn list_directory(&self, directory: &Directory) -> Listing {
        let scanner = self.scanner;
        let children = fs::read_dir(&directory.path).into_iter().flatten().flatten();
        let mut children: Vec<_> = children.map(|child| (child.file_name(), child)).collect();
        children.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        let mut rules = directory.rules.clone();
        for (name, child) in &children {
            if name == ".gitignore" && child.file_type().is_ok_and(|kind| kind.is_file()) {
                scanner.ignore_files.extend_rules(&mut rules, &directory.path, &child.path());
            }
        }
        let managed_names: Vec<_> = (scanner.managed_paths.iter())
            .filter(|path| path.parent() == Some(&directory.path))
            .filter_map(|path| path.file_name())
            .chain([".git", STATE_DIR].map(OsStr::new))
            .collect();
        let [previous_nodes, frozen_nodes] = [&scanner.previous_tree, &scanner.frozen_tree]
            .map(|tree| select_by_prefix(tree.nodes(), &directory.prefix));
        let is_outside_project = directory.prefix.starts_with(b"../");

        let (mut listing, mut path) = (Listing::default(), directory.prefix.clone());
        for (name, child) in &children {
            let mut add_subdirectory = |prefix, is_ignored| {
                let (path, rules) = (child.path(), rules.clone());
                listing.subdirectories.push(Directory { path, prefix, rules, is_ignored });
            };
            if is_outside_project && let Some(prefix) = scanner.get_ancestor_prefix(&child.path()) {
                add_subdirectory(prefix, false);
                continue;
            }
            if managed_names.contains(&&**name)
                || (is_outside_project && !scanner.tracked.includes_project)
            {
                continue;
            }
            let Ok(metadata) = child.metadata() else { continue };
            let is_directory = metadata.is_dir();
            if !(is_directory || metadata.is_file() || metadata.is_symlink())
                || (self.is_own_output)(&metadata)
            {
                continue;
            }
            path.truncate(directory.prefix.len());
            path.extend_from_slice(name.as_encoded_bytes());
            let is_ignored =
                || directory.is_ignored || rules.is_ignored(&child.path(), is_directory);
            let current_role = self.determine_role(&path, name, is_directory, is_ignored);
            let frozen_role = self.find_frozen_role(find_node(frozen_nodes, &path), &metadata);
            let role = frozen_role.unwrap_or(current_role);
            if role == Role::Directory {
                add_subdirectory([&path[..], b"/"].concat(), is_ignored());
            }
            listing.has_overridden_role |= role != current_role;
            let previous = find_node(previous_nodes, &path);
            listing.nodes.push(self.build_node(&path, child, &metadata, role, previous));
        }
        listing
    }

    fn determine_role(
        &self,
        path: &[u8],
        name: &OsStr,
        is_directory: bool,
        is_ignored: impl Fn() -> bool,
    ) -> Role {
        let is_tracked = self.scanner.tracked.path_hashes.contains(&xxh3_64(path));
        let is_temporary = || is_temporary_file(name, path.split_str("/").count());
        match is_directory {
            true if !is_tracked && (is_temporary() || is_ignored()) => Role::Ignored,
            true => Role::Directory,
            false if is_tracked => Role::Source,
            false if crate::secrets::is_env_file(Path::new(name)) => Role::Env,
            false if is_ignored() => Role::Ignored,
            false if is_temporary() => Role::Temporary,
            false => Role::Source,
        }
    }

    fn find_frozen_role(&self, frozen: Option<&Arc<Node>>, metadata: &Metadata) -> Option<Role> {
        let inodes = &self.scanner.frozen_inodes;
        match (frozen.map(|node| node.entry.role), metadata.is_dir()) {
            (role @ Some(Role::Ignored), _)
            | (role @ Some(Role::Directory), true)
            | (role @ Some(Role::Source | Role::Env), false) => role,
            _ => inodes.contains(&identify_inode(metadata)).then_some(Role::Ignored),
        }
    }

    fn build_node(
        &self,
        path: &[u8],
        file: &DirEntry,
        metadata: &Metadata,
        role: Role,
        previous: Option<&Arc<Node>>,
    ) -> Arc<Node> {
        let stat_hash = Some(hash_stat(metadata));
        if let Some(node) = previous
            && (node.stat_hash, node.entry.role) == (stat_hash, role)
        {
            return node.clone();
        }
        let format = self.scanner.git.as_ref().map_or(ObjectFormat::Sha1, |git| git.format);
        let hash_contents =
            || BlobReader::open(&file.path(), metadata)?.copy_and_hash(format, io::sink());
        let (role, id) = match role {
            Role::Directory => (role, BlobId::default()),
            Role::Ignored => (role, identify_inode(metadata)),
            _ => match hash_contents() {
                Ok(id) => (role, id),
                // The file is being rewritten. Saving the checkpoint reads it again.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    (role, BlobId::default())
                }
                Err(_) => (Role::Ignored, identify_inode(metadata)),
            },
        };
        let mode = if metadata.is_symlink() { SYMLINK_MODE } else { platform::get_mode(metadata) };
        Arc::new(Node {
            path: path.into(),
            entry: Entry { role, mode, id },
            stat_hash: stat_hash.filter(|_| self.is_timestamp_stable(metadata)),
        })
    }

    /// A second write within the file system's timestamp resolution would leave the same metadata.
    fn is_timestamp_stable(&self, metadata: &Metadata) -> bool {
        let (seconds, nanoseconds) = platform::get_change_time(metadata);
        let tick = if nanoseconds == 0 { 2000 } else { 20 };
        seconds.saturating_mul(1000).saturating_add(nanoseconds / 1_000_000 + tick)
            < self.start_milliseconds
    }
}

fn hash_stat(metadata: &Metadata) -> u64 {
    let (seconds, nanoseconds) = platform::get_change_time(metadata);
    let fields =
        [metadata.len(), platform::get_inode(metadata), seconds as u64, nanoseconds as u64];
    xxh3_64(fields.map(u64::to_le_bytes).as_flattened())
}

/// Returns a value that a rename preserves. It includes a time, because inode numbers are reused.
fn identify_inode(metadata: &Metadata) -> BlobId {
    let time = metadata.created().or_else(|_| metadata.modified()).ok();
    let age = time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let fields = [platform::get_inode(metadata).into(), age.unwrap_or_default().as_nanos()];
    BlobId::from_bytes(&xxh3_128(fields.map(u128::to_le_bytes).as_flattened()).to_le_bytes())
}
