//! The run records in `.cyclopsctl/runs/`: one writer, one reader, and one fold, [`RunState`].

pub mod history;
mod jsonl;
mod paths;
mod python_export;
mod reader;
mod record;
mod run_lock;
mod state;
mod summary;
#[cfg(test)]
mod tests;
mod transcript;
mod writer;

pub use jsonl::{JsonlReader, JsonlWriter};
pub use paths::get_runs_directory;
pub use python_export::PythonExports;
pub use record::{Record, SERIAL_VERSION, VERSION};
pub use run_lock::{ActiveRun, RunLock, StopMode};
pub use state::{CheckResult, RetryWait, RunState};
pub use summary::Summary;
pub use transcript::prune_runs;
pub use writer::{EventWriter, Journal, Reporter};
