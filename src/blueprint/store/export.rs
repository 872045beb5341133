//! Exports a blueprint's files. The store records the hash of every exported text, so a file with
//! an unknown hash is user-modified, even if its directory was moved.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::database::Store;
use crate::blueprint::Blueprint;
use crate::blueprint::manifest::hash_file_text;
use crate::blueprint::render::{self, PrdNotes, RenderedFile};
use crate::{files, limits};

#[derive(Serialize)]
pub struct ExportedFile {
    pub name: &'static str,
    pub result: ExportOutcome,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportOutcome {
    Written,
    Unchanged,
    /// The file is user-modified, so the export went to `NAME.new`.
    #[serde(rename = "beside")]
    WrittenAsNew,
    /// Both the file and `NAME.new` are user-modified.
    #[serde(rename = "withheld")]
    Skipped,
    /// The file was obsolete and unmodified.
    Removed,
}

#[derive(PartialEq)]
enum FileState {
    Missing,
    /// Holds the hash of the contents.
    Unmodified(String),
    Modified,
}

impl Store {
    pub fn export_files(
        &self,
        blueprint: &Blueprint,
        output_directory: &Path,
    ) -> Result<Vec<ExportedFile>> {
        let current = blueprint.render_files();
        // Record before writing, so that an exported file is not classified as modified after a
        // crash.
        self.record_hashes(current.iter().map(|file| hash_file_text(&file.text)))?;
        let mut exported = Vec::new();
        for file in &current {
            exported.push(ExportedFile {
                name: file.name,
                result: self.export_file(file, output_directory)?,
            });
        }
        let render_previous = |design| render::render_files(design, &PrdNotes::default());
        for old in blueprint.previous.iter().flat_map(render_previous) {
            let is_obsolete = current.iter().all(|file| file.name != old.name);
            if is_obsolete && self.remove_if_unmodified(&output_directory.join(old.name))? {
                exported.push(ExportedFile { name: old.name, result: ExportOutcome::Removed });
            }
        }
        Ok(exported)
    }

    fn export_file(&self, file: &RenderedFile, output_directory: &Path) -> Result<ExportOutcome> {
        let new_path = output_directory.join(format!("{}.new", file.name));
        match self.write_unless_modified(&output_directory.join(file.name), &file.text)? {
            ExportOutcome::Skipped => {
                Ok(match self.write_unless_modified(&new_path, &file.text)? {
                    ExportOutcome::Skipped => ExportOutcome::Skipped,
                    _ => ExportOutcome::WrittenAsNew,
                })
            }
            outcome => self.remove_if_unmodified(&new_path).map(|_| outcome),
        }
    }

    fn write_unless_modified(&self, path: &Path, text: &str) -> Result<ExportOutcome> {
        match self.read_file_state(path)? {
            FileState::Modified => Ok(ExportOutcome::Skipped),
            FileState::Unmodified(actual_hash) if actual_hash == hash_file_text(text) => {
                Ok(ExportOutcome::Unchanged)
            }
            _ => files::write_atomic(path, &[text]).map(|()| ExportOutcome::Written),
        }
    }

    fn remove_if_unmodified(&self, path: &Path) -> Result<bool> {
        let is_unmodified = matches!(self.read_file_state(path)?, FileState::Unmodified(_));
        if is_unmodified {
            fs::remove_file(path).map_err(|error| files::make_write_error(path, &error))?;
        }
        Ok(is_unmodified)
    }

    fn read_file_state(&self, path: &Path) -> Result<FileState> {
        if fs::symlink_metadata(path).is_err() {
            return Ok(FileState::Missing);
        }
        let Ok(Some(text)) = files::read_text(path, limits::MAX_AGENT_MESSAGE_BYTES) else {
            return Ok(FileState::Modified);
        };
        let actual_hash = hash_file_text(&text);
        let is_known = self.with_connection(&self.reader, |database| {
            database.prepare("SELECT 1 FROM exported WHERE sha256 = ?1")?.exists([&actual_hash])
        })?;
        Ok(if is_known { FileState::Unmodified(actual_hash) } else { FileState::Modified })
    }

    pub fn record_hashes(&self, hashes: impl IntoIterator<Item = String>) -> Result<()> {
        self.with_connection(&self.writer, |database| {
            let transaction = database.transaction()?;
            for hash in hashes {
                transaction.execute("INSERT OR IGNORE INTO exported VALUES (?1)", [hash])?;
            }
            transaction.commit()
        })
    }
}
