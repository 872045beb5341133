//! A handover file's text, and its snapshot for the journal.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Marker, markdown};
use crate::error::make_user_error;
use crate::tasks::TaskId;
use crate::{files, limits, text};

/// The built-in template's placeholder for empty notes. It is not copied to the next handover.
const NO_NOTES: &str = "None yet.";

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Handover {
    pub text: String,
}

/// The handover's task id and hash, as stored in the journal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HandoverSnapshot {
    pub task: Option<TaskId>,
    /// `None` if there was no file.
    pub sha256: Option<String>,
}

impl Handover {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Ok(files::read_text(path, limits::MAX_PROMPT_FILE_BYTES)?.map(|text| Self { text }))
    }

    /// On failure, returns a verb phrase whose subject is the file, such as "has no ... line".
    pub fn parse_marker(&self) -> Result<Marker, String> {
        Marker::parse(&self.text)
    }

    /// Returns the text of the "Notes" section, unless that is empty.
    pub fn extract_notes(&self) -> Option<String> {
        markdown::extract_notes(&self.text).filter(|notes| notes != NO_NOTES)
    }

    pub fn require_marker(&self, path: &Path) -> Result<Marker> {
        self.parse_marker().map_err(|detail| {
            make_user_error(
                format!("{} {detail}", path.display()),
                "fix the marker, or run `cyclopsctl handover sync`, which backs up the file",
            )
        })
    }

    /// Hashes the text with whitespace collapsed, for compatibility with the Python tool.
    pub fn to_snapshot(&self) -> HandoverSnapshot {
        HandoverSnapshot {
            task: self.parse_marker().ok().map(|marker| marker.task),
            sha256: Some(text::hash_sha256(text::collapse_whitespace(&self.text))),
        }
    }
}
