//! The `blueprint` subcommands.

mod generate;
mod inspect;
mod interview;
mod lookup;
mod provider_args;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::global_args::GlobalArgs;

#[derive(Args)]
#[command(after_help = "Example:
  cyclopsctl blueprint new \"book football fields\" --provider demo --yes --out plan")]
pub struct BlueprintArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Ask questions about an idea, then generate, check and export its design
    New(generate::NewArgs),
    /// Resume a blueprint without rerunning its finished stages
    Resume(generate::ResumeArgs),
    /// Apply a change to a blueprint and show the diff; ids are preserved
    Revise(generate::ReviseArgs),
    /// List the project's blueprints, newest first
    #[command(after_help = "Example:\n  cyclopsctl blueprint list --format json")]
    List,
    /// Show a blueprint's status, or print one of its files
    Show(inspect::ShowArgs),
    /// Export a blueprint's files; modified files are not overwritten
    Export(inspect::ExportArgs),
    /// Show the calls, time and tokens per agent
    Stats(inspect::StatsArgs),
    /// Serve the blueprint workflow as a REST and event API
    Serve(serve::ServeArgs),
}

pub fn cmd_blueprint(args: BlueprintArgs, global: &GlobalArgs) -> Result<ExitCode> {
    match args.command {
        Command::New(args) => generate::cmd_new(&args, global),
        Command::Resume(args) => generate::cmd_resume(&args, global),
        Command::Revise(args) => generate::cmd_revise(&args, global),
        Command::List => inspect::cmd_list(global),
        Command::Show(args) => inspect::cmd_show(&args, global),
        Command::Export(args) => inspect::cmd_export(&args, global),
        Command::Stats(args) => inspect::cmd_stats(&args, global),
        Command::Serve(args) => serve::cmd_serve(args, global),
    }
}
