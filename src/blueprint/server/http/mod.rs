//! A minimal HTTP/1.1 server: one request per connection, one thread per connection.
//!
//! `tiny_http` neither sets socket timeouts nor exposes the socket, so a stalled client would hold
//! its thread and stream permit indefinitely, and a disconnect would be detected only by a failed
//! write.

mod connection;
mod error;
mod peer;
mod pending_connections;
mod request;
mod response;

pub use reqwest::StatusCode;

pub use self::connection::accept_connections;
pub use self::error::ApiError;
pub use self::peer::Peer;
pub use self::request::Request;
pub use self::response::{JSON, Response, to_json};
