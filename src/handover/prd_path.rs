//! Locates the project's PRD.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::{self, STATE_DIR};
use crate::limits;
use crate::requirements::Requirements;

const DEFAULT_PATHS: [&str; 4] = ["prd.md", "prd.txt", "docs/prd.md", "docs/prd.txt"];

pub fn get_last_parsed_path(root: &Path) -> PathBuf {
    root.join(STATE_DIR).join("last-parsed-prd.json")
}

/// Returns the last parsed PRD, or else the first of `DEFAULT_PATHS` (case-insensitive).
pub fn find_prd_path(root: &Path) -> Option<PathBuf> {
    let find_case_insensitive = |name: &str| {
        let expected = root.join(name);
        let expected_name = expected.file_name()?;
        let mut entries = fs::read_dir(expected.parent()?).ok()?.flatten();
        Some(entries.find(|entry| expected_name.eq_ignore_ascii_case(entry.file_name()))?.path())
    };
    find_recorded_path(root).or_else(|| DEFAULT_PATHS.into_iter().find_map(find_case_insensitive))
}

/// Returns an empty string if the PRD is missing or unreadable: its requirements are advisory.
pub fn read_prd_text(root: &Path) -> String {
    find_prd_path(root)
        .and_then(|path| files::read_text(&path, limits::MAX_PRD_BYTES).ok().flatten())
        .unwrap_or_default()
}

pub fn read_requirements(root: &Path) -> Requirements {
    Requirements::parse(&read_prd_text(root))
}

/// Ignores a path outside `root`: a checkout must not send arbitrary files to a model.
fn find_recorded_path(root: &Path) -> Option<PathBuf> {
    let text = files::read_text(&get_last_parsed_path(root), limits::MAX_SETTINGS_FILE_BYTES);
    let record: Value = serde_json::from_str(&text.ok()??).ok()?;
    let path = dunce::canonicalize(root.join(record["path"].as_str()?)).ok()?;
    path.starts_with(root).then_some(path)
}
