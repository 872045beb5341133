//! A run's journal, transcripts and check output, merged in chronological order.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::runs::History;
use crate::events::{CheckReport, CycleId, Event};
use crate::journal::jsonl::{JsonlReader, read_tail};
use crate::journal::paths::get_transcript_path;
use crate::journal::reader::JournalReader;
use crate::journal::record::Record;
use crate::journal::transcript::{TranscriptEntry, TranscriptLine};

const MAX_CHECK_OUTPUT_BYTES: u64 = 16 * 1024;

#[derive(Serialize)]
pub struct TimelineEntry {
    pub cycle: u32,
    pub time: Timestamp,
    #[serde(flatten)]
    pub entry: EntryKind,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum EntryKind {
    Event(Event),
    Turn(TranscriptEntry),
    Check {
        check_output: String,
        /// The number of bytes of `log` that precede `check_output`.
        #[serde(rename = "left_out")]
        omitted_bytes: u64,
        log: String,
    },
}

pub struct Timeline {
    directory: PathBuf,
    requested_cycles: RangeInclusive<u32>,
    journal: JournalReader,
    /// The cycles that have not ended and the latest one, in start order. Never empty.
    cursors: Vec<TranscriptCursor>,
    pub has_stopped: bool,
    warnings: Vec<String>,
}

/// The read position in one cycle's transcript.
struct TranscriptCursor {
    id: Option<CycleId>,
    /// 0 for the events outside any cycle.
    cycle: u32,
    reader: JsonlReader,
    peeked_line: Option<TranscriptLine>,
    /// The number of `TurnSent` events whose prompts have not been read yet.
    pending_prompt_count: usize,
    has_ended: bool,
}

impl History {
    pub fn open_timeline(&self, run: &str, requested_cycles: RangeInclusive<u32>) -> Timeline {
        let directory = self.directory.join(run);
        Timeline {
            journal: JournalReader::new(&directory),
            cursors: vec![TranscriptCursor::new(&directory, None, 0)],
            directory,
            requested_cycles,
            has_stopped: false,
            warnings: Vec::new(),
        }
    }
}

impl Timeline {
    /// Calls `on_entry` for each entry that was written since the last call.
    pub fn read_new_entries(
        &mut self,
        on_entry: &mut impl FnMut(TimelineEntry) -> Result<()>,
    ) -> Result<()> {
        while !self.is_past_requested_cycles()
            && let Some(Record { event, metadata }) = self.journal.read_record()?
        {
            // A turn's last text is flushed after its `TurnEnded`, so it has a later time.
            let until = match event {
                Event::TurnSent { .. }
                | Event::TurnEnded(_)
                | Event::CycleEnded(_)
                | Event::CycleStarted(_) => Timestamp::MAX,
                _ => metadata.time,
            };
            let index = self.find_cursor_index(metadata.cycle_id.as_ref());
            self.read_transcripts(
                |other| if other == index { until } else { metadata.time },
                on_entry,
            )?;
            let cursor = &mut self.cursors[index];
            let mut cycle = cursor.cycle;
            match &event {
                Event::CycleStarted(info) => {
                    cycle = info.number;
                    self.close_cursors(|cursor| cursor.has_ended || cursor.id.is_none());
                    self.cursors.push(TranscriptCursor::new(
                        &self.directory,
                        metadata.cycle_id,
                        cycle,
                    ));
                }
                Event::TurnSent { .. } => cursor.pending_prompt_count += 1,
                Event::CycleEnded(_) => cursor.has_ended = true,
                Event::RunStopped(_) => self.has_stopped = true,
                _ => {}
            }
            if !self.requested_cycles.contains(&cycle) {
                continue;
            }
            let output = match &event {
                Event::CheckEnded(check) => self.read_check_output(check),
                _ => None,
            };
            for entry in [EntryKind::Event(event)].into_iter().chain(output) {
                on_entry(TimelineEntry { cycle, time: metadata.time, entry })?;
            }
        }
        self.read_transcripts(|_| Timestamp::MAX, on_entry)
    }

