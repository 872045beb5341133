//! Decides which changed paths stay out of a commit.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::command::split_records;
use super::repository::{Git, iter_prefixes};
use crate::limits::{MAX_NEW_COMMITTED_FILE_BYTES, MIB};
use crate::process::platform;
use crate::temporary_files::is_temporary_file;
use crate::{files, secrets};

const CREDENTIAL_NAMES: [&str; 11] = [
    ".netrc",
    "_netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".dev.vars",
    "credentials.json",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
const CREDENTIAL_SUFFIXES: [&str; 7] =
    [".tfstate", ".tfstate.backup", ".p12", ".pfx", ".jks", ".keystore", ".ppk"];
const DEPENDENCY_DIRECTORIES: [&str; 9] = [
    "node_modules",
    "bower_components",
    ".pnpm-store",
    ".venv",
    "site-packages",
    ".tox",
    ".terraform",
    ".gradle",
    "Pods",
];
/// A file that identifies its directory as a virtual environment or a build cache.
const DEPENDENCY_MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];
const KEY_HEADER_BYTES: u64 = 512;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exclusion {
    Credentials,
    Dependencies,
    TooLarge,
    /// Ignored at the cycle's start, and no longer by git's rules.
    FormerlyIgnored,
    /// A tracked `.env*` file that has uncommitted edits of the user's.
    LocalSettings,
    Ignored,
    Temporary,
}

impl Exclusion {
    /// Returns whether a file is included if the same commit deletes a tracked file of its name.
    fn allows_move(self) -> bool {
        matches!(self, Self::Credentials | Self::TooLarge)
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Credentials => "a credential file",
            Self::Dependencies => "a dependency directory",
            Self::TooLarge => {
                return write!(formatter, "larger than {} MiB", MAX_NEW_COMMITTED_FILE_BYTES / MIB);
            }
            Self::FormerlyIgnored => "ignored at the cycle's start",
            Self::LocalSettings => "has your uncommitted edits",
            Self::Ignored => "ignored",
            Self::Temporary => "a temporary file",
        })
    }
}

/// The excluded files and directories.
#[derive(Default)]
pub struct Exclusions(pub(super) BTreeMap<BString, Exclusion>);

impl Exclusions {
    /// Formats each exclusion that the user might not expect.
    pub fn format_notable(&self, git: &Git) -> Vec<String> {
        let notable = (self.0.iter())
            .filter(|(_, reason)| !matches!(reason, Exclusion::Ignored | Exclusion::Temporary));
        notable.map(|(path, reason)| format!("{} ({reason})", git.format_path(path))).collect()
    }
}

impl Git {
    /// Removes from `paths` those that are not in `base` and must not be committed.
    /// `ignored_paths` are the files and directories that were ignored during the cycle.
    pub(super) fn remove_excluded_paths(
        &self,
        paths: &mut BTreeSet<BString>,
        ignored_paths: &BTreeSet<BString>,
        base: Option<&str>,
    ) -> Result<Exclusions> {
        let mut matching_rules = self.filter_ignored(paths.iter().chain(ignored_paths))?;
        if paths.iter().any(|path| matching_rules.contains(path)) {
            // No rule applies to a new file that was added with `git add --force`.
            let indexed = self.command(&["ls-files", "-z"])?.read_bytes()?;
            for path in
                split_records(&indexed).filter(|path| !ignored_paths.contains(path.as_bstr()))
            {
                matching_rules.remove(path.as_bstr());
            }
        }
        let is_own_output = platform::build_output_file_filter();
        let classify_ignored = |path: &[u8]| {
            let is_temporary = || self.is_temporary_path(path);
            match matching_rules.contains(path.as_bstr()) || is_temporary() {
                true => (BString::from(path), Exclusion::Ignored),
                false => (BString::from(path), Exclusion::FormerlyIgnored),
            }
        };
        let mut dependency_cache = BTreeMap::new();
        let mut classify = |path: &BString| -> Option<(BString, Exclusion)> {
            if matching_rules.contains(path) {
                return Some((path.clone(), Exclusion::Ignored));
            }
            for prefix in iter_prefixes(path) {
                if ignored_paths.contains(prefix.as_bstr()) {
                    return Some(classify_ignored(prefix));
                }
                if prefix.len() < path.len()
                    && !self.prefix.starts_with(&path[..=prefix.len()])
                    && *(dependency_cache.entry(BString::from(prefix)))
                        .or_insert_with(|| is_dependency_directory(&self.to_absolute_path(prefix)))
                {
                    return Some((prefix.into(), Exclusion::Dependencies));
                }
            }
            Some((path.clone(), self.classify_file(path, &is_own_output)?))
        };
        let mut matches: Vec<_> =
            paths.iter().filter_map(|path| Some((path.clone(), classify(path)?))).collect();
        let ignored = ignored_paths.iter().map(|path| (path.clone(), classify_ignored(path)));
        matches.extend(ignored.filter(|(_, (_, reason))| *reason == Exclusion::FormerlyIgnored));
        let is_deleted = |path: &&BString| self.to_absolute_path(path).symlink_metadata().is_err();
        let deleted: Vec<_> = match matches.iter().any(|(_, (_, reason))| reason.allows_move()) {
            true => paths.iter().filter(is_deleted).collect(),
            false => Vec::new(),
        };
        let matched = matches.iter().flat_map(|(path, (prefix, _))| [path, prefix]);
        let tracked =
            self.filter_tracked(base, &matched.chain(deleted.iter().copied()).collect())?;
        let moved_names: HashSet<_> =
            deleted.into_iter().filter(|path| tracked.contains(*path)).map(get_file_name).collect();

        let mut exclusions = Exclusions::default();
        for (path, (prefix, mut reason)) in matches {
            if tracked.contains(&path)
                || (reason.allows_move() && moved_names.contains(&get_file_name(&path)))
            {
                continue;
            }
            let mut excluded = prefix;
            if tracked.contains(&excluded) {
                // The repository commits this dependency directory.
                if reason == Exclusion::Dependencies {
                    let Some(file_reason) = self.classify_file(&path, &is_own_output) else {
                        continue;
                    };
                    reason = file_reason;
                }
                excluded = path.clone();
            }
            paths.remove(&path);
            exclusions.0.insert(excluded, reason);
        }
        Ok(exclusions)
    }

