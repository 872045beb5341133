//! The command line: one file per command.

mod analyze;
mod backend;
mod blueprint;
mod bootstrap;
mod config_args;
mod demo;
mod demo_scenario;
mod diff;
mod doctor;
mod global_args;
mod handover;
mod init;
mod init_questions;
mod install_bridge;
mod launch;
mod models;
mod note;
mod planning;
mod prune;
mod run;
mod run_flags;
mod stop;
mod tasks;
mod undo;
mod user_input;
mod views;
mod worker;

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::global_args::GlobalArgs;
use crate::error::UserError;
use crate::process::{self, Signal};
use crate::{config, secrets, ui};

/// Runs coding agents through a task queue, and verifies each task.
#[derive(Parser)]
#[command(
    name = "cyclopsctl",
    bin_name = "cyclopsctl",
    version,
    after_help = "`cyclopsctl demo` shows a sample run; it needs no API key or network."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Create a project's missing files, and generate tasks from its PRD
    Init(init::InitArgs),
    /// Show the project status, ask for missing options, and run (the default command)
    Launch(Box<launch::LaunchArgs>),
    /// Process the queue: implement, check, update and verify, one task per cycle
    Run(Box<run::RunArgs>),
    /// Stop the active run after its current cycle
    Stop(stop::StopArgs),
    /// Send an instruction to the agent of a running or later task
    Note(note::NoteArgs),
    #[command(flatten)]
    View(views::ViewCommand),
    /// Show the changes that a task made
    Diff(diff::DiffArgs),
    /// Revert the changes that a task made, and reopen it
    Undo(undo::UndoArgs),
    /// Inspect and edit the queue
    Tasks(tasks::TasksArgs),
    /// Generate a validated design and a PRD from an idea
    Blueprint(blueprint::BlueprintArgs),
    /// Generate tasks from a PRD or a PRD change; also `tasks parse-prd`
    #[command(alias = "parse-prd")]
    Bootstrap(bootstrap::BootstrapArgs),
    /// Score the complexity of unscored tasks with an agent
    AnalyzeComplexity(analyze::AnalyzeArgs),
    /// Write the handover, the prompt for the next task
    Handover(handover::HandoverArgs),
    /// Check the preconditions of a run
    #[command(alias = "check")]
    Doctor(doctor::DoctorArgs),
    /// List the account's models, and the model for each score band
    Models(models::ModelsArgs),
    /// Install Cursor's bridge without starting it; needs no API key
    InstallBridge(install_bridge::InstallBridgeArgs),
    /// Delete the transcripts, check logs and checkpoints of old runs, but not their journals
    Prune(prune::PruneArgs),
    /// Run the loop on a new sample project, with a scripted agent
    Demo(demo::DemoArgs),
    /// Serve a coordinator on stdin and stdout; `run --workers` starts this through a launcher
    #[command(
        after_help = "Example, as `launcher = [\"ssh\", \"HOST\"]` runs it:\n  ssh HOST cyclopsctl worker"
    )]
    Worker,
}

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if let Some(code) = process::run_supervisor_if_requested(&arguments) {
        return code;
    }
    match parse_arguments(arguments.clone())
        .and_then(|matches| redact_arguments(matches, arguments))
    {
        Ok(matches) => dispatch_command(&matches).unwrap_or_else(|error| report_error(&error)),
        Err(usage) => {
            let _ = usage.print();
            // clap exits with 2 on a usage error, but exit code 2 is reserved for a failed cycle.
            if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
        }
    }
}

fn parse_arguments(mut arguments: Vec<OsString>) -> Result<ArgMatches, clap::Error> {
    // `tasks parse-prd` and `tasks analyze-complexity` are aliases of top-level commands.
    if let Some(index) = arguments.windows(2).position(|pair| {
        pair[0] == "tasks" && (pair[1] == "parse-prd" || pair[1] == "analyze-complexity")
    }) {
        arguments.remove(index);
    }
    let mut cli = Cli::command();
    let has_subcommand = arguments
        .iter()
        .skip(1)
        .any(|argument| cli.find_subcommand(argument).is_some() || argument == "help");
    let is_launch_flag = |first: &OsString| {
        first.to_string_lossy().starts_with('-')
            && !["-h", "--help", "-V", "--version"].iter().any(|flag| first == flag)
    };
    if !has_subcommand && arguments.get(1).is_none_or(is_launch_flag) {
        arguments.insert(arguments.len().min(1), "launch".into());
    }
    cli.try_get_matches_from_mut(arguments)
}

