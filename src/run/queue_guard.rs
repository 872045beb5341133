//! Authorizes an agent's queue commands, and records every change in the open cycles' baselines.

use std::path::Path;

use anyhow::{Context, Result};

use crate::error::make_user_error;
use crate::events::{Caller, CycleStage, Phase, QueueCall, RunInfo};
use crate::journal::{ActiveRun, RunState};
use crate::process;
use crate::tasks::{
    Edit, IdAllocator, Queue, QueueChange, QueueLock, StatusChange, Store, Task, TaskId, TaskStatus,
};
use crate::verify::find_user_cancellation;
use crate::workspace::{Baseline, FORWARDED_EDITS_STATE, OpenCycle};

/// The run id and tag from the agent's environment variables.
#[derive(Default)]
pub struct AgentScope {
    pub run: Option<String>,
    pub tag: Option<String>,
}

impl AgentScope {
    /// Recognizes the active run's agent without its variables, which `sudo` or `env -i` removes.
    pub fn from_ancestry(root: &Path) -> Option<Self> {
        let active =
            ActiveRun::find(root).ok()?.filter(|run| process::is_supervised_for(run.pid))?;
        let state = RunState::load(root, &active.run).ok();
        let tag = state.and_then(|state| Some(state.info()?.tag.clone()));
        Some(Self { run: Some(active.run.to_string()), tag })
    }
}

pub struct QueueGuard<'a> {
    root: &'a Path,
    /// `Some` if the caller is the agent of this run.
    run: Option<(RunInfo, RunState)>,
}

impl<'a> QueueGuard<'a> {
    pub fn open(root: &'a Path, scope: &AgentScope) -> Result<Self> {
        let Some(id) = &scope.run else { return Ok(Self { root, run: None }) };
        let is_active = ActiveRun::find(root)?.is_some_and(|active| *active.run == **id);
        let state = is_active.then(|| RunState::load(root, id)).transpose()?;
        let run = state.and_then(|state| Some((state.info()?.clone(), state)));
        run.map(|run| Self { root, run: Some(run) }).ok_or_else(|| {
            make_user_error(
                format!("run {id} has ended, so its agent may not modify the project"),
                "stop; if you are the user, unset CYCLOPSCTL_RUN_ID",
            )
        })
    }

    pub fn calling_run(&self) -> Option<&RunInfo> {
        self.run.as_ref().map(|(info, _)| info)
    }

    fn get_caller(&self) -> Caller {
        if self.run.is_some() { Caller::Agent } else { Caller::User }
    }

    /// Calls `build_change` with the queue locked, and applies the returned change, if any.
    /// `cached_queue` is reused without parsing if the file is unchanged.
    pub fn set_status(
        &self,
        cached_queue: Queue,
        build_change: impl Fn(&Queue) -> Result<Option<StatusChange>>,
    ) -> Result<()> {
        self.apply_optional_change(Some(cached_queue), |queue| {
            Ok(build_change(queue)?.map(QueueChange::from))
        })
        .map(drop)
    }

    /// Calls `build_change` with the queue locked, and applies the returned change.
    pub fn apply_change(
        &self,
        build_change: impl Fn(&Queue) -> Result<QueueChange>,
    ) -> Result<QueueChange> {
        self.apply_optional_change(None, |queue| build_change(queue).map(Some))?
            .context("`build_change` returned no change")
    }

    fn apply_optional_change(
        &self,
        cached_queue: Option<Queue>,
        build_change: impl Fn(&Queue) -> Result<Option<QueueChange>>,
    ) -> Result<Option<QueueChange>> {
        let store = Store::new(self.root);
        let build_authorized_change = |queue: &Queue| {
            let Some(change) = build_change(queue)? else { return anyhow::Ok(None) };
            change.validate(queue)?;
            self.authorize_change(queue, &change).map(|()| Some(change))
        };
        if !store.has_lock_directory() {
            // Validate before the first lock, so that a rejected call creates no lock file.
            build_authorized_change(&store.load()?)?;
        }
        let lock = store.lock()?;
        let queue = match cached_queue {
            Some(mut queue) => queue.refresh().map(|()| queue)?,
            None => store.load()?,
        };
        let Some(change) = build_authorized_change(&queue)? else { return Ok(None) };
        lock.apply_change(&queue, &change)?;
        for baseline in Baseline::list_all(self.root) {
            self.record_in_baseline(&lock, &baseline, &queue, &change)
                .context("the queue was changed, but an open cycle's snapshot of it was not")?;
        }
        self.forward_to_worktrees(&change)
            .context("the queue was changed, but a worker's copy of it was not")?;
        Ok(Some(change))
    }

