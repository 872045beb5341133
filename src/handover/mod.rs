//! The handover: the prompt file that specifies the next task and its context.

mod file;
mod markdown;
mod marker;
mod prd_path;
mod writer;

pub use file::{Handover, HandoverSnapshot};
pub use markdown::escape_markdown;
pub use marker::Marker;
pub use prd_path::{find_prd_path, get_last_parsed_path, read_prd_text, read_requirements};
pub use writer::{HandoverWriter, RULES_HEADING, SyncResult};
