//! One combination of a Cursor model's parameters.

use serde::{Deserialize, Serialize};

use super::Parameter;

const HIGH_EFFORT: &str = "high";
const EFFORT_LEVELS: [&str; 8] =
    ["none", "minimal", "low", "medium", HIGH_EFFORT, "xhigh", "extra-high", "max"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variant {
    pub params: Vec<Parameter>,
    pub is_default: bool,
}

impl Variant {
    fn get_parameter(&self, id: &str) -> Option<&str> {
        self.params.iter().find(|param| param.id == id).map(|param| param.value.as_str())
    }

    fn get_effort(&self) -> &str {
        let effort = self.params.iter().find(|param| param.is_effort());
        effort.map_or(HIGH_EFFORT, |param| &param.value)
    }

    /// Any name of the effort parameter matches any other.
    pub(super) fn has_parameter(&self, expected: &Parameter) -> bool {
        self.params.iter().any(|param| {
            param.value == expected.value
                && (param.id == expected.id || (param.is_effort() && expected.is_effort()))
        })
    }

    pub(super) fn is_fast(&self) -> bool {
        self.get_parameter("fast") == Some("true")
    }

    /// Cursor's API omits the Max flag, so it is inferred from a `context` value such as `1m`.
    pub(super) fn is_max(&self) -> bool {
        self.get_parameter("context").is_some_and(|size| size.to_lowercase().ends_with('m'))
    }

    pub(super) fn has_high_effort(&self) -> bool {
        self.get_effort() == HIGH_EFFORT
    }

    pub(super) fn has_thinking(&self) -> bool {
        self.get_parameter("thinking").is_none_or(|thinking| thinking == "true")
    }

    /// Returns a sort key: whether thinking differs from `other`, the number of effort levels
    /// between the two, and the number of differing parameters.
    pub(super) fn measure_distance(&self, other: &Self) -> (bool, usize, usize) {
        let [level, other_level] = [self, other]
            .map(|variant| EFFORT_LEVELS.iter().position(|level| *level == variant.get_effort()));
        (
            self.has_thinking() != other.has_thinking(),
            level.zip(other_level).map_or(EFFORT_LEVELS.len(), |(a, b)| a.abs_diff(b)),
            other.params.iter().filter(|param| !self.params.contains(param)).count(),
        )
    }
}
