//! The `[[checks]]` tables, and the path patterns that verification uses.

use std::path::PathBuf;
use std::time::Duration;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config_value;

/// The settings that judge a cycle. The journal records them at the cycle's start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckPolicy {
    pub checks: Vec<Check>,
    pub check_ignore: PathPatterns,
    pub test_paths: PathPatterns,
    pub protected_paths: PathPatterns,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(deserialize_with = "deserialize_command")]
    pub command: String,
    /// `None` selects `phase_timeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "config_value::deserialize_option")]
    #[serde(serialize_with = "serialize_timeout")]
    pub timeout: Option<Duration>,
    #[serde(default, deserialize_with = "config_value::deserialize_value")]
    pub retries: u32,
    /// The JUnit file, or directory of files, that `command` writes. An empty path disables reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub junit: Option<PathBuf>,
    /// Runs in one worktree at a time, as for a fixed port or database.
    #[serde(default, rename = "serial", skip_serializing_if = "std::ops::Not::not")]
    #[serde(deserialize_with = "config_value::deserialize_value")]
    pub is_serial: bool,
}

impl Check {
    pub fn from_command(command: &str) -> Self {
        Self { command: command.into(), ..Self::default() }
    }
}

impl CheckPolicy {
    /// Returns the commands as one shell line, for display, or `None` if there is no check.
    pub fn format_commands(&self) -> Option<String> {
        let format_command = |Check { command, .. }: &Check| {
            let is_list = command.contains([';', '\n']) || command.contains("||");
            if self.checks.len() > 1 && (is_list || command.contains("cd ")) {
                format!("({})", command.trim())
            } else {
                command.clone()
            }
        };
        self.checks.iter().map(format_command).reduce(|line, next| format!("{line} && {next}"))
    }
}

fn deserialize_command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Some(String::deserialize(deserializer)?)
        .filter(|command| !command.trim().is_empty())
        .ok_or_else(|| D::Error::custom("`command` is empty"))
}

fn serialize_timeout<S: Serializer>(
    timeout: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    timeout.map(|timeout| humantime::format_duration(timeout).to_string()).serialize(serializer)
}

/// Patterns in `.gitignore` syntax, relative to the project root.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct PathPatterns {
    patterns: Vec<String>,
    matcher: Option<Gitignore>,
}

impl PathPatterns {
    /// Returns whether the file at the relative `path`, or a directory that contains it, matches.
    pub fn is_match(&self, path: &str) -> bool {
        (self.matcher.as_ref())
            .is_some_and(|matcher| matcher.matched_path_or_any_parents(path, false).is_ignore())
    }
}

impl TryFrom<Vec<String>> for PathPatterns {
    type Error = ignore::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns.iter().map(|pattern| pattern.trim()) {
            // In `.gitignore` syntax, `./tests` matches nothing.
            let anchored = pattern.strip_prefix("./").map(|rest| format!("/{rest}"));
            builder.add_line(None, anchored.as_deref().unwrap_or(pattern))?;
        }
        Ok(Self { patterns, matcher: Some(builder.build()?) })
    }
}

impl From<PathPatterns> for Vec<String> {
    fn from(patterns: PathPatterns) -> Self {
        patterns.patterns
    }
}
