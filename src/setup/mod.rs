//! Project setup. Every operation is non-destructive and idempotent.

mod analyze;
mod bootstrap;
mod config_file;
mod conflicting_rules;
mod node_test_command;
mod planner;
mod prd;
mod project_facts;
mod repair;
mod scaffold;
mod task_master_import;
mod task_validation;
mod test_command;

pub use analyze::{Selection, analyze_complexity};
pub use bootstrap::{AddedTasks, Bootstrap, Scoring};
pub use config_file::{ConfigFile, ConfigValues, OVERNIGHT_PROFILE};
pub use conflicting_rules::find_conflicting_rules;
pub use planner::Planner;
pub use prd::{Prd, PrdStatus};
pub use repair::{refresh_handover, repair_project};
pub use scaffold::{FileAction, FileOperation, QueueOrigin, ReplacePolicy, Scaffold};
pub use test_command::{DetectionSource, TestCommand, ensure_unattended_run_checked};
