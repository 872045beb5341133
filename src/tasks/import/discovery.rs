//! Finds the plans in the locations where other tools write them.

use std::path::{Path, PathBuf};

use super::backlog::list_markdown_files;
use super::plan::Plan;
use super::source::read_plan;

/// Each subdirectory of these has a `tasks.md`.
const FEATURE_DIRECTORIES: [&str; 3] = ["specs", ".kiro/specs", "openspec/changes"];
const PLAN_PATHS: [&str; 11] = [
    "prd.json",
    "scripts/ralph/prd.json",
    "tasks/prd.json",
    ".beads/issues.jsonl",
    "backlog",
    ".backlog",
    "fix_plan.md",
    "@fix_plan.md",
    ".ralph/fix_plan.md",
    "IMPLEMENTATION_PLAN.md",
    "TODO.md",
];

/// Returns the readable plans under `root` that have open tasks.
pub fn find_plans(root: &Path) -> Vec<Plan> {
    let features = FEATURE_DIRECTORIES.iter().filter_map(|name| root.join(name).read_dir().ok());
    let mut paths: Vec<PathBuf> =
        features.flatten().flatten().map(|entry| entry.path().join("tasks.md")).collect();
    paths.sort();
    paths.extend(list_markdown_files(&root.join("docs/plans")).unwrap_or_default());
    paths.extend(PLAN_PATHS.map(|name| root.join(name)));
    let plans = paths.iter().filter_map(|path| read_plan(root, path, None).ok());
    plans.filter(|plan| plan.count_open_tasks() > 0).collect()
}
