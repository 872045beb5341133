//! Runs one git process, with bytes on stdin and stdout.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bstr::{BString, ByteSlice};

use crate::process::{self, Child, Interrupt, Job};
use crate::worktree_pool::WorktreePool;
use crate::{secrets, text};

const GIT_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_ERROR_STDOUT_BYTES: usize = 1 << 16;

/// The commands that take no lock and run no hook or filter. A supervisor would double their time.
const QUERIES: [&[&str]; 10] = [
    &["branch", "--show-current"],
    &["commit-tree", "--no-gpg-sign"],
    &["config", "--type=bool"],
    &["diff-tree"],
    &["for-each-ref"],
    &["log"],
    &["ls-tree"],
    &["merge-base"],
    &["rev-list"],
    &["rev-parse"],
];
static GIT_PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| which::which("git").ok());

/// The variable that makes git start a process's reflog messages with `REFLOG_MARKER`.
pub const REFLOG_VARIABLE: &str = "GIT_REFLOG_ACTION";
/// Marks the reflog entries of agents and of this program, as distinct from the user's.
pub const REFLOG_MARKER: &str = "cyclopsctl";

pub struct GitCommand {
    /// Has only the options that precede the subcommand.
    command: Command,
    arguments: Vec<OsString>,
    input: Vec<u8>,
}

impl GitCommand {
    pub fn new(directory: &Path, arguments: &[&str]) -> Result<Self> {
        let is_query = QUERIES.iter().any(|query| arguments.starts_with(query));
        let mut command = match &*GIT_PROGRAM {
            Some(program) if is_query => process::build_unsupervised_command(program)?,
            _ => process::build_command("git")?,
        };
        // Background maintenance would be killed, because no descendant outlives its command.
        command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
        command.args(["-c", "diff.relative=false", "-c", "log.showSignature=false"]);
        command.current_dir(directory).env(REFLOG_VARIABLE, REFLOG_MARKER);
        // If a worktree's `.git` is deleted, git must not find a repository above the pool.
        if let Some((pool, _)) = WorktreePool::find_containing(directory) {
            command.env("GIT_CEILING_DIRECTORIES", pool.directory);
        }
        Ok(Self {
            command,
            arguments: arguments.iter().map(Into::into).collect(),
            input: Vec::new(),
        })
    }

    pub fn with_argument(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().into());
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn with_input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Sets stdin to `records`, each followed by NUL.
    pub fn with_records(self, records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut input = Vec::new();
        for record in records {
            input.extend(record.as_ref().iter().chain(b"\0"));
        }
        self.with_input(input)
    }

    /// Passes `pathspecs` through stdin.
    pub fn with_pathspecs(self, pathspecs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let command = self.with_argument("--pathspec-from-file=-");
        command.with_argument("--pathspec-file-nul").with_records(pathspecs)
    }

    /// For housekeeping in a worktree, which the user's hooks do not expect.
    pub fn without_hooks(mut self) -> Self {
        self.command.args(["-c", "core.hooksPath=/dev/null"]);
        self
    }

    /// Returns the command, for a caller that runs it without input.
    pub fn into_command(mut self) -> Command {
        self.command.args(self.arguments);
        self.command
    }

    pub fn run(self) -> Result<()> {
        self.read_bytes().map(drop)
    }

    pub fn read_bytes(self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.copy_output(&mut output).map(|()| output)
    }

    /// Streams stdout to `output`.
    pub fn copy_output(self, output: &mut impl Write) -> Result<()> {
        self.run_expecting(&[0], output).map(drop)
    }

    /// Returns stdout without trailing line breaks.
    pub fn read_text(self) -> Result<String> {
        Ok(self.read_bytes()?.to_str_lossy().trim_end_matches(['\r', '\n']).to_owned())
    }

    /// Splits stdout at NUL.
    pub fn read_records(self) -> Result<Vec<BString>> {
        Ok(split_records(&self.read_bytes()?).map(BString::from).collect())
    }

    /// Returns `None` for exit code 1, with which git reports no match or a false condition.
    pub fn read_if_successful(self) -> Result<Option<Vec<u8>>> {
        let mut output = Vec::new();
        Ok((self.run_expecting(&[0, 1], &mut output)? == 0).then_some(output))
    }

    /// For input or output that may not fit in memory. `input` is read from its start.
    pub fn run_with_files(self, mut input: File, output: Stdio) -> Result<()> {
        let (subcommand, stderr) = (self.get_subcommand(), tempfile::tempfile()?);
        input.rewind()?;
        let mut command = self.into_command();
        command.stdin(input).stdout(output).stderr(stderr.try_clone()?);
        match Child::spawn(command)?.wait(Instant::now() + GIT_TIMEOUT, &Interrupt::default())? {
            Some(0) => Ok(()),
            code => Err(make_failure_error(&subcommand, code, Vec::new(), stderr)),
        }
    }

    fn get_subcommand(&self) -> String {
        self.arguments.first().map(|name| name.display().to_string()).unwrap_or_default()
    }

    /// Returns the exit code, which is one of `expected_codes`.
    fn run_expecting(mut self, expected_codes: &[i32], output: &mut impl Write) -> Result<i32> {
        let (subcommand, input) = (self.get_subcommand(), std::mem::take(&mut self.input));
        let stderr = tempfile::tempfile()?;
        let job = Job {
            command: self.into_command(),
            input,
            stderr: Some(stderr.try_clone()?.into()),
            timeout: GIT_TIMEOUT,
            // An interruption between these short steps would leave the index inconsistent.
            interrupt: &Interrupt::default(),
        };
        // Some subcommands report their error on stdout.
        let mut message = Vec::new();
        let code = job.run(|chunk| {
            message.extend(chunk.iter().take(MAX_ERROR_STDOUT_BYTES - message.len()));
            Ok(output.write_all(chunk)?)
        })?;
        match code {
            Some(code) if expected_codes.contains(&code) => Ok(code),
            code => Err(make_failure_error(&subcommand, code, message, stderr)),
        }
    }
}

/// `code` is `None` after a timeout.
fn make_failure_error(
    subcommand: &str,
    code: Option<i32>,
    mut output: Vec<u8>,
    mut stderr: File,
) -> anyhow::Error {
    if code.is_none() {
        return anyhow!(
            "`git {subcommand}` timed out after {}",
            text::format_duration(GIT_TIMEOUT)
        );
    }
    let _ = stderr.rewind().and_then(|()| stderr.read_to_end(&mut output));
    let output = text::truncate_line(&secrets::redact(&output.to_str_lossy()), 400);
    anyhow!("`git {subcommand}` failed: {output}")
}

pub fn split_records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}
