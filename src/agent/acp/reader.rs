//! Reads the agent's stdout, during and between turns, and responds to the agent's requests.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use agent_client_protocol_schema::v1::{
    CLIENT_METHOD_NAMES, Error, RequestId, RequestPermissionOutcome, RequestPermissionResponse,
    Response, SelectedPermissionOutcome,
};
use serde_json::value::RawValue;

use super::errors::{self, make_protocol_error};
use super::turn::AcpTurn;
use super::wire::{AuthStatus, Incoming, Outgoing, RpcResult, parse_payload};
use crate::agent::stderr_tail::StderrTail;
use crate::agent::{BackendError, BackendErrorKind};
use crate::limits::{MAX_AGENT_MESSAGE_BYTES, MIB};

/// Agents may print a banner or log lines to stdout. More consecutive lines are a protocol error.
const MAX_NON_PROTOCOL_LINES: u32 = 100;
const BUFFER_BYTES: usize = 64 * 1024;
const STDERR_EOF_TIMEOUT: Duration = Duration::from_millis(500);

/// A message that the reader must know of before the agent can respond to it.
pub enum PendingRequest {
    Call(i64, Sender<RpcResult>),
    Prompt(i64, Box<AcpTurn>),
    /// Has an optional request to send after the prompt's response. Its response ends the turn.
    Cancellation(Option<(i64, Outgoing)>),
}

struct ActiveTurn {
    turn: Box<AcpTurn>,
    request_id: i64,
    follow_up: Option<(i64, Outgoing)>,
}

pub struct MessageReader {
    pending: Receiver<PendingRequest>,
    outgoing: SyncSender<Outgoing>,
    stderr_tail: StderrTail,
    calls: HashMap<i64, Sender<RpcResult>>,
    active: Option<ActiveTurn>,
    /// The latest `auth/status_update`.
    pub auth_status: Arc<Mutex<Option<AuthStatus>>>,
}

impl MessageReader {
    pub fn new(
        pending: Receiver<PendingRequest>,
        outgoing: SyncSender<Outgoing>,
        stderr_tail: StderrTail,
    ) -> Self {
        Self {
            pending,
            outgoing,
            stderr_tail,
            calls: HashMap::new(),
            active: None,
            auth_status: Arc::default(),
        }
    }

    /// Reads until EOF or a protocol error, then sets `fatal_error` and fails the active turn.
    pub fn run(
        mut self,
        stdout: impl Read,
        stderr_eof: &Receiver<()>,
        fatal_error: &OnceLock<BackendError>,
    ) {
        let Err(error) = self.read_messages(BufReader::with_capacity(BUFFER_BYTES, stdout));
        if error.kind == BackendErrorKind::Disconnected {
            let _ = stderr_eof.recv_timeout(STDERR_EOF_TIMEOUT);
        }
        let error = fatal_error.get_or_init(|| self.stderr_tail.append_to_error(error));
        self.register_pending_requests();
        if let Some(active) = self.active {
            active.turn.fail(error.clone());
        }
    }

    fn read_messages(&mut self, mut stdout: impl BufRead) -> Result<Infallible, BackendError> {
        let (mut bytes, mut skipped_count) = (Vec::new(), 0);
        let max_bytes = MAX_AGENT_MESSAGE_BYTES;
        while let Ok(1..) = stdout.by_ref().take(max_bytes + 1).read_until(b'\n', &mut bytes) {
            if bytes.len() as u64 > max_bytes {
                let detail = format!("a line longer than the limit of {} MiB", max_bytes / MIB);
                return Err(make_protocol_error(detail));
            }
            let mut line = String::from_utf8_lossy(&bytes);
            // JSON has no raw ESC, but a shell profile or a wrapper may set the terminal's title.
            if line.contains('\x1b') {
                line = anstream::adapter::strip_str(&line).to_string().into();
            }
            match serde_json::from_str::<Incoming>(&line) {
                Ok(message) if message.jsonrpc.is_some() => {
                    skipped_count = 0;
                    self.register_pending_requests();
                    self.handle_message(message)?;
                }
                // The agent exited before it wrote the newline.
                _ if !bytes.ends_with(b"\n") => self.stderr_tail.push_line(&line),
                _ => {
                    self.stderr_tail.push_line(&line);
                    skipped_count += 1;
                    // A malformed message may be the response to a pending request.
                    if line.contains("\"jsonrpc\"") || skipped_count > MAX_NON_PROTOCOL_LINES {
                        return Err(make_protocol_error("output that is not JSON-RPC"));
                    }
                }
            }
            bytes.clear();
            bytes.shrink_to(BUFFER_BYTES);
        }
        Err(BackendErrorKind::Disconnected.with_message("the agent exited"))
    }

