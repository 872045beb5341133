//! Loads the PRD, and compares it with the snapshot from which a tag's tasks were generated.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use fs_err as fs;
use serde::{Deserialize, Serialize};
use similar::TextDiff;
use unicode_normalization::UnicodeNormalization;

use crate::config::Project;
use crate::error::make_user_error;
use crate::files::{self, STATE_DIR};
use crate::handover::{find_prd_path, get_last_parsed_path};
use crate::tasks::Tag;
use crate::{limits, text};

/// After this timeout the diff is still correct, but may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Prd {
    root: PathBuf,
    /// The path relative to `root`, or the file name if the file is outside `root`.
    pub name: String,
    pub text: String,
    /// Hash of the raw bytes, compatible with the Python tool.
    sha256: String,
}

pub enum PrdStatus {
    /// The tag has no tasks.
    Unplanned,
    Unchanged,
    /// Contains the unified diff.
    Changed(String),
    /// The Python tool recorded a different hash, and stored no snapshot.
    ChangedWithoutDiff,
    /// The tag's tasks were not generated from this PRD.
    Unrelated,
}

/// The Python tool's `last-parsed-prd.json`.
#[derive(Serialize, Deserialize)]
struct LastParsed {
    path: String,
    sha256: String,
    tag: String,
    parsed_at: String,
}

/// Returns `None` if the file is missing or corrupt, because the record is advisory.
fn read_last_parsed(root: &Path) -> Option<LastParsed> {
    serde_json::from_str(
        &files::read_text(&get_last_parsed_path(root), limits::MAX_SETTINGS_FILE_BYTES).ok()??,
    )
    .ok()
}

impl Prd {
    /// Loads `explicit_path`, or else the result of `find_prd_path`.
    pub fn find(project: &Project, explicit_path: Option<&Path>) -> Result<Option<Self>> {
        let root = &project.root;
        if let Some(explicit_path) = explicit_path {
            let path = if explicit_path.exists() {
                std::path::absolute(explicit_path)?
            } else {
                root.join(explicit_path)
            };
            let missing = || {
                make_user_error(
                    format!("the PRD {} does not exist", explicit_path.display()),
                    "check the path",
                )
            };
            return Self::read(root, &path)?.ok_or_else(missing).map(Some);
        }
        find_prd_path(root).map_or(Ok(None), |path| Self::read(root, &path))
    }

    fn read(root: &Path, path: &Path) -> Result<Option<Self>> {
        let Some(text) = files::read_text(path, limits::MAX_PRD_BYTES)? else { return Ok(None) };
        let make_content_error = |reason: &str| {
            make_user_error(
                format!("the PRD {} is {reason}", path.display()),
                "describe the product in it, as plain text or Markdown",
            )
        };
        if !text.contains(char::is_alphanumeric) {
            return Err(make_content_error("empty"));
        }
        if text.starts_with("{\\rtf") || text.starts_with("%PDF-") {
            return Err(make_content_error("not plain text"));
        }
        let canonical_path = dunce::canonicalize(path)?;
        let name = files::format_relative_path(
            root,
            if canonical_path.starts_with(root) {
                &canonical_path
            } else {
                Path::new(path.file_name().unwrap_or_default())
            },
        );
        let text =
            text.replace("\r\n", "\n").replace('\r', "\n").trim_end().nfc().chain(['\n']).collect();
        Ok(Some(Self {
            root: root.to_owned(),
            name,
            text,
            sha256: text::hash_sha256(fs::read(path)?),
        }))
    }

    fn get_snapshot_path(&self, tag: &str) -> PathBuf {
        let name = self.name.to_lowercase().trim_end_matches(".md").replace(['/', '.'], "-");
        self.root
            .join(STATE_DIR)
            .join("prd")
            .join(text::make_slug(tag))
            .join(text::make_slug(&name) + ".md")
    }

    pub fn get_status(&self, tag: Option<&Tag>) -> Result<PrdStatus> {
        let Some(tag) = tag.filter(|tag| !tag.tasks().is_empty()) else {
            return Ok(PrdStatus::Unplanned);
        };
        if let Some(old) =
            files::read_text(&self.get_snapshot_path(&tag.name), limits::MAX_PRD_BYTES)?
        {
            return Ok(self.compare_with_snapshot(&old));
        }
        Ok(match read_last_parsed(&self.root).filter(|last| last.tag == tag.name) {
            Some(last) if last.sha256 == self.sha256 => PrdStatus::Unchanged,
            Some(last) if last.path == self.name => PrdStatus::ChangedWithoutDiff,
            _ => PrdStatus::Unrelated,
        })
    }

    fn compare_with_snapshot(&self, old: &str) -> PrdStatus {
        if old.split_whitespace().eq(self.text.split_whitespace()) {
            return PrdStatus::Unchanged;
        }
        let old = old.replace("\r\n", "\n");
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &self.text);
        PrdStatus::Changed(diff.unified_diff().context_radius(2).to_string())
    }

    pub fn has_snapshot(&self, tag: &str) -> bool {
        self.get_snapshot_path(tag).exists()
    }

    /// Saves the PRD text as the snapshot of `tag`, for later diffs.
    pub fn save_snapshot(&self, tag: &str) -> Result<()> {
        files::write_atomic(&self.get_snapshot_path(tag), &[&self.text])?;
        let parsed_at = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string();
        let record = LastParsed {
            path: self.name.clone(),
            sha256: self.sha256.clone(),
            tag: tag.into(),
            parsed_at,
        };
        files::write_atomic(
            &get_last_parsed_path(&self.root),
            &[&serde_json::to_string_pretty(&record)?, "\n"],
        )
    }
}
