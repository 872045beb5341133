//! A whole run, from the preflight to the `on_finish` hook.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::coordinator::Coordinator;
use super::request::RunRequest;
use super::stop::convert_to_stop;
use crate::agent::Connector;
use crate::events::StopReason;
use crate::journal::{Reporter, Summary};
use crate::process::{self, Interrupt, Job};
use crate::{secrets, text};

const ON_FINISH_TIMEOUT: Duration = Duration::from_mins(1);
/// Shorter, because the sender of the signal is waiting for this process to exit.
const ON_FINISH_TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(5);
const MAX_ON_FINISH_OUTPUT_BYTES: usize = 64 * 1024;

/// Every error is reported in the summary, which `on_finish` has received.
pub fn execute_run(
    request: &RunRequest,
    connect: Connector,
    reporter: Box<dyn Reporter + Send>,
) -> Summary {
    let start = Instant::now();
    let prepared = crate::setup::ensure_unattended_run_checked(request.project)
        .and_then(|()| Coordinator::prepare(request, connect, reporter));
    let mut summary = match prepared {
        Ok((coordinator, plan)) => coordinator.execute(plan),
        Err(error) => Summary::from_stop(convert_to_stop(error.into(), StopReason::CouldNotStart)),
    };
    summary.seconds = start.elapsed().as_secs_f64();
    if let Err(error) = run_on_finish(request, &summary) {
        tracing::warn!("on_finish failed: {error:#}");
    }
    summary
}

fn run_on_finish(request: &RunRequest, summary: &Summary) -> Result<()> {
    let line = request.project.settings.on_finish.as_deref();
    let Some(line) = line.filter(|line| !line.trim().is_empty()) else { return Ok(()) };
    let mut command = process::build_shell_command(line)?;
    command.current_dir(&request.project.root);
    let input = format!("{}\n", secrets::redact(&serde_json::to_string(summary)?)).into_bytes();
    let (timeout, interrupt) = match request.interrupt.check() {
        Ok(()) => (ON_FINISH_TIMEOUT, &request.interrupt),
        Err(_) => (ON_FINISH_TIMEOUT_AFTER_SIGNAL, &Interrupt::default()),
    };
    let mut output = Vec::new();
    let code = Job { command, input, stderr: None, timeout, interrupt }.run(|chunk| {
        output.extend(chunk.iter().take(MAX_ON_FINISH_OUTPUT_BYTES - output.len()));
        Ok(())
    })?;
    let output = text::truncate_line(&secrets::redact(&String::from_utf8_lossy(&output)), 300);
    match code {
        Some(0) => Ok(()),
        Some(code) => bail!("it exited with code {code}: {output}"),
        None => bail!("it timed out after {}", text::format_duration(timeout)),
    }
}
