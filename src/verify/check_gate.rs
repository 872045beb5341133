//! The gate on the project's files: the checks pass on the delivered tree, and the tree is assessed.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;

use super::change_set::ChangeSet;
use super::ignored_files::list_ignored_files;
use super::report_findings::compare_reports;
use super::reruns::Reruns;
use super::start_state::find_acceptance_check;
use super::undelivered::UndeliveredChanges;
use super::verifier::{Gate, Inspection, PassingState, Verifier};
use super::violation::Violation;
use crate::checks::{CheckResults, CheckRun};
use crate::config::Check;
use crate::events::CheckPurpose;
use crate::evidence::{Assessment, Evidence};
use crate::text;
use crate::workspace::{PathChange, TreeSnapshot, Workspace};

/// Requires a changed file and passing checks, unless the task is blocked.
pub struct CheckGate;

impl Gate for CheckGate {
    fn inspect(
        &self,
        verifier: &mut Verifier,
        inspection: &mut Inspection,
    ) -> Result<Vec<Violation>> {
        inspection.workspace.register_new_secrets(&verifier.snapshots.tree);
        if verifier.is_task_blocked(inspection.workspace) {
            (verifier.last_passing, verifier.assessment) = (None, Assessment::default());
            return Ok(Vec::new());
        }
        let changes = verifier.list_task_changes(inspection.workspace.get_tree());
        if changes.is_empty() && verifier.audit.find_no_change_reason().is_none() {
            return Ok(vec![Violation::NoChanges]);
        }
        let mut violations = verify_tree(verifier, inspection)?;
        let changes = list_audited_changes(verifier, inspection.workspace.get_tree());
        let paths = changes.iter().map(|change| change.path.to_string());
        let protected =
            text::format_list(paths.filter(|path| verifier.policy.protected_paths.is_match(path)));
        if !protected.is_empty() {
            violations.insert(0, Violation::ProtectedPathChanged(protected));
        }
        Ok(violations)
    }
}

/// Includes a check's changes to existing files, because it runs the agent's code and options, such
/// as one that updates snapshots.
fn list_audited_changes(verifier: &Verifier, tree: &TreeSnapshot) -> Vec<PathChange> {
    let mut changes = tree.diff_sources(&verifier.snapshots.tree);
    changes.retain(|change| change.before.is_some() || !verifier.snapshots.is_check_output(change));
    changes
}

fn verify_tree(verifier: &mut Verifier, inspection: &mut Inspection) -> Result<Vec<Violation>> {
    let audit = &verifier.audit;
    let acceptance = find_acceptance_check(&audit.before, &audit.tag, &audit.task);
    if !verifier.has_checks() && acceptance.is_none() {
        verifier.assessment = Assessment::default();
        return Ok(Vec::new());
    }
    // A file can be saved during a rerun. The second iteration then checks it, and reuses the rerun
    // results that it did not affect.
    for _ in 0..2 {
        if is_still_passing(verifier, inspection.workspace, &acceptance) {
            break;
        }
        (verifier.last_passing, verifier.assessment) = (None, Assessment::default());
        let unchecked_tree = inspection.workspace.get_tree().clone();
        let mut attempt = run_delivered_checks(verifier, inspection, &acceptance)?;
        let check_changes = inspection.workspace.get_tree().diff_sources(&unchecked_tree);
        // The delivered tree lacks a file that the checks deleted after using it.
        if attempt.0.has_passed() && check_changes.iter().any(|change| change.after.is_none()) {
            attempt = run_delivered_checks(verifier, inspection, &acceptance)?;
        }
        let (results, omissions) = attempt;
        if !results.has_passed() {
            let failures = results.into_failures().into_iter().map(Violation::CheckFailed);
            return Ok(failures.chain(omissions).collect());
        }
        let workspace = &mut *inspection.workspace;
        let (mut tree, ai_context) = (workspace.get_tree().clone(), read_ai_context(workspace));
        verifier.assessment = assess_tree(verifier, inspection, &results.0, &acceptance)?;
        let after_reruns = inspection.workspace.get_tree();
        let is_check_output =
            |change: &PathChange| verifier.check_written_paths.contains(&change.path);
        if *after_reruns != tree && after_reruns.diff_sources(&tree).iter().all(is_check_output) {
            record_check_output(verifier, &tree, after_reruns)?;
            tree = after_reruns.clone();
        }
        let mut outcomes = results.to_outcomes();
        outcomes.truncate(verifier.policy.checks.len());
        verifier.last_passing =
            Some(PassingState { tree, ai_context, acceptance: acceptance.clone(), outcomes });
    }
    if let Some(passing) = &verifier.last_passing {
        // The next cycle starts from this tree, and so needs no check before its first turn.
        let tree_hash = inspection.workspace.get_tree().compute_content_hash();
        inspection.checks.store_outcomes(
            tree_hash,
            &verifier.policy.checks,
            passing.outcomes.clone(),
        );
    }
    Ok(Vec::new())
}

