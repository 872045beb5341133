//! Retains the last lines that a backend process logged, for the error message when it exits.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, PoisonError};

use super::{BackendError, BackendErrorKind};
use crate::{secrets, text};

const MAX_LINE_BYTES: u64 = 16 * 1024;
const MAX_LINE_COUNT: usize = 5;

#[derive(Clone, Default)]
pub struct StderrTail(Arc<Mutex<VecDeque<String>>>);

/// Calls `on_line` for each line of `stderr`. It reads to EOF, since a full pipe blocks the child.
pub fn drain_lines(stderr: impl Read, mut on_line: impl FnMut(&str)) {
    let (mut stderr, mut bytes) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes) {
        on_line(String::from_utf8_lossy(&bytes).trim());
        // The rest of an overlong line could start with a partial key, which is not redacted.
        if !bytes.ends_with(b"\n") {
            let _ = stderr.skip_until(b'\n');
        }
        bytes.clear();
    }
}

/// Matches the lines that Node prints after an uncaught error, which would evict the error message.
fn is_stack_trace_line(line: &str) -> bool {
    line.starts_with("at ")
        || line.starts_with("Node.js v")
        || !line.contains(char::is_alphanumeric)
}

impl StderrTail {
    pub fn push_line(&self, line: &str) {
        let line = text::truncate_line(&secrets::redact(line), 200);
        if is_stack_trace_line(&line) {
            return;
        }
        tracing::debug!("backend: {line}");
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if lines.len() == MAX_LINE_COUNT {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    /// Returns the retained lines as a suffix for a message, or an empty string.
    pub fn format_suffix(&self) -> String {
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let output = lines.make_contiguous().join(" | ");
        if output.is_empty() { output } else { format!("; its last output: {output}") }
    }

    /// Appends the retained lines to `error`, if it is a disconnection or a protocol error.
    pub fn append_to_error(&self, mut error: BackendError) -> BackendError {
        if matches!(error.kind, BackendErrorKind::Disconnected | BackendErrorKind::Protocol) {
            error.message += &self.format_suffix();
        }
        error
    }
}
