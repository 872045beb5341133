//! The commands that do not call the provider, and the final report of those that do.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::lookup::{self, BlueprintIdArg, OutputDirectoryArg, StoreLocation};
use crate::blueprint::{Blueprint, BlueprintStatus};
use crate::cli::global_args::{Format, GlobalArgs};
use crate::error::make_user_error;
use crate::text;
use crate::ui::{self, Line, TextStyle};

#[derive(Args)]
#[command(after_help = "Examples:
  cyclopsctl blueprint show
  cyclopsctl blueprint show book-football --file database.sql")]
pub struct ShowArgs {
    #[command(flatten)]
    id_arg: BlueprintIdArg,
    /// Print the file with this name, such as prd.md
    #[arg(long, value_name = "NAME")]
    file: Option<String>,
}

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl blueprint export --out docs/design")]
pub struct ExportArgs {
    #[command(flatten)]
    id_arg: BlueprintIdArg,
    #[command(flatten)]
    output: OutputDirectoryArg,
}

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl blueprint stats --format json")]
pub struct StatsArgs {
    #[command(flatten)]
    id_arg: BlueprintIdArg,
}

pub fn cmd_list(global: &GlobalArgs) -> Result<ExitCode> {
    let blueprints = StoreLocation::find(global)?
        .map(|store| store.service.list_blueprints())
        .transpose()?
        .unwrap_or_default();
    if global.format == Format::Plain && !blueprints.is_empty() {
        ui::blueprint::print_list(&blueprints)?;
        return Ok(ExitCode::SUCCESS);
    }
    let summarize = |blueprint: &Blueprint| {
        let title = blueprint.format_title();
        json!({"id": blueprint.id, "status": blueprint.status, "title": title, "updated_at": blueprint.updated_at})
    };
    global.print_result(
        &json!({"blueprints": blueprints.iter().map(summarize).collect::<Vec<_>>()}),
        "There are no blueprints. Create one: cyclopsctl blueprint new \"YOUR IDEA\"",
    )
}

