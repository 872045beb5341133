//! The blueprint REST and event API: an HTTP adapter for `BlueprintService`.

mod auth;
mod bodies;
mod concurrency_limit;
mod documents;
mod event_stream;
mod handlers;
mod http;
mod listener;
mod openapi;
mod routes;
mod state;
mod swagger_ui;

pub use self::auth::{TOKEN_VARIABLE, WebOrigin};
pub use self::listener::{Server, ServerOptions};
pub use self::state::EventLogger;
