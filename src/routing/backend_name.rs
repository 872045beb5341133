//! The name of an agent, as in the `agent` setting.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::config_value::ConfigValue;
use crate::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum BackendName {
    Cursor,
    /// An Agent Client Protocol agent, identified by its preset or table name.
    Acp(String),
}

impl BackendName {
    pub const CURSOR: &str = "cursor";
}

impl From<String> for BackendName {
    fn from(name: String) -> Self {
        match text::normalize_keyword(&name) {
            name if name == Self::CURSOR => Self::Cursor,
            name => Self::Acp(name),
        }
    }
}

impl From<BackendName> for String {
    fn from(name: BackendName) -> Self {
        name.to_string()
    }
}

impl ConfigValue for BackendName {
    fn parse_value(input: &str) -> Result<Self, String> {
        Ok(input.to_owned().into())
    }
}

impl fmt::Display for BackendName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cursor => Self::CURSOR,
            Self::Acp(name) => name,
        })
    }
}
