//! Imports other tools' plans. Each reader returns a `Plan`, and `merge` compares it with a tag.

mod backlog;
mod beads;
mod checkbox;
mod context;
mod discovery;
mod markdown;
mod matching;
mod merge;
mod ordering;
mod outline;
mod plan;
mod ralph;
mod record;
mod references;
mod source;
mod task_master;

pub use discovery::find_plans;
pub use merge::{ImportTarget, merge_plan};
pub use plan::{Plan, PlanFormat};
pub use record::{ConvertedRecord, ImportedRecord, TagImport};
pub use source::read_plan;
pub use task_master::parse_task_master_queue;
