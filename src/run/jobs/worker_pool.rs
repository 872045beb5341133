//! The local and remote workers of a run, which all take a `Job` and send a `WorkerReport`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::thread::Scope;

use anyhow::Result;

use super::remote::{LaunchPlan, Slot};
use super::worker::{Job, SlotState, WorkerEnvironment};
use crate::config::RemoteWorker;
use crate::events::{Event, EventSink};
use crate::process::{Interrupt, Signal};

/// Dropping it ends every worker thread.
pub struct WorkerPool<'a> {
    pub environment: WorkerEnvironment<'a>,
    local_count: usize,
    /// By worktree index.
    local_threads: BTreeMap<u32, Sender<Job>>,
    /// The worktrees in which a local worker is running a job.
    busy_local_indexes: BTreeSet<u32>,
    idle_slots: VecDeque<SyncSender<(u32, Job)>>,
    /// The labels of the slots whose workers have not started.
    waiting_slots: Vec<String>,
    /// The slots that have not failed.
    slot_count: usize,
    last_slot_error: Option<anyhow::Error>,
    shutdown: &'a Interrupt,
}

impl<'a> WorkerPool<'a> {
    pub fn new(environment: WorkerEnvironment<'a>, shutdown: &'a Interrupt) -> Self {
        Self {
            local_count: environment.checkout.settings.get_local_job_count() as usize,
            local_threads: BTreeMap::new(),
            busy_local_indexes: BTreeSet::new(),
            idle_slots: VecDeque::new(),
            waiting_slots: Vec::new(),
            slot_count: 0,
            last_slot_error: None,
            environment,
            shutdown,
        }
    }

    /// Launches at most `task_count` slots of each of `workers`.
    pub fn launch_slots<'s>(
        &mut self,
        scope: &'s Scope<'s, '_>,
        plan: &'a LaunchPlan<'a>,
        workers: &'a [RemoteWorker],
        task_count: u32,
    ) -> Result<()>
    where
        'a: 's,
    {
        let mut slots = Vec::new();
        let mut first_index = self.local_count as u32;
        for worker in workers {
            slots.extend((1..=worker.slot_count.min(task_count)).map(|number| Slot {
                environment: self.environment.clone(),
                label: format!("{}-{number}", worker.name),
                index: first_index + number,
                shutdown: self.shutdown,
                plan,
                worker,
            }));
            first_index += worker.slot_count;
        }
        self.slot_count = slots.len();
        self.set_waiting_slots(slots.iter().map(|slot| slot.label.clone()).collect())?;
        for slot in slots {
            scope.spawn(move || slot.run_until_shutdown());
        }
        Ok(())
    }

    pub fn get_capacity(&self) -> usize {
        self.local_count + self.slot_count
    }

    pub fn has_idle_worker(&self) -> bool {
        !self.idle_slots.is_empty() || self.has_idle_local_worker()
    }

    fn has_idle_local_worker(&self) -> bool {
        self.busy_local_indexes.len() < self.local_count
    }

    /// Returns the first worktree index for the next job. A local worker reuses warm worktrees.
    pub fn get_first_worktree_index(&self) -> u32 {
        if self.idle_slots.is_empty() { 1 } else { self.local_count as u32 + 1 }
    }

    /// Returns `job` if the idle worker has been lost meanwhile.
    pub fn start_job<'s>(&mut self, scope: &'s Scope<'s, '_>, index: u32, job: Job) -> Option<Job>
    where
        'a: 's,
    {
        if let Some(slot) = self.idle_slots.pop_front() {
            return slot.send((index, job)).err().map(|unsent| unsent.0.1);
        }
        self.busy_local_indexes.insert(index);
        if let Some(worker) = self.local_threads.get(&index) {
            return worker.send(job).err().map(|unsent| unsent.0);
        }
        let ((sender, jobs), environment) = (mpsc::channel(), self.environment.clone());
        self.local_threads.insert(index, sender);
        scope.spawn(move || environment.run_worker(index, job, &jobs));
        None
    }

    pub fn release_worktree(&mut self, index: u32) {
        self.busy_local_indexes.remove(&index);
    }

    pub fn end_local_thread(&mut self, index: u32) {
        self.local_threads.remove(&index);
    }

    pub fn apply_slot_state(&mut self, label: String, state: SlotState) -> Result<()> {
        let mut waiting_slots = self.waiting_slots.clone();
        waiting_slots.retain(|other| *other != label);
        match state {
            SlotState::Waiting => waiting_slots.push(label),
            SlotState::Idle(sender) => self.idle_slots.push_back(sender),
            SlotState::Failed(error) => {
                self.slot_count -= 1;
                // The last worker's error becomes the run's.
                if self.get_capacity() > 0 {
                    self.environment.context.journal.warn(format!("{error:#}"))?;
                }
                self.last_slot_error = Some(error);
            }
        }
        self.set_waiting_slots(waiting_slots)
    }

    fn set_waiting_slots(&mut self, workers: Vec<String>) -> Result<()> {
        if workers == self.waiting_slots {
            return Ok(());
        }
        self.waiting_slots.clone_from(&workers);
        self.environment.context.journal.emit(Event::WorkersWaiting { workers })
    }

    pub fn ensure_worker_remains(&mut self) -> Result<()> {
        let has_no_worker = self.get_capacity() == 0;
        self.last_slot_error.take_if(|_| has_no_worker).map_or(Ok(()), Err)
    }
}

impl Drop for WorkerPool<'_> {
    fn drop(&mut self) {
        self.shutdown.raise(Signal::Terminate);
    }
}
