//! Checks what a remote worker sends, none of which is trusted.

use super::worker_process::WorkerError;
use crate::config::{CheckPolicy, Project};
use crate::events::Event;
use crate::git::{CommitId, Git};
use crate::tasks::Proposals;
use crate::workspace::CommitRange;
use crate::{limits, text};

type Result = std::result::Result<(), WorkerError>;

pub fn reject_result<T>(message: impl Into<String>) -> std::result::Result<T, WorkerError> {
    Err(WorkerError::InvalidResult(message.into()))
}

/// `bases` are the commits on which the coordinator has told the worker to build.
pub fn validate_ancestry(git: &Git, range: &CommitRange, bases: &[CommitId]) -> Result {
    let CommitRange { base, commit } = range;
    // `is_ancestor` fails for a commit that the worker has not sent.
    if bases.contains(base) && (base == commit || git.is_ancestor(base, commit).unwrap_or(false)) {
        return Ok(());
    }
    reject_result(format!("commit {:.12} does not descend from the task's base", &**commit))
}

pub fn validate_changed_paths(git: &Git, range: &CommitRange, policy: &CheckPolicy) -> Result {
    let diff = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", &range.base, &range.commit];
    let paths = git.command(&diff)?.read_records()?;
    let is_forbidden =
        |path: &String| path.starts_with("../") || policy.protected_paths.is_match(path);
    let paths: Vec<_> =
        paths.iter().map(|path| git.format_path(path)).filter(is_forbidden).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let paths = text::format_list(paths);
    reject_result(format!("it changes files that are protected or outside the project: {paths}"))
}

/// A task is done only through the merge queue, and only the user sets an acceptance command.
pub fn validate_proposals(checkout: &Project, proposals: &Proposals, is_merge: bool) -> Result {
    let Proposals { tag, task, before, after } = proposals;
    let find_error = || -> anyhow::Result<Option<String>> {
        let is_done = after.get_task(tag, task)?.status.is_done();
        if is_merge && !is_done {
            return Ok(Some(format!("it requests a merge, but task {task} is not done")));
        }
        if !is_merge && is_done && !checkout.store().load()?.get_task(tag, task)?.status.is_done() {
            return Ok(Some(format!("it marks task {task} done without a merge")));
        }
        let old_tasks = before.get_tag(tag)?;
        for new in after.get_tag(tag)?.tasks().iter().filter(|new| old_tasks.get(&new.id).is_none())
        {
            if new.status.is_done() || after.parse_record(new)?.get_acceptance().is_some() {
                return Ok(Some(format!(
                    "its new task {} is done or has an acceptance command",
                    new.id
                )));
            }
        }
        Ok(None)
    };
    find_error().unwrap_or_else(|error| Some(format!("{error:#}"))).map_or(Ok(()), reject_result)
}

/// The views convert these numbers to durations.
pub fn validate_event(event: &Event) -> Result {
    let seconds = match event {
        Event::TurnEnded(turn) => turn.seconds,
        Event::CheckEnded(check) => check.seconds,
        _ => 0.0,
    };
    match (0.0..=limits::MAX_DURATION.as_secs_f64()).contains(&seconds) {
        true => Ok(()),
        false => {
            Err(WorkerError::from_protocol_error(format!("it sent a duration of {seconds} s")))
        }
    }
}
