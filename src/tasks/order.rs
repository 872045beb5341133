//! The order in which ready tasks are selected.

use serde::Deserialize;

use crate::config_value::{self, ConfigValue};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskOrder {
    #[default]
    Id,
    /// By priority, then by id.
    Priority,
}

impl TaskOrder {
    /// Returns a sort key, lowest first. A missing or unknown `priority` counts as `medium`.
    pub(super) fn get_rank(self, priority: Option<&str>) -> u8 {
        let is_named = |name| priority.is_some_and(|value| value.trim().eq_ignore_ascii_case(name));
        match self {
            Self::Id => 0,
            Self::Priority if is_named("critical") => 0,
            Self::Priority if is_named("high") => 1,
            Self::Priority if is_named("low") => 3,
            Self::Priority => 2,
        }
    }
}

impl ConfigValue for TaskOrder {
    fn parse_value(input: &str) -> Result<Self, String> {
        config_value::parse_variant(input)
    }
}
