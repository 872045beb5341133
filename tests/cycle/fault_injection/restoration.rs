//! Audits that each file version that an agent recorded at the start of its cycle can be restored.

use std::fs;

use super::{Counters, Scenario};

/// Returns the blob id and the path of each file, or nothing if the task's first turn was cut short.
fn read_versions(scenario: &Scenario, task: usize) -> Vec<(String, String)> {
    let path = scenario.project.home_directory.join(format!("versions-{task}"));
    let text = fs::read_to_string(path).unwrap_or_default();
    let versions = text.lines().map(|line| line.split_once(' ').unwrap());
    versions.map(|(id, path)| (id.into(), path.into())).collect()
}

/// A checkpoint must list each version, and the store or a commit must have its contents. This
/// reads the store directly, so that it can follow a SIGKILL without changing the project.
pub fn assert_versions_stored(scenario: &Scenario, counters: &mut Counters) {
    let project = &scenario.project;
    let store = project.root.join(".git/cyclopsctl/checkpoints");
    let manifests = fs::read_dir(store.join("manifests")).into_iter().flatten();
    let manifests: String =
        manifests.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let committed_objects = project.run_git("rev-list --all --objects");
    let mut versions: Vec<_> =
        (1..=scenario.task_count).flat_map(|task| read_versions(scenario, task)).collect();
    versions.sort();
    versions.dedup();
    for (id, path) in &versions {
        assert!(
            manifests.contains(&format!(" {id} {path}\0")),
            "no checkpoint lists {path} as {id}"
        );
        let copy = store.join(if path == ".env" { "env" } else { "blobs" }).join(id);
        assert!(
            committed_objects.contains(id)
                || project.run_git(&format!("hash-object '{}'", copy.display())) == *id,
            "the contents of {path} are lost"
        );
    }
    counters.add("file versions found in checkpoints", versions.len());
}

/// Undoes the done tasks, newest first, and compares the files with each task's start.
pub fn assert_undo_restores_versions(scenario: &Scenario, counters: &mut Counters) {
    let project = &scenario.project;
    let statuses = project.list_statuses();
    for task in (1..=scenario.task_count).rev() {
        if statuses.split(' ').any(|status| status == format!("{task}:done")) {
            project.run_cli(&format!("undo {task} --yes")).assert_success();
            counters.add("tasks undone", 1);
        }
        assert!(!project.root.join(format!("task-{task}.txt")).exists(), "task {task} remains");
        let (ids, paths): (Vec<_>, Vec<_>) = read_versions(scenario, task).into_iter().unzip();
        let actual_ids = project.run_git(&format!("hash-object -- {}", paths.join(" ")));
        assert_eq!(actual_ids, ids.join("\n"), "before task {task}: {paths:?}");
    }
}
