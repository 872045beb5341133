//! Deletes old checkpoints, and the contents that only they refer to.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::time::Duration;

use anyhow::Result;

use super::blobs::{BLOBS_DIRECTORY, ENV_DIRECTORY};
use super::store::{CheckpointStore, MANIFESTS_DIRECTORY, get_manifest_path};
use crate::events::CheckpointId;

impl CheckpointStore {
    /// Deletes the checkpoints that were last saved at least `min_age` ago, except `required_ids`.
    /// Returns the number of files and of bytes deleted, which are 0 while a run uses the store.
    pub fn prune(&self, min_age: Duration, required_ids: &[CheckpointId]) -> Result<(usize, u64)> {
        let Some(_lock) = self.try_lock_exclusively() else { return Ok((0, 0)) };
        let list_files = |name| {
            std::fs::read_dir(self.blobs.directory.join(name)).into_iter().flatten().flatten()
        };
        let is_old = |file: &DirEntry| {
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= min_age))
        };
        let recent = list_files(MANIFESTS_DIRECTORY).filter(|file| !is_old(file));
        let mut pending: Vec<_> =
            recent.map(|file| CheckpointId(file.file_name().to_string_lossy().into())).collect();
        pending.extend_from_slice(required_ids);
        let mut retained = HashSet::new();
        while let Some(id) = pending.pop() {
            if retained.insert(get_manifest_path(&self.blobs, &id))
                && let Ok(manifest) = self.read_manifest(&id)
            {
                let entries = manifest.entries.into_iter().filter_map(|(_, entry)| entry);
                retained.extend(entries.map(|entry| self.blobs.get_path(entry)));
                pending.extend(manifest.base);
            }
        }
        let (mut file_count, mut byte_count) = (0, 0);
        let directories = [MANIFESTS_DIRECTORY, BLOBS_DIRECTORY, ENV_DIRECTORY];
        for file in directories.into_iter().flat_map(list_files) {
            if !retained.contains(&file.path()) {
                byte_count += file.metadata()?.len();
                fs_err::remove_file(file.path())?;
                file_count += 1;
            }
        }
        Ok((file_count, byte_count))
    }
}
