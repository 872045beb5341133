//! Edits JSON text by byte range, and preserves every byte outside the edited ranges.

use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;

/// Returns the byte range of `slice`, which must be borrowed from `text`.
pub fn get_span(text: &str, slice: &str) -> Range<usize> {
    text.substr_range(slice).expect("`slice` is borrowed from `text`").into()
}

/// Compares the quoted JSON `key` with `name`, ignoring ASCII case.
pub fn is_key(key: &RawValue, name: &str) -> bool {
    key.get().get(1..key.get().len() - 1).is_some_and(|key| key.eq_ignore_ascii_case(name))
}

/// A JSON object or array, parsed into slices of `text`.
pub struct Node<'a> {
    text: &'a str,
    open_offset: usize,
    pub items: Vec<Item<'a>>,
}

/// An object member, or an array element if `key` is `None`.
pub struct Item<'a> {
    pub key: Option<&'a RawValue>,
    pub value: &'a RawValue,
}

/// An item to append to a node. `Member` is valid only in an object.
pub enum Addition<'a> {
    Member(&'a str, Value),
    Element(Value),
    /// An element that is serialized directly, which is faster than through a `Value`.
    Record(&'a super::import::ConvertedRecord),
    Verbatim(&'a str),
}

impl<'a> Node<'a> {
    /// Returns `None` unless the value at byte `offset` is an object or an array.
    pub fn parse_at(text: &'a str, offset: usize) -> Option<Self> {
        let rest = text[offset..].trim_start();
        let items = serde_json::Deserializer::from_str(rest).deserialize_any(ItemsVisitor).ok()?;
        Some(Self { text, open_offset: get_span(text, rest).start, items })
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Returns the node's text, including its brackets.
    pub fn get_source(&self) -> &'a str {
        &self.text[self.open_offset..=self.get_inner_span().end]
    }

    pub fn is_list(&self) -> bool {
        self.text[self.open_offset..].starts_with('[')
    }

    pub fn find_member(&self, name: &str) -> Option<&Item<'a>> {
        self.items.iter().find(|item| item.is_named(name))
    }

    /// Case-sensitive `find_member`, for tag names.
    pub fn find_exact_member(&self, name: &str) -> Option<&Item<'a>> {
        let is_name =
            |key: &RawValue| serde_json::from_str::<String>(key.get()).is_ok_and(|key| key == name);
        self.items.iter().find(|item| item.key.is_some_and(is_name))
    }

    pub fn parse_child(&self, item: &Item<'a>) -> Option<Self> {
        Self::parse_at(self.text, self.get_value_span(item).start)
    }

    pub fn find_list(&self, name: &str) -> Option<Self> {
        let named = self.items.iter().filter(|item| item.is_named(name));
        named.filter_map(|item| self.parse_child(item)).find(Self::is_list)
    }

    pub fn get_value_span(&self, item: &Item) -> Range<usize> {
        get_span(self.text, item.value.get())
    }

    fn get_item_span(&self, item: &Item) -> Range<usize> {
        get_span(self.text, item.key.unwrap_or(item.value).get()).start
            ..self.get_value_span(item).end
    }

    /// Returns the byte range between the brackets.
    fn get_inner_span(&self) -> Range<usize> {
        let content_end =
            self.items.last().map_or(self.open_offset + 1, |last| self.get_item_span(last).end);
        self.open_offset + 1..get_span(self.text, self.text[content_end..].trim_start()).start
    }

    fn get_leading_whitespace(&self, item: &Item) -> &'a str {
        let before = &self.text[..self.get_item_span(item).start];
        &before[before.trim_end().len()..]
    }

    fn get_key_separator(&self) -> &'a str {
        let between = |item: &Item| {
            let key = item.key?.get();
            Some(&self.text[get_span(self.text, key).end..self.get_value_span(item).start])
        };
        self.items.last().and_then(between).unwrap_or(": ")
    }
}

impl Item<'_> {
    pub fn is_named(&self, name: &str) -> bool {
        self.key.is_some_and(|key| is_key(key, name))
    }

    pub fn parse_value(&self) -> Option<Value> {
        serde_json::from_str(self.value.get()).ok()
    }
}

/// Non-overlapping replacements in `text`.
pub struct Splices<'a> {
    text: &'a str,
    /// One level of the file's indentation.
    indent: &'a str,
    replacements: Vec<(Range<usize>, String)>,
}

