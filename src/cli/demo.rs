use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::demo_scenario::Scenario;
use super::global_args::{Format, GlobalArgs};
use super::run;
use crate::agent::scripted::ScriptedBackend;
use crate::agent::{Connector, ToolAccess};
use crate::command_hints::CommandHints;
use crate::config::{ConfigSources, Project};
use crate::error::{HintExt, make_user_error};
use crate::git::GitCommand;
use crate::process::{Interrupt, platform};
use crate::routing::Catalog;
use crate::run::{RunRequest, execute_run, remove_worktree_pool};
use crate::ui::{self, Line, ProgressReporter, TextStyle};
use crate::{files, limits, text};

const TERMINAL_ACTION_DELAY: Duration = Duration::from_millis(700);

const INTRODUCTION: &str =
    "The agents were scripts; the loop, its prompts, the check and the verification were real.";

const NEXT_STEPS: &str = "\
For real use, in a directory with a prd.md or a Task Master queue:
  export CURSOR_API_KEY=...
  cyclopsctl init
  cyclopsctl run --cycles 3";

#[derive(Args)]
#[command(after_help = "Examples:\n  cyclopsctl demo my-demo\n  cyclopsctl demo --jobs 3")]
pub struct DemoArgs {
    /// A new or empty directory for the sample project [default: a temporary directory]
    directory: Option<PathBuf>,
    /// Run this many agents at once, and show a merge conflict being resolved; needs git
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=i64::from(limits::MAX_JOBS)))]
    jobs: Option<u32>,
}

pub fn cmd_demo(args: DemoArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let directory = match args.directory.or_else(|| global.project_root.clone()) {
        Some(directory)
            if directory
                .read_dir()
                .map_or(directory.exists(), |mut entries| entries.next().is_some()) =>
        {
            return Err(make_user_error(
                format!("{} exists and is not an empty directory", directory.display()),
                "pass a new directory, or omit the argument",
            ));
        }
        Some(directory) => std::path::absolute(directory)?,
        None => tempfile::Builder::new()
            .prefix("cyclopsctl-demo-")
            .tempdir()
            .context("cannot create a temporary directory")?
            .keep(),
    };
    let scenario = args.jobs.map_or_else(Scenario::build_serial, Scenario::build_parallel);
    (scenario.files.iter())
        .try_for_each(|(path, text)| files::write_atomic(&directory.join(path), &[text]))?;
    if args.jobs.is_some() {
        create_repository(&directory).with_hint("install git, or omit --jobs")?;
    }
    let Scenario { mut flags, scripts, review_scripts, explanation, .. } = scenario;
    if !platform::HAS_POSIX_SHELL {
        flags.insert("check".into(), "".into());
    }
    let project =
        Project::open(Some(&directory), &ConfigSources { flags, ..ConfigSources::default() })?;
    ui::print_stderr(&Line::from_styled(
        TextStyle::Bold,
        "This demo's agent is scripted: no model, key or network is used.",
    ));
    ui::print_stderr(&Line::new(format!("The sample project is in {}\n", project.root.display())));

    let scope_flags =
        format!(" --project-root {}", text::quote_shell_arg(&project.root.to_string_lossy()));
    let commands = CommandHints { run_flags: scope_flags.clone(), scope_flags };
    let request = RunRequest {
        project: &project,
        recovery: None,
        note: None,
        has_check_flag: false,
        forwarded_keys: Vec::new(),
        hints: commands,
        interrupt: Interrupt::default(),
    };
    let variant = |id| json!({"id": id, "variants": [{}]});
    let catalog = Catalog(serde_json::from_value(json!([
        variant("composer-2.5"),
        variant("claude-opus-4-8")
    ]))?);
    let action_delay =
        if std::io::stderr().is_terminal() { TERMINAL_ACTION_DELAY } else { Duration::ZERO };
    request.interrupt.install_signal_handlers()?;
    let connect: Connector = Arc::new(move |_, environment| {
        let scripts = match environment.tools {
            ToolAccess::All => scripts,
            ToolAccess::ReadOnly => review_scripts,
        };
        Ok(Box::new(ScriptedBackend::new(environment, catalog.clone(), scripts, action_delay)))
    });
    let summary = execute_run(
        &request,
        connect,
        Box::new(ProgressReporter::new(global.get_verbosity(), &project.settings)),
    );
    let code = run::print_summary(&summary, global);
    if global.format == Format::Plain && summary.exit_code == 0 {
        let flags = args.jobs.map(|count| format!(" --jobs {count}")).unwrap_or_default();
        let text = format!("\n{INTRODUCTION}\n{explanation}\n\n{NEXT_STEPS}{flags}");
        ui::print_stdout(&Line::new(text))?;
    }
    remove_worktree_pool(&project.root)?;
    Ok(code)
}

/// Commits the files in `directory`, without the user's identity, signing key or hooks.
fn create_repository(directory: &Path) -> Result<()> {
    let commands: [&[&str]; 7] = [
        &["init", "--quiet", "--template="],
        &["config", "user.name", "cyclopsctl demo"],
        &["config", "user.email", "demo@example.com"],
        &["config", "commit.gpgSign", "false"],
        &["config", "core.hooksPath", ".git/hooks"],
        &["add", "--all", "--force"],
        &["commit", "--quiet", "--message=Start the sample project"],
    ];
    commands.iter().try_for_each(|arguments| GitCommand::new(directory, arguments)?.run())
}
