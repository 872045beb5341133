//! Derives a test command that exits by itself from a `package.json`.

use std::path::Path;

use serde_json::Value;

use crate::{files, limits, text};

const MANAGERS_BY_LOCKFILE: [(&str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("package-lock.json", "npm"),
];
const SINGLE_RUN_SCRIPTS: [&str; 3] = ["test:ci", "test:run", "test:once"];
const WATCH_PROGRAMS: [&str; 8] =
    ["watch", "nodemon", "onchange", "chokidar", "watchexec", "entr", "ptw", "pytest-watch"];

/// Returns whether the shell `script` names a file watcher or a watch flag.
pub fn has_watch_mode(script: &str) -> bool {
    script.split_whitespace().any(|word| is_watch_flag(word) || WATCH_PROGRAMS.contains(&word))
}

fn is_watch_flag(word: &str) -> bool {
    ["--watch", "--watchAll", "--watch-all"].contains(&word.trim_end_matches("=true"))
}

/// `root` is the repository's directory, which selects the package manager if `directory` does not.
pub fn detect_node_command(root: &Path, directory: &Path) -> Option<String> {
    let manifest = read_manifest(directory)?;
    let get_script = |name: &str| {
        let script = manifest["scripts"][name].as_str()?;
        let target =
            script.strip_prefix("npm run ").and_then(|name| manifest["scripts"][name].as_str());
        Some(target.unwrap_or(script))
    };
    let script = get_script("test").filter(|script| !script.contains("no test specified"))?;
    let manager = find_manager(directory).or_else(|| find_manager(root)).unwrap_or("npm");
    // `bun test` is Bun's own runner, and not the script.
    let command = if manager == "bun" { "bun run test".into() } else { format!("{manager} test") };
    let words: Vec<_> = script.split_whitespace().collect();
    let has_word = |word| words.contains(&word);
    let is_short_flag =
        |word: &str| word == "-w" && ["vitest", "mocha", "ava"].into_iter().any(has_word);
    let separator = if manager == "npm" { " --" } else { "" };
    let is_watching = has_watch_mode(script) || words.iter().any(|word| is_short_flag(word));
    if !is_watching {
        // These runners watch by default.
        let flag = match () {
            () if script.contains("--watch")
                || script.contains("--no-watch")
                || has_word("CI=true") =>
            {
                None
            }
            () if has_word("react-scripts") || has_word("craco") => Some("--watchAll=false"),
            () if words.starts_with(&["ng", "test"]) => Some("--watch=false"),
            () => None,
        };
        return Some(
            flag.map_or_else(|| command.clone(), |flag| format!("{command}{separator} {flag}")),
        );
    }
    let is_single_run =
        |name: &&str| get_script(name).is_some_and(|script| !has_watch_mode(script));
    if let Some(name) = SINGLE_RUN_SCRIPTS.into_iter().find(is_single_run) {
        return Some(format!("{manager} run {name}"));
    }
    if let Some(flag) = words.iter().find(|word| is_watch_flag(word)).filter(|_| has_word("jest")) {
        return Some(format!("{command}{separator} {}=false", flag.trim_end_matches("=true")));
    }
    let single_run = words.iter().filter(|word| !is_watch_flag(word) && !is_short_flag(word));
    let single_run =
        single_run.copied().collect::<Vec<_>>().join(" ").replace("vitest watch", "vitest run");
    (!has_watch_mode(&single_run))
        .then(|| format!("npm exec --no --call {}", text::quote_shell_arg(&single_run)))
}

fn read_manifest(directory: &Path) -> Option<Value> {
    let text = files::read_text(&directory.join("package.json"), limits::MAX_SETTINGS_FILE_BYTES);
    serde_json::from_str(&text.ok()??).ok()
}

/// `packageManager` takes precedence, because a lockfile may be stale.
fn find_manager(directory: &Path) -> Option<&'static str> {
    let manifest = read_manifest(directory).unwrap_or_default();
    let declared = manifest["packageManager"].as_str().and_then(|value| value.split('@').next());
    let mut rows = MANAGERS_BY_LOCKFILE.into_iter();
    let row = rows.clone().find(|(_, manager)| Some(*manager) == declared);
    Some(row.or_else(|| rows.find(|(lockfile, _)| directory.join(lockfile).exists()))?.1)
}
