//! `tasks split`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::mutate::QueueMutator;
use crate::run::TaskSplit;
use crate::tasks::{Store, TaskId};
use crate::text;

#[derive(Args)]
pub struct SplitArgs {
    /// The task to replace
    id: TaskId,
    /// Comma-separated ids of the existing tasks that replace it
    #[arg(long, value_name = "IDS", required = true, value_delimiter = ',')]
    into: Vec<TaskId>,
}

pub fn cmd_split(mutator: &QueueMutator, SplitArgs { id, into }: &SplitArgs) -> Result<ExitCode> {
    let tag = mutator.resolve_tag(&Store::new(mutator.root).load()?)?;
    TaskSplit { root: mutator.root, tag: &tag, task: id, parts: into }.apply(mutator.scope)?;
    mutator.global.print_result(
        &json!({"tag": tag, "id": id, "parts": into}),
        format!("Task {id} is cancelled, and replaced by {}.", text::format_list(into)),
    )
}
