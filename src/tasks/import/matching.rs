//! Matches a plan's tasks with the tasks that an earlier import added.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::ordering::make_id_key;
use super::plan::{Plan, PlanFormat};
use super::record::Provenance;
use crate::tasks::new_task::resolve_description;
use crate::tasks::{Task, TaskId};
use crate::text;

/// The minimum Sørensen-Dice coefficient of a reworded title.
const MIN_TITLE_SIMILARITY: f64 = 0.7;

pub(super) struct ExistingTask<'a> {
    pub task: &'a Task,
    pub source: Option<Provenance>,
    pub is_from_plan: bool,
}

/// The normalized fields by which tasks are compared.
struct Identity {
    id: String,
    title: String,
    description: String,
}

impl Identity {
    fn new(id: Option<&TaskId>, title: &str, description: &str) -> Self {
        Self {
            id: id.map(make_id_key).unwrap_or_default(),
            title: normalize_title(title),
            description: normalize_title(resolve_description(description, title)),
        }
    }

    fn get_key(&self, fields: MatchFields) -> [&str; 2] {
        match fields {
            MatchFields::Id => [&self.id, ""],
            MatchFields::IdAndTitle => [&self.id, &self.title],
            MatchFields::TitleAndDescription => [&self.title, &self.description],
            MatchFields::Title => [&self.title, ""],
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum MatchFields {
    Id,
    IdAndTitle,
    TitleAndDescription,
    Title,
}

pub(super) fn normalize_title(title: &str) -> String {
    text::fold_case(&text::collapse_whitespace(title.trim_matches(['~', '✅', ' '])))
}

/// Sets `is_from_plan` on the tasks of an earlier version of `plan`, which may have been renamed.
pub(super) fn mark_tasks_from_plan(root: &Path, plan: &Plan, existing: &mut [ExistingTask]) {
    let titles: HashSet<_> = plan.tasks.iter().map(|task| normalize_title(&task.title)).collect();
    let mut groups = HashMap::<_, Vec<usize>>::new();
    for (index, task) in existing.iter().enumerate() {
        if let Some(source) = &task.source {
            groups.entry((&*source.path, &*source.plan)).or_default().push(index);
        }
    }
    let exact = groups.remove(&(&*plan.path, &*plan.name));
    let indices = exact.unwrap_or_else(|| {
        let similar = groups.into_iter().filter(|((path, name), indices)| {
            let is_shared =
                |index: &&usize| titles.contains(&normalize_title(&existing[**index].task.title));
            2 * indices.iter().filter(is_shared).count() > indices.len()
                && (*path == plan.path || *name == plan.name || !root.join(path).exists())
        });
        similar.flat_map(|(_, indices)| indices).collect()
    });
    indices.into_iter().for_each(|index| existing[index].is_from_plan = true);
}

/// Returns, for each task of `plan`, the index of its match in `existing`.
pub(super) fn match_tasks(plan: &Plan, existing: &[ExistingTask]) -> Vec<Option<usize>> {
    let mut matches = vec![None; plan.tasks.len()];
    if existing.is_empty() {
        return matches;
    }
    let planned = plan
        .tasks
        .iter()
        .map(|task| Identity::new(task.id.as_ref(), &task.title, &task.description));
    let stored = existing.iter().map(|ExistingTask { task, source, .. }| {
        let id = source.as_ref().map_or(Some(&task.id), |source| source.id.as_ref());
        Identity::new(id, &task.title, task.description.as_deref().unwrap_or_default())
    });
    let (planned, stored): (Vec<_>, Vec<_>) = (planned.collect(), stored.collect());
    let has_stable_ids = plan.format.has_stable_ids();
    let passes: &[_] = match has_stable_ids {
        true => &[MatchFields::Id, MatchFields::TitleAndDescription],
        false => &[
            MatchFields::TitleAndDescription,
            MatchFields::IdAndTitle,
            MatchFields::Title,
            MatchFields::Id,
        ],
    };
    let mut is_matched = vec![false; existing.len()];
    for &fields in passes {
        let is_candidate = |task: &ExistingTask| match fields {
            _ if task.is_from_plan => !has_stable_ids || fields == MatchFields::Id,
            MatchFields::Id | MatchFields::Title => false,
            _ => task.source.is_none() || plan.format == PlanFormat::TaskMaster,
        };
        let mut candidates = HashMap::<_, Vec<_>>::new();
        for index in (0..existing.len())
            .rev()
            .filter(|index| !is_matched[*index] && is_candidate(&existing[*index]))
        {
            candidates.entry(stored[index].get_key(fields)).or_default().push(index);
        }
        let has_other_matches = is_matched.contains(&true);
        for (identity, slot) in planned.iter().zip(&mut matches).filter(|(_, slot)| slot.is_none())
        {
            // A reused id with an unrelated title is a new task, unless the old one never ran.
            let is_same_task = |index: &usize| {
                fields != MatchFields::Id
                    || has_stable_ids
                    || (has_other_matches && existing[*index].task.status.is_open())
                    || strsim::sorensen_dice(&identity.title, &stored[*index].title)
                        >= MIN_TITLE_SIMILARITY
            };
            let key = identity.get_key(fields);
            let indices = candidates
                .get_mut(&key)
                .filter(|_| fields == MatchFields::TitleAndDescription || !key[0].is_empty());
            *slot = indices.and_then(Vec::pop).filter(is_same_task);
            slot.iter().for_each(|index| is_matched[*index] = true);
        }
    }
    matches
}
