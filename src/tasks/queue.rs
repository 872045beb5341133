//! A queue file's text and its parsed tags.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tag::find_tag_by_name;
use super::{DEFAULT_TAG, Tag, Task, TaskId, TaskOrder, parse};
use crate::error::make_user_error;
use crate::{files, limits, text};

pub(super) const REPAIR_HINT: &str =
    "fix the file, or restore it from version control; it was not modified";

#[derive(Clone)]
pub struct Queue {
    pub(super) path: PathBuf,
    pub(super) text: String,
    /// Sorted by name.
    tags: Vec<Tag>,
}

impl Queue {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, Self::read_file(path)?)
    }

    /// Returns an empty queue if `path` does not exist. The first write creates the file.
    pub fn load_or_empty(path: &Path) -> Result<Self> {
        Self::parse(
            path,
            files::read_text(path, limits::MAX_DATA_FILE_BYTES)?.unwrap_or("{}\n".into()),
        )
    }

    /// Reloads the file, and skips parsing if its text is unchanged.
    pub fn refresh(&mut self) -> Result<()> {
        let text = Self::read_file(&self.path)?;
        if text != self.text {
            let order = self.tags.first().map(|tag| tag.order).unwrap_or_default();
            *self = Self::parse(&self.path, text)?.with_order(order);
        }
        Ok(())
    }

    pub(super) fn with_order(mut self, order: TaskOrder) -> Self {
        self.tags.iter_mut().for_each(|tag| tag.order = order);
        self
    }

    fn read_file(path: &Path) -> Result<String> {
        files::read_text(path, limits::MAX_DATA_FILE_BYTES)?.ok_or_else(|| {
            make_user_error(
                format!("there is no task queue at {}", path.display()),
                "run `cyclopsctl init` in the project directory, or pass `--project-root`",
            )
        })
    }

    pub(super) fn parse(path: &Path, text: String) -> Result<Self> {
        let corrupt = |detail: String| {
            make_user_error(
                format!("{} is not a valid queue: {detail}", path.display()),
                REPAIR_HINT,
            )
        };
        let mut tags = parse::parse_tags(&text)
            .map_err(|error| corrupt(text::format_json_error(&text, &error)))?;
        if tags.is_empty() {
            // Tasks in an unknown layout must not parse as an empty, finished queue.
            if text.contains("\"title\"") && text.contains("\"id\"") {
                return Err(corrupt("neither it nor any tag in it has a \"tasks\" list".into()));
            }
            tags.push(Tag::new(DEFAULT_TAG.into(), Vec::new()));
        }
        Ok(Self { path: path.to_owned(), text, tags })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn tags(&self) -> &[Tag] {
        &self.tags
    }

    /// Returns a copy for scheduling, in which `task` is done. The copy must not be written.
    pub fn simulate_done(&self, tag: &str, task: &TaskId) -> Self {
        let mut copy = self.clone();
        copy.tags
            .iter_mut()
            .filter(|other| other.name == tag)
            .for_each(|tag| tag.mark_done_in_memory(task));
        copy
    }

    pub fn find_tag(&self, name: &str) -> Option<&Tag> {
        find_tag_by_name(&self.tags, name)
    }

    /// Returns the tag `name`. Fails if it is missing, or has a duplicate or reserved task id.
    pub fn get_tag(&self, name: &str) -> Result<&Tag> {
        let tag = self.find_tag(name).ok_or_else(|| {
            let names = text::format_list(self.tags.iter().map(|tag| &tag.name));
            make_user_error(
                format!("the queue has no tag {name:?}; its tags are: {names}"),
                "pass one with --tag, switch with `cyclopsctl tasks use-tag NAME`, or create one with `tasks add-tag NAME`",
            )
        })?;
        let invalid = |task: &Task, detail: &str| {
            let line = text::get_line_number(&self.text, task.offset);
            Err(make_user_error(
                format!("{}, line {line}: the task id {} {detail}", self.path.display(), task.id),
                REPAIR_HINT,
            ))
        };
        match (tag.get_duplicate(), tag.get(&TaskId::NONE)) {
            (Some(duplicate), _) => invalid(duplicate, &format!("is used twice in tag {name}")),
            (_, Some(zero)) => {
                invalid(zero, "is reserved: in a handover it means that no task is ready")
            }
            _ => Ok(tag),
        }
    }

    pub fn get_task(&self, tag: &str, id: &TaskId) -> Result<&Task> {
        self.get_tag(tag)?.get(id).ok_or_else(|| {
            make_user_error(
                format!("tag {tag} has no task {id}"),
                "`cyclopsctl tasks list` shows the ids",
            )
        })
    }
}
