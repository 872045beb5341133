//! Decides where a run begins.

use anyhow::Result;

use crate::command_hints::CommandHints;
use crate::config::{Project, TaskSource};
use crate::error::make_user_error;
use crate::handover::Handover;
use crate::tasks::{self, TaskId};
use crate::text;
use crate::workspace::{OpenCycle, TagContext, is_done_status_revoked, load_required_prompt};

/// The user's choice for an unverified cycle.
#[derive(Clone, Copy, PartialEq)]
pub enum Recovery {
    Resume,
    Restart,
    Accept,
}

pub struct StartPlan {
    pub start: Start,
    /// The unverified cycle that is resumed, restarted or accepted.
    pub open: Option<(Recovery, OpenCycle)>,
}

pub enum Start {
    /// The handover names this ready task.
    Task(TaskId),
    /// The handover must first be written for this task.
    Sync {
        task: TaskId,
        reason: String,
    },
    FirstPrompt(String),
    OpenCycle(TaskId),
    NothingReady,
}

pub fn plan_start(
    project: &Project,
    tag_context: &TagContext,
    recovery: Option<Recovery>,
    hints: &CommandHints,
) -> Result<StartPlan> {
    let (root, tag) = (&project.root, &tag_context.tag_name);
    let in_checkout = OpenCycle::find(root, tag)?;
    let is_in_checkout = in_checkout.is_some();
    let in_worktrees = OpenCycle::list_in_worktrees(root, tag)?;
    let in_worktrees: Vec<_> = in_worktrees.into_iter().map(|(.., open)| open).collect();
    if recovery != Some(Recovery::Accept) {
        ensure_workers_named(&project.settings, in_checkout.as_ref(), &in_worktrees)?;
    }
    let Some(open) = in_checkout.or(in_worktrees.into_iter().next()) else {
        return Ok(StartPlan {
            start: select_start(project, tag_context, None, hints)?,
            open: None,
        });
    };
    let task = open.info.task.clone();
    let Some(recovery) = recovery else {
        let [resume, restart, accept] =
            ["--resume", "--restart", "--accept"].map(|flag| hints.format_run_command(flag));
        return Err(make_user_error(
            format!("the cycle for task {task}, in run {}, was never verified", open.run),
            format!(
                "choose one:\n  {resume}   # continue where it stopped\n  {restart}  # give the task to a new agent\n  {accept}   # accept the queue as it is, after your own review"
            ),
        ));
    };
    if !is_in_checkout {
        return Ok(StartPlan { start: Start::OpenCycle(task), open: None });
    }
    let other = project.settings.task_id.as_ref().filter(|requested| **requested != task);
    if let Some(requested) = other.filter(|_| recovery != Recovery::Accept) {
        return Err(make_user_error(
            format!("--task-id {requested} cannot run first: the open cycle is for task {task}"),
            "omit --task-id, or use --accept",
        ));
    }
    if recovery == Recovery::Restart {
        let mut unauthorized = tasks::diff_queues(&open.baseline.load_queue()?, &tag_context.queue);
        unauthorized.retain(|diff| !diff.is_status_change_of(&tag_context.tag_name, &task));
        if !unauthorized.is_empty() {
            return Err(make_user_error(
                format!(
                    "a restart would fail its verification, because {}",
                    text::format_list(unauthorized)
                ),
                format!(
                    "revert that (the earlier queue is {}), or use --accept",
                    project.format_path(&open.baseline.get_queue_path())
                ),
            ));
        }
    }
    let TagContext { queue, tag_name, .. } = tag_context;
    let start = match recovery {
        // Accepting the cycle sets its task to `done` again.
        Recovery::Accept if is_done_status_revoked(queue, tag_name, &open.info) => {
            let (queue, scores) =
                (queue.simulate_done(tag_name, &task), project.load_scores(tag_name)?);
            let accepted = TagContext { queue, tag_name: tag_name.clone(), scores };
            select_start(project, &accepted, Some(&task), hints)?
        }
        Recovery::Accept => select_start(project, tag_context, None, hints)?,
        Recovery::Resume | Recovery::Restart => Start::OpenCycle(task),
    };
    Ok(StartPlan { start, open: Some((recovery, open)) })
}

