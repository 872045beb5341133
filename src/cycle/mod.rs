//! One task in one workspace. A cycle has no access to other cycles or to the run.

mod approved_changes;
mod base_check;
mod commit;
mod context;
mod discarded_work;
mod error;
mod frozen_inputs;
mod git_state;
mod lifecycle;
mod merge;
mod merge_protocol;
mod notes;
mod phases;
mod retry;
mod review;
mod review_prompt;
mod reviewer;
mod rollback;
mod spec;
mod task_text;
mod turn;

pub use commit::TaskCommit;
pub use context::{RunContext, Worker};
pub use error::CycleError;
pub use merge_protocol::{MergeClient, MergeRequest, MergeResponse, MergeSender, WorkflowUpdate};
pub use phases::run_cycle;
pub use reviewer::validate_review_settings;
pub use spec::{CycleOrigin, CycleResult, CycleSpec, VerifyPolicy};
