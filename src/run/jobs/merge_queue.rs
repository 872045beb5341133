//! Merges one result at a time: rebase, check, and fast-forward the user's checkout.

use std::fs;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::checkout_monitor::CheckoutMonitor;
use super::publish::{self, PENDING_MERGE_STATE, PendingMerge, TaskNotes};
use crate::config::Project;
use crate::cycle::{MergeRequest, MergeResponse, RunContext};
use crate::events::{CheckPurpose, CycleReport, EventSink};
use crate::git::Git;
use crate::tasks::Proposals;
use crate::text;
use crate::verify::{Violation, find_acceptance_check};
use crate::workspace::{self, Rebase, Worktree};

/// The branch into which a worktree's open cycle is merged.
pub const TARGET_BRANCH_STATE: &str = "branch.json";
/// The last line of a conflict that `apply_changes` writes.
const END_MARKER_PATTERN: &str = r"^>{7} [0-9a-f]+ \(task ";

pub struct MergeQueue<'a> {
    pub checkout: &'a Project,
    pub git: &'a Git,
    /// No agent works here.
    pub worktree: Worktree,
    pub context: &'a RunContext,
    pub monitor: CheckoutMonitor,
}

impl MergeQueue<'_> {
    pub fn merge_result(&mut self, request: &MergeRequest) -> Result<MergeResponse> {
        let events = self.context.journal.writer(Some(request.id.clone()));
        let agent_writes =
            self.monitor.find_agent_writes(self.checkout, self.git, &request.id, &events)?;
        // Repeats only if the user commits during the check.
        loop {
            self.context.agents.interrupt.check()?;
            if let Some(reason) = self.find_deferral_reason(request)? {
                return Ok(MergeResponse::Deferred(reason));
            }
            let tip = self.git.get_head()?.context("the checkout has no commit")?;
            let rebase = self.apply_changes(request, tip)?;
            let violations = match &agent_writes[..] {
                [] => self.find_violations(request, &rebase, &events)?,
                paths => vec![Violation::CheckoutModified(text::format_list(
                    paths.iter().map(|path| path.display()),
                ))],
            };
            if !violations.is_empty() {
                return Ok(MergeResponse::Rejected { rebase, violations });
            }
            if let Some(response) = self.publish_result(request, rebase, &events)? {
                return Ok(response);
            }
        }
    }

    fn find_deferral_reason(&self, request: &MergeRequest) -> Result<Option<String>> {
        let pool = &self.worktree.pool;
        let branch: String =
            pool.read_state(request.worktree_index, TARGET_BRANCH_STATE).unwrap_or_default();
        Ok(match self.git.find_operation() {
            Some(operation) => {
                Some(format!("{} is in progress in the checkout", operation.description))
            }
            None if self.git.get_branch()? == branch => None,
            None if branch.is_empty() => Some("the checkout's HEAD is no longer detached".into()),
            None => Some(format!("the checkout is no longer on the branch {branch}")),
        })
    }

    /// Stages the task's changes on `tip`, without those to the managed files.
    fn apply_changes(&mut self, request: &MergeRequest, tip: String) -> Result<Rebase> {
        if !self.worktree.pool.has_worktree(self.worktree.index) {
            self.worktree =
                Worktree::open(self.checkout, &self.worktree.pool, self.worktree.index, &tip)?;
        }
        let (worktree, git) = (&self.worktree, &self.worktree.git);
        worktree.reset_to_commit(&tip)?;
        let (tree, label) =
            (format!("{}^{{tree}}", request.commit), format!("task {}", request.report.task));
        let squashed = git.commit_tree(&tree, &request.base, &label)?;
        let pick =
            git.command(&["cherry-pick", "--no-commit", "--no-rerere-autoupdate", &squashed])?;
        let has_conflicts = pick.without_hooks().read_if_successful()?.is_none();
        let managed_paths = worktree.list_managed_pathspecs("literal");
        git.command(&["reset", "--quiet", &tip])?.with_pathspecs(managed_paths).run()?;
        let mut conflicted_paths = Vec::new();
        if has_conflicts {
            let paths =
                git.command(&["diff", "-z", "--name-only", "--diff-filter=U"])?.read_records()?;
            git.command(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])?
                .with_records(&paths)
                .run()?;
            conflicted_paths.extend(paths.iter().map(|path| git.format_path(path)));
        }
        conflicted_paths.extend(self.list_unresolved_paths(request, &tip)?);
        conflicted_paths.sort();
        conflicted_paths.dedup();
        Ok(Rebase { base: tip, tree: git.run(&["write-tree"])?, conflicted_paths })
    }

    /// Returns the files that still have the markers of an earlier conflict. That may be from
    /// another cycle, whose work `tasks retry --from-branch` has applied.
    fn list_unresolved_paths(&self, request: &MergeRequest, tip: &str) -> Result<Vec<String>> {
        let Worktree { git, project, .. } = &self.worktree;
        let search = ["diff-index", "--cached", "-z", "--name-only", "-G", END_MARKER_PATTERN, tip];
        let paths = git.command(&search)?.read_records()?;
        let paths = paths.iter().map(|path| git.format_path(path));
        let has_markers = |path: &String| {
            let contents = fs::read(project.root.join(path)).unwrap_or_default();
            contents
                .lines()
                .any(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
        };
        Ok(paths.chain(request.conflicted_paths.iter().cloned()).filter(has_markers).collect())
    }

    fn find_violations(
        &self,
        request: &MergeRequest,
        rebase: &Rebase,
        events: &dyn EventSink,
    ) -> Result<Vec<Violation>> {
        let (project, executor) = (&self.worktree.project, &self.context.checks);
        if !rebase.conflicted_paths.is_empty() {
            return Ok(vec![Violation::MergeConflict(rebase.conflicted_paths.clone())]);
        }
        let Proposals { tag, task, .. } = &request.update.proposals;
        let acceptance = find_acceptance_check(&self.checkout.store().load()?, tag, task);
        if request.checks.is_empty() && acceptance.is_none() {
            return Ok(Vec::new());
        }
        self.worktree.copy_workflow_files(self.checkout)?;
        publish::merge_context(project, &request.update)?;
        self.worktree.copy_included_files()?;
        if let Some(failure) = self.worktree.run_setup(executor, events)? {
            return Ok(vec![Violation::MergedCheckFailed(failure)]);
        }
        let mut results = self.worktree.run_checks(executor, &request.checks, events)?;
        let (root, purpose) = (&project.root, CheckPurpose::Delivered);
        results.0.extend(executor.run_checks(root, acceptance.as_slice(), purpose, events)?.0);
        let failures = results.into_failures();
        Ok(failures.into_iter().map(Violation::MergedCheckFailed).collect())
    }

    /// Returns `None` if the branch has moved since `rebase`.
    fn publish_result(
        &self,
        request: &MergeRequest,
        rebase: Rebase,
        events: &dyn EventSink,
    ) -> Result<Option<MergeResponse>> {
        let (worktree, proposals) = (&self.worktree, &request.update.proposals);
        let _checkout_lock = self.checkout.store().lock()?;
        if self.git.get_head()?.as_ref() != Some(&rebase.base)
            || self.find_deferral_reason(request)?.is_some()
        {
            return Ok(None);
        }
        let queue = self.checkout.store().load()?;
        let status = &queue.get_task(&proposals.tag, &proposals.task)?.status;
        if !status.is_schedulable() && !status.is_done() {
            return Ok(Some(MergeResponse::Deferred(format!("the user has set it to {status}"))));
        }
        worktree.copy_workflow_files(self.checkout)?;
        publish::apply_workflow_update(
            &worktree.project,
            &worktree.project.store().lock()?,
            &request.update,
        )?;
        let notes = TaskNotes { pool: &worktree.pool, tag: &proposals.tag };
        notes.save_notes(&proposals.task, request.update.notes.as_deref())?;

        let workflow_files = workspace::list_workflow_files(&worktree.project);
        let commit = self.commit_result(request, &rebase)?;
        let new_commit = (commit != rebase.base).then(|| commit.clone());
        let pending = PendingMerge {
            id: request.id.clone(),
            tip: rebase.base,
            source_tree: rebase.tree,
            report: CycleReport { commit: new_commit.clone(), ..request.report.clone() },
            commit,
        };
        let obstructing_paths = pending.list_obstructing_paths(self.git)?;
        if !obstructing_paths.is_empty() {
            let paths = text::format_list(obstructing_paths);
            return Ok(Some(MergeResponse::Deferred(format!(
                "it would overwrite your uncommitted {paths}"
            ))));
        }
        worktree.pool.write_state(request.worktree_index, PENDING_MERGE_STATE, &pending)?;
        if let Some(reason) = pending.move_checkout(self.git)? {
            worktree.pool.remove_state(request.worktree_index, PENDING_MERGE_STATE);
            let has_moved = self.git.get_head()? != Some(pending.tip);
            return Ok((!has_moved).then_some(MergeResponse::Deferred(reason)));
        }
        workspace::copy_files(&worktree.project.root, &self.checkout.root, &workflow_files)?;
        if let Err(error) = refresh_managed_index(worktree, self.git) {
            events
                .warn(format!("the checkout's index is out of date; run `git reset`: {error}"))?;
        }
        Ok(Some(MergeResponse::Merged(new_commit)))
    }

    /// Commits the checked tree with the workflow's files. The worker's commit has run the hooks.
    fn commit_result(&self, request: &MergeRequest, rebase: &Rebase) -> Result<String> {
        let git = &self.worktree.git;
        let paths = workspace::list_workflow_files(&self.worktree.project);
        let paths = paths.iter().filter_map(|path| git.to_repository_path(path));
        let mut list = git.command(&[
            "--literal-pathspecs",
            "ls-files",
            "-z",
            "--modified",
            "--others",
            "--exclude-standard",
            "--",
        ])?;
        for path in paths {
            list = list.with_argument(path.to_os_str_lossy());
        }
        // A check may have changed the index.
        git.run(&["read-tree", "--reset", &rebase.tree])?;
        git.stage_without_secrets(&list.read_records()?.into_iter().collect(), &rebase.base)?;
        let tree = git.run(&["write-tree"])?;
        if tree == git.run(&["rev-parse", &format!("{}^{{tree}}", rebase.base)])? {
            return Ok(rebase.base.clone());
        }
        let message = match request.commit == request.base {
            true => format!("Update the queue for task {}", request.report.task),
            false => git.run(&["log", "--max-count=1", "--format=%B", &request.commit, "--"])?,
        };
        let signs =
            git.run(&["config", "--type=bool", "--default=false", "commit.gpgSign"])? == "true";
        let sign = if signs { "--gpg-sign" } else { "--no-gpg-sign" };
        git.command(&["commit-tree", sign, &tree, "-p", &rebase.base])?
            .with_input(message + "\n")
            .read_text()
    }
}

/// The checkout's index still has the managed files of the previous commit.
pub fn refresh_managed_index(worktree: &Worktree, checkout: &Git) -> Result<()> {
    checkout
        .command(&["reset", "--quiet"])?
        .with_pathspecs(worktree.list_managed_pathspecs("literal"))
        .run()
}
