//! Child processes that cannot outlive this process.
//!
//! Each child runs under a supervisor: this executable, started with `SUPERVISOR_FLAG`. The
//! supervisor kills the child and its descendants when the child exits, on request, or when this
//! process exits.

mod cleanup;
mod descendants;
mod interrupt;
pub mod platform;
mod signal;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{self, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::clock::Deadline;

use cleanup::Cleanup;
pub use descendants::{DescendantTracker, Remainder};
pub use interrupt::{Interrupt, WaitError};
pub use signal::Signal;

const SUPERVISOR_FLAG: &str = "--supervise-for";
/// Replaces the program name, to run the next argument with the platform's shell.
const SHELL_FLAG: &str = "--shell";
/// Precedes the program name, to select `Cleanup::Remote`.
const LAUNCHER_FLAG: &str = "--launcher";
/// The exit code of a shell that cannot execute a program.
const SPAWN_FAILURE_EXIT_CODE: u8 = 127;
/// Removed from the environment of every child. The key is sent only in requests to the bridge.
pub const CURSOR_KEY_VARIABLE: &str = "CURSOR_API_KEY";

/// Builds a command that runs `program` under a supervisor.
pub fn build_command(program: impl AsRef<OsStr>) -> Result<Command> {
    let mut command = platform::build_supervisor_command()
        .context("cannot determine the path of the cyclopsctl executable")?;
    command.arg(SUPERVISOR_FLAG).arg(process::id().to_string()).arg(program);
    command.env_remove(CURSOR_KEY_VARIABLE).stdin(Stdio::null());
    Ok(command)
}

/// Builds a command for a `program` that starts no other process, and soon exits by itself.
pub fn build_unsupervised_command(program: &Path) -> Result<Command> {
    let mut command = platform::build_child_command(program)?;
    platform::set_new_process_group(&mut command);
    command.env_remove(CURSOR_KEY_VARIABLE).stdin(Stdio::null());
    Ok(command)
}

/// Builds a command that runs `line` with the platform's shell, under a supervisor.
pub fn build_shell_command(line: &str) -> Result<Command> {
    let mut command = build_command(SHELL_FLAG)?;
    command.arg(line);
    Ok(command)
}

/// Like `build_command`, but `program` has the time for `Cleanup::Remote` if this process is killed.
pub fn build_launcher_command(program: &str) -> Result<Command> {
    let mut command = build_command(LAUNCHER_FLAG)?;
    command.arg(program);
    Ok(command)
}

/// Returns whether this process descends from a supervisor that the process `parent_pid` started.
/// An ancestor with that id would be no proof: the id may be from another PID namespace.
pub fn is_supervised_for(parent_pid: u32) -> bool {
    let parent_pid = parent_pid.to_string();
    let mut lines =
        descendants::iter_ancestors(process::id()).filter_map(platform::get_command_line);
    lines.any(|line| line.split(' ').skip(1).take(2).eq([SUPERVISOR_FLAG, &parent_pid]))
}

/// Runs the supervisor and returns its exit code, if the first argument is `SUPERVISOR_FLAG`.
pub fn run_supervisor_if_requested(arguments: &[OsString]) -> Option<ExitCode> {
    let [_, flag, parent_pid, program, rest @ ..] = arguments else { return None };
    if flag != SUPERVISOR_FLAG {
        return None;
    }
    let parent_pid = parent_pid.to_str()?.parse().ok()?;
    let (cleanup, program, rest) = match rest {
        [launcher, rest @ ..] if program == LAUNCHER_FLAG => (Cleanup::Remote, launcher, rest),
        _ => (Cleanup::Local, program, rest),
    };
    let child = match rest {
        [line] if program == SHELL_FLAG => platform::build_shell_command(line),
        _ => {
            let mut child = platform::build_program_command(program);
            child.args(rest);
            child
        }
    };
    Some(ExitCode::from(platform::supervise_child(parent_pid, child, cleanup).unwrap_or_else(
        |error| {
            let _ = writeln!(io::stderr(), "cannot start {}: {error}", program.display());
            SPAWN_FAILURE_EXIT_CODE
        },
    )))
}

/// A running child process. Dropping it terminates the child and its descendants.
pub struct Child(pub process::Child);

impl Child {
    /// Consumes `command`, so that its copies of the child's pipes are closed.
    pub fn spawn(mut command: Command) -> Result<Self> {
        Ok(Self(command.spawn().context("cannot spawn a child process")?))
    }

    pub fn poll_exit_code(&mut self) -> Option<i32> {
        self.0.try_wait().ok().flatten().map(|status| status.code().unwrap_or(-1))
    }

    /// Returns the exit code, or `None` if the child is still running at `deadline`.
    pub fn wait(
        &mut self,
        deadline: Instant,
        interrupt: &Interrupt,
    ) -> Result<Option<i32>, Signal> {
        let (start, deadline) = (Instant::now(), Deadline::from_instant(deadline));
        loop {
            interrupt.check()?;
            let code = self.poll_exit_code();
            if code.is_some() || deadline.get_remaining().is_none() {
                return Ok(code);
            }
            sleep_with_backoff(start);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.poll_exit_code().is_none() {
            platform::request_termination(&mut self.0);
            let _ = self.0.wait();
        }
    }
}

/// Sleeps between two polls, for an eighth of the time since `start` and at most 25 ms.
pub fn sleep_with_backoff(start: Instant) {
    let delay = start.elapsed() / 8;
    thread::sleep(delay.clamp(Duration::from_micros(100), Duration::from_millis(25)));
}

/// A command to run to completion.
pub struct Job<'a> {
    pub command: Command,
    pub input: Vec<u8>,
    /// The destination of stderr. `None` merges it with stdout.
    pub stderr: Option<Stdio>,
    pub timeout: Duration,
    pub interrupt: &'a Interrupt,
}

impl Job<'_> {
    /// Passes each chunk to `on_output`, and returns the exit code, or `None` after `timeout`.
    pub fn run(self, mut on_output: impl FnMut(&[u8]) -> Result<()>) -> Result<Option<i32>> {
        let Self { mut command, input, stderr, timeout, interrupt } = self;
        let deadline = Deadline::from_timeout(timeout);
        let (mut reader, writer) = io::pipe()?;
        command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(stderr.unwrap_or(writer.into()));
        let mut child = Child::spawn(command)?;
        if let Some(mut stdin) = child.0.stdin.take() {
            thread::spawn(move || stdin.write_all(&input));
        }
        let (sender, chunks) = mpsc::sync_channel(4);
        thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                if sender.send(buffer[..length].to_vec()).is_err() {
                    break;
                }
            }
        });
        while let Some(remaining) = deadline.get_remaining() {
            // Polled before receiving, or output written just before the exit would be lost.
            let had_exited = child.poll_exit_code().is_some();
            let poll_deadline = Instant::now() + remaining.min(Duration::from_secs(1));
            match interrupt.recv_deadline(&chunks, poll_deadline) {
                Ok(chunk) => on_output(&chunk)?,
                Err(WaitError::Interrupted(signal)) => return Err(signal.into()),
                // Without a subreaper, an orphaned descendant can hold the pipe open.
                Err(WaitError::TimedOut) if !had_exited => {}
                Err(_) => break,
            }
        }
        Ok(child.wait(Instant::now() + deadline.get_remaining().unwrap_or_default(), interrupt)?)
    }
}
