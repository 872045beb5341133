//! Gives a plan's tasks unique ids, and derives their dependencies from references and order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::plan::{Plan, PlanFormat, PlanTask, append_paragraph};
use crate::tasks::components::find_components;
use crate::tasks::{TaskId, TaskStatus};
use crate::text;

/// Above this many edges per task, two parallel groups are connected through a single task.
const MAX_EDGES_PER_TASK: usize = 8;
const MAX_PARENT_CONTEXT_CHARS: usize = 2500;

/// Returns a hashable key that is equal for equal ids.
pub fn make_id_key(id: &TaskId) -> String {
    let mut key = id.to_string();
    key.make_ascii_lowercase();
    key
}

/// Resolves `references` and `parent` to indices. Fails with the description of a cycle.
pub(super) fn resolve_dependencies(plan: &mut Plan) -> Result<(), String> {
    let indices = assign_unique_ids(plan);
    let mut unknown = Vec::new();
    for (index, task) in plan.tasks.iter_mut().enumerate() {
        for reference in std::mem::take(&mut task.references) {
            match (indices.get(&make_id_key(&reference)), &task.id) {
                (Some(other), _) => task.dependencies.extend((*other != index).then_some(*other)),
                _ if plan.is_partial => task.references.push(reference),
                (_, Some(id)) if task.status.is_open() => {
                    unknown.push(format!("{id} on {reference}"))
                }
                _ => {}
            }
        }
    }
    plan.add_list_warning("dependencies on tasks that are not in the plan are omitted", &unknown);
    let components = find_components(plan.tasks.len(), list_open_edges(&plan.tasks));
    if let Some((first, _)) =
        list_open_edges(&plan.tasks).find(|(a, b)| components[*a] == components[*b])
    {
        let members =
            plan.tasks.iter().zip(&components).filter(|(_, other)| **other == components[first]);
        let ids = text::format_list(members.filter_map(|(task, _)| task.id.as_ref()));
        return Err(format!("tasks {ids} depend on each other in a cycle"));
    }
    add_hierarchy_edges(&mut plan.tasks, &indices);
    Ok(())
}

/// Derives an id for each task with none or a duplicate one, and returns the indices by id key.
fn assign_unique_ids(plan: &mut Plan) -> HashMap<String, usize> {
    let mut indices = HashMap::with_capacity(plan.tasks.len());
    if plan.tasks.iter().all(|task| task.id.is_none()) {
        return indices;
    }
    let mut conflicts = Vec::new();
    for (index, task) in plan.tasks.iter().enumerate() {
        let id = task.id.as_ref().filter(|id| **id != TaskId::NONE);
        if id.is_none_or(|id| *indices.entry(make_id_key(id)).or_insert(index) != index) {
            conflicts.push(index);
        }
    }
    let (mut renamed, mut suffixes) = (Vec::new(), HashMap::new());
    let mut previous = None;
    for index in conflicts {
        let inherited = match previous.take() {
            Some((previous_index, base)) if previous_index + 1 == index => Some(base),
            _ => index.checked_sub(1).and_then(|index| plan.tasks[index].id.clone()),
        };
        let original = plan.tasks[index].id.take();
        let base = original.clone().or(inherited).unwrap_or(TaskId::NONE);
        let suffix = suffixes.entry(make_id_key(&base)).or_insert(0);
        let id = loop {
            *suffix += 1;
            let id = TaskId::Text(format!("{base}-{suffix}").into());
            if *indices.entry(make_id_key(&id)).or_insert(index) == index {
                break id;
            }
        };
        renamed.extend(original.map(|original| format!("{original} to {id}")));
        (plan.tasks[index].id, previous) = (Some(id), Some((index, base)));
    }
    plan.add_list_warning("duplicate or reserved ids are renamed", &renamed);
    indices
}

fn list_open_edges(tasks: &[PlanTask]) -> impl Iterator<Item = (usize, usize)> {
    let open = tasks.iter().enumerate().filter(|(_, task)| task.status.is_open());
    open.flat_map(|(index, task)| task.dependencies.iter().map(move |other| (index, *other)))
}

