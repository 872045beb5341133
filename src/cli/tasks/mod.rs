//! `cyclopsctl tasks`: argument definitions and subcommand dispatch.

mod edit;
mod graph;
mod import;
mod list;
mod mutate;
mod retry;
mod show;
mod split;
mod validate;
mod values;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};

pub use import::import_found_plan;
pub use values::parse_reason;

use super::config_args::read_agent_scope;
use super::global_args::GlobalArgs;
use crate::config::{self, ConfigSources, Project};
use crate::tasks::{Dependents, Edit, TaskId, TaskStatus};
use crate::ui::Layout;
use crate::workspace::TagContext;

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl tasks list")]
pub struct TasksArgs {
    #[command(subcommand)]
    command: TasksCommand,
    /// The tag to use [default: the active one]
    #[arg(long, global = true, value_name = "NAME")]
    tag: Option<String>,
}

#[derive(Subcommand)]
enum TasksCommand {
    /// List the tasks
    #[command(
        after_help = "Examples:\n  cyclopsctl tasks list pending\n  cyclopsctl tasks list --ready --search login"
    )]
    List {
        #[command(flatten)]
        selection: list::SelectionArgs,
        #[command(flatten)]
        table: TableArgs,
    },
    /// Show one task or subtask in full
    #[command(after_help = "Example:\n  cyclopsctl tasks show 7")]
    Show {
        /// A task id, or a subtask id such as 7.1
        id: TaskId,
    },
    /// Show the next ready task, or the reason that no task is ready
    #[command(after_help = "Example:\n  cyclopsctl tasks next --format json")]
    Next,
    /// Change the status of tasks or subtasks
    #[command(
        after_help = "Examples:\n  cyclopsctl tasks set-status --id 3,4,7.1 --status done\n  cyclopsctl tasks set-status --id 7 --status blocked --reason 'Needs the API contract'"
    )]
    SetStatus {
        /// Comma-separated task or subtask ids
        #[arg(long = "id", value_name = "IDS", required = true, value_delimiter = ',')]
        ids: Vec<TaskId>,
        /// pending, in-progress, done, review, cancelled, blocked or deferred
        #[arg(long)]
        status: TaskStatus,
        /// The reason for the status; required when an agent sets `blocked`
        #[arg(long, value_name = "TEXT", value_parser = parse_reason, allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Reopen a blocked task, and tell its next agent why it was blocked
    #[command(after_help = "Example:\n  cyclopsctl tasks retry 7 --from-branch --note 'Port 5433'")]
    Retry(retry::RetryArgs),
    /// Add a pending task
    #[command(
        after_help = "Example:\n  cyclopsctl tasks add 'Export the cart as CSV' --depends-on 3,4 --complexity 5"
    )]
    Add(edit::AddArgs),
    /// Change a task's text, priority or score
    #[command(
        after_help = "Example:\n  cyclopsctl tasks edit 7 --test-strategy 'Compare with the golden file'"
    )]
    Edit(edit::EditArgs),
    /// Move tasks from the queue to removed.json, in the same directory
    #[command(after_help = "Example:\n  cyclopsctl tasks remove 7 8")]
    Remove {
        /// The task ids
        #[arg(required = true, value_delimiter = ',')]
        ids: Vec<TaskId>,
        /// Also remove other tasks' dependencies on these tasks
        #[arg(long)]
        detach: bool,
    },
    /// Replace a task by its parts, which take over its dependencies and dependents
    #[command(after_help = "Example:\n  cyclopsctl tasks split 7 --into 12,13")]
    Split(split::SplitArgs),
    /// Add dependencies to a task
    #[command(after_help = "Example:\n  cyclopsctl tasks add-dep 7 --on 3,4")]
    AddDep(DependencyArgs),
    /// Remove dependencies from a task
    #[command(after_help = "Example:\n  cyclopsctl tasks remove-dep 7 --on 3")]
    RemoveDep(DependencyArgs),
    /// Add or update the tasks of another tool's plan or a Markdown checklist
    #[command(
        after_help = "Examples:\n  cyclopsctl tasks import specs/001-loans/tasks.md --dry-run\n  cyclopsctl tasks import ../old/tasks.json --from-tag mvp --tag phase-2"
    )]
    Import(import::ImportArgs),
    /// Report dependency cycles, missing tasks and other errors, in every tag or in --tag
    #[command(after_help = "Example:\n  cyclopsctl tasks validate")]
    Validate,
    /// Print the dependencies as a Mermaid flowchart
    #[command(after_help = "Example:\n  cyclopsctl tasks graph pending > plan.mmd")]
    Graph(list::SelectionArgs),
    /// Declare that the current cycle's task was already done, so that no file need change
    #[command(
        after_help = "Example:\n  cyclopsctl tasks no-change --reason 'Task 6 added this endpoint'"
    )]
    NoChange {
        /// The reason, which is shown in the run summary
        #[arg(long, value_name = "TEXT", value_parser = parse_reason, allow_hyphen_values = true)]
        reason: String,
    },
    /// List the tags
    #[command(after_help = "Example:\n  cyclopsctl tasks tags")]
    Tags(TableArgs),
    /// Create an empty tag
    #[command(after_help = "Example:\n  cyclopsctl tasks add-tag phase-2")]
    AddTag {
        /// The new tag
        name: String,
    },
    /// Set the active tag
    #[command(after_help = "Example:\n  cyclopsctl tasks use-tag phase-2")]
    UseTag {
        /// An existing tag
        name: String,
    },
}

