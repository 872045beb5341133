//! Blocking HTTP requests that end on a signal, the idle timeout or the call timeout.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde_json::Value;

use super::credentials::Credentials;
use super::error_response::ErrorResponse;
use super::presets::{Hosting, ProviderName, ProviderPreset};
use super::settings::{CALL_TIMEOUT_VARIABLE, CallSettings, IDLE_TIMEOUT_VARIABLE};
use super::sse::{SseEvent, SseReader, make_size_error};
use super::{ProviderError, ProviderErrorKind};
use crate::limits::MAX_MODEL_REPLY_BYTES;
use crate::process::{Interrupt, WaitError};
use crate::text;

pub struct Service {
    pub preset: &'static ProviderPreset,
    pub credentials: Credentials,
    pub settings: CallSettings,
    client: Client,
}

impl Service {
    pub fn new(
        preset: &'static ProviderPreset,
        credentials: Credentials,
        settings: CallSettings,
    ) -> Result<Self> {
        let mut builder = Client::builder()
            .user_agent(concat!("cyclopsctl/", env!("CARGO_PKG_VERSION")))
            // A redirect could send the API key to another URL.
            .redirect(reqwest::redirect::Policy::none());
        if matches!(credentials.base_url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        if credentials.base_url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().context("cannot create the HTTP client")?;
        Ok(Self { preset, credentials, settings, client })
    }

    pub fn start_call<'a>(&'a self, interrupt: &'a Interrupt, timeout: Duration) -> HttpCall<'a> {
        HttpCall { service: self, interrupt, started_at: Instant::now(), timeout }
    }
}

/// Requests that share one deadline.
#[derive(Clone, Copy)]
pub struct HttpCall<'a> {
    pub service: &'a Service,
    pub started_at: Instant,
    interrupt: &'a Interrupt,
    timeout: Duration,
}

pub enum RequestError {
    /// The service returned an error response.
    Rejected(ErrorResponse),
    /// No complete response arrived, so the request may or may not have taken effect.
    Failed(ProviderError),
}

impl From<ProviderError> for RequestError {
    fn from(error: ProviderError) -> Self {
        Self::Failed(error)
    }
}

impl<'a> HttpCall<'a> {
    pub fn build_get(&self, path: &str) -> RequestBuilder {
        self.build_request(reqwest::Method::GET, path)
    }

    pub fn build_post(&self, path: &str) -> RequestBuilder {
        self.build_request(reqwest::Method::POST, path)
    }

    fn build_request(&self, method: reqwest::Method, path: &str) -> RequestBuilder {
        let Credentials { base_url, key, .. } = &self.service.credentials;
        // `receive_value` expires first. This timeout only ends the detached reader thread.
        let timeout = self.get_remaining_time() + Duration::from_secs(1);
        let request = self.service.client.request(method, format!("{base_url}{path}"));
        key.iter().fold(request.timeout(timeout), |request, key| match self.service.preset.name {
            ProviderName::Anthropic => request.header("x-api-key", key.expose()),
            _ => request.bearer_auth(key.expose()),
        })
    }

    pub fn fetch_json(&self, request: RequestBuilder) -> Result<Value, RequestError> {
        Ok(self.send_request(request)?.read_json()?)
    }

