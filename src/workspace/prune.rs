//! Selects the checkpoints that `prune` must retain.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::baseline::Baseline;
use super::checkpoint::CheckpointStore;
use super::record_mirror::RecordMirror;
use crate::git::ObjectDatabase;

/// Retains the start of each open cycle in the repository, whose projects share one store. Returns
/// the number of files and of bytes deleted.
pub fn prune_checkpoints(root: &Path, min_age: Duration) -> Result<(usize, u64)> {
    let git = ObjectDatabase::discover(root);
    let roots = git.iter().flat_map(RecordMirror::list_directories).chain([root.to_owned()]);
    let baselines = roots.flat_map(|root| Baseline::list_all(&root));
    let required_ids: Vec<_> =
        baselines.filter_map(|baseline| baseline.load_snapshots().ok()?.checkpoint).collect();
    CheckpointStore::new(root, git).prune(min_age, &required_ids)
}
