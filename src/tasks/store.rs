//! A project's queue files and active tag, and the lock guard that writes them.

use std::iter::once;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::Map;

use super::{
    DEFAULT_TAG, Edit, IdAllocator, NewTask, Queue, QueueChange, Record, StatusChange, TaskId,
    TaskOrder,
};
use crate::error::{HintExt, make_user_error};
use crate::files::{self, FileLock, STATE_DIR};
use crate::limits;

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// Larger ids lose precision in tools that parse JSON numbers as `f64`.
const MAX_ID_NUMBER: u64 = 1 << 53;

#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    order: TaskOrder,
}

impl Store {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), order: TaskOrder::Id }
    }

    /// Sets the order in which the loaded queue selects its next task.
    pub fn with_order(self, order: TaskOrder) -> Self {
        Self { order, ..self }
    }

    fn get_file_path(&self, name: &str) -> PathBuf {
        self.root.join(STATE_DIR).join("tasks").join(name)
    }

    pub fn get_queue_path(&self) -> PathBuf {
        self.get_file_path("tasks.json")
    }

    /// Requires no lock, because every write replaces the file atomically.
    pub fn load(&self) -> Result<Queue> {
        Queue::load(&self.get_queue_path()).map(|queue| queue.with_order(self.order))
    }

    /// Returns the path of the archive of removed tasks, which has the queue's format.
    pub fn get_removed_path(&self) -> PathBuf {
        self.get_file_path("removed.json")
    }

    /// Returns a number greater than every current, removed or referenced id in `tag`.
    pub fn find_next_id_number(&self, queue: &Queue, tag: &str) -> Result<u64> {
        Ok(self.create_id_allocator([queue], tag)?.next_number)
    }

    /// `copies` contains the queue and its snapshots. The allocator skips the ids in all of them.
    pub fn create_id_allocator<'a>(
        &self,
        copies: impl IntoIterator<Item = &'a Queue>,
        tag: &str,
    ) -> Result<IdAllocator> {
        let removed = Queue::load_or_empty(&self.get_removed_path())?;
        let mut tags: Vec<_> = copies.into_iter().filter_map(|copy| copy.find_tag(tag)).collect();
        tags.extend(removed.find_tag(tag));
        let last = tags.iter().filter_map(|tag| Some(&tag.tasks().last()?.id)).max();
        let tasks = tags.iter().flat_map(|tag| tag.tasks());
        let ids = tasks.flat_map(|task| once(&task.id).chain(&task.dependencies));
        match ids.filter_map(TaskId::get_numeric_suffix).max().unwrap_or(0) {
            max_number if max_number < MAX_ID_NUMBER => Ok(IdAllocator::new(max_number + 1, last)),
            max_number => Err(make_user_error(
                format!(
                    "tag {tag} uses the number {max_number}, which leaves no id for a new task"
                ),
                "add the task to a new tag, with `cyclopsctl tasks add-tag NAME`",
            )),
        }
    }

    pub fn has_lock_directory(&self) -> bool {
        self.root.join(STATE_DIR).join("locks").is_dir()
    }

    pub fn lock(&self) -> Result<QueueLock> {
        let path = files::create_ignored_directory(&self.root, "locks")?.join("queue.lock");
        let lock = FileLock::acquire(&path, LOCK_TIMEOUT)?.ok_or_else(|| {
            make_user_error(
                format!("timed out after {LOCK_TIMEOUT:?} waiting for the lock {}", path.display()),
                "stop the process that holds the lock, and retry",
            )
        })?;
        files::remove_stale_temp_files(&self.get_queue_path());
        Ok(QueueLock { store: self.clone(), _lock: lock })
    }

    /// Returns `currentTag` from `state.json`, else the only tag, else `master`.
    pub fn get_active_tag(&self, queue: &Queue) -> Result<String> {
        Ok(self.read_current_tag()?.unwrap_or_else(|| match queue.tags() {
            [only] => only.name.clone(),
            _ => DEFAULT_TAG.into(),
        }))
    }

    pub fn switch_tag(&self, name: &str) -> Result<()> {
        self.load()?.get_tag(name)?;
        self.lock()?.write_current_tag(name)
    }

    fn read_current_tag(&self) -> Result<Option<String>> {
        Ok(self.read_state()?.get_text("currentTag").map(|name| name.trim().to_owned()))
    }

    fn read_state(&self) -> Result<Record> {
        let path = self.get_file_path("state.json");
        let Some(text) = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES)? else {
            return Ok(Record(Map::new()));
        };
        serde_json::from_str(&text)
            .map(Record)
            .map_err(|error| anyhow::anyhow!("{} is not valid: {error}", path.display()))
            .with_hint("delete the file, then select a tag with `cyclopsctl tasks use-tag NAME`")
    }
}

/// Holds the store's lock until dropped. Other modules can write a queue file only through it.
///
/// Each `Queue` argument must have been loaded or refreshed after the lock was acquired.
pub struct QueueLock {
    store: Store,
    _lock: FileLock,
}

impl QueueLock {
    /// Applies `change` to the project's `queue`, and archives removed tasks in `removed.json`.
    pub fn apply_change(&self, queue: &Queue, change: &QueueChange) -> Result<()> {
        match (&change.edit, queue.tags()) {
            // Archive first, so that a crash between the two writes leaves the task in both files.
            (Edit::Remove { tasks, .. }, _) => Queue::load_or_empty(
                &self.store.get_removed_path(),
            )?
            .append_copies(queue, &change.tag, tasks)?,
            // Store the implicitly active tag, so that adding a second tag does not deactivate it.
            (_, [only])
                if only.name != change.tag
                    && only.name != DEFAULT_TAG
                    && self.store.read_current_tag()?.is_none() =>
            {
                self.write_current_tag(&only.name)?
            }
            _ => {}
        }
        queue.apply_change(change)
    }

    /// Applies `change` to a cycle's `snapshot`. `queue` is the project's queue before `change`.
    pub fn mirror_change(
        &self,
        snapshot: Queue,
        change: &QueueChange,
        queue: &Queue,
    ) -> Result<()> {
        snapshot.mirror_change(change, queue)
    }

    /// `queue` is the project's queue or a cycle's snapshot.
    pub fn set_status(&self, queue: &Queue, change: &StatusChange) -> Result<()> {
        queue.apply_change(&change.clone().into())
    }

    /// Appends `tasks` to `tag` as pending, and creates `tag` if it is missing.
    pub fn add_tasks(&self, queue: &Queue, tag: &str, tasks: &[NewTask]) -> Result<()> {
        queue.append_tasks(tag, tasks)
    }

    /// Overwrites the project's queue with `snapshot`, and returns the old file's backup path.
    pub fn restore_queue(&self, snapshot: &Queue) -> Result<Option<PathBuf>> {
        let path = self.store.get_queue_path();
        let backup_path = files::create_backup(&self.store.root, &path)?;
        files::write_atomic(&path, &[snapshot.text()]).map(|()| backup_path)
    }

    fn write_current_tag(&self, name: &str) -> Result<()> {
        let mut state = self.store.read_state()?;
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00");
        state.set("currentTag", name.into());
        state.set("lastSwitched", now.to_string().into());
        files::write_atomic(
            &self.store.get_file_path("state.json"),
            &[&serde_json::to_string_pretty(&state.0)?, "\n"],
        )
    }
}
