//! `launch`, the default command: prints the status, asks for missing options, and starts `run`.

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum};

use super::config_args::ConfigArgs;
use super::global_args::{Format, GlobalArgs};
use super::planning::{Planning, PlanningArgs};
use super::run::RunArgs;
use super::run_flags::RunFlags;
use super::user_input::{Answer, UserInput};
use crate::config::{CycleLimit, Project};
use crate::config_value::ConfigValue;
use crate::doctor::{Doctor, Finding, FindingStatus, Subject};
use crate::error::make_user_error;
use crate::preflight;
use crate::process::Interrupt;
use crate::setup::{self, Bootstrap, DetectionSource, Prd, PrdStatus, TestCommand};
use crate::tasks::{Tag, TaskStatus};
use crate::text;
use crate::ui::{self, Line, TextStyle};
use crate::workspace::{OpenCycle, TagContext};

const DEFAULT_CYCLES: usize = 5;

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl launch --cycles 3 --yes")]
pub struct LaunchArgs {
    /// Run this command instead
    #[arg(long, value_enum, value_name = "COMMAND")]
    action: Option<Shortcut>,
    /// First apply the repairs of `doctor --fix`
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    user_input: UserInput,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    planning: PlanningArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shortcut {
    Run,
    Bootstrap,
    Doctor,
    Models,
}

/// Returns the arguments of the subcommand of `cli` to run next, or `None` if the user declined.
pub fn cmd_launch(
    args: &LaunchArgs,
    cli: Command,
    matches: &ArgMatches,
    global: &GlobalArgs,
) -> Result<Option<Vec<String>>> {
    let subcommand = match args.action {
        Some(Shortcut::Bootstrap) => "bootstrap",
        Some(Shortcut::Doctor) => "doctor",
        Some(Shortcut::Models) => "models",
        Some(Shortcut::Run) | None => "run",
    };
    let mut arguments = forward_arguments(cli, subcommand, matches);
    if subcommand != "run" {
        return Ok(Some(arguments));
    }
    let config = ConfigArgs::from_arg_matches(matches)?;
    let mut flags = args.planning.to_settings();
    flags.extend(RunFlags::from_arg_matches(matches)?.to_settings()?);
    let project = config.open_project(global, flags)?;
    if !project.store().get_queue_path().exists() {
        return Err(make_user_error(
            format!("{} is not set up for cyclopsctl", project.root.display()),
            "run `cyclopsctl init` there; `cyclopsctl demo` shows a run first, and --help lists the commands",
        ));
    }
    if args.fix && !project.settings.dry_run {
        setup::repair_project(&project)?
            .iter()
            .for_each(|description| ui::print_stderr(&Line::new(description)));
    }
    if global.format == Format::Plain {
        super::views::print_overview(&project)?;
    }
    let is_given = |flag: &str| matches.value_source(flag) == Some(ValueSource::CommandLine);

    let open = OpenCycle::find(&project.root, &TagContext::load(&project)?.tag_name)?;
    let has_chosen =
        project.settings.resume || ["resume", "restart", "accept"].into_iter().any(is_given);
    let is_recovering = open.is_some() && (has_chosen || args.user_input.is_interactive());
    if let Some(open) = open.as_ref().filter(|_| is_recovering && !has_chosen) {
        arguments.push(ask_recovery_flag(open, args.user_input)?.into());
    }
    if !is_recovering {
        let env_file = config.get_env_file_mode();
        let planning = Planning { project: &project, args: &args.planning, env_file, global };
        check_prd_changes(&planning, args.user_input)?;
        ensure_healthy(&project, &config, global)?;
    }

    let context = TagContext::load(&project)?;
    if !is_recovering && context.get_tag()?.select_next_task().task().is_none() {
        // No task is ready, so `run` only reports whether the queue is finished or blocked.
        arguments.extend((!is_given("cycles")).then(|| "--cycles=1".into()));
        return Ok(Some(arguments));
    }
    if !is_given("cycles") {
        arguments.push(format!(
            "--cycles={}",
            ask_cycle_count(&project, context.get_tag()?, args.user_input)?
        ));
    }
    arguments.extend(ask_safety_flags(&project, open.as_ref(), args.user_input)?);
    if let Some(line) = args.planning.test_cmd.as_ref().filter(|_| !is_given("check")) {
        arguments.push(format!("--check={line}"));
    }
    let formatted: Vec<_> = arguments.iter().map(|argument| format_argument(argument)).collect();
    ui::print_stderr(&Line::from_styled(
        TextStyle::Bold,
        format!("cyclopsctl {}", formatted.join(" ")),
    ));
    Ok(args.user_input.ask_confirmation("Start?", Answer::Yes)?.then_some(arguments))
}

fn ask_recovery_flag(open: &OpenCycle, user_input: UserInput) -> Result<&'static str> {
    let message = format!("The cycle for task {} was never verified.", open.info.task);
    ui::print_stderr(&Line::from_styled(TextStyle::Warning, message));
    let options = [
        ("--resume", "Resume the cycle"),
        ("--restart", "Restart the task with a new agent"),
        ("--accept", "Accept the current queue without verification"),
    ];
    user_input.ask_choice("What should happen?", &options)
}

