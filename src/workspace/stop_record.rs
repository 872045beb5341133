//! The untracked files of an open cycle when its run stopped. A crash leaves no record.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::baseline::Baseline;
use crate::{files, limits};

impl Baseline {
    fn get_stop_record_path(&self) -> PathBuf {
        self.get_queue_path().with_file_name("untracked.json")
    }

    pub fn save_untracked_paths(&self, paths: &[String]) -> Result<()> {
        files::write_atomic(&self.get_stop_record_path(), &[&serde_json::to_string(paths)?])
    }

    pub fn load_untracked_paths(&self) -> Option<HashSet<String>> {
        let text = files::read_text(&self.get_stop_record_path(), limits::MAX_DATA_FILE_BYTES);
        serde_json::from_str(&text.ok()??).ok()
    }

    pub fn discard_untracked_paths(&self) {
        let _ = fs::remove_file(self.get_stop_record_path());
    }
}
