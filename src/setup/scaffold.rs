//! Plans the file operations of `init` before applying them, so that `--dry-run` is exact.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::config_file::{ConfigFile, ConfigValues};
use super::task_master_import;
use crate::config::{BackendName, CONFIG_FILE, Project};
use crate::error::make_user_error;
use crate::git::Git;
use crate::{files, limits, prompts, text};

const CURSOR_RULE_PATH: &str = ".cursor/rules/cyclopsctl/agent-workflow.mdc";
const CURSOR_SKILL_PATH: &str = ".cursor/skills/cyclopsctl/SKILL.md";
/// Omits the queue, the reports and the config, which should be committed.
const GITIGNORE_ENTRIES: [&str; 5] =
    [".env", ".cyclopsctl/locks/", ".cyclopsctl/runs/", ".cyclopsctl/setup/", ".cyclopsctl/kept/"];

/// Selects the existing managed files to replace. Each is backed up first.
#[derive(Default)]
pub enum ReplacePolicy {
    #[default]
    Nothing,
    /// Prompts that predate `handover advance`.
    Outdated,
    Named(Vec<PathBuf>),
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum QueueOrigin {
    Existing,
    TaskMaster,
    Empty,
}

pub struct Scaffold<'a> {
    project: &'a Project,
    replace: ReplacePolicy,
    pub operations: Vec<FileOperation>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct FileOperation {
    pub action: FileAction,
    pub path: String,
    #[serde(rename = "kept")]
    pub backup_path: Option<String>,
    #[serde(skip)]
    target: PathBuf,
    #[serde(skip)]
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileAction {
    Create,
    Replace,
    /// Adds lines to an existing file.
    Extend,
}

impl<'a> Scaffold<'a> {
    pub fn new(project: &'a Project, replace: ReplacePolicy) -> Result<Self> {
        let scaffold = Self { project, replace, operations: Vec::new(), warnings: Vec::new() };
        if let ReplacePolicy::Named(forced) = &scaffold.replace {
            let managed_paths = scaffold
                .list_prompt_files()
                .map(|(path, _)| path)
                .into_iter()
                .chain([project.root.join(CONFIG_FILE)])
                .collect::<Vec<_>>();
            if let Some(other) =
                forced.iter().find(|path| !managed_paths.contains(&project.root.join(path)))
            {
                let names =
                    text::format_list(managed_paths.iter().map(|path| project.format_path(path)));
                return Err(make_user_error(
                    format!("--force {} is not a file that init writes", other.display()),
                    format!("pass one of: {names}"),
                ));
            }
        }
        Ok(scaffold)
    }

    fn list_prompt_files(&self) -> [(PathBuf, &'static str); 5] {
        let Project { root, settings, .. } = self.project;
        [
            (settings.update_handover.clone(), prompts::UPDATE),
            (settings.ai_context.clone(), prompts::AI_CONTEXT),
            (settings.first_prompt.clone(), prompts::FIRST_RUN),
            (root.join(CURSOR_RULE_PATH), prompts::CURSOR_RULE),
            (root.join(CURSOR_SKILL_PATH), prompts::CURSOR_SKILL),
        ]
    }

    fn is_forced(&self, path: &Path) -> bool {
        match &self.replace {
            ReplacePolicy::Named(forced) => {
                forced.iter().any(|forced| self.project.root.join(forced) == path)
            }
            other => matches!(other, ReplacePolicy::All),
        }
    }

    fn add_file(&mut self, target: PathBuf, text: String, may_replace: impl Fn(&str) -> bool) {
        let action = if target.symlink_metadata().is_err() {
            FileAction::Create
        } else {
            let old = files::read_text(&target, limits::MAX_DATA_FILE_BYTES)
                .ok()
                .flatten()
                .unwrap_or_default();
            if old == text || !may_replace(&old) {
                return;
            }
            FileAction::Replace
        };
        self.operations.push(FileOperation {
            action,
            path: self.project.format_path(&target),
            backup_path: None,
            target,
            text,
        });
    }

    pub fn add_prompts(&mut self, agent: &BackendName) {
        for (path, text) in self.list_prompt_files() {
            let is_cursor_file = path.starts_with(self.project.root.join(".cursor"));
            if is_cursor_file && *agent != BackendName::Cursor && !path.exists() {
                continue;
            }
            // Excludes `ai-context.md`, which contains user data and has no such command.
            let may_be_outdated = matches!(self.replace, ReplacePolicy::Outdated)
                && text.contains(prompts::ADVANCE_COMMAND);
            let is_forced = self.is_forced(&path);
            self.add_file(path, text.into(), |old| {
                is_forced || (may_be_outdated && !old.contains(prompts::ADVANCE_COMMAND))
            });
        }
    }

    pub fn needs_config(&self) -> bool {
        let path = self.project.root.join(CONFIG_FILE);
        path.symlink_metadata().is_err() || self.is_forced(&path)
    }

    pub fn add_config(&mut self, config: &ConfigFile, values: &ConfigValues) -> Result<()> {
        let root = &self.project.root;
        let is_new = self.needs_config();
        let text = if is_new {
            config.generate_text(root, values)?
        } else {
            config.extend_text(root, values)?
        };
        let operation_count = self.operations.len();
        self.add_file(root.join(CONFIG_FILE), text, |_| true);
        if let Some(operation) = self.operations.get_mut(operation_count).filter(|_| !is_new) {
            operation.action = FileAction::Extend;
        }
        Ok(())
    }

    pub fn add_ignore_entries(&mut self) -> Result<()> {
        let target = self.project.root.join(".gitignore");
        let old = files::read_text(&target, limits::MAX_SETTINGS_FILE_BYTES)?;
        let listed: Vec<_> = old
            .iter()
            .flat_map(|old| old.lines())
            .map(|line| line.trim().trim_matches('/'))
            .collect();
        let is_covered = |entry: &str| {
            Path::new(entry)
                .ancestors()
                .any(|path| listed.iter().any(|line| !line.is_empty() && Path::new(line) == path))
        };
        let missing: Vec<_> =
            GITIGNORE_ENTRIES.into_iter().filter(|entry| !is_covered(entry)).collect();
        if !missing.is_empty() {
            let action = if old.is_some() { FileAction::Extend } else { FileAction::Create };
            let old = old.unwrap_or_default();
            let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
            let separator = if old.is_empty() || old.ends_with('\n') { "" } else { newline };
            let text = format!("{old}{separator}{}{newline}", missing.join(newline));
            self.operations.push(FileOperation {
                action,
                path: ".gitignore".into(),
                backup_path: None,
                target,
                text,
            });
        }
        Ok(())
    }

    /// Adds an imported or empty queue if needed.
    pub fn add_queue(&mut self) -> Result<QueueOrigin> {
        let store = self.project.store();
        if store.get_queue_path().exists() && task_master_import::has_tasks(&store.load()?) {
            return Ok(QueueOrigin::Existing);
        }
        let copies = task_master_import::collect_files(self.project).unwrap_or_else(|error| {
            self.warnings.push(format!("the Task Master queue was not imported: {error:#}"));
            Vec::new()
        });
        if copies.is_empty() {
            self.add_file(store.get_queue_path(), "{}\n".into(), |_| false);
            return Ok(QueueOrigin::Empty);
        }
        // No tag has tasks, so the queue, its state and its reports can be replaced.
        copies.into_iter().for_each(|(target, text)| self.add_file(target, text, |_| true));
        Ok(QueueOrigin::TaskMaster)
    }

    /// Returns the planned files, except an extended one that has the user's uncommitted changes.
    pub fn list_own_paths(&self) -> Vec<PathBuf> {
        let root = &self.project.root;
        let is_own = |operation: &&FileOperation| {
            operation.action != FileAction::Extend || !has_uncommitted_edit(root, &operation.target)
        };
        self.operations.iter().filter(is_own).map(|operation| operation.target.clone()).collect()
    }

    pub fn add_file_if_missing(&mut self, target: PathBuf, text: &str) {
        self.add_file(target, text.into(), |_| false);
    }

    pub fn write_files(&mut self) -> Result<()> {
        for operation in &mut self.operations {
            if operation.action == FileAction::Replace {
                operation.backup_path =
                    files::create_backup(&self.project.root, &operation.target)?
                        .map(|backup_path| self.project.format_path(&backup_path));
            }
            files::write_atomic(&operation.target, &[&operation.text])?;
        }
        Ok(())
    }
}

fn has_uncommitted_edit(root: &Path, path: &Path) -> bool {
    let Some(Ok(git)) = Git::is_present(root).then(|| Git::open(root)) else { return false };
    let changes = git.list_uncommitted_paths().unwrap_or_default();
    changes
        .iter()
        .any(|change| !change.is_untracked && root.join(git.format_path(&change.path)) == path)
}
