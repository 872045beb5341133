//! Reads the Markdown formats: Spec Kit, Kiro, OpenSpec, ralphex and plain checklists.

use std::collections::HashMap;
use std::path::Path;

use super::checkbox::{parse_marker, strip_list_marker};
use super::context::{self, list_ancestors};
use super::ordering::make_id_key;
use super::outline::{Item, Outline, join_lines};
use super::plan::{Plan, PlanFormat, PlanSubtask, PlanTask, append_paragraph};
use super::references::{
    find_references, parse_id_list, split_labels, split_number, split_spec_kit_id,
    split_task_heading,
};
use crate::tasks::{TaskId, TaskStatus};

const MAX_TITLE_BYTES: usize = 120;
/// In a Spec Kit plan, a checkbox with no id under such a heading is not a task.
const VERIFICATION_KEYWORDS: [&str; 5] = ["verif", "validat", "checklist", "checkpoint", "notes"];

struct Reader<'a> {
    outline: &'a Outline<'a>,
    plan: Plan,
    section_contexts: Vec<String>,
    shared_context: Option<String>,
    unknown_markers: Vec<String>,
}

pub fn read_markdown(path: &Path, outline: &Outline) -> Plan {
    let format = detect_format(path, outline);
    let mut reader = Reader {
        outline,
        plan: Plan::new(format),
        section_contexts: context::build_section_contexts(outline, format),
        shared_context: None,
        unknown_markers: Vec::new(),
    };
    match format {
        PlanFormat::Ralphex => reader.read_task_sections(),
        _ => reader.read_task_items(),
    }
    let Reader { mut plan, unknown_markers, .. } = reader;
    if format == PlanFormat::SpecKit {
        add_summary_references(outline, &mut plan.tasks);
    }
    plan.add_list_warning("unknown checkbox markers are read as pending", &unknown_markers);
    for line_number in &outline.literal_checkbox_lines {
        let reason = "checkboxes in code blocks, comments, tables or paragraphs";
        plan.add_omission(reason, format_args!("line {line_number}"));
    }
    let title = outline.sections.iter().find(|section| section.level == 1);
    plan.name = title.map(|section| section.title.to_owned()).unwrap_or_default();
    plan
}

fn detect_format(path: &Path, outline: &Outline) -> PlanFormat {
    let is_under = |name: &str| path.components().any(|component| component.as_os_str() == name);
    let roots = || outline.items.iter().filter(|item| item.parent.is_none() && !item.is_criterion);
    let numbers = || roots().filter_map(|item| split_number(&item.title));
    let is_numbered = 2 * numbers().count() > roots().count();
    let id_count = outline.items.iter().filter(|item| split_item_id(item).is_some()).count();
    let has_requirements = || {
        outline.items.iter().flat_map(|item| &item.lines).any(|line| line.contains("_Requirements"))
    };
    let mut headings = outline.sections.iter().filter(|section| section.level > 1);
    let has_numbered_sections = || {
        outline.sections.iter().any(|section| {
            section.level == 3
                && section.introduction_length.is_some()
                && split_number(section.title).is_some()
        })
    };
    match () {
        () if id_count > 0 && 4 * id_count >= roots().count() => PlanFormat::SpecKit,
        () if is_under("openspec") && !outline.items.is_empty() => PlanFormat::OpenSpec,
        () if headings.any(|section| split_task_heading(section.title).is_some()) => {
            PlanFormat::Ralphex
        }
        () if !is_numbered && has_numbered_sections() => PlanFormat::Ralphex,
        () if !is_numbered => PlanFormat::Checklist,
        () if numbers().any(|(number, _)| !number.contains('.')) => PlanFormat::Kiro,
        () if is_under(".kiro") || has_requirements() => PlanFormat::Kiro,
        () => PlanFormat::OpenSpec,
    }
}

/// Splits off a Spec Kit id, which some plans write after the labels.
fn split_item_id<'a>(item: &'a Item) -> Option<(&'a str, &'a str)> {
    split_spec_kit_id(&item.title).or_else(|| split_spec_kit_id(split_labels(&item.title).1))
}

