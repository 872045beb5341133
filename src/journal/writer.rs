//! Appends a run's events to its journal, folds them, and forwards them to the reporters.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;
use jiff::Timestamp;

use super::jsonl::JsonlWriter;
use super::paths::{JOURNAL_FILE, RUNS_DIRECTORY, get_transcript_path};
use super::record::{Metadata, Record};
use super::state::RunState;
use super::transcript::Transcript;
use crate::events::{CycleId, Event, EventSink, RunId};
use crate::files;

pub trait Reporter {
    /// `state` includes `record`. The journal is locked during the call.
    fn report(&mut self, record: &Record, state: &RunState) -> Result<()>;
}

pub struct Journal {
    directory: PathBuf,
    inner: Mutex<Inner>,
}

struct Inner {
    file: JsonlWriter,
    state: RunState,
    /// Keyed by cycle number.
    transcripts: BTreeMap<u32, Transcript>,
    reporters: Vec<Box<dyn Reporter + Send>>,
    unsynced_paths: Vec<PathBuf>,
}

/// Emits events with one `cycle_id`.
#[derive(Clone)]
pub struct EventWriter {
    journal: Arc<Journal>,
    cycle_id: Option<CycleId>,
}

struct StateGuard<'a>(MutexGuard<'a, Inner>);

impl Deref for StateGuard<'_> {
    type Target = RunState;

    fn deref(&self) -> &RunState {
        &self.0.state
    }
}

impl Journal {
    pub fn create(
        root: &Path,
        run_id: &RunId,
        reporters: Vec<Box<dyn Reporter + Send>>,
    ) -> Result<Arc<Self>> {
        let directory =
            files::create_ignored_directory(root, RUNS_DIRECTORY)?.join(run_id.as_str());
        Self::create_in_directory(directory, reporters)
    }

    pub fn create_in_directory(
        directory: PathBuf,
        reporters: Vec<Box<dyn Reporter + Send>>,
    ) -> Result<Arc<Self>> {
        let inner = Inner {
            file: JsonlWriter::open(directory.join(JOURNAL_FILE))?,
            state: RunState::default(),
            transcripts: BTreeMap::new(),
            reporters,
            unsynced_paths: Vec::new(),
        };
        Ok(Arc::new(Self { directory, inner: Mutex::new(inner) }))
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn writer(self: &Arc<Self>, cycle_id: Option<CycleId>) -> EventWriter {
        EventWriter { journal: Arc::clone(self), cycle_id }
    }

    /// Locks the journal: drop the guard before any other call to it.
    pub fn state(&self) -> impl Deref<Target = RunState> {
        StateGuard(self.lock())
    }

    pub fn recreate_if_deleted(&self, root: &Path) -> Result<()> {
        let file = &mut self.lock().file;
        if file.path.exists() {
            return Ok(());
        }
        files::create_ignored_directory(root, RUNS_DIRECTORY)?;
        file.recreate()
    }

    /// Syncs `paths` to disk together with the journal, when the next turn starts.
    pub fn schedule_sync(&self, paths: Vec<PathBuf>) {
        self.lock().unsynced_paths.extend(paths);
    }

    /// The state and the reporters receive `event` even if a write fails.
    fn append(&self, cycle_id: Option<&CycleId>, event: Event) -> Result<()> {
        let Inner { file, state, transcripts, reporters, unsynced_paths } = &mut *self.lock();
        let (oldest_open_cycle_id, waiting_workers) = match event {
            Event::CycleStarted(_) => (
                state.open_cycles().next().map(|cycle| cycle.id.clone()),
                state.waiting_workers.clone(),
            ),
            _ => Default::default(),
        };
        let (cycle, time) = (cycle_id.cloned(), Timestamp::now());
        let metadata = Metadata { cycle_id: cycle, oldest_open_cycle_id, waiting_workers, time };
        let record = Record { event, metadata };
        let mut result = match record.event {
            Event::Activity(_) => Ok(()),
            _ => file.append(&record),
        };
        state.apply(&record);

        let number = state.get_cycle(cycle_id).map_or(0, |cycle| cycle.info.number);
        let transcript = transcripts
            .entry(number)
            .or_insert_with(|| Transcript::new(get_transcript_path(&self.directory, number)));
        result = result.and(transcript.write_event(&record.event));
        match record.event {
            Event::CycleStarted(_) => transcripts
                .retain(|number, _| state.open_cycles().any(|cycle| cycle.info.number == *number)),
            Event::TurnStarted { .. } => {
                sync_in_background(unsynced_paths.drain(..).chain([file.path.clone()]).collect())
            }
            _ => {}
        }
        for reporter in reporters {
            result = result.and(reporter.report(&record, state));
        }
        result
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Emits events that belong to no cycle.
impl EventSink for Journal {
    fn emit(&self, event: Event) -> Result<()> {
        self.append(None, event)
    }
}

impl EventSink for EventWriter {
    fn emit(&self, event: Event) -> Result<()> {
        self.journal.append(self.cycle_id.as_ref(), event)
    }
}

/// Only a power failure loses unsynced data, so the sync overlaps with the agent's turn.
fn sync_in_background(paths: Vec<PathBuf>) {
    thread::spawn(move || {
        for path in paths {
            let _ = File::options().append(true).open(path).and_then(|file| file.sync_data());
        }
    });
}
