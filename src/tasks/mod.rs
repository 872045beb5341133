//! The task queue, in the Python tool's and Task Master's file formats.

mod append;
mod change;
mod complexity;
mod components;
mod coverage;
mod diff;
mod edit;
mod entry;
mod id;
mod import;
mod new_task;
mod order;
mod parse;
mod proposals;
mod queue;
mod record;
mod schedule;
mod score;
mod splice;
mod status;
mod store;
mod tag;
mod validate;

pub use change::{Dependents, Edit, Fields, QueueChange, StatusChange};
pub use complexity::Scores;
pub use coverage::Coverage;
pub use diff::{TaskDiff, TaskDiffKind, diff_queues};
pub use entry::TaskEntry;
pub use id::{IdAllocator, TaskId};
pub use import::{
    ImportTarget, Plan, PlanFormat, TagImport, find_plans, merge_plan, parse_task_master_queue,
    read_plan,
};
pub use new_task::NewTask;
pub use order::TaskOrder;
pub use proposals::Proposals;
pub use queue::Queue;
pub use record::Record;
pub use schedule::{Estimate, Schedule};
pub use score::Score;
pub use status::TaskStatus;
pub use store::{QueueLock, Store};
#[cfg(test)]
pub use tag::tests::build_tag as test_tag;
pub use tag::{DEFAULT_TAG, NextTask, Tag, Task};
pub use validate::{Diagnostic, Severity};
