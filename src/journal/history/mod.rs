//! Read-only access to finished and active runs, for the views.

mod record;
mod report;
mod runs;
mod task_cycles;
mod timeline;

pub use record::{CycleRecord, FileLineCounts, RunRecord};
pub use report::{CommitRange, ModelStatistics, Report};
pub use runs::{History, RunSnapshot, RunStatus};
pub use timeline::{EntryKind, TimelineEntry};

pub use super::transcript::TranscriptEntry;
