//! A tag's tasks, their dependency graph, and the selection of the next task.

use std::collections::BTreeSet;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::components::find_components;
use super::{Score, TaskId, TaskOrder, TaskStatus};
use crate::text;

/// The tag of a flat file, and the default active tag.
pub const DEFAULT_TAG: &str = "master";

#[derive(Debug, Clone)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub status: TaskStatus,
    pub dependencies: Vec<TaskId>,
    /// The subtasks of other tasks, such as `2.1`, that this task's open subtasks depend on.
    pub(super) subtask_dependencies: Vec<TaskId>,
    pub description: Option<String>,
    pub priority: Option<String>,
    pub own_score: Option<Score>,
    /// Byte offset of the task's record in the queue text.
    pub(super) offset: usize,
}

impl Task {
    /// Creates an in-memory pending task, for simulating a schedule.
    pub fn new(id: TaskId, title: String, dependencies: Vec<TaskId>) -> Self {
        Self {
            id,
            title,
            status: TaskStatus::Pending,
            dependencies,
            subtask_dependencies: Vec::new(),
            description: None,
            priority: None,
            own_score: None,
            offset: 0,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Tag {
    pub name: String,
    /// Sorted by id.
    tasks: Vec<Task>,
    /// Index of the first task with a duplicate id.
    duplicate_index: Option<usize>,
    /// Byte offset of the tag's task array in the queue text, if it has one.
    pub(super) offset: Option<usize>,
    pub(super) order: TaskOrder,
}

/// `tags` must be sorted by name.
pub(super) fn find_tag_by_name<'a>(tags: &'a [Tag], name: &str) -> Option<&'a Tag> {
    tags.binary_search_by(|tag| tag.name.as_str().cmp(name)).ok().map(|index| &tags[index])
}

pub enum NextTask<'a> {
    Ready(&'a Task),
    Finished,
    /// Open tasks remain, but none is ready. Contains one message per blocker.
    Blocked(Vec<String>),
}

impl<'a> NextTask<'a> {
    pub fn task(&self) -> Option<&'a Task> {
        match self {
            Self::Ready(task) => Some(task),
            _ => None,
        }
    }
}

impl Tag {
    pub fn new(name: String, mut tasks: Vec<Task>) -> Self {
        if !tasks.is_sorted_by(|a, b| a.id <= b.id) {
            tasks.sort_by(|a, b| a.id.cmp(&b.id));
        }
        let duplicate_index =
            (1..tasks.len()).find(|index| tasks[index - 1].id == tasks[*index].id);
        let mut tag = Self { name, tasks, duplicate_index, offset: None, order: TaskOrder::Id };
        if tag.tasks.iter().any(|task| !task.subtask_dependencies.is_empty()) {
            tag.remove_unsatisfiable_subtask_dependencies();
        }
        tag
    }

    /// Two tasks' subtasks may validly depend on each other, which must not block both tasks.
    fn remove_unsatisfiable_subtask_dependencies(&mut self) {
        let components = find_components(self.tasks.len(), self.list_open_edges());
        for index in 0..self.tasks.len() {
            let mut ids = std::mem::take(&mut self.tasks[index].subtask_dependencies);
            ids.retain(|id| {
                self.find_dependency_index(id).is_some_and(|other| {
                    components[other] != components[index]
                        && self.tasks[other].status != TaskStatus::Cancelled
                })
            });
            self.tasks[index].subtask_dependencies = ids;
        }
    }

