//! The read-only commands: run views, completions and the manual.

mod args;
mod logs;
mod manual;
mod report;
mod requirements;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

pub use status::{print_overview, suggest_next_command};

use super::global_args::GlobalArgs;

#[derive(Subcommand)]
pub enum ViewCommand {
    /// Show the state of the active or latest run, and the next command
    Status(status::StatusArgs),
    /// Show a run's results and cost, and statistics for each model
    Report(report::ReportArgs),
    /// Show a run's prompts, agent output, tool calls and check output
    Logs(logs::LogsArgs),
    /// Print a completion script for your shell
    #[command(display_order = 100)]
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    #[command(display_order = 100)]
    Man(manual::ManArgs),
}

pub fn cmd_view(command: ViewCommand, cli: clap::Command, global: &GlobalArgs) -> Result<ExitCode> {
    match command {
        ViewCommand::Status(args) => status::cmd_status(&args, global),
        ViewCommand::Report(args) => report::cmd_report(&args, global),
        ViewCommand::Logs(args) => logs::cmd_logs(&args, global),
        ViewCommand::Completions(args) => manual::cmd_completions(&args, cli, global),
        ViewCommand::Man(args) => manual::cmd_man(&args, cli, global),
    }
    .map(|()| ExitCode::SUCCESS)
}