#[derive(Args)]
struct DependencyArgs {
    /// The id of the dependent task
    id: TaskId,
    /// Comma-separated ids of its dependencies
    #[arg(long, value_name = "IDS", required = true, value_delimiter = ',')]
    on: Vec<TaskId>,
}

#[derive(Args)]
struct TableArgs {
    /// Print tab-separated text, as for a pipe
    #[arg(long)]
    plain_table: bool,
}

impl TableArgs {
    fn get_layout(&self) -> Layout {
        if self.plain_table { Layout::Plain } else { Layout::for_stdout() }
    }
}

pub fn cmd_tasks(args: TasksArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(global.project_root.as_deref())?;
    let scope = read_agent_scope(&root);
    // The config key `tag` applies only to runs. As in the Python tool, default to the active tag.
    let tag = args.tag.filter(|tag| !tag.is_empty()).or_else(|| scope.tag.clone());
    let open_project = || {
        let mut project = Project::open(Some(&root), &ConfigSources::default())?;
        project.settings.tag = tag.clone();
        anyhow::Ok(project)
    };
    let load_context = || TagContext::load(&open_project()?);
    let mutator = mutate::QueueMutator { root: &root, scope: &scope, tag: tag.as_deref(), global };
    match args.command {
        TasksCommand::List { selection, table } => {
            list::cmd_list(&root, &load_context()?, &selection, table.get_layout(), global)
        }
        TasksCommand::Tags(table) => list::cmd_tags(&root, table.get_layout(), global),
        TasksCommand::Show { id } => show::cmd_show(&root, &load_context()?, &id, global),
        TasksCommand::Next => show::cmd_next(&root, &load_context()?, global),
        TasksCommand::Graph(selection) => graph::cmd_graph(&load_context()?, &selection, global),
        TasksCommand::Validate => validate::cmd_validate(&open_project()?, global),
        TasksCommand::SetStatus { ids, status, reason } => {
            mutator.set_status(&ids, &status, reason)
        }
        TasksCommand::Retry(args) => retry::cmd_retry(&open_project()?, args, global),
        TasksCommand::Add(args) => edit::cmd_add(&mutator, &args),
        TasksCommand::Edit(args) => edit::cmd_edit(&mutator, &open_project()?, &args),
        TasksCommand::Import(args) => import::cmd_import(&mutator, &args),
        TasksCommand::Remove { ids, detach } => {
            mutator.remove_tasks(&ids, if detach { Dependents::Detach } else { Dependents::Reject })
        }
        TasksCommand::AddDep(DependencyArgs { id, on }) => {
            mutator.edit_dependencies(&id, &Edit::AddDependencies { task: id.clone(), on })
        }
        TasksCommand::RemoveDep(DependencyArgs { id, on }) => {
            mutator.edit_dependencies(&id, &Edit::RemoveDependencies { task: id.clone(), on })
        }
        TasksCommand::Split(args) => split::cmd_split(&mutator, &args),
        TasksCommand::NoChange { reason } => mutator.record_no_change(reason),
        TasksCommand::AddTag { name } => mutator.add_tag(&name),
        TasksCommand::UseTag { name } => mutator.use_tag(&name),
    }
}
