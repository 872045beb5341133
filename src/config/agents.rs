//! The `[agents.NAME]` tables.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use super::paths::CONFIG_FILE;
use super::presets::AgentPreset;
use crate::error::make_user_error;
use crate::process::CURSOR_KEY_VARIABLE;
use crate::routing::BackendName;
use crate::text;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a table such as [agents.NAME], with a command")]
pub struct AgentTable {
    command: Option<CommandLine>,
    keys: Vec<KeyName>,
    mode: Option<String>,
    read_only_mode: Option<String>,
}

/// A program and its arguments, executed without a shell.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "RawCommandLine")]
pub(super) struct CommandLine(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an array of arguments, such as [\"my-agent\", \"--acp\"]")]
enum RawCommandLine {
    Arguments(Vec<String>),
    Line(String),
}

impl TryFrom<RawCommandLine> for CommandLine {
    type Error = &'static str;

    fn try_from(raw: RawCommandLine) -> Result<Self, Self::Error> {
        let arguments = match raw {
            RawCommandLine::Arguments(arguments) => arguments,
            RawCommandLine::Line(line) => {
                shlex::split(&line).ok_or("command has an unclosed quote")?
            }
        };
        match arguments.first() {
            Some(program) if !program.trim().is_empty() => Ok(Self(arguments)),
            _ => Err("command must start with a program name"),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
struct KeyName(String);

impl TryFrom<String> for KeyName {
    type Error = &'static str;

    /// The error omits `name`, which may be a secret pasted by mistake.
    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name.eq_ignore_ascii_case(CURSOR_KEY_VARIABLE) {
            Err("keys must not contain CURSOR_API_KEY; use the agent's own login command")
        } else if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        {
            Err("keys must contain variable names, such as [\"MY_API_KEY\"]")
        } else {
            Ok(Self(name))
        }
    }
}

/// An ACP agent's preset, merged with its `[agents.NAME]` table.
#[derive(Clone)]
pub struct AcpAgent {
    pub name: String,
    /// Never empty.
    pub command: Vec<String>,
    /// Names of the variables passed to the agent from `.env`.
    pub keys: Vec<String>,
    pub mode: Option<String>,
    pub read_only_mode: Option<String>,
    pub preset: &'static AgentPreset,
}

impl AcpAgent {
    pub(super) fn resolve_name(name: &str, tables: &IndexMap<String, AgentTable>) -> Result<Self> {
        let table = tables.iter().find(|(key, _)| text::normalize_keyword(key) == name);
        let table = table.map(|(_, table)| table.clone()).unwrap_or_default();
        let preset = AgentPreset::from_name(name);
        let to_strings = |items: &[&str]| items.iter().map(|&item| item.into()).collect::<Vec<_>>();
        let command = table.command.map_or_else(|| to_strings(preset.command), |line| line.0);
        if command.is_empty() {
            return Err(make_unknown_agent_error(name, tables));
        }
        let mut keys = to_strings(preset.keys);
        keys.extend(table.keys.into_iter().map(|key| key.0));
        Ok(Self {
            name: name.into(),
            command,
            keys,
            mode: table.mode.or(preset.mode.map(Into::into)),
            read_only_mode: table.read_only_mode.or(preset.read_only_mode.map(Into::into)),
            preset,
        })
    }
}

fn make_unknown_agent_error(name: &str, tables: &IndexMap<String, AgentTable>) -> anyhow::Error {
    let custom = tables.iter().filter(|(_, table)| table.command.is_some());
    let mut known = IndexSet::from([BackendName::CURSOR]);
    known.extend(AgentPreset::list_names());
    known.extend(custom.map(|(name, _)| name.as_str()));
    make_user_error(
        format!("unknown agent {name:?}; available agents: {}", Vec::from_iter(known).join(", ")),
        format!(
            "select one of them, or add [agents.NAME] with command = [\"PROGRAM\", \"ARGUMENT\"] to {CONFIG_FILE}"
        ),
    )
}
