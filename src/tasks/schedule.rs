//! Orders a tag's tasks for parallel workers, and simulates that schedule.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use serde::Serialize;

use super::{Score, Tag, Task, TaskId};

/// The weight of a task without a score.
const DEFAULT_WEIGHT: u64 = 5;

/// The dependency graph of the schedulable tasks. Each vector is indexed like `tag.tasks()`.
pub struct Schedule<'a> {
    tasks: &'a [Task],
    weights: Vec<u64>,
    dependents: Vec<Vec<usize>>,
    unmet_counts: Vec<usize>,
    /// The weight of the longest path that starts at each task.
    path_weights: Vec<u64>,
}

/// The result of a simulation in which a task's duration is its weight.
#[derive(Serialize)]
pub struct Estimate {
    pub jobs: u32,
    /// The serial duration divided by the simulated one.
    pub speedup: f64,
    /// The speedup with any number of jobs.
    pub max_speedup: f64,
    pub critical_path: Vec<TaskId>,
    /// The tasks in start order.
    #[serde(skip)]
    pub order: Vec<TaskId>,
    /// The simulated duration divided by the mean duration of a task.
    #[serde(skip)]
    pub relative_duration: f64,
}

impl<'a> Schedule<'a> {
    pub fn new(tag: &'a Tag, get_score: impl Fn(&Task) -> Option<Score>) -> Self {
        let tasks = tag.tasks();
        let get_weight = |task| get_score(task).map_or(DEFAULT_WEIGHT, Score::to_weight);
        let weights: Vec<_> = tasks.iter().map(get_weight).collect();
        let mut dependents = vec![Vec::new(); tasks.len()];
        // A count of 1 that nothing decrements excludes a task that is not schedulable.
        let mut unmet_counts = vec![1; tasks.len()];
        for (index, task) in tasks.iter().enumerate() {
            if task.status.is_schedulable() {
                let unmet: Vec<_> = tag.list_unmet_dependencies(task).collect();
                unmet_counts[index] = unmet.len();
                let dependencies = unmet.into_iter().filter_map(|(_, dependency)| dependency);
                dependencies.for_each(|dependency| dependents[dependency].push(index));
            }
        }
        let path_weights = vec![0; tasks.len()];
        let mut schedule = Self { tasks, weights, dependents, unmet_counts, path_weights };
        // Any start order is a topological order.
        for index in schedule.simulate(1, usize::MAX).0.into_iter().rev() {
            let later = schedule.dependents[index].iter().map(|next| schedule.path_weights[*next]);
            schedule.path_weights[index] = schedule.weights[index] + later.max().unwrap_or(0);
        }
        schedule
    }

    /// Sorts by `critical` priority, then by the longest remaining path, then by the lowest id.
    fn get_rank(&self, index: usize) -> (bool, u64, Reverse<usize>) {
        let priority = self.tasks[index].priority.as_deref().unwrap_or_default();
        (priority.trim().eq_ignore_ascii_case("critical"), self.path_weights[index], Reverse(index))
    }

    fn iter_ready_indexes(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(|index| self.unmet_counts[*index] == 0)
    }

    pub fn select_next_task(&self, is_running: impl Fn(&TaskId) -> bool) -> Option<&'a Task> {
        let candidates =
            self.iter_ready_indexes().filter(|index| !is_running(&self.tasks[*index].id));
        candidates.max_by_key(|index| self.get_rank(*index)).map(|index| &self.tasks[index])
    }

    /// Returns the start order of at most `max_task_count` tasks, and the time at which they end.
    fn simulate(&self, jobs: usize, max_task_count: usize) -> (Vec<usize>, u64) {
        let mut unmet_counts = self.unmet_counts.clone();
        let mut ready: BinaryHeap<_> =
            self.iter_ready_indexes().map(|index| self.get_rank(index)).collect();
        let (mut running, mut order, mut time) = (BinaryHeap::new(), Vec::new(), 0);
        loop {
            while running.len() < jobs
                && order.len() < max_task_count
                && let Some((_, _, Reverse(index))) = ready.pop()
            {
                running.push(Reverse((time + self.weights[index], index)));
                order.push(index);
            }
            let Some(Reverse((end_time, index))) = running.pop() else { return (order, time) };
            time = end_time;
            for dependent in &self.dependents[index] {
                unmet_counts[*dependent] -= 1;
                if unmet_counts[*dependent] == 0 {
                    ready.push(self.get_rank(*dependent));
                }
            }
        }
    }

    pub fn estimate_run(&self, jobs: u32, max_task_count: usize) -> Estimate {
        let compute_speedup = |(order, duration): &(Vec<usize>, u64)| {
            let total: u64 = order.iter().map(|index| self.weights[*index]).sum();
            total.max(1) as f64 / (*duration).max(1) as f64
        };
        let simulation = self.simulate(jobs as usize, max_task_count);
        let speedup = compute_speedup(&simulation);
        let select_longest = |indexes: &mut dyn Iterator<Item = usize>| {
            let reachable = indexes.filter(|index| self.path_weights[*index] > 0);
            reachable.max_by_key(|index| (self.path_weights[*index], Reverse(*index)))
        };
        let critical_path =
            std::iter::successors(select_longest(&mut self.iter_ready_indexes()), |index| {
                select_longest(&mut self.dependents[*index].iter().copied())
            });
        let get_id = |index: usize| self.tasks[index].id.clone();
        Estimate {
            max_speedup: compute_speedup(&self.simulate(usize::MAX, max_task_count)).max(speedup),
            critical_path: critical_path.map(get_id).collect(),
            relative_duration: simulation.0.len() as f64 / speedup,
            order: simulation.0.into_iter().map(get_id).collect(),
            jobs,
            speedup,
        }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { jobs, speedup, max_speedup, critical_path, .. } = self;
        write!(
            formatter,
            "attainable speedup: {speedup:.1}x with --jobs {jobs}, {max_speedup:.1}x with any number; the critical path is {}",
            crate::text::format_list(critical_path)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::test_tag;

    #[test]
    fn longest_remaining_path_starts_first() {
        for (tasks, jobs, expected_order, expected_speedup) in [
            ("1:pending 2:pending 3:pending 4:pending", 4, "1 2 3 4", 4.0),
            ("1:pending 2:pending 3:pending 4:pending:3", 2, "3 1 2 4", 2.0),
            ("1:pending 2:pending:1 3:pending:2", 4, "1 2 3", 1.0),
            ("1:done 2:pending:1 3:blocked 4:pending:3 5:pending:9", 2, "2", 1.0),
            ("1:pending:2 2:pending:1", 2, "", 1.0),
        ] {
            let estimate = Schedule::new(&test_tag(tasks), |_| None).estimate_run(jobs, usize::MAX);
            let order: Vec<_> = estimate.order.iter().map(TaskId::to_string).collect();
            assert_eq!((&*order.join(" "), estimate.speedup), (expected_order, expected_speedup));
        }
    }
}
