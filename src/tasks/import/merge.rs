//! Computes the change that brings a tag up to date with a plan.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::matching::{self, ExistingTask, normalize_title};
use super::plan::{Plan, PlanFormat, PlanTask, format_list_warning};
use super::record::{
    ConvertedRecord, ImportedRecord, Provenance, RecordUpdate, TEXT_KEYS, TagImport, hash_fields,
};
use super::task_master::IdMapping;
use crate::error::make_user_error;
use crate::tasks::new_task::resolve_description;
use crate::tasks::record::REASON_KEY;
use crate::tasks::{IdAllocator, Queue, Record, Store, Tag, Task, TaskId, TaskStatus};

pub struct ImportTarget<'a> {
    pub root: &'a Path,
    pub queue: &'a Queue,
    pub tag: &'a str,
    pub allocator: IdAllocator,
}

/// The ids of the tasks in which the queue and the plan disagree, by kind.
#[derive(Default)]
struct Conflicts {
    statuses: Vec<String>,
    texts: Vec<String>,
    subtasks: Vec<String>,
}

pub fn merge_plan(plan: &Plan, mut target: ImportTarget) -> Result<TagImport> {
    let queue = target.queue;
    let tasks = queue.find_tag(target.tag).map_or(&[][..], Tag::tasks);
    let read_task =
        |task| ExistingTask { task, source: read_provenance(queue, task), is_from_plan: false };
    let mut existing: Vec<_> = tasks.iter().map(read_task).collect();
    if !existing.is_empty() {
        matching::mark_tasks_from_plan(target.root, plan, &mut existing);
    }
    let matches = matching::match_tasks(plan, &existing);
    let is_new_tag = existing.is_empty() && target.allocator.is_at_first_id();
    let keeps_ids = is_new_tag || are_source_ids_unused(plan, &matches, &target)?;
    let assign_id = |(task, matched): (&PlanTask, &Option<usize>)| match (matched, &task.id) {
        (Some(index), _) => existing[*index].task.id.clone(),
        (None, Some(id)) if keeps_ids => id.clone(),
        _ => target.allocator.allocate_id(),
    };
    let ids: Vec<_> = plan.tasks.iter().zip(&matches).map(assign_id).collect();
    let mut mapping = IdMapping(Default::default());
    if !is_new_tag && (plan.is_partial || plan.format == PlanFormat::TaskMaster) {
        let from_plan = existing.iter().filter(|task| task.is_from_plan);
        mapping.0.extend(
            from_plan.filter_map(|task| Some((task.source.as_ref()?.id.as_ref()?, &task.task.id))),
        );
        mapping.0.extend(
            plan.tasks.iter().zip(&ids).filter_map(|(task, id)| Some((task.id.as_ref()?, id))),
        );
    }

    let (mut import, mut conflicts) = (TagImport::default(), Conflicts::default());
    for ((task, id), matched) in plan.tasks.iter().zip(&ids).zip(&matches) {
        let record = match &task.raw_record {
            Some(raw) if is_new_tag => ImportedRecord::Verbatim(raw.clone()),
            Some(raw) => {
                let mut record = Record(serde_json::from_str(raw)?);
                mapping.renumber_record(&mut record);
                ImportedRecord::Renumbered(record.0.into())
            }
            None => {
                ImportedRecord::Converted(Box::new(convert_task(plan, task, id, &ids, &mapping)))
            }
        };
        let Some(index) = matched else {
            if let Some(unknown) = task.references.iter().find(|id| mapping.map_id(id).is_none()) {
                import.warnings.extend(check_unknown_reference(plan, task, unknown, is_new_tag)?);
            }
            import.additions.push((id.clone(), record));
            continue;
        };
        import.matched_count += 1;
        import.updates.extend(build_update(queue, &existing[*index], record, &mut conflicts)?);
    }

    matches.iter().flatten().for_each(|index| existing[*index].is_from_plan = false);
    let absent = existing
        .iter()
        .filter(|task| task.is_from_plan && task.task.status.is_open() && !plan.is_partial);
    let absent: Vec<_> = absent.map(|task| task.task.id.to_string()).collect();
    let warnings = [
        ("tasks are no longer in the plan, and stay open until `cyclopsctl tasks remove`", &absent),
        ("tasks have another status in the plan, and keep the queue's", &conflicts.statuses),
        (
            "tasks were edited in both the plan and the queue, and keep the queue's text",
            &conflicts.texts,
        ),
        ("done tasks have new subtasks, which run only if you reopen them", &conflicts.subtasks),
    ];
    import.warnings.extend(
        warnings.into_iter().filter_map(|(message, ids)| format_list_warning(message, ids)),
    );
    Ok(import)
}

