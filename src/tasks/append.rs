//! Appends tasks and tags to a queue file.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::parse::METADATA_KEYS;
use super::splice::{Addition, Node, Splices};
use super::{NewTask, Queue, TaskId};
use crate::error::make_user_error;
use crate::{files, limits, text};

impl Queue {
    pub(super) fn write_splices(&self, splices: &Splices) -> Result<()> {
        let chunks = splices.to_chunks();
        files::write_atomic_with_max_size(&self.path, &chunks, limits::MAX_DATA_FILE_BYTES)
    }

    pub(super) fn append_tasks(&self, tag: &str, tasks: &[NewTask]) -> Result<()> {
        self.ensure_ids_unused(tag, tasks.iter().map(|task| &task.id))?;
        let records: Vec<_> = tasks.iter().map(|task| Addition::Element(task.to_json())).collect();
        self.append_records(tag, &records)
    }

    /// Appends the records of `ids` from `other`, byte for byte.
    pub(super) fn append_copies(&self, other: &Self, tag: &str, ids: &[TaskId]) -> Result<()> {
        let mut copies = Vec::new();
        for id in BTreeSet::from_iter(ids) {
            let copy = other.parse_node_at(other.get_task(tag, id)?.offset, id)?.get_source();
            // Skip a record that an earlier, interrupted call already copied.
            let existing = self.find_tag(tag).and_then(|tag| tag.get(id));
            if existing.is_none_or(|existing| !self.text[existing.offset..].starts_with(copy)) {
                copies.push(Addition::Verbatim(copy));
            }
        }
        self.append_records(tag, &copies)
    }

    pub(super) fn ensure_tag_unused(&self, name: &str) -> Result<()> {
        match self.find_tag(name).and_then(|tag| tag.offset) {
            None => self.build_tag_splices(name).map(drop),
            Some(_) => Err(make_user_error(
                format!("tag {name} already exists"),
                format!(
                    "switch to it with `cyclopsctl tasks use-tag {}`",
                    text::quote_shell_arg(name)
                ),
            )),
        }
    }

    pub(super) fn ensure_ids_unused<'a>(
        &self,
        tag: &str,
        ids: impl IntoIterator<Item = &'a TaskId>,
    ) -> Result<()> {
        let tag = self.find_tag(tag);
        let mut seen = BTreeSet::from([&TaskId::NONE]);
        let is_used =
            |id: &&'a TaskId| !seen.insert(id) || tag.is_some_and(|tag| tag.get(id).is_some());
        ids.into_iter().find(is_used).map_or(Ok(()), |id| {
            Err(make_user_error(
                format!("task id {id} is already in use"),
                "use a different task id",
            ))
        })
    }

    pub(super) fn append_records(&self, tag: &str, records: &[Addition]) -> Result<()> {
        let with_tag;
        let list = match self.find_task_list(tag) {
            Some(_) if records.is_empty() => return Ok(()),
            Some(list) => list,
            None if records.is_empty() => return self.write_splices(&self.build_tag_splices(tag)?),
            None => {
                with_tag =
                    Self::parse(&self.path, self.build_tag_splices(tag)?.to_chunks().concat())?;
                with_tag.find_task_list(tag).ok_or_else(|| make_tag_name_error(tag))?
            }
        };
        let mut splices = Splices::new(list.text());
        splices.edit_items(&list, |_| false, records);
        self.write_splices(&splices)
    }

    pub(super) fn find_task_list(&self, tag: &str) -> Option<Node<'_>> {
        Node::parse_at(&self.text, self.find_tag(tag)?.offset?)
    }

    fn build_tag_splices(&self, name: &str) -> Result<Splices<'_>> {
        let is_reserved = METADATA_KEYS.contains(&name) || name.eq_ignore_ascii_case("tasks");
        let is_plain = name.trim() == name && !name.contains(char::is_control);
        if is_reserved || !is_plain || !(1..=limits::MAX_TAG_NAME_BYTES).contains(&name.len()) {
            return Err(make_tag_name_error(name));
        }
        let file = Node::parse_at(&self.text, 0).ok_or_else(|| make_tag_name_error(name))?;
        let mut splices = Splices::new(&self.text);
        match file.find_exact_member(name).map(|member| file.parse_child(member)) {
            None => splices.edit_items(
                &file,
                |_| false,
                &[Addition::Member(name, json!({"tasks": []}))],
            ),
            // The tag exists, but has only a `metadata` member.
            Some(Some(tag))
                if !tag.is_list() && tag.items.iter().all(|item| item.is_named("metadata")) =>
            {
                splices.set_members(&tag, &[("tasks", Some(json!([])))])
            }
            Some(_) => return Err(make_tag_name_error(name)),
        }
        Ok(splices)
    }
}

fn make_tag_name_error(name: &str) -> anyhow::Error {
    make_user_error(
        format!("{name:?} is not a valid tag name in this queue"),
        "use a short name that is not a top-level key of the file, such as phase-2",
    )
}
