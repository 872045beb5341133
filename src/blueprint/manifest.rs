//! `blueprint.json`: the exported state, from which a clone without the store can `revise`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::render::RenderedFile;
use crate::error::make_user_error;
use crate::{files, limits, text};

const FILE_NAME: &str = "blueprint.json";
/// Also distinguishes the file from other programs' files of that name.
const FORMAT_KEY: &str = "cyclopsctl_blueprint_format";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest<T> {
    /// The hashes of the exported files, which identify unmodified ones in any later version.
    pub file_hashes: Vec<String>,
    pub blueprint: T,
}

pub fn render_manifest(blueprint: &impl Serialize, files: &[RenderedFile]) -> RenderedFile {
    let file_hashes = files.iter().map(|file| hash_file_text(&file.text)).collect();
    let content = json!(Manifest { file_hashes, blueprint });
    let checksum = text::hash_sha256(content.to_string());
    let document = json!({FORMAT_KEY: FORMAT, "sha256": checksum, "content": content});
    RenderedFile { name: FILE_NAME, text: format!("{document:#}\n") }
}

/// Returns the path of the manifest in `directory`, if there is one.
pub fn find_manifest(directory: &Path) -> Option<PathBuf> {
    let path = directory.join(FILE_NAME);
    read_text(&path).ok()?.contains(FORMAT_KEY).then_some(path)
}

/// The returned `file_hashes` include the manifest's own.
pub fn load_manifest<T: DeserializeOwned>(path: &Path) -> Result<Manifest<T>> {
    let make_error = |reason: &str| {
        let hint = "restore it from version control, and change the design with `cyclopsctl blueprint revise`";
        make_user_error(format!("{} {reason}", path.display()), hint)
    };
    let text = read_text(path)?;
    let mut document: Value = serde_json::from_str(&text)
        .map_err(|error| make_error(&format!("is not valid JSON: {error}")))?;
    if document[FORMAT_KEY].as_u64().is_some_and(|format| format > FORMAT) {
        let message = format!("{} was written by a newer cyclopsctl", path.display());
        return Err(make_user_error(message, "upgrade cyclopsctl"));
    }
    if document["sha256"] != text::hash_sha256(document["content"].to_string()) {
        return Err(make_error("was edited: its content does not match its sha256"));
    }
    let mut manifest: Manifest<T> = serde_json::from_value(document["content"].take())
        .map_err(|error| make_error(&format!("is invalid: {error}")))?;
    manifest.file_hashes.push(hash_file_text(&text));
    Ok(manifest)
}

/// Normalizes CRLF, so that a line ending conversion does not count as a modification.
pub fn hash_file_text(text: &str) -> String {
    text::hash_sha256(text.replace("\r\n", "\n"))
}

fn read_text(path: &Path) -> Result<String> {
    Ok(files::read_text(path, limits::MAX_AGENT_MESSAGE_BYTES)?.unwrap_or_default())
}
