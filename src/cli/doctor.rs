use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::backend;
use super::config_args::ConfigArgs;
use super::global_args::{Format, GlobalArgs};
use crate::command_hints::CommandHints;
use crate::config::{ConfigSources, Project};
use crate::doctor::{Doctor, Finding, FindingStatus, Subject};
use crate::error::make_user_error;
use crate::process::Interrupt;
use crate::run::{RunRequest, StartupStep, WorkerDiagnosis, diagnose_workers, execute_run};
use crate::ui::{self, Line, ProgressReporter};
use crate::workspace::TagContext;
use crate::{files, prompts, setup, text};

#[derive(Args)]
#[command(after_help = "Example:\n  cyclopsctl doctor --fix")]
pub struct DoctorArgs {
    /// First write missing prompts and a missing or stale handover; replaced files are backed up
    #[arg(long)]
    fix: bool,
    /// Also run one minimal cycle in a temporary project (two billed agent turns)
    #[arg(long)]
    live: bool,
    /// Also prepare a worktree for `run --jobs N`, and run the checks there
    #[arg(long, value_name = "N")]
    jobs: Option<String>,
    /// Also start one slot of each of these [workers.NAME], and run the checks there
    #[arg(long, value_name = "NAMES")]
    workers: Option<String>,
    /// Send the agent's API keys to the workers, which otherwise use their own
    #[arg(long)]
    forward_keys: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn cmd_doctor(args: &DoctorArgs, global: &GlobalArgs) -> Result<ExitCode> {
    let mut findings = Vec::new();
    let mut report = |finding: Finding| {
        if global.format == Format::Plain {
            let _ = ui::findings::print_finding(&finding);
        }
        findings.push(finding);
    };
    let flags = [("jobs", &args.jobs), ("use_workers", &args.workers)].into_iter();
    let flags =
        flags.filter_map(|(key, value)| Some((key.into(), value.clone()?.into()))).collect();
    match args.config.open_project(global, flags) {
        Err(error) => report(Finding::from_error(Subject::Config, &error)),
        Ok(project) => {
            if args.fix || project.settings.fix {
                setup::repair_project(&project)?.into_iter().for_each(|description| {
                    report(Finding::new(Subject::Fix, FindingStatus::Fixed, description))
                });
            }
            let (interrupt, commands) =
                (Interrupt::default(), args.config.build_command_hints(global, &project));
            let connect =
                backend::create_connector(&project, args.config.get_env_file_mode(), &interrupt);
            Doctor {
                project: &project,
                commands: &commands,
                interrupt: &interrupt,
                report: &mut report,
            }
            .run_all_checks(&connect)?;
            if project.settings.get_job_count().is_some() {
                let result =
                    args.config.load_forwarded_keys(&project, args.forward_keys).and_then(|keys| {
                        diagnose_workers(&project, &keys, &interrupt, &mut |diagnosis| {
                            report(convert_to_finding(diagnosis))
                        })
                    });
                interrupt.check()?;
                result
                    .unwrap_or_else(|error| report(Finding::from_error(Subject::Worktree, &error)));
            }
            if args.live {
                let cycle = run_live_cycle(&project, args, global, &interrupt);
                interrupt.check()?;
                report(match cycle {
                    Ok(()) => Finding::new(
                        Subject::LiveCycle,
                        FindingStatus::Pass,
                        "the agent edited a file and invoked cyclopsctl",
                    ),
                    Err(error) => Finding::from_error(Subject::LiveCycle, &error),
                });
            }
        }
    }
    let is_healthy = findings.iter().all(|finding| finding.status != FindingStatus::Fail);
    if global.format == Format::Json {
        ui::print_json(&json!({"ok": is_healthy, "findings": findings}))?;
    }
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn convert_to_finding(diagnosis: WorkerDiagnosis) -> Finding {
    match diagnosis {
        WorkerDiagnosis::Worktree(failing_checks) if failing_checks.is_empty() => {
            let detail = "the setup and the checks pass in a worktree";
            Finding::new(Subject::Worktree, FindingStatus::Pass, detail)
        }
        WorkerDiagnosis::Worktree(failing_checks) => {
            let checks = text::format_list(failing_checks);
            let detail = format!("tasks will run one at a time until these pass: {checks}");
            Finding::new(Subject::Worktree, FindingStatus::Note, detail)
        }
        WorkerDiagnosis::Step { worker, step, result } => {
            let subject = match step {
                StartupStep::Launcher => Subject::Launcher,
                StartupStep::Version => Subject::Version,
                StartupStep::Git => Subject::Git,
                StartupStep::Agent => Subject::Agent,
                StartupStep::Setup => Subject::Setup,
                StartupStep::Checks => Subject::Check,
            };
            let finding = result.map_or_else(
                |error| Finding::from_error(subject, &error),
                |detail| Finding::new(subject, FindingStatus::Pass, detail),
            );
            Finding { detail: format!("worker {worker}: {}", finding.detail), ..finding }
        }
    }
}

fn run_live_cycle(
    project: &Project,
    args: &DoctorArgs,
    global: &GlobalArgs,
    interrupt: &Interrupt,
) -> Result<()> {
    ui::print_stderr(&Line::new(
        "Running one minimal cycle in a temporary project (two billed agent turns).",
    ));
    let mut directory = tempfile::Builder::new().prefix("cyclopsctl-live-").tempdir()?;
    let flags = toml::toml! { cycles = 1 task_source = "sequential" retry_on = "off" phase_timeout = "10m" };
    let mut trial = Project::open(
        Some(directory.path()),
        &ConfigSources { flags, ..ConfigSources::default() },
    )?;
    let (trial_settings, user_settings) = (&mut trial.settings, project.settings.clone());
    (trial_settings.agent, trial_settings.default_model, trial_settings.routing) =
        (user_settings.agent, user_settings.default_model, user_settings.routing);
    files::write_atomic(
        &trial.store().get_queue_path(),
        &[include_str!("../../prompts/live-check.json")],
    )?;
    files::write_atomic(&trial.settings.update_handover, &[prompts::UPDATE])?;
    files::write_atomic(&trial.settings.ai_context, &[prompts::AI_CONTEXT])?;

    let request = RunRequest {
        project: &trial,
        recovery: None,
        note: None,
        has_check_flag: false,
        forwarded_keys: Vec::new(),
        hints: CommandHints::default(),
        interrupt: interrupt.clone(),
    };
    // `project` supplies the API key; the agent's working directory is `trial.root`.
    let connect = backend::create_connector(project, args.config.get_env_file_mode(), interrupt);
    let summary = execute_run(
        &request,
        connect,
        Box::new(ProgressReporter::new(global.get_verbosity(), &project.settings)),
    );
    let verify = || -> Result<()> {
        ensure!(
            summary.exit_code == 0,
            "{}",
            summary.stop.as_ref().map_or("", |stop| &stop.message)
        );
        ensure!(trial.root.join("hello.txt").exists(), "the agent did not write hello.txt");
        // Only `set-status` writes `updatedAt`, so a direct edit of the queue fails this check.
        let context = TagContext::load(&trial)?;
        ensure!(
            context.queue.text().contains("updatedAt"),
            "the agent did not invoke `cyclopsctl` from its shell"
        );
        Ok(())
    };
    verify().map_err(|error| {
        directory.disable_cleanup(true);
        make_user_error(
            error,
            format!(
                "see the agent's transcript, if any, in {}",
                trial.root.join(".cyclopsctl/runs").display()
            ),
        )
    })
}
