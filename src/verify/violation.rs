//! The reasons for which a cycle is not accepted.

use serde::{Deserialize, Serialize, Serializer};

use crate::agent::conversation::TurnError;
use crate::checks::{self, CheckRun};
use crate::git::HeadError;
use crate::tasks::{TaskId, TaskStatus};
use crate::{prompts, text};

const MAX_OUTPUT_LINES: usize = 5;
const MAX_OUTPUT_LINE_CHARS: usize = 200;

/// `Display` gives the cause, for the user and the agent.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error(
        "the queue was edited directly, which is attributed to the agent: {detail} (the earlier queue is {baseline_path})"
    )]
    QueueEdited { detail: String, baseline_path: String },
    #[error("{0}")]
    ContextLost(String),
    #[error("no file changed, apart from git-ignored and managed files")]
    NoChanges,
    #[error("the check failed: {0}")]
    CheckFailed(CheckRun),
    #[error("the checks ran without these new files, which a commit would lack: {0}")]
    UncommittedFiles(String),
    #[error("the checks ran without the edits to these files, which a commit would lack: {0}")]
    UncommittedEdits(String),
    #[error("files under protected_paths changed: {0}")]
    ProtectedPathChanged(String),
    #[error("the commit failed: {0}")]
    CommitFailed(CheckRun),
    /// `restored` lists the discarded files that the rejection restored.
    #[error("the reviewer rejected it: {}", format_comments(comments))]
    ReviewRejected { comments: Vec<String>, restored: Option<String> },
    #[error("{0}")]
    NestedRepository(String),
    #[error("{0}")]
    InvalidHead(HeadError),
    #[error("a secret from the environment or a `.env*` file is in {0}")]
    SecretInFile(String),
    #[error("task {0} is {1}, not done")]
    TaskNotDone(TaskId, TaskStatus),
    #[error("task {0} is blocked without a reason")]
    MissingBlockReason(TaskId),
    #[error("subtask {0} is blocked, so its task cannot be done")]
    BlockedSubtask(TaskId),
    /// Has the task's current text. The correction for it counts toward no limit.
    #[error("the user edited the task after the agent received it")]
    TaskEdited(String),
    #[error("{1}")]
    InvalidHandover(TaskId, String),
    #[error("other tasks were merged first, and conflict with this one in {}", text::format_list(.0))]
    MergeConflict(Vec<String>),
    #[error(
        "the check failed in a clean worktree, on top of the tasks merged since this one started: {0}"
    )]
    MergedCheckFailed(CheckRun),
    #[error("the agent wrote to the user's checkout, outside its worktree: {0}")]
    CheckoutModified(String),
    #[error(transparent)]
    TurnFailed(TurnError),
    /// A violation that another process found.
    #[error("{}", .0.cause)]
    Text(ViolationText),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ViolationText {
    cause: String,
    fix: String,
    output: Option<String>,
}

impl Violation {
    /// Returns the instruction that a correction gives the agent.
    pub fn format_fix(&self) -> String {
        let quote = |task: &TaskId| text::quote_shell_arg(&task.to_string()).into_owned();
        match self {
            Self::Text(text) => text.fix.clone(),
            Self::QueueEdited { .. } => "Revert exactly that in the queue file.".into(),
            Self::MergeConflict(_) => "Your directory now has their changes and yours, with conflict markers where both changed the same lines. Edit those files so that both changes work, and remove the markers. Run no git command to stage or commit.".into(),
            Self::MergedCheckFailed(_) => "Your directory now has their changes and yours. Make both work, without weakening a test. The check must also pass without your git-ignored files.".into(),
            Self::CheckoutModified(_) => "Revert only your own changes there, and make them in your working directory instead.".into(),
            Self::ContextLost(_) => "Add to that file, and remove nothing from it.".into(),
            Self::NoChanges | Self::TurnFailed(_) => "Implement the task now; no user is available to answer questions. If it was done already, run `cyclopsctl tasks no-change --reason \"WHY\"`.".into(),
            Self::ReviewRejected { restored: None, .. } => "Address each of these findings in the files; the reviewer does not see your replies.".into(),
            Self::ReviewRejected { restored: Some(paths), .. } => format!("Address each of these findings in the files. You discarded uncommitted work, which has been restored and must remain: {paths}."),
            Self::CheckFailed(_) => "Fix the cause.".into(),
            Self::CommitFailed(_) => "Fix the cause. Do not commit it yourself.".into(),
            Self::UncommittedFiles(_) => "If the checks need one, make the checks generate it, or move it to a path that git does not ignore. An empty directory needs a file, such as `.gitkeep`. Credential files and very large files are never committed.".into(),
            Self::UncommittedEdits(_) => "If you marked one `assume-unchanged` or `skip-worktree`, remove that flag. Otherwise it holds the user's local settings, so the checks must not depend on your edit.".into(),
            Self::ProtectedPathChanged(_) => "Restore them exactly, and delete any that you added.".into(),
            Self::NestedRepository(_) => "If it is a submodule, commit the work inside it. If you created it, delete its `.git` directory.".into(),
            Self::InvalidHead(error) => error.format_fix(),
            Self::SecretInFile(_) => "Remove the value, and read it from the environment at run time. In a sample file, use a placeholder.".into(),
            Self::TaskNotDone(task, _) => format!("Run `cyclopsctl tasks set-status --id {} --status done`.", quote(task)),
            Self::MissingBlockReason(task) => format!("Give one with `cyclopsctl tasks set-status --id {} --status blocked --reason \"WHY\"`.", quote(task)),
            Self::BlockedSubtask(subtask) => format!("If you can finish it, do so, and run `cyclopsctl tasks set-status --id {} --status done`. Otherwise block the whole task.", quote(subtask)),
            Self::TaskEdited(_) => "Make your work satisfy this text, which replaces the earlier one:".into(),
            Self::InvalidHandover(task, _) => format!("Run `cyclopsctl handover advance {}`, which marks the task and writes the next handover.", quote(task)),
        }
    }

    /// Returns the first errors in the failed command's output, for the views.
    pub fn list_first_output_lines(&self) -> Vec<String> {
        let output = self.get_output().filter(|_| !matches!(self, Self::TaskEdited(_)));
        let lines = checks::select_error_lines(output.unwrap_or_default()).into_iter();
        let lines = lines.take(MAX_OUTPUT_LINES);
        lines.map(|line| text::truncate_line(line, MAX_OUTPUT_LINE_CHARS)).collect()
    }

    pub fn to_text(&self) -> ViolationText {
        let output = self.get_output().map(Into::into);
        ViolationText { cause: self.to_string(), fix: self.format_fix(), output }
    }

    fn get_output(&self) -> Option<&str> {
        match self {
            Self::TaskEdited(text) => Some(text),
            Self::Text(text) => text.output.as_deref(),
            Self::CheckFailed(run) | Self::CommitFailed(run) | Self::MergedCheckFailed(run) => {
                (!run.excerpt.trim().is_empty()).then_some(&run.excerpt)
            }
            _ => None,
        }
    }
}

fn format_comments(comments: &[String]) -> String {
    let sentences: Vec<_> = comments.iter().map(|comment| comment.trim_end_matches('.')).collect();
    if sentences.is_empty() { "no reason was given".into() } else { sentences.join("; ") }
}

/// The format of `handover validate --format json`, and of the correction template's input.
impl Serialize for Violation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let output = self.get_output().map(prompts::wrap_in_code_fence);
        ViolationText { output, ..self.to_text() }.serialize(serializer)
    }
}