    pub fn send_request(&self, request: RequestBuilder) -> Result<Response<'a>, RequestError> {
        self.ensure_active()?;
        let (head_sender, head) = mpsc::sync_channel(1);
        let (body_sender, body) = mpsc::sync_channel(4);
        thread::spawn(move || stream_response(request, &head_sender, &body_sender));
        let (status, headers) = self.receive_value(&head)?;
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_stream = content_type.is_some_and(|name| name.starts_with("text/event-stream"));
        let body = Body { call: *self, chunks: body, chunk: Cursor::default(), has_ended: false };
        let response = Response { is_stream, body };
        if status.is_success() {
            return Ok(response);
        }
        let text = response.read_text()?;
        Err(RequestError::Rejected(ErrorResponse::from_http(status, &headers, &text)))
    }

    pub fn sleep_within_deadline(&self, duration: Duration) -> Result<(), ProviderError> {
        self.interrupt.sleep(duration.min(self.get_remaining_time()))?;
        self.ensure_active()
    }

    pub fn ensure_active(&self) -> Result<(), ProviderError> {
        self.interrupt.check()?;
        if self.get_remaining_time().is_zero() { Err(self.make_timeout_error()) } else { Ok(()) }
    }

    pub fn convert_error(&self, error: RequestError) -> ProviderError {
        match error {
            RequestError::Rejected(response) => response
                .to_provider_error(self.service.preset, self.service.credentials.key_variable),
            RequestError::Failed(error) => error,
        }
    }

    /// Returns a retryable error whose message is the provider name followed by `detail`.
    pub fn make_transient_error(&self, detail: impl std::fmt::Display) -> ProviderError {
        let name = self.service.preset.name;
        ProviderErrorKind::Transient { wait: None }
            .with_message(format!("{name} {detail}"), "try again")
    }

    fn get_remaining_time(&self) -> Duration {
        self.timeout.saturating_sub(self.started_at.elapsed())
    }

    fn receive_value<T>(&self, channel: &Receiver<io::Result<T>>) -> Result<T, ProviderError> {
        let timeout = self.get_remaining_time().min(self.service.settings.idle_timeout);
        match self.interrupt.recv_deadline(channel, Instant::now() + timeout) {
            Ok(received) => received.map_err(|error| self.convert_io_error(error)),
            Err(WaitError::Interrupted(signal)) => Err(signal.into()),
            Err(WaitError::TimedOut) => Err(self.make_timeout_error()),
            Err(WaitError::Disconnected) => Err(self.make_transient_error("closed the connection")),
        }
    }

    fn make_timeout_error(&self) -> ProviderError {
        let (detail, time, variable) = if self.get_remaining_time().is_zero() {
            ("timed out after", self.timeout, CALL_TIMEOUT_VARIABLE)
        } else {
            ("was idle for", self.service.settings.idle_timeout, IDLE_TIMEOUT_VARIABLE)
        };
        let message =
            format!("{} {detail} {}", self.service.preset.name, text::format_duration(time));
        ProviderErrorKind::Transient { wait: None }
            .with_message(message, format!("try again, or raise {variable}"))
    }

    pub fn convert_io_error(&self, error: io::Error) -> ProviderError {
        let ProviderPreset { name, hosting, url_variable, .. } = self.service.preset;
        let error = match error.downcast::<ProviderError>() {
            Ok(error) => return error,
            Err(error) => error,
        };
        if error.kind() == io::ErrorKind::FileTooLarge {
            let message = format!("{name}: {error}");
            return ProviderErrorKind::Rejected.with_message(message, "try another model");
        }
        let address = self.service.credentials.base_url.origin().ascii_serialization();
        let error = anyhow::Error::from(error);
        let hint = match hosting {
            Hosting::Remote => "check the network, and try again".to_owned(),
            Hosting::Local => format!("start the server, or set {url_variable} to its URL"),
        };
        let message =
            format!("the connection to {name} at {address} failed: {}", error.root_cause());
        ProviderErrorKind::Transient { wait: None }.with_message(message, hint)
    }
}

/// Sends the status and headers to `head`, then body chunks to `body`, ending with an empty chunk.
/// Closes the connection when a receiver is dropped.
fn stream_response(
    request: RequestBuilder,
    head: &SyncSender<io::Result<(StatusCode, HeaderMap)>>,
    body: &SyncSender<io::Result<Vec<u8>>>,
) {
    let mut response = match request.send() {
        Ok(response) => response,
        Err(error) => {
            let _ = head.send(Err(io::Error::other(error)));
            return;
        }
    };
    let mut is_open = head.send(Ok((response.status(), response.headers().clone()))).is_ok();
    let mut buffer = [0; 16 * 1024];
    while is_open {
        let chunk = response.read(&mut buffer).map(|length| buffer[..length].to_vec());
        let is_last = !chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
        is_open = body.send(chunk).is_ok() && !is_last;
    }
}

pub struct Response<'a> {
    pub is_stream: bool,
    body: Body<'a>,
}

impl<'a> Response<'a> {
    pub fn into_events(self) -> impl Iterator<Item = Result<SseEvent, ProviderError>> + 'a {
        let call = self.body.call;
        let mut events = SseReader::new(BufReader::new(self.body));
        std::iter::from_fn(move || {
            events.read_event().map_err(|error| call.convert_io_error(error)).transpose()
        })
    }

    pub fn read_json(self) -> Result<Value, ProviderError> {
        let call = self.body.call;
        let text = self.read_text()?;
        serde_json::from_str(&text).map_err(|_| {
            call.make_transient_error(format!("sent a body that is not valid JSON: {text}"))
        })
    }

    fn read_text(self) -> Result<String, ProviderError> {
        let (call, mut bytes) = (self.body.call, Vec::new());
        let result = self.body.take(MAX_MODEL_REPLY_BYTES + 1).read_to_end(&mut bytes);
        if result.map_err(|error| call.convert_io_error(error))? as u64 > MAX_MODEL_REPLY_BYTES {
            return Err(call.convert_io_error(make_size_error()));
        }
        Ok(String::from_utf8_lossy_owned(bytes))
    }
}

struct Body<'a> {
    call: HttpCall<'a>,
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.has_ended {
            let chunk = self.call.receive_value(&self.chunks).map_err(io::Error::other)?;
            self.has_ended = chunk.is_empty();
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}
