//! Returns HEAD to the run's branch, on top of the cycle's base, if that loses nothing.

use std::fmt;

use anyhow::Result;

use super::baseline::GitBaseline;
use super::index::Index;
use super::operation::Operation;
use super::repository::Git;

pub enum HeadState {
    Valid,
    /// HEAD was invalid for this reason, and is now valid.
    Repaired(HeadError),
    Invalid(HeadError),
}

#[derive(Debug)]
pub enum HeadError {
    OperationInProgress(Operation),
    WrongBranch { expected: String, actual: String },
    MissingBase { base: String },
}

impl fmt::Display for HeadError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let describe = |branch: &str| match branch {
            "" => "detached".to_owned(),
            name => format!("on the branch {name}"),
        };
        match self {
            Self::OperationInProgress(operation) => {
                write!(formatter, "{} is in progress", operation.description)
            }
            Self::WrongBranch { expected, actual } => {
                write!(formatter, "HEAD is {}, not {}", describe(actual), describe(expected))
            }
            Self::MissingBase { base } => {
                write!(formatter, "HEAD does not descend from the cycle's base commit {base:.12}")
            }
        }
    }
}

impl HeadError {
    /// Returns the instruction that a correction gives the agent.
    pub fn format_fix(&self) -> String {
        match self {
            Self::OperationInProgress(operation) => {
                format!(
                    "End it with {}, and keep the task's changes.",
                    operation.format_end_commands()
                )
            }
            Self::WrongBranch { .. } => {
                "Return HEAD to its earlier state, and move the task's changes there.".into()
            }
            Self::MissingBase { base } => {
                format!(
                    "Put the task's changes on top of {base:.12}, and rewrite no earlier commit."
                )
            }
        }
    }
}

impl Git {
    pub fn repair_head(&self, baseline: &GitBaseline) -> Result<HeadState> {
        let Some(error) = self.find_head_error(baseline)? else { return Ok(HeadState::Valid) };
        // Git refuses a checkout that would overwrite a change, which leaves HEAD invalid.
        if let Err(cause) = self.move_head(baseline) {
            tracing::debug!("HEAD was not repaired: {cause:#}");
        }
        Ok(self.find_head_error(baseline)?.map_or(HeadState::Repaired(error), HeadState::Invalid))
    }

    fn find_head_error(&self, baseline: &GitBaseline) -> Result<Option<HeadError>> {
        if let Some(operation) = self.find_operation() {
            return Ok(Some(HeadError::OperationInProgress(operation)));
        }
        let GitBaseline { head, branch, .. } = self.read_refs()?;
        if branch != baseline.branch {
            let expected = baseline.branch.clone();
            return Ok(Some(HeadError::WrongBranch { expected, actual: branch }));
        }
        let Some(base) = baseline.head.clone() else { return Ok(None) };
        let is_valid = match head {
            Some(head) => self.is_valid_tip(baseline, &base, &head)?,
            None => false,
        };
        Ok((!is_valid).then_some(HeadError::MissingBase { base }))
    }

    /// Accepts a descendant of `base`, and a branch that the user rewrote.
    pub(super) fn is_valid_tip(
        &self,
        baseline: &GitBaseline,
        base: &str,
        tip: &str,
    ) -> Result<bool> {
        Ok(self.is_ancestor(base, tip)? || self.was_last_moved_by_user(&baseline.get_ref_name()))
    }

    fn move_head(&self, baseline: &GitBaseline) -> Result<()> {
        match self.find_operation() {
            Some(operation) if operation.is_bisect() => self.quit_operations()?,
            // Only the agent can resolve the conflicts, and an abort would discard its changes.
            Some(_) => return Ok(()),
            None => {}
        }
        let Some(head) = self.get_head()? else {
            return self.set_head(baseline, self.find_target(baseline)?.as_deref());
        };
        let Some(target) = self.find_target(baseline)? else {
            return self.set_head(baseline, Some(&head));
        };
        if self.has_only_agent_commits(baseline, &target, &head)? {
            if self.is_ancestor(&target, &head)? {
                return self.set_head(baseline, Some(&head));
            }
            // After an amend or a soft reset, the working tree still has the dropped changes.
            if self.has_changes_applied(&head, &target)? {
                let index = Index::open(self);
                let user_staged_paths = index.list_staged_outside_project()?;
                self.set_head(baseline, Some(&target))?;
                return index.unstage_except(&user_staged_paths);
            }
        }
        // A checkout carries the uncommitted changes, but would omit those in new commits.
        if self.list_agent_commits(baseline, &head)?.is_empty() {
            self.run(&["checkout", "--quiet", "--no-overwrite-ignore", "--detach", &target, "--"])?;
            self.set_head(baseline, Some(&target))?;
        }
        Ok(())
    }

    /// Returns the tip of the run's branch if it is valid, else the base.
    pub(super) fn find_target(&self, baseline: &GitBaseline) -> Result<Option<String>> {
        if baseline.branch.is_empty() {
            return Ok(baseline.head.clone());
        }
        Ok(match (&baseline.head, self.resolve_commit(&baseline.get_ref_name())?) {
            (Some(base), Some(tip)) if self.is_valid_tip(baseline, base, &tip)? => Some(tip),
            (base, tip) => base.clone().or(tip),
        })
    }

    /// Returns whether the working tree has the changes of the commits in `head..target`.
    fn has_changes_applied(&self, head: &str, target: &str) -> Result<bool> {
        let Ok(fork_point) = self.run(&["merge-base", head, target]) else { return Ok(false) };
        let diff = ["diff-tree", "-r", "--binary", "--unified=0", &fork_point, target];
        let patch = self.command(&diff)?.read_bytes()?;
        let apply = self.command(&["apply", "--reverse", "--check", "--unidiff-zero"])?;
        Ok(patch.is_empty() || apply.with_input(patch).run().is_ok())
    }

    /// Points the run's branch at `commit` and HEAD at that branch. Changes no file.
    pub(super) fn set_head(&self, baseline: &GitBaseline, commit: Option<&str>) -> Result<()> {
        let ref_name = baseline.get_ref_name();
        if let Some(commit) = commit {
            self.run(&["update-ref", "--no-deref", &ref_name, commit])?;
        }
        if !baseline.branch.is_empty() {
            self.run(&["symbolic-ref", "HEAD", &ref_name])?;
        }
        Ok(())
    }
}
