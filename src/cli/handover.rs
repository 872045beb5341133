use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::config_args::{ConfigArgs, read_agent_scope};
use super::global_args::{Format, GlobalArgs};
use crate::config::{self, Project};
use crate::error::make_user_error;
use crate::handover::{HandoverWriter, SyncResult};
use crate::preflight::{self, Start};
use crate::run::QueueGuard;
use crate::tasks::{StatusChange, Store, TaskId, TaskStatus};
use crate::ui::{self, Line, TextStyle};
use crate::verify;
use crate::workspace::{OpenCycle, TagContext};
use crate::{files, prompts};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl handover sync")]
pub struct HandoverArgs {
    #[command(subcommand)]
    command: HandoverCommand,
}

#[derive(Subcommand)]
enum HandoverCommand {
    /// Write the handover for the next ready task, with the previous handover's notes; the previous
    /// file is backed up
    #[command(after_help = "Example:\n  cyclopsctl handover sync")]
    Sync {
        #[command(flatten)]
        writing: WriteArgs,
    },
    /// Mark a task done, and write the handover for the next ready one
    #[command(
        after_help = "Example:\n  cyclopsctl handover advance 7 --notes 'Prices are in cents.'"
    )]
    Advance {
        /// The id of the finished task. A blocked, cancelled or deferred task retains its status
        id: TaskId,
        /// Mark it blocked instead, for this reason
        #[arg(long, value_name = "REASON", value_parser = super::tasks::parse_reason, allow_hyphen_values = true)]
        blocked: Option<String>,
        #[command(flatten)]
        writing: WriteArgs,
    },
    /// Verify the handover and the queue, as the loop would
    #[command(after_help = "Example:\n  cyclopsctl handover check")]
    Check {
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Copy the built-in template to .cyclopsctl/handover-template.md, for you to edit
    #[command(after_help = "Example:\n  cyclopsctl handover template")]
    Template,
}

