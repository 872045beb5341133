//! Parses a queue in one pass, and retains only the fields for scheduling and listing.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::record::convert_to_text;
use super::splice::{get_span, is_key};
use super::{DEFAULT_TAG, Score, Tag, Task, TaskId, TaskStatus};

/// Top-level keys for file metadata, where `tasks` may be a count instead of an array.
pub const METADATA_KEYS: [&str; 2] = ["meta", "metadata"];

pub fn parse_tags(text: &str) -> serde_json::Result<Vec<Tag>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let tags = parser.deserialize_map(FileVisitor { text })?;
    parser.end()?;
    Ok(tags)
}

struct FileVisitor<'a> {
    text: &'a str,
}

impl<'de> Visitor<'de> for FileVisitor<'de> {
    type Value = Vec<Tag>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with tags or a \"tasks\" list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Tag>, A::Error> {
        let mut tags = std::collections::BTreeMap::new();
        while let Some(raw_key) = map.next_key::<&RawValue>()? {
            let key: String = serde_json::from_str(raw_key.get())
                .map_err(|_| A::Error::custom("a tag's name is not valid Unicode"))?;
            let is_flat = key.eq_ignore_ascii_case("tasks");
            let key_kind = if METADATA_KEYS.contains(&&*key) {
                KeyKind::Metadata
            } else if is_flat {
                KeyKind::ListOrTag
            } else {
                KeyKind::Tag
            };
            let (name, list_key, stored) = match map.next_value_seed(key_kind)? {
                TopLevelValue::Other => continue,
                TopLevelValue::List(stored) => (DEFAULT_TAG.to_owned(), raw_key, stored),
                TopLevelValue::Tag(list_key, stored) => (key, list_key, stored),
            };
            let tasks = stored.into_iter().map(|ParsedTask { mut task, first_key }| {
                task.offset =
                    self.text[..get_span(self.text, first_key).start].rfind('{').unwrap_or(0);
                task
            });
            let mut tag = Tag::new(name.clone(), tasks.collect());
            let key_start = get_span(self.text, list_key.get()).start;
            tag.offset = self.text[key_start..].find('[').map(|distance| key_start + distance);
            if let Some(duplicate) = tags.insert(name, tag) {
                return Err(A::Error::custom(format!(
                    "the tag {:?} is defined twice",
                    duplicate.name
                )));
            }
        }
        Ok(tags.into_values().collect())
    }
}

/// The expected type of a top-level value, determined by its key.
#[derive(PartialEq)]
enum KeyKind {
    Tag,
    ListOrTag,
    Metadata,
}

enum TopLevelValue<'a> {
    Other,
    List(Vec<ParsedTask<'a>>),
    /// Includes the raw `tasks` key, which locates the array in the text.
    Tag(&'a RawValue, Vec<ParsedTask<'a>>),
}

impl<'de> serde::de::DeserializeSeed<'de> for KeyKind {
    type Value = TopLevelValue<'de>;

    fn deserialize<D: Deserializer<'de>>(
        self,
        deserializer: D,
    ) -> Result<TopLevelValue<'de>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl KeyKind {
    fn visit_scalar<'a, E: Error>(self) -> Result<TopLevelValue<'a>, E> {
        match self {
            Self::ListOrTag => Err(E::custom("\"tasks\" must be a list")),
            _ => Ok(TopLevelValue::Other),
        }
    }
}

impl<'de> Visitor<'de> for KeyKind {
    type Value = TopLevelValue<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a tag")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<TopLevelValue<'de>, A::Error> {
        let mut value = TopLevelValue::Other;
        while let Some(key) = map.next_key()? {
            if !is_key(key, "tasks") {
                map.next_value::<IgnoredAny>()?;
            } else if !matches!(value, TopLevelValue::Other) {
                return Err(A::Error::duplicate_field("tasks"));
            } else if self != Self::Metadata {
                value = TopLevelValue::Tag(key, map.next_value()?);
            } else if let Ok(tasks) = serde_json::from_str(map.next_value::<&RawValue>()?.get()) {
                value = TopLevelValue::Tag(key, tasks);
            }
        }
        Ok(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<TopLevelValue<'de>, A::Error> {
        let list = serde::de::value::SeqAccessDeserializer::new(list);
        match self {
            Self::ListOrTag => Deserialize::deserialize(list).map(TopLevelValue::List),
            _ => IgnoredAny::deserialize(list).map(|_| TopLevelValue::Other),
        }
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<TopLevelValue<'de>, E> {
        self.visit_scalar()
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<TopLevelValue<'de>, E> {
        self.visit_scalar()
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<TopLevelValue<'de>, E> {
        self.visit_scalar()
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<TopLevelValue<'de>, E> {
        self.visit_scalar()
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<TopLevelValue<'de>, E> {
        self.visit_scalar()
    }

