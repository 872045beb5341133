//! The state that a cycle's gates share.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::queue_audit::QueueAudit;
use super::rerun_cache::RerunCache;
use super::start_state::StartState;
use super::violation::Violation;
use crate::checks::{CheckExecutor, CheckOutcome};
use crate::config::{Check, CheckPolicy};
use crate::events::EventSink;
use crate::evidence::Assessment;
use crate::workspace::{PathChange, Snapshots, TreePath, TreeSnapshot, Workspace};

pub trait Gate {
    fn inspect(
        &self,
        verifier: &mut Verifier,
        inspection: &mut Inspection,
    ) -> Result<Vec<Violation>>;
}

/// The resources that a gate may use.
pub struct Inspection<'a, 'p> {
    pub workspace: &'a mut Workspace<'p>,
    pub checks: &'a CheckExecutor,
    pub events: &'a dyn EventSink,
    pub log_directory: &'a Path,
    pub cycle_number: u32,
}

pub struct Verifier {
    pub audit: QueueAudit,
    pub snapshots: Snapshots,
    pub policy: CheckPolicy,
    /// Describes the current tree if the last gates returned no violation.
    pub assessment: Assessment,
    pub start: StartState,
    pub(super) last_passing: Option<PassingState>,
    pub(super) check_written_paths: BTreeSet<TreePath>,
    pub(super) rerun_cache: RerunCache,
}

/// The inputs with which the checks last passed, and their results.
pub(super) struct PassingState {
    pub tree: TreeSnapshot,
    pub ai_context: Option<Vec<u8>>,
    pub acceptance: Option<Check>,
    pub outcomes: Vec<CheckOutcome>,
}

impl Verifier {
    pub fn new(
        audit: QueueAudit,
        snapshots: Snapshots,
        policy: CheckPolicy,
        start: StartState,
    ) -> Self {
        Self {
            audit,
            snapshots,
            policy,
            assessment: Assessment::default(),
            start,
            last_passing: None,
            check_written_paths: BTreeSet::new(),
            rerun_cache: RerunCache::default(),
        }
    }

    pub fn run_gates(
        &mut self,
        gates: &[&dyn Gate],
        mut inspection: Inspection,
    ) -> Result<Vec<Violation>> {
        inspection.workspace.invalidate_tree();
        let mut violations = Vec::new();
        for gate in gates {
            violations.extend(gate.inspect(self, &mut inspection)?);
        }
        Ok(violations)
    }

    /// Returns the changes from the cycle's start to `tree`, except those that only a check made.
    pub fn list_task_changes(&self, tree: &TreeSnapshot) -> Vec<PathChange> {
        let mut changes = tree.diff_sources(&self.snapshots.tree);
        changes.retain(|change| !self.snapshots.is_check_output(change));
        changes
    }

    pub fn is_task_blocked(&self, workspace: &Workspace) -> bool {
        self.audit.find_block_reason(&workspace.tag_context.queue).is_some()
    }

    pub fn has_checks(&self) -> bool {
        !self.policy.checks.is_empty()
    }

    pub fn has_passed_check(&self) -> bool {
        self.has_checks() && self.last_passing.is_some()
    }
}