    /// Returns the indices of each open task and each of its unmet dependencies.
    fn list_open_edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let unfinished = self.tasks.iter().enumerate().filter(|(_, task)| task.status.is_open());
        unfinished.flat_map(|(from, task)| {
            self.list_unmet_dependencies(task).filter_map(move |(_, to)| Some((from, to?)))
        })
    }

    pub(super) fn get_duplicate(&self) -> Option<&Task> {
        self.duplicate_index.map(|index| &self.tasks[index])
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn find_index(&self, id: &TaskId) -> Option<usize> {
        self.tasks.binary_search_by(|task| task.id.cmp(id)).ok()
    }

    pub fn get(&self, id: &TaskId) -> Option<&Task> {
        self.find_index(id).map(|index| &self.tasks[index])
    }

    pub fn count_tasks(&self, is_counted: impl Fn(&TaskStatus) -> bool) -> usize {
        self.tasks.iter().filter(|task| is_counted(&task.status)).count()
    }

    pub fn has_done_task(&self) -> bool {
        self.tasks.iter().any(|task| task.status == TaskStatus::Done)
    }

    pub fn mark_done_in_memory(&mut self, id: &TaskId) {
        if let Some(index) = self.find_index(id) {
            self.tasks[index].status = TaskStatus::Done;
        }
    }

    /// Only top-level tasks are scheduled, so a dependency on subtask `7.1` resolves to task 7.
    fn find_dependency_index(&self, dependency: &TaskId) -> Option<usize> {
        self.find_index(dependency).or_else(|| self.find_index(&dependency.split_subtask_id()?.0))
    }

    pub fn resolve_dependency(&self, dependency: &TaskId) -> Option<&Task> {
        self.find_dependency_index(dependency).map(|index| &self.tasks[index])
    }

    /// Returns the tasks outside `ids` that depend directly on a task in `ids`.
    pub fn list_dependents(&self, ids: &BTreeSet<&TaskId>) -> impl Iterator<Item = &Task> {
        let is_target = |id| self.resolve_dependency(id).is_some_and(|task| ids.contains(&task.id));
        let others = self.tasks.iter().filter(|task| !ids.contains(&task.id));
        others.filter(move |task| task.dependencies.iter().any(is_target))
    }

    /// Returns the first of `ids` that equals `target` or transitively depends on it, in any
    /// status.
    pub fn find_transitive_dependent<'a>(
        &self,
        ids: &'a [TaskId],
        target: &TaskId,
    ) -> Option<&'a TaskId> {
        let mut is_visited = vec![false; self.tasks.len()];
        ids.iter().find(|id| {
            let mut unvisited = Vec::from_iter(self.find_dependency_index(id));
            while let Some(index) = unvisited.pop() {
                let task = &self.tasks[index];
                if task.id == *target {
                    return true;
                }
                if !std::mem::replace(&mut is_visited[index], true) {
                    unvisited.extend(
                        task.dependencies.iter().filter_map(|id| self.find_dependency_index(id)),
                    );
                }
            }
            false
        })
    }

    /// Returns each dependency of `task` that is not done, with its index unless it is missing.
    pub(super) fn list_unmet_dependencies<'a>(
        &'a self,
        task: &'a Task,
    ) -> impl Iterator<Item = (&'a TaskId, Option<usize>)> {
        let ids = task.dependencies.iter().chain(&task.subtask_dependencies);
        let resolved = ids.map(|id| (id, self.find_dependency_index(id)));
        resolved.filter(move |(id, index)| match index.map(|index| &self.tasks[index]) {
            Some(parent) if parent.id == task.id && **id != task.id => false,
            Some(prerequisite) => prerequisite.status != TaskStatus::Done,
            None => true,
        })
    }

    pub fn is_ready(&self, task: &Task) -> bool {
        task.status.is_schedulable() && self.list_unmet_dependencies(task).next().is_none()
    }

    /// Returns the task `id` if it is ready, and otherwise the reason as a lowercase clause.
    pub fn get_ready_task(&self, id: &TaskId) -> Result<&Task, String> {
        let task = self.get(id).ok_or_else(|| format!("tag {} has no task {id}", self.name))?;
        if self.is_ready(task) {
            Ok(task)
        } else if task.status.is_schedulable() {
            Err(format!(
                "task {id} has unmet dependencies: {}",
                text::format_list(self.list_unmet_dependencies(task).map(|(id, _)| id))
            ))
        } else {
            Err(format!("task {id} is {}", task.status))
        }
    }

    /// Selects the first ready task in the tag's `TaskOrder`, preferring `in-progress` to `pending`.
    pub fn select_next_task(&self) -> NextTask<'_> {
        let first_ready = |status: TaskStatus| {
            let mut ready =
                self.tasks.iter().filter(|task| task.status == status && self.is_ready(task));
            match self.order {
                TaskOrder::Id => ready.next(),
                order => ready.min_by_key(|task| order.get_rank(task.priority.as_deref())),
            }
        };
        match first_ready(TaskStatus::InProgress).or_else(|| first_ready(TaskStatus::Pending)) {
            Some(task) => NextTask::Ready(task),
            None if self.count_tasks(TaskStatus::is_open) == 0 => NextTask::Finished,
            None => NextTask::Blocked(self.list_blockers()),
        }
    }

    /// Returns only root causes, and omits tasks that are blocked transitively.
    fn list_blockers(&self) -> Vec<String> {
        let unschedulable =
            self.tasks.iter().filter(|task| task.status.is_open() && !task.status.is_schedulable());
        let unschedulable =
            unschedulable.map(|task| format!("task {} is {}", task.id, task.status));
        unschedulable
            .chain(self.list_unsatisfiable_dependencies())
            .chain(self.find_dependency_cycles())
            .collect()
    }

    /// Returns one message per dependency on a cancelled or missing task.
    pub fn list_unsatisfiable_dependencies(&self) -> impl Iterator<Item = String> {
        self.tasks.iter().filter(|task| task.status.is_schedulable()).flat_map(move |task| {
            self.list_unmet_dependencies(task).filter_map(move |(id, index)| {
                let state = match index.map(|index| &self.tasks[index].status) {
                    None => "does not exist",
                    Some(TaskStatus::Cancelled) => "is cancelled",
                    Some(_) => return None,
                };
                Some(format!("task {} depends on {id}, which {state}", task.id))
            })
        })
    }

    /// Returns one message per dependency cycle among the open tasks.
    pub fn find_dependency_cycles(&self) -> Vec<String> {
        let graph = DiGraph::<(), (), usize>::from_edges(self.list_open_edges());
        let describe = |mut group: Vec<petgraph::graph::NodeIndex<usize>>| {
            group.sort();
            let ids = text::format_list(group.iter().map(|node| &self.tasks[node.index()].id));
            match group[..] {
                [only] => {
                    graph.contains_edge(only, only).then(|| format!("task {ids} depends on itself"))
                }
                _ => Some(format!("tasks {ids} depend on each other in a cycle")),
            }
        };
        // `kosaraju_scc` is iterative, so a long dependency chain cannot overflow the stack.
        kosaraju_scc(&graph).into_iter().filter_map(describe).collect()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Builds a tag from space-separated `id:status:dependency,dependency` specs.
    pub fn build_tag(tasks: &str) -> Tag {
        let task = |spec: &str| {
            let mut parts = spec.split(':');
            let (id, status) =
                (parts.next().unwrap(), TaskStatus::parse_lenient(parts.next().unwrap()));
            let dependencies = parts.flat_map(|ids| ids.split(',')).map(|id| id.parse().unwrap());
            Task { status, ..Task::new(id.parse().unwrap(), String::new(), dependencies.collect()) }
        };
        Tag::new("master".into(), tasks.split_whitespace().map(task).collect())
    }

    #[test]
    fn select_next_task_returns_ready_task_or_blockers() {
        for (tasks, expected) in [
            ("10:pending 9:todo", "9"),
            ("1:pending 2:in-progress", "2"),
            ("1:pending 2:in-progress:1", "1"),
            ("1:cancelled 2:blocked 3:review 4:odd 5:pending", "5"),
            ("1:completed 2:pending:1", "2"),
            ("1:pending:2.1 2:pending:2.1", "2"),
            ("", "finished"),
            ("1:done 2:cancelled", "finished"),
            ("1:cancelled 2:pending:1 3:pending:2", "task 2 depends on 1, which is cancelled"),
            ("1:pending:99", "task 1 depends on 99, which does not exist"),
            ("1:deferred 2:pending:1", "task 1 is deferred"),
            ("1:pending:2 2:pending:1 3:pending:1", "tasks 1, 2 depend on each other in a cycle"),
            ("1:pending:1", "task 1 depends on itself"),
        ] {
            let found = match build_tag(tasks).select_next_task() {
                NextTask::Ready(task) => task.id.to_string(),
                NextTask::Finished => "finished".into(),
                NextTask::Blocked(reasons) => reasons.join("; "),
            };
            assert_eq!(found, expected, "{tasks}");
        }
    }
}