    pub fn is_past_requested_cycles(&self) -> bool {
        let is_later = |cursor: &TranscriptCursor| cursor.cycle > *self.requested_cycles.end();
        self.cursors.iter().any(is_later)
            && self.cursors.iter().all(|cursor| is_later(cursor) || cursor.has_ended)
    }

    pub fn into_warnings(mut self) -> Vec<String> {
        self.close_cursors(|_| true);
        self.warnings.extend(self.journal.lines.take_corruption_warning());
        self.warnings.dedup();
        self.warnings
    }

    /// An event without an open cycle belongs to the latest one.
    fn find_cursor_index(&self, id: Option<&CycleId>) -> usize {
        let index = self.cursors.iter().rposition(|cursor| cursor.id.as_ref() == id);
        index.unwrap_or(self.cursors.len() - 1)
    }

    fn close_cursors(&mut self, should_close: impl Fn(&TranscriptCursor) -> bool) {
        for mut cursor in self.cursors.extract_if(.., |cursor| should_close(cursor)) {
            self.warnings.extend(cursor.reader.take_corruption_warning());
            let is_needed =
                cursor.pending_prompt_count > 0 && self.requested_cycles.contains(&cursor.cycle);
            if is_needed && !cursor.reader.path.is_file() {
                let warning = "transcripts are missing (`cyclopsctl prune` deletes them)";
                self.warnings.push(format!("{warning}; showing only the journal"));
            }
        }
    }

    /// `get_end_time` takes an index into `cursors`.
    fn read_transcripts(
        &mut self,
        get_end_time: impl Fn(usize) -> Timestamp,
        on_entry: &mut impl FnMut(TimelineEntry) -> Result<()>,
    ) -> Result<()> {
        for (index, cursor) in self.cursors.iter_mut().enumerate() {
            while self.requested_cycles.contains(&cursor.cycle)
                && let Some(entry) = cursor.read_entry(get_end_time(index))?
            {
                on_entry(entry)?;
            }
        }
        Ok(())
    }

    fn read_check_output(&self, check: &CheckReport) -> Option<EntryKind> {
        // Uses only the file name, so that an untrusted journal cannot expose another file.
        let path = self.directory.join(Path::new(&check.log).file_name()?);
        let mut file = fs_err::File::open(path).ok()?;
        let (start, bytes) = read_tail(&mut file, MAX_CHECK_OUTPUT_BYTES).ok()?;
        let partial_line_length = (bytes.iter().position(|byte| *byte == b'\n'))
            .filter(|end| start > 0 && end + 1 < bytes.len())
            .map_or(0, |end| end + 1);
        Some(EntryKind::Check {
            check_output: String::from_utf8_lossy(&bytes[partial_line_length..]).into_owned(),
            omitted_bytes: start + partial_line_length as u64,
            log: check.log.clone(),
        })
    }
}

impl TranscriptCursor {
    fn new(directory: &Path, id: Option<CycleId>, cycle: u32) -> Self {
        let reader = JsonlReader::new(get_transcript_path(directory, cycle));
        Self { id, cycle, reader, peeked_line: None, pending_prompt_count: 0, has_ended: false }
    }

    fn read_entry(&mut self, until: Timestamp) -> Result<Option<TimelineEntry>> {
        if self.peeked_line.is_none() {
            self.peeked_line = self.reader.read_next()?;
        }
        let is_due = |line: &mut TranscriptLine| match line.entry {
            TranscriptEntry::Prompt { .. } => self.pending_prompt_count > 0,
            TranscriptEntry::Activity(_) => line.time <= until,
        };
        let Some(TranscriptLine { entry, time }) = self.peeked_line.take_if(is_due) else {
            return Ok(None);
        };
        self.pending_prompt_count -= usize::from(matches!(entry, TranscriptEntry::Prompt { .. }));
        Ok(Some(TimelineEntry { cycle: self.cycle, time, entry: EntryKind::Turn(entry) }))
    }
}
