//! The list of a project's runs, and the status of each.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::error::make_user_error;
use crate::events::RunId;
use crate::journal::paths::{JOURNAL_FILE, get_runs_directory, get_transcript_path};
use crate::journal::reader::JournalReader;
use crate::journal::run_lock::ActiveRun;
use crate::journal::state::RunState;
use crate::text;

pub struct History {
    pub(super) directory: PathBuf,
    /// Oldest first.
    pub(super) runs: Vec<String>,
    pub active: Option<ActiveRun>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Finished,
    Stopped,
    Failed,
    /// The run has no `RunStopped` event and does not hold the lock.
    Crashed,
}

pub struct RunSnapshot {
    pub status: RunStatus,
    /// Has the open cycles and the latest one, but not the run's totals.
    pub state: RunState,
    /// The time of the last write to the journal or the transcript.
    pub last_activity_at: Option<Timestamp>,
}

impl History {
    /// Lists the runs before it probes the lock, and journals are read last. In any other order,
    /// a run that starts or ends in between would be reported as crashed.
    pub fn load(root: &Path) -> Result<Self> {
        let directory = get_runs_directory(root);
        let mut runs: Vec<_> = match fs_err::read_dir(&directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries?
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
                .filter(|name| name.starts_with(|first: char| first.is_ascii_digit()))
                .collect(),
        };
        runs.sort_unstable();
        Ok(Self { directory, runs, active: ActiveRun::find(root)? })
    }

    pub fn generate_run_id(&self) -> RunId {
        // A directory that is not a run may sort last, and has no successor.
        let is_run = |name: &&String| self.directory.join(name).join(JOURNAL_FILE).is_file();
        RunId::generate_after(self.runs.iter().rfind(is_run).map(String::as_str))
    }

    /// Returns the active run, or else the newest run that has a journal.
    pub fn find_latest_run(&self) -> Option<&str> {
        let has_journal = |run: &&String| self.directory.join(run).join(JOURNAL_FILE).is_file();
        let active = self.runs.iter().filter(|run| self.is_active(run)).find(has_journal);
        active.or_else(|| self.runs.iter().rfind(has_journal)).map(String::as_str)
    }

    /// Returns the run whose id starts with `prefix`, or the latest run if `prefix` is `None`.
    pub fn find_run(&self, prefix: Option<&str>) -> Result<&str> {
        let latest = self.find_latest_run().ok_or_else(|| {
            make_user_error(
                format!("no runs found in {}", self.directory.display()),
                "start one with `cyclopsctl run --cycles N`, or pass --project-root",
            )
        })?;
        let Some(prefix) = prefix.map(str::trim) else { return Ok(latest) };
        let matches: Vec<_> = self.runs.iter().filter(|run| run.starts_with(prefix)).collect();
        let (message, candidates) = match matches[..] {
            [run] => return Ok(run),
            [] => (format!("no run id starts with `{prefix}`"), self.runs.iter().collect()),
            _ => (format!("{} run ids start with `{prefix}`", matches.len()), matches),
        };
        let hint = format!("use one of: {}", text::format_list(candidates.iter().rev()));
        Err(make_user_error(message, hint))
    }

    pub fn is_active(&self, run: &str) -> bool {
        self.active.as_ref().is_some_and(|active| *active.run == *run)
    }

    pub fn count_runs(&self) -> usize {
        self.runs.len()
    }

    pub fn load_snapshot(&self, run: &str) -> Result<RunSnapshot> {
        let directory = self.directory.join(run);
        let state = JournalReader::new(&directory).read_current_state()?;
        let cycle_number = state.get_latest_cycle().map_or(0, |cycle| cycle.info.number);
        let transcript = get_transcript_path(&directory, cycle_number).metadata().ok();
        let modified_at = transcript
            .filter(|_| state.stop.is_none())
            .and_then(|transcript| transcript.modified().ok()?.try_into().ok());
        Ok(RunSnapshot {
            status: self.get_run_status(run, &state),
            last_activity_at: state.last_event_at.max(modified_at),
            state,
        })
    }

    pub(super) fn get_run_status(&self, run: &str, state: &RunState) -> RunStatus {
        match state.stop.as_ref().map(|stop| stop.reason.exit_code()) {
            Some(0) => RunStatus::Finished,
            Some(1 | 2) => RunStatus::Failed,
            Some(_) => RunStatus::Stopped,
            None if self.is_active(run) => RunStatus::Running,
            None => RunStatus::Crashed,
        }
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
