//! The files that `init` wrote or planned from. While unchanged, they do not block `--commit`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::{self, STATE_DIR};
use crate::{limits, text};

const DIRECTORY_NAME: &str = "setup";
const FILE_NAME: &str = "init-files.json";

pub struct SetupFiles<'a> {
    root: &'a Path,
    /// The SHA-256 of each file, by relative path.
    hashes: BTreeMap<String, String>,
}

impl<'a> SetupFiles<'a> {
    /// A missing or invalid record is empty.
    pub fn load(root: &'a Path) -> Self {
        let path = root.join(STATE_DIR).join(DIRECTORY_NAME).join(FILE_NAME);
        let json = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES).ok().flatten();
        Self {
            root,
            hashes: json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
        }
    }

    pub fn is_unchanged(&self, path: &Path) -> bool {
        let recorded = self.hashes.get(&files::format_relative_path(self.root, path));
        recorded.is_some_and(|hash| hash_file(path).as_ref() == Some(hash))
    }

    pub fn record_paths(mut self, paths: &[PathBuf]) -> Result<()> {
        if paths.iter().all(|path| self.is_unchanged(path)) {
            return Ok(());
        }
        for path in paths {
            self.hashes.extend(
                hash_file(path).map(|hash| (files::format_relative_path(self.root, path), hash)),
            );
        }
        let path = files::create_ignored_directory(self.root, DIRECTORY_NAME)?.join(FILE_NAME);
        files::write_atomic(&path, &[&serde_json::to_string(&self.hashes)?])
    }
}

fn hash_file(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(text::hash_sha256)
}
