//! Finds and terminates the processes that a supervised child has started since a point in time.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use super::platform::{self, Termination};

/// The time between SIGTERM and SIGKILL, enough for git to remove its lock files.
const GRACE_PERIOD: Duration = Duration::from_millis(500);
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// The time that a process below the child has to exit by itself.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Bounds a walk through parent ids, which could loop if an id is reused during the walk.
const MAX_ANCESTOR_COUNT: usize = 1024;

pub struct DescendantTracker {
    pub supervisor_pid: u32,
    /// All processes of the system at the start, so that only newer ones need to be inspected.
    earlier_pids: HashSet<u32>,
}

/// The new descendants that remain after `DescendantTracker::terminate_orphans`.
#[derive(PartialEq)]
pub enum Remainder {
    None,
    /// The child may depend on them, so they can only end together with it.
    Possible,
}

impl DescendantTracker {
    pub fn new(supervisor_pid: u32) -> Self {
        let earlier_pids = platform::list_process_ids().into_iter().flatten().collect();
        Self { supervisor_pid, earlier_pids }
    }

    /// Terminates the new descendants that are no longer below an earlier process.
    pub fn terminate_orphans(&self) -> Remainder {
        let (start, mut signaled_pids) = (Instant::now(), HashSet::new());
        while start.elapsed() < KILL_TIMEOUT
            && let Some(pids) = platform::list_process_ids()
        {
            let new_pids = pids.into_iter().filter(|pid| !self.earlier_pids.contains(pid));
            let (mut has_orphan, mut has_attached) = (false, false);
            for pid in new_pids {
                match self.classify_process(pid) {
                    Relation::Unrelated => continue,
                    Relation::Attached => {
                        has_attached = true;
                        continue;
                    }
                    Relation::Orphan => has_orphan = true,
                }
                if start.elapsed() > GRACE_PERIOD {
                    platform::terminate_process(pid, Termination::Forced);
                } else if signaled_pids.insert(pid) {
                    platform::terminate_process(pid, Termination::Graceful);
                }
            }
            match (has_orphan, has_attached) {
                (false, false) => return Remainder::None,
                (false, true) if start.elapsed() > EXIT_TIMEOUT => break,
                _ => thread::sleep(POLL_INTERVAL),
            }
        }
        Remainder::Possible
    }

    fn classify_process(&self, pid: u32) -> Relation {
        let mut earlier_ancestors =
            iter_ancestors(pid).filter(|ancestor| self.earlier_pids.contains(ancestor));
        match earlier_ancestors.position(|ancestor| ancestor == self.supervisor_pid) {
            Some(0) => Relation::Orphan,
            Some(_) => Relation::Attached,
            // Without a subreaper, only its session links an orphan to the supervisor.
            None if platform::get_session_id(pid) == Some(self.supervisor_pid)
                && platform::get_parent_pid(pid).is_some() =>
            {
                Relation::Orphan
            }
            None => Relation::Unrelated,
        }
    }
}

enum Relation {
    Unrelated,
    /// Below the child, or below one of its earlier descendants.
    Attached,
    Orphan,
}

/// Starts with the parent of `pid`.
pub fn iter_ancestors(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(platform::get_parent_pid(pid), |pid| platform::get_parent_pid(*pid))
        .take(MAX_ANCESTOR_COUNT)
}
