//! Tracks which of the user's notes a cycle has given to its conversation.

use std::path::PathBuf;

use anyhow::Result;

use crate::workspace::{NoteDelivery, NoteStore};

#[derive(Clone)]
pub struct NoteInbox {
    pub store: NoteStore,
    read_paths: Vec<PathBuf>,
    /// `run --note`, and the notes that have been read.
    texts: Vec<String>,
}

impl NoteInbox {
    pub fn new(store: NoteStore, run_note: Option<String>) -> Self {
        Self { store, read_paths: Vec::new(), texts: Vec::from_iter(run_note) }
    }

    pub fn list_unread_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.store.list_paths();
        paths.retain(|path| !self.read_paths.contains(path));
        paths
    }

    pub fn has_unread_immediate_note(&self) -> bool {
        self.list_unread_paths().iter().any(|path| NoteDelivery::Immediate.applies_to(path))
    }

    pub fn read_new_notes(&mut self) -> Result<Vec<String>> {
        let start_index = self.texts.len();
        for path in self.list_unread_paths() {
            self.texts.extend(NoteStore::read_note(&path)?);
            self.read_paths.push(path);
        }
        Ok(self.texts[start_index..].to_vec())
    }

    /// Returns every note that the agent was given, for its reviewer.
    pub fn join_notes(&self) -> Option<String> {
        (!self.texts.is_empty()).then(|| self.texts.join("\n\n"))
    }
}
