//! Reads the refs, and keeps the commits of deleted or rewritten refs reachable.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::PoisonError;

use anyhow::Result;

use super::baseline::GitBaseline;
use super::repository::Git;
use crate::process::platform;

const RECOVERED_REF_PREFIX: &str = "refs/cyclopsctl/recovered/";
/// A worker deletes a branch with this prefix after its merge, while other cycles run.
const WAITING_BRANCH_PREFIX: &str = "cyclopsctl-waiting-";

/// Names the branch on which the verified work of a cycle waits to be merged.
pub fn format_waiting_branch(run_id: &str, cycle_number: u32) -> String {
    format!("{WAITING_BRANCH_PREFIX}{run_id}-{cycle_number}")
}

pub struct RecoveredRef {
    pub old_name: String,
    pub new_name: String,
}

impl Git {
    /// Starts no process if no ref file has changed since the last call.
    pub fn read_refs(&self) -> Result<GitBaseline> {
        let fingerprint = self.hash_ref_files();
        let mut cache = self.cached_refs.lock().unwrap_or_else(PoisonError::into_inner);
        match &*cache {
            Some((known, refs)) if *known == fingerprint => Ok(refs.clone()),
            _ => Ok(cache.insert((fingerprint, self.query_refs()?)).1.clone()),
        }
    }

    fn query_refs(&self) -> Result<GitBaseline> {
        let mut state = GitBaseline::default();
        let format = "--format=%(HEAD) %(refname) %(objectname) %(*objectname)";
        for line in self.run(&["for-each-ref", format])?.lines() {
            let mut fields = line.trim_start_matches('*').split_ascii_whitespace();
            // The last field is the commit of an annotated tag.
            let (Some(name), Some(object)) = (fields.next(), fields.next_back()) else { continue };
            let branch = name.strip_prefix("refs/heads/").unwrap_or_default();
            if line.starts_with('*') {
                (state.head, state.branch) = (Some(object.into()), branch.into());
            }
            if !branch.starts_with(WAITING_BRANCH_PREFIX) {
                state.refs.insert(name.into(), object.into());
            }
        }
        if state.head.is_none() {
            (state.head, state.branch) = (self.get_head()?, self.get_branch()?);
            state.refs.extend(state.head.clone().map(|head| ("HEAD".into(), head)));
        }
        if state.refs.contains_key("refs/stash") {
            let entries = self.run(&["rev-list", "--walk-reflogs", "refs/stash", "--"])?;
            let entries = entries.lines().enumerate().skip(1);
            state.refs.extend(entries.map(|(index, id)| (format!("stash@{{{index}}}"), id.into())));
        }
        Ok(state)
    }

    fn hash_ref_files(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        fs::read(self.git_directory.join("HEAD")).ok().hash(&mut hasher);
        hash_metadata(&self.git_directory.join("reftable"), &mut hasher);
        for name in ["refs", "packed-refs", "reftable", "logs/refs/stash"] {
            hash_metadata(&self.common_directory.join(name), &mut hasher);
        }
        hasher.finish()
    }

    /// Creates a ref for each commit of `baseline.refs` that is no longer reachable.
    pub fn recover_lost_commits(&self, baseline: &GitBaseline) -> Result<Vec<RecoveredRef>> {
        let current = self.read_refs()?;
        let current_ids: HashSet<_> = current.refs.values().collect();
        let moved: Vec<_> =
            baseline.refs.iter().filter(|(_, id)| !current_ids.contains(id)).collect();
        if moved.is_empty() {
            return Ok(Vec::new());
        }
        let unreachable = self
            .command(&["rev-list", "--ignore-missing", "--stdin", "--not", "--all"])?
            .with_input(moved.iter().map(|(_, id)| format!("{id}\n")).collect::<String>())
            .read_text()?;
        let mut unreachable: HashSet<_> = unreachable.lines().collect();
        let lost = moved.into_iter().filter(|(_, id)| unreachable.remove(id.as_str()));
        lost.map(|(name, id)| {
            Ok(RecoveredRef { old_name: name.clone(), new_name: self.create_recovered_ref(id)? })
        })
        .collect()
    }

    /// Succeeds if `branch` does not exist.
    pub fn delete_branch(&self, branch: &str) -> Result<()> {
        self.command(&["update-ref", "-d", &format!("refs/heads/{branch}")])?.run()
    }

    pub(super) fn create_recovered_ref(&self, commit: &str) -> Result<String> {
        let name = format!("{RECOVERED_REF_PREFIX}{commit:.12}");
        self.run(&["update-ref", &name, commit]).map(|_| name)
    }
}

fn hash_metadata(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(metadata) = fs::metadata(path) else { return };
    (path, metadata.len(), platform::get_change_time(&metadata)).hash(hasher);
    if metadata.is_dir() {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            hash_metadata(&entry.path(), hasher);
        }
    }
}