fn read_provenance(queue: &Queue, task: &Task) -> Option<Provenance> {
    #[derive(Deserialize)]
    struct Fields {
        source: Provenance,
    }
    let mut parser = serde_json::Deserializer::from_str(&queue.text[task.offset..]);
    Fields::deserialize(&mut parser)
        .ok()
        .map(|fields| fields.source)
        .filter(|source| !source.text_hash.is_empty())
}

/// Returns whether every new task has a text id that the tag has never used.
fn are_source_ids_unused(
    plan: &Plan,
    matches: &[Option<usize>],
    target: &ImportTarget,
) -> Result<bool> {
    let removed = Queue::load_or_empty(&Store::new(target.root).get_removed_path())?;
    let tags = [target.queue.find_tag(target.tag), removed.find_tag(target.tag)];
    let is_unused = |id: &TaskId| {
        tags.iter().flatten().all(|tag| match plan.format.has_stable_ids() {
            true => tag.get(id).is_none(),
            // `2.1` would hide a subtask of task 2.
            false => tag.resolve_dependency(id).is_none(),
        })
    };
    let mut new_tasks = plan.tasks.iter().zip(matches).filter(|(_, matched)| matched.is_none());
    Ok(plan.format != PlanFormat::TaskMaster
        && new_tasks
            .all(|(task, _)| matches!(&task.id, Some(id @ TaskId::Text(_)) if is_unused(id))))
}

/// Returns a warning, or fails if renumbering could make `unknown` refer to an unrelated task.
fn check_unknown_reference(
    plan: &Plan,
    task: &PlanTask,
    unknown: &TaskId,
    is_new_tag: bool,
) -> Result<Option<String>> {
    let id = task.id.as_ref().unwrap_or(&TaskId::NONE);
    match plan.format {
        PlanFormat::TaskMaster if is_new_tag => Ok(None),
        PlanFormat::TaskMaster => Err(make_user_error(
            format!("in {}, task {id} depends on {unknown}, which is not in the file", plan.path),
            "remove that dependency from the file",
        )),
        _ => Ok(Some(format!(
            "task {id} depends on {unknown}, which is not imported; import the whole backlog directory"
        ))),
    }
}

fn convert_task(
    plan: &Plan,
    task: &PlanTask,
    id: &TaskId,
    ids: &[TaskId],
    mapping: &IdMapping,
) -> ConvertedRecord {
    let external = task.references.iter().map(|id| mapping.0.get(id).copied().unwrap_or(id));
    let dependencies: Vec<_> =
        task.dependencies.iter().map(|index| &ids[*index]).chain(external).cloned().collect();
    let description = resolve_description(&task.description, &task.title);
    let priority = task.priority.unwrap_or("medium");
    let subtask_fields = task
        .subtasks
        .iter()
        .flat_map(|subtask| [&subtask.title, &subtask.details, subtask.status.as_str()]);
    ConvertedRecord {
        id: id.to_json(),
        title: task.title.clone(),
        description: description.to_owned(),
        details: task.details.clone(),
        test_strategy: task.test_strategy.clone(),
        status: task.status.clone(),
        priority,
        subtasks: task.subtasks.clone(),
        source: Provenance {
            path: plan.path.clone(),
            plan: plan.name.clone(),
            id: task.id.clone(),
            status: task.status.clone(),
            dependencies: dependencies.clone(),
            text_hash: hash_fields([
                &task.title,
                description,
                &task.details,
                &task.test_strategy,
                priority,
            ]),
            subtask_hash: if task.subtasks.is_empty() {
                String::new()
            } else {
                hash_fields(subtask_fields)
            },
        },
        dependencies,
    }
}