    fn register_pending_requests(&mut self) {
        for request in self.pending.try_iter() {
            match (request, &mut self.active) {
                (PendingRequest::Call(id, sender), _) => _ = self.calls.insert(id, sender),
                (PendingRequest::Prompt(request_id, turn), active) => {
                    *active = Some(ActiveTurn { turn, request_id, follow_up: None })
                }
                (PendingRequest::Cancellation(follow_up), Some(active)) => {
                    active.turn.cancel();
                    active.follow_up = follow_up;
                }
                (PendingRequest::Cancellation(_), None) => {}
            }
        }
    }

    /// The two sides' request ids can collide, so only `method` distinguishes a request from a response.
    fn handle_message(&mut self, message: Incoming) -> Result<(), BackendError> {
        let params = message.params.map_or("{}", RawValue::get);
        match (message.method, message.id) {
            (Some(method), Some(id)) => self.handle_request(&method, id, params),
            (Some(method), None) if method == CLIENT_METHOD_NAMES.session_update => {
                self.active.iter_mut().for_each(|active| active.turn.handle_notification(params))
            }
            (Some(method), None) if method == CLIENT_METHOD_NAMES.auth_status_update => {
                *self.auth_status.lock().unwrap_or_else(PoisonError::into_inner) =
                    parse_payload(params)
            }
            (Some(method), None) => tracing::debug!("ignored the notification {method:?}"),
            (None, Some(id)) => {
                let response = match &message.error {
                    Some(error) => Err(errors::classify_rpc_error(error)),
                    None => Ok(message.result.unwrap_or_default()),
                };
                // An agent may return a numeric id as a string.
                if let Ok(id) = id.to_string().parse() {
                    self.handle_response(id, response);
                }
            }
            (None, None) => {
                let error = errors::classify_rpc_error(&message.error.unwrap_or_default());
                return Err(make_protocol_error(format!("a response without an id ({error})")));
            }
        }
        Ok(())
    }

    fn handle_request(&mut self, method: &str, id: RequestId, params: &str) {
        let result = if method == CLIENT_METHOD_NAMES.session_request_permission {
            let turn = self.active.as_mut().map(|active| &mut active.turn);
            let outcome = match turn.and_then(|turn| turn.decide_permission(params)) {
                Some(id) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)),
                None => RequestPermissionOutcome::Cancelled,
            };
            Ok(RequestPermissionResponse::new(outcome))
        } else {
            tracing::debug!("rejected the unsupported request {method:?}");
            Err(Error::method_not_found())
        };
        let _ = self.outgoing.send(Outgoing::from_message(Response::new(id, result)));
    }

    fn handle_response(&mut self, id: i64, response: RpcResult) {
        if let Some(sender) = self.calls.remove(&id) {
            let _ = sender.send(response);
        } else if let Some(active) = self.active.take_if(|active| active.request_id == id) {
            let ActiveTurn { mut turn, follow_up, .. } = active;
            turn.report_usage(&response);
            let Some((request_id, request)) = follow_up else { return turn.finish(response) };
            self.active = Some(ActiveTurn { turn, request_id, follow_up: None });
            let _ = self.outgoing.send(request);
        }
    }
}
