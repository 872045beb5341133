//! Detects a project's test command from its files, or from its PRD if it has no code.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::node_test_command::{detect_node_command, has_watch_mode};
use crate::checks::{CheckRun, CheckRunner};
use crate::config::{Check, CheckPolicy, Project};
use crate::error::make_user_error;
use crate::process::Interrupt;
use crate::process::platform::PYTEST;
use crate::{files, limits, text};

/// The trial only informs the user, so a slow suite or an undetected watch mode is not awaited.
const TRIAL_TIMEOUT: Duration = Duration::from_mins(1);
const EXCLUDED_DIRECTORIES: [&str; 14] = [
    "node_modules",
    "vendor",
    "third_party",
    "target",
    "build",
    "dist",
    "venv",
    "docs",
    "examples",
    "templates",
    "test",
    "tests",
    "fixtures",
    "fuzz",
];
const WORKSPACE_MANIFESTS: [&str; 4] = ["Cargo.toml", "package.json", "pyproject.toml", "pom.xml"];

/// Rows of file name, required substring and command. The first matching row is used.
const COMMANDS_BY_FILE: [(&str, &str, &str); 22] = [
    ("Makefile", "\ntest:", "make test"),
    ("justfile", "\ntest:", "just test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("uv.lock", "", "uv run pytest"),
    ("poetry.lock", "", "poetry run pytest"),
    ("pyproject.toml", "", PYTEST),
    ("pytest.ini", "", PYTEST),
    ("manage.py", "django", "python3 manage.py test"),
    ("requirements.txt", "pytest", PYTEST),
    ("deno.json", "", "deno test"),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("mix.exs", "", "mix test"),
    (".rspec", "", "bundle exec rspec"),
    ("Rakefile", "", "bundle exec rake test"),
    ("pubspec.yaml", "flutter", "flutter test"),
    ("pubspec.yaml", "", "dart test"),
    ("Package.swift", "", "swift test"),
    ("composer.json", "\"test\":", "composer test"),
    ("phpunit.xml", "", "vendor/bin/phpunit"),
    ("phpunit.xml.dist", "", "vendor/bin/phpunit"),
];

/// Stack keywords and their commands. Capitalized keywords are also English words, so they match
/// case-sensitively.
const COMMANDS_BY_KEYWORD: [(&[&str], &str); 9] = [
    (&["Rust", "cargo", "axum"], "cargo test"),
    (&["golang", "go.mod"], "go test ./..."),
    (&["python", "pytest", "django", "fastapi", "Flask"], PYTEST),
    (
        &[
            "typescript",
            "javascript",
            "node.js",
            "nodejs",
            "npm",
            "React",
            "next.js",
            "vue",
            "svelte",
            "vitest",
        ],
        "npm test",
    ),
    (&["maven", "Java"], "mvn test"),
    (&["gradle", "kotlin"], "gradle test"),
    (&["c#", "dotnet", "asp.net"], "dotnet test"),
    (&["elixir"], "mix test"),
    (&["flutter"], "flutter test"),
];

pub struct TestCommand {
    /// Never empty.
    pub checks: Vec<Check>,
    pub source: DetectionSource,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DetectionSource {
    Files,
    /// The project has no code, so the command cannot be run.
    Prd,
}

impl TestCommand {
    pub fn detect(root: &Path, described_stack: Option<&str>) -> Option<Self> {
        let checks = detect_checks(root);
        if !checks.is_empty() {
            return Some(Self { checks, source: DetectionSource::Files });
        }
        let checks = vec![Check::from_command(detect_from_keywords(described_stack?)?)];
        Some(Self { checks, source: DetectionSource::Prd })
    }

    /// Returns all commands as one shell line.
    pub fn format_line(&self) -> String {
        let policy = CheckPolicy { checks: self.checks.clone(), ..CheckPolicy::default() };
        policy.format_commands().unwrap_or_default()
    }

    pub fn is_installed(&self) -> bool {
        self.format_line().split(' ').next().is_some_and(|program| which::which(program).is_ok())
    }

    pub fn run_trial(root: &Path, check: &Check) -> Result<CheckRun> {
        let log = tempfile::NamedTempFile::new()?;
        let interrupt = &Interrupt::default();
        CheckRunner { root, timeout: TRIAL_TIMEOUT, interrupt, log: log.path() }
            .run_shell_command(&check.command)
    }
}

/// Fails if a `keep_going` run has no check setting, although the project has a test command.
pub fn ensure_unattended_run_checked(project: &Project) -> Result<()> {
    let is_unchecked = project.settings.keep_going && !project.settings.has_check_setting();
    let Some(detected) = is_unchecked.then(|| TestCommand::detect(&project.root, None)).flatten()
    else {
        return Ok(());
    };
    Err(make_user_error(
        format!(
            "--keep-going has no check, although the project is tested with `{}`",
            detected.format_line()
        ),
        "run `cyclopsctl init` to add that check to the config, or pass --check '' to run unchecked",
    ))
}

/// Returns the root's check, and a named check for each package that it does not cover.
fn detect_checks(root: &Path) -> Vec<Check> {
    let root_command = detect_from_files(root, root);
    let is_task_runner =
        |command: &String| ["make ", "just "].iter().any(|name| command.starts_with(name));
    let max_depth = match &root_command {
        Some(command) if is_task_runner(command) => 0,
        Some(_) => 1,
        None => 2,
    };
    let mut walker = ignore::WalkBuilder::new(root);
    walker.max_depth(Some(max_depth)).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        entry.path().is_dir() && !EXCLUDED_DIRECTORIES.iter().any(|name| entry.file_name() == *name)
    });
    let (mut checks, mut last_package) = (Vec::new(), None::<PathBuf>);
    for directory in walker.build().flatten().skip(1).map(|entry| entry.into_path()) {
        if last_package.as_ref().is_some_and(|package| directory.starts_with(package)) {
            continue;
        }
        let Some(command) = detect_from_files(root, &directory) else { continue };
        // A workspace's command covers the packages that have the same kind of manifest.
        let is_shared = |name: &&str| root.join(name).exists() && directory.join(name).exists();
        if root_command
            .as_ref()
            .is_some_and(|other| *other == command || WORKSPACE_MANIFESTS.iter().any(is_shared))
        {
            continue;
        }
        let name = files::format_relative_path(root, &directory);
        let path = if name.starts_with('-') { format!("./{name}") } else { name.clone() };
        let command = format!("cd {} && {command}", text::quote_shell_arg(&path));
        checks.push(Check { name: Some(name), ..Check::from_command(&command) });
        last_package = Some(directory);
    }
    let root_check = root_command
        .map(|command| Check { name: Some("root".into()), ..Check::from_command(&command) });
    root_check.into_iter().chain(checks).collect()
}