impl Reader<'_> {
    /// Reads a format in which a checkbox is a task.
    fn read_task_items(&mut self) {
        let (outline, format) = (self.outline, self.plan.format);
        // For each item, the index of the task that it became or belongs to.
        let mut owners = Vec::<Option<usize>>::with_capacity(outline.items.len());
        let mut indices_by_number = HashMap::new();
        for item in &outline.items {
            let numbered = match format {
                PlanFormat::SpecKit => split_item_id(item),
                PlanFormat::Checklist => None,
                _ => split_number(&item.title),
            };
            let (id, text) = numbered.filter(|(_, text)| !text.is_empty()).unzip();
            let numbered_parent = id.filter(|_| format != PlanFormat::SpecKit).and_then(|id| {
                id.match_indices('.').find_map(|(end, _)| {
                    Some((*indices_by_number.get(&id[..end])?, id[end + 1..].parse().ok()))
                })
            });
            let nesting_parent = item.parent.and_then(|parent| owners[parent]);
            let owner = match (numbered_parent, nesting_parent) {
                (Some((owner, number)), _) => {
                    self.add_subtask(owner, item, text.unwrap_or(&item.title), number);
                    Some(owner)
                }
                (_, Some(owner)) => {
                    self.add_subtask(owner, item, &item.title, None);
                    Some(owner)
                }
                _ if id.is_none() && self.is_criterion(item) => {
                    let location = format_args!("line {}", item.line_number);
                    self.plan.add_omission("acceptance criteria and verification steps", location);
                    None
                }
                _ => {
                    indices_by_number.extend(id.map(|id| (id, self.plan.tasks.len())));
                    self.add_item_task(item, id, text.unwrap_or(&item.title));
                    Some(self.plan.tasks.len() - 1)
                }
            };
            owners.push(owner);
        }
        let task_sections = outline.sections.iter().filter(|section| {
            section.introduction_length.is_some() || format == PlanFormat::Checklist
        });
        for line_number in task_sections.flat_map(|section| &section.plain_item_lines) {
            self.plan
                .add_omission("list items with no checkbox", format_args!("line {line_number}"));
        }
    }

    fn is_criterion(&self, item: &Item) -> bool {
        item.is_criterion
            || (self.plan.format == PlanFormat::SpecKit && {
                let heading = self.outline.sections[item.section].title.to_lowercase();
                VERIFICATION_KEYWORDS.iter().any(|keyword| heading.contains(keyword))
            })
    }

    fn add_item_task(&mut self, item: &Item, id: Option<&str>, text: &str) {
        let format = self.plan.format;
        let (labels, text) =
            if format == PlanFormat::Checklist { (Vec::new(), text) } else { split_labels(text) };
        let body = join_lines(&item.lines);
        let mut task = PlanTask {
            id: id.and_then(|id| id.parse().ok()),
            title: text.to_owned(),
            description: self.build_description(item.section),
            status: self.read_status(item),
            parallel_group: labels.contains(&"P").then_some(item.section),
            is_optional: item.checkbox.is_optional,
            ..PlanTask::default()
        };
        if format == PlanFormat::SpecKit {
            task.references = [text, &body].into_iter().flat_map(find_references).collect();
        }
        if format == PlanFormat::Checklist {
            task.priority = find_heading_priority(&task.description);
        } else if text.len() > MAX_TITLE_BYTES {
            (task.title, task.details) = (shorten_title(text), text.to_owned());
        }
        if task.is_optional {
            task.title += " (optional)";
            task.priority = Some("low");
        }
        append_paragraph(&mut task.details, &body);
        let other_labels: Vec<_> = labels.into_iter().filter(|label| *label != "P").collect();
        if !other_labels.is_empty() {
            append_paragraph(&mut task.details, &format!("Labels: {}", other_labels.join(", ")));
        }
        self.append_context(&mut task, item.section, item.section);
        self.plan.tasks.push(task);
    }

    fn add_subtask(&mut self, owner: usize, item: &Item, title: &str, number: Option<u64>) {
        let (status, details) = (self.read_status(item), join_lines(&item.lines));
        let task = &mut self.plan.tasks[owner];
        if self.plan.format == PlanFormat::SpecKit {
            task.references.extend(find_references(title));
        }
        let next_id = task.subtasks.last().map_or(1, |last| last.id + 1);
        let title = [title, if item.checkbox.is_optional { " (optional)" } else { "" }].concat();
        let id = number.unwrap_or(0).max(next_id);
        task.subtasks.push(PlanSubtask { id, title, details, status });
    }

    fn read_status(&mut self, item: &Item) -> TaskStatus {
        let marker = item.checkbox.marker;
        let status = parse_marker(marker).unwrap_or_else(|| {
            self.unknown_markers.push(format!("[{marker}] on line {}", item.line_number));
            TaskStatus::Pending
        });
        let is_struck_through = item.title.starts_with("~~") && item.title.ends_with("~~");
        match status {
            TaskStatus::Pending if is_struck_through => TaskStatus::Cancelled,
            _ if marker == "~" && self.plan.format == PlanFormat::OpenSpec => TaskStatus::Deferred,
            status => status,
        }
    }

    /// Returns the nearest heading for a checklist, and otherwise every enclosing one.
    fn build_description(&self, section: usize) -> String {
        let max_count = if self.plan.format == PlanFormat::Checklist { 1 } else { usize::MAX };
        let sections =
            list_ancestors(self.outline, section).map(|index| &self.outline.sections[index]);
        let headings = sections.filter(|section| section.level > 1).take(max_count);
        let mut titles: Vec<_> = headings
            .map(|section| &section.title[..section.title.floor_char_boundary(300)])
            .collect();
        titles.reverse();
        titles.join(" > ")
    }

    /// Appends the text of `enclosing_section`, and the text that precedes the plan's first task.
    fn append_context(&mut self, task: &mut PlanTask, section: usize, enclosing_section: usize) {
        let shared = self.shared_context.get_or_insert_with(|| {
            context::build_shared_context(self.outline, self.plan.format, section)
        });
        append_paragraph(&mut task.details, &self.section_contexts[enclosing_section]);
        append_paragraph(&mut task.details, shared);
    }

    /// Reads a format in which a section is a task, and its checkboxes are the subtasks.
    fn read_task_sections(&mut self) {
        let outline = self.outline;
        let has_task_headings = (outline.sections.iter())
            .any(|section| section.level > 1 && split_task_heading(section.title).is_some());
        let validation = (outline.sections.iter())
            .find(|section| section.title.eq_ignore_ascii_case("validation commands"))
            .map(|section| context::truncate_context(&join_lines(&section.lines)));
        let numbered_sections = outline.sections.iter().map(|section| match section.level {
            2.. if has_task_headings => split_task_heading(section.title),
            3 => split_number(section.title).filter(|_| section.introduction_length.is_some()),
            _ => None,
        });
        let numbered_sections: Vec<_> = numbered_sections.collect();
        // A heading such as `Task 1` above `Task 1.1` only groups tasks, unless it has steps.
        let mut is_group = vec![false; outline.sections.len()];
        for (section, _) in
            outline.sections.iter().zip(&numbered_sections).filter(|(_, id)| id.is_some())
        {
            let parent = section.parent.unwrap_or(0);
            is_group[parent] = outline.sections[parent].introduction_length.is_none();
        }
        let mut owners = Vec::<Option<usize>>::with_capacity(outline.sections.len());
        for (index, section) in outline.sections.iter().enumerate() {
            let parent = section.parent.unwrap_or(0);
            let Some((number, title)) = numbered_sections[index].filter(|_| !is_group[index])
            else {
                let owner = owners.get(parent).copied().flatten();
                if let Some(owner) = owner {
                    let text = context::format_section(section, &section.lines);
                    append_paragraph(&mut self.plan.tasks[owner].details, &text);
                }
                owners.push(owner);
                continue;
            };
            let mut task = PlanTask {
                id: number.parse().ok().filter(|_| number != "N"),
                title: if title.is_empty() { section.title } else { title }.to_owned(),
                details: join_lines(&section.lines),
                test_strategy: validation.clone().unwrap_or_default(),
                status: if section.title.contains('✅') {
                    TaskStatus::Done
                } else {
                    TaskStatus::Pending
                },
                ..PlanTask::default()
            };
            self.append_context(&mut task, index, parent);
            owners.push(Some(self.plan.tasks.len()));
            self.plan.tasks.push(task);
        }
        for item in &outline.items {
            match owners[item.section] {
                Some(owner) => self.add_subtask(owner, item, &item.title, None),
                None => self.plan.add_omission(
                    "checkboxes outside the task sections",
                    format_args!("line {}", item.line_number),
                ),
            }
        }
        for task in self.plan.tasks.iter_mut().filter(|task| !task.subtasks.is_empty()) {
            let is_open = task.subtasks.iter().any(|subtask| subtask.status.is_open());
            task.status = if is_open { TaskStatus::Pending } else { TaskStatus::Done };
        }
    }
}