/// Makes a parent depend on its children, and the children on the parent's dependencies.
fn add_hierarchy_edges(tasks: &mut [PlanTask], indices: &HashMap<String, usize>) {
    let mut edges = Vec::new();
    for child in 0..tasks.len() {
        let parent = tasks[child].parent.as_ref().and_then(|id| indices.get(&make_id_key(id)));
        let Some(&parent) = parent.filter(|parent| **parent != child) else { continue };
        let PlanTask { title, description, dependencies, .. } = &tasks[parent];
        edges.extend(dependencies.iter().map(|dependency| (child, *dependency)));
        edges.extend((tasks[child].status != TaskStatus::Cancelled).then_some((parent, child)));
        let description = &description[..description.floor_char_boundary(MAX_PARENT_CONTEXT_CHARS)];
        let context = format!("Part of: {title}\n{description}");
        append_paragraph(&mut tasks[child].details, &context);
    }
    if edges.is_empty() {
        return;
    }
    // An explicit dependency, such as a child's on its parent, overrides a derived one.
    let components =
        find_components(tasks.len(), list_open_edges(tasks).chain(edges.iter().copied()));
    for (from, to) in edges.into_iter().filter(|(from, to)| components[*from] != components[*to]) {
        tasks[from].dependencies.push(to);
    }
}

/// Returns whether the order of the tasks in `plan` is their execution order.
pub(super) fn is_sequential(plan: &Plan) -> bool {
    match plan.format {
        PlanFormat::SpecKit | PlanFormat::Kiro | PlanFormat::OpenSpec | PlanFormat::Ralphex => true,
        PlanFormat::Ralph => plan.tasks.iter().all(|task| task.parallel_group.is_some()),
        _ => false,
    }
}

/// Makes each task or parallel group depend on the preceding one. No task depends implicitly on a
/// task that is optional, deferred or cancelled.
pub(super) fn add_sequence_edges(tasks: &mut [PlanTask]) {
    let order = sort_topologically(tasks);
    let is_same_group = |a: &usize, b: &usize| {
        tasks[*a].parallel_group.is_some() && tasks[*a].parallel_group == tasks[*b].parallel_group
    };
    let groups: Vec<_> = order.chunk_by(is_same_group).collect();
    // A done task satisfies a dependency, so the open tasks before it need edges of their own.
    let (mut previous, mut previous_open) = (Vec::new(), Vec::new());
    for group in groups {
        let is_required = |index: &usize| {
            let task = &tasks[*index];
            !task.is_optional
                && !matches!(task.status, TaskStatus::Deferred | TaskStatus::Cancelled)
        };
        let required: Vec<_> = group.iter().copied().filter(is_required).collect();
        let open: Vec<_> =
            required.iter().copied().filter(|index| tasks[*index].status.is_open()).collect();
        let mut targets = previous.clone();
        if !open.is_empty() {
            targets.append(&mut previous_open);
            targets.sort_unstable();
            targets.dedup();
        }
        if required.is_empty() {
            targets.truncate(MAX_EDGES_PER_TASK);
        }
        let is_dense =
            targets.len() * group.len() > MAX_EDGES_PER_TASK * (targets.len() + group.len());
        match open.first().or(required.first()).filter(|_| is_dense) {
            Some(pivot) => {
                tasks[*pivot].dependencies.extend(targets);
                let later = group.iter().skip_while(|index| *index != pivot).skip(1);
                later.for_each(|index| tasks[*index].dependencies.push(*pivot));
            }
            None => group.iter().for_each(|index| tasks[*index].dependencies.extend(&targets)),
        }
        if !open.is_empty() {
            previous_open = open;
        }
        if !required.is_empty() {
            previous = required;
        }
    }
}

/// Returns the task indices in file order, except that an open task follows its dependencies.
fn sort_topologically(tasks: &[PlanTask]) -> Vec<usize> {
    let (mut unmet_counts, mut dependents) = (vec![0; tasks.len()], vec![Vec::new(); tasks.len()]);
    for (from, to) in list_open_edges(tasks) {
        unmet_counts[from] += 1;
        dependents[to].push(from);
    }
    let mut ready: BinaryHeap<_> =
        (0..tasks.len()).filter(|index| unmet_counts[*index] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(tasks.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for dependent in &dependents[index] {
            unmet_counts[*dependent] -= 1;
            ready.extend((unmet_counts[*dependent] == 0).then_some(Reverse(*dependent)));
        }
    }
    order
}
