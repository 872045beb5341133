use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A complexity score from 1 to 10.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Score(u8);

impl Score {
    pub(super) fn to_weight(self) -> u64 {
        self.0.into()
    }

    pub fn iter_all() -> impl Iterator<Item = Self> {
        (1..=10).map(Self)
    }

    /// Returns whether the default routing selects the strongest model for this score.
    pub fn is_hard(self) -> bool {
        self.0 >= 9
    }

    /// Accepts a number or a numeric string, and rounds it to an integer.
    pub fn from_json(value: &Value) -> Option<Self> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?.round();
        (1.0..=10.0).contains(&number).then_some(Self(number as u8))
    }
}

impl TryFrom<Value> for Score {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Self::from_json(&value).ok_or_else(|| format!("{value} is not a score from 1 to 10"))
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
