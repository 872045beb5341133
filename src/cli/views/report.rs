use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::args::{RunIdArg, load_history};
use super::requirements::{self, add_requirement_ids, print_requirements};
use crate::cli::global_args::{Format, GlobalArgs};
use crate::error::make_user_error;
use crate::git::Git;
use crate::journal::history::CommitRange;
use crate::{ui, workspace};

const FORMAT: &str = "format";

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cyclopsctl report --all\n  cyclopsctl report --since main --format markdown"
)]
pub struct ReportArgs {
    #[command(flatten)]
    run_id: RunIdArg,
    /// Report all recorded runs
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Report the work on the current branch since this git revision, across runs
    #[arg(long, value_name = "REF", conflicts_with_all = ["run", "all"])]
    since: Option<String>,
    /// Report each requirement of the PRD, with its tasks, status and evidence
    #[arg(long, conflicts_with_all = ["run", "all", "since"])]
    requirements: bool,
    #[command(flatten)]
    output_format: ReportFormat,
}

pub fn cmd_report(args: &ReportArgs, global: &GlobalArgs) -> Result<()> {
    if args.requirements {
        return match args.output_format {
            ReportFormat::Table => print_requirements(global, requirements::print_table),
            ReportFormat::Markdown => print_requirements(global, requirements::print_markdown),
        };
    }
    let (root, history) = load_history(global)?;
    let run = history.find_run(args.run_id.run.as_deref())?;
    let range = args.since.as_deref().map(|since| read_commit_range(&root, since)).transpose()?;
    let mut report =
        history.build_report((!args.all && range.is_none()).then_some(run), range.as_ref())?;
    if let Some(since) = args.since.as_ref().filter(|_| report.runs.is_empty()) {
        return Err(make_user_error(
            format!("no recorded run has work in {since}..HEAD"),
            "a rebase changes the recorded commits; `cyclopsctl report --all` lists every run",
        ));
    }
    // An invalid config must not prevent a report.
    if !args.all
        && let Ok(project) = crate::config::Project::open(Some(&root), &Default::default())
    {
        workspace::add_line_counts(&project, &mut report);
        add_requirement_ids(&project, &mut report);
    }
    let is_default_run = args.run_id.run.is_none() && !args.all && range.is_none();
    if is_default_run
        && history.count_runs() > 1
        && matches!(args.output_format, ReportFormat::Markdown)
    {
        ui::print_stderr(&ui::Line::new(
            "note: this is only the latest run; `--since main` covers a branch's runs",
        ));
    }
    report.warnings.iter().for_each(|warning| ui::print_warning(warning));
    match (global.format, &args.output_format) {
        (Format::Json, _) => ui::print_json(&report),
        (Format::Plain, ReportFormat::Table) => Ok(ui::report::text::print_report(&report)?),
        (Format::Plain, ReportFormat::Markdown) => Ok(ui::report::markdown::print_report(&report)?),
    }
}

fn read_commit_range(root: &Path, revision: &str) -> Result<CommitRange> {
    let git = Git::open(root)?;
    // git would parse a leading `-` as an option.
    let commit = if revision.starts_with('-') { None } else { git.resolve_commit(revision)? };
    let commit = commit.ok_or_else(|| {
        make_user_error(
            format!("--since: {revision} is not a commit"),
            "pass a branch, a tag or a commit hash, such as main",
        )
    })?;
    let base = git.run(&["merge-base", &commit, "HEAD"])?;
    let base_time =
        git.run(&["log", "-1", "--no-show-signature", "--format=%cI", base.trim(), "--"])?;
    let commits = git.run(&["rev-list", &format!("{commit}..HEAD"), "--"])?;
    Ok(CommitRange {
        commits: commits.lines().map(str::to_owned).collect(),
        base_time: base_time.trim().parse()?,
    })
}

/// Overrides the global `--format` to add `markdown`. clap propagates the parsed value to the
/// global argument, so it must be a `Format`, and Markdown is detected from the raw value.
enum ReportFormat {
    Table,
    Markdown,
}

impl Args for ReportFormat {
    fn augment_args(command: Command) -> Command {
        let values = [
            PossibleValue::new("table").alias("plain"),
            PossibleValue::new("markdown").alias("md"),
            "json".into(),
        ];
        let format = |value: String| {
            if value.eq_ignore_ascii_case("json") { Format::Json } else { Format::Plain }
        };
        command.arg(
            Arg::new(FORMAT)
                .long(FORMAT)
                .value_name("FORMAT")
                .ignore_case(true)
                .value_parser(PossibleValuesParser::new(values).map(format))
                .help("Output format; markdown is suitable for a pull request [default: table]"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ReportFormat {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut raw_values = matches.get_raw(FORMAT).into_iter().flatten();
        let is_markdown = raw_values.any(|value| {
            value.eq_ignore_ascii_case("markdown") || value.eq_ignore_ascii_case("md")
        });
        Ok(if is_markdown { Self::Markdown } else { Self::Table })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|form| *self = form)
    }
}
