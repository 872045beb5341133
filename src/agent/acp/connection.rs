//! Spawns the agent process, and sends requests to it.
//!
//! Each of the three pipes has a thread, so that an agent that stops reading stdin or floods its
//! output cannot block the caller.

use std::io::Write;
use std::process::{ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, CancelNotification, CloseSessionRequest, Notification, PromptRequest,
    Request, SessionId,
};
use serde::Serialize;

use super::errors::make_stopped_error;
use super::launch::LaunchConfig;
use super::reader::{MessageReader, PendingRequest};
use super::turn::AcpTurn;
use super::wire::{AuthStatus, Outgoing, RpcResult};
use crate::agent::BackendError;
use crate::agent::BackendErrorKind::Disconnected;
use crate::agent::stderr_tail::{self, StderrTail};
use crate::process::{Child, Interrupt, WaitError};
use crate::text;

const MAX_UNSENT_LINES: usize = 256;

pub struct Connection {
    child: Child,
    outgoing: SyncSender<Outgoing>,
    pending: Sender<PendingRequest>,
    /// Set when the reader thread exits.
    fatal_error: Arc<OnceLock<BackendError>>,
    auth_status: Arc<Mutex<Option<AuthStatus>>>,
    stderr_tail: StderrTail,
    interrupt: Interrupt,
    rpc_timeout: Duration,
    last_request_id: i64,
}

impl Connection {
    pub fn open(launch: &LaunchConfig, interrupt: Interrupt) -> Result<Self, BackendError> {
        let spawned = launch.build_command().and_then(|mut command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            Child::spawn(command)
        });
        let mut child = spawned.map_err(|error| Disconnected.with_message(format!("{error:#}")))?;
        let pipes = (child.0.stdin.take(), child.0.stdout.take(), child.0.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(make_stopped_error());
        };

        let (outgoing, unsent) = mpsc::sync_channel(MAX_UNSENT_LINES);
        thread::spawn(move || write_lines(stdin, &unsent));
        let (stderr_tail, (eof_sender, stderr_eof)) = (StderrTail::default(), mpsc::channel());
        let tail = stderr_tail.clone();
        thread::spawn(move || {
            stderr_tail::drain_lines(stderr, |line| tail.push_line(line));
            drop(eof_sender);
        });
        let ((pending, receiver), fatal_error) = (mpsc::channel(), Arc::default());
        let reader = MessageReader::new(receiver, outgoing.clone(), stderr_tail.clone());
        let (reader_error, auth_status) = (Arc::clone(&fatal_error), reader.auth_status.clone());
        thread::spawn(move || reader.run(stdout, &stderr_eof, &reader_error));
        Ok(Self {
            child,
            outgoing,
            pending,
            fatal_error,
            auth_status,
            stderr_tail,
            interrupt,
            rpc_timeout: launch.rpc_timeout,
            last_request_id: 0,
        })
    }

    pub fn get_supervisor_pid(&self) -> u32 {
        self.child.0.id()
    }

    pub fn get_auth_status(&self) -> Option<AuthStatus> {
        self.auth_status.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_closed(&self) -> bool {
        self.fatal_error.get().is_some()
    }

    /// Sends a request, and waits up to `rpc_timeout` for its response.
    pub fn call_method(&mut self, method: &str, params: impl Serialize) -> RpcResult {
        let (id, request) = self.build_request(method, params);
        let (sender, response) = mpsc::channel();
        self.send_message(PendingRequest::Call(id, sender), request)?;
        let deadline = Instant::now() + self.rpc_timeout;
        self.interrupt.recv_deadline(&response, deadline).map_err(|error| match error {
            WaitError::Interrupted(signal) => signal.into(),
            WaitError::Disconnected => self.get_fatal_error(),
            WaitError::TimedOut => {
                let timeout = text::format_duration(self.rpc_timeout);
                let message = format!("the agent did not respond to `{method}` within {timeout}");
                self.stderr_tail.append_to_error(Disconnected.with_message(message))
            }
        })?
    }

    pub fn send_prompt(
        &mut self,
        params: PromptRequest,
        turn: AcpTurn,
    ) -> Result<(), BackendError> {
        let (id, request) = self.build_request(AGENT_METHOD_NAMES.session_prompt, params);
        self.send_message(PendingRequest::Prompt(id, Box::new(turn)), request)
    }

    /// With `should_close`, the turn ends only after the agent has also responded to `session/close`.
    pub fn cancel_turn(&mut self, session_id: SessionId, should_close: bool) {
        let follow_up = should_close.then(|| self.build_close_request(session_id.clone()));
        let notification = Outgoing::from_message(Notification {
            method: AGENT_METHOD_NAMES.session_cancel.into(),
            params: Some(CancelNotification::new(session_id)),
        });
        let _ = self.send_message(PendingRequest::Cancellation(follow_up), notification);
    }

    /// Does not wait for the response.
    pub fn close_session(&mut self, session_id: SessionId) {
        let (_, request) = self.build_close_request(session_id);
        let _ = self.outgoing.try_send(request);
    }

    /// Closes stdin, and waits up to `timeout` for the exit. Dropping `child` kills what remains.
    pub fn shut_down(mut self, timeout: Duration) {
        if self.outgoing.try_send(Outgoing::Eof).is_ok() {
            let _ = self.child.wait(Instant::now() + timeout, &Interrupt::default());
        }
    }

    fn build_close_request(&mut self, session_id: SessionId) -> (i64, Outgoing) {
        self.build_request(AGENT_METHOD_NAMES.session_close, CloseSessionRequest::new(session_id))
    }

    fn build_request(&mut self, method: &str, params: impl Serialize) -> (i64, Outgoing) {
        self.last_request_id += 1;
        let id = self.last_request_id;
        let request = Request { id: id.into(), method: method.into(), params: Some(params) };
        (id, Outgoing::from_message(request))
    }

    /// Registers `pending` before it sends `message`, so that the response cannot arrive first.
    fn send_message(&self, pending: PendingRequest, message: Outgoing) -> Result<(), BackendError> {
        self.pending.send(pending).map_err(|_| self.get_fatal_error())?;
        let result = self.outgoing.try_send(message);
        result.map_err(|_| Disconnected.with_message("the agent does not read its stdin"))
    }

    fn get_fatal_error(&self) -> BackendError {
        self.fatal_error.get().cloned().unwrap_or_else(make_stopped_error)
    }
}

/// Ignores write errors: they mean that the agent exited, which the reader thread reports.
fn write_lines(mut stdin: ChildStdin, unsent: &Receiver<Outgoing>) {
    while let Ok(Outgoing::Line(line)) = unsent.recv() {
        let _ = stdin.write_all(line.as_bytes());
    }
}
