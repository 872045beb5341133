//! The value of `--cycles`.

use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config_value::ConfigValue;

/// The maximum number of cycles in a run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CycleLimit(pub u32);

impl CycleLimit {
    pub const ALL: Self = Self(u32::MAX);

    /// Returns the limit that remains after `used_count` cycles.
    pub fn subtract_used(self, used_count: u32) -> Self {
        if self == Self::ALL { self } else { Self(self.0.saturating_sub(used_count)) }
    }
}

impl ConfigValue for CycleLimit {
    fn parse_value(input: &str) -> Result<Self, String> {
        if input.eq_ignore_ascii_case("all") {
            return Ok(Self::ALL);
        }
        let count = NonZeroU32::parse_value(input).map_err(|error| format!("{error}, or `all`"))?;
        Ok(Self(count.get()))
    }
}

impl Serialize for CycleLimit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == Self::ALL { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

/// Unlike `parse_value`, accepts 0, which is the limit of a run that only accepts a cycle.
impl<'de> Deserialize<'de> for CycleLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Count(u32),
            Keyword(String),
        }
        match Stored::deserialize(deserializer)? {
            Stored::Count(count) => Ok(Self(count)),
            Stored::Keyword(text) => Self::parse_value(&text).map_err(serde::de::Error::custom),
        }
    }
}

impl fmt::Display for CycleLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::ALL { formatter.write_str("all") } else { self.0.fmt(formatter) }
    }
}
