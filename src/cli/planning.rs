//! Task generation, shared by `init`, `bootstrap` and `launch`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::backend;
use super::config_args::read_agent_scope;
use super::global_args::{Format, GlobalArgs};
use super::user_input::UserInput;
use crate::config::{EnvFile, Project};
use crate::error::make_user_error;
use crate::process::Interrupt;
use crate::setup::{self, AddedTasks, Bootstrap, Planner, Prd, PrdStatus, Scoring};
use crate::tasks::NewTask;
use crate::text;
use crate::ui::{self, Layout, Line, ProgressReporter, Table, TextStyle};
use crate::workspace::TagContext;

/// Flags for task generation.
#[derive(Args)]
#[command(next_help_heading = "Task generation")]
pub struct PlanningArgs {
    /// The product description [default: the last parsed PRD, else prd.md]
    #[arg(long, visible_alias = "prd", value_name = "FILE")]
    pub from_prd: Option<PathBuf>,
    /// The maximum number of tasks to request; extra tasks are still saved [default: 20]
    #[arg(long, value_name = "N")]
    max_tasks: Option<String>,
    /// The model for task generation [default: a Sonnet, else the model for unscored tasks]
    #[arg(long, alias = "bootstrap-model", value_name = "MODEL")]
    parse_model: Option<String>,
    /// The language and frameworks, if the PRD does not specify them
    #[arg(long, value_name = "TEXT")]
    pub tech_stack: Option<String>,
    /// The project's test command
    #[arg(long, value_name = "COMMAND")]
    pub test_cmd: Option<String>,
    /// Store no scores, so that new tasks use the model for unscored tasks
    #[arg(long)]
    skip_analyze: bool,
}

impl PlanningArgs {
    pub fn to_settings(&self) -> toml::Table {
        let flags = [
            ("max_tasks", &self.max_tasks),
            ("parse_model", &self.parse_model),
            ("check", &self.test_cmd),
        ];
        flags
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value.clone()?.into())))
            .collect()
    }
}

pub struct Planning<'a> {
    pub project: &'a Project,
    pub args: &'a PlanningArgs,
    pub env_file: EnvFile,
    pub global: &'a GlobalArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum PrdChangeAction {
    AddTasks,
    NewTag,
    NoNewTasks,
    Defer,
}

impl Planning<'_> {
    pub fn add_tasks(&self, plan: &Bootstrap) -> Result<AddedTasks> {
        let model = self.project.settings.parse_model.as_deref();
        run_with_planner(self.project, model, self.env_file, self.global, |planner| {
            plan.request_tasks(planner, self.args.tech_stack.as_deref())
        })
        .and_then(|tasks| self.save_tasks(plan, tasks))
    }

    /// Saves and prints `tasks`. A new tag is activated only after its tasks are saved.
    pub fn save_tasks(&self, plan: &Bootstrap, tasks: Vec<NewTask>) -> Result<AddedTasks> {
        let added = plan.save_tasks(
            tasks,
            if self.args.skip_analyze { Scoring::Drop } else { Scoring::Keep },
        )?;
        let (store, mut project) = (self.project.store(), self.project.clone());
        if plan.is_new_tag() {
            store.switch_tag(&added.tag)?;
        }
        project.settings.tag = Some(added.tag.clone());
        let context = TagContext::load(&project)?;
        if self.global.format == Format::Plain && !added.tasks.is_empty() {
            let mut table = Table::new(&["ID", "Title", "Complexity", "Dependencies"]);
            for task in
                added.tasks.iter().filter_map(|id| context.queue.get_task(&added.tag, id).ok())
            {
                table.add_row(
                    TextStyle::Plain,
                    &[
                        &task.id,
                        &task.title,
                        &text::format_list(context.scores.get_score(task)),
                        &text::format_list(&task.dependencies),
                    ],
                );
            }
            table.print(Layout::for_stdout())?;
        }
        added.warning.iter().for_each(|warning| ui::print_warning(warning));
        if self.project.resolve_tag_name(&context.queue)? == added.tag {
            setup::refresh_handover(&project)?
                .iter()
                .for_each(|description| ui::print_stderr(&Line::new(description)));
        }
        Ok(added)
    }

    /// Prints the PRD diff, and applies the `PrdChangeAction` that the user selects.
    pub fn handle_prd_change(
        &self,
        prd: &Prd,
        plan: &Bootstrap,
        user_input: UserInput,
    ) -> Result<Option<AddedTasks>> {
        ui::print_stderr(&Line::from_styled(
            TextStyle::Bold,
            format!("{} has changed since tag {} was planned.", prd.name, plan.tag),
        ));
        if let PrdStatus::Changed(difference) = &plan.prd_status {
            for line in difference.lines() {
                let style = [('+', TextStyle::Success), ('-', TextStyle::Warning)]
                    .into_iter()
                    .find(|(sign, _)| line.starts_with(*sign));
                ui::print_stderr(&Line::from_styled(
                    style.map_or(TextStyle::Dim, |(_, style)| style),
                    line,
                ));
            }
        }
        let options = [
            (PrdChangeAction::AddTasks, "Add tasks for the change (one agent turn)"),
            (PrdChangeAction::NewTag, "Generate all tasks in a new tag (one agent turn)"),
            (PrdChangeAction::NoNewTasks, "The change needs no task"),
            (PrdChangeAction::Defer, "Decide later"),
        ];
        match user_input.ask_choice("What should happen?", &options)? {
            PrdChangeAction::AddTasks => self.add_tasks(plan).map(Some),
            PrdChangeAction::NoNewTasks => plan.save_tasks(Vec::new(), Scoring::Keep).map(Some),
            PrdChangeAction::Defer => Ok(None),
            PrdChangeAction::NewTag => {
                let used_names = plan.list_nonempty_tags();
                let suggestion = (2..)
                    .map(|number| format!("phase-{number}"))
                    .find(|name| !used_names.contains(&&**name))
                    .unwrap_or_default();
                let validate_name = |name: &str| {
                    if used_names.contains(&name) {
                        Err(format!("tag {name} already has tasks"))
                    } else {
                        Ok(name.to_owned())
                    }
                };
                let tag =
                    user_input.ask_question("The new tag's name", &suggestion, validate_name)?;
                self.add_tasks(&Bootstrap::new(self.project, prd, Some(tag))?).map(Some)
            }
        }
    }
}

pub fn run_with_planner<T>(
    project: &Project,
    model: Option<&str>,
    env_file: EnvFile,
    global: &GlobalArgs,
    operation: impl FnOnce(&mut Planner) -> Result<T>,
) -> Result<T> {
    let interrupt = Interrupt::default();
    let progress = Box::new(ProgressReporter::new(global.get_verbosity(), &project.settings));
    let mut planner = Planner::start(
        project,
        model,
        backend::create_connector(project, env_file, &interrupt),
        progress,
        &interrupt,
    )?;
    let result = operation(&mut planner);
    // A shutdown error must not discard `result`, which was already billed.
    if let Err(error) = planner.finish() {
        ui::print_warning(&format!("{error:#}"));
    }
    result
}

/// Rejects a call from a run's agent, because setup starts billed turns and writes workflow files.
pub fn ensure_caller_is_user(project: &Project) -> Result<()> {
    match read_agent_scope(&project.root).run {
        Some(_) => Err(make_user_error(
            "setup commands cannot be called by a run's agent",
            "continue the task; `cyclopsctl tasks add` queues new work",
        )),
        None => Ok(()),
    }
}
