//! Detects errors before the first paid turn, for `run` and `doctor`. It changes no file.

mod inputs;
mod readiness;
mod repository;
mod setup_files;
mod start_plan;

pub use inputs::{InputResults, load_update_prompt};
pub use readiness::{ensure_initial_check_passed, fetch_catalog, fetch_routes, resolve_routes};
pub use repository::ensure_ready_to_commit;
pub use setup_files::SetupFiles;
pub use start_plan::{Recovery, Start, StartPlan, plan_start};
