//! Runs the checks in the merge queue's worktree.

use std::sync::PoisonError;

use anyhow::Result;

use super::checkpoint::Scanner;
use super::worktree::Worktree;
use crate::checks::{CheckExecutor, CheckResults};
use crate::config::Check;
use crate::events::{CheckPurpose, EventSink};
use crate::git::ObjectDatabase;

impl Worktree {
    /// Stores the results in `executor`, so that a cycle that starts from these files reuses them.
    pub fn run_checks(
        &self,
        executor: &CheckExecutor,
        checks: &[Check],
        events: &dyn EventSink,
    ) -> Result<CheckResults> {
        if checks.is_empty() {
            return Ok(CheckResults(Vec::new()));
        }
        // Before the checks, since a worker's worktree does not have their output.
        let tree_hash = self.compute_content_hash();
        let results =
            executor.run_checks(&self.project.root, checks, CheckPurpose::Delivered, events)?;
        executor.store_outcomes(tree_hash, checks, results.to_outcomes());
        Ok(results)
    }

    fn compute_content_hash(&self) -> String {
        let root = &self.project.root;
        let create_scanner = || {
            Scanner::new(root, ObjectDatabase::discover(root), self.project.list_managed_paths())
        };
        let mut scanner = self.scanner.lock().unwrap_or_else(PoisonError::into_inner);
        scanner.get_or_insert_with(create_scanner).scan().compute_content_hash()
    }
}
