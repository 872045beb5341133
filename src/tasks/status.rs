use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::text;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum TaskStatus {
    #[default]
    Pending,
    InProgress,
    Done,
    Review,
    Cancelled,
    Blocked,
    Deferred,
    /// An unknown status from another tool. It is preserved and displayed, and is never ready.
    Other(Box<str>),
}

impl TaskStatus {
    const KNOWN: [Self; 7] = [
        Self::Pending,
        Self::InProgress,
        Self::Done,
        Self::Review,
        Self::Cancelled,
        Self::Blocked,
        Self::Deferred,
    ];

    /// Parses `stored`, and returns `Other` for an unknown status.
    pub fn parse_lenient(stored: &str) -> Self {
        let known = |name: &str| match name {
            "todo" | "to-do" => Some(Self::Pending),
            "completed" => Some(Self::Done),
            "canceled" => Some(Self::Cancelled),
            _ => Self::KNOWN.into_iter().find(|status| status.as_str() == name),
        };
        known(stored)
            .or_else(|| known(&text::normalize_keyword(stored)))
            .unwrap_or_else(|| Self::Other(stored.into()))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Pending => "pending",
            Self::InProgress => "in-progress",
            Self::Done => "done",
            Self::Review => "review",
            Self::Cancelled => "cancelled",
            Self::Blocked => "blocked",
            Self::Deferred => "deferred",
            Self::Other(name) => name,
        }
    }

    /// Returns whether a task with this status is ready once its dependencies are done.
    pub fn is_schedulable(&self) -> bool {
        matches!(self, Self::Pending | Self::InProgress)
    }

    pub fn is_done(&self) -> bool {
        *self == Self::Done
    }

    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Done | Self::Cancelled)
    }
}

/// Parses a command-line value, and rejects an unknown status.
impl FromStr for TaskStatus {
    type Err = String;

    fn from_str(input: &str) -> Result<Self, String> {
        match Self::parse_lenient(input) {
            Self::Other(_) => Err(format!("the statuses are {}", text::format_list(Self::KNOWN))),
            known => Ok(known),
        }
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for TaskStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for TaskStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse_lenient(&String::deserialize(deserializer)?))
    }
}