/// No agent moves to this machine unless the user has named it.
fn ensure_workers_named(
    settings: &crate::config::Settings,
    in_checkout: Option<&OpenCycle>,
    in_worktrees: &[OpenCycle],
) -> Result<()> {
    if settings.get_local_job_count() == 0 && (settings.fresh || in_checkout.is_some()) {
        let work = if settings.fresh { "the first prompt" } else { "the open cycle" };
        return Err(make_user_error(
            format!("{work} needs an agent in the checkout, and --workers does not name `local`"),
            "add `local` to --workers",
        ));
    }
    let mut remote_cycles = in_worktrees
        .iter()
        .filter_map(|open| Some((&open.info.task, open.info.remote_worker.as_ref()?)));
    match remote_cycles.next() {
        Some((task, label)) if settings.use_workers.is_none() => {
            let name = label.rsplit_once('-').map_or(&**label, |(name, _)| name);
            Err(make_user_error(
                format!("the open cycle for task {task} ran on worker {label}"),
                format!(
                    "continue it with --resume --workers {name}, or with --resume --workers local"
                ),
            ))
        }
        _ => Ok(()),
    }
}

/// `accepted_task` is done only in `tag_context` so far, so `handover sync` would still name it.
fn select_start(
    project: &Project,
    tag_context: &TagContext,
    accepted_task: Option<&TaskId>,
    hints: &CommandHints,
) -> Result<Start> {
    tag_context.ensure_acyclic(project)?;
    let (settings, tag) = (&project.settings, tag_context.get_tag()?);
    let (path, sync) =
        (project.format_path(&settings.current_handover), hints.format_command("handover sync"));
    // Validates the template, which the update turn needs.
    tag_context.create_handover_writer(project)?.render(tag.select_next_task().task(), "")?;
    let next = tag.select_next_task().task().map(|task| &task.id);
    let requested = match &settings.task_id {
        Some(id) => {
            let hint =
                format!("choose a ready task; `{}` names one", hints.format_command("tasks next"));
            Some(
                &tag.get_ready_task(id)
                    .map_err(|reason| {
                        make_user_error(format!("--task-id {id} cannot run: {reason}"), hint)
                    })?
                    .id,
            )
        }
        None => next.filter(|_| settings.task_source == TaskSource::Sequential),
    };
    let sync_to = |task: &TaskId, reason: String| {
        if settings.strict_handover {
            return Err(make_user_error(
                format!("{reason}, and --strict-handover forbids rewriting {path}"),
                "run without --strict-handover, or write the handover first",
            ));
        }
        Ok(Start::Sync { task: task.clone(), reason })
    };

    // A worker gets a handover of its own, for the task that the scheduler selects.
    if settings.get_job_count().is_some() && !settings.fresh {
        return Ok(requested.or(next).cloned().map_or(Start::NothingReady, Start::Task));
    }
    let handover = Handover::read(&settings.current_handover)?;
    let Some(handover) = handover.filter(|_| !settings.fresh) else {
        return match (next, requested) {
            (None, _) => Ok(Start::NothingReady),
            (_, Some(task)) if !settings.fresh => sync_to(task, "there is no handover".into()),
            _ if !settings.fresh && tag.has_done_task() => Err(make_user_error(
                format!("the handover, {path}, does not exist"),
                format!("run `{sync}`"),
            )),
            _ => {
                let (description, hint) = if settings.fresh {
                    ("the first prompt, which --fresh sends", "write it, or omit --fresh".into())
                } else {
                    (
                        "there is no handover yet, and the first prompt",
                        format!("run `{sync}`, which writes the handover and costs nothing"),
                    )
                };
                load_required_prompt(project, &settings.first_prompt, description, &hint)
                    .map(Start::FirstPrompt)
            }
        };
    };

    let marker = handover.require_marker(&settings.current_handover)?;
    let handover_tag =
        marker.tag.map_or_else(|| project.store().get_active_tag(&tag_context.queue), Ok)?;
    let is_other_tag = handover_tag != tag.name;
    match (requested.or(next), requested) {
        (None, _) if is_other_tag || marker.task == TaskId::NONE => Ok(Start::NothingReady),
        (Some(task), _) if is_other_tag => {
            sync_to(task, format!("the handover is for tag {handover_tag}, not {}", tag.name))
        }
        (Some(task), _) if marker.task == TaskId::NONE => {
            sync_to(task, format!("the handover names no task, but task {task} is ready"))
        }
        (next, _) if accepted_task == Some(&marker.task) => next
            .map_or(Ok(Start::NothingReady), |task| {
                sync_to(task, format!("the handover is for the accepted task {}", marker.task))
            }),
        (_, Some(task)) if *task != marker.task => {
            sync_to(task, format!("the handover is for task {}, not {task}", marker.task))
        }
        _ => match tag.get_ready_task(&marker.task) {
            Ok(task) => Ok(Start::Task(task.id.clone())),
            Err(reason) => Err(make_user_error(
                format!("{path} names a task that is not ready: {reason}"),
                format!("run `{sync}`"),
            )),
        },
    }
}
