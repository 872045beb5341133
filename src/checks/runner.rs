//! Runs one check, logs its output, and extracts the excerpt that an agent receives.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::inventory::TestReport;
use super::report_request::ReportRequest;
use super::shell;
use crate::config::Check;
use crate::events::{CheckPurpose, CheckReport};
use crate::limits::{MAX_CHECK_OUTPUT_BYTES, MIB};
use crate::process::{self, Interrupt, Job};
use crate::secrets::StreamRedactor;
use crate::{files, text};

/// The size of each part of an excerpt: the first errors, and the tail.
const EXCERPT_PART_BYTES: usize = 3000;
const MAX_LINE_BYTES: u64 = 400;
const ERROR_CONTEXT_LINES: u32 = 6;
const ERROR_KEYWORDS: [&str; 10] =
    ["error", "fail", "panic", "assert", "exception", "traceback", "not ok", "✗", "✕", "✖"];

pub struct CheckRunner<'a> {
    pub root: &'a Path,
    pub timeout: Duration,
    pub interrupt: &'a Interrupt,
    pub log: &'a Path,
}

#[derive(Debug)]
pub struct CheckRun {
    pub report: CheckReport,
    /// Empty if the check passed.
    pub excerpt: String,
    pub tests: TestReport,
}

impl CheckRun {
    pub fn has_passed(&self) -> bool {
        self.report.failure.is_none()
    }
}

impl fmt::Display for CheckRun {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let CheckReport { failure, log, .. } = &self.report;
        let subject = self.report.format_subject();
        write!(formatter, "{subject} {} (log: {log})", failure.as_deref().unwrap_or("passed"))
    }
}

impl CheckRunner<'_> {
    pub fn run_shell_command(&self, line: &str) -> Result<CheckRun> {
        self.run_configured_check(&Check::from_command(line))
    }

    /// Runs `check` once.
    pub fn run_configured_check(&self, check: &Check) -> Result<CheckRun> {
        let request = ReportRequest::prepare(self.root, check)?;
        let line = match process::platform::HAS_POSIX_SHELL {
            true => shell::propagate_pipeline_failures(&request.line),
            false => request.line.clone(),
        };
        let mut command = process::build_shell_command(&line)?;
        command.envs(request.variables.iter().cloned());
        let runner = CheckRunner { timeout: check.timeout.unwrap_or(self.timeout), ..*self };
        let mut run = runner.run_command(&check.command, command)?;
        run.report.name = check.name.clone();
        run.tests = request.read_report(self.log);
        let failure_count = run.tests.get_inventory().map_or(0, |tests| tests.failure_count);
        if run.has_passed() && check.junit.is_some() && failure_count > 0 {
            let tests = text::format_count(failure_count as usize, "failed test");
            run.report.failure =
                Some(format!("exited with code 0, but its JUnit report has {tests}"));
            run.excerpt = extract_excerpt(BufReader::new(File::open(self.log)?));
        }
        Ok(run)
    }

    pub fn run_command(&self, name: &str, mut command: std::process::Command) -> Result<CheckRun> {
        let start = Instant::now();
        command
            .current_dir(self.root)
            .envs(crate::worktree_pool::list_worktree_variables(self.root));
        let mut log = files::open_for_append(self.log)?;
        let mut save = |text: &str| {
            log.write_all(text.as_bytes())
                .map_err(|error| files::make_write_error(self.log, &error))
        };
        let (mut decoder, mut redactor, mut byte_count) =
            (encoding_rs::UTF_8.new_decoder(), StreamRedactor::default(), 0);
        let job = Job {
            command,
            input: Vec::new(),
            stderr: None,
            timeout: self.timeout,
            interrupt: self.interrupt,
        };
        let result = job.run(|chunk| {
            byte_count += chunk.len() as u64;
            anyhow::ensure!(byte_count <= MAX_CHECK_OUTPUT_BYTES);
            let mut text = String::with_capacity(
                decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default(),
            );
            let _ = decoder.decode_to_string(chunk, &mut text, false);
            save(&redactor.push(&text))
        });
        save(&redactor.finish())?;
        let failure = match result {
            Ok(Some(0)) => None,
            Ok(Some(code)) => Some(format!("exited with code {code}")),
            Ok(None) => Some(format!("timed out after {}", text::format_duration(self.timeout))),
            Err(_) if byte_count > MAX_CHECK_OUTPUT_BYTES => {
                Some(format!("wrote more than the limit of {} MiB", MAX_CHECK_OUTPUT_BYTES / MIB))
            }
            Err(error) => return Err(error),
        };
        let excerpt = if failure.is_some() {
            extract_excerpt(BufReader::new(File::open(self.log)?))
        } else {
            String::new()
        };
        let log = files::format_relative_path(self.root, self.log);
        Ok(CheckRun {
            report: CheckReport {
                command: name.into(),
                name: None,
                index: 0,
                purpose: CheckPurpose::Delivered,
                failure,
                log,
                seconds: start.elapsed().as_secs_f64(),
            },
            excerpt,
            tests: TestReport::Unavailable,
        })
    }
}

