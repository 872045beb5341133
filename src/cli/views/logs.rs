use std::thread;

use anyhow::Result;
use clap::Args;

use super::args::{POLL_INTERVAL, RunIdArg, load_history};
use crate::cli::global_args::{Format, GlobalArgs};
use crate::error::make_user_error;
use crate::journal::ActiveRun;
use crate::journal::history::{History, TimelineEntry};
use crate::tasks::TaskId;
use crate::ui::{self, Line, TextStyle, log::TimelinePrinter};

#[derive(Args)]
#[command(after_help = "Examples:\n  cyclopsctl logs --follow\n  cyclopsctl logs --cycle 2")]
pub struct LogsArgs {
    #[command(flatten)]
    run_id: RunIdArg,
    /// Only this cycle; 0 selects the events before the first cycle
    #[arg(long, value_name = "N")]
    cycle: Option<u32>,
    /// Start at the current cycle, and print new entries until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Only the cycles of this task, in all runs
    #[arg(long, value_name = "ID", conflicts_with_all = ["run", "cycle", "follow"])]
    task: Option<TaskId>,
    /// The tag of --task [default: that of its latest cycle]
    #[arg(long, value_name = "NAME", requires = "task")]
    tag: Option<String>,
}

pub fn cmd_logs(args: &LogsArgs, global: &GlobalArgs) -> Result<()> {
    let (root, history) = load_history(global)?;
    if let Some(task) = &args.task {
        return print_task_logs(&history, args.tag.as_deref(), task, global.format);
    }
    let run = history.find_run(args.run_id.run.as_deref())?;
    let state = history.load_snapshot(run)?.state;
    let cycle_count = state.info().map_or(0, |info| info.cycle_limit.0);
    let current = state.get_latest_cycle().map_or(0, |cycle| cycle.info.number);
    let mut is_following = args.follow && history.is_active(run);
    let cycles = match args.cycle {
        Some(cycle) if cycle > if is_following { cycle_count } else { current } => {
            return Err(make_user_error(
                format!("run {run} has no cycle {cycle}"),
                format!(
                    "use a --cycle from 0 to {current}; `cyclopsctl report --all` lists every run's cycles"
                ),
            ));
        }
        Some(cycle) => cycle..=cycle,
        None if args.follow => {
            state.open_cycles().next().map_or(current, |oldest| oldest.info.number)..=u32::MAX
        }
        None => 0..=u32::MAX,
    };

    let (mut printer, mut entries) = (TimelinePrinter::with_cycle_count(cycle_count), Vec::new());
    let mut print_entry = |entry: TimelineEntry| match global.format {
        Format::Plain => Ok(printer.print_entry(entry)?),
        Format::Json if args.follow => ui::print_json(&entry),
        Format::Json => {
            entries.push(entry);
            Ok(())
        }
    };
    let mut timeline = history.open_timeline(run, cycles);
    timeline.read_new_entries(&mut print_entry)?;
    while is_following && !timeline.has_stopped && !timeline.is_past_requested_cycles() {
        thread::sleep(POLL_INTERVAL);
        // Checked before reading, so that the run's last lines are not missed.
        is_following = ActiveRun::find(&root)?.is_some_and(|active| active.run.as_str() == run);
        timeline.read_new_entries(&mut print_entry)?;
    }
    if args.follow && !timeline.has_stopped && !timeline.is_past_requested_cycles() {
        ui::print_warning("the run crashed; `cyclopsctl status` shows the next command");
    }
    timeline.into_warnings().iter().for_each(|warning| ui::print_warning(warning));
    if global.format == Format::Json && !args.follow { ui::print_json(&entries) } else { Ok(()) }
}

fn print_task_logs(
    history: &History,
    tag: Option<&str>,
    task: &TaskId,
    format: Format,
) -> Result<()> {
    let runs = history.list_task_runs(tag, task);
    if runs.is_empty() {
        return Err(make_user_error(
            format!("task {task} has no recorded cycle"),
            "`cyclopsctl report --all` lists the recorded cycles",
        ));
    }
    let mut entries = Vec::new();
    for run in runs {
        let state = history.load_snapshot(&run.run)?.state;
        let mut printer =
            TimelinePrinter::with_cycle_count(state.info().map_or(0, |info| info.cycle_limit.0));
        if format == Format::Plain {
            ui::print_stdout(&Line::from_styled(TextStyle::Bold, format!("Run {}", run.run)))?;
        }
        for number in run.cycles.iter().map(|cycle| cycle.report.number) {
            let mut timeline = history.open_timeline(&run.run, number..=number);
            timeline.read_new_entries(&mut |entry: TimelineEntry| -> Result<()> {
                match format {
                    Format::Plain => printer.print_entry(entry)?,
                    Format::Json => entries.push(entry),
                }
                Ok(())
            })?;
            timeline.into_warnings().iter().for_each(|warning| ui::print_warning(warning));
        }
    }
    if format == Format::Json { ui::print_json(&entries) } else { Ok(()) }
}
