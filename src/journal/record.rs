//! One line of a journal.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::events::{CycleId, Event};

/// Incremented when an older reader would misinterpret a journal.
pub const VERSION: u32 = 2;
/// Written unless cycles run in worktrees, so that older versions can read the journal.
pub const SERIAL_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    #[serde(flatten)]
    pub metadata: Metadata,
}

#[derive(Serialize, Deserialize)]
pub struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycle_id: Option<CycleId>,
    /// Set on `CycleStarted` if other cycles are open, so that a reader knows how far to seek back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest_open_cycle_id: Option<CycleId>,
    /// Set on `CycleStarted`, since a reader skips the earlier events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_workers: Vec<String>,
    #[serde(default)]
    pub time: Timestamp,
}
