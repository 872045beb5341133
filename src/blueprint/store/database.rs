//! The SQLite database of blueprints, and their locks.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::blueprint::error::{Error, ErrorKind, Result};
use crate::blueprint::mutex::lock_ignoring_poison;
use crate::blueprint::{Blueprint, BlueprintStatus};
use crate::error::make_user_error;
use crate::files::{self, FileLock, STATE_DIR};
use crate::text;

const STORE_DIRECTORY: &str = "blueprints";
const DATABASE_FILE: &str = "blueprints.db";

/// Migration N upgrades the schema from version N to N + 1. Never edit a released migration.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE blueprints (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
    CREATE TABLE exported (sha256 TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
"];

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// `FileLock::is_held` holds the lock briefly, so acquisition retries for this long.
const LOCK_PROBE_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Store {
    pub(super) directory: PathBuf,
    pub(super) writer: Mutex<Connection>,
    /// A separate connection, so that reads do not block on a write's fsync.
    pub(super) reader: Mutex<Connection>,
}

/// A blueprint with its exclusive lock, which is released on drop or process exit.
pub struct LockedBlueprint {
    pub(in crate::blueprint) blueprint: Blueprint,
    _lock: FileLock,
}

pub fn exists_in(root: &Path) -> bool {
    root.join(STATE_DIR).join(STORE_DIRECTORY).join(DATABASE_FILE).exists()
}

/// An id is used in file names.
pub fn is_valid_id(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

impl Store {
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        let directory = files::create_ignored_directory(root, STORE_DIRECTORY)?;
        let path = directory.join(DATABASE_FILE);
        let convert_error = |error| make_database_error(&path, error);
        let connect = || {
            let connection = Connection::open(&path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            Ok(connection)
        };
        // SQLite ignores the busy timeout while changing `journal_mode`.
        let _open_lock = FileLock::acquire(&directory.join("opening.lock"), BUSY_TIMEOUT)?;
        let mut writer = connect().map_err(convert_error)?;
        let version: u32 = writer
            .pragma_query_value(None, "user_version", |row| row.get(0))
            .map_err(convert_error)?;
        let Some(steps) = MIGRATIONS.get(version as usize..) else {
            let message = format!("{} was written by a newer cyclopsctl", path.display());
            return Err(make_user_error(message, "upgrade cyclopsctl"));
        };
        if !steps.is_empty() {
            apply_migrations(&mut writer, steps).map_err(convert_error)?;
        }
        let reader = connect().map_err(convert_error)?;
        Ok(Self { directory, writer: writer.into(), reader: reader.into() })
    }

    /// Returns `false` if `blueprint.id` already exists.
    pub fn insert_blueprint(&self, blueprint: &Blueprint) -> Result<bool> {
        Ok(self.write_row("INSERT OR IGNORE INTO blueprints VALUES (?1, ?2)", blueprint)? == 1)
    }

    /// The caller must hold the blueprint's lock.
    pub fn save_blueprint(&self, blueprint: &mut Blueprint) -> Result<()> {
        blueprint.updated_at = Timestamp::now();
        self.write_row("UPDATE blueprints SET state = ?2 WHERE id = ?1", blueprint).map(drop)
    }

    pub fn load_blueprint(&self, id: &str) -> Result<Blueprint> {
        let blueprint = self.read_row(id)?;
        if blueprint.status != BlueprintStatus::Generating
            || FileLock::is_held(&self.get_lock_path(id))?
        {
            return Ok(blueprint);
        }
        // Reload: the generation may have finished since the first read.
        self.read_row(id).map(reset_stale_status)
    }

    pub fn list_blueprints(&self) -> Result<Vec<Blueprint>> {
        let ids: Vec<String> = self.with_connection(&self.reader, |database| {
            let mut query = database.prepare("SELECT id FROM blueprints ORDER BY rowid DESC")?;
            query.query_map([], |row| row.get(0))?.collect()
        })?;
        ids.iter().map(|id| self.load_blueprint(id)).collect()
    }

    pub fn lock_blueprint(&self, id: &str) -> Result<LockedBlueprint> {
        // Loading also validates `id` before it is used in a path.
        let lock = match self.load_blueprint(id)?.status {
            BlueprintStatus::Generating => None,
            _ => FileLock::acquire(&self.get_lock_path(id), LOCK_PROBE_TIMEOUT)?,
        };
        let make_busy_error = || {
            let message = format!("{id} is locked by another command or request");
            ErrorKind::WrongState.with_message(message, "retry when that operation has finished")
        };
        Ok(LockedBlueprint {
            _lock: lock.ok_or_else(make_busy_error)?,
            blueprint: reset_stale_status(self.read_row(id)?),
        })
    }

    fn read_row(&self, id: &str) -> Result<Blueprint> {
        let state: Option<String> = self.with_connection(&self.reader, |database| {
            let query = "SELECT state FROM blueprints WHERE id = ?1";
            database.query_row(query, [id], |row| row.get(0)).optional()
        })?;
        let state = state.filter(|_| is_valid_id(id)).ok_or_else(|| make_not_found_error(id))?;
        let convert_error = |error| make_database_error(&self.directory.join(DATABASE_FILE), error);
        Ok(serde_json::from_str(&state).map_err(convert_error)?)
    }

    fn write_row(&self, statement: &str, blueprint: &Blueprint) -> Result<usize> {
        let state = serde_json::to_string(blueprint).map_err(anyhow::Error::from)?;
        let values = params![blueprint.id, state];
        Ok(self.with_connection(&self.writer, |database| database.execute(statement, values))?)
    }

    pub(super) fn with_connection<T>(
        &self,
        connection: &Mutex<Connection>,
        operation: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> anyhow::Result<T> {
        operation(&mut lock_ignoring_poison(connection))
            .map_err(|error| make_database_error(&self.directory.join(DATABASE_FILE), error))
    }

    fn get_lock_path(&self, id: &str) -> PathBuf {
        self.directory.join(format!("{id}.lock"))
    }
}

fn apply_migrations(database: &mut Connection, steps: &[&str]) -> rusqlite::Result<()> {
    database.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = database.transaction()?;
    steps.iter().try_for_each(|step| transaction.execute_batch(step))?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()
}

/// Resets `generating` to `confirmed`. Call it only if no other process holds the lock.
fn reset_stale_status(mut blueprint: Blueprint) -> Blueprint {
    if blueprint.status == BlueprintStatus::Generating {
        blueprint.status = BlueprintStatus::Confirmed;
    }
    blueprint
}

fn make_not_found_error(id: &str) -> Error {
    let message = format!("there is no blueprint `{}`", text::truncate_line(id, 80));
    ErrorKind::NotFound.with_message(message, "run `cyclopsctl blueprint list` to see the ids")
}

fn make_database_error(path: &Path, error: impl Display) -> anyhow::Error {
    make_user_error(
        format!("cannot access the database {}: {error}", path.display()),
        "check the free disk space and the file's permissions; if it is corrupt, rename it",
    )
}
