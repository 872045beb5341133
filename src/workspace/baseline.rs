//! The state against which a cycle is verified, stored in `.cyclopsctl/runs/open/TAG/` while it is
//! open.
//!
//! The user's queue commands are applied to both the baseline and the queue, so any remaining
//! difference between them is attributed to the agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::checkpoint::{Entry, LegacyDigests, PathChange, TreeSnapshot};
use crate::error::HintExt;
use crate::events::{CheckpointId, CycleId, CycleInfo, QueueCall};
use crate::git::GitBaseline;
use crate::handover::Handover;
use crate::journal::{JsonlReader, JsonlWriter, RunState, get_runs_directory};
use crate::process::platform;
use crate::tasks::{Queue, TaskId};
use crate::worktree_pool::WorktreePool;
use crate::{files, limits, text};

const RUN_FILE: &str = "run";
const QUEUE_FILE: &str = "tasks.json";
const SNAPSHOTS_FILE: &str = "snapshots.json";
const BASE_FAILURE_FILE: &str = "failed-check.md";
const SUMMARY_FILE: &str = "summary.txt";
const CALLS_FILE: &str = "calls.jsonl";

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshots {
    pub handover: String,
    pub ai_context: Option<String>,
    /// The PRD's text at the start of the cycle. `None` if an earlier version started the cycle.
    #[serde(default)]
    pub prd: Option<String>,
    /// The last verified commit, under `--commit`.
    pub commit: Option<String>,
    /// The branch that was checked out at the start of the cycle.
    #[serde(default)]
    pub branch: Option<String>,
    /// The repository's refs at the start of the cycle, also without `--commit`.
    #[serde(default)]
    pub git: Option<GitBaseline>,
    /// The checkpoint at the start of the cycle.
    #[serde(default)]
    pub checkpoint: Option<CheckpointId>,
    /// The files of `checkpoint`. Of the two `load_snapshots`, only that of `Workspace` sets it.
    #[serde(skip)]
    pub tree: TreeSnapshot,
    /// The version of each file that only the check has changed, by path.
    #[serde(default)]
    pub check_output: BTreeMap<String, String>,
    /// Version 0.2 stored these instead of `checkpoint` and `check_output`.
    #[serde(default, rename = "tree", skip_serializing)]
    pub legacy_tree: Option<LegacyDigests>,
    #[serde(default, rename = "tree_as_checked", skip_serializing)]
    pub legacy_tree_after_check: Option<LegacyDigests>,
}

impl Snapshots {
    pub fn to_handover(&self) -> Handover {
        Handover { text: self.handover.clone() }
    }

    pub fn get_git_baseline(&self) -> Result<&GitBaseline> {
        self.git.as_ref().context("the cycle has no record of the git repository")
    }

    pub fn is_unchanged(&self, tree: &TreeSnapshot) -> bool {
        tree.diff_sources(&self.tree).iter().all(|change| self.is_check_output(change))
    }

    /// Returns whether the check wrote the `after` side of `change`.
    pub fn is_check_output(&self, change: &PathChange) -> bool {
        self.check_output.get(&change.path.to_string()) == Some(&format_version(change.after))
    }

    /// Prevents the check's writes from counting as changes if the agent reverts its own.
    pub fn exclude_check_output(
        &mut self,
        before_check: &TreeSnapshot,
        after_check: &TreeSnapshot,
    ) {
        for change in after_check.diff_sources(before_check) {
            let is_unchanged = format_version(self.tree.get(&change.path))
                == format_version(change.before)
                || self.is_check_output(&change.clone().reverse());
            if is_unchanged {
                self.check_output.insert(change.path.to_string(), format_version(change.after));
            }
        }
    }
}

fn format_version(entry: Option<Entry>) -> String {
    entry.map(Entry::to_version).map_or(String::new(), |(mode, id)| format!("{mode} {id}"))
}

#[derive(Clone, PartialEq)]
pub struct Baseline {
    directory: PathBuf,
}

/// A cycle that was started and not verified.
pub struct OpenCycle {
    pub id: CycleId,
    pub run: String,
    pub info: CycleInfo,
    pub baseline: Baseline,
    /// Whether `run` ended without recording the end of the cycle.
    pub has_crashed: bool,
}

impl OpenCycle {
    pub fn find(root: &Path, tag: &str) -> Result<Option<Self>> {
        Self::load(root, Baseline::for_tag(root, tag))
    }

    /// Returns the open cycles of `tag` in the worktrees of the checkout at `root`, with their indexes.
    pub fn list_in_worktrees(root: &Path, tag: &str) -> Result<Vec<(WorktreePool, u32, Self)>> {
        let Some(pool) = WorktreePool::find(root) else { return Ok(Vec::new()) };
        let find = |index| {
            Ok(Self::find(&pool.get_root(index), tag)?.map(|open| (pool.clone(), index, open)))
        };
        pool.list_indexes().into_iter().filter_map(|index| find(index).transpose()).collect()
    }

    /// Returns the tasks of the open cycles of `tag`, in the checkout and in its worktrees.
    pub fn list_task_ids(root: &Path, tag: &str) -> Result<Vec<TaskId>> {
        let in_worktrees = Self::list_in_worktrees(root, tag)?.into_iter().map(|(_, _, open)| open);
        let cycles = in_worktrees.chain(Self::find(root, tag)?);
        let mut ids: Vec<_> = cycles.map(|open| open.info.task).collect();
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    pub(super) fn load(root: &Path, baseline: Baseline) -> Result<Option<Self>> {
        let Some(run) =
            files::read_text(&baseline.directory.join(RUN_FILE), limits::MAX_SETTINGS_FILE_BYTES)?
        else {
            return Ok(None);
        };
        // The journal decides: a crash may have left the baseline of a closed cycle.
        let cycle = RunState::load(root, &run)?.get_latest_open_cycle().cloned();
        Ok(cycle.map(|cycle| Self {
            id: cycle.id,
            run,
            info: cycle.info,
            baseline,
            has_crashed: !cycle.has_ended,
        }))
    }
}

impl Baseline {
    pub fn for_tag(root: &Path, tag: &str) -> Self {
        Self { directory: get_runs_directory(root).join("open").join(text::make_slug(tag)) }
    }

