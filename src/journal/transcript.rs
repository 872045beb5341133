//! The prompts, text output and tool calls of a cycle's agents.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::jsonl::JsonlWriter;
use super::paths::{JOURNAL_FILE, get_runs_directory};
use crate::events::{Activity, Event, Purpose};
use crate::secrets::StreamRedactor;

/// Text chunks are buffered until they reach this size.
const MAX_TEXT_BYTES: usize = 16 * 1024;

#[derive(Serialize, Deserialize)]
pub struct TranscriptLine {
    #[serde(flatten)]
    pub entry: TranscriptEntry,
    pub time: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TranscriptEntry {
    Prompt {
        purpose: Purpose,
        text: String,
    },
    #[serde(untagged)]
    Activity(Activity),
}

pub struct Transcript {
    path: PathBuf,
    /// `None` until the first entry.
    file: Option<JsonlWriter>,
    redactor: StreamRedactor,
    pending_text: String,
}

impl Transcript {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, redactor: StreamRedactor::default(), pending_text: String::new() }
    }

    pub fn write_event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::TurnSent { purpose, prompt } => {
                self.append(TranscriptEntry::Prompt { purpose: *purpose, text: prompt.clone() })
            }
            Event::Activity(Activity::Working | Activity::Tokens { .. }) => Ok(()),
            Event::Activity(Activity::Text { text }) => {
                self.pending_text += &self.redactor.push(text);
                let is_full = self.pending_text.len() >= MAX_TEXT_BYTES;
                if is_full { self.write_pending_text() } else { Ok(()) }
            }
            Event::Activity(activity) => {
                self.flush_text().and(self.append(TranscriptEntry::Activity(activity.clone())))
            }
            Event::TurnEnded(_) => self.flush_text(),
            _ => Ok(()),
        }
    }

    fn append(&mut self, entry: TranscriptEntry) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(JsonlWriter::open(self.path.clone())?),
        };
        file.append(&TranscriptLine { entry, time: Timestamp::now() })
    }

    fn write_pending_text(&mut self) -> Result<()> {
        match std::mem::take(&mut self.pending_text) {
            text if text.is_empty() => Ok(()),
            text => self.append(TranscriptEntry::Activity(Activity::Text { text })),
        }
    }

    fn flush_text(&mut self) -> Result<()> {
        self.pending_text += &self.redactor.finish();
        self.write_pending_text()
    }
}

/// Deletes the transcripts and check logs of each run whose journal is at least `min_age` old,
/// except `excluded_run`. Returns the number of files and of bytes deleted.
pub fn prune_runs(
    root: &Path,
    min_age: Duration,
    excluded_run: Option<&str>,
) -> Result<(usize, u64)> {
    let (mut file_count, mut byte_count) = (0, 0);
    for run in fs_err::read_dir(get_runs_directory(root)).into_iter().flatten().flatten() {
        let modified = run.path().join(JOURNAL_FILE).metadata().and_then(|file| file.modified());
        let is_old = modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= min_age));
        if !is_old || run.file_name().to_str() == excluded_run {
            continue;
        }
        for file in fs_err::read_dir(run.path())?.flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if name.starts_with("transcript-") || name.starts_with("check-") {
                byte_count += file.metadata()?.len();
                fs_err::remove_file(file.path())?;
                file_count += 1;
            }
        }
    }
    Ok((file_count, byte_count))
}
