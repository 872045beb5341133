//! The lock that limits a project to one active run. A run is active only while it holds the lock.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::paths::get_runs_directory;
use crate::error::make_user_error;
use crate::events::RunId;
use crate::files::{self, FileLock, STATE_DIR};
use crate::process::{Interrupt, Signal};

/// Other commands take the lock briefly to probe it, so `acquire` retries for this long.
const LOCK_TIMEOUT: Duration = Duration::from_millis(300);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ActiveRun {
    pub pid: u32,
    pub run: RunId,
}

#[derive(Clone, Copy)]
pub enum StopMode {
    AfterCycle,
    Now,
}

fn get_lock_path(root: &Path, name: &str) -> PathBuf {
    root.join(STATE_DIR).join("locks").join(name)
}

impl ActiveRun {
    /// `root` may be in one of the run's worktrees.
    pub fn find(root: &Path) -> Result<Option<Self>> {
        let root = &crate::worktree_pool::resolve_checkout(root).0;
        if !FileLock::is_held(&get_lock_path(root, "run.lock"))? {
            return Ok(None);
        }
        // The holder writes `run.json` after it acquires the lock, so the first read may fail.
        let read = || serde_json::from_slice(&fs::read(get_lock_path(root, "run.json")).ok()?).ok();
        let retry = || {
            thread::sleep(STOP_POLL_INTERVAL);
            read()
        };
        Ok(Some(read().or_else(retry).unwrap_or_default()))
    }

    pub fn ensure_none(root: &Path) -> Result<()> {
        Self::find(root)?.map_or(Ok(()), |active| Err(active.make_conflict_error()))
    }

    fn make_conflict_error(&self) -> anyhow::Error {
        make_user_error(
            format!(
                "another run is active in this project: process {}, run {}",
                self.pid, self.run
            ),
            "wait for it to finish, or run `cyclopsctl stop`",
        )
    }

    fn get_stop_request_path(&self, root: &Path, mode: StopMode) -> PathBuf {
        get_runs_directory(root).join(self.run.as_str()).join(match mode {
            StopMode::AfterCycle => "stop",
            StopMode::Now => "stop-now",
        })
    }

    /// Uses a file, since signals are not portable and a process id may have been reused.
    pub fn request_stop(&self, root: &Path, mode: StopMode) -> Result<()> {
        files::open_for_append(&self.get_stop_request_path(root, mode)).map(drop)
    }
}

pub struct RunLock {
    _lock: FileLock,
    root: PathBuf,
    pub holder: ActiveRun,
}

impl RunLock {
    /// Also starts a thread that raises `interrupt` on `cyclopsctl stop --now`.
    pub fn acquire(root: &Path, run: RunId, interrupt: &Interrupt) -> Result<Self> {
        files::create_ignored_directory(root, "locks")?;
        let Some(lock) = FileLock::acquire(&get_lock_path(root, "run.lock"), LOCK_TIMEOUT)? else {
            return Err(ActiveRun::find(root)?.unwrap_or_default().make_conflict_error());
        };
        let holder = ActiveRun { pid: std::process::id(), run };
        let path = get_lock_path(root, "run.json");
        fs::write(&path, serde_json::to_string(&holder)?)
            .map_err(|error| files::make_write_error(&path, &error))?;

        let (request, interrupt) =
            (holder.get_stop_request_path(root, StopMode::Now), interrupt.clone());
        thread::spawn(move || {
            while !request.exists() {
                thread::sleep(STOP_POLL_INTERVAL);
            }
            interrupt.raise(Signal::Interrupt);
        });
        Ok(Self { _lock: lock, root: root.to_owned(), holder })
    }

    pub fn is_stop_requested(&self) -> bool {
        self.holder.get_stop_request_path(&self.root, StopMode::AfterCycle).exists()
    }
}
