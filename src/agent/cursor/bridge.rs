//! The bridge process: startup, stderr handling and shutdown.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use reqwest::Url;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::connect_rpc::{RpcClient, make_protocol_error};
use super::executable::BridgeExecutable;
use crate::agent::stderr_tail::{self, StderrTail};
use crate::agent::{AgentEnvironment, BackendError, BackendErrorKind};
use crate::process::platform::HAS_POSIX_SHELL;
use crate::process::{Child, Interrupt, WaitError};
use crate::secrets::Secret;
use crate::{files, limits};

const READY_PREFIX: &str = "cursor-sdk-bridge ready ";
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, so that cleanup RPCs do not delay process exit.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);
/// Variable with shell code that the bridge evaluates before each agent command.
const PRELUDE_VARIABLE: &str = "__CURSOR_SANDBOX_ENV_RESTORE";

pub struct Bridge {
    pub client: RpcClient,
    pub stderr_tail: StderrTail,
    child: Option<Child>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ready {
    schema_version: u32,
    transport: String,
    protocol: String,
    url: String,
    auth_token_file: PathBuf,
}

impl Bridge {
    pub fn start(
        executable: &BridgeExecutable,
        environment: &AgentEnvironment,
        interrupt: &Interrupt,
    ) -> Result<Self, BackendError> {
        let make_start_error = |cause: &dyn std::fmt::Display| {
            BackendErrorKind::Disconnected
                .with_message(format!("Cursor's bridge did not start: {cause}"))
        };
        let mut command = executable.build_command().map_err(|error| make_start_error(&error))?;
        environment.apply_to_command(&mut command);
        set_path_prelude(&mut command);
        command.arg("--workspace").arg(&environment.root).env("CURSOR_SDK_CLIENT_LANGUAGE", "rust");
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child =
            Child::spawn(command).map_err(|error| make_start_error(&error.root_cause()))?;

        let (ready_sender, ready_line) = mpsc::channel();
        let stderr_tail = StderrTail::default();
        if let Some(stderr) = child.0.stderr.take() {
            let thread_tail = stderr_tail.clone();
            thread::spawn(move || {
                stderr_tail::drain_lines(stderr, |line| {
                    route_stderr_line(line, &ready_sender, &thread_tail)
                })
            });
        }
        let ready_line = interrupt
            .recv_deadline(&ready_line, Instant::now() + STARTUP_TIMEOUT)
            .map_err(|error| match error {
                WaitError::Interrupted(signal) => signal.into(),
                WaitError::TimedOut => {
                    stderr_tail.append_to_error(make_start_error(&"no ready line within 30s"))
                }
                WaitError::Disconnected => {
                    stderr_tail.append_to_error(make_start_error(&"the process exited"))
                }
            })?;
        Ok(Self { client: create_client(&ready_line)?, stderr_tail, child: Some(child) })
    }

    pub fn get_supervisor_pid(&self) -> Option<u32> {
        self.child.as_ref().map(|child| child.0.id())
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.take_if(|child| child.poll_exit_code().is_some());
        self.child.is_none()
    }

    /// Calls `method` even after a signal, and returns whether it succeeded.
    pub fn call_best_effort(&self, method: &'static str, request: Value) -> bool {
        let result =
            self.client.call_unary(method, request, CLEANUP_TIMEOUT, &Interrupt::default());
        result
            .map(|IgnoredAny| ())
            .map_err(|error| tracing::debug!("{method} failed: {error}"))
            .is_ok()
    }

    pub fn kill(mut self) {
        self.child = None;
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        if self.call_best_effort("SdkBridgeControlService/Shutdown", json!({})) {
            let _ = child.wait(Instant::now() + CLEANUP_TIMEOUT, &Interrupt::default());
        }
    }
}

/// Restores the first `PATH` entry before each agent command. The agent uses a login shell, whose
/// profile may overwrite `PATH` (Debian's does) or prepend another `cyclopsctl`.
fn set_path_prelude(command: &mut Command) -> Option<()> {
    let path = command.get_envs().find(|(name, _)| *name == "PATH" && HAS_POSIX_SHELL)?.1?;
    let bin_directory = env::split_paths(path).next()?;
    let bin_directory = shlex::try_quote(bin_directory.to_str()?).ok()?;
    let prelude = format!(
        r#"case "$PATH" in {bin_directory}:*) ;; *) export PATH={bin_directory}:"$PATH" ;; esac"#
    );
    command.env(PRELUDE_VARIABLE, prelude);
    Some(())
}

/// Never logs or quotes `ready_line`: in older bridge versions it contains the auth token.
fn create_client(ready_line: &str) -> Result<RpcClient, BackendError> {
    let ready: Ready = serde_json::from_str(ready_line)
        .map_err(|_| make_protocol_error("malformed ready line"))?;
    if (ready.schema_version, &*ready.transport, &*ready.protocol) != (1, "tcp", "connect") {
        return Err(make_protocol_error("unsupported `schemaVersion`, `transport` or `protocol`"));
    }
    let is_local = |url: &Url| {
        url.scheme() == "http"
            && matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"))
    };
    let url = Url::parse(&ready.url)
        .ok()
        .filter(is_local)
        .ok_or_else(|| make_protocol_error("`url` is not an HTTP loopback address"))?;
    let token =
        files::read_text(&ready.auth_token_file, limits::MAX_SETTINGS_FILE_BYTES).ok().flatten();
    let token = token.ok_or_else(|| make_protocol_error("cannot read `authTokenFile`"))?;
    // The bridge neither deletes nor rereads the token file.
    let is_bridge_directory = |directory: &&std::path::Path| {
        directory
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("cursor-sdk-bridge-"))
    };
    if let Some(directory) = ready.auth_token_file.parent().filter(is_bridge_directory) {
        let _ = fs::remove_file(&ready.auth_token_file).and_then(|()| fs::remove_dir(directory));
    }
    RpcClient::new(url, Secret::new(token.trim()))
}

/// Sends the ready line to `ready_sender`, logs SDK warnings, and buffers all other lines.
fn route_stderr_line(line: &str, ready_sender: &Sender<String>, stderr_tail: &StderrTail) {
    if let Some(ready) = line.strip_prefix(READY_PREFIX) {
        let _ = ready_sender.send(ready.to_owned());
    } else if line.starts_with("[cursor-sdk]") {
        tracing::warn!("{line}");
    } else {
        stderr_tail.push_line(line);
    }
}
