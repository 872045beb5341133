//! The messages between a cycle in a worktree and the merge queue.

use std::collections::HashSet;
use std::sync::mpsc::{self, Sender};

use anyhow::{Context, Result};

use crate::config::Check;
use crate::events::{CycleId, CycleReport};
use crate::secrets;
use crate::tasks::{Proposals, Queue, TaskId};
use crate::verify::Violation;
use crate::workspace::{self, Rebase, Worktree};

pub type MergeSender = Sender<(MergeRequest, Sender<Result<MergeResponse>>)>;

/// A worker's connection to the merge queue.
pub struct MergeClient<'a> {
    pub worktree: &'a Worktree,
    pub sender: MergeSender,
}

pub struct MergeRequest {
    pub id: CycleId,
    pub worktree_index: u32,
    /// The task's changes are the difference between `base` and `commit`.
    pub base: String,
    pub commit: String,
    pub checks: Vec<Check>,
    /// The paths of the latest conflict, which must no longer contain conflict markers.
    pub conflicted_paths: Vec<String>,
    pub update: WorkflowUpdate,
    /// The cycle's report if the merge succeeds.
    pub report: CycleReport,
}

impl MergeRequest {
    /// Waits for the merge queue's response.
    pub fn submit(self, merge_queue: &MergeSender) -> Result<MergeResponse> {
        let (sender, receiver) = mpsc::channel();
        let _ = merge_queue.send((self, sender));
        receiver.recv().context("the merge queue has stopped")?
    }
}

/// A cycle's changes to its copies of the workflow's files.
pub struct WorkflowUpdate {
    pub proposals: Proposals,
    pub context_before: Option<String>,
    pub context_after: Option<String>,
    pub notes: Option<String>,
}

impl WorkflowUpdate {
    pub fn load(
        worktree: &Worktree,
        tag: &str,
        task: &TaskId,
        context_before: Option<String>,
    ) -> Result<Self> {
        let project = &worktree.project;
        let (before, after) =
            (Queue::load(&worktree.get_initial_queue_path())?, project.store().load()?);
        let redact = |text: String| secrets::redact(&text).into_owned();
        Ok(Self {
            proposals: Proposals { tag: tag.into(), task: task.clone(), before, after },
            context_after: workspace::load_ai_context(project)?.map(|text| {
                redact_added_lines(context_before.as_deref().unwrap_or_default(), &text)
            }),
            notes: workspace::read_handover(project)
                .ok()
                .and_then(|handover| handover.extract_notes().map(redact)),
            context_before,
        })
    }
}

pub enum MergeResponse {
    /// Has no commit if nothing differed from the branch.
    Merged(Option<String>),
    /// The agent must fix `violations` in the rebased tree.
    Rejected { rebase: Rebase, violations: Vec<Violation> },
    /// The user's checkout cannot take the result now, for this reason.
    Deferred(String),
}

/// A line of `before` is the user's, and remains in their file. The merge's commit redacts it.
fn redact_added_lines(before: &str, after: &str) -> String {
    let earlier_lines: HashSet<_> = before.lines().collect();
    let redact = |line: &str| match earlier_lines.contains(line.trim_end_matches(['\r', '\n'])) {
        true => line.to_owned(),
        false => secrets::redact(line).into_owned(),
    };
    after.split_inclusive('\n').map(redact).collect()
}
