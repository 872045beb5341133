use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::global_args::{Format, GlobalArgs};
use super::init_questions::InitQuestions;
use super::planning::{Planning, PlanningArgs, ensure_caller_is_user};
use super::user_input::{Answer, UserInput};
use crate::blueprint::render::parse_open_issues;
use crate::config::{self, BackendName, CONFIG_FILE, Check, ConfigSources, EnvFile, Project};
use crate::error::{UserError, make_user_error};
use crate::preflight::SetupFiles;
use crate::setup::{
    self, Bootstrap, ConfigFile, ConfigValues, FileAction, FileOperation, OVERNIGHT_PROFILE, Prd,
    PrdStatus, QueueOrigin, ReplacePolicy, Scaffold,
};
use crate::tasks::Plan;
use crate::ui::{self, Line, TextStyle};
use crate::{preflight, prompts, text};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl init --yes")]
pub struct InitArgs {
    /// List the files that would be written, without writing or running anything
    #[arg(long)]
    dry_run: bool,
    /// Back up and replace prompts and Cursor rules that predate `handover advance`
    #[arg(long, group = "replace")]
    refresh_workflow: bool,
    /// Back up this file and replace it with the default
    #[arg(long, value_name = "FILE", group = "replace")]
    force: Vec<PathBuf>,
    /// Back up and replace the config, the prompts and the Cursor rules
    #[arg(long, group = "replace")]
    force_all: bool,
    /// Write no prompts and no Cursor rules
    #[arg(long, conflicts_with = "replace")]
    skip_templates: bool,
    /// Do not generate tasks from the PRD
    #[arg(long, conflicts_with = "from_prd")]
    attach: bool,
    /// Use the config's [profile.NAME], as `run` does; a missing built-in profile is added
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// The backend for task generation, also written to the config [default: cursor]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Do not read API keys from the project's .env
    #[arg(long)]
    no_env: bool,
    #[command(flatten)]
    user_input: UserInput,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn cmd_init(args: &InitArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let root = config::find_root(Some(global.project_root.as_deref().unwrap_or(Path::new("."))))?;
    let config_file = ConfigFile::read(&root)?;
    let profile =
        args.profile.as_deref().map(|name| config_file.resolve_profile(name)).transpose()?;
    // Skip root discovery, so that a nested project gets its own files.
    let open = |agent: Option<&String>| {
        let mut flags = args.planning.to_settings();
        flags.extend(agent.map(|agent| ("agent".into(), agent.as_str().into())));
        let has_profile =
            |name: &String| ConfigFile::read(&root).is_ok_and(|file| file.has_profile(name));
        let profile = args.profile.clone().filter(has_profile);
        Project::open(Some(&root), &ConfigSources { flags, profile, config: None })
    };
    let project = open(args.agent.as_ref())?;
    project.warnings.iter().for_each(|warning| ui::print_warning(warning));
    ensure_caller_is_user(&project)?;
    let env_file = if args.no_env { EnvFile::Skip } else { EnvFile::Read };
    let user_input = UserInput { yes: args.user_input.yes || args.dry_run };
    let questions = InitQuestions { project: &project, user_input, is_dry_run: args.dry_run };

    let mut scaffold = Scaffold::new(&project, args.get_replace_policy())?;
    let queue_origin = scaffold.add_queue()?;
    let may_import = queue_origin == QueueOrigin::Empty && args.planning.from_prd.is_none();
    let plan = if may_import { questions.choose_plan()? } else { None };
    let has_tasks = queue_origin != QueueOrigin::Empty || plan.is_some();
    let prd = match Prd::find(&project, args.planning.from_prd.as_deref()) {
        // An unreadable default PRD is ignored if no tasks will be generated from it.
        Err(_) if (has_tasks || args.attach) && args.planning.from_prd.is_none() => None,
        result => result?,
    };
    for issue in prd.iter().flat_map(|prd| parse_open_issues(&prd.text)) {
        ui::print_warning(&format!(
            "the PRD has an open issue: {}",
            text::truncate_line(&issue, 400)
        ));
    }
    let is_new_config = scaffold.needs_config();
    let values = ConfigValues {
        agent: match &project.settings.agent {
            BackendName::Cursor if args.agent.is_none() && !config_file.has_key("agent") => {
                questions.choose_agent(env_file)?
            }
            BackendName::Cursor => args.agent.clone(),
            agent => Some(agent.to_string()),
        },
        checks: args.choose_checks(&questions, &config_file, prd.as_ref(), is_new_config)?,
        profile: profile.flatten().or(args.profile.clone().filter(|_| is_new_config)),
        overnight_jobs: (is_new_config
            || (queue_origin != QueueOrigin::Existing
                && !config_file.has_profile(OVERNIGHT_PROFILE)))
        .then(|| questions.ask_overnight_jobs())
        .transpose()?,
        is_new_queue: queue_origin != QueueOrigin::Existing,
    };
    if !is_new_config && args.agent.is_some() && config_file.has_key("agent") {
        warn_key_unchanged("agent");
    }
    scaffold.add_config(&config_file, &values)?;
    scaffold.add_ignore_entries()?;
    if !args.skip_templates {
        scaffold.add_prompts(&open(values.agent.as_ref())?.settings.agent);
    }
    let conflicts = setup::find_conflicting_rules(&project.root);
    scaffold.warnings.iter().chain(&conflicts).for_each(|warning| ui::print_warning(warning));
    let prd_to_parse = prd.as_ref().filter(|_| !has_tasks && !args.attach);
    if args.dry_run {
        return print_dry_run(&scaffold.operations, &values, plan.as_ref(), prd_to_parse, global);
    }
    let mut setup_paths = scaffold.list_own_paths();
    setup_paths.extend(
        prd.iter()
            .map(|prd| &prd.name)
            .chain(plan.iter().map(|plan| &plan.path))
            .map(|name| root.join(name))
            .filter(|path| path.is_file()),
    );
    scaffold.write_files()?;
    scaffold.operations.iter().for_each(|operation| {
        ui::print_stderr(&format_operation(operation, ["created", "replaced", "added to"]))
    });

    SetupFiles::load(&root).record_paths(&setup_paths)?;
    if let Some(plan) = &plan {
        super::tasks::import_found_plan(&root, plan, global)?;
    }

    let project = open(values.agent.as_ref())?;
    let mut added = None;
    if let Some(prd) = prd_to_parse
        && args.user_input.ask_confirmation(
            &format!("Generate tasks from {} now? It takes one agent turn.", prd.name),
            Answer::Yes,
        )?
    {
        let planning = Planning { project: &project, args: &args.planning, env_file, global };
        added = Some(
            planning.add_tasks(&Bootstrap::new(&project, prd, None)?).map_err(append_rerun_hint)?,
        );
    }
    let next = if has_tasks {
        refresh_existing_project(&project, prd.as_ref())?
    } else if added.is_some() {
        "cyclopsctl run --cycles 3"
    } else if prd.is_some() {
        "cyclopsctl bootstrap"
    } else {
        "describe the product in prd.md and run `cyclopsctl bootstrap`, or queue tasks with `cyclopsctl tasks add` or `cyclopsctl tasks import`"
    };
    let outcome = match &added {
        Some(added) => {
            format!(
                "The project is set up, with {}.",
                text::format_count(added.tasks.len(), "task")
            )
        }
        None if scaffold.operations.is_empty() && plan.is_none() => {
            "The project was set up already.".into()
        }
        None => "The project is set up.".into(),
    };
    global.print_result(
        &json!({"files": scaffold.operations, "added": added, "next": next}),
        format!("{outcome}\nNext: {next}"),
    )
}

fn append_rerun_hint(error: anyhow::Error) -> anyhow::Error {
    match UserError::from_chain(&error) {
        UserError { message, hint: Some(hint) } => {
            make_user_error(message, format!("{hint}; then rerun `cyclopsctl init` to continue"))
        }
        _ => error,
    }
}

/// Refreshes the handover and PRD snapshot of a project with tasks. Returns the next-step hint.
fn refresh_existing_project(project: &Project, prd: Option<&Prd>) -> Result<&'static str> {
    setup::refresh_handover(project)?
        .iter()
        .for_each(|description| ui::print_stderr(&Line::new(description)));
    if preflight::load_update_prompt(project)
        .is_ok_and(|prompt| prompts::selects_lowest_id(&prompt))
    {
        ui::print_warning(
            "the update prompt can select a task that is not ready; `cyclopsctl init --refresh-workflow` backs it up and replaces it",
        );
    }
    if let Some(prd) = prd {
        let plan = Bootstrap::new(project, prd, None)?;
        match plan.prd_status {
            PrdStatus::Unchanged if !prd.has_snapshot(&plan.tag) => prd.save_snapshot(&plan.tag)?,
            PrdStatus::Changed(_) | PrdStatus::ChangedWithoutDiff => {
                return Ok(
                    "the PRD has changed, and `cyclopsctl bootstrap` adds tasks for the change",
                );
            }
            _ => {}
        }
    }
    Ok("cyclopsctl run --cycles 3")
}