    /// Returns the baseline of each tag that has one.
    pub fn list_all(root: &Path) -> impl Iterator<Item = Self> + use<> {
        let directories =
            fs::read_dir(get_runs_directory(root).join("open")).into_iter().flatten().flatten();
        directories.map(|entry| Self { directory: entry.path() }).filter(Self::exists)
    }

    pub fn exists(&self) -> bool {
        self.directory.join(RUN_FILE).exists()
    }

    /// Returns the files written. The caller holds the queue's lock.
    pub fn save(&self, run: &str, queue: &Queue, snapshots: &Snapshots) -> Result<Vec<PathBuf>> {
        self.discard();
        fs::create_dir_all(&self.directory)
            .map_err(|error| files::make_write_error(&self.directory, &error))?;
        let write = |(name, text): (&str, &str)| {
            let path = self.directory.join(name);
            fs::write(&path, text)
                .map_err(|error| files::make_write_error(&path, &error))
                .map(|()| path)
        };
        [
            (QUEUE_FILE, queue.text()),
            (SNAPSHOTS_FILE, &serde_json::to_string(snapshots)?),
            (RUN_FILE, run),
        ]
        .into_iter()
        .map(write)
        .collect()
    }

    pub fn replace_snapshots(&self, snapshots: &Snapshots) -> Result<()> {
        files::write_atomic(
            &self.directory.join(SNAPSHOTS_FILE),
            &[&serde_json::to_string(snapshots)?],
        )
    }

    /// Records `run` as the run whose journal continues the cycle.
    pub fn set_owner_run(&self, run: &str) -> Result<()> {
        files::write_atomic(&self.directory.join(RUN_FILE), &[run])
    }

    pub fn discard(&self) {
        // Freeing a synced file's blocks can take 1 ms. Open handles defer that to another thread.
        let paths = [RUN_FILE, QUEUE_FILE, SNAPSHOTS_FILE, CALLS_FILE, ""]
            .map(|name| self.directory.join(name));
        let open_files: Vec<_> =
            paths.iter().filter_map(|path| platform::open_handle(path)).collect();
        // Remove `RUN_FILE` first, so that a partially deleted directory is not read as an open
        // cycle.
        let _ = fs::remove_file(self.directory.join(RUN_FILE));
        let _ = fs::remove_dir_all(&self.directory);
        if !open_files.is_empty() {
            thread::spawn(move || drop(open_files));
        }
    }

    pub fn load_snapshots(&self) -> Result<Snapshots> {
        let path = self.directory.join(SNAPSHOTS_FILE);
        let text = files::read_text(&path, limits::MAX_DATA_FILE_BYTES)?.unwrap_or_default();
        serde_json::from_str(&text)
            .with_context(|| format!("the cycle's snapshots in {} are corrupt", path.display()))
            .with_hint("review the task's work, then run with --accept")
    }

    /// Stores `text` until the cycle is closed. A crash may leave a partial file.
    pub fn write_file(&self, name: &str, text: &str) -> Result<()> {
        let path = self.directory.join(name);
        fs::write(&path, text).map_err(|error| files::make_write_error(&path, &error))
    }

    pub fn read_file(&self, name: &str) -> Result<Option<String>> {
        files::read_text(&self.directory.join(name), limits::MAX_DATA_FILE_BYTES)
    }

    pub fn delete_file(&self, name: &str) {
        let _ = fs::remove_file(self.directory.join(name));
    }

    /// Records that the checks failed with `output` before the cycle.
    pub fn save_failed_check_output(&self, output: &str) -> Result<()> {
        self.write_file(BASE_FAILURE_FILE, &output.replace('\0', ""))
    }

    pub fn load_failed_check_output(&self) -> Result<Option<String>> {
        self.read_file(BASE_FAILURE_FILE)
    }

    /// Stores the agent's summary for a run that resumes the cycle.
    pub fn save_summary(&self, summary: Option<&str>) -> Result<()> {
        // The agent may have deleted the directory, which verification reports.
        if !self.exists() {
            return Ok(());
        }
        self.write_file(SUMMARY_FILE, &summary.unwrap_or_default().replace('\0', ""))
    }

    /// Ignores a read error, because a cycle does not require a summary.
    pub fn load_summary(&self) -> Option<String> {
        self.read_file(SUMMARY_FILE).ok()?.filter(|summary| !summary.is_empty())
    }

    pub fn get_queue_path(&self) -> PathBuf {
        self.directory.join(QUEUE_FILE)
    }

    pub fn load_queue(&self) -> Result<Queue> {
        Queue::load(&self.get_queue_path())
    }

    pub fn record_call(&self, call: &QueueCall) -> Result<()> {
        JsonlWriter::open(self.directory.join(CALLS_FILE))?.append(call)
    }

    /// Skips a partial last line, which can only make verification stricter.
    pub fn read_calls(&self) -> Result<Vec<QueueCall>> {
        let mut reader = JsonlReader::new(self.directory.join(CALLS_FILE));
        std::iter::from_fn(|| reader.read_next().transpose()).collect()
    }

    pub fn clear_calls(&self) {
        self.delete_file(CALLS_FILE);
    }
}
