//! `cyclopsctl note`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::config_args::read_agent_scope;
use super::global_args::GlobalArgs;
use crate::error::make_user_error;
use crate::journal::{ActiveRun, RunState, get_runs_directory};
use crate::tasks::{Store, TaskId};
use crate::workspace::{NoteDelivery, NoteStore, OpenCycle};
use crate::{config, files, text};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cyclopsctl note 'Use the existing date parser' --now\n  cyclopsctl note 'Keep the old endpoint' --task 9"
)]
pub struct NoteArgs {
    /// The instruction, which overrides the task's text
    #[arg(value_parser = parse_note)]
    text: String,
    /// The task whose agent receives the note [default: the running one]
    #[arg(long, value_name = "ID")]
    task: Option<TaskId>,
    /// Interrupt the agent's turn, instead of waiting for its next message
    #[arg(long)]
    now: bool,
    /// The tag to use [default: the active run's, or the active one]
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
}

fn parse_note(input: &str) -> Result<String, &'static str> {
    Some(input.trim().to_owned()).filter(|note| !note.is_empty()).ok_or("a note cannot be empty")
}

pub fn cmd_note(args: &NoteArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(global.project_root.as_deref())?;
    if read_agent_scope(&root).run.is_some() {
        return Err(make_user_error(
            "only the user may send a note",
            "put it in the `--notes` of `cyclopsctl handover advance`",
        ));
    }
    let (store, active) = (Store::new(&root), ActiveRun::find(&root)?);
    let queue = store.load()?;
    let state = active.as_ref().and_then(|active| RunState::load(&root, &active.run).ok());
    let run_tag = state.and_then(|state| Some(state.info()?.tag.clone()));
    let tag = args.tag.clone().or(run_tag).map_or_else(|| store.get_active_tag(&queue), Ok)?;
    let open_tasks = OpenCycle::list_task_ids(&root, &tag)?;
    let id = match (&args.task, &open_tasks[..]) {
        (Some(id), _) | (None, [id]) => id,
        (None, []) => return Err(make_user_error("no task is running", "pass --task ID")),
        (None, ids) => {
            let message = format!("several tasks are running: {}", text::format_list(ids));
            return Err(make_user_error(message, "pass --task ID"));
        }
    };
    let task = queue.get_task(&tag, id)?;
    let (id, has_open_cycle) = (&task.id, open_tasks.contains(&task.id));
    if !task.status.is_open() && !has_open_cycle {
        return Err(make_user_error(
            format!("task {id} is {}, so no agent would receive the note", task.status),
            "add a task with `cyclopsctl tasks add`",
        ));
    }
    files::create_ignored_directory(&root, "runs")?;
    let delivery = if args.now { NoteDelivery::Immediate } else { NoteDelivery::NextMessage };
    NoteStore::new(&get_runs_directory(&root), &tag, id).add_note(&args.text, delivery)?;
    let is_running = has_open_cycle && active.is_some();
    let time = match (is_running, args.now) {
        (true, true) => "now",
        (true, false) => "with its next message",
        (false, _) => "when the task runs",
    };
    global.print_result(
        &json!({"tag": tag, "task": id, "running": is_running, "now": args.now}),
        format!("The agent of task {id} receives the note {time}."),
    )
}
