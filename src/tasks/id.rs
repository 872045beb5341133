use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// A numeric or text id. `7`, `"7"` and `"007"` are equal, and text is case-insensitive.
#[derive(Debug, Clone)]
pub enum TaskId {
    Number(u64),
    Text(Box<str>),
}

impl TaskId {
    /// The id in a handover's marker when no task is ready.
    pub const NONE: Self = Self::Number(0);

    /// Returns a JSON number for a numeric id, as in the Python tool's files.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Number(number) => (*number).into(),
            Self::Text(text) => (**text).into(),
        }
    }

    /// Returns 7 for both `7` and `TASK-007`.
    pub fn get_numeric_suffix(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text[strip_digit_suffix(text).len()..].parse().ok(),
        }
    }

    /// Returns the qualified subtask id: with `parent` 7, both `1` and `7.1` return `7.1`.
    pub fn qualify_with_parent(&self, parent: &Self) -> Self {
        let suffix = self.split_subtask_id().map_or_else(|| self.clone(), |(_, suffix)| suffix);
        Self::Text(format!("{parent}.{suffix}").into())
    }

    /// Splits `7.1` into `7` and `1`.
    pub fn split_subtask_id(&self) -> Option<(Self, Self)> {
        let Self::Text(text) = self else { return None };
        let (parent, suffix) = text.rsplit_once('.')?;
        Some((parent.parse().ok()?, suffix.parse().ok()?))
    }
}

/// Allocates unused ids in the format of the tag's last id: `8` or `TASK-008`.
pub struct IdAllocator {
    pub(super) next_number: u64,
    /// The text prefix and the digit count.
    pattern: Option<(String, usize)>,
}

impl IdAllocator {
    pub(super) fn new(next: u64, last: Option<&TaskId>) -> Self {
        let pattern = match last {
            Some(TaskId::Text(text))
                if !text.contains('.') && strip_digit_suffix(text).len() < text.len() =>
            {
                Some((
                    strip_digit_suffix(text).to_owned(),
                    text.len() - strip_digit_suffix(text).len(),
                ))
            }
            _ => None,
        };
        Self { next_number: next, pattern }
    }

    pub(super) fn is_at_first_id(&self) -> bool {
        self.next_number == 1
    }

    pub fn allocate_id(&mut self) -> TaskId {
        let number = self.next_number;
        self.next_number += 1;
        match &self.pattern {
            Some((prefix, digit_count)) => {
                TaskId::Text(format!("{prefix}{number:0digit_count$}").into())
            }
            None => TaskId::Number(number),
        }
    }
}

fn strip_digit_suffix(text: &str) -> &str {
    text.trim_end_matches(|c: char| c.is_ascii_digit())
}

impl FromStr for TaskId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(format!(
                "{text:?} is not a task id: expected a number, or text without whitespace"
            ));
        }
        Ok(text.parse().map_or_else(|_| Self::Text(text.into()), Self::Number))
    }
}

impl Ord for TaskId {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.cmp(b),
            (Self::Number(_), Self::Text(_)) => Ordering::Less,
            (Self::Text(_), Self::Number(_)) => Ordering::Greater,
            (Self::Text(a), Self::Text(b)) => iter_sort_keys(a).cmp(iter_sort_keys(b)),
        }
    }
}

/// Returns natural sort keys: digit sequences compare by value, so `T-9` precedes `t-10`.
fn iter_sort_keys(text: &str) -> impl Iterator<Item = (u8, usize, &[u8], usize)> {
    text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
        if run[0].is_ascii_digit() {
            let value = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            (b'0', value.len(), value, run.len())
        } else {
            (run[0].to_ascii_lowercase(), 0, &[][..], 0)
        }
    })
}

impl PartialOrd for TaskId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for TaskId {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for TaskId {}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Serialize for TaskId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TaskId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct IdVisitor;
        impl Visitor<'_> for IdVisitor {
            type Value = TaskId;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a task id")
            }

            fn visit_u64<E>(self, number: u64) -> Result<TaskId, E> {
                Ok(TaskId::Number(number))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<TaskId, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<TaskId, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<TaskId, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_any(IdVisitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_sort_in_natural_order() {
        let sorted = ["2", "10", "2.1", "2.10", "TASK-9", "task-010", "TASK-11"];
        let mut ids: Vec<TaskId> = sorted.iter().rev().map(|id| id.parse().unwrap()).collect();
        ids.sort();
        assert_eq!(ids.iter().map(TaskId::to_string).collect::<Vec<_>>(), sorted);
    }

    #[test]
    fn equivalent_id_representations_are_equal() {
        let ids: Vec<TaskId> = serde_json::from_str(r#"[7, "7", "007", 7.0, " 7 "]"#).unwrap();
        assert!(ids.iter().all(|id| *id == TaskId::Number(7)));
        assert_eq!("task-007".parse::<TaskId>(), "TASK-007".parse());
    }
}
