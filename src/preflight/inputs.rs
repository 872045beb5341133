//! Validates the settings, prompts and queue that a run needs.

use std::path::Path;

use anyhow::Result;

use crate::config::{Project, Settings};
use crate::error::make_user_error;
use crate::journal::ActiveRun;
use crate::workspace::{self, TagContext};

/// The result of each preflight step that needs no agent. `run` stops at the first error, and
/// `doctor` reports all of them.
pub struct InputResults {
    pub settings: Result<()>,
    pub run_lock: Result<()>,
    pub tag_context: Result<TagContext>,
    pub update_prompt: Result<String>,
    pub ai_context: Result<Option<String>>,
}

impl InputResults {
    pub fn load(project: &Project) -> Self {
        Self {
            settings: validate_settings(&project.settings),
            run_lock: ActiveRun::ensure_none(&project.root),
            tag_context: TagContext::load(project),
            update_prompt: load_update_prompt(project),
            ai_context: workspace::load_ai_context(project),
        }
    }

    /// Returns the tag context and the update prompt.
    pub fn into_inputs(self) -> Result<(TagContext, String)> {
        self.settings.and(self.run_lock)?;
        let inputs = (self.tag_context?, self.update_prompt?);
        self.ai_context.map(|_| inputs)
    }
}

fn validate_settings(settings: &Settings) -> Result<()> {
    let conflict = match settings {
        Settings { keep_going: true, commit: false, .. } => (
            "--keep-going needs --commit",
            "add --commit, so that there is a verified commit to return to",
        ),
        Settings { fresh: true, resume: true, .. } => (
            "--fresh and --resume exclude each other",
            "remove one of them, from the flags or the config",
        ),
        Settings { fresh: true, task_id: Some(_), .. } => (
            "--fresh and --task-id exclude each other, since the first prompt chooses the task",
            "remove one of them, from the flags or the config",
        ),
        _ if settings.idle_timeout.is_zero() => {
            ("--idle-timeout must be greater than 0", "use a duration such as `24h`")
        }
        _ if settings.phase_timeout.is_zero() => {
            ("--phase-timeout must be greater than 0", "use a duration such as `24h`")
        }
        _ => return Ok(()),
    };
    Err(make_user_error(conflict.0, conflict.1))
}

pub fn load_update_prompt(project: &Project) -> Result<String> {
    let path = &project.settings.update_handover;
    let hint = "write it; if it is missing, `cyclopsctl init` or `cyclopsctl doctor --fix` writes the standard one";
    let prompt = workspace::load_required_prompt(project, path, "the update prompt", hint)?;
    match find_other_project_root(&prompt, &project.root) {
        Some((line, other)) => Err(make_user_error(
            format!(
                "{}, line {line}, would send the agent to another project: --project-root {other}",
                project.format_path(path)
            ),
            "run `cyclopsctl init --refresh-workflow`, which replaces the prompt and backs up the old one, or delete --project-root and its path from it",
        )),
        None => Ok(prompt),
    }
}

/// The Python tool wrote the root into its prompt, so a copied project's prompt names the original.
fn find_other_project_root<'a>(prompt: &'a str, root: &Path) -> Option<(usize, &'a str)> {
    let is_end = |c: char| c.is_whitespace() || "\"'`),;".contains(c);
    prompt.lines().zip(1..).find_map(|(line, number)| {
        line.split("--project-root").skip(1).find_map(|rest| {
            let rest = rest.trim_start_matches([' ', '\t', '=', '"', '\'']);
            let is_absolute = rest.starts_with(['/', '\\'])
                || rest.get(1..3).is_some_and(|drive| drive == ":\\" || drive == ":/");
            // A path may contain spaces, so each possible end index is tested.
            let mut ends =
                rest.match_indices(is_end).map(|(end, _)| end).chain([rest.len()]).take(32);
            let is_root = |path: &str| dunce::canonicalize(path).is_ok_and(|path| path == root);
            let names_root =
                ends.any(|end| is_root(&rest[..end]) || is_root(rest[..end].trim_end_matches('.')));
            (is_absolute && !names_root)
                .then(|| (number, rest.split(is_end).next().unwrap_or(rest)))
        })
    })
}