pub fn cmd_show(args: &ShowArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let (store, blueprint) = args.id_arg.find_blueprint(global)?;
    match (&args.file, global.format) {
        (Some(name), _) => print_file(&blueprint, name, global)?,
        (None, Format::Json) => print_json_report(&store, &blueprint, global)?,
        (None, Format::Plain) => {
            print_lines(ui::blueprint::format_understanding(&blueprint))?;
            print_lines(ui::blueprint::format_status(&blueprint))?;
            print_lines([format_next_step(&store, &blueprint)])?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn cmd_export(args: &ExportArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let (store, mut blueprint) = args.id_arg.find_blueprint(global)?;
    if blueprint.render_files().is_empty() {
        let resume = store.format_command("resume", &blueprint);
        return Err(make_user_error(format!("{} has no files yet", blueprint.id), resume));
    }
    if let Some(out) = args.output.resolve_directory(&store.root)? {
        blueprint.preferences.output_directory = Some(out);
    }
    export_and_report(&store, &blueprint, global).map(|()| ExitCode::SUCCESS)
}

pub fn cmd_stats(args: &StatsArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let (store, blueprint) = args.id_arg.find_blueprint(global)?;
    let stats = store.service.compute_stats(&blueprint.id)?;
    match global.format {
        Format::Json => ui::print_json(&stats)?,
        Format::Plain => ui::blueprint::print_stats(&stats)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Exports the blueprint's files, if any, and prints the report.
pub fn export_and_report(
    store: &StoreLocation,
    blueprint: &Blueprint,
    global: &GlobalArgs,
) -> Result<()> {
    let output_directory = store.get_output_directory(blueprint);
    let exported = store.service.export_files(blueprint, &output_directory).map_err(|error| {
        let export = store.format_command("export", blueprint);
        make_user_error(
            error.details,
            format!("the design is saved; write it with `{export} --out DIR`"),
        )
    })?;
    ui::blueprint::warn_about_modified_files(
        &exported,
        &lookup::format_directory(&output_directory),
    );
    if global.format == Format::Json {
        let mut report = build_json_report(store, blueprint);
        report["exported"] = json!(exported);
        return ui::print_json(&report);
    }
    if blueprint.status == BlueprintStatus::ReadyForConfirmation && !io::stderr().is_terminal() {
        print_lines(ui::blueprint::format_understanding(blueprint))?;
    }
    print_lines(ui::blueprint::format_status(blueprint))?;
    print_lines(ui::blueprint::format_export_summary(
        &exported,
        &lookup::format_directory(&output_directory),
    ))?;
    print_lines([format_next_step(store, blueprint)])
}

pub fn print_json_report(
    store: &StoreLocation,
    blueprint: &Blueprint,
    global: &GlobalArgs,
) -> Result<()> {
    match global.format {
        Format::Json => ui::print_json(&build_json_report(store, blueprint)),
        Format::Plain => Ok(()),
    }
}

fn build_json_report(store: &StoreLocation, blueprint: &Blueprint) -> Value {
    json!({
        "id": blueprint.id,
        "status": blueprint.status,
        "title": blueprint.format_title(),
        "created_at": blueprint.created_at,
        "updated_at": blueprint.updated_at,
        "error": blueprint.error,
        "questions": blueprint.questions,
        "transcript": blueprint.transcript,
        "design": blueprint.design,
        "review": blueprint.reviews.last(),
        "findings": blueprint.findings,
        "changes": blueprint.diff_last_revision(),
        "out": store.get_output_directory(blueprint).to_string_lossy(),
        "files": blueprint.list_file_names(),
    })
}

fn print_file(blueprint: &Blueprint, name: &str, global: &GlobalArgs) -> Result<()> {
    let files = blueprint.render_files();
    let file = files.iter().find(|file| file.name.eq_ignore_ascii_case(name));
    let names: Vec<_> = files.iter().map(|file| file.name).collect();
    let hint = match names.is_empty() {
        true => "no file exists until the requirements stage has finished".into(),
        false => format!("available files: {}", names.join(", ")),
    };
    let file = file
        .ok_or_else(|| make_user_error(format!("{} has no file `{name}`", blueprint.id), hint))?;
    match global.format {
        Format::Json => ui::print_json(&json!({"name": file.name, "text": file.text})),
        Format::Plain => {
            Ok(io::stdout().write_all(text::sanitize_controls(&file.text).as_bytes())?)
        }
    }
}

fn format_next_step(store: &StoreLocation, blueprint: &Blueprint) -> Line {
    let resume = store.format_command("resume", blueprint);
    let output_directory = store.get_output_directory(blueprint);
    let cd_command =
        format!("cd {}", text::quote_shell_arg(&lookup::format_directory(&output_directory)));
    let step = match blueprint.status {
        BlueprintStatus::Discovery if !blueprint.questions.is_empty() => {
            format!("`{resume} --answer \"...\"`, or --yes for the first option of each")
        }
        BlueprintStatus::ReadyForConfirmation => {
            format!("`{resume} --yes` to design it, or --answer \"...\" to correct it")
        }
        BlueprintStatus::NeedsAttention => {
            let revise = store.format_command("revise \"...\"", blueprint);
            format!("`{resume}` to retry, or `{revise}` to specify a fix")
        }
        BlueprintStatus::Discovery | BlueprintStatus::Confirmed => resume,
        BlueprintStatus::Generating => "wait: another command is generating it".into(),
        _ if !output_directory.join("prd.md").exists() => store.format_command("export", blueprint),
        _ if output_directory.join(crate::config::CONFIG_FILE).exists() => {
            format!("{cd_command} && cyclopsctl bootstrap")
        }
        _ => format!("{cd_command} && cyclopsctl init"),
    };
    Line::from_styled(TextStyle::Bold, "next: ").with_text(step)
}

fn print_lines(lines: impl IntoIterator<Item = Line>) -> Result<()> {
    Ok(lines.into_iter().try_for_each(|line| ui::print_stdout(&line))?)
}
