//! Prepares a worktree for the checks: `.worktreeinclude`, and the setup command.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::worktree::Worktree;
use crate::checks::{CheckExecutor, CheckRun};
use crate::events::EventSink;
use crate::git::{self, GitCommand};
use crate::{files, limits, process, text};

const SETUP_STATE: &str = "setup.json";
const INCLUDE_FILE: &str = ".worktreeinclude";
const CURSOR_FILE: &str = ".cursor/worktrees.json";
/// A change to a file that matches one of these globs runs the setup command again.
const DEPENDENCY_FILES: [&str; 15] = [
    "package*.json",
    "*.lock",
    "*.lockb",
    "pnpm-*.yaml",
    "requirements*.txt",
    "pyproject.toml",
    "setup.py",
    "Cargo.toml",
    "go.mod",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "build.gradle*",
    "*.csproj",
    ".gitmodules",
];

/// The last successful setup.
#[derive(Serialize, Deserialize)]
struct SetupRecord {
    inputs: SetupInputs,
    /// The ignored files and directories that existed after it, relative to the repository.
    ignored_paths: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct SetupInputs {
    commands: Vec<String>,
    dependency_files_hash: String,
}

impl Worktree {
    /// Copies the ignored files that `.worktreeinclude` matches, unless the copy is up to date.
    pub fn copy_included_files(&self) -> Result<()> {
        let checkout = &self.pool.checkout;
        let Some(patterns) =
            files::read_text(&checkout.join(INCLUDE_FILE), limits::MAX_SETTINGS_FILE_BYTES)?
        else {
            return Ok(());
        };
        let exclusions = patterns
            .split(['\r', '\n'])
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let exclusions: Vec<_> = exclusions.flat_map(|pattern| ["--exclude", pattern]).collect();
        if exclusions.is_empty() {
            return Ok(());
        }
        let list = [&["ls-files", "-z", "--others", "--ignored"], &exclusions[..]].concat();
        let matches = GitCommand::new(checkout, &list)?.read_bytes()?;
        let filter =
            GitCommand::new(checkout, &["check-ignore", "-z", "--stdin"])?.with_input(matches);
        for path in git::split_records(&filter.read_if_successful()?.unwrap_or_default()) {
            let path = path.to_path_lossy();
            copy_if_newer(&checkout.join(&path), &self.project.root.join(&path)).with_context(
                || format!("cannot copy {}, which {INCLUDE_FILE} names", path.display()),
            )?;
        }
        Ok(())
    }

    /// Runs the setup commands if they or the dependency files have changed, or if their output
    /// has been deleted. Returns a failure.
    pub fn run_setup(
        &self,
        checks: &CheckExecutor,
        events: &dyn EventSink,
    ) -> Result<Option<CheckRun>> {
        let commands = self.list_setup_commands()?;
        if commands.is_empty() {
            return Ok(None);
        }
        let globs = DEPENDENCY_FILES.map(|glob| format!(":(top,glob)**/{glob}"));
        let arguments =
            ["ls-files", "--stage", "--"].into_iter().chain(globs.iter().map(String::as_str));
        let dependency_files_hash = text::hash_sha256(self.git.run(&Vec::from_iter(arguments))?);
        let inputs = SetupInputs { commands, dependency_files_hash };
        let exists = |path: &String| self.git.top_level.join(path).symlink_metadata().is_ok();
        if let Some(record) = self.pool.read_state::<SetupRecord>(self.index, SETUP_STATE)
            && record.inputs == inputs
            && record.ignored_paths.iter().all(exists)
        {
            return Ok(None);
        }
        self.pool.remove_state(self.index, SETUP_STATE);
        for line in &inputs.commands {
            let mut command = process::build_shell_command(line)?;
            command.env("ROOT_WORKTREE_PATH", &self.pool.checkout);
            let run = checks.run_check(&self.project.root, line, command, events)?;
            if run.report.failure.is_some() {
                return Ok(Some(run));
            }
        }
        let record = SetupRecord { inputs, ignored_paths: self.list_ignored_paths()? };
        self.pool.write_state(self.index, SETUP_STATE, &record).map(|()| None)
    }

    /// Omits the contents of an ignored directory, the managed paths, and names that are not UTF-8.
    fn list_ignored_paths(&self) -> Result<Vec<String>> {
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let records = self.git.command(&list)?.read_records()?;
        let managed_paths = self.project.list_managed_paths();
        let paths = records.iter().filter(|path| {
            let path = self.git.to_absolute_path(path);
            !managed_paths.iter().any(|managed| path.starts_with(managed))
        });
        Ok(paths.filter_map(|path| path.to_str().ok().map(Into::into)).collect())
    }

    /// Reads Cursor's file from the checkout, where an agent's change has no effect until merged.
    fn list_setup_commands(&self) -> Result<Vec<String>> {
        if let Some(line) = &self.project.settings.worktree_setup {
            return Ok(Vec::from_iter((!line.trim().is_empty()).then(|| line.clone())));
        }
        let path = self.pool.checkout.join(CURSOR_FILE);
        let Some(text) = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES)? else {
            return Ok(Vec::new());
        };
        let config: Value = serde_json::from_str(&text)
            .with_context(|| format!("{CURSOR_FILE} is not valid JSON"))?;
        let platform_key =
            if cfg!(windows) { "setup-worktree-windows" } else { "setup-worktree-unix" };
        match config.get(platform_key).or(config.get("setup-worktree")) {
            None => Ok(Vec::new()),
            Some(Value::String(script)) => Ok(vec![
                text::quote_shell_arg(&path.with_file_name(script).to_string_lossy()).into_owned(),
            ]),
            Some(commands) => serde_json::from_value(commands.clone()).with_context(|| {
                format!("{CURSOR_FILE} must give a script path or an array of commands")
            }),
        }
    }
}

fn copy_if_newer(source: &Path, target: &Path) -> std::io::Result<()> {
    let get_modified_time =
        |path| fs::symlink_metadata(path).and_then(|metadata| metadata.modified());
    let source_time = get_modified_time(source)?;
    // Git lists a nested repository as a directory.
    if source.is_dir() && !source.is_symlink()
        || get_modified_time(target).is_ok_and(|time| time >= source_time)
    {
        return Ok(());
    }
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    let _ = fs::remove_file(target);
    match fs::read_link(source) {
        Ok(link_target) => process::platform::create_symlink(&link_target, target),
        Err(_) => fs::copy(source, target).map(drop),
    }
}