impl<'a> Splices<'a> {
    pub fn new(text: &'a str) -> Self {
        let indent = text.lines().take(16).map(get_indentation).find(|indent| !indent.is_empty());
        Self { text, indent: indent.unwrap_or("  "), replacements: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty()
    }

    /// Returns the edited text as chunks that borrow from `text` and the replacements.
    pub fn to_chunks(&self) -> Vec<&str> {
        let mut ordered: Vec<_> = self.replacements.iter().collect();
        ordered.sort_by_key(|(old, _)| (old.start, old.end));
        let (mut chunks, mut offset) = (Vec::new(), 0);
        for (old, new) in ordered {
            chunks.extend([&self.text[offset..old.start], new]);
            offset = old.end;
        }
        chunks.push(&self.text[offset..]);
        chunks
    }

    /// Sets the members of `object` to `values`. A `None` value removes the member.
    pub fn set_members(&mut self, object: &Node, values: &[(&str, Option<Value>)]) {
        let mut additions = Vec::new();
        for (name, value) in values.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
        {
            let mut matches = object.items.iter().filter(|item| item.is_named(name)).peekable();
            if matches.peek().is_none() {
                additions.push(Addition::Member(name, value.clone()));
            }
            for item in matches {
                let new = self.serialize_value(value, object.get_leading_whitespace(item));
                self.replacements.push((object.get_value_span(item), new));
            }
        }
        let is_removed =
            |item: &Item| values.iter().any(|(name, value)| value.is_none() && item.is_named(name));
        self.edit_items(object, is_removed, &additions);
    }

    /// Removes the items that match `is_removed`, and appends `additions` with the leading
    /// whitespace of the last item.
    pub fn edit_items(
        &mut self,
        node: &Node,
        is_removed: impl Fn(&Item) -> bool,
        additions: &[Addition],
    ) {
        let Some(first_retained) = node.items.iter().position(|item| !is_removed(item)) else {
            match (&node.items[..], additions) {
                ([], []) => {}
                (_, []) => self.replacements.push((node.get_inner_span(), String::new())),
                _ => self.replace_contents(node, additions),
            }
            return;
        };
        let span = |index: usize| node.get_item_span(&node.items[index]);
        if first_retained > 0 {
            self.replacements.push((span(0).start..span(first_retained).start, String::new()));
        }
        for index in
            (first_retained + 1..node.items.len()).filter(|index| is_removed(&node.items[*index]))
        {
            self.replacements.push((span(index - 1).end..span(index).end, String::new()));
        }
        let last = node.items.len() - 1;
        let whitespace = node.get_leading_whitespace(&node.items[last]);
        for addition in additions {
            let new =
                format!(",{whitespace}{}", self.serialize_addition(node, addition, whitespace));
            self.replacements.push((span(last).end..span(last).end, new));
        }
    }

    fn replace_contents(&mut self, node: &Node, additions: &[Addition]) {
        let line_start = self.text[..node.open_offset].rfind('\n').map_or(0, |end| end + 1);
        let uses_crlf = self.text.find('\n').is_some_and(|end| self.text[..end].ends_with('\r'));
        let newline = if uses_crlf { "\r\n" } else { "\n" };
        let outer = format!("{newline}{}", get_indentation(&self.text[line_start..]));
        let inner = format!("{outer}{}", self.indent);
        let items =
            additions.iter().map(|addition| self.serialize_addition(node, addition, &inner));
        let items = items.collect::<Vec<_>>().join(&format!(",{inner}"));
        self.replacements.push((node.get_inner_span(), format!("{inner}{items}{outer}")));
    }

    fn serialize_addition(&self, node: &Node, addition: &Addition, whitespace: &str) -> String {
        match addition {
            Addition::Member(name, value) => {
                format!(
                    "{}{}{}",
                    Value::from(*name),
                    node.get_key_separator(),
                    self.serialize_value(value, whitespace)
                )
            }
            Addition::Element(value) => {
                crate::secrets::redact(&self.serialize_value(value, whitespace)).into_owned()
            }
            Addition::Record(record) => {
                crate::secrets::redact(&self.serialize_value(record, whitespace)).into_owned()
            }
            Addition::Verbatim(json) => (*json).to_owned(),
        }
    }

    /// Serializes `value` indented if `whitespace` contains a newline, and otherwise compact.
    fn serialize_value(&self, value: &impl Serialize, whitespace: &str) -> String {
        let Some(newline) = whitespace.rfind("\r\n").or_else(|| whitespace.rfind('\n')) else {
            return serde_json::to_string(value).expect("a JSON value can be written to memory");
        };
        let formatter = PrettyFormatter::with_indent(self.indent.as_bytes());
        let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
        value.serialize(&mut serializer).expect("a JSON value can be written to memory");
        String::from_utf8_lossy(&serializer.into_inner()).replace('\n', &whitespace[newline..])
    }
}

fn get_indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

struct ItemsVisitor;

impl<'de> Visitor<'de> for ItemsVisitor {
    type Value = Vec<Item<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let members = std::iter::from_fn(|| map.next_entry().transpose());
        members.map(|member| member.map(|(key, value)| Item { key: Some(key), value })).collect()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let elements = std::iter::from_fn(|| list.next_element().transpose());
        elements.map(|element| element.map(|value| Item { key: None, value })).collect()
    }
}