/// Registers the project's secrets, and redacts them in the arguments of the commands that store
/// text in the queue or the handover.
fn redact_arguments(
    matches: ArgMatches,
    mut arguments: Vec<OsString>,
) -> Result<ArgMatches, clap::Error> {
    secrets::register_environment();
    if let Ok(root) =
        config::find_root(GlobalArgs::from_arg_matches(&matches)?.project_root.as_deref())
    {
        config::register_project_secrets(&root);
    }
    let mut is_redacted = false;
    if matches!(matches.subcommand_name(), Some("tasks" | "handover" | "undo")) {
        for argument in arguments.iter_mut().skip(1) {
            if let Some(Cow::Owned(redacted)) = argument.to_str().map(secrets::redact) {
                (*argument, is_redacted) = (redacted.into(), true);
            }
        }
    }
    if is_redacted { parse_arguments(arguments) } else { Ok(matches) }
}

/// Parses and runs `arguments` as a subcommand in this process.
fn run_subcommand(arguments: Vec<String>) -> Result<ExitCode> {
    let matches = Cli::command().no_binary_name(true).try_get_matches_from(&arguments)?;
    match Cli::from_arg_matches(&matches)? {
        Cli { command: Command::Run(mut args), global } => {
            args.raw_arguments = Some(arguments);
            run::cmd_run(*args, &global)
        }
        _ => dispatch_command(&matches),
    }
}

fn dispatch_command(matches: &ArgMatches) -> Result<ExitCode> {
    let Cli { command, global } = Cli::from_arg_matches(matches)?;
    ui::init_diagnostics(global.get_verbosity());
    if let Ok(root) = crate::config::find_root(global.project_root.as_deref())
        && let Err(error) = crate::workspace::RecordMirror::restore_project(&root)
    {
        ui::print_warning(&format!("cannot restore the deleted run records: {error:#}"));
    }
    match command {
        Command::Diff(args) => diff::cmd_diff(&args, &global),
        Command::Undo(args) => undo::cmd_undo(args, &global),
        Command::Init(args) => init::cmd_init(&args, &global),
        Command::Launch(args) => {
            let matches = matches.subcommand_matches("launch").unwrap_or(matches);
            launch::cmd_launch(&args, Cli::command(), matches, &global)?
                .map_or(Ok(ExitCode::SUCCESS), run_subcommand)
        }
        Command::Run(args) => run::cmd_run(*args, &global),
        Command::Stop(args) => stop::cmd_stop(&args, &global),
        Command::Note(args) => note::cmd_note(&args, &global),
        Command::View(command) => views::cmd_view(command, Cli::command(), &global),
        Command::Tasks(args) => tasks::cmd_tasks(args, &global),
        Command::Blueprint(args) => blueprint::cmd_blueprint(args, &global),
        Command::Bootstrap(args) => bootstrap::cmd_bootstrap(&args, &global),
        Command::AnalyzeComplexity(args) => analyze::cmd_analyze(&args, &global),
        Command::Handover(args) => handover::cmd_handover(args, &global),
        Command::Doctor(args) => doctor::cmd_doctor(&args, &global),
        Command::Models(args) => models::cmd_models(&args, &global),
        Command::InstallBridge(args) => install_bridge::cmd_install_bridge(&args, &global),
        Command::Prune(args) => prune::cmd_prune(&args, &global),
        Command::Worker => worker::cmd_worker(),
        Command::Demo(args) => demo::cmd_demo(args, &global),
    }
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    ui::print_error(&UserError::from_chain(error));
    error.downcast_ref::<Signal>().map_or(ExitCode::FAILURE, |signal| signal.exit_code().into())
}
