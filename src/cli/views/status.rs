use std::io::{self, IsTerminal};
use std::thread;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::args::POLL_INTERVAL;
use crate::cli::config_args::ConfigArgs;
use crate::cli::global_args::{Format, GlobalArgs};
use crate::command_hints::{CommandHints, RunEnd};
use crate::config::{CycleLimit, Project};
use crate::journal::history::{History, RunSnapshot, RunStatus};
use crate::tasks::{self, NextTask, Tag};
use crate::text;
use crate::ui::status::{CycleView, OpenCycleView, QueueView, RunView, StatusView};
use crate::ui::{self, Line, Screen};
use crate::workspace::OpenCycle;

/// Totals require reading the entire journal, so `status` omits them for longer runs.
const MAX_CYCLES_FOR_TOTALS: u32 = 200;

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl status --watch")]
pub struct StatusArgs {
    /// Refresh the status until the run ends
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

/// Formats suggested commands with the user's flags.
#[derive(Default)]
struct HintFormatter {
    commands: CommandHints,
    root_flag: String,
}

impl HintFormatter {
    /// For `logs` and `report`, which have no `--tag` flag.
    fn format_view_command(&self, command: &str) -> String {
        format!("cyclopsctl {command}{}", self.root_flag)
    }
}

pub fn cmd_status(args: &StatusArgs, global: &GlobalArgs) -> Result<()> {
    let project = args.config.open_project_and_warn(global, toml::Table::new())?;
    let root = global.project_root.as_ref().map(|root| root.to_string_lossy());
    let hints = HintFormatter {
        commands: args.config.build_command_hints(global, &project),
        root_flag: root
            .map(|root| format!(" --project-root {}", text::quote_shell_arg(&root)))
            .unwrap_or_default(),
    };
    let print = |status: &StatusView| match global.format {
        Format::Json => ui::print_json(status),
        Format::Plain => print_status(status),
    };
    let redraws = args.watch
        && global.format == Format::Plain
        && !project.settings.plain
        && io::stdout().is_terminal();
    let screen = redraws.then(Screen::open).flatten();
    let mut printed_step = None;
    loop {
        let (status, warning) = collect_status(&project, &hints)?;
        let Some(run) =
            status.run.as_ref().filter(|run| args.watch && run.state == RunStatus::Running)
        else {
            drop(screen);
            warning.iter().for_each(|warning| ui::print_warning(warning));
            return print(&status);
        };
        let step = Some((run.phase_started, run.waiting.as_ref().map(|waiting| waiting.until)));
        match &screen {
            Some(screen) => screen.draw_rows(|_, _| status.render_lines(Timestamp::now())),
            None if step != printed_step => {
                print(&status).and_then(|()| Ok(ui::print_stdout(&Line::default())?))?
            }
            None => {}
        }
        printed_step = step;
        thread::sleep(2 * POLL_INTERVAL);
    }
}

/// Prints the status without the next command.
pub fn print_overview(project: &Project) -> Result<()> {
    print_status(&StatusView {
        next: None,
        ..collect_status(project, &HintFormatter::default())?.0
    })
}

/// Returns the next command that `status` shows.
pub fn suggest_next_command(project: &Project, commands: CommandHints) -> Option<String> {
    collect_status(project, &HintFormatter { commands, root_flag: String::new() }).ok()?.0.next
}

fn print_status(status: &StatusView) -> Result<()> {
    Ok(status.render_lines(Timestamp::now()).iter().try_for_each(ui::print_stdout)?)
}

/// If a run exists, a failure to read the queue is returned as a warning.
fn collect_status(
    project: &Project,
    hints: &HintFormatter,
) -> Result<(StatusView, Option<String>)> {
    let history = History::load(&project.root)?;
    let id =
        history.active.as_ref().map(|active| active.run.as_str()).or(history.find_latest_run());
    let snapshot = id.map(|id| history.load_snapshot(id)).transpose()?;
    let mut status = StatusView {
        run: id
            .zip(snapshot.as_ref())
            .map(|(id, snapshot)| build_run_view(&history, id, snapshot))
            .transpose()?,
        queue: None,
        next: snapshot.as_ref().and_then(|snapshot| suggest_after_run(snapshot, hints)),
    };
    let unfinished = snapshot.as_ref().filter(|snapshot| {
        snapshot.status == RunStatus::Running || snapshot.state.get_latest_open_cycle().is_some()
    });
    let run_tag =
        unfinished.and_then(|snapshot| snapshot.state.info()).map(|info| info.tag.clone());
    let add_queue = |status: &mut StatusView| -> Result<()> {
        let queue = project.store().load()?;
        let name = project
            .settings
            .tag
            .clone()
            .or(run_tag.clone())
            .map_or_else(|| project.resolve_tag_name(&queue), Ok)?;
        let tag = queue.get_tag(&name)?;
        status.queue = Some(QueueView {
            done: tag.count_tasks(tasks::TaskStatus::is_done),
            remaining_count: tag.count_tasks(tasks::TaskStatus::is_open),
            blocked: tag.count_tasks(|status| *status == tasks::TaskStatus::Blocked),
            tag: name,
        });
        if unfinished.is_none() || run_tag.is_some_and(|run_tag| run_tag != tag.name) {
            status.next = Some(suggest_for_queue(project, tag, snapshot.as_ref(), hints)?);
        }
        Ok(())
    };
    match add_queue(&mut status) {
        Ok(()) => Ok((status, None)),
        Err(error) if status.run.is_some() => Ok((status, Some(format!("{error:#}")))),
        Err(error) => Err(error),
    }
}

fn build_run_view(history: &History, id: &str, snapshot: &RunSnapshot) -> Result<RunView> {
    let state = &snapshot.state;
    let (info, cycle) = (state.info(), state.get_latest_cycle());
    let report = cycle.map(|cycle| &cycle.report);
    let has_cycle_ended = cycle.is_some_and(|cycle| cycle.has_ended);
    let is_running = snapshot.status == RunStatus::Running;
    let is_short = report.is_none_or(|report| report.number <= MAX_CYCLES_FOR_TOTALS);
    let totals = is_short.then(|| history.load_record(id)).transpose()?;
    let phase = state.phase.filter(|_| state.stop.is_none() && !has_cycle_ended);
    Ok(RunView {
        id: id.into(),
        state: snapshot.status,
        pid: history.active.as_ref().filter(|_| is_running).map(|active| active.pid),
        tag: info.map(|info| info.tag.clone()),
        started: state.started_at,
        last_activity_at: snapshot.last_activity_at,
        cycles: info.map_or(CycleLimit(0), |info| info.cycle_limit),
        cycle: report.map(|report| CycleView {
            number: report.number,
            task: report.task.clone(),
            title: report.title.clone(),
            model: report.model.clone(),
            outcome: (has_cycle_ended || !is_running).then_some(report.outcome),
            checked: report.checked,
        }),
        open_cycles: Vec::from_iter(state.open_cycles().map(|cycle| OpenCycleView {
            number: cycle.info.number,
            task: cycle.info.task.clone(),
            title: cycle.info.title.clone(),
            model: cycle.info.model.clone(),
            worker: cycle.info.worker,
            remote_worker: cycle.info.remote_worker.clone(),
            phase: cycle.phase.filter(|_| is_running && !cycle.has_ended),
        })),
        waiting_workers: if is_running { state.waiting_workers.clone() } else { Vec::new() },
        phase: phase.map(|(phase, _)| phase),
        phase_started: phase.map(|(_, started)| started),
        waiting: state.retry_wait.clone().filter(|_| is_running),
        usage: totals.as_ref().map(|totals| totals.usage),
        cost_cents: totals.and_then(|totals| totals.cost_cents),
        stop: state.stop.clone(),
    })
}

fn suggest_after_run(snapshot: &RunSnapshot, hints: &HintFormatter) -> Option<String> {
    match snapshot.status {
        RunStatus::Running => Some(hints.format_view_command("logs --follow")),
        RunStatus::Crashed => {
            let info = snapshot.state.info()?;
            let started_count =
                snapshot.state.get_latest_cycle().map_or(0, |cycle| cycle.info.number);
            let remaining_count = info
                .cycle_limit
                .subtract_used(started_count)
                .0
                .saturating_add(snapshot.state.open_cycles().count() as u32)
                .max(1);
            let run_hints =
                CommandHints { run_flags: info.flags.clone(), ..CommandHints::default() };
            run_hints.suggest_after_run(RunEnd::OpenCycle, remaining_count)
        }
        _ => snapshot.state.stop.as_ref()?.next_command.clone(),
    }
}

/// Considers the current queue, which may have changed since `last` or belong to another tag.
fn suggest_for_queue(
    project: &Project,
    tag: &Tag,
    last: Option<&RunSnapshot>,
    hints: &HintFormatter,
) -> Result<String> {
    let last = last.filter(|last| last.state.info().is_some_and(|info| info.tag == tag.name));
    let hint = last.and_then(|last| suggest_after_run(last, hints));
    let is_open = OpenCycle::find(&project.root, &tag.name)?.is_some();
    let has_failed = last.is_some_and(|last| last.status == RunStatus::Failed);
    let commands = &hints.commands;
    let cycles_flag =
        format!("--cycles {}", tag.count_tasks(tasks::TaskStatus::is_schedulable).min(3));
    let blocked_task = tag.tasks().iter().find(|task| task.status == tasks::TaskStatus::Blocked);
    // `hint` is outdated if the blocked task that it shows has been reopened.
    let shown_task = hint.as_deref().and_then(CommandHints::parse_shown_task);
    let is_reopened =
        shown_task.and_then(|id| tag.get(&id)).is_some_and(|task| task.status.is_schedulable());
    let run_info = last.and_then(|last| last.state.info());
    let retry_flags = run_info.filter(|_| is_reopened && !is_open).map(|info| &info.flags);
    Ok(match (tag.select_next_task(), hint) {
        (NextTask::Ready(_), _) if let Some(flags) = retry_flags => {
            format!("cyclopsctl run {cycles_flag}{flags}")
        }
        (_, Some(hint)) if has_failed => hint,
        _ if is_open => commands.format_run_command("--resume"),
        (NextTask::Ready(_), Some(hint)) => hint,
        (NextTask::Ready(_), None) => commands.format_run_command(&cycles_flag),
        (NextTask::Blocked(_), _) if let Some(task) = blocked_task => {
            commands.format_task_command("tasks show", &task.id)
        }
        (NextTask::Blocked(_), _) => commands.format_command("tasks list pending"),
        (NextTask::Finished, _) if last.is_some() => hints.format_view_command("report"),
        (NextTask::Finished, _) => commands.format_command("tasks list"),
    })
}
