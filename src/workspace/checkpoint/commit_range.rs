//! The trees around a cycle that has a commit but no checkpoints, such as a remote worker's.

use anyhow::Result;

use super::blob_id::BlobId;
use super::store::CheckpointStore;
use super::tree::{Entry, Role, SYMLINK_MODE, TreePath, TreeSnapshot};
use crate::config::Project;
use crate::events::CycleReport;
use crate::git::Git;

impl CheckpointStore {
    /// Returns the trees at the start and the end of a cycle, or `None` if it recorded neither.
    pub fn load_cycle_range(
        &self,
        project: &Project,
        report: &CycleReport,
    ) -> Result<Option<(TreeSnapshot, TreeSnapshot)>> {
        if let Some(range) = &report.checkpoints {
            return Ok(Some((self.load(&range.start)?, self.load(&range.end)?)));
        }
        let Some(revision) = report.commit.as_ref().or(report.branch.as_ref()) else {
            return Ok(None);
        };
        self.create_blob_directory()?;
        let (git, managed_paths) = (Git::open(&project.root)?, project.list_managed_paths());
        let mut sides = [Vec::new(), Vec::new()];
        for change in git.list_commit_changes(revision)? {
            let path = git.format_path(&change.path);
            if !managed_paths.iter().any(|managed| project.root.join(&path).starts_with(managed)) {
                for (entries, (mode, id)) in sides.iter_mut().zip(change.get_versions()) {
                    entries.push((TreePath::from(path.as_str()), parse_entry(mode, id)));
                }
            }
        }
        // The trees have only the changed paths, which is all that a diff or a revert reads.
        Ok(Some(sides.map(|entries| TreeSnapshot::default().with_entries(entries)).into()))
    }
}

/// Returns `None` for an absent file or a submodule.
fn parse_entry(git_mode: &[u8], id: &[u8]) -> Option<Entry> {
    let mode = match git_mode {
        b"100644" => 0o644,
        b"100755" => 0o755,
        b"120000" => SYMLINK_MODE,
        _ => return None,
    };
    Some(Entry { role: Role::Source, mode, id: BlobId::parse(id)? })
}
