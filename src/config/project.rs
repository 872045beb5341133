//! The project root, and its settings with absolute paths.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::de::Error;
use serde_json::Deserializer;

use super::layers::{self, ConfigSources};
use super::paths::{expand_home, find_root, resolve_path};
use super::settings::{DEFAULT_REPORT, Settings};
use crate::error::{HintExt, make_user_error};
use crate::files::{self, STATE_DIR};
use crate::limits;
use crate::tasks::{Queue, Scores, Store};

#[derive(Clone)]
pub struct Project {
    pub root: PathBuf,
    pub settings: Settings,
    pub warnings: Vec<String>,
    pub config_files: Vec<PathBuf>,
    /// A remote worker loads its settings from the same sources.
    pub sources: ConfigSources,
}

impl Project {
    pub fn open(root_flag: Option<&Path>, sources: &ConfigSources) -> Result<Self> {
        let project = Self::load_from_root(find_root(root_flag)?, sources)?;
        // Scheduled runs of the Python tool pass only `--config FILE`, which sets `project_root`.
        let is_outside_project = root_flag.is_none()
            && sources.config.is_some()
            && !project.root.join(STATE_DIR).is_dir();
        match &project.settings.project_root {
            Some(configured_root) if is_outside_project => {
                Self::load_from_root(find_root(Some(configured_root))?, sources)
            }
            _ => Ok(project),
        }
    }

    fn load_from_root(root: PathBuf, sources: &ConfigSources) -> Result<Self> {
        let layers::LoadedConfig { mut settings, mut warnings, files } =
            layers::load_config(&root, sources)?;
        if let Some(configured_root) = settings.project_root.as_deref().map(expand_home)
            && configured_root.is_absolute()
            && dunce::canonicalize(&configured_root).ok().as_ref() != Some(&root)
        {
            let (configured_root, root) = (configured_root.display(), root.display());
            warnings.push(format!(
                "project_root = {configured_root} is ignored: the project root is {root}"
            ));
        }

        settings.commit |= settings.get_job_count().is_some();
        let is_disabled = |path: &mut PathBuf| matches!(path.to_str(), Some("" | "."));
        settings.cycle_log.take_if(is_disabled);
        settings.export_transcript_dir.take_if(is_disabled);
        settings.tag.take_if(|tag| tag.trim().is_empty());
        settings.fallback_agent.take_if(|agent| agent.to_string().is_empty());
        let required = [
            &mut settings.current_handover,
            &mut settings.update_handover,
            &mut settings.first_prompt,
            &mut settings.complexity_report,
            &mut settings.ai_context,
        ];
        let optional = [
            &mut settings.cycle_log,
            &mut settings.export_transcript_dir,
            &mut settings.routing.rules_file,
        ];
        for path in required.into_iter().chain(optional.into_iter().flatten()) {
            *path = resolve_path(&root, path);
        }

        settings.list_remote_workers()?;
        let mut project =
            Self { root, settings, warnings, config_files: files, sources: sources.clone() };
        project.read_rules_file()?;
        for agent in project.settings.list_routed_agents() {
            project.settings.resolve_acp_agent(agent)?;
        }
        Ok(project)
    }

    fn read_rules_file(&mut self) -> Result<()> {
        let Some(path) = self.settings.routing.rules_file.clone() else { return Ok(()) };
        let hint = "fix that file, or remove rules_file from the config";
        let text = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES)?;
        let text = text.ok_or_else(|| {
            make_user_error(format!("rules_file {} does not exist", path.display()), hint)
        })?;
        let warn_unknown_key = |key: serde_ignored::Path| {
            self.warnings.push(format!("{}: unknown key `{key}` is ignored", path.display()))
        };
        // Parse as a `Value` first: a struct also accepts an array, and ignores trailing text.
        let from_file = serde_json::from_str::<serde_json::Value>(&text)
            .and_then(|json| match json.is_object() {
                true => {
                    serde_ignored::deserialize(&mut Deserializer::from_str(&text), warn_unknown_key)
                }
                false => Err(Error::custom("expected an object, such as {\"rules\": [...]}")),
            })
            .map_err(|error| anyhow!("{} is not a valid rules file: {error}", path.display()))
            .with_hint(hint)?;
        self.settings.routing =
            std::mem::take(&mut self.settings.routing).merge_defaults(from_file);
        self.config_files.push(path);
        Ok(())
    }

    /// Returns the same project in another copy of its files, such as a worktree.
    pub fn with_root(&self, root: PathBuf) -> Self {
        let mut project = Self { root, ..self.clone() };
        let settings = &mut project.settings;
        let relocate = |path: &mut PathBuf, default: &Path| {
            *path = project.root.join(path.strip_prefix(&self.root).unwrap_or(default));
        };
        // Each copy needs its own handover, even if that is configured outside the root.
        relocate(&mut settings.current_handover, &Path::new(STATE_DIR).join("handover.md"));
        let others = [
            &mut settings.update_handover,
            &mut settings.complexity_report,
            &mut settings.ai_context,
        ];
        let optional = [&mut settings.cycle_log, &mut settings.export_transcript_dir];
        for path in others
            .into_iter()
            .chain(optional.into_iter().flatten())
            .chain(&mut project.config_files)
        {
            relocate(path, &path.clone());
        }
        project
    }

    pub fn with_tag(&self, tag: &str) -> Self {
        let mut project = self.clone();
        project.settings.tag = Some(tag.into());
        project
    }

    pub fn store(&self) -> Store {
        Store::new(&self.root).with_order(self.settings.task_order)
    }

    /// Returns `settings.tag`, or the active tag if it is unset.
    pub fn resolve_tag_name(&self, queue: &Queue) -> Result<String> {
        self.settings.tag.clone().map_or_else(|| self.store().get_active_tag(queue), Ok)
    }

    pub fn load_scores(&self, tag: &str) -> Result<Scores> {
        let report = &self.settings.complexity_report;
        let scores = Scores::load(report, tag)?;
        if scores.sources.is_empty() && *report != self.root.join(DEFAULT_REPORT) {
            let message = format!("the complexity report {} does not exist", report.display());
            return Err(make_user_error(
                message,
                "fix complexity_report, or omit it to use the scores stored in the tasks",
            ));
        }
        Ok(scores)
    }

    /// Returns the workflow's files and directories, which are excluded from a task's changes.
    pub fn list_managed_paths(&self) -> Vec<PathBuf> {
        let settings = &self.settings;
        let required = [
            &settings.current_handover,
            &settings.update_handover,
            &settings.ai_context,
            &settings.complexity_report,
        ];
        let listed = required
            .into_iter()
            .chain(&self.config_files)
            .chain(&settings.cycle_log)
            .chain(&settings.export_transcript_dir);
        listed.cloned().chain([self.root.join(STATE_DIR)]).collect()
    }

    pub fn resolve_path(&self, path: &Path) -> PathBuf {
        resolve_path(&self.root, path)
    }

    pub fn format_path(&self, path: &Path) -> String {
        files::format_relative_path(&self.root, path)
    }
}
