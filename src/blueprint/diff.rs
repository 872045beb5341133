//! The diff between two designs. List entries are matched by id or name, never by index.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::model::Design;
use crate::text;

#[derive(Debug, Serialize)]
pub struct DesignChange {
    pub kind: ChangeKind,
    /// The keys from the root of the design, such as `database`, `entities`, `bookings`.
    pub path: Vec<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

impl std::fmt::Display for DesignChange {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.kind, self.path.join(" > "), self.detail)
    }
}

display_as_serialized!(ChangeKind);

pub fn diff_designs(old: &Design, new: &Design) -> Vec<DesignChange> {
    let mut changes = Vec::new();
    diff_values(&[], &json!(old), &json!(new), &mut changes);
    changes
}

fn diff_values(path: &[&str], old: &Value, new: &Value, changes: &mut Vec<DesignChange>) {
    let (kind, detail) = match (old, new) {
        _ if old == new => return,
        (Value::Null, _) => (ChangeKind::Added, summarize_value(new)),
        (_, Value::Null) => (ChangeKind::Removed, summarize_value(old)),
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields {
                diff_values(&[path, &[name]].concat(), &old[name], value, changes);
            }
            return;
        }
        (Value::Array(old), Value::Array(new)) => return diff_lists(path, old, new, changes),
        (Value::String(old), Value::String(new)) if old.contains('\n') => {
            (ChangeKind::Changed, summarize_line_diff(old, new))
        }
        _ => (ChangeKind::Changed, format!("{} -> {}", summarize_value(old), summarize_value(new))),
    };
    changes.push(DesignChange {
        kind,
        path: path.iter().map(ToString::to_string).collect(),
        detail,
    });
}

fn diff_lists(path: &[&str], old: &[Value], new: &[Value], changes: &mut Vec<DesignChange>) {
    // An unnamed entry is keyed by its serialized value.
    let key = |entry: &Value| get_entry_name(entry).unwrap_or_else(|| entry.to_string());
    let mut pairs = IndexMap::new();
    for entry in old {
        pairs.insert(key(entry), (entry, &Value::Null));
    }
    for entry in new {
        pairs.entry(key(entry)).or_insert((&Value::Null, entry)).1 = entry;
    }
    for (old, new) in pairs.into_values() {
        let name = get_entry_name(old).or_else(|| get_entry_name(new));
        diff_values(&[path, name.as_deref().as_slice()].concat(), old, new, changes);
    }
}

fn get_entry_name(entry: &Value) -> Option<String> {
    let field = |name: &str| entry[name].as_str();
    let pair = |first, second, separator| Some([field(first)?, field(second)?].join(separator));
    let single = field("id").or(field("name")).or(field("field")).map(str::to_owned);
    let single = single.or_else(|| entry["code"].as_u64().map(|code| code.to_string()));
    single.or_else(|| pair("method", "path", " ")).or_else(|| pair("from", "to", " to "))
}

fn summarize_value(value: &Value) -> String {
    let summary_keys = ["text", "summary", "description", "type", "purpose", "label"];
    let summary = match summary_keys.iter().find_map(|name| value[name].as_str()).or(value.as_str())
    {
        Some(text) => text.to_owned(),
        None => value.to_string(),
    };
    text::truncate_line(&summary, 160)
}

fn summarize_line_diff(old: &str, new: &str) -> String {
    let (old, new): (HashSet<_>, HashSet<_>) = (old.lines().collect(), new.lines().collect());
    let added = text::format_count(new.difference(&old).count(), "line");
    format!("{added} added, {} removed", old.difference(&new).count())
}

/// Restores the id from `old` for each statement in `new` whose text is unchanged, and replaces an
/// empty or duplicate id with an unused `{prefix}-N`. Both iterators yield `(id, text)`.
pub(super) fn preserve_ids<'a>(
    prefix: &str,
    old: impl Iterator<Item = (&'a str, &'a str)>,
    new: impl Iterator<Item = (&'a mut String, &'a str)>,
) {
    let normalize = |text: &str| text::collapse_whitespace(text).to_lowercase();
    let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
    let mut known: HashSet<String> = old.iter().map(|(id, _)| normalize(id)).collect();
    known.extend(new.iter().map(|(id, _)| normalize(id)));
    let mut unused = (1..)
        .map(|number| format!("{prefix}-{number}"))
        .filter(|id| !known.contains(&normalize(id)));

    let mut old_ids: HashMap<_, _> = old.iter().map(|(id, text)| (normalize(text), *id)).collect();
    let preserved: Vec<_> = new.iter().map(|(_, text)| old_ids.remove(&normalize(text))).collect();
    let mut used: HashSet<_> = preserved.iter().flatten().map(|id| normalize(id)).collect();
    for ((id, _), preserved) in new.into_iter().zip(preserved) {
        match preserved {
            Some(preserved) => *id = preserved.to_owned(),
            None if !id.trim().is_empty() && used.insert(normalize(id)) => {}
            None => *id = unused.next().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `old` and `new` are space-separated `ID:TEXT` pairs.
    fn assign_ids(old: &str, new: &str) -> Vec<String> {
        fn parse_statements(text: &str) -> impl Iterator<Item = (&str, &str)> {
            text.split_whitespace().map(|token| token.split_once(':').unwrap())
        }
        let mut new: Vec<_> =
            parse_statements(new).map(|(id, text)| (id.to_owned(), text)).collect();
        preserve_ids("F", parse_statements(old), new.iter_mut().map(|(id, text)| (id, *text)));
        new.into_iter().map(|(id, _)| id).collect()
    }

    #[test]
    fn preserve_ids_reverts_renumbering_of_unchanged_text() {
        for (new, expected) in [
            ("F-1:a F-2:c", "F-1 F-3"),
            ("F-1:new F-2:a F-3:b F-4:c", "F-5 F-1 F-2 F-3"),
            ("F-1:a F-2:reworded F-3:C", "F-1 F-2 F-3"),
            ("F-1:a :x F-1:y", "F-1 F-4 F-5"),
        ] {
            assert_eq!(assign_ids("F-1:a F-2:b F-3:c", new).join(" "), expected, "{new}");
        }
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn preserve_ids_assigns_unique_ids(new in "((F-[1-5]|f-1|):[a-e] ){0,8}") {
            let ids = assign_ids("F-1:a F-2:b F-4:c", &new);
            let distinct: HashSet<_> = ids.iter().map(|id| id.to_lowercase()).collect();
            prop_assert!(distinct.len() == ids.len() && !distinct.contains(""), "{ids:?}");
        }
    }
}
