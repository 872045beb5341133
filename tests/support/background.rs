//! A child process that runs concurrently with the test, and is killed on drop.

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use super::{CommandOutput, wait_until};

pub struct BackgroundProcess {
    child: Child,
    read_stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl BackgroundProcess {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        #[cfg(unix)]
        reset_sighup_handler(&mut command);
        Self { child: command.spawn().unwrap(), read_stdout: stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[cfg(unix)]
    pub fn send_signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Returns the output written so far.
    pub fn read_stdout(&self) -> String {
        read_output_file(&self.read_stdout)
    }

    pub fn read_stderr(&self) -> String {
        read_output_file(&self.stderr)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Returns whether `text` is on either stream.
    pub fn has_output(&self, text: &str) -> bool {
        [&self.read_stdout, &self.stderr].iter().any(|file| read_output_file(file).contains(text))
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        wait_until(&format!("the output contains {text:?}"), || self.has_output(text));
    }

    #[track_caller]
    pub fn wait_for_exit(mut self) -> CommandOutput {
        wait_until("the process exits", || self.has_exited());
        let code = self.child.wait().unwrap().code();
        CommandOutput {
            code,
            stdout: read_output_file(&self.read_stdout),
            stderr: read_output_file(&self.stderr),
        }
    }

    pub fn kill(mut self) -> CommandOutput {
        self.child.kill().unwrap();
        self.wait_for_exit()
    }
}

/// Under `nohup` the test process ignores SIGHUP, and the child would inherit that disposition.
#[cfg(unix)]
fn reset_sighup_handler(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    use nix::sys::signal::{SIGHUP, SigHandler, signal};

    // SAFETY: `signal` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(signal(SIGHUP, SigHandler::SigDfl).map(drop)?)) };
}

fn read_output_file(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