impl InitArgs {
    fn get_replace_policy(&self) -> ReplacePolicy {
        match self {
            Self { force_all: true, .. } => ReplacePolicy::All,
            Self { refresh_workflow: true, .. } => ReplacePolicy::Outdated,
            _ => ReplacePolicy::Named(self.force.clone()),
        }
    }

    /// Returns `None` if the config's checks stay as they are, or if none is found.
    fn choose_checks(
        &self,
        questions: &InitQuestions,
        config_file: &ConfigFile,
        prd: Option<&Prd>,
        is_new_config: bool,
    ) -> Result<Option<Vec<Check>>> {
        let has_checks = config_file.has_key("check") || config_file.has_key("checks");
        match (&self.planning.test_cmd, has_checks && !is_new_config) {
            (Some(_), true) => warn_key_unchanged("check"),
            (None, true) => {}
            (Some(line), false) => return Ok(Some(vec![Check::from_command(line)])),
            (None, false) => {
                let stack = self.planning.tech_stack.as_deref().or(prd.map(|prd| &*prd.text));
                let previous = || has_checks.then(|| questions.project.settings.list_checks());
                return Ok(questions.choose_checks(stack)?.or_else(previous));
            }
        }
        Ok(None)
    }
}

fn warn_key_unchanged(key: &str) {
    ui::print_warning(&format!(
        "`{key}` in {CONFIG_FILE} was not changed; edit it, or regenerate the file with `--force {CONFIG_FILE}`"
    ));
}

