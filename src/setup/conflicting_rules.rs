//! Finds other tools' always-on agent rules that contradict the workflow.

use std::path::{Path, PathBuf};

use crate::{files, limits};

const RULE_PATHS: [&str; 10] = [
    "AGENTS.md",
    "CLAUDE.md",
    "GEMINI.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    ".github/copilot-instructions.md",
    ".cursor/rules",
    ".claude/rules",
    ".kiro/steering",
];
/// Each tool, and the lowercase commands with which its rules have an agent select or close a task.
const COMMANDS_BY_TOOL: [(&str, &[&str]); 3] = [
    ("Task Master", &["task-master ", "set_task_status", "next_task", "@./.taskmaster/"]),
    ("beads", &["bd ready", "bd close", "bd update", "br ready", "br close"]),
    ("Backlog.md", &["backlog task ", "backlog://"]),
];

/// Returns one warning per rule file that directs agents to another task tracker.
pub fn find_conflicting_rules(root: &Path) -> Vec<String> {
    let walk = |name| {
        ignore::WalkBuilder::new(root.join(name)).standard_filters(false).max_depth(Some(3)).build()
    };
    let mut paths: Vec<PathBuf> =
        RULE_PATHS.into_iter().flat_map(walk).flatten().map(|entry| entry.into_path()).collect();
    paths.sort();
    let describe_conflict = |path: PathBuf| {
        let rule = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES).ok()??.to_lowercase();
        let has_setting =
            |setting| rule.lines().any(|line| line.replace([' ', '"'], "") == setting);
        let is_always_on = match path.extension().is_some_and(|extension| extension == "mdc") {
            true => has_setting("alwaysapply:true"),
            false => !has_setting("inclusion:manual"),
        };
        let mut tools = COMMANDS_BY_TOOL.into_iter().filter(|_| is_always_on);
        let (tool, _) =
            tools.find(|(_, commands)| commands.iter().any(|command| rule.contains(command)))?;
        Some(format!(
            "{} tells every agent to track tasks with {tool}, which contradicts the handover; remove or disable that rule",
            files::format_relative_path(root, &path)
        ))
    };
    paths.into_iter().filter_map(describe_conflict).collect()
}
