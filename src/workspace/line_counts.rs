//! Reads the line counts of a report's cycles from their checkpoints.

use anyhow::Result;

use super::checkpoint::{CheckpointStore, DiffStat};
use crate::config::Project;
use crate::events::CycleReport;
use crate::git::ObjectDatabase;
use crate::journal::history::{FileLineCounts, Report};

/// A cycle whose checkpoints were pruned gets no counts.
pub fn add_line_counts(project: &Project, report: &mut Report) {
    let root = &project.root;
    let store = CheckpointStore::new(root, ObjectDatabase::discover(root));
    for cycle in report.runs.iter_mut().flat_map(|run| &mut run.cycles) {
        match compute_line_counts(&store, project, &cycle.report) {
            Ok(files) => cycle.files = files,
            Err(error) => {
                tracing::debug!("no line counts for task {}: {error:#}", cycle.report.task)
            }
        }
    }
}

fn compute_line_counts(
    store: &CheckpointStore,
    project: &Project,
    report: &CycleReport,
) -> Result<Vec<FileLineCounts>> {
    let (start, end) = store.load_cycle_range(project, report)?.unwrap_or_default();
    let stats = store.compute_stats(&end.diff_sources(&start))?;
    let convert = |DiffStat { path, added, removed, .. }| FileLineCounts { path, added, removed };
    Ok(stats.into_iter().map(convert).collect())
}
