//! `bootstrap`, also `tasks parse-prd`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::config_args::ConfigArgs;
use super::global_args::GlobalArgs;
use super::planning::{Planning, PlanningArgs, ensure_caller_is_user};
use super::user_input::UserInput;
use crate::error::make_user_error;
use crate::setup::{AddedTasks, Bootstrap, Prd, PrdStatus, Scoring};
use crate::tasks::Schedule;
use crate::{files, limits, text};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl bootstrap --from-prd phase-2.md --tag phase-2")]
pub struct BootstrapArgs {
    /// Add tasks to a tag whose tasks were not generated from this PRD
    #[arg(long)]
    append: bool,
    /// Record that the PRD change requires no new task, without starting an agent
    #[arg(long, conflicts_with_all = ["append", "from_reply"])]
    no_new_tasks: bool,
    /// Read the tasks from a saved reply instead of starting an agent
    #[arg(long, value_name = "FILE")]
    from_reply: Option<PathBuf>,
    /// Only write the handover, as `handover sync` does
    #[arg(long)]
    sync_handover_only: bool,
    #[command(flatten)]
    user_input: UserInput,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn cmd_bootstrap(args: &BootstrapArgs, global: &GlobalArgs) -> Result<ExitCode> {
    if args.sync_handover_only {
        return super::handover::cmd_sync(&args.config, None, global);
    }
    let project = args.config.open_project_and_warn(global, args.planning.to_settings())?;
    ensure_caller_is_user(&project)?;
    let prd = Prd::find(&project, args.planning.from_prd.as_deref())?.ok_or_else(|| {
        make_user_error(
            format!("no prd.md found in {}", project.root.display()),
            "create prd.md, or pass another file with --from-prd",
        )
    })?;
    let planning = Planning {
        project: &project,
        args: &args.planning,
        env_file: args.config.get_env_file_mode(),
        global,
    };
    let plan = Bootstrap::new(&project, &prd, None)?;
    let (tag, nonempty_tags) = (&plan.tag, text::format_list(plan.list_nonempty_tags()));
    let added = match (&plan.prd_status, &args.from_reply) {
        (PrdStatus::Unchanged, _) => None,
        (PrdStatus::Unrelated, _) if !args.append && !args.no_new_tasks => {
            return Err(make_user_error(
                format!(
                    "tag {tag} has tasks that were not generated from {}; existing tasks are never replaced",
                    prd.name
                ),
                "pass --append to add the missing tasks, or --tag NEW-NAME to create a new tag",
            ));
        }
        (PrdStatus::Unplanned, _) if args.no_new_tasks => {
            return Err(make_user_error(
                format!("tag {tag} has no tasks yet"),
                "omit --no-new-tasks",
            ));
        }
        (PrdStatus::Unplanned, _)
            if !nonempty_tags.is_empty() && project.settings.tag.is_none() =>
        {
            return Err(make_user_error(
                format!("the active tag {tag} has no tasks; tags with tasks: {nonempty_tags}"),
                format!(
                    "switch with `cyclopsctl tasks use-tag NAME`, or pass --tag {} to generate all tasks again",
                    text::quote_shell_arg(tag)
                ),
            ));
        }
        _ if args.no_new_tasks => Some(plan.save_tasks(Vec::new(), Scoring::Keep)?),
        (_, Some(path)) => {
            let reply = files::read_text(path, limits::MAX_PROMPT_FILE_BYTES)?;
            let reply = reply.ok_or_else(|| {
                make_user_error(
                    format!("--from-reply {} does not exist", path.display()),
                    "check the path",
                )
            })?;
            Some(planning.save_tasks(&plan, plan.parse_saved_reply(&reply)?)?)
        }
        (PrdStatus::Unplanned | PrdStatus::Unrelated, None) => Some(planning.add_tasks(&plan)?),
        (PrdStatus::Changed(_) | PrdStatus::ChangedWithoutDiff, None) => {
            planning.handle_prd_change(&prd, &plan, args.user_input)?
        }
    };
    let message = match &added {
        Some(added) => {
            format!("Added {} to tag {}.", text::format_count(added.tasks.len(), "task"), added.tag)
        }
        None if matches!(plan.prd_status, PrdStatus::Unchanged) => format!(
            "{} has not changed since tag {tag} was planned, so nothing was added.",
            prd.name
        ),
        None => "Nothing was changed.".into(),
    };
    let next = if project.settings.update_handover.exists() {
        "cyclopsctl run --cycles 3"
    } else {
        "cyclopsctl init"
    };
    let added =
        added.unwrap_or_else(|| AddedTasks { tag: tag.clone(), tasks: Vec::new(), warning: None });
    let (queue, scores) = (project.store().load()?, project.load_scores(&added.tag)?);
    let speedup = queue.find_tag(&added.tag).filter(|_| added.tasks.len() > 1).map(|tag| {
        let schedule = Schedule::new(tag, |task| scores.get_score(task));
        let estimate =
            schedule.estimate_run(project.settings.get_job_count().unwrap_or(4), usize::MAX);
        format!("\n{}.", text::capitalize_first(&estimate.to_string()))
    });
    global.print_result(&added, format!("{message}{}\nNext: {next}", speedup.unwrap_or_default()))
}
