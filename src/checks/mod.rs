//! Runs the project's checks, and reads their test reports.

mod executor;
mod inventory;
mod invocation;
mod log;
mod report_formats;
mod report_request;
mod runner;
mod shell;
pub mod test_runners;

pub use executor::{CheckExecutor, CheckOutcome, CheckResults};
pub use inventory::{Inventory, TestReport};
pub use invocation::select_test_files;
pub use runner::{CheckRun, CheckRunner, select_error_lines};
pub use shell::list_simple_commands;
