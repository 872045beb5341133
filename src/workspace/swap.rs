//! Replaces files in place for the duration of a check, so that the check uses the workspace's own
//! dependencies and caches.
//!
//! The originals are moved to a directory with a manifest. Undoing is idempotent, so the next
//! process completes it after a crash.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::checkpoint::{CheckpointStore, Entry, PathChange, TreePath};
use crate::events::EventSink;
use crate::files::{self, FileLock};
use crate::git::ObjectDatabase;
use crate::process::platform;
use crate::{limits, text};

const MANIFEST_FILE: &str = "manifest.json";

pub struct Replacement {
    pub path: TreePath,
    pub contents: ReplacementContents,
    /// The check writes this file itself, so a change during the swap is not the user's.
    pub is_check_output: bool,
}

impl Replacement {
    pub fn hide(path: &str) -> Self {
        Self { path: path.into(), contents: ReplacementContents::Hidden, is_check_output: false }
    }
}

#[derive(Clone)]
pub enum ReplacementContents {
    /// A version from a checkpoint, or no file.
    Saved(Option<Entry>),
    Text(String),
    /// No file. The check may generate it again, and otherwise it returns with its old mtime.
    Hidden,
}

#[derive(Serialize, Deserialize)]
struct SwapEntry {
    path: OsString,
    had_original: bool,
    /// The digest of the replacement, or `None` if the path is only removed.
    digest: Option<String>,
    created_directory_count: usize,
    is_hidden: bool,
    is_check_output: bool,
}

struct SwapDirectory<'a> {
    root: &'a Path,
    path: PathBuf,
}

/// Calls `action` while `replacements` are applied to the files in `root`.
pub fn run_with_replacements<T>(
    root: &Path,
    checkpoints: &CheckpointStore,
    replacements: &[Replacement],
    events: &dyn EventSink,
    action: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if replacements.is_empty() {
        return action();
    }
    let directory = SwapDirectory::locate(root);
    let _lock = FileLock::acquire(&directory.path.with_extension("lock"), Duration::from_mins(1))?
        .context("another process is restoring the project's files")?;
    let mut warnings = directory.undo()?;
    let result = (directory.apply(checkpoints, replacements))
        .context("cannot replace files for a check")
        .and_then(|()| action());
    warnings.extend(directory.undo()?);
    warnings.into_iter().try_for_each(|warning| events.warn(warning))?;
    result
}

