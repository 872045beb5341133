//! The `[workers.NAME]` tables, and the workers that a run names.

use std::time::Duration;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use super::agents::CommandLine;
use super::paths::CONFIG_FILE;
use crate::config_value::{self, ConfigValue};
use crate::error::make_user_error;
use crate::{limits, text};

/// The name of this machine's `--jobs` in `--workers`.
pub const LOCAL_WORKER: &str = "local";
/// Three heartbeats.
const MIN_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Deserialize)]
#[serde(default, expecting = "a table such as [workers.NAME], with a launcher")]
pub struct WorkerTable {
    launcher: Option<CommandLine>,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub slots: JobCount,
    program: String,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    start_timeout: Duration,
    #[serde(deserialize_with = "config_value::deserialize_value")]
    heartbeat_timeout: Duration,
}

impl Default for WorkerTable {
    fn default() -> Self {
        Self {
            launcher: None,
            slots: JobCount(1),
            program: "cyclopsctl".into(),
            start_timeout: Duration::from_mins(30),
            heartbeat_timeout: Duration::from_mins(1),
        }
    }
}

/// A validated `[workers.NAME]` table.
pub struct RemoteWorker {
    pub name: String,
    /// The launcher, the program and its subcommand.
    pub command: Vec<String>,
    pub slot_count: u32,
    pub start_timeout: Duration,
    pub heartbeat_timeout: Duration,
}

impl RemoteWorker {
    pub(super) fn resolve_name(name: &str, tables: &IndexMap<String, WorkerTable>) -> Result<Self> {
        let table = tables.get(name).ok_or_else(|| {
            let names = text::format_list(tables.keys().map(String::as_str).chain([LOCAL_WORKER]));
            make_user_error(
                format!("unknown worker {name:?}; available: {names}"),
                format!("add [workers.{name}] to {CONFIG_FILE}, with a launcher"),
            )
        })?;
        let CommandLine(launcher) = table.launcher.clone().ok_or_else(|| {
            make_user_error(
                format!("[workers.{name}] has no launcher"),
                "add one, such as launcher = [\"ssh\", \"HOST\"]",
            )
        })?;
        Ok(Self {
            name: name.into(),
            command: [launcher, vec![table.program.clone(), "worker".into()]].concat(),
            slot_count: table.slots.0,
            start_timeout: table.start_timeout,
            heartbeat_timeout: table.heartbeat_timeout.max(MIN_HEARTBEAT_TIMEOUT),
        })
    }
}

/// Never empty.
#[derive(Debug, Clone)]
pub struct WorkerNames(pub IndexSet<String>);

impl ConfigValue for WorkerNames {
    fn parse_value(input: &str) -> Result<Self, String> {
        let names: IndexSet<_> = input.split(',').map(|name| name.trim().to_owned()).collect();
        match names.contains("") {
            true => Err(format!("{input:?} is not a list of names such as cluster,local")),
            false => Ok(Self(names)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct JobCount(pub u32);

impl ConfigValue for JobCount {
    fn parse_value(input: &str) -> Result<Self, String> {
        let count =
            input.trim().parse().ok().filter(|count| (1..=limits::MAX_JOBS).contains(count));
        count
            .map(Self)
            .ok_or_else(|| format!("{input:?} is not an integer from 1 to {}", limits::MAX_JOBS))
    }
}
