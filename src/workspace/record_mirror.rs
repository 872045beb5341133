//! A second copy of `.cyclopsctl/` and the managed files, in git's directory, so that they survive
//! `git clean -fdx`.
//!
//! Records are hard links: they take no space, include later appends, and preserve a held lock.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry, File};
use std::path::{Path, PathBuf};
use std::{io, thread};

use anyhow::Result;

use crate::config::Project;
use crate::events::Event;
use crate::files::STATE_DIR;
use crate::git::ObjectDatabase;
use crate::journal::{Record, Reporter, RunState};
use crate::process::platform;
use crate::text;

/// In the git directory of the checkout or worktree, with a subdirectory for each project.
const MIRRORS: &str = "cyclopsctl/records";
const RUNS: &str = ".cyclopsctl/runs";
const OPEN_CYCLES: &str = ".cyclopsctl/runs/open";
const TASK_RECORDS: &str = ".cyclopsctl/runs/tasks";
const TASKS: &str = ".cyclopsctl/tasks";
const KEPT: &str = ".cyclopsctl/kept";
const LOCKS: &str = ".cyclopsctl/locks";

pub struct RecordMirror {
    root: PathBuf,
    directory: PathBuf,
    /// Relative to `root`. They are copied, because a new link would alter their change time.
    managed_paths: Vec<PathBuf>,
    /// The size and change time of each file when it was copied.
    copied_versions: HashMap<PathBuf, (u64, (i64, i64))>,
    /// The linked files that are never replaced.
    final_paths: HashSet<PathBuf>,
    /// Freeing a synced file's blocks can take 1 ms. Open handles defer that to another thread.
    removed_files: Vec<File>,
}

impl RecordMirror {
    /// Returns `None` outside a repository.
    fn open(root: &Path) -> Option<Self> {
        let git = ObjectDatabase::discover(root)?;
        let name = &text::hash_sha256(&git.prefix)[..16];
        Some(Self {
            root: root.to_owned(),
            directory: git.git_directory.join(MIRRORS).join(name),
            managed_paths: Vec::new(),
            copied_versions: HashMap::new(),
            final_paths: HashSet::new(),
            removed_files: Vec::new(),
        })
    }

    pub fn for_run(project: &Project) -> Option<Self> {
        let paths = project.list_managed_paths().into_iter();
        let paths = paths.filter(|path| Some(path) != project.settings.cycle_log.as_ref());
        let paths = paths.filter_map(|path| Some(path.strip_prefix(&project.root).ok()?.into()));
        Some(Self { managed_paths: paths.collect(), ..Self::open(&project.root)? })
    }

    /// Returns the mirrors of all projects and worktrees of a repository. Each has the layout of a
    /// project's root.
    pub fn list_directories(git: &ObjectDatabase) -> Vec<PathBuf> {
        let worktrees = list_children(&git.common_directory.join("worktrees"));
        let parents = worktrees.map(|child| child.path()).chain([git.common_directory.clone()]);
        let mirrors = parents.flat_map(|parent| list_children(&parent.join(MIRRORS)));
        mirrors.map(|mirror| mirror.path()).collect()
    }

    /// Restores what `git clean` deleted in the project at `root`, if anything.
    pub fn restore_project(root: &Path) -> Result<()> {
        // Most commands return here, without starting git.
        let dot_git = || root.ancestors().map(|path| path.join(".git")).find(|path| path.exists());
        if is_intact(root)
            || !dot_git().is_some_and(|path| path.is_file() || path.join("cyclopsctl").is_dir())
        {
            return Ok(());
        }
        let Some(mirror) = Self::open(root) else { return Ok(()) };
        // Between cycles the user may have edited the managed files, so the copies may be stale.
        if list_children(&mirror.directory.join(OPEN_CYCLES)).next().is_some() {
            mirror.restore_path(Path::new(""))?;
        } else if root.join(STATE_DIR).is_dir() {
            [KEPT, RUNS].iter().try_for_each(|path| mirror.restore_path(Path::new(path)))?;
        }
        Ok(())
    }

    /// Overwrites no file.
    fn restore_path(&self, path: &Path) -> io::Result<()> {
        let (source, destination) = (self.directory.join(path), self.root.join(path));
        if source.is_dir() {
            fs_err::create_dir_all(&destination)?;
            let mut children = list_children(&source);
            children.try_for_each(|child| self.restore_path(&path.join(child.file_name())))?;
        } else if source.is_file() && fs::symlink_metadata(&destination).is_err() {
            let is_record = [RUNS, KEPT, LOCKS].iter().any(|parent| path.starts_with(parent));
            if !is_record || fs::hard_link(&source, &destination).is_err() {
                fs_err::copy(&source, &destination)?;
            }
        }
        Ok(())
    }

