//! Client for the Connect RPC protocol, with JSON encoding over HTTP/1.1.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use reqwest::Url;
use reqwest::blocking::{self, Response};
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agent::{BackendError, BackendErrorKind, classify};
use crate::limits::{MAX_AGENT_MESSAGE_BYTES, MIB};
use crate::process::{Interrupt, WaitError};
use crate::secrets::{self, Secret};
use crate::text;

const MESSAGE: u8 = 0;
const END_OF_STREAM: u8 = 2;

pub fn create_client_builder() -> blocking::ClientBuilder {
    blocking::Client::builder().user_agent(concat!("cyclopsctl/", env!("CARGO_PKG_VERSION")))
}

#[derive(Clone)]
pub struct RpcClient {
    http: blocking::Client,
    base: Url,
    token: Secret,
}

#[derive(Deserialize)]
struct WireError {
    code: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    details: Value,
}

impl From<WireError> for BackendError {
    fn from(error: WireError) -> Self {
        let mut backend_error = classify::classify_error(&error.code, &error.message);
        // Cursor's support needs the request id. `debug` is the JSON form of a protobuf detail.
        if let Some(id) = error.details[0]["debug"]["requestId"].as_str() {
            backend_error.message += &format!(" (request {})", text::truncate_line(id, 100));
        }
        backend_error
    }
}

impl RpcClient {
    pub fn new(base: Url, token: Secret) -> Result<Self, BackendError> {
        // Requests contain the API key, so disable proxies and redirects.
        let builder = create_client_builder().no_proxy().redirect(Policy::none());
        // No pooling: the bridge closes idle connections after 5s. No timeout: turns last hours.
        let builder = builder.pool_max_idle_per_host(0).timeout(None).tls_certs_only([]);
        Ok(Self { http: builder.build().map_err(make_connection_error)?, base, token })
    }

    fn send_post(
        &self,
        method: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Response, BackendError> {
        tracing::debug!("calling the bridge: {method}");
        let url = format!("{}sdk.v1.{method}", self.base);
        let request = self.http.post(url).bearer_auth(self.token.expose()).body(body);
        let response =
            request.header("Content-Type", content_type).send().map_err(make_connection_error)?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(read_json::<WireError>(response)?.into())
    }

    pub fn call_unary<T: DeserializeOwned + Send + 'static>(
        &self,
        method: &'static str,
        request: Value,
        timeout: Duration,
        interrupt: &Interrupt,
    ) -> Result<T, BackendError> {
        let client = self.clone();
        let call = move || {
            read_json(client.send_post(method, "application/json", request.to_string().into())?)
        };
        interrupt.run_with_timeout(timeout, call).unwrap_or_else(|error| {
            Err(match error {
                WaitError::Interrupted(signal) => signal.into(),
                _ => BackendErrorKind::Disconnected.with_message(format!(
                    "Cursor's bridge timed out after {}s in {method}",
                    timeout.as_secs()
                )),
            })
        })
    }

    pub fn open_stream(
        &self,
        method: &str,
        request: &Value,
    ) -> Result<FrameReader<BufReader<Response>>, BackendError> {
        let json = request.to_string();
        let length = u32::try_from(json.len())
            .map_err(|_| BackendErrorKind::Rejected.with_message("the request exceeds 4 GiB"))?;
        let body = [&[MESSAGE][..], &length.to_be_bytes(), json.as_bytes()].concat();
        Ok(FrameReader(BufReader::new(self.send_post(method, "application/connect+json", body)?)))
    }
}

/// Reads frames of one flag byte, a big-endian `u32` length and a JSON payload.
pub struct FrameReader<R>(R);

