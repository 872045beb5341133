//! The files that judge an agent: the config, the prompts and the handover template.
//!
//! The baseline has a copy of them while a cycle runs, so a copy that remains indicates a crash.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use crate::config::Project;
use crate::handover::HandoverWriter;
use crate::journal::ActiveRun;
use crate::{files, limits};

const COPY_FILE: &str = "frozen-files.json";

#[derive(Default, Serialize, Deserialize)]
pub struct FrozenFiles(Vec<FrozenFile>);

#[derive(PartialEq, Serialize, Deserialize)]
struct FrozenFile {
    /// Relative to the project root.
    path: PathBuf,
    /// `None` if the file does not exist.
    text: Option<String>,
    link_target: Option<PathBuf>,
}

impl FrozenFiles {
    /// Omits files outside the root, which other projects may share.
    pub fn read(project: &Project) -> Self {
        let (settings, template) =
            (&project.settings, HandoverWriter::get_template_path(&project.root));
        let paths = (project.config_files.iter())
            .chain([&settings.update_handover, &template])
            .chain(Some(&settings.first_prompt).filter(|path| path.exists()))
            .filter(|path| **path != settings.current_handover);
        let relative_paths = paths.filter_map(|path| path.strip_prefix(&project.root).ok());
        Self(relative_paths.filter_map(|path| FrozenFile::read(&project.root, path)).collect())
    }

    pub fn save_copy(&self, baseline: &Baseline) -> Result<()> {
        baseline.write_file(COPY_FILE, &serde_json::to_string(self)?)
    }

    /// After this call, a change to the files is attributed to the user.
    pub fn delete_copy(baseline: &Baseline) {
        baseline.delete_file(COPY_FILE);
    }

    /// Reverts each changed file, and returns one message for each.
    pub fn restore(&self, root: &Path) -> Result<Vec<String>> {
        let is_changed =
            |file: &&FrozenFile| FrozenFile::read(root, &file.path).as_ref() != Some(file);
        self.0.iter().filter(is_changed).map(|file| file.restore(root)).collect()
    }

    /// Calls `restore` for each cycle that a crash interrupted. The config is not valid before that.
    pub fn restore_after_crash(root: &Path) -> Result<Vec<String>> {
        let mut messages = Vec::new();
        for baseline in Baseline::list_all(root) {
            // A partial copy was written before any turn, so there is nothing to revert.
            if let Some(copy) = baseline.read_file(COPY_FILE)?
                && let Ok(frozen) = serde_json::from_str::<Self>(&copy)
                && ActiveRun::find(root)?.is_none()
            {
                let restored = frozen.restore(root)?;
                if !restored.is_empty() {
                    Self::delete_copy(&baseline);
                }
                messages.extend(restored);
            }
        }
        Ok(messages)
    }
}

impl FrozenFile {
    /// Returns `None` if `path` exists and is not a readable text file.
    fn read(root: &Path, path: &Path) -> Option<Self> {
        let full_path = root.join(path);
        // `read_text` rejects a FIFO and a huge file, but it also removes a BOM.
        let text = match files::read_text(&full_path, limits::MAX_PROMPT_FILE_BYTES).ok()? {
            Some(_) => Some(fs::read_to_string(&full_path).ok()?),
            None => None,
        };
        Some(Self { path: path.into(), text, link_target: fs::read_link(&full_path).ok() })
    }

    fn restore(&self, root: &Path) -> Result<String> {
        let path = root.join(&self.path);
        let mut backup = files::create_backup(root, &path)?;
        // A write through a new symlink would overwrite another file.
        let is_new_link = path.is_symlink() && fs::read_link(&path).ok() != self.link_target;
        if path.is_dir() && !path.is_symlink() {
            let parent = tempfile::tempdir_in(files::create_ignored_directory(root, "kept")?)?;
            fs::rename(
                &path,
                backup.insert(parent.keep().join(path.file_name().unwrap_or_default())),
            )?;
        } else if is_new_link || (self.text.is_none() && path.exists()) {
            fs::remove_file(&path)?;
        }
        #[cfg(unix)]
        if let Some(target) = self.link_target.as_ref().filter(|_| !path.is_symlink()) {
            let _ = fs::remove_file(&path);
            std::os::unix::fs::symlink(target, &path)?;
        }
        if let Some(text) = &self.text {
            files::write_atomic(&path, &[text])?;
        }
        let suffix =
            backup.map(|path| format!(" (backup: {})", files::format_relative_path(root, &path)));
        Ok(format!(
            "{} changed during the cycle, and has been reverted{}",
            files::format_relative_path(root, &path),
            suffix.unwrap_or_default()
        ))
    }
}
