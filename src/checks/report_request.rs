//! Requests a test report from a check's runners, and reads it after the check.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::inventory::{Inventory, TestReport};
use super::invocation::{Invocation, list_invocations, quote_argument};
use super::report_formats::{parse_jest_json, parse_junit, parse_output};
use super::test_runners::{ReportFormat, ReportOption, TEST_RUNNERS};
use crate::config::Check;
use crate::limits;
use crate::process::platform;

type ChangeTimes = BTreeMap<PathBuf, (i64, i64)>;

pub struct ReportRequest {
    /// The check's command, with the arguments that request a report.
    pub line: String,
    pub variables: Vec<(&'static str, String)>,
    source: ReportSource,
}

enum ReportSource {
    Disabled,
    /// The check's `junit`, and the state of its files before the check.
    Configured {
        name: String,
        path: PathBuf,
        before: ChangeTimes,
    },
    Requested {
        files: Vec<(PathBuf, ReportFormat)>,
        is_expected: bool,
        _directory: TempDir,
    },
}

impl ReportRequest {
    pub fn prepare(root: &Path, check: &Check) -> Result<Self> {
        let (line, variables) = (check.command.clone(), Vec::new());
        let mut request = Self { line, variables, source: ReportSource::Disabled };
        match &check.junit {
            Some(path) if path.as_os_str().is_empty() => {}
            Some(path) => {
                let (name, path) = (path.display().to_string(), root.join(path));
                request.source =
                    ReportSource::Configured { name, before: read_change_times(&path), path };
            }
            None => request.add_runner_options(&list_invocations(root, &check.command))?,
        }
        Ok(request)
    }

    fn add_runner_options(&mut self, invocations: &[Invocation]) -> Result<()> {
        let directory = tempfile::Builder::new().prefix("cyclopsctl-report-").tempdir()?;
        let mut files = Vec::new();
        let mut allocate_path = |format| {
            let path = directory.path().join(files.len().to_string());
            files.push((path.clone(), format));
            path.display().to_string()
        };
        let (conflicting, supported): (Vec<_>, Vec<_>) =
            invocations.iter().partition(|invocation| {
                let prefixes = invocation.runner.conflicting_arguments;
                invocation
                    .words
                    .iter()
                    .any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)))
            });
        for invocation @ Invocation { runner, .. } in supported.iter().copied().rev() {
            if let ReportOption::Arguments(arguments) = runner.report_option {
                let path = quote_argument(&allocate_path(runner.report_format));
                invocation.insert_arguments(&mut self.line, &arguments.replace("{path}", &path));
            }
        }
        for runner in TEST_RUNNERS {
            let is_in = |list: &[&Invocation]| {
                list.iter().any(|invocation| invocation.runner.invocation == runner.invocation)
            };
            let (name, value) = match runner.report_option {
                _ if is_in(&conflicting) => continue,
                ReportOption::Variable { name, value } if is_in(&supported) => (name, value),
                ReportOption::InheritedVariable { name, value } => (name, value),
                _ => continue,
            };
            // Both variables accept a JSON string as a quoted argument.
            let path = serde_json::to_string(&allocate_path(runner.report_format))?;
            let inherited = std::env::var(name).unwrap_or_default();
            self.variables.push((name, format!("{inherited} {}", value.replace("{path}", &path))));
        }
        let is_expected = !supported.is_empty();
        self.source = ReportSource::Requested { files, is_expected, _directory: directory };
        Ok(())
    }

    /// `log` has the check's output.
    pub fn read_report(&self, log: &Path) -> TestReport {
        let mut inventory = Inventory::default();
        match self.read_inventory(log, &mut inventory) {
            Ok(true) => TestReport::Complete(inventory),
            Ok(false) => TestReport::Unavailable,
            Err(error) => TestReport::Invalid(format!("{error:#}")),
        }
    }

    /// Returns whether there is a report.
    fn read_inventory(&self, log: &Path, inventory: &mut Inventory) -> Result<bool> {
        match &self.source {
            ReportSource::Disabled => Ok(false),
            ReportSource::Configured { name, path, before } => {
                let mut written = read_change_times(path);
                ensure!(!written.is_empty(), "wrote no JUnit report at {name}");
                written.retain(|path, time| before.get(path) != Some(time));
                ensure!(!written.is_empty(), "left a stale JUnit report at {name}");
                for path in written.keys() {
                    read_file(path, ReportFormat::Junit, inventory)
                        .with_context(|| format!("wrote an invalid JUnit report at {name}"))?;
                }
                Ok(true)
            }
            ReportSource::Requested { files, is_expected, .. } => {
                let mut has_report = parse_output(BufReader::new(File::open(log)?), inventory)
                    .context("printed incomplete test results")?;
                for (path, format) in files.iter().filter(|(path, _)| path.exists()) {
                    read_file(path, *format, inventory).context("wrote an invalid test report")?;
                    has_report = true;
                }
                ensure!(has_report || !is_expected, "produced no test report");
                Ok(has_report)
            }
        }
    }
}

fn read_file(path: &Path, format: ReportFormat, inventory: &mut Inventory) -> Result<()> {
    let max_bytes = limits::MAX_TEST_REPORT_BYTES;
    let is_within_limit = path.metadata()?.len() <= max_bytes;
    ensure!(is_within_limit, "it is larger than the limit of {} MiB", max_bytes / limits::MIB);
    // A test's captured output need not be valid UTF-8.
    let bytes = std::fs::read(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    match format {
        ReportFormat::JestJson => parse_jest_json(&text, inventory),
        ReportFormat::Junit | ReportFormat::Output => parse_junit(&text, inventory),
    }
}

/// Lists the regular file at `path`, or the XML files below it.
fn read_change_times(path: &Path) -> ChangeTimes {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    let read_change_time = |entry: ignore::DirEntry| {
        let is_report = entry.depth() == 0 || entry.path().extension()? == "xml";
        let metadata = entry.path().metadata().ok().filter(|file| is_report && file.is_file())?;
        Some((entry.into_path(), platform::get_change_time(&metadata)))
    };
    entries.filter_map(read_change_time).collect()
}
