//! Reverts a `git read-tree -u` that was killed, or whose branch update did not follow.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;

use anyhow::Result;
use bstr::{BString, ByteVec};

use super::Git;

impl Git {
    /// Lists the paths that differ from `old` to `new`. `kinds` is a value of `--diff-filter`.
    pub fn list_tree_changes(&self, old: &str, new: &str, kinds: &str) -> Result<Vec<BString>> {
        let filter = format!("--diff-filter={kinds}");
        self.command(&["diff-tree", "-r", "-z", "--name-only", &filter, old, new])?.read_records()
    }

    /// Returns the index and the files to `old` wherever they have been updated towards `new`.
    /// Whatever the user has edited, staged or committed since is preserved.
    pub fn revert_partial_checkout(&self, old: &str, new: &str) -> Result<()> {
        let list_staged = |tree| -> Result<HashSet<_>> {
            let query = ["diff-index", "--cached", "-z", "--name-only", tree, "--"];
            Ok(HashSet::from_iter(self.command(&query)?.read_records()?))
        };
        let mut user_paths = &list_staged(old)? & &list_staged(new)?;
        user_paths.extend(self.list_tree_changes(old, "HEAD", "ADMT")?);
        // Additions come first, because one may replace a deleted path's file or directory.
        for kinds in ["A", "DMT"] {
            let mut paths = self.list_tree_changes(old, new, kinds)?;
            paths.retain(|path| !user_paths.contains(path));
            if paths.is_empty() {
                continue;
            }
            let reset = self.command(&["reset", "--quiet", old])?;
            reset.with_variable("GIT_LITERAL_PATHSPECS", "1").with_pathspecs(&paths).run()?;
            paths.retain(|path| self.is_partial_copy(new, path));
            if kinds == "A" {
                paths.iter().for_each(|path| self.remove_file_and_empty_parents(path));
            } else {
                let checkout = ["checkout-index", "--force", "--index", "-z", "--stdin"];
                self.command(&checkout)?.with_records(paths).run()?;
            }
        }
        Ok(())
    }

    /// Returns whether the file `path` is absent, or a prefix of its version in `tree`. Git
    /// unlinks a file, creates it and then writes it, so these are the states that it can leave.
    fn is_partial_copy(&self, tree: &str, path: &BString) -> bool {
        let file = self.to_absolute_path(path);
        let contents = match fs::read_link(&file) {
            Ok(target) => Ok(Vec::from_path_lossy(&target).into_owned()),
            Err(_) => fs::read(&file),
        };
        let read_expected = || {
            let object = Vec::into_os_string_lossy([tree.as_bytes(), b":", path].concat());
            self.command(&["cat-file", "--filters"])?.with_argument(object).read_bytes()
        };
        match contents {
            Ok(contents) => read_expected().is_ok_and(|expected| expected.starts_with(&contents)),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }

    /// A file that remains is reported by the next merge, which it obstructs.
    fn remove_file_and_empty_parents(&self, path: &BString) {
        let file = self.to_absolute_path(path);
        let _ = fs::remove_file(&file);
        let _ = file.ancestors().skip(1).try_for_each(fs::remove_dir);
    }
}
