//! What `undo` and `tasks retry` store about a task, in `.cyclopsctl/runs/tasks/`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::error::HintExt;
use crate::events::CheckpointRange;
use crate::tasks::TaskId;
use crate::{files, limits, secrets, text};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    /// For the task's next cycle.
    pub retry: Option<RetryRequest>,
    /// Oldest first.
    pub undos: Vec<UndoRecord>,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RetryRequest {
    pub failure: Option<String>,
    pub note: Option<String>,
    /// The branch whose work the cycle starts with.
    pub branch: Option<String>,
    /// Whether `undo` reverted the previous attempt.
    pub is_reverted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct UndoRecord {
    /// The tree before and after the undo.
    pub checkpoints: CheckpointRange,
    /// The number of cycles that the task had. None of their changes remain.
    pub cycle_count: usize,
    pub previous_status: String,
    pub is_committed: bool,
}

impl TaskRecord {
    pub fn load(runs_directory: &Path, tag: &str, task: &TaskId) -> Result<Self> {
        let name = &text::hash_sha256(format!("{tag}\0{task}"))[..16];
        let path = runs_directory.join("tasks").join(format!("{name}.json"));
        let text = files::read_text(&path, limits::MAX_PROMPT_FILE_BYTES)?;
        let record = serde_json::from_str(text.as_deref().unwrap_or("{}"))
            .with_context(|| format!("the record of task {task} in {} is corrupt", path.display()))
            .with_hint("delete that file")?;
        Ok(Self { path, ..record })
    }

    pub fn clear_retry(mut self) -> Result<()> {
        self.retry.take().map_or(Ok(()), |_| self.save())
    }

    pub fn save(&self) -> Result<()> {
        files::write_atomic(&self.path, &[&secrets::redact(&serde_json::to_string(self)?)])
    }
}
