//! The questions of `init`: the plan to import, the agent, the checks and the job count.

use std::num::NonZeroU32;

use anyhow::Result;

use super::user_input::{Answer, UserInput};
use crate::config::{self, AgentPreset, CONFIG_FILE, Check, EnvFile, Project};
use crate::config_value::ConfigValue;
use crate::setup::{DetectionSource, TestCommand};
use crate::tasks::{self, Plan, PlanFormat};
use crate::text;
use crate::ui::{self, Line, TextStyle};

const EXCERPT_LINE_COUNT: usize = 5;

pub struct InitQuestions<'a> {
    pub project: &'a Project,
    pub user_input: UserInput,
    pub is_dry_run: bool,
}

impl InitQuestions<'_> {
    /// The default is the only plan of another tool. A checklist is imported only on request.
    pub fn choose_plan(&self) -> Result<Option<Plan>> {
        let mut plans = tasks::find_plans(&self.project.root);
        let describe = |plan: &Plan| {
            format!(
                "{} ({}, {})",
                plan.path,
                plan.format,
                text::format_count(plan.count_open_tasks(), "open task")
            )
        };
        let labels: Vec<_> = plans.iter().map(describe).collect();
        let mut tool_plans =
            (0..plans.len()).filter(|index| plans[*index].format != PlanFormat::Checklist);
        let default = tool_plans.next().filter(|_| tool_plans.next().is_none());
        let mut options = vec![(None, "Import no plan")];
        options.extend(labels.iter().enumerate().map(|(index, label)| (Some(index), &**label)));
        options.sort_by_key(|(index, _)| *index != default);
        let chosen = if plans.is_empty() {
            None
        } else {
            self.user_input.ask_choice("Which plan should be imported?", &options)?
        };
        for (index, (plan, label)) in plans.iter().zip(&labels).enumerate() {
            let command = format!("cyclopsctl tasks import {}", text::quote_shell_arg(&plan.path));
            let hint = if chosen == Some(index) {
                String::new()
            } else {
                format!(" `{command}` imports it.")
            };
            ui::print_stderr(&Line::new(format!("Found the plan {label}.{hint}")));
        }
        Ok(chosen.map(|index| plans.swap_remove(index)))
    }

    /// Offers the installed agents if there is no Cursor key. The default remains Cursor.
    pub fn choose_agent(&self, env_file: EnvFile) -> Result<Option<String>> {
        let names: Vec<_> =
            AgentPreset::list_installed().iter().map(|preset| preset.name).collect();
        if names.is_empty() || config::load_cursor_key(&self.project.root, env_file).is_ok() {
            return Ok(None);
        }
        if !self.user_input.is_interactive() {
            let flags = text::format_list(
                names.iter().map(|name| format!("`cyclopsctl init --agent {name}`")),
            );
            ui::print_stderr(&Line::new(format!(
                "There is no Cursor key. To use an installed agent, run {flags}."
            )));
            return Ok(None);
        }
        let mut options: Vec<_> = names.iter().map(|name| (Some(*name), *name)).collect();
        options.push((None, "cursor, after you set CURSOR_API_KEY"));
        let question = "There is no Cursor key. Which agent should do the tasks?";
        Ok(self.user_input.ask_choice(question, &options)?.map(str::to_owned))
    }

    pub fn ask_overnight_jobs(&self) -> Result<NonZeroU32> {
        let question = "How many tasks should `run --profile overnight` do in parallel?";
        self.user_input.ask_question(question, "1", |answer| {
            config::JobCount::parse_value(answer).and_then(|_| NonZeroU32::parse_value(answer))
        })
    }

    /// Returns `None` if no check is found, and an empty list if the user declines it.
    pub fn choose_checks(&self, stack: Option<&str>) -> Result<Option<Vec<Check>>> {
        let Some(detected) = TestCommand::detect(&self.project.root, stack) else {
            print_notice(format!(
                "No test command that exits without a watch mode was found. Cycles are unchecked until you set `check` in {CONFIG_FILE}."
            ));
            return Ok(None);
        };
        let line = detected.format_line();
        match detected.source {
            _ if self.is_dry_run => return Ok(Some(detected.checks)),
            DetectionSource::Prd if detected.is_installed() => {
                ui::print_stderr(&Line::new(format!("The PRD's stack is tested with `{line}`.")))
            }
            DetectionSource::Prd => print_notice(format!(
                "The PRD's stack is tested with `{line}`, which is not installed. Install it before `run`."
            )),
            DetectionSource::Files => {
                detected.checks.iter().try_for_each(|check| self.run_trial(check))?
            }
        }
        let question = format!("Must `{line}` pass before a task counts as done?");
        if self.user_input.ask_confirmation(&question, Answer::Yes)? {
            return Ok(Some(detected.checks));
        }
        print_notice(format!("Cycles are unchecked until you set `check` in {CONFIG_FILE}."));
        Ok(Some(Vec::new()))
    }

    fn run_trial(&self, check: &Check) -> Result<()> {
        ui::print_stderr(&Line::new(format!("Running `{}` once.", check.command)));
        let trial = TestCommand::run_trial(&self.project.root, check)?;
        let lines: Vec<_> = trial.excerpt.lines().collect();
        for line in &lines[lines.len().saturating_sub(EXCERPT_LINE_COUNT)..] {
            ui::print_stderr(&Line::from_styled(TextStyle::Dim, format!("  {line}")));
        }
        match trial.report.failure {
            None => ui::print_stderr(&Line::new("It passes.")),
            Some(failure) => {
                print_notice(format!("It {failure}. `run` tries it again before the first cycle."))
            }
        }
        Ok(())
    }
}

fn print_notice(message: String) {
    ui::print_stderr(&Line::from_styled(TextStyle::Warning, message));
}
