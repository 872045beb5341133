//! Reads a journal into a [`RunState`], without parsing the lines that the caller does not need.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::jsonl::JsonlReader;
use super::paths::{JOURNAL_FILE, get_runs_directory};
use super::record::{Metadata, Record, VERSION};
use super::state::RunState;
use crate::error::make_user_error;
use crate::events::CycleReport;
use crate::worktree_pool;

// The only event names that are matched without parsing. A test compares them with `Event`.
pub const CYCLE_STARTED: &[u8] = b"cycle_started";
pub const CYCLE_ENDED: &[u8] = b"cycle_ended";
pub const COST: &[u8] = b"cost";

pub fn get_event_name(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(br#"{"event":""#)?.split(|byte| *byte == b'"').next()
}

impl RunState {
    /// Loads the cycles of `run_id` that are open in `root`, but not the run's totals. Fails on a corrupt line.
    pub fn load(root: &Path, run_id: &str) -> Result<Self> {
        let (checkout, worker) = worktree_pool::resolve_checkout(root);
        let mut reader = JournalReader::new(&get_runs_directory(&checkout).join(run_id));
        let mut state = reader.read_current_state()?;
        state.retain_worker(worker);
        match reader.lines.take_corruption_message() {
            Some(message) => Err(make_user_error(message, "delete that line")),
            None => Ok(state),
        }
    }
}

pub struct JournalReader {
    pub lines: JsonlReader,
    has_checked_version: bool,
}

impl JournalReader {
    pub fn new(run_directory: &Path) -> Self {
        Self {
            lines: JsonlReader::new(run_directory.join(JOURNAL_FILE)),
            has_checked_version: false,
        }
    }

    /// Returns the next record, and skips corrupt lines.
    pub fn read_record(&mut self) -> Result<Option<Record>> {
        while self.lines.read_line()? {
            if !std::mem::replace(&mut self.has_checked_version, true) {
                self.ensure_supported_version()?;
            }
            // `serde(flatten)` would buffer each line once more.
            match self.lines.parse_line().zip(self.lines.parse_line()) {
                Some((event, metadata)) => return Ok(Some(Record { event, metadata })),
                None => self.lines.mark_corrupt(),
            }
        }
        Ok(None)
    }

    /// Folds the first record and those since the oldest open cycle started, or else the latest.
    /// The cost does not depend on the number of earlier cycles.
    pub fn read_current_state(&mut self) -> Result<RunState> {
        let mut state = RunState::default();
        let Some(first) = self.read_record()? else { return Ok(state) };
        state.apply(&first);
        if let Some(offset) = self.find_resume_offset()?.filter(|start| *start > self.lines.offset)
        {
            self.lines.seek_to(offset)?;
        }
        while let Some(record) = self.read_record()? {
            state.apply(&record);
        }
        Ok(state)
    }

    fn find_resume_offset(&self) -> Result<Option<u64>> {
        let is_start = |line: &[u8]| get_event_name(line) == Some(CYCLE_STARTED);
        let parse = |line: &[u8]| serde_json::from_slice::<Metadata>(line).ok();
        let Some((offset, line)) = self.lines.find_last_line(is_start)? else { return Ok(None) };
        let Some(oldest_id) = parse(&line).and_then(|metadata| metadata.oldest_open_cycle_id)
        else {
            return Ok(Some(offset));
        };
        let oldest = self.lines.find_last_line(|line| {
            is_start(line)
                && parse(line).and_then(|start| start.cycle_id).as_ref() == Some(&oldest_id)
        })?;
        Ok(oldest.map(|(offset, _)| offset))
    }

    /// Folds the whole journal for its totals, its stop and the report of each cycle.
    pub fn read_totals(&mut self) -> Result<RunState> {
        let mut state = RunState::default();
        while let Some(record) = self.read_record()? {
            state.apply(&record);
            while state.open_cycles().next().is_none() && self.skip_cycle(&mut state)? {}
        }
        Ok(state)
    }

    /// Skips to the end of the cycle that starts at the next line, if it ran alone and was done
    /// without a correction: its report then has everything. Otherwise rewinds and returns `false`.
    fn skip_cycle(&mut self, state: &mut RunState) -> Result<bool> {
        let start_offset = self.lines.offset + self.lines.line.len() as u64;
        let mut has_started = false;
        while self.lines.read_line()? {
            match (get_event_name(&self.lines.line), has_started) {
                (Some(CYCLE_STARTED), false) => has_started = true,
                // Applying a cost again after a rewind has no effect.
                (Some(COST), true) if let Some(cost) = self.lines.parse_line() => {
                    state.apply_cost(cost)
                }
                (Some(CYCLE_ENDED), true)
                    if let Some(report) = self.lines.parse_line::<CycleReport>()
                        && report.outcome.is_done()
                        && report.corrections == 0 =>
                {
                    state.apply_cycle_end(None, report);
                    return Ok(true);
                }
                (None | Some(CYCLE_STARTED | CYCLE_ENDED | COST), _) | (_, false) => break,
                _ => {}
            }
        }
        self.lines.seek_to(start_offset).map(|()| false)
    }

    /// Parses only `version`, since the rest of a newer journal may have any format.
    fn ensure_supported_version(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        match self.lines.parse_line() {
            Some(Header { version }) if version > VERSION.into() => {
                let path = self.lines.path.display();
                let message = format!(
                    "{path} was written by a newer cyclopsctl: version {version}, expected {VERSION}"
                );
                Err(make_user_error(message, "upgrade cyclopsctl"))
            }
            _ => Ok(()),
        }
    }
}
