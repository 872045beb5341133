//! What the run views share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::cli::GlobalArgs;
use crate::config;
use crate::journal::history::History;

/// The polling interval of `status --watch` and `logs --follow`.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct RunIdArg {
    /// A run id or a unique prefix of one [default: the latest]
    pub run: Option<String>,
}

/// Does not read the config, so that the views work even if it is invalid.
pub fn load_history(global: &GlobalArgs) -> Result<(PathBuf, History)> {
    let root = config::find_root(global.project_root.as_deref())?;
    History::load(&root).map(|history| (root, history))
}
