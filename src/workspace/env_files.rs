//! Restores the values that a cycle removes from untracked `.env*` files, which git cannot restore.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::baseline::Baseline;
use super::checkout::Workspace;
use super::checkpoint::{Entry, PathChange, Role, TreePath, TreeSnapshot};
use super::env_values::{Loss, merge_lost_values};
use crate::events::{CheckpointId, EventSink};
use crate::process::platform;
use crate::{files, limits, secrets, text};

/// Has the id of the checkpoint whose values are protected. It remains only after a crash.
const MARKER_FILE: &str = "env-checkpoint";

/// The contents of a cycle's `.env*` files, when it started or was resumed.
pub struct EnvFiles(Vec<EnvFile>);

struct EnvFile {
    path: TreePath,
    entry: Entry,
    contents: Vec<u8>,
}

impl EnvFiles {
    /// Also restores the values that were deleted since the checkpoint `start`, and after a crash
    /// those that were changed.
    pub fn load(
        workspace: &mut Workspace,
        start: &TreeSnapshot,
        baseline: &Baseline,
        events: &dyn EventSink,
    ) -> Result<Self> {
        let marker = baseline.read_file(MARKER_FILE)?;
        let protected = marker.and_then(|id| workspace.checkpoints.load(&CheckpointId(id)).ok());
        let (start, loss) = protected
            .as_ref()
            .map_or((start, Loss::Deleted), |tree| (tree, Loss::DeletedOrChanged));
        let mut env_files = Vec::new();
        for (path, entry) in start.iter_role(Role::Env) {
            let saved = workspace.checkpoints.read_file(start, path)?;
            let contents = saved.filter(|_| !entry.is_symlink()).unwrap_or_default();
            let mut file = EnvFile { path: path.clone(), entry, contents };
            file.restore(workspace, loss, events)?;
            let current = read_contents(&workspace.project.root.join(path.to_path()));
            file.contents = current.unwrap_or(file.contents);
            secrets::register_env_file(&file.contents);
            env_files.push(file);
        }
        if !env_files.is_empty() {
            baseline.write_file(MARKER_FILE, &workspace.save_checkpoint()?.compute_id().0)?;
        }
        Ok(Self(env_files))
    }

    /// After this call, a changed value is attributed to the user.
    pub fn delete_marker(baseline: &Baseline) {
        baseline.delete_file(MARKER_FILE);
    }

    pub fn restore_values(&self, workspace: &mut Workspace, events: &dyn EventSink) -> Result<()> {
        self.0.iter().try_for_each(|file| file.restore(workspace, Loss::DeletedOrChanged, events))
    }
}

impl EnvFile {
    fn restore(&self, workspace: &mut Workspace, loss: Loss, events: &dyn EventSink) -> Result<()> {
        let project = workspace.project;
        let path = project.root.join(self.path.to_path());
        if fs::symlink_metadata(&path).is_err() {
            if self.has_moved_with_directory(workspace, &path) {
                return Ok(());
            }
            let change =
                PathChange { path: self.path.clone(), before: None, after: Some(self.entry) };
            workspace.checkpoints.apply_changes(&project.root, &[change])?;
            if !self.entry.is_symlink() {
                write_contents(&path, &self.contents)?;
            }
            workspace.invalidate_tree();
            return events.warn(format!("{} was deleted, and has been restored", self.path));
        }
        let current = read_contents(&path);
        let merged = current.and_then(|current| merge_lost_values(&self.contents, &current, loss));
        let Some((contents, names)) = merged else { return Ok(()) };
        let Some(backup) = files::create_backup(&project.root, &path)? else { return Ok(()) };
        platform::set_mode(&backup, 0o600)?;
        write_contents(&path, &contents)?;
        workspace.invalidate_tree();
        events.warn(format!(
            "{} lost the value of {}, which has been restored (backup: {})",
            self.path,
            text::format_list(names),
            project.format_path(&backup)
        ))
    }

    fn has_moved_with_directory(&self, workspace: &mut Workspace, path: &Path) -> bool {
        if path.parent().is_some_and(Path::is_dir) {
            return false;
        }
        workspace.invalidate_tree();
        workspace.get_tree().iter_role(Role::Env).any(|(_, entry)| entry.id == self.entry.id)
    }
}

pub(super) fn read_contents(path: &Path) -> Option<Vec<u8>> {
    let metadata = fs::metadata(path).ok()?;
    let is_readable = metadata.is_file() && metadata.len() <= limits::MAX_SETTINGS_FILE_BYTES;
    is_readable.then(|| fs::read(path).ok())?
}

fn write_contents(path: &Path, contents: &[u8]) -> Result<()> {
    files::write_atomic_with(path, |mut file| file.write_all(contents))
}
