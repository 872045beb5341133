//! The locations of a project's worktrees, which are outside the project.
//!
//! Worktree 0 belongs to the merge queue, and the others to workers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use etcetera::BaseStrategy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{HintExt, make_user_error};
use crate::files::FileLock;
use crate::{files, text};

pub const MERGE_WORKTREE_INDEX: u32 = 0;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const POOL_FILE: &str = "pool.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct WorktreePool {
    #[serde(skip)]
    pub directory: PathBuf,
    /// The project's root in the user's checkout.
    pub checkout: PathBuf,
    /// The project's path within the repository.
    prefix: PathBuf,
}

impl WorktreePool {
    pub fn create(checkout: &Path, prefix: &Path) -> Result<Self> {
        let directory = get_pool_directory(checkout)?;
        fs_err::create_dir_all(&directory)?;
        let (directory, checkout) = (dunce::canonicalize(directory)?, checkout.to_owned());
        let pool = Self { directory, checkout, prefix: prefix.into() };
        files::write_atomic(&pool.directory.join(POOL_FILE), &[&serde_json::to_string(&pool)?])?;
        Ok(pool)
    }

    pub fn find(checkout: &Path) -> Option<Self> {
        Self::load(&get_pool_directory(checkout).ok()?)
    }

    /// Returns the pool and the index if `root` is the project's root in a worktree.
    pub fn find_for_worktree(root: &Path) -> Option<(Self, u32)> {
        Self::find_containing(root).filter(|(pool, index)| pool.get_root(*index) == root)
    }

    /// Returns the pool and the index of the worktree that contains `path`.
    pub fn find_containing(path: &Path) -> Option<(Self, u32)> {
        path.ancestors().find_map(|top| {
            let index = top.file_name()?.to_str()?.parse().ok()?;
            Some((Self::load(top.parent()?)?, index))
        })
    }

    fn load(directory: &Path) -> Option<Self> {
        let pool: Self = read_json(&directory.join(POOL_FILE))?;
        Some(Self { directory: dunce::canonicalize(directory).ok()?, ..pool })
    }

    /// Excludes other processes from resetting or removing the worktrees.
    pub fn lock(&self) -> Result<FileLock> {
        FileLock::acquire(&self.directory.join("pool.lock"), LOCK_TIMEOUT)?.ok_or_else(|| {
            make_user_error(
                "another cyclopsctl command is using this project's worktrees",
                "wait for it to finish",
            )
        })
    }

    /// A directory that was deleted and partly recreated is no worktree.
    pub fn has_worktree(&self, index: u32) -> bool {
        self.get_top_directory(index).join(".git").exists()
    }

    pub fn list_indexes(&self) -> Vec<u32> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut indexes: Vec<_> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        indexes.retain(|index| self.has_worktree(*index));
        indexes.sort_unstable();
        indexes
    }

    pub fn get_top_directory(&self, index: u32) -> PathBuf {
        self.directory.join(index.to_string())
    }

    pub fn get_root(&self, index: u32) -> PathBuf {
        self.get_top_directory(index).join(&self.prefix).components().collect()
    }

    /// Holds the worktree's records and build directory, where `git clean` cannot reach them.
    pub fn get_state_directory(&self, index: u32) -> PathBuf {
        self.directory.join(format!("{index}.state"))
    }

    pub fn read_state<T: DeserializeOwned>(&self, index: u32, name: &str) -> Option<T> {
        read_json(&self.get_state_directory(index).join(name))
    }

    pub fn write_state(&self, index: u32, name: &str, value: &impl Serialize) -> Result<()> {
        let directory = self.get_state_directory(index);
        fs_err::create_dir_all(&directory)?;
        files::write_atomic(&directory.join(name), &[&serde_json::to_string(value)?])
    }

    pub fn remove_state(&self, index: u32, name: &str) {
        let _ = fs::remove_file(self.get_state_directory(index).join(name));
    }
}

/// Returns the checkout's root and the worktree's index if `root` is in a worktree, else `root`.
pub fn resolve_checkout(root: &Path) -> (PathBuf, Option<u32>) {
    WorktreePool::find_for_worktree(root)
        .map_or((root.to_owned(), None), |(pool, index)| (pool.checkout, Some(index)))
}

/// Returns the variables for a process that runs in `root`, if that is a worktree.
pub fn list_worktree_variables(root: &Path) -> Vec<(&'static str, OsString)> {
    let Some((pool, index)) = WorktreePool::find_for_worktree(root) else { return Vec::new() };
    let mut variables = vec![("CYCLOPSCTL_WORKER_INDEX", index.to_string().into())];
    // With a shared directory, Cargo may run a test binary built from another worktree's source.
    if has_shared_cargo_directory(&pool.checkout) {
        let directory = pool.get_state_directory(index).join("target").into_os_string();
        variables.push(("CARGO_BUILD_BUILD_DIR", directory.clone()));
        variables.push(("CARGO_TARGET_DIR", directory));
    }
    variables
}

fn has_shared_cargo_directory(checkout: &Path) -> bool {
    const VARIABLES: [&str; 3] =
        ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut directories = checkout.ancestors().map(|path| path.join(".cargo")).chain(cargo_home);
    let sets_directory = |directory: PathBuf| {
        let text = fs::read_to_string(directory.join("config.toml")).unwrap_or_default();
        text.contains("target-dir") || text.contains("build-dir")
    };
    VARIABLES.iter().any(|name| env::var_os(name).is_some()) || directories.any(sets_directory)
}

pub fn get_data_directory() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy().with_hint("set HOME")?.data_dir().join("cyclopsctl"))
}

fn get_pool_directory(checkout: &Path) -> Result<PathBuf> {
    let name = text::make_slug(&checkout.file_name().unwrap_or_default().to_string_lossy());
    let hash = text::hash_sha256(checkout.as_os_str().as_encoded_bytes());
    Ok(get_data_directory()?.join("worktrees").join(format!("{name}-{}", &hash[..12])))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
