//! Runs the user's `git`. It never pushes.

mod baseline;
mod command;
mod commit;
mod exclusion;
mod head;
mod index;
mod message;
mod objects;
mod operation;
mod partial_checkout;
mod patch;
mod plan;
mod readiness;
mod reflog;
mod refs;
mod repository;
mod rollback;
mod status;
mod transfer;

pub use baseline::GitBaseline;
pub use command::{GitCommand, REFLOG_MARKER, REFLOG_VARIABLE, split_records};
pub use exclusion::{Exclusions, classify_new_file, has_credential_name};
pub use head::{HeadError, HeadState};
pub use message::{
    CONVENTIONAL_COMMIT_MESSAGE, DEFAULT_COMMIT_MESSAGE, append_agent_summary,
    append_check_summary, render_commit_message,
};
pub use objects::{ObjectDatabase, ObjectFormat};
pub use patch::SAVED_WORK_SUBJECT;
pub use plan::{ChangeSet, StagedScope};
pub use refs::format_waiting_branch;
pub use repository::Git;
pub use transfer::{CommitId, PackOrigin};
