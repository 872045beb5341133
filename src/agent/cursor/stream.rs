//! Reads one turn's stream until its result frame, and reconnects if the stream is interrupted.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::connect_rpc::RpcClient;
use super::messages::{self, MessageDecoder};
use crate::agent::stderr_tail::StderrTail;
use crate::agent::{BackendError, BackendErrorKind, TurnEvent, classify};

/// Consecutive reconnects without a new message before the turn fails as `Disconnected`.
const MAX_RECONNECTS_WITHOUT_PROGRESS: u32 = 4;
/// A connection that stays open this long counts as progress, even if the agent is idle.
const MIN_HEALTHY_STREAM_DURATION: Duration = Duration::from_secs(10);

pub fn spawn_turn_reader(
    client: RpcClient,
    stderr_tail: StderrTail,
    request: Value,
) -> Receiver<TurnEvent> {
    let (events, receiver) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut turn = TurnStream { events, run_id: None, decoder: MessageDecoder::default() };
        let outcome = turn
            .read_until_result(&client, &request)
            .map_err(|error| stderr_tail.append_to_error(error));
        let _ = turn.events.send(TurnEvent::Ended(outcome));
    });
    receiver
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame {
    sdk_message: Option<Envelope>,
    result: Option<RunEnd>,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default, rename = "type")]
    kind: String,
    #[serde(default)]
    message: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RunEnd {
    run_id: Option<String>,
    status: String,
    error_code: String,
    result: RunDetails,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RunDetails {
    error_message: Option<String>,
    usage: Value,
}

struct TurnStream {
    events: SyncSender<TurnEvent>,
    run_id: Option<String>,
    decoder: MessageDecoder,
}

impl TurnStream {
    fn read_until_result(
        &mut self,
        client: &RpcClient,
        request: &Value,
    ) -> Result<(), BackendError> {
        let mut result = self.read_stream(client, "SdkAgentService/Send", request);
        let (mut max_message_count, mut stalled_reconnects) = (self.decoder.message_count, 0);
        loop {
            let error = match result {
                Ok(end) => return self.handle_result(end),
                Err(error) => error,
            };
            // The run continues after a disconnect, so reconnect instead of resending the prompt.
            let Some(run) =
                self.run_id.clone().filter(|_| error.kind != BackendErrorKind::Protocol)
            else {
                return Err(error);
            };
            if stalled_reconnects == MAX_RECONNECTS_WITHOUT_PROGRESS {
                return Err(BackendErrorKind::Disconnected.with_message(error));
            }
            tracing::info!("reconnecting to run {run}: {error}");
            thread::sleep(Duration::from_millis(25) * stalled_reconnects);
            self.decoder.mark_reconnected();
            let connected_at = Instant::now();
            result = self.read_stream(client, "SdkAgentService/ObserveRun", &json!({"runId": run}));
            let made_progress = self.decoder.message_count > max_message_count
                || connected_at.elapsed() > MIN_HEALTHY_STREAM_DURATION;
            stalled_reconnects = if made_progress { 0 } else { stalled_reconnects + 1 };
            max_message_count = max_message_count.max(self.decoder.message_count);
        }
    }

    fn read_stream(
        &mut self,
        client: &RpcClient,
        method: &str,
        request: &Value,
    ) -> Result<RunEnd, BackendError> {
        let mut frames = client.open_stream(method, request)?;
        // A frame with neither field is a keep-alive, which does not count as agent activity.
        while let Some(Frame { sdk_message, result }) = frames.read_message()? {
            if let Some(Envelope { kind, message }) = sdk_message {
                self.record_run_id(message["run_id"].as_str());
                for event in self.decoder.decode_message(&kind, &message) {
                    let _ = self.events.send(event);
                }
            }
            if let Some(end) = result {
                self.record_run_id(end.run_id.as_deref());
                // A partially read stream can hang the bridge, so drain it in the background.
                thread::spawn(
                    move || while let Ok(Some(serde::de::IgnoredAny)) = frames.read_message() {},
                );
                return Ok(end);
            }
        }
        Err(BackendErrorKind::Disconnected
            .with_message("Cursor's bridge ended the stream without a result"))
    }

    fn record_run_id(&mut self, run: Option<&str>) {
        if let (None, Some(run)) = (&self.run_id, run) {
            self.run_id = Some(run.to_owned());
            let _ = self.events.send(TurnEvent::Started { run: run.to_owned() });
        }
    }

    fn handle_result(&mut self, end: RunEnd) -> Result<(), BackendError> {
        if let Some(usage) = messages::parse_usage(&end.result.usage) {
            let _ = self.events.send(TurnEvent::Usage(usage));
        }
        match end.status.trim_start_matches("RUN_LIFECYCLE_STATUS_") {
            "FINISHED" => Ok(()),
            "CANCELLED" => {
                Err(BackendErrorKind::Cancelled.with_message("the agent's run was cancelled"))
            }
            "EXPIRED" => Err(BackendErrorKind::Unknown.with_message("the agent's run expired")),
            _ => Err(classify::classify_error(
                &end.error_code,
                end.result.error_message.as_ref().unwrap_or(&self.decoder.status_text),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_run_is_classified_by_sdk_error_code() {
        for (code, expected) in [
            ("rate_limited", BackendErrorKind::Transient),
            ("invalid_model", BackendErrorKind::Rejected),
            ("unknown_agent", BackendErrorKind::UnknownAgent),
            ("unauthenticated", BackendErrorKind::Unauthorized),
            ("a_new_code", BackendErrorKind::Unknown),
        ] {
            let events = mpsc::sync_channel(1).0;
            let mut turn = TurnStream { events, run_id: None, decoder: MessageDecoder::default() };
            let end = json!({"status": "RUN_LIFECYCLE_STATUS_ERROR", "errorCode": code});
            let error = turn.handle_result(RunEnd::deserialize(end).unwrap()).unwrap_err();
            assert_eq!(error.kind, expected, "{code}");
        }
    }
}