    fn is_temporary_path(&self, path: &[u8]) -> bool {
        let relative = self.format_path(path);
        Path::new(&relative).iter().zip(1..).any(|(name, depth)| is_temporary_file(name, depth))
    }

    fn classify_file(
        &self,
        path: &[u8],
        is_own_output: &impl Fn(&fs::Metadata) -> bool,
    ) -> Option<Exclusion> {
        let absolute = self.to_absolute_path(path);
        let metadata = fs::symlink_metadata(&absolute).ok().filter(fs::Metadata::is_file);
        if self.is_temporary_path(path) || metadata.as_ref().is_some_and(is_own_output) {
            Some(Exclusion::Temporary)
        } else {
            classify_new_file(&absolute)
        }
    }

    /// Returns those of `paths` that match an ignore rule, whether or not they are tracked.
    pub(super) fn filter_ignored<'p>(
        &self,
        paths: impl Iterator<Item = &'p BString>,
    ) -> Result<HashSet<BString>> {
        // The `./` prevents a leading `:` from being parsed as pathspec magic.
        let paths = paths.filter(|path| !self.is_below_symlink(path));
        let records: Vec<_> = paths.map(|path| [b"./", path.as_bytes()].concat()).collect();
        if records.is_empty() {
            return Ok(HashSet::new());
        }
        let command = self.command(&["check-ignore", "--no-index", "-z", "--stdin"])?;
        let output = command.with_records(records).read_if_successful()?.unwrap_or_default();
        Ok(split_records(&output).map(|record| record[2..].into()).collect())
    }

    /// Returns those of `paths` that are files or directories in `commit`.
    pub(super) fn filter_tracked(
        &self,
        commit: Option<&str>,
        paths: &HashSet<&BString>,
    ) -> Result<HashSet<BString>> {
        let Some(commit) = commit.filter(|_| !paths.is_empty()) else { return Ok(HashSet::new()) };
        let output =
            self.command(&["ls-tree", "-r", "-t", "-z", "--name-only", commit])?.read_bytes()?;
        Ok(split_records(&output).map(BString::from).filter(|path| paths.contains(path)).collect())
    }

    /// Adds each formerly ignored path to `info/exclude`, so that no later cycle commits it.
    pub fn keep_paths_ignored(&self, exclusions: &Exclusions) -> Result<()> {
        let mut rules = Vec::new();
        for (path, _) in exclusions.0.iter().filter(|entry| *entry.1 == Exclusion::FormerlyIgnored)
        {
            rules.extend(b"\n/");
            for &byte in path.iter() {
                match byte {
                    b'\n' | b'\r' => rules.push(b'?'),
                    b'\\' | b'*' | b'?' | b'[' | b' ' => rules.extend([b'\\', byte]),
                    _ => rules.push(byte),
                }
            }
        }
        if rules.is_empty() {
            return Ok(());
        }
        let path = self.common_directory.join("info/exclude");
        let text = [b"\n# Added by cyclopsctl, after a task removed their rules.", &*rules, b"\n"];
        (files::open_for_append(&path)?.write_all(&text.concat()))
            .map_err(|error| files::make_write_error(&path, &error))
    }
}

fn get_file_name(path: &BString) -> BString {
    path.rsplit_str("/").next().unwrap_or_default().into()
}

/// Returns why the name or the contents of the new file at `path` keep it out of a commit.
pub fn classify_new_file(path: &Path) -> Option<Exclusion> {
    let metadata = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
    if has_credential_name(path) || (metadata.is_some() && is_private_key(path)) {
        return Some(Exclusion::Credentials);
    }
    (metadata?.len() > MAX_NEW_COMMITTED_FILE_BYTES).then_some(Exclusion::TooLarge)
}

fn is_dependency_directory(path: &Path) -> bool {
    DEPENDENCY_DIRECTORIES.iter().chain(&["vendor/bundle"]).any(|name| path.ends_with(name))
        || DEPENDENCY_MARKERS.iter().any(|marker| path.join(marker).exists())
}

pub fn has_credential_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    secrets::is_env_file(path)
        || CREDENTIAL_NAMES.contains(&&*name)
        || CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || (name.starts_with(".dev.vars.") && !secrets::is_sample_name(&name))
        || path.ends_with(".aws/credentials")
}

/// Matches a PEM or OpenSSH private key, a service account file that embeds one, and a `*.pem` or
/// `*.key` file that is not a certificate or a public key.
fn is_private_key(path: &Path) -> bool {
    let mut header = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(KEY_HEADER_BYTES).read_to_end(&mut header));
    let first_line = header.trim_ascii_start().lines().next().unwrap_or_default();
    let is_public =
        ["BEGIN CERTIFICATE", "PUBLIC KEY"].iter().any(|label| header.contains_str(label));
    (path.extension().is_some_and(|extension| extension == "pem" || extension == "key")
        && !is_public)
        || (first_line.starts_with(b"-----BEGIN ") && first_line.contains_str("PRIVATE KEY"))
        || (first_line.starts_with(b"{")
            && header.contains_str("\"private_key\"")
            && header.contains_str("-----BEGIN "))
}
