//! The user's notes for a task's agent, in `.cyclopsctl/runs/notes/`. Each note is one file, so
//! writers need no lock.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::tasks::TaskId;
use crate::{files, limits, secrets, text};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum NoteDelivery {
    NextMessage,
    Immediate,
}

impl NoteDelivery {
    fn get_extension(self) -> &'static str {
        match self {
            Self::NextMessage => "next",
            Self::Immediate => "now",
        }
    }

    pub fn from_path(path: &Path) -> Self {
        if Self::Immediate.applies_to(path) { Self::Immediate } else { Self::NextMessage }
    }

    pub fn applies_to(self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == self.get_extension())
    }
}

#[derive(Clone)]
pub struct NoteStore {
    directory: PathBuf,
}

impl NoteStore {
    pub fn new(runs_directory: &Path, tag: &str, task: &TaskId) -> Self {
        let hash = text::hash_sha256(format!("{tag}\0{task}"));
        Self { directory: runs_directory.join("notes").join(&hash[..16]) }
    }

    pub fn add_note(&self, note: &str, delivery: NoteDelivery) -> Result<()> {
        let (time, pid) = (jiff::Timestamp::now().as_nanosecond(), std::process::id());
        let name = format!("{time:020}-{pid}.{}", delivery.get_extension());
        files::write_atomic(&self.directory.join(name), &[&secrets::redact(note)])
    }

    /// Returns the notes' paths, oldest first.
    pub fn list_paths(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| {
            NoteDelivery::NextMessage.applies_to(path) || NoteDelivery::Immediate.applies_to(path)
        });
        paths.sort_unstable();
        paths
    }

    pub fn read_note(path: &Path) -> Result<Option<String>> {
        files::read_text(path, limits::MAX_PROMPT_FILE_BYTES)
    }

    pub fn delete_notes(&self) {
        let _ = fs::remove_dir_all(&self.directory);
    }
}
