//! Selects the bridge executable: `CURSOR_SDK_BRIDGE_BIN`, or the pinned version.

use std::env;
use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::install::{self, InstallProgress, OVERRIDE_VARIABLE, WheelSource};
use crate::process;

pub enum BridgeExecutable {
    /// Read from the process environment only: the bridge receives the API key, so no project file
    /// may select it.
    Override(PathBuf),
    Installed(PathBuf),
}

impl BridgeExecutable {
    /// Installs the pinned bridge on first use.
    pub fn find_or_install(progress: &mut dyn FnMut(InstallProgress)) -> Result<Self> {
        match Self::from_environment()? {
            Some(program) => Ok(program),
            None => install::install_bridge(WheelSource::Index, progress).map(Self::Installed),
        }
    }

    pub fn from_environment() -> Result<Option<Self>> {
        let value = env::var_os(OVERRIDE_VARIABLE).filter(|program| !program.is_empty());
        let Some(program) = value.map(PathBuf::from) else { return Ok(None) };
        // The bridge's working directory is the project root, so make a relative path absolute.
        let is_on_path = program.components().count() == 1;
        Ok(Some(Self::Override(if is_on_path { program } else { path::absolute(program)? })))
    }

    pub(super) fn build_command(&self) -> Result<Command> {
        match self {
            Self::Override(program) => process::build_command(program),
            // Run Node directly: the wheel's launcher script does not forward signals.
            Self::Installed(directory) => {
                let [node, script] = install::get_entry_points(directory);
                let mut command = process::build_command(node)?;
                command.arg(script);
                Ok(command)
            }
        }
    }

    /// Returns the hint for a startup or protocol error of this executable.
    pub fn format_hint(&self) -> String {
        match self {
            Self::Override(_) => {
                format!("check {OVERRIDE_VARIABLE}, or unset it to use the pinned bridge")
            }
            Self::Installed(directory) => format!(
                "delete {} to reinstall the bridge; on Linux it requires glibc 2.28",
                directory.display()
            ),
        }
    }
}
