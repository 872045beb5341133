//! The results of the checks and the acceptance command at the start of a cycle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ignored_files::list_ignored_files;
use crate::checks::{CheckExecutor, CheckOutcome};
use crate::config::Check;
use crate::events::{CheckPurpose, EventSink};
use crate::tasks::{Queue, TaskId};
use crate::workspace::{Baseline, TreeSnapshot, Workspace};

const STATE_FILE: &str = "start-state.json";

/// The default value stands for a cycle that has no record of its start.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StartState {
    outcomes: Vec<(Check, CheckOutcome)>,
    /// The acceptance command, if it failed.
    failed_acceptance: Option<String>,
    /// The ignored files that existed at the start, or that a check wrote.
    pub(super) known_ignored_files: Option<BTreeSet<String>>,
}

impl StartState {
    /// Runs `checks` only if this run has no results for the workspace's current files.
    pub fn measure(
        workspace: &mut Workspace,
        task: &TaskId,
        checks: &[Check],
        executor: &CheckExecutor,
        events: &dyn EventSink,
    ) -> Result<Self> {
        let (root, purpose) = (&workspace.project.root, CheckPurpose::CycleStart);
        let tag_context = &workspace.tag_context;
        let acceptance = find_acceptance_check(&tag_context.queue, &tag_context.tag_name, task);
        let mut state = Self::default();
        if checks.is_empty() && acceptance.is_none() {
            return Ok(state);
        }
        workspace.register_current_secrets()?;
        let outcomes = match executor
            .find_outcomes(&workspace.get_tree().compute_content_hash(), checks)
        {
            Some(outcomes) => outcomes,
            None => {
                let outcomes = executor.run_checks(root, checks, purpose, events)?.to_outcomes();
                workspace.invalidate_tree();
                let tree_hash = workspace.get_tree().compute_content_hash();
                executor.store_outcomes(tree_hash, checks, outcomes.clone());
                outcomes
            }
        };
        state.outcomes = checks.iter().cloned().zip(outcomes).collect();
        if let Some(acceptance) = acceptance {
            let results =
                executor.run_checks(root, std::slice::from_ref(&acceptance), purpose, events)?;
            workspace.invalidate_tree();
            state.failed_acceptance = (!results.has_passed()).then_some(acceptance.command);
        }
        Ok(state)
    }

    /// Adds the ignored files of `tree`, the cycle's first checkpoint, and saves the state.
    pub fn save(&mut self, root: &Path, tree: &TreeSnapshot, baseline: &Baseline) -> Result<()> {
        if self.outcomes.is_empty() && self.failed_acceptance.is_none() {
            return Ok(());
        }
        self.known_ignored_files = Some(list_ignored_files(root, tree));
        baseline.write_file(STATE_FILE, &serde_json::to_string(self)?)
    }

    /// After a rebase onto `tree`, takes the results that this run has for it, if any.
    pub fn replace_outcomes(
        &mut self,
        tree: &TreeSnapshot,
        checks: &[Check],
        executor: &CheckExecutor,
        baseline: &Baseline,
    ) -> Result<()> {
        let Some(outcomes) = executor.find_outcomes(&tree.compute_content_hash(), checks) else {
            return Ok(());
        };
        self.outcomes = checks.iter().cloned().zip(outcomes).collect();
        baseline.write_file(STATE_FILE, &serde_json::to_string(self)?)
    }

    /// A missing or partial file gives the default, which only makes a review more likely.
    pub fn load(baseline: &Baseline) -> Self {
        let text = baseline.read_file(STATE_FILE);
        text.ok().flatten().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    /// Returns the sorted ignored and `.env*` files of `tree` that the cycle's agent created.
    pub fn list_new_ignored_files(&self, root: &Path, tree: &TreeSnapshot) -> Vec<String> {
        let Some(known) = &self.known_ignored_files else { return Vec::new() };
        list_ignored_files(root, tree).difference(known).cloned().collect()
    }

    /// Returns whether all checks passed, or `None` if none ran.
    pub fn has_passed(&self) -> Option<bool> {
        self.outcomes.iter().map(|(_, outcome)| outcome.has_passed).reduce(|all, next| all && next)
    }

    /// Returns `None` if `check` did not run, as when `--resume` sets another one.
    pub(super) fn get_outcome(&self, check: &Check) -> Option<&CheckOutcome> {
        self.outcomes.iter().find(|(recorded, _)| recorded == check).map(|(_, outcome)| outcome)
    }

    pub(super) fn has_failed_acceptance(&self, acceptance: &Check) -> bool {
        self.failed_acceptance.as_ref() == Some(&acceptance.command)
    }
}

pub fn find_acceptance_check(queue: &Queue, tag: &str, task: &TaskId) -> Option<Check> {
    let command = queue.parse_record(queue.get_task(tag, task).ok()?).ok()?.get_acceptance()?;
    let (name, junit) = (Some("acceptance".into()), Some(PathBuf::new()));
    Some(Check { name, command, junit, ..Check::default() })
}
