//! `.cyclopsctl/blueprints/`: the database, plus a lock file and a call log per blueprint.

mod calls;
mod database;
mod export;

pub use self::calls::{CallOutcome, CallPurpose, CallRecord};
pub use self::database::{LockedBlueprint, Store, exists_in, is_valid_id};
pub use self::export::{ExportOutcome, ExportedFile};
