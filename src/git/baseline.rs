//! The state of a repository at the start of a cycle.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::secrets;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GitBaseline {
    /// The base commit. `None` before the branch's first commit.
    pub head: Option<String>,
    /// Empty if HEAD is detached.
    pub branch: String,
    /// The object id of each ref and each stash entry, by name.
    pub refs: BTreeMap<String, String>,
    /// The project's paths that were uncommitted before the run's first cycle, such as a lock file
    /// that the initial check wrote.
    pub uncommitted_paths: Vec<String>,
}

impl GitBaseline {
    /// Yields the tracked `.env*` files that have uncommitted edits of the user's.
    pub(super) fn iter_edited_env_files(&self) -> impl Iterator<Item = BString> {
        let paths = self.uncommitted_paths.iter().map(String::as_str);
        paths.filter(|path| secrets::is_env_file(Path::new(path))).map(BString::from)
    }

    /// Returns the ref that a commit on the run's branch moves.
    pub fn get_ref_name(&self) -> String {
        if self.branch.is_empty() { "HEAD".into() } else { format!("refs/heads/{}", self.branch) }
    }
}