/// A snapshot omits the context file, which a check such as a Markdown linter may read.
fn read_ai_context(workspace: &Workspace) -> Option<Vec<u8>> {
    fs::read(&workspace.project.settings.ai_context).ok()
}

fn is_still_passing(
    verifier: &Verifier,
    workspace: &mut Workspace,
    acceptance: &Option<Check>,
) -> bool {
    let Some(passing) = &verifier.last_passing else { return false };
    let (project, check_ignore) = (workspace.project, &verifier.policy.check_ignore);
    let changes = workspace.get_tree().diff_sources(&passing.tree);
    passing.acceptance == *acceptance
        && changes.iter().all(|change| check_ignore.is_match(&change.path.to_string()))
        && (passing.ai_context == read_ai_context(workspace)
            || check_ignore.is_match(&project.format_path(&project.settings.ai_context)))
}

/// Runs the checks without the changes that a commit would lack, and also describes those.
fn run_delivered_checks(
    verifier: &mut Verifier,
    Inspection { workspace, checks: executor, events, .. }: &mut Inspection,
    acceptance: &Option<Check>,
) -> Result<(CheckResults, Vec<Violation>)> {
    let (root, before) = (&workspace.project.root, workspace.take_tree());
    let undelivered = UndeliveredChanges::find(verifier, workspace, &before);
    let checks: Vec<_> = verifier.policy.checks.iter().chain(acceptance).cloned().collect();
    let run_checks = || executor.run_checks(root, &checks, CheckPurpose::Delivered, *events);
    let attempt = undelivered.run_without(workspace, *events, run_checks)?;

    let after = workspace.get_tree();
    record_check_output(verifier, &before, after)?;
    if let Some(known) = &mut verifier.start.known_ignored_files {
        let written = list_ignored_files(root, after).into_iter();
        known.extend(written.filter(|path| undelivered.hidden_paths.binary_search(path).is_err()));
    }
    Ok(attempt)
}

/// The files that a check writes are not the agent's changes.
fn record_check_output(
    verifier: &mut Verifier,
    before: &TreeSnapshot,
    after: &TreeSnapshot,
) -> Result<()> {
    let changes = after.diff_sources(before);
    if changes.is_empty() {
        return Ok(());
    }
    verifier.check_written_paths.extend(changes.into_iter().map(|change| change.path));
    verifier.snapshots.exclude_check_output(before, after);
    verifier.audit.baseline.replace_snapshots(&verifier.snapshots)
}

/// `runs` are the passing runs of the checks on the current tree.
fn assess_tree(
    verifier: &mut Verifier,
    Inspection { workspace, checks: executor, events, .. }: &mut Inspection,
    runs: &[CheckRun],
    acceptance: &Option<Check>,
) -> Result<Assessment> {
    let path_changes = list_audited_changes(verifier, workspace.get_tree());
    let Verifier { policy, start, snapshots, check_written_paths, rerun_cache, .. } = verifier;
    let changes = ChangeSet::classify(workspace, policy, snapshots, &path_changes)?;
    let checks = &policy.checks;
    let reruns = Reruns {
        workspace,
        executor,
        events: *events,
        checks,
        start,
        changes: &changes,
        check_written_paths,
    };
    let mut assessment = Assessment::default();
    if let Some(acceptance) = acceptance {
        assessment.findings.extend(reruns.run_earlier_acceptance(acceptance)?);
        if assessment.findings.is_empty()
            && start.has_failed_acceptance(acceptance)
            && !reruns.is_acceptance_vacuous(acceptance)?
        {
            assessment.evidence = Some(Evidence::Acceptance);
        }
    }
    if !checks.is_empty() {
        for (check, run) in checks.iter().zip(runs) {
            assessment.findings.extend(compare_reports(check, run, start.get_outcome(check)));
        }
        assessment.findings.extend(changes.find_changed_assertions(workspace, snapshots)?);
        let earlier_tests = (rerun_cache.earlier_tests)
            .get_or_compute(path_changes.clone(), || reruns.run_earlier_tests())?;
        assessment.findings.extend(earlier_tests.findings);
        // This rerun reverts the code, so only the other changes affect its result.
        let code_paths: HashSet<_> =
            changes.list_code_changes().into_iter().map(|change| &change.path).collect();
        let mut inputs = path_changes;
        inputs.retain(|change| {
            !code_paths.contains(&change.path) && !snapshots.is_check_output(change)
        });
        if assessment.evidence.is_none()
            && !earlier_tests.has_failed
            && !code_paths.is_empty()
            && (rerun_cache.earlier_code)
                .get_or_compute(inputs, || reruns.do_new_tests_fail_on_earlier_code(runs))?
        {
            assessment.evidence = Some(Evidence::Test);
        }
    }
    if !assessment.findings.is_empty() {
        let suspects = changes.list_test_changes().into_iter();
        assessment.suspect_paths = suspects.map(|change| change.path.to_string()).collect();
    }
    workspace.invalidate_tree();
    Ok(assessment)
}
