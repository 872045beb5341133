//! Attributes commits and moves of HEAD to the agent or the user, by `REFLOG_MARKER`.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::baseline::GitBaseline;
use super::command::REFLOG_MARKER;
use super::repository::Git;

impl Git {
    /// Returns the commits of `tip` that are provably the agent's: they were unreachable at the
    /// cycle's start, are on no remote, and have only marked reflog entries.
    pub fn list_agent_commits(&self, baseline: &GitBaseline, tip: &str) -> Result<HashSet<String>> {
        let known = baseline.refs.values().chain(&baseline.head);
        let new_commits = self
            .command(&["rev-list", "--ignore-missing", "--stdin", tip, "--not", "--remotes"])?
            .with_input(known.map(|id| format!("^{id}\n")).collect::<String>())
            .read_text()?;
        if new_commits.is_empty() {
            return Ok(HashSet::new());
        }
        let reflog = self.run(&["log", "--walk-reflogs", "--all", "--format=%H %gs"])?;
        let mut is_marked = HashMap::new();
        for (id, message) in reflog.lines().filter_map(|line| line.split_once(' ')) {
            // `git branch` and `git update-ref` create no commit, and ignore the marker.
            if !message.is_empty() && !message.starts_with("branch: ") {
                *is_marked.entry(id).or_insert(true) &= message.starts_with(REFLOG_MARKER);
            }
        }
        let agent_commits = new_commits.lines().filter(|id| is_marked.get(id) == Some(&true));
        Ok(agent_commits.map(String::from).collect())
    }

    /// Returns whether every commit in `base..tip` is provably the agent's.
    pub(super) fn has_only_agent_commits(
        &self,
        baseline: &GitBaseline,
        base: &str,
        tip: &str,
    ) -> Result<bool> {
        let agent_commits = self.list_agent_commits(baseline, tip)?;
        let commits = self.run(&["rev-list", tip, "--not", base, "--"])?;
        Ok(commits.lines().all(|id| agent_commits.contains(id)))
    }

    /// Returns whether the latest reflog entry of `ref_name` has a message without the marker.
    pub fn was_last_moved_by_user(&self, ref_name: &str) -> bool {
        let message = self.run(&["log", "--walk-reflogs", "-1", "--format=%gs", ref_name, "--"]);
        message.is_ok_and(|message| !message.is_empty() && !message.starts_with(REFLOG_MARKER))
    }
}