    fn visit_unit<E: Error>(self) -> Result<TopLevelValue<'de>, E> {
        self.visit_scalar()
    }
}

/// A task and its first raw key, which locates its record in the text.
struct ParsedTask<'a> {
    task: Task,
    first_key: &'a str,
}

impl<'de> Deserialize<'de> for ParsedTask<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TaskVisitor)
    }
}

struct TaskVisitor;

impl<'de> Visitor<'de> for TaskVisitor {
    type Value = ParsedTask<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a task")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ParsedTask<'de>, A::Error> {
        let (mut first_key, mut id, mut status, mut dependencies) = (None, None, None, None);
        let (mut title, mut description, mut priority, mut own_score) = (None, None, None, None);
        let mut subtasks = None;
        while let Some(key) = map.next_key::<&RawValue>()? {
            first_key.get_or_insert(key.get());
            // A duplicate key, typically from a bad merge, is an error: either value may be correct.
            let is_duplicate = match key {
                _ if is_key(key, "id") => id.replace(map.next_value()?).is_some(),
                _ if is_key(key, "status") => {
                    status.replace(map.next_value::<Option<_>>()?).is_some()
                }
                _ if is_key(key, "dependencies") => {
                    dependencies.replace(map.next_value::<Option<_>>()?).is_some()
                }
                _ if is_key(key, "title") => {
                    title.replace(map.next_value::<Option<_>>()?).is_some()
                }
                _ if is_key(key, "description") => description.replace(map.next_value()?).is_some(),
                _ if is_key(key, "priority") => {
                    priority.replace(map.next_value::<Value>()?).is_some()
                }
                _ if is_key(key, "complexity") => {
                    own_score.replace(map.next_value::<Value>()?).is_some()
                }
                _ if is_key(key, "subtasks") => {
                    subtasks = Some(map.next_value::<&RawValue>()?);
                    false
                }
                _ => map.next_value::<IgnoredAny>().map(|_| false)?,
            };
            if is_duplicate {
                return Err(A::Error::custom(format!("a task has the key {key} twice")));
            }
        }
        let (Some(first_key), Some(id)) = (first_key, id) else {
            return Err(A::Error::custom("a task has no \"id\""));
        };
        let status: TaskStatus = status.flatten().unwrap_or_default();
        let subtasks = subtasks.filter(|_| status.is_open());
        let task = Task {
            subtask_dependencies: subtasks
                .map(|list| parse_subtask_dependencies(list, &id))
                .unwrap_or_default(),
            id,
            title: title.flatten().unwrap_or_default(),
            status,
            dependencies: dependencies.flatten().unwrap_or_default(),
            description: description.flatten(),
            priority: priority.and_then(convert_to_text),
            own_score: own_score.as_ref().and_then(Score::from_json),
            offset: 0,
        };
        Ok(ParsedTask { task, first_key })
    }
}

/// Returns the qualified ids outside task `parent` that its open subtasks depend on.
fn parse_subtask_dependencies(subtasks: &RawValue, parent: &TaskId) -> Vec<TaskId> {
    #[derive(serde::Deserialize)]
    struct Subtask {
        status: Option<TaskStatus>,
        dependencies: Option<Vec<TaskId>>,
    }
    let subtasks: Vec<Subtask> = serde_json::from_str(subtasks.get()).unwrap_or_default();
    let open = subtasks
        .into_iter()
        .filter(|subtask| subtask.status.as_ref().is_none_or(TaskStatus::is_open));
    let ids = open.flat_map(|subtask| subtask.dependencies.unwrap_or_default());
    ids.filter(|id| id.split_subtask_id().is_some_and(|(task, _)| task != *parent)).collect()
}
