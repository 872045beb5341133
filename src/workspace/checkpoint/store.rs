//! Saves and loads checkpoints. They are in git's common directory, where `git clean` cannot reach
//! them, or in `.cyclopsctl/checkpoints/` without git.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::blobs::{BLOBS_DIRECTORY, Blobs, ENV_DIRECTORY};
use super::manifest::{Manifest, write_manifest};
use super::tree::{Entry, TreePath, TreeSnapshot, find_node};
use crate::error::make_user_error;
use crate::events::CheckpointId;
use crate::files::{self, STATE_DIR};
use crate::git::ObjectDatabase;

pub const MANIFESTS_DIRECTORY: &str = "manifests";
const LOCK_FILE: &str = "lock";
const STORE_DIRECTORY: &str = "checkpoints";
/// Limits the number of files that loading a checkpoint reads.
const MAX_DELTA_COUNT: usize = 200;
/// For fewer new files, a copy is faster than asking git whether it has them.
const MIN_FILES_FOR_GIT_LOOKUP: usize = 100;

pub struct CheckpointStore {
    pub(super) root: PathBuf,
    pub(super) blobs: Blobs,
    latest: Option<SavedTree>,
    /// A shared lock, which keeps `prune` from deleting what the next checkpoint will refer to.
    lock: Option<File>,
}

struct SavedTree {
    id: CheckpointId,
    tree: TreeSnapshot,
    delta_count: usize,
}

impl CheckpointStore {
    /// Creates no file.
    pub fn new(root: &Path, git: Option<ObjectDatabase>) -> Self {
        let in_project = root.join(STATE_DIR).join(STORE_DIRECTORY);
        let in_git = git.as_ref().map(|git| git.common_directory.join("cyclopsctl"));
        let directory = match in_git.map(|parent| parent.join(STORE_DIRECTORY)) {
            // The project got its repository after its first checkpoints.
            Some(in_git) if in_project.is_dir() && move_store(&in_project, &in_git).is_err() => {
                in_project
            }
            in_git => in_git.unwrap_or(in_project),
        };
        Self { root: root.to_owned(), blobs: Blobs::new(directory, git), latest: None, lock: None }
    }

    /// Saves the scanned `tree`. The result differs from it if a file has changed since the scan.
    pub fn save(&mut self, tree: &TreeSnapshot) -> Result<TreeSnapshot> {
        self.write_checkpoint(tree).map_err(|error| {
            files::make_write_error(&self.blobs.directory, &error)
                .context("cannot save a checkpoint")
        })
    }

    /// Makes the saved `tree` as recent as the latest checkpoint, and lists its files again if the
    /// store has been deleted since.
    pub fn renew(&self, tree: &TreeSnapshot) -> Result<()> {
        let result = self.save_manifest(tree).map(drop);
        result.map_err(|error| files::make_write_error(&self.blobs.directory, &error))
    }

    fn write_checkpoint(&mut self, tree: &TreeSnapshot) -> io::Result<TreeSnapshot> {
        self.latest.take_if(|latest| !get_manifest_path(&self.blobs, &latest.id).exists());
        let mut nodes: Vec<_> = match &self.latest {
            Some(latest) => (tree.diff_all(&latest.tree).iter())
                .filter_map(|change| find_node(tree.nodes(), change.path.as_bytes()))
                .map(|node| &**node)
                .collect(),
            None => {
                self.create_directories()?;
                tree.nodes().iter().map(|node| &**node).collect()
            }
        };
        nodes.retain(|node| node.entry.has_contents());
        if self.latest.is_none() || nodes.len() >= MIN_FILES_FOR_GIT_LOOKUP {
            self.blobs.remove_committed(&mut nodes);
        }
        let changed = self.blobs.save_files(&self.root, &nodes)?;
        let tree = if changed.is_empty() { tree.clone() } else { tree.with_entries(changed) };
        let (id, delta_count) = self.save_manifest(&tree)?;
        self.latest = Some(SavedTree { id, tree: tree.clone(), delta_count });
        Ok(tree)
    }

    pub(super) fn create_blob_directory(&self) -> io::Result<()> {
        fs_err::create_dir_all(self.blobs.directory.join(BLOBS_DIRECTORY))
    }