/// Returns the first errors, which usually cause the others, and the tail, which has the test
/// runner's summary.
fn extract_excerpt(mut output: impl BufRead) -> String {
    let (mut errors, mut tail) = (String::new(), VecDeque::new());
    let (mut tail_size, mut pending_context_lines, mut omitted_count) = (0, 0, 0);
    let mut buffer = Vec::new();
    while let Ok(1..) = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut buffer) {
        if !buffer.ends_with(b"\n") {
            let _ = output.skip_until(b'\n');
        }
        let line = anstream::adapter::strip_str(String::from_utf8_lossy(&buffer).trim_end())
            .to_string()
            + "\n";
        buffer.clear();
        tail_size += line.len();
        tail.push_back(line);
        while let Some(old) = tail.pop_front_if(|_| tail_size > EXCERPT_PART_BYTES) {
            tail_size -= old.len();
            if errors.len() < EXCERPT_PART_BYTES && is_error_line(&old) {
                pending_context_lines = 1 + ERROR_CONTEXT_LINES;
            }
            if pending_context_lines > 0 {
                pending_context_lines -= 1;
                errors += &old;
            } else {
                omitted_count += 1;
            }
        }
    }
    let gap = if omitted_count > 0 {
        format!("[... {} omitted ...]\n", text::format_count(omitted_count, "line"))
    } else {
        String::new()
    };
    errors + &gap + &String::from_iter(tail)
}

/// Returns each distinct error line of `output`, with the next line if that is indented further.
/// Returns every non-blank line if none is an error.
pub fn select_error_lines(output: &str) -> Vec<&str> {
    let get_indent = |line: &str| line.len() - line.trim_start().len();
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut selected = indexmap::IndexSet::new();
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| is_error_line(line)) {
        selected.insert(*line);
        selected.extend(lines.get(index + 1).filter(|next| get_indent(next) > get_indent(line)));
    }
    if selected.is_empty() { lines } else { selected.into_iter().collect() }
}

/// Excludes lines for passing tests, whose names often contain `error`.
fn is_error_line(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    let has_passed = line.ends_with(" ok")
        || line.contains(" passed")
        || ["ok ", "✓", "✔", "--- pass"].iter().any(|start| line.starts_with(start));
    !has_passed && ERROR_KEYWORDS.iter().any(|keyword| line.contains(keyword))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn select_error_lines_skips_passing_tests_and_duplicates() {
        let output = "> node --test\n\n✔ reports an error\n✖ date\n✔ rows\n✖ date\n  \
                      AssertionError: no match\n    at parse.js:9\n    at run.js:1\n";
        let expected = ["✖ date", "  AssertionError: no match", "    at parse.js:9"];
        assert_eq!(select_error_lines(output), expected);
        assert_eq!(select_error_lines("expected 1\n\ngot 2\n"), ["expected 1", "got 2"]);
    }

    #[test]
    fn excerpt_contains_first_error_and_tail_within_size_limit() {
        let passing = "test handles_an_error ... ok\n".repeat(5000);
        let output = format!(
            "{passing}\x1b[31merror\x1b[0m: boom\n  at cart.rs:7\n{}\n{passing}1 failed\n",
            "x".repeat(100_000)
        );
        let excerpt = extract_excerpt(output.as_bytes());
        assert!(excerpt.starts_with("error: boom\n  at cart.rs:7\n"), "{excerpt}");
        assert!(excerpt.ends_with("1 failed\n") && excerpt.contains("lines omitted"));
        assert!(excerpt.len() < 2 * EXCERPT_PART_BYTES);
        assert_eq!(extract_excerpt(&b"short\r\noutput"[..]), "short\noutput\n");
    }
}