#[derive(Args)]
struct WriteArgs {
    /// Notes for the next agent, which replace the previous notes
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    notes: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn cmd_handover(args: HandoverArgs, global: &GlobalArgs) -> Result<ExitCode> {
    match args.command {
        HandoverCommand::Sync { writing } => {
            cmd_sync(&writing.config, writing.notes.as_deref(), global)
        }
        HandoverCommand::Advance { id, blocked, writing } => {
            cmd_advance(&id, blocked, &writing, global)
        }
        HandoverCommand::Check { config } => cmd_check(&config, global),
        HandoverCommand::Template => cmd_template(global),
    }
}

/// Opens the project and calls `action`. If the caller is a run's agent, the tag, handover path and
/// check are read from the run's journal, because its command line omits the run's flags.
fn with_project<T>(
    config: &ConfigArgs,
    global: &GlobalArgs,
    action: impl FnOnce(&Project, &QueueGuard, TagContext) -> Result<T>,
) -> Result<T> {
    let mut project = config.open_project_and_warn(global, toml::Table::new())?;
    let root = project.root.clone();
    let guard = QueueGuard::open(&root, &read_agent_scope(&root))?;
    if let Some(run) = guard.calling_run() {
        project.settings.tag = Some(config.tag().unwrap_or(&run.tag).to_owned());
        project.settings.current_handover = root.join(&run.handover);
        (project.settings.check, project.settings.checks) = (run.check.clone(), Vec::new());
    }
    action(&project, &guard, TagContext::load(&project)?)
}

pub fn cmd_sync(config: &ConfigArgs, notes: Option<&str>, global: &GlobalArgs) -> Result<ExitCode> {
    with_project(config, global, |project, guard, context| {
        guard.authorize_handover_write(&context.tag_name)?;
        let result = write_next_handover(project, &context, notes)?;
        global.print_result(&result, result.format_summary(&project.root))
    })
}

/// Writes the status before the handover, so that a retry completes an interrupted call.
fn cmd_advance(
    id: &TaskId,
    blocked: Option<String>,
    writing: &WriteArgs,
    global: &GlobalArgs,
) -> Result<ExitCode> {
    with_project(&writing.config, global, |project, guard, mut context| {
        guard.authorize_handover_write(&context.tag_name)?;
        guard.require_own_task(&context.tag_name, id)?;
        // Render first, so that an invalid template fails before the status changes.
        context
            .create_handover_writer(project)?
            .render(context.get_tag()?.select_next_task().task(), "")?;
        guard.set_status(context.queue, |queue| {
            let task = queue.get_task(&context.tag_name, id)?;
            let is_open = task.status.is_schedulable()
                || (task.status == TaskStatus::Review && guard.calling_run().is_none());
            let status = if blocked.is_some() { TaskStatus::Blocked } else { TaskStatus::Done };
            let change = StatusChange {
                tag: context.tag_name.clone(),
                task: task.id.clone(),
                status,
                reason: blocked.clone(),
            };
            Ok((is_open || blocked.is_some()).then_some(change))
        })?;
        context.queue = project.store().load()?;
        if global.format == Format::Plain {
            ui::print_stdout(&Line::new(format!(
                "Task {id} is {}.",
                context.queue.get_task(&context.tag_name, id)?.status
            )))?;
        }
        let result = write_next_handover(project, &context, writing.notes.as_deref())?;
        // An agent must not start the next task, which under `--jobs` may already be running.
        let message = match guard.calling_run() {
            Some(_) => "The handover is written, for another agent.".into(),
            None => result.format_summary(&project.root),
        };
        global.print_result(&result, message)
    })
}

fn write_next_handover(
    project: &Project,
    context: &TagContext,
    notes: Option<&str>,
) -> Result<SyncResult> {
    let task = context.get_tag()?.select_next_task().task();
    context.create_handover_writer(project)?.write(task, notes)
}

/// Runs the update verification without the check if a cycle is open, and otherwise the preflight.
fn cmd_check(config: &ConfigArgs, global: &GlobalArgs) -> Result<ExitCode> {
    with_project(config, global, |project, _, context| {
        let violations = match OpenCycle::find(&project.root, &context.tag_name)? {
            Some(open) => verify::list_update_violations(project, &context, &open)?,
            None => {
                let commands = config.build_command_hints(global, project);
                let message = match preflight::plan_start(project, &context, None, &commands)?.start
                {
                    Start::Sync { reason, .. } => reason,
                    Start::FirstPrompt(_) => "there is no handover".into(),
                    _ => {
                        return global.print_result(
                            &json!({"ok": true, "faults": []}),
                            "The handover matches the queue.",
                        );
                    }
                };
                return Err(make_user_error(
                    message,
                    format!("run `{}`", commands.format_command("handover sync")),
                ));
            }
        };
        if global.format == Format::Plain {
            violations.iter().try_for_each(|violation| {
                ui::print_stdout(
                    &Line::from_styled(TextStyle::Error, violation.to_string())
                        .with_text(format!(". {}", violation.format_fix())),
                )
            })?;
        }
        let summary = if violations.is_empty() {
            "The update is valid."
        } else {
            "The update would fail verification."
        };
        let exit_code = global
            .print_result(&json!({"ok": violations.is_empty(), "faults": violations}), summary)?;
        Ok(if violations.is_empty() { exit_code } else { ExitCode::FAILURE })
    })
}

fn cmd_template(global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(global.project_root.as_deref())?;
    Store::new(&root).load()?;
    let path = HandoverWriter::get_template_path(&root);
    let created = files::create_if_missing(&path, prompts::HANDOVER.source)?;
    let path = files::format_relative_path(&root, &path);
    let message = if created {
        format!("Wrote {path}; every new handover is rendered from it.")
    } else {
        format!("{path} already exists, and was not modified.")
    };
    global.print_result(&json!({"path": path, "created": created}), message)
}
