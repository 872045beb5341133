//! The time source for timeouts and budgets. It does not advance while this process is suspended.
//!
//! `Instant` advances during SIGSTOP and Ctrl+Z, and no portable API reports their duration. A
//! thread therefore reads the time periodically, and a gap between two readings is a suspension.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
/// The part of a gap between two readings that counts as running time.
const MAX_READING_GAP: Duration = Duration::from_millis(250);

static RUNNING_TIME: LazyLock<Mutex<RunningTime>> = LazyLock::new(|| {
    thread::spawn(|| {
        loop {
            thread::sleep(HEARTBEAT_INTERVAL);
            SystemClock.now();
        }
    });
    let now = Instant::now();
    Mutex::new(RunningTime { last_reading: now, adjusted: now })
});

/// A clock's values are comparable with each other, but not with `Instant::now()`.
pub trait Clock: Send + Sync {
    fn now(&self) -> Instant;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        let mut time = RUNNING_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = std::mem::replace(&mut time.last_reading, Instant::now());
        let gap = time.last_reading - previous;
        time.adjusted += gap.min(MAX_READING_GAP);
        time.adjusted
    }
}

struct RunningTime {
    last_reading: Instant,
    /// `last_reading`, less all suspensions.
    adjusted: Instant,
}

/// A deadline on the `SystemClock`.
#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn from_timeout(timeout: Duration) -> Self {
        Self(SystemClock.now() + timeout)
    }

    /// `instant` is relative to `Instant::now()`.
    pub fn from_instant(instant: Instant) -> Self {
        Self::from_timeout(instant.saturating_duration_since(Instant::now()))
    }

    /// Returns `None` once the deadline has passed.
    pub fn get_remaining(self) -> Option<Duration> {
        self.0.checked_duration_since(SystemClock.now()).filter(|remaining| !remaining.is_zero())
    }
}

/// A test's clock stands at the stored time.
#[cfg(test)]
impl Clock for Mutex<Instant> {
    fn now(&self) -> Instant {
        *self.lock().unwrap()
    }
}
