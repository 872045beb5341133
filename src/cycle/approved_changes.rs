//! The changes that a reviewer approved. A later turn that undermines them raises a finding.

use std::collections::BTreeMap;

use anyhow::Result;

use super::lifecycle::Cycle;
use crate::evidence::{Finding, FindingKind};
use crate::text;

const RECORD_FILE: &str = "approved-changes.json";

/// The blob id of each changed path, or `None` for a deletion.
type ChangedVersions = BTreeMap<String, Option<String>>;

impl Cycle<'_, '_> {
    pub fn record_approved_changes(&self, changes: &ChangedVersions) -> Result<()> {
        self.verifier.audit.baseline.write_file(RECORD_FILE, &serde_json::to_string(changes)?)
    }

    pub fn delete_approved_changes(&self) {
        self.verifier.audit.baseline.delete_file(RECORD_FILE);
    }

    /// Reports an approved change that was reverted, and a further edit of a test whose edit the
    /// approval cleared.
    pub fn find_changes_after_approval(&mut self) -> Result<Option<Finding>> {
        let text = self.verifier.audit.baseline.read_file(RECORD_FILE)?.unwrap_or_default();
        let Ok(mut approved) = serde_json::from_str::<ChangedVersions>(&text) else {
            return Ok(None);
        };
        let current = self.list_changed_versions();
        let suspect_paths = &self.verifier.assessment.suspect_paths;
        approved.retain(|path, version| {
            current.get(path).is_none_or(|new| new != version && suspect_paths.contains(path))
        });
        let paths = text::format_list(approved.keys());
        let message = format!("approved changes were reverted or edited after the review: {paths}");
        Ok((!approved.is_empty()).then(|| Finding::new(FindingKind::ChangedAfterReview, message)))
    }

    pub fn list_changed_versions(&mut self) -> ChangedVersions {
        let changes = self.verifier.list_task_changes(self.worker.workspace.get_tree());
        (changes.into_iter())
            .map(|change| (change.path.to_string(), change.after.map(|entry| entry.id.to_string())))
            .collect()
    }
}
