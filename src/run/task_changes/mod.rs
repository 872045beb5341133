//! The commands on a task's past cycles: `diff`, `undo` and `tasks retry`.

mod history;
mod retry;
mod undo;

pub use history::TaskHistory;
pub use retry::{RetrySource, retry_task};
pub use undo::{UndoDirection, UndoPlan};