impl<R: Read> FrameReader<R> {
    /// Returns `None` at the end-of-stream frame. A failed stream has HTTP status 200, and reports
    /// its error only in that frame.
    pub fn read_message<T: DeserializeOwned>(&mut self) -> Result<Option<T>, BackendError> {
        #[derive(Deserialize)]
        struct End {
            error: Option<WireError>,
        }
        let mut header = [0; 5];
        self.0.read_exact(&mut header).map_err(make_connection_error)?;
        let [flag, length @ ..] = header;
        let length = u64::from(u32::from_be_bytes(length));
        if !matches!(flag, MESSAGE | END_OF_STREAM) {
            return Err(make_protocol_error(format!("unknown frame flag {flag}")));
        }
        if length > MAX_AGENT_MESSAGE_BYTES {
            let max_mib = MAX_AGENT_MESSAGE_BYTES / MIB;
            return Err(make_protocol_error(format!(
                "frame length {length} exceeds {max_mib} MiB"
            )));
        }
        let mut json = Vec::with_capacity(length.min(MIB) as usize);
        self.0.by_ref().take(length).read_to_end(&mut json).map_err(make_connection_error)?;
        if json.len() as u64 != length {
            return Err(make_connection_error(io::Error::from(io::ErrorKind::UnexpectedEof)));
        }
        if flag == MESSAGE {
            return serde_json::from_slice(&json).map(Some).map_err(make_protocol_error);
        }
        match serde_json::from_slice::<End>(&json).map_err(make_protocol_error)?.error {
            Some(error) => Err(error.into()),
            None => Ok(None),
        }
    }
}

fn read_json<T: DeserializeOwned>(response: Response) -> Result<T, BackendError> {
    let status = response.status();
    let mut body = Vec::new();
    response.take(MAX_AGENT_MESSAGE_BYTES).read_to_end(&mut body).map_err(make_connection_error)?;
    serde_json::from_slice(&body)
        .map_err(|error| make_protocol_error(format!("HTTP {status}, {error}")))
}

fn make_connection_error(error: impl Into<anyhow::Error>) -> BackendError {
    BackendErrorKind::Disconnected.with_message(format!(
        "the connection to Cursor's bridge was lost ({})",
        error.into().root_cause()
    ))
}

pub fn make_protocol_error(detail: impl std::fmt::Display) -> BackendError {
    let detail = text::truncate_line(&secrets::redact(&detail.to_string()), 200);
    BackendErrorKind::Protocol
        .with_message(format!("protocol error from Cursor's bridge: {detail}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encode_frame(flag: u8, json: &str) -> Vec<u8> {
        [&[flag][..], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat()
    }

    fn read_messages(bytes: &[u8]) -> (Vec<String>, Result<(), BackendErrorKind>) {
        let (mut frames, mut messages) = (FrameReader(bytes), Vec::new());
        loop {
            match frames.read_message() {
                Ok(Some(message)) => messages.push(message),
                end => return (messages, end.map(drop).map_err(|error| error.kind)),
            }
        }
    }

    #[test]
    fn invalid_frames_are_rejected_from_header() {
        assert_eq!(read_messages(b"\0\xff\xff\xff\xff").1, Err(BackendErrorKind::Protocol));
        assert_eq!(read_messages(b"<html>").1, Err(BackendErrorKind::Protocol));
        let error_frame = encode_frame(END_OF_STREAM, r#"{"error":{"code":"unauthenticated"}}"#);
        assert_eq!(read_messages(&error_frame).1, Err(BackendErrorKind::Unauthorized));
    }

    #[test]
    fn error_message_includes_request_id() {
        let error =
            r#"{"code":"internal","message":"No","details":[{"debug":{"requestId":"r-1"}}]}"#;
        let backend_error = BackendError::from(serde_json::from_str::<WireError>(error).unwrap());
        assert_eq!(backend_error.message, "No (request r-1)");
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn truncated_stream_is_reported_as_disconnected(messages: Vec<String>, length: prop::sample::Index) {
            let frames = messages.iter().map(|text| encode_frame(MESSAGE, &Value::from(&**text).to_string()));
            let bytes: Vec<u8> = frames.chain([encode_frame(END_OF_STREAM, "{}")]).flatten().collect();
            prop_assert_eq!(read_messages(&bytes), (messages.clone(), Ok(())));
            let (read, end) = read_messages(&bytes[..length.index(bytes.len())]);
            prop_assert!(messages.starts_with(&read));
            prop_assert_eq!(end, Err(BackendErrorKind::Disconnected));
        }
    }
}
