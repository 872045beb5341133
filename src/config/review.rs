//! The values of `--review`.

use serde::{Deserialize, Serialize};

use crate::config_value::{self, ConfigValue};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewMode {
    /// Reviews a task only if the gates cannot decide.
    Auto,
    Always,
    Off,
}

impl ConfigValue for ReviewMode {
    fn parse_value(input: &str) -> Result<Self, String> {
        match bool::parse_value(input) {
            Ok(false) => Ok(Self::Off),
            _ => config_value::parse_variant(input),
        }
    }
}
