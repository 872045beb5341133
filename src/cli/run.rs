use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::backend;
use super::config_args::ConfigArgs;
use super::global_args::{Format, GlobalArgs};
use super::run_flags::{self, RunFlags};
use crate::command_hints::CommandHints;
use crate::config;
use crate::error::UserError;
use crate::events::StopReason;
use crate::journal::Summary;
use crate::preflight::Recovery;
use crate::process::Interrupt;
use crate::run::{DryRunPlan, RunRequest, execute_run, has_open_worktree_cycle, plan_dry_run};
use crate::ui::{self, Layout, Line, ProgressReporter, Table, TextStyle};
use crate::workspace::FrozenFiles;

#[derive(Args)]
#[command(
    after_help = "Example:\n  cyclopsctl run --cycles 20 --check 'cargo test' --corrections 1 --commit"
)]
pub struct RunArgs {
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    config: ConfigArgs,
    /// Continue the unverified cycle where it stopped
    #[arg(long, group = "recovery", help_heading = "After a cycle that was never verified")]
    resume: bool,
    /// Reopen its task, and give it to a new agent
    #[arg(long, group = "recovery", help_heading = "After a cycle that was never verified")]
    restart: bool,
    /// Accept the queue as it is, after your own review
    #[arg(long, group = "recovery", help_heading = "After a cycle that was never verified")]
    accept: bool,
    /// Send this note to the resumed or restarted agent
    #[arg(
        long,
        value_name = "TEXT",
        requires = "recovery",
        conflicts_with = "accept",
        help_heading = "After a cycle that was never verified"
    )]
    note: Option<String>,
    /// Replaces the process's arguments when another command calls `cmd_run`.
    #[arg(skip)]
    pub(super) raw_arguments: Option<Vec<String>>,
}

pub fn cmd_run(args: RunArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let mut flags = args.flags.to_settings()?;
    if args.resume || args.restart || args.accept {
        flags.insert("resume".into(), args.resume.into());
    }
    let has_check_flag = flags.contains_key("check");
    if !flags.contains_key("dry_run") {
        let root = (args.config.open_project(global, flags.clone()).map(|project| project.root))
            .or_else(|_| config::find_root(global.project_root.as_deref()))?;
        FrozenFiles::restore_after_crash(&root)?.iter().for_each(|text| ui::print_warning(text));
    }
    let mut project = args.config.open_project_and_warn(global, flags)?;
    // Cycles that are open in worktrees continue there, also without the flag.
    if has_open_worktree_cycle(&project) {
        (project.settings.worktree, project.settings.commit) = (true, true);
    }
    let recoveries = [
        (project.settings.resume, Recovery::Resume),
        (args.restart, Recovery::Restart),
        (args.accept, Recovery::Accept),
    ];
    let raw_arguments = args.raw_arguments.unwrap_or_else(|| {
        std::env::args_os()
            .skip(1)
            .map(|argument| argument.to_string_lossy().into_owned())
            .collect()
    });
    let run_flags = run_flags::extract_repeatable_flags(raw_arguments.into_iter());
    let request = RunRequest {
        project: &project,
        recovery: recoveries
            .into_iter()
            .find_map(|(is_requested, recovery)| is_requested.then_some(recovery)),
        note: args.note,
        has_check_flag,
        forwarded_keys: args.config.load_forwarded_keys(&project, args.flags.forward_keys)?,
        hints: CommandHints { run_flags, ..args.config.build_command_hints(global, &project) },
        interrupt: Interrupt::default(),
    };
    if project.settings.dry_run {
        return print_dry_run_plan(&plan_dry_run(&request)?, global);
    }
    let connect =
        backend::create_connector(&project, args.config.get_env_file_mode(), &request.interrupt);
    let summary = execute_run(
        &request,
        connect,
        Box::new(ProgressReporter::new(global.get_verbosity(), &project.settings)),
    );
    Ok(print_summary(&summary, global))
}

/// Returns the run's exit code, even if stdout is closed.
pub fn print_summary(summary: &Summary, global: &GlobalArgs) -> ExitCode {
    let startup_failure =
        summary.stop.as_ref().filter(|stop| stop.reason == StopReason::CouldNotStart);
    if let Some(stop) = startup_failure {
        ui::print_error(&UserError {
            message: stop.message.clone(),
            hint: stop.next_command.clone(),
        });
    }
    match global.format {
        Format::Json => drop(ui::print_json(summary)),
        Format::Plain if startup_failure.is_none() => drop(ui::summary::print_summary(summary)),
        Format::Plain => {}
    }
    summary.exit_code.into()
}

fn print_dry_run_plan(preview: &DryRunPlan, global: &GlobalArgs) -> Result<ExitCode> {
    if global.format == Format::Json {
        return global.print_result(preview, "");
    }
    let mut table = Table::new(&["Cycle", "Task", "Title", "Score", "Model"]);
    for planned in &preview.cycles {
        let score = planned.score.map_or("-".into(), |score| score.to_string());
        table.add_row(
            TextStyle::Plain,
            &[&planned.cycle, &planned.task, &planned.title, &score, &planned.model],
        );
    }
    table.print(Layout::for_stdout())?;
    preview.notes.iter().for_each(|note| ui::print_stderr(&Line::new(format!("note: {note}"))));
    ui::print_stderr(&Line::from_styled(
        TextStyle::Dim,
        "This was a dry run. `cyclopsctl models` shows whether the account has these models.",
    ));
    Ok(ExitCode::SUCCESS)
}
