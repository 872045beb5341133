//! File contents by id: in the store's directory, or else in git.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::blob_id::{BlobId, BlobReader};
use super::parallel::map_in_parallel;
use super::tree::{Entry, Node, Role, TreePath};
use crate::error::make_user_error;
use crate::files;
use crate::git::{ObjectDatabase, ObjectFormat};

pub const BLOBS_DIRECTORY: &str = "blobs";
pub const ENV_DIRECTORY: &str = "env";

pub struct Blobs {
    pub directory: PathBuf,
    pub git: Option<ObjectDatabase>,
    unsynced_paths: Mutex<Vec<PathBuf>>,
}

impl Blobs {
    pub fn new(directory: PathBuf, git: Option<ObjectDatabase>) -> Self {
        Self { directory, git, unsynced_paths: Mutex::default() }
    }

    pub fn get_path(&self, entry: Entry) -> PathBuf {
        let name = if entry.role == Role::Env { ENV_DIRECTORY } else { BLOBS_DIRECTORY };
        self.directory.join(name).join(entry.id.to_string())
    }

    /// Removes from `nodes` those whose contents `HEAD` has, byte for byte.
    pub fn remove_committed(&self, nodes: &mut Vec<&Node>) {
        let ids =
            self.git.as_ref().and_then(|git| git.collect_blob_ids("HEAD", BlobId::parse).ok());
        let ids: HashSet<_> = ids.unwrap_or_default();
        nodes.retain(|node| node.entry.role == Role::Env || !ids.contains(&node.entry.id));
    }

    /// Copies the files of `nodes`, and returns the entries of those that changed after the scan.
    pub fn save_files(
        &self,
        root: &Path,
        nodes: &[&Node],
    ) -> io::Result<Vec<(TreePath, Option<Entry>)>> {
        let save = |node: &&Node| {
            let entry = self.save_file(&root.join(node.path.to_path()), node.entry)?;
            Ok((entry != Some(node.entry)).then(|| (node.path.clone(), entry)))
        };
        map_in_parallel(nodes, save).into_iter().filter_map(io::Result::transpose).collect()
    }

    /// Returns `None` if `path` is no longer a readable file.
    fn save_file(&self, path: &Path, entry: Entry) -> io::Result<Option<Entry>> {
        if self.contains(entry) {
            return Ok(Some(entry));
        }
        let metadata = fs::symlink_metadata(path).ok();
        let metadata = metadata.filter(|metadata| metadata.is_file() || metadata.is_symlink());
        let Some(Ok(reader)) = metadata.map(|metadata| BlobReader::open(path, &metadata)) else {
            return Ok(None);
        };
        match self.save_blob(reader, entry) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            result => result.map(Some),
        }
    }

    /// Returns `entry` with the id of the contents that `reader` provided.
    pub fn save_blob(&self, reader: BlobReader, entry: Entry) -> io::Result<Entry> {
        let format = self.git.as_ref().map_or(ObjectFormat::Sha1, |git| git.format);
        let mut file = NamedTempFile::new_in(&self.directory)?;
        let entry = Entry { id: reader.copy_and_hash(format, &mut file)?, ..entry };
        self.persist(file, self.get_path(entry)).map(|()| entry)
    }

    /// A power failure can leave an empty file, so an empty one is written again.
    fn contains(&self, entry: Entry) -> bool {
        fs::metadata(self.get_path(entry)).is_ok_and(|metadata| metadata.len() > 0)
    }

    /// `file` has mode 0600, and is not synced.
    pub fn persist(&self, file: NamedTempFile, path: PathBuf) -> io::Result<()> {
        file.persist(&path)?;
        self.unsynced_paths.lock().unwrap_or_else(PoisonError::into_inner).push(path);
        Ok(())
    }

    pub fn take_unsynced_paths(&self) -> Vec<PathBuf> {
        std::mem::take(&mut self.unsynced_paths.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Copies the blobs that only git has into the store, with one process.
    pub fn fetch(&self, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
        let missing: HashSet<_> = (entries.into_iter())
            .filter(|entry| entry.has_contents() && !self.get_path(*entry).is_file())
            .map(|entry| entry.id.to_string())
            .collect();
        let Some(git) = self.git.as_ref().filter(|_| !missing.is_empty()) else { return Ok(()) };
        git.read_blobs(missing, |id, contents: &mut dyn Read| {
            let mut file = NamedTempFile::new_in(&self.directory)?;
            io::copy(contents, &mut file)?;
            self.persist(file, self.directory.join(BLOBS_DIRECTORY).join(id))
        })
    }

    /// Copies the contents of a fetched `entry` to `output`, and verifies their hash.
    pub fn copy_contents(&self, path: &TreePath, entry: Entry, output: impl Write) -> Result<()> {
        let make_error = |state| {
            make_user_error(
                format!("the saved contents of {path} are {state}"),
                "recover that version of the file from git or from a backup",
            )
        };
        let blob_path = self.get_path(entry);
        let file = File::open(&blob_path).ok().filter(|_| entry.id != BlobId::default());
        let file = file.ok_or_else(|| make_error("missing"))?;
        let size = file.metadata()?.len();
        let id = BlobReader::new(file, size)
            .copy_and_hash(entry.id.get_format(), output)
            .map_err(|error| files::make_write_error(&path.to_path(), &error))?;
        if id == entry.id { Ok(()) } else { Err(make_error("corrupt")) }
    }

    /// Returns the contents of a fetched `entry`.
    pub fn read_contents(&self, path: &TreePath, entry: Entry) -> Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.copy_contents(path, entry, &mut contents).map(|()| contents)
    }
}