    /// Repeats the user's change to a running task in its worker's copy of the queue.
    fn forward_to_worktrees(&self, change: &QueueChange) -> Result<()> {
        if self.run.is_some()
            || !matches!(change.edit, Edit::SetStatus { .. } | Edit::SetFields { .. })
        {
            return Ok(());
        }
        for (pool, index, open) in OpenCycle::list_in_worktrees(self.root, &change.tag)? {
            let is_own = |id: &TaskId| {
                *id == open.info.task
                    || id.split_subtask_id().is_some_and(|(parent, _)| parent == open.info.task)
            };
            if change.list_task_ids().into_iter().any(is_own) {
                let mut edit = change.edit.clone();
                if let Edit::SetStatus { ids, .. } = &mut edit {
                    ids.retain(is_own);
                }
                let guard = QueueGuard { root: &pool.get_root(index), run: None };
                guard.apply_change(|_| {
                    Ok(QueueChange { tag: change.tag.clone(), edit: edit.clone() })
                })?;
                if open.info.remote_worker.is_some() {
                    let mut edits: Vec<_> =
                        pool.read_state(index, FORWARDED_EDITS_STATE).unwrap_or_default();
                    edits.push(edit);
                    pool.write_state(index, FORWARDED_EDITS_STATE, &edits)?;
                }
            }
        }
        Ok(())
    }

    /// Returns an id allocator for `tag`. It also skips ids in the baseline, so that verification
    /// still detects a deleted task.
    pub fn create_id_allocator(&self, queue: &Queue, tag: &str) -> Result<IdAllocator> {
        let snapshot = Baseline::for_tag(self.root, tag).load_queue().ok();
        Store::new(self.root).create_id_allocator([queue].into_iter().chain(&snapshot), tag)
    }

    /// Records `change` in `baseline`, so that verification does not report it as a direct edit.
    fn record_in_baseline(
        &self,
        lock: &QueueLock,
        baseline: &Baseline,
        previous_queue: &Queue,
        change: &QueueChange,
    ) -> Result<()> {
        let by = self.get_caller();
        let is_own =
            self.calling_run().map(|run| *baseline == Baseline::for_tag(self.root, &run.tag));
        let statuses = change.to_status_changes();
        // Verification detects the agent's own status change against the unmodified snapshot.
        let is_verified_later = is_own == Some(true) && !statuses.is_empty();
        // A corrupt snapshot is reported when its cycle resumes, and must not block queue writes.
        if !is_verified_later && let Ok(snapshot) = baseline.load_queue() {
            lock.mirror_change(snapshot, change, previous_queue)?;
        }
        match is_own {
            Some(false) => Ok(()),
            _ if statuses.is_empty() => {
                baseline.record_call(&QueueCall::Edit { by, what: change.to_string() })
            }
            _ => statuses
                .into_iter()
                .try_for_each(|change| baseline.record_call(&QueueCall::SetStatus { by, change })),
        }
    }

    fn authorize_change(&self, queue: &Queue, change: &QueueChange) -> Result<()> {
        let Some((run, state)) = &self.run else {
            return self.ensure_open_task_not_removed(change);
        };
        match &change.edit {
            Edit::Add(task) if task.acceptance.is_some() => Err(make_user_error(
                "only the user may set an acceptance command",
                "omit `--acceptance`, and describe the test in `--test-strategy`",
            )),
            Edit::Add(_) if change.tag == run.tag => Ok(()),
            Edit::Add(_) => Err(make_other_tag_error(run)),
            Edit::SetStatus { .. } => change.to_status_changes().iter().try_for_each(|change| {
                let entry = queue.get_entry(&change.tag, &change.task)?;
                self.require_own_task(&change.tag, &entry.task.id)?;
                if entry.is_subtask() {
                    return Ok(());
                }
                self.authorize_status_change(run, state, entry.task, change)
            }),
            _ => Err(make_user_error(
                "an agent may only add pending tasks and set its own task's status",
                "do not modify the queue; describe the required change in your notes",
            )),
        }
    }

