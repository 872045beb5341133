//! `tasks add` and `tasks edit`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;

use super::mutate::QueueMutator;
use super::values::{parse_score, parse_title, read_text_argument};
use crate::config::Project;
use crate::handover::Handover;
use crate::tasks::{Edit, Fields, NewTask, Score, TaskId};
use crate::{text, ui};

#[derive(Args)]
pub struct AddArgs {
    /// A one-line title
    #[arg(value_parser = parse_title)]
    title: String,
    #[command(flatten)]
    body: FieldArgs,
    /// Comma-separated ids of its dependencies
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    depends_on: Vec<TaskId>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("field").required(true).multiple(true).args(
    ["title", "description", "details", "details_file", "test_strategy", "priority", "complexity", "acceptance"]
)))]
pub struct EditArgs {
    /// The task id
    id: TaskId,
    /// A one-line title
    #[arg(long, value_name = "TEXT", value_parser = parse_title, allow_hyphen_values = true)]
    title: Option<String>,
    #[command(flatten)]
    body: FieldArgs,
}

#[derive(Args)]
struct FieldArgs {
    /// The purpose of the task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Implementation details
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    details: Option<String>,
    /// Read the details from this file, or from stdin if it is `-`
    #[arg(long, value_name = "PATH", conflicts_with = "details")]
    details_file: Option<PathBuf>,
    /// How to verify the implementation
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    test_strategy: Option<String>,
    /// Orders the ready tasks if `task_order` is `priority`
    #[arg(long, ignore_case = true, value_parser = NewTask::PRIORITIES)]
    priority: Option<String>,
    /// A score from 1 to 10, which selects the model
    #[arg(long, value_name = "SCORE", value_parser = parse_score)]
    complexity: Option<Score>,
    /// A shell command that must exit 0 before the task is done; "" for none
    #[arg(long, value_name = "COMMAND")]
    acceptance: Option<String>,
}

impl FieldArgs {
    /// Consumes stdin for `--details-file -`, so it is called once.
    fn read_fields(&self, title: Option<&String>) -> Result<Fields> {
        let file_text = self.details_file.as_deref().map(read_text_argument).transpose()?;
        Ok(Fields {
            title: title.cloned(),
            description: self.description.clone(),
            details: file_text.or_else(|| self.details.clone()),
            test_strategy: self.test_strategy.clone(),
            priority: self.priority.as_deref().map(str::to_lowercase),
            complexity: self.complexity,
            acceptance: self.acceptance.clone(),
        })
    }
}

pub fn cmd_add(mutator: &QueueMutator, args: &AddArgs) -> Result<ExitCode> {
    let fields = args.body.read_fields(None)?;
    let change = mutator.apply_edit(|guard, queue, tag| {
        let fields = fields.clone();
        Ok(Edit::Add(NewTask {
            id: guard.create_id_allocator(queue, tag)?.allocate_id(),
            title: args.title.clone(),
            description: fields.description.unwrap_or_default(),
            details: fields.details.unwrap_or_default(),
            test_strategy: fields.test_strategy.unwrap_or_default(),
            priority: fields.priority,
            dependencies: BTreeSet::from_iter(args.depends_on.clone()).into_iter().collect(),
            complexity: fields.complexity,
            acceptance: fields.acceptance,
        }))
    })?;
    let json = json!({"added": true, "tag": change.tag, "id": change.list_task_ids()[0]});
    mutator.print_change(&change, &json)
}

pub fn cmd_edit(mutator: &QueueMutator, project: &Project, args: &EditArgs) -> Result<ExitCode> {
    let fields = args.body.read_fields(args.title.as_ref())?;
    let change = mutator.apply_edit(|_, queue, tag| {
        let (task, scores) = (queue.get_task(tag, &args.id)?, project.load_scores(tag)?);
        let mut fields = fields.clone();
        let mut edited = task.clone();
        edited.title = fields.title.clone().unwrap_or(edited.title);
        if fields.complexity.is_none() && scores.get_score(&edited) != scores.get_score(task) {
            // The shared report matches by title, so copy its score before the title changes.
            fields.complexity = scores.get_score(task);
        }
        Ok(Edit::SetFields { task: task.id.clone(), fields })
    })?;
    warn_if_score_overridden(project, &change.tag, args)?;
    warn_if_handover_stale(project, &change.tag, &args.id);
    let json = json!({"updated": true, "tag": change.tag, "id": change.list_task_ids()[0]});
    mutator.print_change(&change, &json)
}

fn warn_if_score_overridden(project: &Project, tag: &str, args: &EditArgs) -> Result<()> {
    let Some(requested) = args.body.complexity else { return Ok(()) };
    let scores = project.load_scores(tag)?;
    let effective = scores.get_score(project.store().load()?.get_task(tag, &args.id)?);
    if let Some(score) = effective.filter(|score| *score != requested) {
        let reports =
            text::format_list(scores.sources.iter().map(|path| project.format_path(path)));
        ui::print_warning(&format!(
            "the complexity report overrides `--complexity`, and scores task {} as {score}; edit or delete its entry in {reports}",
            args.id
        ));
    }
    Ok(())
}

fn warn_if_handover_stale(project: &Project, tag: &str, id: &TaskId) {
    let handover = Handover::read(&project.settings.current_handover).ok().flatten();
    let marker = handover.and_then(|handover| handover.parse_marker().ok());
    if marker.is_some_and(|marker| marker.task == *id && marker.tag.is_none_or(|name| name == tag))
    {
        ui::print_warning(&format!(
            "the handover still has task {id}'s old text; outside a run, `cyclopsctl handover sync` regenerates it"
        ));
    }
}
