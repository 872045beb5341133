//! The working directory and the environment variables of an agent process.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::config::ROOT_VARIABLE;
use crate::git::{REFLOG_MARKER, REFLOG_VARIABLE};
use crate::process::platform;

pub const TAG_VARIABLE: &str = "CYCLOPSCTL_TAG";
pub const RUN_VARIABLE: &str = "CYCLOPSCTL_RUN_ID";

#[derive(Clone, Copy, PartialEq)]
pub enum ToolAccess {
    All,
    /// For planning and review: the agent may read the project, but not modify it.
    ReadOnly,
}

#[derive(Clone)]
pub struct AgentEnvironment {
    pub root: PathBuf,
    pub tools: ToolAccess,
    variables: Vec<(&'static str, OsString)>,
    _temp_directory: Arc<TempDir>,
}

impl AgentEnvironment {
    pub fn new(root: &Path) -> Result<Self> {
        let temp_directory = tempfile::Builder::new()
            .prefix("cyclopsctl-")
            .tempdir()
            .context("cannot create a temporary directory")?;
        let bin_directory = platform::create_bin_directory(temp_directory.path())?;
        let inherited = env::var_os("PATH");
        let inherited = inherited.iter().flat_map(env::split_paths);
        let path = env::join_paths([bin_directory].into_iter().chain(inherited))?;
        let mut variables = vec![("PATH", path), (ROOT_VARIABLE, root.into())];
        variables.extend(crate::worktree_pool::list_worktree_variables(root));
        let (root, tools) = (root.to_owned(), ToolAccess::All);
        Ok(Self { root, tools, variables, _temp_directory: Arc::new(temp_directory) })
    }

    pub fn with_run(mut self, run_id: &str, tag: &str) -> Self {
        self.variables.extend([(RUN_VARIABLE, run_id.into()), (TAG_VARIABLE, tag.into())]);
        self.variables.push((REFLOG_VARIABLE, REFLOG_MARKER.into()));
        self
    }

    pub fn apply_to_command(&self, command: &mut Command) {
        command.current_dir(&self.root).envs(self.variables.iter().cloned());
    }
}
