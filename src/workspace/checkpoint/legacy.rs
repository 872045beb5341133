//! Converts the file list of a cycle that version 0.2 left open, which has no contents.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::blob_id::BlobId;
use super::store::CheckpointStore;
use super::tree::{Entry, Role, SYMLINK_MODE, TreePath, TreeSnapshot};
use crate::limits::MIB;
use crate::process::platform;

/// The digest of each file in the project, by its path.
#[derive(Deserialize)]
pub struct LegacyDigests(BTreeMap<String, u64>);

impl CheckpointStore {
    /// Saves the tree that `digests` describes. An unchanged file is taken from the saved `current`
    /// tree, and a changed one from `commit`, if the cycle started from one.
    pub fn import_digests(
        &self,
        digests: &LegacyDigests,
        current: &TreeSnapshot,
        commit: Option<&str>,
    ) -> Result<TreeSnapshot> {
        let added = current.iter_sources().filter(|(path, _)| {
            !path.as_bytes().starts_with(b"../") && !digests.0.contains_key(&path.to_string())
        });
        let mut entries: Vec<_> = added.map(|(path, _)| (path.clone(), None)).collect();
        for (name, digest) in &digests.0 {
            let path = TreePath::from(name.as_str());
            if compute_digest(&self.root.join(name)) == Some(*digest)
                || current.get(&path).is_some_and(|entry| entry.role == Role::Env)
            {
                continue;
            }
            let committed = self.blobs.git.as_ref().zip(commit);
            let committed = committed.and_then(|(git, commit)| git.find_blob(commit, name));
            let (mode, id) = committed.unwrap_or((0o644, String::new()));
            let mode = if mode == SYMLINK_MODE { mode } else { mode & 0o777 };
            let id = BlobId::parse(id.as_bytes()).unwrap_or_default();
            entries.push((path, Some(Entry { role: Role::Source, mode, id })));
        }
        let tree = current.with_entries(entries);
        self.save_manifest(&tree)?;
        Ok(tree)
    }
}

fn compute_digest(path: &Path) -> Option<u64> {
    let metadata = fs::symlink_metadata(path).ok()?;
    let contents = if metadata.is_symlink() {
        fs::read_link(path).ok()?.into_os_string().into_encoded_bytes()
    } else if metadata.is_file() && metadata.len() <= 4 * MIB {
        fs::read(path).ok()?
    } else {
        let stat = (metadata.len(), platform::get_change_time(&metadata));
        return Some(xxh3_64(format!("{stat:?}").as_bytes()));
    };
    Some(xxh3_64_with_seed(&contents, platform::is_executable(&metadata).into()))
}
