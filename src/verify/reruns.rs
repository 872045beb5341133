//! Runs the checks on other versions of the files, for findings and for evidence.

use std::collections::BTreeSet;
use std::slice;

use anyhow::Result;

use super::change_set::{Change, ChangeSet};
use super::inline_tests::can_contain_tests;
use super::rerun_cache::EarlierTestsResult;
use super::start_state::StartState;
use crate::checks::{CheckExecutor, CheckRun, Inventory, select_test_files};
use crate::config::Check;
use crate::events::{CheckPurpose, EventSink};
use crate::evidence::{Finding, FindingKind};
use crate::text;
use crate::workspace::{self, Replacement, TreePath, Workspace};

pub struct Reruns<'a, 'p> {
    pub workspace: &'a Workspace<'p>,
    pub executor: &'a CheckExecutor,
    pub events: &'a dyn EventSink,
    pub checks: &'a [Check],
    pub start: &'a StartState,
    pub changes: &'a ChangeSet,
    pub check_written_paths: &'a BTreeSet<TreePath>,
}

impl Reruns<'_, '_> {
    pub fn run_earlier_tests(&self) -> Result<EarlierTestsResult> {
        let (edits, mut result) = (self.changes.list_test_edits(), EarlierTestsResult::default());
        // In a new project, the first task adds the configuration with the first tests.
        if edits.is_empty() || (!self.changes.had_tests && self.start.has_passed() == Some(false)) {
            return Ok(result);
        }
        self.run_reverted(&self.changes.list_test_changes(), || {
            for check in self.checks {
                let outcome = self.start.get_outcome(check);
                let inventory = outcome.and_then(|outcome| outcome.tests.get_inventory());
                let failure =
                    self.run_selected(check, &edits, inventory, CheckPurpose::EarlierTests)?;
                let Some(run) = failure else { continue };
                result.has_failed = true;
                if outcome.is_none_or(|outcome| outcome.has_passed) {
                    result.findings.push(create_finding(
                        FindingKind::EarlierTestsFail,
                        check,
                        &edits,
                        run,
                    ));
                }
            }
            Ok(result)
        })
    }

    /// `delivered_runs` are the passing runs of the checks on the current files.
    pub fn do_new_tests_fail_on_earlier_code(&self, delivered_runs: &[CheckRun]) -> Result<bool> {
        let (tests, code) = (self.changes.list_new_tests(), self.changes.list_code_changes());
        if tests.is_empty() || code.is_empty() {
            return Ok(false);
        }
        let has_only_new_modules =
            tests.iter().all(|test| test.is_added && can_contain_tests(&test.path.to_string()));
        self.run_reverted(&code, || {
            for (check, run) in self.checks.iter().zip(delivered_runs) {
                let inventory = run.tests.get_inventory();
                let earlier =
                    self.start.get_outcome(check).and_then(|old| old.tests.get_inventory());
                // A module without a test fails on the earlier code by its imports alone.
                if has_only_new_modules
                    && inventory.zip(earlier).is_some_and(|(new, old)| !new.has_new_test(old))
                {
                    continue;
                }
                if self.run_selected(check, &tests, inventory, CheckPurpose::EarlierCode)?.is_some()
                {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// Returns a finding if `acceptance` passes only because a test or configuration was edited.
    pub fn run_earlier_acceptance(&self, acceptance: &Check) -> Result<Option<Finding>> {
        let edits = self.changes.list_acceptance_edits(&acceptance.command);
        if edits.is_empty() {
            return Ok(None);
        }
        let failure =
            self.run_reverted(&edits, || self.run_check(acceptance, CheckPurpose::EarlierTests))?;
        Ok(failure
            .map(|run| create_finding(FindingKind::AcceptanceChanged, acceptance, &edits, run)))
    }

    /// Returns whether `acceptance` runs a test of the agent's that passes on the earlier code too.
    pub fn is_acceptance_vacuous(&self, acceptance: &Check) -> Result<bool> {
        if !self.changes.has_added_test_in(&acceptance.command) {
            return Ok(false);
        }
        let run_check = || self.run_check(acceptance, CheckPurpose::EarlierCode);
        Ok(self.run_reverted(&self.changes.list_code_changes(), run_check)?.is_none())
    }

    fn run_reverted<T>(
        &self,
        changes: &[&Change],
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let revert = |change: &&Change| Replacement {
            path: change.path.clone(),
            contents: change.earlier.clone(),
            is_check_output: self.check_written_paths.contains(&change.path),
        };
        let replacements: Vec<_> = changes.iter().map(revert).collect();
        let Workspace { project, checkpoints, .. } = self.workspace;
        workspace::run_with_replacements(
            &project.root,
            checkpoints,
            &replacements,
            self.events,
            action,
        )
    }

    /// Runs only the `tests` if the runner allows that. Returns the run if it failed.
    fn run_selected(
        &self,
        check: &Check,
        tests: &[&Change],
        inventory: Option<&Inventory>,
        purpose: CheckPurpose,
    ) -> Result<Option<CheckRun>> {
        let paths: Vec<_> = tests.iter().map(|test| test.path.to_string()).collect();
        let root = &self.workspace.project.root;
        if let Some(selected) =
            inventory.and_then(|known| select_test_files(root, check, &paths, known))
        {
            let failure = self.run_check(&selected, purpose)?;
            // A subset can fail with no failing test, as by a coverage threshold.
            let inventory = failure.as_ref().and_then(|run| run.tests.get_inventory());
            if inventory.is_none_or(|inventory| inventory.failure_count > 0) {
                return Ok(failure);
            }
        }
        self.run_check(check, purpose)
    }

    fn run_check(&self, check: &Check, purpose: CheckPurpose) -> Result<Option<CheckRun>> {
        let root = &self.workspace.project.root;
        let results =
            self.executor.run_checks(root, slice::from_ref(check), purpose, self.events)?;
        Ok(results.into_failures().pop())
    }
}

fn create_finding(kind: FindingKind, check: &Check, edits: &[&Change], run: CheckRun) -> Finding {
    let paths = text::format_list(edits.iter().map(|change| &change.path));
    let message = format!("`{}` fails without the task's changes to {paths}", check.command);
    Finding {
        kind,
        message,
        output: Some(run.excerpt).filter(|excerpt| !excerpt.trim().is_empty()),
    }
}
