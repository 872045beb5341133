//! `new`, `resume` and `revise`: the commands that call the provider.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::inspect;
use super::interview::{Confirmation, Interview};
use super::lookup::{BlueprintIdArg, OutputDirectoryArg, StoreLocation};
use super::provider_args::ProviderArgs;
use crate::blueprint::{
    self, Blueprint, BlueprintStatus, Preferences, ProviderConnection, WorkflowContext,
};
use crate::cli::global_args::GlobalArgs;
use crate::cli::user_input::UserInput;
use crate::config;
use crate::error::UserError;
use crate::process::Signal;
use crate::ui::{self, Verbosity};

const EXIT_NEEDS_ATTENTION: u8 = 2;
const EXIT_INPUT_REQUIRED: u8 = 3;

#[derive(Args)]
#[command(after_help = "Examples:
  cyclopsctl blueprint new \"a shop that sells coffee by subscription\"
  cyclopsctl blueprint new \"book football fields\" --provider demo --yes --out plan")]
pub struct NewArgs {
    /// A description of the product, from one sentence to a few pages
    idea: String,
    #[command(flatten)]
    prompter: UserInput,
    #[command(flatten)]
    common: GenerateArgs,
}

#[derive(Args)]
#[command(after_help = "Examples:
  cyclopsctl blueprint resume
  cyclopsctl blueprint resume book-football --answer \"Players pay at the venue\" --yes")]
pub struct ResumeArgs {
    #[command(flatten)]
    id_arg: BlueprintIdArg,
    /// Answer its open questions, or correct its understanding
    #[arg(long, value_name = "TEXT")]
    answer: Option<String>,
    #[command(flatten)]
    prompter: UserInput,
    #[command(flatten)]
    common: GenerateArgs,
}

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl blueprint revise \"add a waiting list\"")]
pub struct ReviseArgs {
    /// A description of the change
    change: String,
    #[command(flatten)]
    id_arg: BlueprintIdArg,
    #[command(flatten)]
    common: GenerateArgs,
}

#[derive(Args)]
struct GenerateArgs {
    #[command(flatten)]
    output: OutputDirectoryArg,
    #[command(flatten)]
    provider: ProviderArgs,
}

pub fn cmd_new(args: &NewArgs, global: &GlobalArgs) -> Result<ExitCode> {
    // Validate all arguments before creating the store.
    blueprint::validate_input_text(&args.idea, "idea")?;
    let root = config::find_root(global.project_root.as_deref())?;
    let preferences = args.common.merge_preferences(Preferences::default(), &root)?;
    let connection = args.common.provider.connect_provider(&preferences, &root, global)?;
    let store = StoreLocation::open(root, global)?;
    let id = store.service.create_blueprint(&args.idea, preferences)?.id;
    Session { store, id, connection, global }.run_to_completion(None, args.prompter)
}

pub fn cmd_resume(args: &ResumeArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let (store, mut blueprint) = args.id_arg.find_blueprint(global)?;
    if matches!(blueprint.status, BlueprintStatus::Approved | BlueprintStatus::Revised)
        && args.answer.is_none()
    {
        // Only the export remains, which needs no API key.
        blueprint.preferences =
            args.common.merge_preferences(blueprint.preferences.clone(), &store.root)?;
        return inspect::export_and_report(&store, &blueprint, global).map(|()| ExitCode::SUCCESS);
    }
    Session::reopen(store, blueprint, &args.common, global)?
        .run_to_completion(args.answer.as_deref(), args.prompter)
}

pub fn cmd_revise(args: &ReviseArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let (store, blueprint) = args.id_arg.find_blueprint(global)?;
    let session = Session::reopen(store, blueprint, &args.common, global)?;
    let revised = session.with_context(|context| {
        session.store.service.request_change(&session.id, &args.change, context)
    })?;
    if revised.status == BlueprintStatus::Confirmed {
        return session.run_to_completion(None, UserInput { yes: true });
    }
    ui::print_warning(
        "the model found nothing to change; if a change is needed, describe it more precisely",
    );
    session.report_outcome(Ok(()))
}

impl GenerateArgs {
    /// Overrides the `stored` preferences with the flags that are set.
    fn merge_preferences(&self, stored: Preferences, root: &Path) -> Result<Preferences> {
        let mut merged = self.provider.merge_preferences(stored);
        merged.output_directory = self.output.resolve_directory(root)?.or(merged.output_directory);
        Ok(merged)
    }
}

struct Session<'a> {
    store: StoreLocation,
    id: String,
    connection: ProviderConnection,
    global: &'a GlobalArgs,
}

