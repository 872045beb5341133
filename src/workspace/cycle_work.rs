//! The state of an open cycle, in a form that another worktree can continue from.
//!
//! The coordinator stores a remote worker's work in a worktree of its own, the replica. The queue
//! and the baseline are written at once, so that every command sees the open cycle. The source files
//! are written only when they are needed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::checkout::Workspace;
use super::inputs::TagContext;
use super::worktree::{CONFLICTS_STATE, REBASE_STATE, Rebase, Worktree};
use crate::config::Project;
use crate::git::CommitId;
use crate::{files, limits, secrets};

/// The user's edits to the task of a replica, which its worker must receive.
pub const FORWARDED_EDITS_STATE: &str = "edits.json";
/// Exists while the worktree's source files lag behind the stored work.
const STORED_WORK_STATE: &str = "work.json";
/// The baseline's other files name paths to write, or belong to one machine.
const BASELINE_FILES: [&str; 6] = [
    "tasks.json",
    "snapshots.json",
    "calls.jsonl",
    "failed-check.md",
    "start-state.json",
    "task-text.sha256",
];

#[derive(Serialize, Deserialize)]
pub struct CycleWork {
    /// `None` once the cycle is closed.
    pub sources: Option<CommitRange>,
    files: CycleFiles,
}

/// The changes from `base` to `commit`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CommitRange {
    pub base: CommitId,
    pub commit: CommitId,
}

/// Contents, by the names of `list_cycle_files`.
type CycleFiles = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct StoredWork {
    sources: CommitRange,
    /// Set when a restore starts, since it resets these files too.
    files: Option<CycleFiles>,
}

impl Worktree {
    pub fn get_baseline(&self, tag: &str) -> Baseline {
        Baseline::for_tag(&self.project.root, tag)
    }

    pub fn read_base_commit(&self, tag: &str) -> Result<CommitId> {
        let snapshots = self.get_baseline(tag).load_snapshots()?;
        snapshots.commit.context("the cycle has no base commit")?.try_into()
    }

    /// Commits the open cycle's source files on its base.
    pub fn capture_sources(&self, tag: &str) -> Result<CommitRange> {
        // An interrupted rebase leaves the work only in its state file.
        if let Some(Rebase { base, tree, .. }) = self.pool.read_state(self.index, REBASE_STATE) {
            let commit = self.git.commit_tree(&tree, &base, "Unverified work")?;
            return Ok(CommitRange { base: base.try_into()?, commit });
        }
        let base = self.read_base_commit(tag)?;
        Ok(CommitRange { commit: self.git.commit_working_tree(&base)?, base })
    }

    pub fn capture_work(&self, tag: &str, sources: Option<CommitRange>) -> CycleWork {
        CycleWork { sources, files: self.read_cycle_files(tag) }
    }

    /// The repository must have the commits of `work`.
    pub fn store_work(&self, tag: &str, work: &CycleWork) -> Result<()> {
        if let Some(sources) = work.sources.clone() {
            if sources.commit != sources.base {
                // `git gc` retains the HEAD of every worktree.
                let update = ["update-ref", "--no-deref", "HEAD", &sources.commit];
                self.git.command(&update)?.without_hooks().run()?;
            }
            let stored = StoredWork { sources, files: None };
            self.pool.write_state(self.index, STORED_WORK_STATE, &stored)?;
            self.pool.remove_state(self.index, REBASE_STATE);
        }
        self.write_cycle_files(tag, &work.files)
    }

    /// Makes the stored work the worktree's open cycle. Returns whether there was any. It can be
    /// repeated after a crash at any step.
    pub fn restore_work(&self, checkout: &Project, tag: &str) -> Result<bool> {
        let Some(StoredWork { sources, files }) =
            self.pool.read_state(self.index, STORED_WORK_STATE)
        else {
            return Ok(false);
        };
        let cycle_files = files.unwrap_or_else(|| self.read_cycle_files(tag));
        let stored = StoredWork { sources: sources.clone(), files: Some(cycle_files.clone()) };
        self.pool.write_state(self.index, STORED_WORK_STATE, &stored)?;

        self.reset_to_commit(&sources.base)?;
        files::create_ignored_directory(&self.project.root, "runs")?;
        self.copy_workflow_files(checkout)?;
        let mut workspace = Workspace::new(&self.project, TagContext::load(&self.project)?);
        self.write_cycle_files(tag, &cycle_files)?;
        let baseline = self.get_baseline(tag);
        let mut snapshots = baseline.load_snapshots()?;
        snapshots.checkpoint = Some(workspace.save_start_checkpoint()?.compute_id());
        snapshots.commit = Some(sources.base.to_string());
        snapshots.git = Some(self.git.read_refs()?);
        baseline.replace_snapshots(&snapshots)?;
        self.restore_sources(&sources.commit)?;
        self.pool.remove_state(self.index, STORED_WORK_STATE);
        Ok(true)
    }

    /// Deletes the records of the worktree's cycle.
    pub fn discard_work(&self, tag: &str) {
        self.get_baseline(tag).discard();
        for name in [STORED_WORK_STATE, REBASE_STATE, CONFLICTS_STATE] {
            self.pool.remove_state(self.index, name);
        }
    }

    fn list_cycle_files(&self, tag: &str) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let (settings, queue_path) =
            (&self.project.settings, self.project.store().get_queue_path());
        let baseline_queue_path = self.get_baseline(tag).get_queue_path();
        let baseline_files =
            BASELINE_FILES.map(|name| (name, baseline_queue_path.with_file_name(name)));
        baseline_files.into_iter().chain([
            (CONFLICTS_STATE, self.pool.get_state_directory(self.index).join(CONFLICTS_STATE)),
            ("context", settings.ai_context.clone()),
            ("handover", settings.current_handover.clone()),
            ("queue", queue_path),
        ])
    }

    /// Omits a file that cannot be read, which the cycle's gates report.
    fn read_cycle_files(&self, tag: &str) -> CycleFiles {
        let read = |(name, path): (&str, PathBuf)| {
            let text = files::read_text(&path, limits::MAX_DATA_FILE_BYTES).ok()??;
            Some((name.to_owned(), secrets::redact(&text).into_owned()))
        };
        self.list_cycle_files(tag).filter_map(read).collect()
    }

    fn write_cycle_files(&self, tag: &str, cycle_files: &CycleFiles) -> Result<()> {
        let current_files = self.read_cycle_files(tag);
        for (name, path) in self.list_cycle_files(tag) {
            if let Some(text) = cycle_files.get(name)
                && current_files.get(name) != Some(text)
            {
                files::write_atomic(&path, &[text])?;
            }
        }
        Ok(())
    }
}
