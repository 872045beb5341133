//! Detects changes that discard uncommitted work.

use std::collections::HashSet;
use std::io::{self, Cursor};

use anyhow::Result;
use bstr::ByteSlice;

use super::blob_id::{BlobId, BlobReader};
use super::store::CheckpointStore;
use super::tree::{Entry, PathChange, TreePath};
use crate::limits::MIB;

/// Git is unlikely to have converted the line endings of a larger file.
const MAX_TEXT_FILE_BYTES: u64 = 8 * MIB;

impl CheckpointStore {
    /// Returns the paths whose `before` side differs from the commit `head`, and whose `after` side
    /// is absent or has none of that difference. Both sides of `changes` must be saved.
    pub fn list_discarded_paths(
        &self,
        head: &str,
        changes: &[PathChange],
    ) -> Result<Vec<TreePath>> {
        let Some(git) = self.blobs.git.as_ref().filter(|_| !changes.is_empty()) else {
            return Ok(Vec::new());
        };
        let ids = git.find_blob_ids(head, changes.iter().map(|change| change.path.as_bytes()))?;
        let mut paths = Vec::new();
        for (PathChange { path, before, after }, id) in changes.iter().zip(ids) {
            let committed = id.and_then(|id| BlobId::parse(id.as_bytes()));
            if !self.is_committed(path, *before, committed)?
                && (after.is_none()
                    || self.is_committed(path, *after, committed)?
                    || self.is_reverted_and_edited(path, *before, *after, committed)?)
            {
                paths.push(path.clone());
            }
        }
        Ok(paths)
    }

    /// Returns whether `after` has none of the lines that `before` added to the blob `committed`,
    /// and has each line that it removed.
    fn is_reverted_and_edited(
        &self,
        path: &TreePath,
        before: Option<Entry>,
        after: Option<Entry>,
        committed: Option<BlobId>,
    ) -> Result<bool> {
        let Some((entry, id)) = before.zip(committed) else { return Ok(false) };
        let entries = [Some(Entry { id, ..entry }), before, after];
        self.blobs.fetch(entries.into_iter().flatten())?;
        let Some(texts) = self.read_texts(path, entries)? else { return Ok(false) };
        let [committed, before, after] = texts.each_ref().map(|text| {
            let lines = ByteSlice::lines(&text[..]).map(<[u8]>::trim_ascii);
            lines.filter(|line| !line.is_empty()).collect::<HashSet<_>>()
        });
        let (added, removed) = (&before - &committed, &committed - &before);
        // A line that contains an added one is an edit of it.
        let is_preserved = |old: &&[u8]| {
            after.contains(old) || after.difference(&committed).any(|new| new.contains_str(old))
        };
        Ok(before != committed && removed.is_subset(&after) && !added.iter().any(is_preserved))
    }

    /// Ignores line endings, which `core.autocrlf` converts in a checkout.
    fn is_committed(
        &self,
        path: &TreePath,
        entry: Option<Entry>,
        committed: Option<BlobId>,
    ) -> Result<bool> {
        let Some((entry, id)) = entry.zip(committed).filter(|(entry, id)| entry.id != *id) else {
            return Ok(entry.map(|entry| entry.id) == committed);
        };
        let metadata = self.blobs.get_path(entry).metadata();
        if !metadata.is_ok_and(|metadata| metadata.len() <= MAX_TEXT_FILE_BYTES) {
            return Ok(false);
        }
        let text = self.blobs.read_contents(path, entry)?.replace("\r\n", "\n");
        let size = text.len() as u64;
        Ok(BlobReader::new(Cursor::new(text), size).copy_and_hash(id.get_format(), io::sink())?
            == id)
    }
}