fn format_operation(operation: &FileOperation, [create, replace, extend]: [&str; 3]) -> Line {
    let verb = match operation.action {
        FileAction::Create => create,
        FileAction::Replace => replace,
        FileAction::Extend => extend,
    };
    let backup = operation
        .backup_path
        .as_ref()
        .map(|backup| format!("; backup: {backup}"))
        .unwrap_or_default();
    Line::from_styled(TextStyle::Success, verb).with_text(format!(" {}{backup}", operation.path))
}

fn print_dry_run(
    operations: &[FileOperation],
    values: &ConfigValues,
    plan: Option<&Plan>,
    prd_to_parse: Option<&Prd>,
    global: &GlobalArgs,
) -> Result<ExitCode> {
    if global.format == Format::Plain {
        operations.iter().try_for_each(|operation| {
            ui::print_stdout(&format_operation(
                operation,
                ["would create", "would replace", "would add to"],
            ))
        })?;
    }
    let planning = prd_to_parse
        .map(|prd| format!("An agent would then generate tasks from {}. ", prd.name))
        .unwrap_or_default();
    let commands: Vec<_> = values.checks.iter().flatten().map(|check| &check.command).collect();
    let checks: String =
        commands.iter().map(|command| format!("would set the check `{command}`\n")).collect();
    let plan_path = plan.map(|plan| &plan.path);
    let import = plan_path.map(|path| format!("would import {path}\n")).unwrap_or_default();
    global.print_result(
        &json!({"files": operations, "prd": prd_to_parse.map(|prd| &prd.name), "checks": commands, "plan": plan_path}),
        format!("{checks}{import}{planning}This was a dry run, and nothing was written."),
    )
}