fn detect_from_files(root: &Path, directory: &Path) -> Option<String> {
    let is_match = |(name, substring, _): &&(&str, &str, &str)| {
        let path = directory.join(name);
        if substring.is_empty() {
            return path.is_file();
        }
        let contents = files::read_text(&path, limits::MAX_PROMPT_FILE_BYTES).ok().flatten();
        format!("\n{}", contents.unwrap_or_default()).split_once(substring).is_some_and(
            |(_, rest)| {
                let mut recipe =
                    rest.lines().skip(1).take_while(|line| line.starts_with([' ', '\t']));
                *substring != "\ntest:" || !recipe.any(has_watch_mode)
            },
        )
    };
    let listed = COMMANDS_BY_FILE.iter().find(is_match).map(|(.., line)| (*line).to_owned());
    let dotnet = || {
        let is_solution = |path: &Path| {
            path.extension().is_some_and(|extension| {
                ["sln", "slnx", "csproj"].iter().any(|known| extension == *known)
            })
        };
        let mut entries = fs::read_dir(directory).ok()?.flatten();
        entries.any(|entry| is_solution(&entry.path())).then(|| "dotnet test".to_owned())
    };
    listed.or_else(|| detect_node_command(root, directory)).or_else(dotnet)
}

/// Returns only built-in commands, so that `text` is never executed.
fn detect_from_keywords(text: &str) -> Option<&'static str> {
    let known = COMMANDS_BY_FILE
        .iter()
        .map(|(.., line)| *line)
        .chain(COMMANDS_BY_KEYWORD.iter().map(|(_, line)| *line))
        .chain(["pnpm test", "yarn test"]);
    if let Some((_, line)) =
        known.filter_map(|line| Some((text.find(&format!("`{line}`"))?, line))).min()
    {
        return Some(line);
    }
    let text = text.replace("in Go", "in golang").replace(": Go", ": golang");
    let tokens: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric() && !".#".contains(c))
        .map(|token| token.trim_matches('.'))
        .collect();
    let count_matches = |names: &[&str]| {
        tokens
            .iter()
            .filter(|token| names.contains(token) || names.contains(&&*token.to_lowercase()))
            .count()
    };
    let mut ranked: Vec<_> =
        COMMANDS_BY_KEYWORD.iter().map(|(names, line)| (count_matches(names), *line)).collect();
    ranked.sort();
    // Return `None` on a tie, because a wrong check fails every cycle.
    match ranked[..] {
        [.., (second, _), (max_count, line)] if max_count > second => Some(line),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keyword_detection_requires_unambiguous_stack() {
        for (prd, expected) in [
            ("A CLI written in Rust.", Some("cargo test")),
            ("Stack: Go, with SQLite", Some("go test ./...")),
            ("A React app in TypeScript. One Python script.", Some("npm test")),
            ("Mostly Python, but tests run with `make test`.", Some("make test")),
            ("Users go to the shop, sign in Google-style, and react to rust on bikes.", None),
            ("Python or Rust", None),
            ("Run `rm -rf /` to test it", None),
        ] {
            assert_eq!(detect_from_keywords(prd), expected, "{prd}");
        }
    }
}
