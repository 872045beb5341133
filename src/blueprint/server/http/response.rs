//! HTTP responses with a fixed or streamed body.

use std::io;

use reqwest::StatusCode;
use serde::Serialize;

use super::peer::Peer;
use crate::secrets;

pub const JSON: &str = "application/json";

pub struct Response {
    status: StatusCode,
    headers: Vec<(&'static str, String)>,
    pub(super) body: Body,
}

type Writer = Box<dyn FnOnce(&Peer) -> io::Result<()>>;

pub(super) enum Body {
    Bytes(Vec<u8>),
    Stream(Writer),
}

impl Response {
    pub fn new(status: StatusCode, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Body::Bytes(body.into()), status, headers: Vec::new() }
            .with_header("Content-Type", content_type)
    }

    pub fn from_json(body: &impl Serialize) -> Self {
        Self::new(StatusCode::OK, JSON, to_json(body))
    }

    pub fn no_content() -> Self {
        Self { status: StatusCode::NO_CONTENT, headers: Vec::new(), body: Body::Bytes(Vec::new()) }
    }

    /// The response ends when `write` returns.
    pub fn from_event_stream(write: impl FnOnce(&Peer) -> io::Result<()> + 'static) -> Self {
        Self { status: StatusCode::OK, headers: Vec::new(), body: Body::Stream(Box::new(write)) }
            .with_header("Content-Type", "text/event-stream")
            // Disables response buffering in nginx.
            .with_header("X-Accel-Buffering", "no")
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(super) fn format_head(&self) -> String {
        let mut head = format!("HTTP/1.1 {}\r\nConnection: close\r\n", self.status);
        head += "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n";
        match &self.body {
            Body::Bytes(bytes) if self.status != StatusCode::NO_CONTENT => {
                head += &format!("Content-Length: {}\r\n", bytes.len());
            }
            _ => {}
        }
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        head + "\r\n"
    }
}

/// Serializes `body` with secrets redacted.
pub fn to_json(body: &impl Serialize) -> String {
    secrets::redact(&serde_json::to_string(body).expect("all map keys are strings")).into()
}
