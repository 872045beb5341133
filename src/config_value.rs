//! Lenient parsing of config values: numbers may be quoted, and keywords are case-insensitive.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, IntoDeserializer};
use serde_json::Value;

use crate::{limits, text};

/// A value that can be parsed from a config file entry or a flag's argument.
pub trait ConfigValue: Sized {
    fn parse_value(input: &str) -> Result<Self, String>;
}

pub fn deserialize_value<'de, D: Deserializer<'de>, T: ConfigValue>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::parse_value(stringify_value(Value::deserialize(deserializer)?).trim())
        .map_err(D::Error::custom)
}

pub fn deserialize_option<'de, D: Deserializer<'de>, T: ConfigValue>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    deserialize_value(deserializer).map(Some)
}

fn stringify_value(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(items) => items.into_iter().map(stringify_value).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// Parses `input` as a kebab-case variant name of the enum `T`.
pub fn parse_variant<T: DeserializeOwned>(input: &str) -> Result<T, String> {
    T::deserialize(text::normalize_keyword(input).into_deserializer())
        .map_err(|error: serde::de::value::Error| error.to_string())
}

pub fn list_field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    serde_aux::serde_introspection::serde_introspect::<T>()
}

impl ConfigValue for bool {
    fn parse_value(input: &str) -> Result<Self, String> {
        match text::normalize_keyword(input).as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("{input:?} is not a boolean (true or false)")),
        }
    }
}

impl ConfigValue for u32 {
    fn parse_value(input: &str) -> Result<Self, String> {
        input.parse().map_err(|_| format!("{input:?} is not an integer from 0 to {}", Self::MAX))
    }
}

impl ConfigValue for NonZeroU32 {
    fn parse_value(input: &str) -> Result<Self, String> {
        input.parse().map_err(|_| format!("{input:?} is not an integer from 1 to {}", Self::MAX))
    }
}

impl ConfigValue for Duration {
    fn parse_value(input: &str) -> Result<Self, String> {
        // Convert to lowercase first, because `humantime` parses `20M` as 20 months.
        match humantime::parse_duration(&input.to_lowercase()) {
            Ok(duration) if duration <= limits::MAX_DURATION => Ok(duration),
            Ok(_) => Err(format!("{input:?} exceeds the limit of 365 days")),
            Err(_) => Err(format!("{input:?} is not a duration such as 90s, 45m or 8h")),
        }
    }
}
