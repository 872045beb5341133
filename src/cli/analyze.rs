use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::config_args::ConfigArgs;
use super::global_args::GlobalArgs;
use super::planning::{ensure_caller_is_user, run_with_planner};
use crate::setup::{self, Selection};
use crate::text;
use crate::workspace::TagContext;

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl analyze-complexity --all")]
pub struct AnalyzeArgs {
    /// Score all open tasks, including those that have a score
    #[arg(long)]
    all: bool,
    /// Do nothing if the tag has a report
    #[arg(long)]
    skip_if_exists: bool,
    /// The model for scoring [default: the config's parse_model]
    #[arg(long, value_name = "MODEL")]
    analyze_model: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn cmd_analyze(args: &AnalyzeArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let project = args.config.open_project_and_warn(global, toml::Table::new())?;
    ensure_caller_is_user(&project)?;
    let context = TagContext::load(&project)?;
    let tasks =
        if args.all { Selection::AllOpen } else { Selection::Unscored }.select_tasks(&context)?;
    let print_skipped = |reason: &str| {
        global.print_result(
            &json!({"scored": 0, "report": null}),
            format!("Nothing was scored: {reason}."),
        )
    };
    if args.skip_if_exists && !context.scores.sources.is_empty() {
        return print_skipped("the report exists");
    }
    if tasks.is_empty() {
        return print_skipped("every open task has a score (--all rescores them)");
    }
    let models =
        [&args.analyze_model, &project.settings.analyze_model, &project.settings.parse_model];
    let model = models.into_iter().find_map(Option::as_deref);
    let report =
        run_with_planner(&project, model, args.config.get_env_file_mode(), global, |planner| {
            setup::analyze_complexity(&project, &context, &tasks, planner)
        })?;
    let report = project.format_path(&report);
    global.print_result(
        &json!({"scored": tasks.len(), "report": report}),
        format!("Scored {} in {report}.", text::format_count(tasks.len(), "task")),
    )
}
