//! Reads a run's reply from its event stream, with polling as the fallback.

use std::time::Duration;

use serde_json::Value;

use crate::blueprint::provider::error_response::ErrorResponse;
use crate::blueprint::provider::http::{HttpCall, RequestError};
use crate::blueprint::provider::{ProviderError, ProviderErrorKind};

const FINISHED: &str = "FINISHED";

pub fn wait_for_reply(
    call: HttpCall,
    path: &str,
    progress: &mut dyn FnMut(&str),
) -> Result<String, ProviderError> {
    let mut stream = RunStream { last_event_id: None, error: None, should_connect: true };
    loop {
        if stream.should_connect
            && let Some(text) = stream.read_reply(call, path, progress)
        {
            return Ok(text);
        }
        let wait = match call
            .fetch_json(call.build_get(path))
            .map_err(|error| call.convert_error(error))
        {
            Ok(run) => match run["status"].as_str().unwrap_or_default() {
                FINISHED => return Ok(run["result"].as_str().unwrap_or_default().into()),
                status @ ("ERROR" | "EXPIRED" | "CANCELLED") => {
                    let error = run.get("error").filter(|error| !error.is_null()).cloned();
                    return Err(make_run_error(call, status, error.or(stream.error)));
                }
                _ => None,
            },
            // The run continues on the server, so poll until the call timeout.
            Err(ProviderError { kind: ProviderErrorKind::Transient { wait }, .. }) => wait,
            Err(error) => return Err(error),
        };
        call.sleep_within_deadline(
            wait.unwrap_or(Duration::ZERO).max(call.service.settings.poll_interval),
        )?;
    }
}

struct RunStream {
    last_event_id: Option<String>,
    /// Data of the last `error` event. The polling endpoint may omit the error.
    error: Option<Value>,
    should_connect: bool,
}

impl RunStream {
    /// Returns the text of the `result` event. On any error returns `None`, and the caller polls.
    fn read_reply(
        &mut self,
        call: HttpCall,
        path: &str,
        progress: &mut dyn FnMut(&str),
    ) -> Option<String> {
        let mut request =
            call.build_get(&format!("{path}/stream")).header("Accept", "text/event-stream");
        if let Some(id) = &self.last_event_id {
            request = request.header("Last-Event-ID", id);
        }
        self.should_connect = false;
        for event in call.send_request(request).ok()?.into_events().map_while(Result::ok) {
            if event.id.is_some() {
                self.should_connect |= event.id != self.last_event_id;
                self.last_event_id = event.id;
            }
            let data: Value = serde_json::from_str(&event.data).unwrap_or_default();
            match (event.name.as_str(), data["text"].as_str()) {
                // `assistant` chunks include intermediate commentary, so they are not the reply.
                ("assistant", Some(chunk)) => progress(chunk),
                ("result", Some(text)) if data["status"] == FINISHED => return Some(text.into()),
                ("error", _) => self.error = Some(data),
                ("done", _) => break,
                _ => {}
            }
        }
        None
    }
}

fn make_run_error(call: HttpCall, status: &str, error: Option<Value>) -> ProviderError {
    match (status, error) {
        ("CANCELLED", _) => ProviderErrorKind::Rejected
            .with_message("the run was cancelled on Cursor's server", "try again"),
        (_, Some(error)) => {
            call.convert_error(RequestError::Rejected(ErrorResponse::from_body(&error)))
        }
        (_, None) => call.make_transient_error(format!(
            "ended the run with status {status} and no error message"
        )),
    }
}