/// Restores the files that a terminated run left replaced.
pub fn undo_interrupted_swap(root: &Path) -> Result<()> {
    let directory = SwapDirectory::locate(root);
    if directory.path.exists()
        && let Some(_lock) =
            FileLock::acquire(&directory.path.with_extension("lock"), Duration::ZERO)?
    {
        directory.undo()?.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    Ok(())
}

impl<'a> SwapDirectory<'a> {
    /// In a repository, the directory is where `git clean -x` cannot delete it.
    fn locate(root: &'a Path) -> Self {
        let path = match ObjectDatabase::discover(root) {
            Some(git) => {
                let name = format!("cyclopsctl/swap-{}", &text::hash_sha256(&git.prefix)[..8]);
                git.index_file.with_file_name(name)
            }
            None => root.join(files::STATE_DIR).join("swap"),
        };
        Self { root, path }
    }

    fn apply(&self, checkpoints: &CheckpointStore, replacements: &[Replacement]) -> Result<()> {
        let entries = self.stage_replacements(checkpoints, replacements)?;
        files::write_atomic(&self.path.join(MANIFEST_FILE), &[&serde_json::to_string(&entries)?])?;
        // All removals come first, because a file may replace a directory, or the reverse.
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.had_original) {
            move_file(&self.root.join(&entry.path), &self.get_original_path(index))?;
        }
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.digest.is_some())
        {
            let (staged, path) = (self.get_staged_path(index), self.root.join(&entry.path));
            advance_modification_time(
                &staged,
                read_modification_time(&self.get_original_path(index)),
            );
            if clear_path(&path) {
                move_file(&staged, &path)?;
            }
        }
        Ok(())
    }

    fn stage_replacements(
        &self,
        checkpoints: &CheckpointStore,
        replacements: &[Replacement],
    ) -> Result<Vec<SwapEntry>> {
        fs_err::create_dir_all(&self.path)?;
        let mut saved = Vec::new();
        for (index, Replacement { contents, .. }) in replacements.iter().enumerate() {
            match contents {
                ReplacementContents::Saved(after @ Some(_)) => {
                    let path = TreePath::from(&*format!("{index}.staged"));
                    saved.push(PathChange { path, before: None, after: *after });
                }
                ReplacementContents::Text(text) => {
                    fs_err::write(self.get_staged_path(index), text)?
                }
                _ => {}
            }
        }
        checkpoints.apply_changes(&self.path, &saved)?;
        let create_entry = |(index, replacement): (usize, &Replacement)| {
            let (relative_path, is_check_output) =
                (replacement.path.to_path(), replacement.is_check_output);
            let path = self.root.join(&relative_path);
            SwapEntry {
                path: relative_path.as_os_str().into(),
                had_original: fs::symlink_metadata(&path).is_ok_and(|file| !file.is_dir()),
                digest: compute_digest(&self.get_staged_path(index)),
                created_directory_count: (path.ancestors().skip(1))
                    .take_while(|parent| !parent.is_dir())
                    .count(),
                is_hidden: matches!(replacement.contents, ReplacementContents::Hidden),
                is_check_output,
            }
        };
        Ok(replacements.iter().enumerate().map(create_entry).collect())
    }

    /// Returns a warning for each file that was saved during the swap.
    fn undo(&self) -> Result<Vec<String>> {
        let manifest_path = self.path.join(MANIFEST_FILE);
        let describe_failure =
            || format!("cannot restore the files that were moved to {}", self.path.display());
        let manifest = files::read_text(&manifest_path, limits::MAX_DATA_FILE_BYTES)?;
        let entries: Vec<SwapEntry> = serde_json::from_str(manifest.as_deref().unwrap_or("[]"))
            .with_context(describe_failure)?;
        let warnings = self.restore_originals(&entries).with_context(describe_failure)?;
        let _ = fs::remove_file(manifest_path);
        let _ = fs::remove_dir_all(&self.path);
        Ok(warnings)
    }

    fn restore_originals(&self, entries: &[SwapEntry]) -> Result<Vec<String>> {
        let (mut warnings, mut restorable) = (Vec::new(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            let (original, path) = (self.get_original_path(index), self.root.join(&entry.path));
            if entry.had_original && fs::symlink_metadata(&original).is_err() {
                continue;
            }
            let (digest, time) = (compute_digest(&path), read_modification_time(&path));
            if digest.is_some() && (digest == entry.digest || digest == compute_digest(&original)) {
                fs_err::remove_file(&path)?;
            } else if digest.is_some() && entry.is_check_output {
                files::move_to_backup(self.root, &path)?;
            }
            for parent in path.ancestors().skip(1).take(entry.created_directory_count) {
                let _ = fs::remove_dir(parent);
            }
            if entry.had_original {
                restorable.push((entry, original, path, time));
            }
        }
        for (entry, original, path, replaced_time) in restorable {
            if !entry.is_hidden {
                let previous_time = replaced_time.max(read_modification_time(&original));
                advance_modification_time(&original, previous_time);
            }
            if clear_path(&path) {
                move_file(&original, &path)?;
                continue;
            }
            let backup = files::make_backup_path(self.root, &path)?;
            move_file(&original, &backup)?;
            if !entry.is_hidden {
                warnings.push(format!(
                    "{} was saved while a check ran on another version of it; the version from before that check is {}",
                    entry.path.display(),
                    files::format_relative_path(self.root, &backup)
                ));
            }
        }
        Ok(warnings)
    }

    fn get_original_path(&self, index: usize) -> PathBuf {
        self.path.join(format!("{index}.original"))
    }

    fn get_staged_path(&self, index: usize) -> PathBuf {
        self.path.join(format!("{index}.staged"))
    }
}

/// Returns `None` unless `path` is a readable regular file or a symlink.
fn compute_digest(path: &Path) -> Option<String> {
    let contents = match fs::read_link(path) {
        Ok(target) => target.into_os_string().into_encoded_bytes(),
        Err(_) => path.is_file().then(|| fs::read(path).ok())??,
    };
    Some(text::hash_sha256(contents))
}

/// Removes empty directories at `path`, and returns whether a file can be created there.
fn clear_path(path: &Path) -> bool {
    if fs::symlink_metadata(path).is_ok_and(|file| file.is_dir()) {
        let mut children = fs::read_dir(path).into_iter().flatten().flatten();
        return children.all(|child| clear_path(&child.path())) && fs::remove_dir(path).is_ok();
    }
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn read_modification_time(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).and_then(|file| file.modified()).ok()
}

/// Gives `path` an mtime that is at least the current time, and in a later second than
/// `previous_time`: Python validates its bytecode cache by size and whole seconds.
fn advance_modification_time(path: &Path, previous_time: Option<SystemTime>) {
    let seconds = previous_time
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map(|age| age.as_secs());
    let time = SystemTime::now().max(UNIX_EPOCH + Duration::from_secs(seconds.unwrap_or(0) + 1));
    if !path.is_symlink() {
        // Windows requires write access, which a read-only file denies.
        let file = File::options().append(true).open(path).or_else(|_| File::open(path));
        let _ = file.and_then(|file| file.set_modified(time));
    }
}

/// A linked worktree and its git directory can be on different file systems.
fn move_file(source: &Path, destination: &Path) -> io::Result<()> {
    let parent = destination.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs_err::create_dir_all(parent)?;
    match fs_err::rename(source, destination) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        result => return result,
    }
    if let Ok(target) = fs::read_link(source) {
        platform::create_symlink(&target, destination)?;
    } else {
        let (mut original, mut copy) =
            (File::open(source)?, tempfile::NamedTempFile::new_in(parent)?);
        let metadata = original.metadata()?;
        io::copy(&mut original, &mut copy)?;
        copy.as_file().set_modified(metadata.modified()?)?;
        copy.as_file().set_permissions(metadata.permissions())?;
        copy.as_file().sync_all()?;
        copy.persist(destination)?;
    }
    fs_err::remove_file(source)
}
