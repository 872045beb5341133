use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::global_args::GlobalArgs;
use crate::agent::cursor::{BRIDGE_VERSION, BridgeExecutable, WheelSource, install_bridge};
use crate::ui::{self, InstallBar};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cyclopsctl install-bridge\n  cyclopsctl install-bridge --wheel cursor_sdk-1.1.0-py3-none-macosx_11_0_arm64.whl"
)]
pub struct InstallBridgeArgs {
    /// Install from this local cursor_sdk wheel instead of downloading it
    #[arg(long, value_name = "FILE")]
    wheel: Option<PathBuf>,
}

pub fn cmd_install_bridge(args: &InstallBridgeArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let source = args.wheel.as_deref().map_or(WheelSource::Index, WheelSource::File);
    let mut bar = InstallBar::default();
    let directory = install_bridge(source, &mut |progress| bar.update_progress(progress))?;
    if let Some(BridgeExecutable::Override(program)) = BridgeExecutable::from_environment()? {
        ui::print_warning(&format!(
            "while CURSOR_SDK_BRIDGE_BIN is set, runs use {}",
            program.display()
        ));
    }
    global.print_result(
        &json!({"version": BRIDGE_VERSION, "folder": directory.to_string_lossy()}),
        format!("Cursor's bridge {BRIDGE_VERSION} is installed in {}", directory.display()),
    )
}
