//! Returns HEAD, the run's branch and the index to the state before a failed cycle.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::BString;

use super::baseline::GitBaseline;
use super::index::{Index, RawChange};
use super::repository::Git;

impl Git {
    /// Ends any operation in progress, checks out the run's branch, and removes the agent's commits
    /// from it. Those below a commit of the user's are reverted by a commit with `revert_message`.
    ///
    /// Returns those of `changed_paths` that the remaining commits change. Their files are set to
    /// HEAD's version, and no other file is written.
    pub fn return_to_base(
        &self,
        baseline: &GitBaseline,
        changed_paths: &[PathBuf],
        revert_message: &str,
    ) -> Result<Vec<PathBuf>> {
        let base = baseline.head.as_deref().context("there is no base commit")?;
        let (index, changed) = (Index::open(self), self.to_repository_paths(changed_paths));
        let user_staged_paths = &index.list_staged_outside_project()? - &changed;
        if self.find_operation().is_some() {
            index.unstage_except(&user_staged_paths)?;
            self.quit_operations()?;
        }
        let old_tip = self.resolve_commit(&baseline.get_ref_name())?;
        let tip = match &old_tip {
            Some(tip) if self.is_valid_tip(baseline, base, tip)? => tip,
            Some(tip) if !self.has_only_agent_commits(baseline, base, tip)? => {
                self.create_recovered_ref(tip).map(|_| base)?
            }
            _ => base,
        };
        let target = self.remove_agent_commits(baseline, base, tip, revert_message)?;
        self.set_head(baseline, Some(&target))?;
        index.unstage_except(&user_staged_paths)?;
        if target == base {
            return Ok(Vec::new());
        }

        let mut committed = self.diff_commits(base, &target)?;
        committed.retain(|change| changed.contains(&change.path));
        let present = committed.iter().filter(|change| !change.is_deletion());
        let checkout = self.command(&["checkout-index", "--force", "--quiet", "-z", "--stdin"])?;
        checkout.with_records(present.map(|change| &change.path)).run()?;
        let committed: BTreeSet<_> = committed.into_iter().map(|change| change.path).collect();
        let is_committed = |path: &&PathBuf| {
            self.to_repository_path(path).is_some_and(|path| committed.contains(&path))
        };
        Ok(changed_paths.iter().filter(is_committed).cloned().collect())
    }

    /// Returns a commit that has the user's commits of `base..tip`, without the agent's changes.
    fn remove_agent_commits(
        &self,
        baseline: &GitBaseline,
        base: &str,
        tip: &str,
        revert_message: &str,
    ) -> Result<String> {
        if tip == base {
            return Ok(base.into());
        }
        let agent_commits = self.list_agent_commits(baseline, tip)?;
        let history = self.run(&["rev-list", "--first-parent", tip, "--not", base, "--"])?;
        let remaining: Vec<_> =
            history.lines().skip_while(|id| agent_commits.contains(*id)).collect();
        let target = match remaining.first() {
            Some(&newest) => newest,
            None if history.is_empty() => tip,
            None => base,
        };
        let (mut agent_paths, mut user_paths) = (BTreeSet::<BString>::new(), BTreeSet::new());
        if remaining.iter().any(|id| agent_commits.contains(*id)) {
            for id in remaining {
                let paths =
                    if agent_commits.contains(id) { &mut agent_paths } else { &mut user_paths };
                let changes = self.diff_commits(&format!("{id}^"), id)?;
                paths.extend(changes.into_iter().map(|change| change.path));
            }
        }
        let mut reverted = self.diff_commits(base, target)?;
        reverted.retain(|change| {
            agent_paths.contains(&change.path) && !user_paths.contains(&change.path)
        });
        if reverted.is_empty() {
            return Ok(target.into());
        }
        let index = Index::create_from_commit(self, target)?;
        index.revert(&reverted)?;
        index.write_commit(target, revert_message)
    }

    fn diff_commits(&self, old: &str, new: &str) -> Result<Vec<RawChange>> {
        RawChange::read_all(self.command(&["diff-tree", "-r", "-z", old, new, "--"])?)
    }
}