/// Adds the edges of lines such as `T014 depends on T012` in Spec Kit's closing section.
fn add_summary_references(outline: &Outline, tasks: &mut [PlanTask]) {
    let is_summary =
        |index: usize| outline.sections[index].title.to_lowercase().contains("dependenc");
    let sections =
        (0..outline.sections.len()).filter(|index| list_ancestors(outline, *index).any(is_summary));
    let lines: Vec<_> = sections.flat_map(|index| &outline.sections[index].lines).collect();
    if lines.is_empty() {
        return;
    }
    let ids = tasks.iter().enumerate().filter_map(|(index, task)| Some((task.id.as_ref()?, index)));
    let indices: HashMap<_, _> = ids.map(|(id, index)| (make_id_key(id), index)).collect();
    let find_index = |id: &TaskId| indices.get(&make_id_key(id)).copied();
    for clause in lines.iter().flat_map(|line| line.split([';', '.'])).map(str::trim) {
        let (dependents, rest) = parse_id_list(strip_list_marker(clause).unwrap_or(clause));
        let references = find_references(rest);
        for index in dependents.iter().filter_map(find_index).take(100) {
            // Prose is less exact than a task's own line, so it never reverses the file order.
            let earlier = references.iter().filter_map(find_index).filter(|other| *other < index);
            tasks[index].dependencies.extend(earlier);
        }
    }
}

