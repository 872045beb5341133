//! Writes saved files into a directory.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::parallel::map_in_parallel;
use super::store::CheckpointStore;
use super::tree::{Entry, PathChange, Role};
use crate::files;
use crate::process::platform;

impl CheckpointStore {
    /// Gives each path in `directory` its `after` state. The `before` states must be saved. Any
    /// other file at a required path is moved to `.cyclopsctl/kept/`, and its new path is returned.
    /// Follows no symlink, and changes nothing if saved contents are missing.
    pub fn apply_changes(&self, directory: &Path, changes: &[PathChange]) -> Result<Vec<PathBuf>> {
        let mut changes = changes.to_vec();
        for change in &mut changes {
            change.before.take_if(|entry| entry.role == Role::Ignored);
            change.after.take_if(|entry| entry.role == Role::Ignored);
        }
        changes.sort_by(|left, right| left.path.cmp(&right.path));
        self.ensure_restorable(&changes)?;

        let mut backups = Vec::new();
        // Reverse path order puts a directory after its contents.
        for change in changes.iter().rev() {
            remove_previous(directory, change)
                .with_context(|| format!("cannot remove {}", change.path))?;
        }
        for change in &changes {
            if let Some(entry) = change.after {
                self.write_entry(directory, change, entry, &mut backups)
                    .with_context(|| format!("cannot restore {}", change.path))?;
            }
        }
        // Last, because a directory's mode may forbid writes.
        for PathChange { path, after, .. } in changes.iter().rev() {
            if let Some(Entry { role: Role::Directory, mode, .. }) = after {
                platform::set_mode(&directory.join(path.to_path()), *mode)?;
            }
        }
        Ok(backups)
    }

    /// Verifies the contents to write, and syncs the copies of those to overwrite.
    pub(super) fn ensure_restorable(&self, changes: &[PathChange]) -> Result<()> {
        self.blobs.fetch(changes.iter().filter_map(|change| change.after))?;
        let prepare = |PathChange { path, before, after }: &PathChange| {
            if let Some(entry) = before.filter(Entry::has_contents)
                && let Ok(copy) = File::options().append(true).open(self.blobs.get_path(entry))
            {
                copy.sync_data()?;
            }
            let entry = after.filter(Entry::has_contents);
            entry.map_or(Ok(()), |entry| self.blobs.copy_contents(path, entry, io::sink()))
        };
        map_in_parallel(changes, prepare).into_iter().collect()
    }

    fn write_entry(
        &self,
        directory: &Path,
        change: &PathChange,
        entry: Entry,
        backups: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let (relative_path, mut path) = (change.path.to_path(), directory.to_owned());
        let mut components = relative_path.components().peekable();
        while let Some(component) = components.next() {
            path.push(component);
            let is_directory = components.peek().is_some() || entry.role == Role::Directory;
            let is_saved = !is_directory && change.before.is_some_and(|old| old.has_contents());
            match fs::symlink_metadata(&path) {
                Ok(existing) if existing.is_dir() && is_directory => continue,
                Ok(existing) if !existing.is_dir() && is_saved => {}
                Ok(existing) if existing.is_dir() && remove_empty_directories(&path) => {}
                Ok(_) => backups.push(files::move_to_backup(&self.root, &path)?),
                Err(_) => {}
            }
            if is_directory {
                fs::create_dir_all(&path)?;
            }
        }
        let Some(parent) = path.parent().filter(|_| entry.has_contents()) else { return Ok(()) };
        let builder = files::build_temp_file_builder();
        let temporary = if entry.is_symlink() {
            let target = self.blobs.read_contents(&change.path, entry)?;
            let create = |link: &Path| platform::create_symlink(&target.to_path_lossy(), link);
            builder.make_in(parent, create)?.into_temp_path()
        } else {
            let mut file = builder.tempfile_in(parent)?;
            self.blobs.copy_contents(&change.path, entry, &mut file)?;
            platform::set_mode(file.path(), entry.mode)?;
            file.into_temp_path()
        };
        Ok(temporary.persist(&path)?)
    }
}

/// Removes the `before` state of `change`, unless writing its `after` state replaces it.
fn remove_previous(directory: &Path, change: &PathChange) -> io::Result<()> {
    let Some(before) = change.before else { return Ok(()) };
    let relative_path = change.path.to_path();
    let is_replaced = change.after.is_some_and(|new| new.has_contents() == before.has_contents());
    let mut parents = relative_path
        .ancestors()
        .skip(1)
        .filter(|parent| matches!(parent.components().next_back(), Some(Component::Normal(_))));
    if is_replaced || parents.any(|parent| directory.join(parent).is_symlink()) {
        return Ok(());
    }
    let path = directory.join(relative_path);
    match fs::symlink_metadata(&path) {
        Ok(existing) if !existing.is_dir() && before.has_contents() => fs::remove_file(path),
        // A directory that still has ignored files remains.
        Ok(existing) if existing.is_dir() => fs::remove_dir(path).or(Ok(())),
        _ => Ok(()),
    }
}

/// Removes the directories under `path` that contain no file, and returns whether `path` is one.
fn remove_empty_directories(path: &Path) -> bool {
    for child in fs::read_dir(path).into_iter().flatten().flatten() {
        if child.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_empty_directories(&child.path());
        }
    }
    fs::remove_dir(path).is_ok()
}
