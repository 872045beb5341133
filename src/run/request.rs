//! The arguments of a run.

use anyhow::Result;

use crate::command_hints::CommandHints;
use crate::config::Project;
use crate::error::make_user_error;
use crate::preflight::Recovery;
use crate::process::Interrupt;

pub struct RunRequest<'a> {
    pub project: &'a Project,
    pub recovery: Option<Recovery>,
    /// The user's `--note` for the agent of a reopened cycle.
    pub note: Option<String>,
    /// Whether `--check` was given, which overrides the recorded checks of a reopened cycle.
    pub has_check_flag: bool,
    /// The names and values of `--forward-keys`.
    pub forwarded_keys: Vec<(String, String)>,
    pub hints: CommandHints,
    pub interrupt: Interrupt,
}

impl RunRequest<'_> {
    pub(super) fn resolve_cycle_count(&self) -> Result<u32> {
        match (self.project.settings.cycles, self.recovery) {
            (Some(cycles), _) => Ok(cycles.0),
            (None, Some(Recovery::Accept)) => Ok(0),
            (None, Some(_)) => Ok(1),
            (None, None) => Err(make_user_error(
                "the number of cycles is not set",
                "add --cycles N, or `cycles = N` to the config",
            )),
        }
    }
}
