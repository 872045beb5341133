//! A worker's clone of the coordinator's repository, which it retains between runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::protocol::{RepositorySpec, RunSpec, WorkflowFiles};
use crate::config::{ConfigSources, Project};
use crate::error::HintExt;
use crate::files::{self, FileLock, STATE_DIR};
use crate::git::{Git, GitCommand};
use crate::{text, worktree_pool};

/// The clones of one slot. A lost worker holds its clone until its heartbeat timeout.
const MAX_CLONES_PER_SLOT: u32 = 64;
/// The merge queue creates the commits on the user's branch, with the user's identity.
const GIT_CONFIG: [(&str, &str); 3] = [
    ("user.name", "cyclopsctl"),
    ("user.email", "cyclopsctl@localhost"),
    ("commit.gpgSign", "false"),
];

pub struct WorkerRepository {
    pub git: Git,
    directory: PathBuf,
    _lock: FileLock,
}

impl WorkerRepository {
    pub fn open(spec: &RepositorySpec) -> Result<Self> {
        let (directory, lock) = lock_free_directory(spec)?;
        let root = directory.join("checkout");
        fs_err::create_dir_all(&root)?;
        let format = format!("--object-format={}", spec.object_format);
        let init = GitCommand::new(&root, &["init", "--quiet", &format])?.run();
        init.with_hint("install git on the worker")?;
        let git = Git::open(&root)?;
        // A power failure leaves git's lock files, and no other process uses this clone.
        let worktrees =
            fs::read_dir(git.git_directory.join("worktrees")).into_iter().flatten().flatten();
        for directory in worktrees.map(|entry| entry.path()).chain([git.git_directory.clone()]) {
            for name in ["index.lock", "HEAD.lock", "config.lock"] {
                let _ = fs::remove_file(directory.join(name));
            }
        }
        for (name, value) in GIT_CONFIG {
            git.run(&["config", name, value])?;
        }
        for (name, text) in spec.git_files.iter().filter(|(_, text)| !text.is_empty()) {
            files::write_atomic(&git.git_directory.join(name), &[text])?;
        }
        Ok(Self { git, directory, _lock: lock })
    }

    /// Checks out the run's base, and deletes the records of earlier runs, which the coordinator has.
    pub fn open_project(&self, spec: &RunSpec) -> Result<Project> {
        let git = &self.git;
        git.command(&["checkout", "--quiet", "--force", "--detach", &spec.base])?
            .without_hooks()
            .run()?;
        let deletions =
            git.command(&["for-each-ref", "--format=delete %(refname)"])?.read_bytes()?;
        git.command(&["update-ref", "--stdin"])?.with_input(deletions).run()?;
        let root = git.root.join(&spec.prefix);
        for directory in [root.join(STATE_DIR), git.git_directory.join("cyclopsctl")] {
            let _ = fs::remove_dir_all(directory);
        }
        write_workflow_files(&root, &spec.files)?;
        let config_path = self.directory.join("config.toml");
        spec.config.iter().try_for_each(|text| files::write_atomic(&config_path, &[text]))?;
        let sources = ConfigSources {
            config: spec.config.as_ref().map(|_| config_path),
            profile: spec.profile.clone(),
            flags: spec.flags.parse()?,
        };
        let mut project = Project::open(Some(&root), &sources)?;
        project.settings.tag = Some(spec.tag.clone());
        Ok(project)
    }
}

pub fn write_workflow_files(root: &Path, workflow_files: &WorkflowFiles) -> Result<()> {
    for (path, text) in workflow_files {
        let path = root.join(path);
        match text {
            Some(text) if fs::read(&path).is_ok_and(|bytes| bytes == text.as_bytes()) => {}
            Some(text) => files::write_atomic(&path, &[text])?,
            None => _ = fs::remove_file(path),
        }
    }
    Ok(())
}

fn lock_free_directory(spec: &RepositorySpec) -> Result<(PathBuf, FileLock)> {
    let parent = worktree_pool::get_data_directory()?
        .join("workers")
        .join(text::make_slug(&spec.project_id));
    let lock_directory = |number| {
        let directory = parent.join(format!("slot-{}-{number}", spec.slot_index));
        fs_err::create_dir_all(&directory)?;
        let lock = FileLock::acquire(&directory.join("lock"), Duration::ZERO)?;
        let directory = dunce::canonicalize(directory)?;
        anyhow::Ok(lock.map(|lock| (directory, lock)))
    };
    (1..=MAX_CLONES_PER_SLOT)
        .find_map(|number| lock_directory(number).transpose())
        .with_context(|| format!("every clone in {} is in use", parent.display()))?
}
