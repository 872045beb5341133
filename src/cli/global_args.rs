//! Flags that every command accepts.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, Args, ValueEnum};
use serde::Serialize;

use crate::ui::{self, Line, Verbosity};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct GlobalArgs {
    /// The project directory [default: the nearest ancestor that contains .cyclopsctl/]
    #[arg(long, global = true, value_name = "DIR")]
    pub project_root: Option<PathBuf>,
    /// The output format; with json, stdout contains only JSON
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = Format::Plain)]
    pub format: Format,
    /// Show diagnostics; RUST_LOG is also supported
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Show no progress, only warnings and results
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Plain,
    Json,
}

impl GlobalArgs {
    pub fn get_verbosity(&self) -> Verbosity {
        match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, 0) => Verbosity::Normal,
            (_, 1) => Verbosity::Verbose,
            _ => Verbosity::Trace,
        }
    }

    /// Prints `json` or `message`, depending on `--format`.
    pub fn print_result(
        &self,
        json: &impl Serialize,
        message: impl std::fmt::Display,
    ) -> Result<ExitCode> {
        match self.format {
            Format::Json => ui::print_json(json)?,
            Format::Plain => ui::print_stdout(&Line::new(message))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