impl<'a> Session<'a> {
    fn reopen(
        store: StoreLocation,
        blueprint: Blueprint,
        common: &GenerateArgs,
        global: &'a GlobalArgs,
    ) -> Result<Self> {
        let preferences = common.merge_preferences(blueprint.preferences, &store.root)?;
        let connection = common.provider.connect_provider(&preferences, &store.root, global)?;
        store.service.set_preferences(&blueprint.id, preferences)?;
        Ok(Self { store, id: blueprint.id, connection, global })
    }

    fn run_to_completion(&self, answer: Option<&str>, prompter: UserInput) -> Result<ExitCode> {
        if answer.is_some() {
            self.run_discovery_turn(answer)?;
        }
        self.report_outcome(self.advance_status(prompter))
    }

    /// Advances the blueprint until it is generated or requires user input.
    fn advance_status(&self, prompter: UserInput) -> Result<()> {
        let (service, id) = (&self.store.service, &self.id);
        let interview = Interview { prompter, interrupt: &self.connection.interrupt };
        let mut blueprint = service.load_blueprint(id)?;
        loop {
            blueprint = match blueprint.status {
                BlueprintStatus::Discovery if blueprint.questions.is_empty() => {
                    self.run_discovery_turn(None)?
                }
                BlueprintStatus::Discovery if prompter.yes => service.accept_default_answers(id)?,
                BlueprintStatus::ReadyForConfirmation if prompter.yes => {
                    if self.global.get_verbosity() > Verbosity::Quiet {
                        ui::blueprint::format_understanding(&blueprint)
                            .iter()
                            .for_each(ui::print_stderr);
                    }
                    service.confirm_understanding(id)?
                }
                // Never generate an unconfirmed design: it incurs provider costs.
                BlueprintStatus::Discovery | BlueprintStatus::ReadyForConfirmation
                    if !prompter.is_interactive() =>
                {
                    return Ok(());
                }
                BlueprintStatus::Discovery => {
                    self.run_discovery_turn(Some(&interview.read_answers(&blueprint.questions)?))?
                }
                BlueprintStatus::ReadyForConfirmation => {
                    ui::blueprint::format_understanding(&blueprint)
                        .iter()
                        .for_each(ui::print_stderr);
                    match interview.read_confirmation()? {
                        Confirmation::Confirmed => service.confirm_understanding(id)?,
                        Confirmation::Corrected(correction) => {
                            self.run_discovery_turn(Some(&correction))?
                        }
                        Confirmation::Declined => return Ok(()),
                    }
                }
                _ => {
                    let locked = service.lock_for_generation(id)?;
                    return self
                        .with_context(|context| service.generate_design(locked, context))
                        .map(drop);
                }
            };
        }
    }

    fn run_discovery_turn(&self, message: Option<&str>) -> Result<Blueprint> {
        self.with_context(|context| {
            self.store.service.run_discovery_turn(&self.id, message, context)
        })
    }

    fn with_context<T>(
        &self,
        operation: impl FnOnce(&WorkflowContext) -> Result<T, blueprint::Error>,
    ) -> Result<T> {
        let operation = |emit_event: &(dyn Fn(_) + Sync)| {
            operation(&self.connection.create_context(emit_event))
        };
        Ok(ui::blueprint::with_progress(self.global.get_verbosity(), operation)?)
    }

    /// Exports the files, prints the status and returns the exit code.
    fn report_outcome(&self, outcome: Result<()>) -> Result<ExitCode> {
        let blueprint = self.store.service.load_blueprint(&self.id)?;
        let exit_code = match blueprint.status {
            BlueprintStatus::NeedsAttention => EXIT_NEEDS_ATTENTION,
            _ if outcome.is_err() => 1,
            BlueprintStatus::Approved | BlueprintStatus::Revised => 0,
            _ => EXIT_INPUT_REQUIRED,
        };
        let Err(error) = outcome else {
            return inspect::export_and_report(&self.store, &blueprint, self.global)
                .map(|()| exit_code.into());
        };
        // Skip the export: the documents of a partial revision may be inconsistent.
        inspect::print_json_report(&self.store, &blueprint, self.global)?;
        let UserError { message, hint } = UserError::from_chain(&error);
        let resume = self.store.format_command("resume", &blueprint);
        let hint = hint.map(|hint| format!("{hint}. ")).unwrap_or_default();
        let hint = format!("{hint}Finished stages are saved; continue with `{resume}`");
        ui::print_error(&UserError { message, hint: Some(hint) });
        Ok(error.downcast_ref::<Signal>().map_or(exit_code, |signal| signal.exit_code()).into())
    }
}
