use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::global_args::GlobalArgs;
use crate::config;
use crate::error::make_user_error;
use crate::journal::{ActiveRun, StopMode};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl stop --now")]
pub struct StopArgs {
    /// Cancel the agent's turn immediately, as Ctrl+C would; `run --resume` continues the cycle
    #[arg(long)]
    now: bool,
}

pub fn cmd_stop(args: &StopArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(global.project_root.as_deref())?;
    let active = ActiveRun::find(&root)?.ok_or_else(|| {
        make_user_error(
            format!("no run is active in {}", root.display()),
            "for a run in another project, pass --project-root",
        )
    })?;
    let (mode, description) = if args.now {
        (StopMode::Now, "now")
    } else {
        (StopMode::AfterCycle, "after its current cycle")
    };
    active.request_stop(&root, mode)?;
    let json = json!({"run": active.run, "pid": active.pid, "now": args.now});
    global.print_result(
        &json,
        format!("Run {} (process {}) will stop {description}.", active.run, active.pid),
    )
}