fn ask_cycle_count(project: &Project, tag: &Tag, user_input: UserInput) -> Result<CycleLimit> {
    // A non-interactive invocation must not start billed turns without an explicit flag.
    if !user_input.is_interactive() && !user_input.yes {
        return Err(make_user_error(
            "cannot ask for the cycle count without a terminal",
            "add --cycles N, or --yes for the defaults",
        ));
    }
    let default_count = match project.settings.cycles {
        Some(cycles) => cycles.to_string(),
        None => tag.count_tasks(TaskStatus::is_open).clamp(1, DEFAULT_CYCLES).to_string(),
    };
    user_input.ask_question("How many tasks?", &default_count, CycleLimit::parse_value)
}

fn check_prd_changes(planning: &Planning, user_input: UserInput) -> Result<()> {
    let explicit_path = planning.args.from_prd.as_deref();
    let prd = Prd::find(planning.project, explicit_path)
        .or_else(|error| if explicit_path.is_some() { Err(error) } else { Ok(None) })?;
    let Some(prd) = prd else { return Ok(()) };
    let plan = Bootstrap::new(planning.project, &prd, None)?;
    let may_start_agent =
        (user_input.is_interactive() || user_input.yes) && !planning.project.settings.dry_run;
    match plan.prd_status {
        PrdStatus::Changed(_) | PrdStatus::ChangedWithoutDiff if may_start_agent => {
            drop(planning.handle_prd_change(&prd, &plan, user_input)?)
        }
        PrdStatus::Changed(_) | PrdStatus::ChangedWithoutDiff => ui::print_warning(&format!(
            "{} has changed; `cyclopsctl bootstrap` adds tasks for the change",
            prd.name
        )),
        PrdStatus::Unrelated | PrdStatus::Unplanned
            if explicit_path.is_some() || plan.list_nonempty_tags().is_empty() =>
        {
            ui::print_warning(&format!(
                "no task was generated from {} yet; `cyclopsctl bootstrap` does that",
                prd.name
            ));
        }
        _ => {}
    }
    Ok(())
}

/// Returns the first failure of the local `doctor` checks. `run` tests the backend and the check.
fn ensure_healthy(project: &Project, config: &ConfigArgs, global: &GlobalArgs) -> Result<()> {
    let mut failure = None;
    let mut report = |finding: Finding| match finding.status {
        FindingStatus::Fail if failure.is_none() => failure = Some(finding),
        FindingStatus::Note if finding.subject != Subject::Config => ui::print_stderr(
            &Line::from_styled(TextStyle::Warning, "note: ").with_text(&finding.detail),
        ),
        _ => {}
    };
    let (commands, interrupt) = (config.build_command_hints(global, project), Interrupt::default());
    Doctor { project, commands: &commands, interrupt: &interrupt, report: &mut report }
        .run_local_checks();
    failure.map_or(Ok(()), |finding| {
        Err(make_user_error(
            finding.detail,
            finding.hint.unwrap_or("run `cyclopsctl doctor`".into()),
        ))
    })
}

/// Asks whether to pass `--check` and `--commit`, if applicable. Returns none if non-interactive.
fn ask_safety_flags(
    project: &Project,
    open: Option<&OpenCycle>,
    user_input: UserInput,
) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    if !user_input.is_interactive() {
        return Ok(flags);
    }
    let detected = TestCommand::detect(&project.root, None).filter(|detected| {
        !project.settings.has_check_setting() && detected.source == DetectionSource::Files
    });
    if let Some(line) = detected.map(|detected| detected.format_line())
        && user_input.ask_confirmation(
            &format!("Must `{line}` pass before a task counts as done?"),
            Answer::Yes,
        )?
    {
        flags.push(format!("--check={line}"));
    }
    let mut committing = project.clone();
    committing.settings.commit = true;
    if !project.settings.commit
        && preflight::ensure_ready_to_commit(
            &committing,
            open.map(|open| (preflight::Recovery::Resume, open)),
        )
        .is_ok()
        && user_input.ask_confirmation("Commit each verified task?", Answer::No)?
    {
        flags.push("--commit".into());
    }
    Ok(flags)
}

/// Returns `command`, followed by each flag in `matches` that it accepts and the user passed.
fn forward_arguments(mut cli: Command, command: &str, matches: &ArgMatches) -> Vec<String> {
    cli.build();
    let accepted =
        cli.find_subcommand(command).into_iter().flat_map(|command| command.get_arguments());
    let is_given = |id: &str| {
        matches.ids().any(|known| known == id)
            && matches.value_source(id) == Some(ValueSource::CommandLine)
    };
    let flags = accepted.filter(|flag| is_given(flag.get_id().as_str())).flat_map(|flag| {
        let name = flag.get_long().unwrap_or_default();
        let values = matches.get_raw(flag.get_id().as_str()).into_iter().flatten();
        values.map(move |value| {
            if flag.get_action().takes_values() {
                format!("--{name}={}", value.display())
            } else {
                format!("--{name}")
            }
        })
    });
    [command.to_owned()].into_iter().chain(flags).collect()
}

fn format_argument(argument: &str) -> String {
    argument
        .split_once('=')
        .map_or(argument.into(), |(flag, value)| format!("{flag} {}", text::quote_shell_arg(value)))
}
