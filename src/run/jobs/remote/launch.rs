//! What every remote worker of a run is told about the project.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::protocol::{RepositorySpec, RunSpec, WorkflowFiles};
use crate::config::{Project, RemoteWorker};
use crate::error::make_user_error;
use crate::events::RunId;
use crate::git::{CommitId, Git};
use crate::{files, limits, text, workspace};

/// The files of git's directory that affect a clone's history or its ignored files.
const GIT_FILES: [&str; 2] = ["shallow", "info/exclude"];

pub struct LaunchPlan<'a> {
    pub checkout: &'a Project,
    pub git: &'a Git,
    pub run_id: &'a RunId,
    pub tag: &'a str,
    /// The commit at which the coordinator ran the checks.
    pub base: CommitId,
    pub is_base_passing: bool,
    /// Empty without `--forward-keys`.
    pub keys: &'a [(String, String)],
    pub log_directory: &'a Path,
}

impl LaunchPlan<'_> {
    pub(super) fn build_repository_spec(
        &self,
        worker: &RemoteWorker,
        slot_index: u32,
    ) -> Result<RepositorySpec> {
        let read = |name| fs::read_to_string(self.git.common_directory.join(name));
        let git_files = GIT_FILES.map(|name| (name.to_owned(), read(name).unwrap_or_default()));
        let root = &self.checkout.root;
        let object_format = self.git.run(&["rev-parse", "--show-object-format"])?;
        // A clone with other shallow commits would lack history that the coordinator does not send.
        let hash =
            text::hash_sha256(format!("{}{object_format}{}", root.display(), git_files[0].1));
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        Ok(RepositorySpec {
            project_id: format!("{name}-{}", &hash[..12]),
            slot_index,
            object_format,
            git_files: git_files.into(),
            heartbeat_timeout: worker.heartbeat_timeout,
        })
    }

    pub(super) fn build_run_spec(&self) -> Result<RunSpec> {
        let Project { root, sources, .. } = self.checkout;
        let read_config = |path| files::read_text(path, limits::MAX_SETTINGS_FILE_BYTES);
        Ok(RunSpec {
            run_id: self.run_id.clone(),
            tag: self.tag.into(),
            prefix: root.strip_prefix(dunce::canonicalize(&self.git.top_level)?)?.into(),
            base: self.base.clone(),
            is_base_passing: self.is_base_passing,
            files: read_workflow_files(self.checkout)?,
            config: sources.config.as_deref().map(read_config).transpose()?.flatten(),
            profile: sources.profile.clone(),
            flags: toml::to_string(&self.build_flags()?)?,
            keys: self.keys.into(),
        })
    }

    /// Returns the run's flags, with every configured path relative to the root.
    fn build_flags(&self) -> Result<toml::Table> {
        let Project { root, settings, sources, .. } =
            &self.checkout.with_root(self.checkout.root.clone());
        let mut flags = sources.flags.clone();
        for (key, path) in [
            ("current_handover", Some(&settings.current_handover)),
            ("update_handover", Some(&settings.update_handover)),
            ("complexity_report", Some(&settings.complexity_report)),
            ("ai_context", Some(&settings.ai_context)),
            ("rules_file", settings.routing.rules_file.as_ref()),
        ] {
            let Some(path) = path else { continue };
            if !path.starts_with(root) {
                return Err(make_user_error(
                    format!("{key} is outside the project: {}", path.display()),
                    "move it into the project, since a remote worker receives no other files",
                ));
            }
            flags.insert(key.into(), format_portable_path(path.strip_prefix(root)?).into());
        }
        Ok(flags)
    }
}

pub(super) fn read_workflow_files(project: &Project) -> Result<WorkflowFiles> {
    let read = |path: &Path| {
        let text = files::read_text(&project.root.join(path), limits::MAX_DATA_FILE_BYTES)?;
        Ok((format_portable_path(path), text))
    };
    workspace::list_workflow_files(project).iter().map(|path| read(path)).collect()
}

fn format_portable_path(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
