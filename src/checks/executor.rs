//! Runs the checks of one run, with a numbered log file and a journal event for each.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::inventory::TestReport;
use super::log::truncate_log;
use super::runner::{CheckRun, CheckRunner};
use crate::config::Check;
use crate::events::{CheckPurpose, Event, EventSink};
use crate::process::Interrupt;

const MAX_STORED_TREE_COUNT: usize = 16;

pub struct CheckExecutor {
    log_directory: PathBuf,
    timeout: Duration,
    interrupt: Interrupt,
    check_count: AtomicU32,
    /// Oldest first.
    stored_outcomes: Mutex<VecDeque<StoredOutcomes>>,
    /// Held while a check with `is_serial` runs.
    serial_lock: Mutex<()>,
}

struct StoredOutcomes {
    tree_hash: String,
    checks: Vec<Check>,
    outcomes: Vec<CheckOutcome>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckOutcome {
    pub has_passed: bool,
    pub tests: TestReport,
}

/// The last attempt of each check, in the configured order.
pub struct CheckResults(pub Vec<CheckRun>);

impl CheckResults {
    pub fn has_passed(&self) -> bool {
        self.0.iter().all(CheckRun::has_passed)
    }

    pub fn to_outcomes(&self) -> Vec<CheckOutcome> {
        let convert = |run: &CheckRun| CheckOutcome {
            has_passed: run.has_passed(),
            tests: run.tests.clone(),
        };
        self.0.iter().map(convert).collect()
    }

    pub fn into_failures(mut self) -> Vec<CheckRun> {
        self.0.retain(|run| !run.has_passed());
        self.0
    }
}

impl CheckExecutor {
    pub fn new(log_directory: PathBuf, timeout: Duration, interrupt: Interrupt) -> Self {
        Self {
            log_directory,
            timeout,
            interrupt,
            check_count: AtomicU32::new(0),
            stored_outcomes: Mutex::default(),
            serial_lock: Mutex::default(),
        }
    }

    /// Records the results of `checks` on the files with `tree_hash`, for a cycle that starts there.
    pub fn store_outcomes(&self, tree_hash: String, checks: &[Check], outcomes: Vec<CheckOutcome>) {
        let mut stored = self.stored_outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        stored.retain(|entry| entry.tree_hash != tree_hash);
        if stored.len() == MAX_STORED_TREE_COUNT {
            stored.pop_front();
        }
        stored.push_back(StoredOutcomes { tree_hash, checks: checks.into(), outcomes });
    }

    pub fn find_outcomes(&self, tree_hash: &str, checks: &[Check]) -> Option<Vec<CheckOutcome>> {
        let stored = self.stored_outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        let entry =
            stored.iter().find(|entry| entry.tree_hash == tree_hash && entry.checks == checks)?;
        Some(entry.outcomes.clone())
    }

    /// Runs every one of `checks` in `root`, also after a failure, each with its retries.
    pub fn run_checks(
        &self,
        root: &Path,
        checks: &[Check],
        purpose: CheckPurpose,
        events: &dyn EventSink,
    ) -> Result<CheckResults> {
        let run_with_retries = |(index, check): (usize, &Check)| {
            let _lock = (check.is_serial)
                .then(|| self.serial_lock.lock().unwrap_or_else(PoisonError::into_inner));
            let mut remaining_retries = check.retries;
            loop {
                let log = self.allocate_log_path();
                let mut run = self.create_runner(root, &log).run_configured_check(check)?;
                if run.has_passed() {
                    truncate_log(&log)?;
                }
                let will_retry = !run.has_passed() && remaining_retries > 0;
                run.report.index = index;
                run.report.purpose = if will_retry { CheckPurpose::Retried } else { purpose };
                events.emit(Event::CheckEnded(run.report.clone()))?;
                if !will_retry {
                    return Ok(run);
                }
                remaining_retries -= 1;
            }
        };
        checks.iter().enumerate().map(run_with_retries).collect::<Result<_>>().map(CheckResults)
    }

    /// Runs `command`, which is not a configured check, such as `git commit`.
    pub fn run_check(
        &self,
        root: &Path,
        name: &str,
        command: Command,
        events: &dyn EventSink,
    ) -> Result<CheckRun> {
        let log = self.allocate_log_path();
        let check_run = self.create_runner(root, &log).run_command(name, command)?;
        events.emit(Event::CheckEnded(check_run.report.clone()))?;
        Ok(check_run)
    }

    fn allocate_log_path(&self) -> PathBuf {
        let number = self.check_count.fetch_add(1, Ordering::Relaxed) + 1;
        self.log_directory.join(format!("check-{number}.log"))
    }

    fn create_runner<'a>(&'a self, root: &'a Path, log: &'a Path) -> CheckRunner<'a> {
        CheckRunner { root, timeout: self.timeout, interrupt: &self.interrupt, log }
    }
}
