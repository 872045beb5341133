//! Suggested commands, which repeat the user's flags so that they can be pasted.

use crate::config::CycleLimit;
use crate::events::{CycleReport, StopReason};
use crate::tasks::TaskId;
use crate::text;

#[derive(Clone, Default)]
pub struct CommandHints {
    /// The flags of this `run` that also apply to the next one, each preceded by a space.
    pub run_flags: String,
    /// The subset of `run_flags` that selects the project and the tag.
    pub scope_flags: String,
}

/// The state in which a run stopped or crashed.
pub enum RunEnd<'a> {
    OpenCycle,
    /// The latest task that failed or was blocked.
    UnfinishedTask(&'a TaskId),
    Stopped(StopReason),
}

impl CommandHints {
    /// `tag` is the value of `--tag`, if any.
    pub fn for_tag(tag: Option<&str>) -> Self {
        let flag = tag.map(|tag| format!(" --tag {}", text::quote_shell_arg(tag)));
        let flag = flag.unwrap_or_default();
        Self { run_flags: flag.clone(), scope_flags: flag }
    }

    pub fn format_task_command(&self, command: &str, task: &TaskId) -> String {
        self.format_command(&format!("{command} {}", text::quote_shell_arg(&task.to_string())))
    }

    /// Returns the task that `hint` names, if it is the hint for `RunEnd::UnfinishedTask`.
    pub fn parse_shown_task(hint: &str) -> Option<TaskId> {
        hint.strip_prefix("cyclopsctl tasks show ")?.split(' ').next()?.parse().ok()
    }

    /// `cycle` is the latest cycle of the blocked `task`, if it has one.
    pub fn suggest_retry(&self, task: &TaskId, cycle: Option<&CycleReport>) -> String {
        let has_branch = cycle.is_some_and(|cycle| cycle.branch.is_some());
        let flag = if has_branch { " --from-branch" } else { "" };
        let task = task.to_string();
        self.format_command(&format!("tasks retry {}{flag}", text::quote_shell_arg(&task)))
    }

    pub fn format_run_command(&self, flags: &str) -> String {
        format!("cyclopsctl run {flags}{}", self.run_flags)
    }

    pub fn format_command(&self, command: &str) -> String {
        format!("cyclopsctl {command}{}", self.scope_flags)
    }

    /// `cycle_count` is the number of cycles to suggest for the next run.
    pub fn suggest_after_run(&self, end: RunEnd, cycle_count: u32) -> Option<String> {
        let cycle_count = CycleLimit(cycle_count);
        Some(match end {
            RunEnd::OpenCycle => {
                self.format_run_command(&format!("--resume --cycles {cycle_count}"))
            }
            RunEnd::UnfinishedTask(task) => self.format_task_command("tasks show", task),
            RunEnd::Stopped(StopReason::QueueFinished) => return None,
            RunEnd::Stopped(StopReason::NothingReady) => self.format_command("tasks list pending"),
            // No cycle is open, so the first prompt failed.
            RunEnd::Stopped(StopReason::CycleFailed) => self.format_command("handover sync"),
            RunEnd::Stopped(_) => self.format_run_command(&format!("--cycles {cycle_count}")),
        })
    }
}