    fn create_directories(&mut self) -> io::Result<()> {
        let directory = &self.blobs.directory;
        for name in [MANIFESTS_DIRECTORY, BLOBS_DIRECTORY, ENV_DIRECTORY] {
            fs::create_dir_all(directory.join(name))?;
        }
        let lock =
            File::options().create(true).read(true).append(true).open(directory.join(LOCK_FILE));
        self.lock.insert(lock?).lock_shared()?;
        fs::write(directory.join(".gitignore"), "*\n")
    }

    /// Returns `None` if the store is in use or does not exist.
    pub(super) fn try_lock_exclusively(&self) -> Option<File> {
        File::open(self.blobs.directory.join(LOCK_FILE)).ok().filter(|file| file.try_lock().is_ok())
    }

    /// Also returns the number of deltas between `tree` and a full manifest of this process.
    pub(super) fn save_manifest(&self, tree: &TreeSnapshot) -> io::Result<(CheckpointId, usize)> {
        let id = tree.compute_id();
        let path = get_manifest_path(&self.blobs, &id);
        // The first manifest is always full, or `prune` could never delete those of earlier runs.
        if let Some(latest) = &self.latest
            && let Ok(existing) = File::options().append(true).open(&path)
            && existing.metadata()?.len() > 0
        {
            // `prune` selects checkpoints by this time.
            existing.set_modified(SystemTime::now())?;
            return Ok((id, latest.delta_count));
        }
        let mut file = NamedTempFile::new_in(&self.blobs.directory)?;
        let base = self.latest.as_ref().filter(|latest| latest.delta_count < MAX_DELTA_COUNT);
        if let Some(base) = base {
            let changes = tree.diff_all(&base.tree);
            let entries = changes.iter().map(|change| (&change.path, change.after));
            write_manifest(&mut file, Some(&base.id), entries)?;
        } else {
            let entries = tree.nodes().iter().map(|node| (&node.path, Some(node.entry)));
            write_manifest(&mut file, None, entries)?;
        }
        self.blobs.persist(file, path)?;
        Ok((id, base.map_or(0, |base| base.delta_count + 1)))
    }

    pub fn load(&self, id: &CheckpointId) -> Result<TreeSnapshot> {
        let (mut deltas, mut visited, mut next_id) = (Vec::new(), HashSet::new(), Some(id.clone()));
        while let Some(id) = next_id.filter(|id| visited.insert(id.clone())) {
            let manifest = self.read_manifest(&id)?;
            deltas.push(manifest.entries);
            next_id = manifest.base;
        }
        let tree = TreeSnapshot::default().with_entries(deltas.into_iter().rev().flatten());
        if tree.compute_id() == *id { Ok(tree) } else { Err(self.make_corruption_error(id)) }
    }

    pub(super) fn read_manifest(&self, id: &CheckpointId) -> Result<Manifest> {
        match fs_err::read(get_manifest_path(&self.blobs, id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(make_user_error(
                format!("checkpoint {id} has been pruned or deleted"),
                "use `git log` or a backup to find that version",
            )),
            bytes => Manifest::parse(&bytes?).ok_or_else(|| self.make_corruption_error(id)),
        }
    }

    fn make_corruption_error(&self, id: &CheckpointId) -> anyhow::Error {
        let path = get_manifest_path(&self.blobs, id);
        make_user_error(format!("checkpoint {} is corrupt", path.display()), "delete that file")
    }

    /// Returns the contents of `path` in the saved `tree`, or the target if it is a symlink.
    pub fn read_file(&self, tree: &TreeSnapshot, path: &TreePath) -> Result<Option<Vec<u8>>> {
        let entry = tree.get(path).filter(Entry::has_contents);
        self.blobs.fetch(entry)?;
        entry.map(|entry| self.blobs.read_contents(path, entry)).transpose()
    }

    /// Returns the files written since the last call, for the caller to sync.
    pub fn take_unsynced_paths(&self) -> Vec<PathBuf> {
        self.blobs.take_unsynced_paths()
    }
}

pub fn get_manifest_path(blobs: &Blobs, id: &CheckpointId) -> PathBuf {
    blobs.directory.join(MANIFESTS_DIRECTORY).join(&id.0)
}

fn move_store(source: &Path, destination: &Path) -> io::Result<()> {
    destination.parent().map(fs::create_dir_all).transpose()?;
    fs::rename(source, destination)
}