    /// Call after a change to the records outside a run.
    pub fn update_project(root: &Path) {
        Self::open(root).filter(|_| is_intact(root)).iter_mut().for_each(Self::update_all);
    }

    fn update_all(&mut self) {
        for path in [RUNS, KEPT, LOCKS] {
            self.link_directory(Path::new(path));
        }
    }

    fn update_run(&mut self, run: &str) {
        for directory in [Path::new(RUNS).join(run), KEPT.into()] {
            for child in list_children(&self.root.join(&directory)) {
                let path = directory.join(child.file_name());
                if !self.final_paths.contains(&path) && self.link_file(&path) {
                    self.final_paths.insert(path);
                }
            }
        }
        for directory in [OPEN_CYCLES, TASK_RECORDS] {
            self.link_directory(Path::new(directory));
        }
        let mut paths = self.managed_paths.clone();
        for directory in [STATE_DIR, TASKS].map(Path::new) {
            let children = list_children(&self.root.join(directory));
            paths.extend(children.map(|child| directory.join(child.file_name())));
        }
        paths.iter().for_each(|path| self.copy_file(path));
        let removed_files = std::mem::take(&mut self.removed_files);
        if !removed_files.is_empty() {
            thread::spawn(move || drop(removed_files));
        }
    }

    /// Also removes what the project's `directory` no longer has.
    fn link_directory(&mut self, directory: &Path) {
        let mut names = HashSet::new();
        for child in list_children(&self.root.join(directory)) {
            let path = directory.join(child.file_name());
            if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.link_directory(&path);
            } else {
                self.link_file(&path);
            }
            names.insert(child.file_name());
        }
        let children = list_children(&self.directory.join(directory));
        for child in children.filter(|child| !names.contains(&child.file_name())) {
            let _ = fs::remove_file(child.path()).or_else(|_| fs::remove_dir_all(child.path()));
        }
    }

    /// Returns false if `path` could only be copied, as on another file system.
    fn link_file(&mut self, path: &Path) -> bool {
        let (source, link) = (self.root.join(path), self.directory.join(path));
        let get_inode = |path| fs::metadata(path).ok().as_ref().map(platform::get_inode);
        if let Some(inode) = get_inode(&link) {
            if inode != 0 && Some(inode) == get_inode(&source) {
                return true;
            }
            if path.starts_with(OPEN_CYCLES) {
                self.removed_files.extend(platform::open_handle(&link));
            }
            let _ = fs::remove_file(&link);
        }
        let is_linked = retry_with_parent(&link, || fs::hard_link(&source, &link)).is_ok();
        if !is_linked {
            self.copied_versions.remove(path);
            self.copy_file(path);
        }
        is_linked
    }

    fn copy_file(&mut self, path: &Path) {
        let (source, copy) = (self.root.join(path), self.directory.join(path));
        let Some(file) = fs::metadata(&source).ok().filter(|file| file.is_file()) else { return };
        let version = (file.len(), platform::get_change_time(&file));
        if self.copied_versions.insert(path.to_owned(), version) != Some(version) {
            // Truncating the old copy would make ext4 flush the new one when it is closed.
            let _ = fs::remove_file(&copy);
            if retry_with_parent(&copy, || fs::copy(&source, &copy).map(drop)).is_err() {
                let _ = fs::remove_file(&copy);
                self.copied_versions.remove(path);
            }
        }
    }
}

/// A failed update is not an error, because the originals are unaffected.
impl Reporter for RecordMirror {
    fn report(&mut self, record: &Record, state: &RunState) -> Result<()> {
        let is_boundary = matches!(
            record.event,
            Event::TurnSent { .. }
                | Event::TurnEnded(_)
                | Event::CheckEnded(_)
                | Event::RunStopped(_)
        );
        if is_boundary && !is_intact(&self.root) {
            self.restore_path(Path::new(""))?;
        }
        let Some(run) = state.info().map(|info| &info.run) else { return Ok(()) };
        match record.event {
            Event::RunStarted(_) => {
                self.update_all();
                self.update_run(run);
            }
            Event::TurnSent { .. } | Event::RunStopped(_) => self.update_run(run),
            _ => {}
        }
        Ok(())
    }
}

/// `git clean -x` deletes the first path, and any `git clean -d` the second if it is untracked.
fn is_intact(root: &Path) -> bool {
    root.join(RUNS).join(".gitignore").exists() && root.join(TASKS).exists()
}

fn list_children(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

fn retry_with_parent(path: &Path, create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    create().or_else(|_| path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| create()))
}
