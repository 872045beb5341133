//! Uncommitted work that a cycle deleted or reverted. It is restored unless a reviewer approves.

use std::collections::HashSet;

use anyhow::Result;

use super::lifecycle::Cycle;
use crate::config::ReviewMode;
use crate::events::EventSink;
use crate::evidence::{Finding, FindingKind};
use crate::verdict::Decision;
use crate::workspace::TreePath;
use crate::{files, text};

impl Cycle<'_, '_> {
    pub fn find_discarded_work(&mut self) -> Result<Option<Finding>> {
        let paths = self.list_discarded_paths()?;
        let message =
            format!("uncommitted work was deleted or reverted: {}", text::format_list(&paths));
        Ok((!paths.is_empty()).then(|| Finding::new(FindingKind::DiscardedWork, message)))
    }

    /// Returns the restored paths as a list, if there are any.
    pub fn restore_discarded_work(&mut self) -> Result<Option<String>> {
        let paths = self.list_discarded_paths()?;
        if paths.is_empty() {
            return Ok(None);
        }
        // A reverted file may have been edited again.
        let root = &self.worker.workspace.project.root;
        for path in &paths {
            files::create_backup(root, &root.join(path.to_path()))?;
        }
        self.worker.workspace.restore_paths(&self.verifier.snapshots.tree, &paths)?;
        let list = text::format_list(paths);
        self.events.warn(format!("discarded work has been restored: {list}"))?;
        Ok(Some(list))
    }

    /// For a task that failed or is blocked, which no further review can approve.
    pub fn restore_unapproved_work(&mut self) -> Result<()> {
        let state = self.context.journal.state();
        let verdict =
            state.get_open_cycle(&self.spec.id).and_then(|open| open.progress.verdicts.last());
        let is_approved =
            verdict.is_some_and(|stored| stored.verdict.decision == Decision::Approve);
        drop(state);
        if !is_approved && self.spec.policy.review != ReviewMode::Off {
            self.worker.workspace.invalidate_tree();
            self.restore_discarded_work()?;
        }
        Ok(())
    }

    fn list_discarded_paths(&mut self) -> Result<Vec<TreePath>> {
        let (workspace, snapshots) = (&mut self.worker.workspace, &self.verifier.snapshots);
        let mut changes = workspace.save_checkpoint()?.diff_sources(&snapshots.tree);
        // A renamed file still has its contents.
        let added = changes.iter().filter(|change| change.before.is_none());
        let added_ids: HashSet<_> = added.filter_map(|change| Some(change.after?.id)).collect();
        changes.retain(|change| {
            let is_renamed = change.after.is_none()
                && change.before.is_some_and(|entry| added_ids.contains(&entry.id));
            !is_renamed && !snapshots.is_check_output(change)
        });
        let head = snapshots.git.as_ref().and_then(|git| git.head.as_deref()).unwrap_or("HEAD");
        workspace.checkpoints.list_discarded_paths(head, &changes)
    }
}
