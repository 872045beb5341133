//! A parallel `map` for file system work.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

/// Below this count, starting a thread takes longer than the work that it would do.
const MIN_ITEMS_PER_THREAD: usize = 8;
static MAX_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |count| count.get().min(8)));

/// Returns the results in the order of `items`.
pub fn map_in_parallel<T: Sync, R: Send>(items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next_index = AtomicUsize::new(0);
    let run_worker = || -> Vec<_> {
        let indexes = std::iter::repeat_with(|| next_index.fetch_add(1, Ordering::Relaxed));
        indexes.map_while(|index| Some((index, map(items.get(index)?)))).collect()
    };
    let thread_count = (items.len() / MIN_ITEMS_PER_THREAD).min(*MAX_THREADS);
    let mut results = thread::scope(|scope| {
        let workers: Vec<_> = (1..thread_count).map(|_| scope.spawn(run_worker)).collect();
        let mut results = run_worker();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
