//! Terminal output. This module has no control logic.

pub mod blueprint;
mod diagnostics;
pub mod evidence;
pub mod findings;
mod format;
mod install;
mod line;
mod live;
pub mod log;
mod output;
mod plain_reporter;
mod progress;
pub mod report;
mod screen;
pub mod status;
pub mod summary;
mod table;

pub use diagnostics::{Verbosity, init_diagnostics};
pub use install::InstallBar;
pub use line::{Line, TextStyle};
pub use output::{print_error, print_json, print_stderr, print_stdout, print_warning};
pub use progress::ProgressReporter;
pub use screen::Screen;
pub use table::{Layout, Table};
