//! Formats changes in the format of `git diff`.

use std::fs;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use bstr::ByteSlice;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::store::CheckpointStore;
use super::tree::{Entry, PathChange, TreePath};
use crate::events::FileChangeKind;
use crate::limits::MAX_DIFFED_FILE_BYTES;

/// After this time, the diff of one file is still correct, but is not minimal.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct DiffStat {
    pub path: String,
    pub kind: FileChangeKind,
    /// The line counts are `None` for a binary file.
    pub added: Option<usize>,
    pub removed: Option<usize>,
}

impl CheckpointStore {
    pub fn compute_stats(&self, changes: &[PathChange]) -> Result<Vec<DiffStat>> {
        self.fetch_changes(changes)?;
        let compute_stat = |change: &PathChange| {
            let texts = self.read_texts(&change.path, [change.before, change.after])?;
            let diff = texts.as_ref().map(|[old, new]| diff_lines(old, new));
            let [added, removed] = [ChangeTag::Insert, ChangeTag::Delete].map(|tag| {
                Some(diff.as_ref()?.iter_all_changes().filter(|line| line.tag() == tag).count())
            });
            Ok(DiffStat { path: change.path.to_string(), kind: change.get_kind(), added, removed })
        };
        changes.iter().map(compute_stat).collect()
    }

    /// Both sides of `changes` must be saved. Paths are relative to the repository's top level.
    pub fn format_diff(&self, changes: &[PathChange]) -> Result<String> {
        let mut output = Vec::new();
        self.write_diff(changes, &mut output)?;
        Ok(String::from_utf8_lossy_owned(output))
    }

    pub fn write_diff(&self, changes: &[PathChange], output: &mut impl Write) -> Result<()> {
        self.fetch_changes(changes)?;
        for change in changes {
            let PathChange { before, after, .. } = change;
            // Git shows a change between a file and a symlink as a deletion and an addition.
            if before.zip(*after).is_some_and(|(old, new)| old.is_symlink() != new.is_symlink()) {
                self.write_file_diff(&PathChange { after: None, ..change.clone() }, output)?;
                self.write_file_diff(&PathChange { before: None, ..change.clone() }, output)?;
            } else {
                self.write_file_diff(change, output)?;
            }
        }
        Ok(())
    }

    fn fetch_changes(&self, changes: &[PathChange]) -> Result<()> {
        self.blobs.fetch(changes.iter().flat_map(|change| [change.before, change.after]).flatten())
    }

    fn write_file_diff(&self, change: &PathChange, output: &mut impl Write) -> Result<()> {
        let [old_name, new_name] = ["a/", "b/"].map(|side| self.quote_path(side, &change.path));
        writeln!(output, "diff --git {old_name} {new_name}")?;
        match (change.before.map(Entry::to_git_mode), change.after.map(Entry::to_git_mode)) {
            (None, Some(mode)) => writeln!(output, "new file mode {mode}")?,
            (Some(mode), None) => writeln!(output, "deleted file mode {mode}")?,
            (Some(old), Some(new)) if old != new => {
                writeln!(output, "old mode {old}\nnew mode {new}")?
            }
            _ => {}
        }
        if change.before.map(|entry| entry.id) == change.after.map(|entry| entry.id) {
            return Ok(());
        }
        let old_name = change.before.map_or("/dev/null", |_| &old_name);
        let new_name = change.after.map_or("/dev/null", |_| &new_name);
        let Some([old, new]) = self.read_texts(&change.path, [change.before, change.after])? else {
            return Ok(writeln!(output, "Binary files {old_name} and {new_name} differ")?);
        };
        if old != new {
            // `patch` needs a tab after a name that contains a space.
            let tab = if change.path.as_bytes().contains(&b' ') { "\t" } else { "" };
            writeln!(output, "--- {old_name}{tab}\n+++ {new_name}{tab}")?;
        }
        Ok(diff_lines(&old, &new).unified_diff().to_writer(output)?)
    }

    /// Returns the fetched contents, which are empty for `None`, unless one is binary or too large.
    pub(super) fn read_texts<const N: usize>(
        &self,
        path: &TreePath,
        entries: [Option<Entry>; N],
    ) -> Result<Option<[Vec<u8>; N]>> {
        let mut texts = [const { Vec::new() }; N];
        for (text, entry) in texts.iter_mut().zip(entries) {
            let Some(entry) = entry else { continue };
            let metadata = fs::metadata(self.blobs.get_path(entry));
            if metadata.is_ok_and(|metadata| metadata.len() > MAX_DIFFED_FILE_BYTES) {
                return Ok(None);
            }
            *text = self.blobs.read_contents(path, entry)?;
        }
        Ok(texts.iter().all(|text| !text.contains(&0)).then_some(texts))
    }

    /// Quotes `path` as git does, if it is not printable text.
    fn quote_path(&self, side: &str, path: &TreePath) -> String {
        let path = match &self.blobs.git {
            Some(git) => git.to_repository_path(path.as_bytes()),
            None => path.as_bytes().to_vec(),
        };
        let is_special = |character: char| character.is_control() || "\"\\".contains(character);
        if let Ok(path) = path.to_str()
            && !path.contains(is_special)
        {
            return format!("{side}{path}");
        }
        let escape = |byte: &u8| match char::from(*byte) {
            character if character.is_ascii() && !is_special(character) => character.to_string(),
            _ => format!("\\{byte:03o}"),
        };
        format!("\"{side}{}\"", path.iter().map(escape).collect::<String>())
    }
}

fn diff_lines<'a>(old: &'a [u8], new: &'a [u8]) -> TextDiff<'a, 'a, [u8]> {
    TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new)
}