    fn ensure_open_task_not_removed(&self, change: &QueueChange) -> Result<()> {
        let Edit::Remove { tasks, .. } = &change.edit else { return Ok(()) };
        let open = OpenCycle::find(self.root, &change.tag)?.map(|open| open.info.task);
        open.filter(|task| tasks.contains(task)).map_or(Ok(()), |task| {
            Err(make_user_error(
                format!("task {task} cannot be removed, because its cycle is not verified yet"),
                format!(
                    "cancel it with `cyclopsctl tasks set-status --id {task} --status cancelled`"
                ),
            ))
        })
    }

    fn authorize_status_change(
        &self,
        run: &RunInfo,
        state: &RunState,
        task: &Task,
        change: &StatusChange,
    ) -> Result<()> {
        let own = &task.id;
        let reject = |message: String, hint: &str| Err(make_user_error(message, hint));
        let calls = Baseline::for_tag(self.root, &run.tag).read_calls()?;
        if let Some(cancellation) = find_user_cancellation(&calls, &run.tag, own) {
            return reject(
                format!("the user has set task {own} to {}", cancellation.status),
                "do not change its status, and stop working on it",
            );
        }
        let is_updating = has_update_started(state);
        let is_blocked = task.status == TaskStatus::Blocked;
        match change.status {
            TaskStatus::Blocked if change.reason.is_none() => {
                reject("status blocked requires `--reason`".into(), "add --reason \"WHY\"")
            }
            TaskStatus::Blocked => Ok(()),
            _ if is_blocked && is_updating => reject(
                format!("task {own} is blocked, and its work was not checked"),
                "leave it blocked, and continue with the handover",
            ),
            TaskStatus::Done if !is_updating => reject(
                format!("task {own} cannot be marked done before the update"),
                "finish the work and stop; the next message asks for the update",
            ),
            TaskStatus::Done | TaskStatus::Pending | TaskStatus::InProgress => Ok(()),
            _ => reject(
                format!("an agent may not set a task to {}", change.status),
                "if it cannot be done, set it to blocked, with --reason",
            ),
        }
    }

    /// Fails if the caller is an agent and `task` in `tag` is not the task of its cycle.
    pub fn require_own_task<'t>(&self, tag: &str, task: &'t TaskId) -> Result<&'t TaskId> {
        let Some((run, state)) = &self.run else { return Ok(task) };
        match state.get_latest_open_cycle().map(|cycle| &cycle.info) {
            Some(own) if run.tag == tag && own.task == *task => Ok(task),
            Some(own) => Err(make_user_error(
                format!(
                    "this cycle is for task {} of tag {}, and may change no other",
                    own.task, run.tag
                ),
                "do not modify other tasks",
            )),
            None => {
                Err(make_user_error("no task is assigned to this agent", "do not modify the queue"))
            }
        }
    }

    /// Records the declaration in the open cycle of `tag`, and returns that cycle's task id.
    pub fn record_no_change(&self, tag: &str, reason: String) -> Result<TaskId> {
        let open = OpenCycle::find(self.root, tag)?.ok_or_else(|| {
            make_user_error(
                format!("tag {tag} has no open cycle"),
                "to mark a task done, use `cyclopsctl tasks set-status`",
            )
        })?;
        self.require_own_task(tag, &open.info.task)?;
        let _lock = Store::new(self.root).lock()?;
        open.baseline.record_call(&QueueCall::NoChange { by: self.get_caller(), reason })?;
        Ok(open.info.task)
    }

    pub fn authorize_tag_switch(&self) -> Result<()> {
        self.calling_run().map_or(Ok(()), |run| {
            Err(make_user_error(
                "an agent may not switch the active tag",
                format!("stay on tag {}", run.tag),
            ))
        })
    }

    /// During a run, only its agent may write the handover, in the update or first-prompt phase.
    pub fn authorize_handover_write(&self, tag: &str) -> Result<()> {
        match &self.run {
            None => ActiveRun::ensure_none(self.root),
            Some((run, _)) if run.tag != tag => Err(make_other_tag_error(run)),
            Some((_, state))
                if has_update_started(state) || state.phase() == Some(Phase::FirstPrompt) =>
            {
                Ok(())
            }
            Some(_) => Err(make_user_error(
                "the handover cannot be written before the update",
                "finish the work and stop; the next message asks for the update",
            )),
        }
    }
}

fn has_update_started(state: &RunState) -> bool {
    let cycle = state.get_latest_open_cycle();
    cycle.is_some_and(|cycle| cycle.info.progress.stage >= CycleStage::Updating)
}

fn make_other_tag_error(run: &RunInfo) -> anyhow::Error {
    make_user_error(format!("this run works on tag {}", run.tag), "omit `--tag`")
}