/// Applies what changed in the plan since the last import, and preserves what changed in the queue.
fn build_update(
    queue: &Queue,
    existing: &ExistingTask,
    record: ImportedRecord,
    conflicts: &mut Conflicts,
) -> Result<Option<RecordUpdate>> {
    let (task, old_source) = (existing.task, existing.source.as_ref());
    let (planned, new_source) = match record {
        ImportedRecord::Converted(record) if Some(&record.source) == old_source => return Ok(None),
        ImportedRecord::Converted(record) => (json!(record), Some(record.source)),
        ImportedRecord::Renumbered(record) => (record, None),
        ImportedRecord::Verbatim(raw) => (serde_json::from_str(&raw)?, None),
    };
    let (planned, stored) = (Record(serde_json::from_value(planned)?), queue.parse_record(task)?);
    let mut fields = Vec::new();
    let planned_status = planned.get_status();
    let old_status = old_source.map(|source| &source.status);
    let new_status =
        is_status_newer(&planned_status, old_status, &task.status).then(|| planned_status.clone());
    match &new_status {
        Some(status) => fields.extend([("status", Some(json!(status))), (REASON_KEY, None)]),
        None if planned_status != task.status && old_status != Some(&planned_status) => {
            conflicts.statuses.push(task.id.to_string())
        }
        None => {}
    }
    let is_open = new_status.as_ref().unwrap_or(&task.status).is_open();
    if let Some((old, new)) = old_source.zip(new_source.as_ref()) {
        let stored_text =
            TEXT_KEYS.map(|key| stored.get(key).and_then(Value::as_str).unwrap_or_default());
        let stored_hash = hash_fields(stored_text);
        if stored_hash == old.text_hash {
            let changed = TEXT_KEYS.into_iter().filter(|key| stored.get(key) != planned.get(key));
            fields.extend(changed.map(|key| (key, planned.get(key).cloned())));
        } else if ![&old.text_hash, &stored_hash].contains(&&new.text_hash) {
            conflicts.texts.push(task.id.to_string());
        }
        if old.dependencies != new.dependencies {
            fields.push(("dependencies", Some(merge_dependencies(task, old, new))));
        }
    }
    let is_reopened = is_open && !task.status.is_open();
    let has_same_subtasks = old_source
        .zip(new_source.as_ref())
        .is_some_and(|(old, new)| old.subtask_hash == new.subtask_hash);
    if !has_same_subtasks {
        let old_subtasks: Vec<_> = stored.iter_subtasks().collect();
        let subtasks = merge_subtasks(old_subtasks.clone(), &planned, is_reopened);
        if !is_open
            && subtasks[old_subtasks.len()..].iter().any(|subtask| subtask.get_status().is_open())
        {
            conflicts.subtasks.push(task.id.to_string());
        }
        if subtasks
            .iter()
            .map(|subtask| &subtask.0)
            .ne(old_subtasks.iter().map(|subtask| &subtask.0))
        {
            fields
                .push(("subtasks", Some(subtasks.into_iter().map(|subtask| subtask.0).collect())));
        }
    }
    // A `source` field of another tool is preserved.
    if old_source.is_some() || !stored.has_field("source") {
        fields.extend(new_source.map(|source| ("source", Some(json!(source)))));
    }
    Ok((!fields.is_empty()).then(|| RecordUpdate { id: task.id.clone(), new_status, fields }))
}

/// Returns whether `planned` replaces `stored`. `previous` is the plan's status at the last import.
fn is_status_newer(
    planned: &TaskStatus,
    previous: Option<&TaskStatus>,
    stored: &TaskStatus,
) -> bool {
    let previous = previous.unwrap_or(&TaskStatus::Pending);
    // A task that a run finished is reopened only if the plan had it closed too.
    planned != stored && planned != previous && (stored.is_open() || !previous.is_open())
}

fn merge_dependencies(task: &Task, old: &Provenance, new: &Provenance) -> Value {
    let [old, new, stored] =
        [&old.dependencies, &new.dependencies, &task.dependencies].map(BTreeSet::from_iter);
    let mut merged = &stored - &(&old - &new);
    merged.extend(&new - &old);
    json!(merged)
}

/// Updates the subtasks that have the same title in `planned`, and appends the others.
fn merge_subtasks(mut subtasks: Vec<Record>, planned: &Record, is_reopened: bool) -> Vec<Record> {
    let mut indices = HashMap::<_, Vec<_>>::new();
    for (index, subtask) in subtasks.iter().enumerate().rev() {
        indices.entry(normalize_title(&subtask.get_line("title"))).or_default().push(index);
    }
    let numbers = subtasks
        .iter()
        .filter_map(|subtask| subtask.get_line("id").parse::<TaskId>().ok()?.get_numeric_suffix());
    let mut last_number = numbers.max().unwrap_or(0).max(subtasks.len() as u64);
    for mut subtask in planned.iter_subtasks() {
        let Some(index) =
            indices.get_mut(&normalize_title(&subtask.get_line("title"))).and_then(Vec::pop)
        else {
            last_number = last_number.saturating_add(1);
            subtask.set("id", last_number.into());
            subtasks.push(subtask);
            continue;
        };
        let (status, stored) = (subtask.get_status(), &mut subtasks[index]);
        if is_reopened || is_status_newer(&status, None, &stored.get_status()) {
            stored.set("status", json!(status));
        }
        if let Some(details) = subtask.get_text("details").filter(|_| planned.has_field("source")) {
            stored.set("details", details.into());
        }
    }
    subtasks
}