/// Returns the priority that a heading such as `High Priority` names.
fn find_heading_priority(heading: &str) -> Option<&'static str> {
    let heading = heading.to_lowercase();
    let words = || heading.split(|c: char| !c.is_alphabetic());
    let priorities =
        ["critical", "high", "low"].into_iter().filter(|_| heading.contains("priority"));
    priorities.into_iter().find(|priority| words().any(|word| word == *priority))
}

/// Returns the first clause of `text`, or else the words that fit in `MAX_TITLE_BYTES`.
fn shorten_title(text: &str) -> String {
    const MIN_TITLE_BYTES: usize = 20;
    let head = &text[..text.floor_char_boundary(MAX_TITLE_BYTES)];
    let ends = [". ", ": ", "; ", " — ", " - ", "。", "："]
        .into_iter()
        .flat_map(|separator| head.match_indices(separator).map(|(end, _)| end));
    let is_outside_markup = |end: usize| {
        let prefix = &head[..end];
        prefix.matches('`').count().is_multiple_of(2)
            && prefix.matches('(').count() == prefix.matches(')').count()
    };
    match ends.filter(|end| *end >= MIN_TITLE_BYTES && is_outside_markup(*end)).min() {
        Some(end) => head[..end].to_owned(),
        None => {
            let end = head.rfind(' ').filter(|end| *end >= MIN_TITLE_BYTES);
            format!("{}…", &head[..end.unwrap_or(head.len())])
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tasks::import::outline::parse_outline;

    const FRAGMENTS: [&str; 17] = [
        "- [ ] a",
        "- [x] é",
        "- [-] 1. b",
        "- [ ]* 1.1 c",
        "- [ ] T001 [P] d",
        " (depends on T001-T003)",
        "- e",
        "\n",
        "\n\n",
        "  ",
        "\t",
        "> ",
        "## h",
        "### Task 1: é",
        "## Success Criteria",
        "---",
        "- [ ]",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::build_proptest_config() })]

        #[test]
        fn every_checkbox_is_imported_or_reported(
            fragments in prop::collection::vec(prop::sample::select(&FRAGMENTS[..]), 0..24)
        ) {
            let markdown = fragments.concat();
            if let Ok(outline) = parse_outline(&markdown) {
                let plan = read_markdown(Path::new("plan.md"), &outline);
                let own_count = usize::from(plan.format != PlanFormat::Ralphex);
                let imported: usize = plan.tasks.iter().map(|task| own_count + task.subtasks.len()).sum();
                let reported: usize = plan.omissions.values().map(Vec::len).sum();
                let expected = markdown.lines().filter(|line| line.starts_with("- [")).count();
                prop_assert!(imported + reported >= expected);
            }
        }
    }
}
