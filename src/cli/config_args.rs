//! Resolves a command's project, settings, tag and caller.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::global_args::GlobalArgs;
use crate::agent::{RUN_VARIABLE, TAG_VARIABLE};
use crate::command_hints::CommandHints;
use crate::config::{ConfigSources, EnvFile, Project, ROOT_VARIABLE};
use crate::run::AgentScope;
use crate::{text, ui};

#[derive(Args, Serialize)]
pub struct ConfigArgs {
    /// A config file that overrides the project's cyclopsctl.toml
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// Apply a [profile.NAME] of the config
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    profile: Option<String>,
    /// The tag to use [default: the config's tag, else the active tag]
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
    /// cursor, claude, codex, copilot, cursor-cli, gemini, opencode, qwen, or an [agents.NAME] of
    /// the config [default: cursor]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The handover [default: current-handover-prompt.md]
    #[arg(long, value_name = "FILE")]
    current_handover: Option<PathBuf>,
    /// The complexity report [default: .cyclopsctl/reports/complexity-report.json]
    #[arg(long, value_name = "FILE")]
    complexity_report: Option<PathBuf>,
    /// Print plain lines, even on a terminal
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    plain: bool,
    /// Do not read API keys from the project's .env
    #[arg(long)]
    #[serde(skip)]
    no_env: bool,
}

impl ConfigArgs {
    /// Opens the project. These arguments override its config, and `flags` override both.
    pub fn open_project(&self, global: &GlobalArgs, flags: toml::Table) -> Result<Project> {
        let flags = toml::Table::try_from(self)?.into_iter().chain(flags).collect();
        let sources =
            ConfigSources { config: self.config.clone(), profile: self.profile.clone(), flags };
        Project::open(global.project_root.as_deref(), &sources)
    }

    pub fn open_project_and_warn(
        &self,
        global: &GlobalArgs,
        flags: toml::Table,
    ) -> Result<Project> {
        let project = self.open_project(global, flags)?;
        project.warnings.iter().for_each(|warning| ui::print_warning(warning));
        Ok(project)
    }

    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn get_env_file_mode(&self) -> EnvFile {
        if self.no_env { EnvFile::Skip } else { EnvFile::Read }
    }

    /// Returns no key unless `is_requested`.
    pub fn load_forwarded_keys(
        &self,
        project: &Project,
        is_requested: bool,
    ) -> Result<Vec<(String, String)>> {
        match is_requested {
            true => crate::config::load_forwarded_keys(project, self.get_env_file_mode()),
            false => Ok(Vec::new()),
        }
    }

    pub fn build_command_hints(&self, global: &GlobalArgs, project: &Project) -> CommandHints {
        let path =
            |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let flags =
            [("project-root", path(&global.project_root)), ("tag", project.settings.tag.clone())];
        let format_flag = |(flag, value): (&str, Option<String>)| {
            Some(format!(" --{flag} {}", text::quote_shell_arg(&value?)))
        };
        let scope_flags: String = flags.into_iter().filter_map(format_flag).collect();
        CommandHints { run_flags: scope_flags.clone(), scope_flags }
    }
}

/// Selects one task.
#[derive(Args)]
pub struct TaskArgs {
    /// The task's id
    pub id: crate::tasks::TaskId,
    /// The tag to use [default: the config's tag, else the active tag]
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
}

impl TaskArgs {
    pub fn open_project(&self, global: &GlobalArgs) -> Result<Project> {
        let mut project = Project::open(global.project_root.as_deref(), &ConfigSources::default())?;
        project.settings.tag = self.tag.clone().or(project.settings.tag);
        Ok(project)
    }
}

/// Reads the run's variables only if `root` is the run's root, so that a project's tests can call
/// `cyclopsctl` on other projects.
pub fn read_agent_scope(root: &Path) -> AgentScope {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let is_run_root = env::var_os(ROOT_VARIABLE).is_some_and(|root_variable| {
        dunce::canonicalize(root_variable).is_ok_and(|root_variable| root_variable == root)
    });
    let variable = |name| variable(name).filter(|_| is_run_root);
    let scope = AgentScope { run: variable(RUN_VARIABLE), tag: variable(TAG_VARIABLE) };
    if scope.run.is_some() { scope } else { AgentScope::from_ancestry(root).unwrap_or(scope) }
}
