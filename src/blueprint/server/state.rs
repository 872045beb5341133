//! The state that all request handlers share.

use super::concurrency_limit::ConcurrencyLimit;
use super::event_stream::EventStreams;
use crate::blueprint::{BlueprintService, Event, ProviderConnection};

/// Called with the project id and each event.
pub type EventLogger = fn(&str, &Event);

pub struct AppState {
    pub service: BlueprintService,
    pub connection: ProviderConnection,
    pub log_event: EventLogger,
    pub event_streams: EventStreams,
    /// Counts generations and discovery turns, both of which call the provider.
    pub generation_limit: ConcurrencyLimit,
    pub stream_limit: ConcurrencyLimit,
}
