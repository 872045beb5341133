//! Registers the secrets of a project's `.env*` files for redaction.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::{Git, GitCommand};
use crate::secrets::{self, Secret};
use crate::{files, limits};

/// Reads the untracked files in `root`, and those that the latest cycle found elsewhere.
pub fn register_project_secrets(root: &Path) {
    let recorded_paths = read_path_list(root);
    recorded_paths.iter().for_each(|path| secrets::register_env_file(&read_contents(path)));
    let paths = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|path| secrets::is_env_file(path)) {
        let values = secrets::list_env_file_secrets(&read_contents(&path));
        // `.env` holds the API keys even if it is tracked, so it needs no git process.
        if !values.is_empty() && (path.ends_with(".env") || !is_tracked(root, &path)) {
            values.iter().for_each(|value| _ = Secret::new(value));
        }
    }
}

fn is_tracked(root: &Path, path: &Path) -> bool {
    let query = ["--literal-pathspecs", "ls-files", "--error-unmatch", "--"];
    Git::is_present(root)
        && GitCommand::new(root, &query).and_then(|git| git.with_argument(path).run()).is_ok()
}

/// Registers the secrets of the untracked `.env*` files at `paths`, and records those outside
/// `root` itself, which a command could find only by scanning the repository.
pub fn register_env_files(root: &Path, mut paths: Vec<PathBuf>) -> Result<()> {
    paths.iter().for_each(|path| secrets::register_env_file(&read_contents(path)));
    paths.retain(|path| path.parent() != Some(root) && path.to_str().is_some());
    if paths == read_path_list(root) {
        return Ok(());
    }
    files::create_ignored_directory(root, "locks")?;
    files::write_atomic(&get_path_list_file(root), &[&serde_json::to_string(&paths)?])
}

fn get_path_list_file(root: &Path) -> PathBuf {
    root.join(files::STATE_DIR).join("locks/env-files.json")
}

fn read_path_list(root: &Path) -> Vec<PathBuf> {
    let text = files::read_text(&get_path_list_file(root), limits::MAX_SETTINGS_FILE_BYTES);
    text.ok().flatten().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// Reads bytes, because a file that is not valid UTF-8 may still contain a secret.
fn read_contents(path: &Path) -> Vec<u8> {
    let is_readable = fs::metadata(path)
        .is_ok_and(|file| file.is_file() && file.len() <= limits::MAX_SETTINGS_FILE_BYTES);
    is_readable.then(|| fs::read(path).ok()).flatten().unwrap_or_default()
}
