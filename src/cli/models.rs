use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::backend;
use super::config_args::ConfigArgs;
use super::global_args::{Format, GlobalArgs};
use crate::agent::AgentEnvironment;
use crate::preflight;
use crate::process::Interrupt;
use crate::ui::{self, Layout, Line, Table, TextStyle};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl models --agent opencode")]
pub struct ModelsArgs {
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn cmd_models(args: &ModelsArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let mut project = args.config.open_project_and_warn(global, toml::Table::new())?;
    // Listing has no cost, so ignore budgets that the agent cannot measure.
    (project.settings.max_tokens, project.settings.max_cost) = (None, None);
    let interrupt = Interrupt::default();
    let connect = backend::create_connector(&project, args.config.get_env_file_mode(), &interrupt);
    let mut backend = connect(&project.settings.agent, AgentEnvironment::new(&project.root)?)?;
    let catalog = preflight::fetch_catalog(&mut *backend)?;
    if global.format == Format::Plain {
        // Print the list before validating the routing rules: it is needed to fix an invalid rule.
        for listed in &catalog.0 {
            let line = Line::from_styled(TextStyle::Bold, &listed.id)
                .with_text(format!("  {}", listed.display_name));
            let annotation = if listed.is_agents_default { "  (the agent's default)" } else { "" };
            ui::print_stdout(&line.with_styled(TextStyle::Dim, annotation))?;
            for variant in listed.variants.iter().filter(|variant| !variant.params.is_empty()) {
                let model = listed.to_model(variant.params.clone());
                let annotation = if variant.is_default { "  (the account's default)" } else { "" };
                let line = Line::new(format!("  {model}"));
                ui::print_stdout(&line.with_styled(TextStyle::Dim, annotation))?;
            }
        }
    }
    let routes = preflight::fetch_routes(&project, &mut *backend, catalog.clone())?;
    routes.warnings.iter().for_each(|warning| ui::print_warning(warning));
    if global.format == Format::Json {
        return global.print_result(&json!({"models": catalog, "bands": routes.list_bands()}), "");
    }
    let mut table = Table::new(&["Score", "Model"]);
    for band in routes.list_bands() {
        table.add_row(TextStyle::Plain, &[&band.scores, band.model]);
    }
    ui::print_stdout(&Line::default())?;
    table.print(Layout::for_stdout())?;
    if let Some(opus) = catalog.find_newer_opus() {
        ui::print_stdout(&Line::new(format!(
            "\n{} is newer than the Opus that `opus` selects; name it as `opus-latest` in a rule",
            opus.id
        )))?;
    }
    Ok(ExitCode::SUCCESS)
}
