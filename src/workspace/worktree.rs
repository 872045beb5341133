//! A pooled git worktree: creates it, resets it for the next task, and removes it.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, OpenCycle};
use super::checkpoint::Scanner;
use crate::config::Project;
use crate::files::{self, STATE_DIR};
use crate::git::Git;
use crate::worktree_pool::WorktreePool;

/// Preserved between tasks even if git does not ignore them.
const CACHE_DIRECTORIES: [&str; 4] = ["node_modules/", ".venv/", "venv/", "target/"];

/// Exists while the worktree is being moved to a new base.
pub const REBASE_STATE: &str = "rebase.json";
/// The paths of the latest merge conflict.
pub const CONFLICTS_STATE: &str = "conflicts.json";

/// Concurrent `git worktree add` commands fail on the repository's locks.
static REGISTRY_LOCK: Mutex<()> = Mutex::new(());

pub struct Worktree {
    pub pool: WorktreePool,
    pub index: u32,
    /// The checkout's project, with its root and managed files moved into the worktree.
    pub project: Project,
    pub git: Git,
    /// Retained between merges, so that only changed files are hashed again.
    pub(super) scanner: Mutex<Option<Scanner>>,
}

/// The task's changes, applied to a newer base.
#[derive(Serialize, Deserialize)]
pub struct Rebase {
    pub base: String,
    /// Contains conflict markers in `conflicted_paths`.
    pub tree: String,
    pub conflicted_paths: Vec<String>,
}

impl Worktree {
    /// Creates the worktree at `commit`, unless it exists. It has no files before `reset_to_commit`.
    pub fn open(checkout: &Project, pool: &WorktreePool, index: u32, commit: &str) -> Result<Self> {
        let (top, root) = (pool.get_top_directory(index), pool.get_root(index));
        let existing = pool.has_worktree(index).then(|| Git::open(&root).ok()).flatten();
        let git = match existing {
            Some(git) => git,
            None => {
                let _lock = REGISTRY_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
                let _ = fs::remove_dir_all(pool.get_state_directory(index));
                if top.exists() {
                    // Its repository no longer knows it, but it may contain work.
                    fs_err::rename(
                        &top,
                        top.with_extension(format!("orphaned-{}", fastrand::u32(..))),
                    )?;
                }
                let add = [
                    "worktree",
                    "add",
                    "--quiet",
                    "--force",
                    "--force",
                    "--detach",
                    "--no-checkout",
                ];
                Git::open(&checkout.root)?
                    .command(&add)?
                    .with_argument(&top)
                    .with_argument(commit)
                    .without_hooks()
                    .run()?;
                fs_err::create_dir_all(&root)?;
                Git::open(&root)?
            }
        };
        let project = checkout.with_root(root);
        Ok(Self { pool: pool.clone(), index, project, git, scanner: Mutex::default() })
    }

    pub fn has_open_cycle(pool: &WorktreePool, index: u32) -> bool {
        let root = pool.get_root(index);
        // An unreadable journal may have an open cycle.
        pool.has_worktree(index)
            && Baseline::list_all(&root)
                .any(|baseline| !matches!(OpenCycle::load(&root, baseline), Ok(None)))
    }

    pub fn list_conflicted_paths(&self) -> Vec<String> {
        self.pool.read_state(self.index, CONFLICTS_STATE).unwrap_or_default()
    }

    /// Detaches HEAD at `commit`, and makes every file that git does not ignore equal to it.
    pub fn reset_to_commit(&self, commit: &str) -> Result<()> {
        self.git.quit_operations()?;
        self.git
            .command(&["checkout", "--quiet", "--force", "--detach", commit])?
            .without_hooks()
            .run()?;
        let exclusions = CACHE_DIRECTORIES.iter().flat_map(|name| ["--exclude", name]);
        let clean = ["clean", "-d", "--quiet", "--force"].into_iter().chain(exclusions);
        self.git.command(&Vec::from_iter(clean))?.run()
    }

    /// Copies the checkout's workflow files into the worktree. The caller holds its queue lock.
    pub fn copy_workflow_files(&self, checkout: &Project) -> Result<()> {
        let stale_paths = list_workflow_files(&self.project);
        let paths = [stale_paths, list_workflow_files(checkout)].concat();
        copy_files(
            &checkout.root,
            &self.project.root,
            &Vec::from_iter(paths.into_iter().collect::<BTreeSet<_>>()),
        )
    }

    /// The queue as it was copied for the current cycle, before any proposal.
    pub fn get_initial_queue_path(&self) -> PathBuf {
        self.pool.get_state_directory(self.index).join("tasks.json")
    }

    /// Returns a pathspec with `magic` for each managed path in the worktree.
    pub fn list_managed_pathspecs(&self, magic: &str) -> Vec<String> {
        let paths = self.project.list_managed_paths();
        let paths = paths.iter().filter_map(|path| self.git.to_repository_path(path));
        paths.map(|path| format!(":({magic}){path}")).collect()
    }

    /// Gives every path but the managed ones its state in `tree`, in the index and the files.
    pub fn restore_sources(&self, tree: &str) -> Result<()> {
        let restore = ["restore", "--staged", "--worktree", "--source", tree];
        let pathspecs = [vec![".".into()], self.list_managed_pathspecs("exclude,literal")].concat();
        self.git.command(&restore)?.with_pathspecs(pathspecs).without_hooks().run()
    }

    pub fn remove(pool: &WorktreePool, index: u32) -> Result<()> {
        let remove = Git::open(&pool.checkout)?.command(&["worktree", "remove", "--force"])?;
        remove.with_argument(pool.get_top_directory(index)).run()?;
        let _ = fs::remove_dir_all(pool.get_state_directory(index));
        Ok(())
    }
}

/// Returns the files that each worktree has its own copy of, relative to the root. The queue is
/// last, so that a task is done only after every other file is written.
pub fn list_workflow_files(project: &Project) -> Vec<PathBuf> {
    let (settings, queue_path) = (&project.settings, project.store().get_queue_path());
    let list_directory = |name| fs::read_dir(project.root.join(STATE_DIR).join(name));
    let entries = ["", "tasks", "reports"].into_iter().flat_map(list_directory).flatten().flatten();
    let is_workflow_file = |path: &PathBuf| {
        *path != queue_path
            && path.extension().is_some_and(|suffix| suffix == "json" || suffix == "md")
    };
    let configured = [
        &settings.update_handover,
        &settings.complexity_report,
        &settings.ai_context,
        &settings.current_handover,
    ];
    let paths = entries.map(|entry| entry.path()).filter(is_workflow_file);
    let paths =
        paths.chain(project.config_files.iter().chain(configured).chain([&queue_path]).cloned());
    paths.filter_map(|path| Some(path.strip_prefix(&project.root).ok()?.into())).collect()
}

/// Makes each of `paths` under `target_root` equal to that under `source_root`.
pub fn copy_files(source_root: &Path, target_root: &Path, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        let (source, target) = (source_root.join(path), target_root.join(path));
        if !source.exists() {
            let _ = fs::remove_file(target);
            continue;
        }
        let contents = fs_err::read(source)?;
        if fs::read(&target).ok().as_ref() != Some(&contents) {
            files::write_atomic_with(&target, |mut file| file.write_all(&contents))?;
        }
    }
    Ok(())
}
