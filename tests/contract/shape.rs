//! Reduces JSON documents to their key paths, value types and enumerated values.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

/// Keys whose values are recorded if they are identifiers. `reason` may also hold free text.
const ENUM_KEYS: &[&str] = &[
    "action", "backend", "by", "call", "change", "event", "kind", "level", "outcome", "phase",
    "priority", "purpose", "reason", "result", "severity", "stage", "state", "status", "type",
    "verdict",
];

/// The union of the types and enumerated values at each key path.
#[derive(Default)]
pub struct Shape(BTreeMap<String, BTreeSet<String>>);

impl Shape {
    pub fn insert(&mut self, path: &str, value: &Value) {
        let key = path.rsplit('.').next().unwrap();
        let description = match value {
            Value::Object(fields) if !fields.is_empty() => {
                for (name, field) in fields {
                    self.insert(&format!("{path}.{name}"), field);
                }
                return;
            }
            Value::Array(items) if !items.is_empty() => {
                return items.iter().for_each(|item| self.insert(&format!("{path}[]"), item));
            }
            Value::String(text) if ENUM_KEYS.contains(&key) && is_identifier(text) => {
                value.to_string()
            }
            Value::String(_) => "string".into(),
            Value::Number(_) => "number".into(),
            Value::Bool(_) => "boolean".into(),
            Value::Null | Value::Object(_) | Value::Array(_) => value.to_string(),
        };
        self.0.entry(path.into()).or_default().insert(description);
    }
}

fn is_identifier(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphabetic() || "_-".contains(character))
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(path, types)| {
            writeln!(formatter, "{path}: {}", Vec::from_iter(types.iter().cloned()).join(" | "))
        })
    }
}
