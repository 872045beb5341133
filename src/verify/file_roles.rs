//! Classifies a project's files as tests, runner configuration or source.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::checks::list_simple_commands;
use crate::checks::test_runners::{
    BUILD_FILES, GENERIC_TEST_FILES, LOCK_FILES, Manifest, TEST_RUNNERS, TestRunner,
};
use crate::config::CheckPolicy;

const INTERPRETERS: [&str; 15] = [
    "sh", "bash", "dash", "zsh", "source", ".", "include", "python", "python3", "node", "tsx",
    "ruby", "perl", "php", "pwsh",
];
const LAUNCHERS: [&str; 8] = ["env", "exec", "time", "timeout", "uv", "poetry", "run", "npx"];
const CONFIG_FLAGS: [&str; 4] = ["-c", "--config", "--config-file", "--makefile"];
const MAX_SCRIPT_COUNT: usize = 200;

#[derive(Clone, Copy)]
pub enum FileRole {
    Test,
    Hook,
    Config,
    Manifest(Manifest),
    /// Describes the installed dependencies, so no rerun replaces it.
    Lock,
    Source,
}

pub struct FileClassifier<'a> {
    policy: &'a CheckPolicy,
    scripts: BTreeSet<String>,
}

impl<'a> FileClassifier<'a> {
    /// `read_earlier` returns a file's text at the start of the cycle.
    pub fn new(policy: &'a CheckPolicy, read_earlier: impl Fn(&str) -> Option<String>) -> Self {
        let commands = policy.checks.iter().map(|check| &check.command);
        let mut scripts: BTreeSet<_> = commands.flat_map(|line| list_scripts(line, "")).collect();
        let mut unread = Vec::from_iter(scripts.iter().cloned());
        unread.extend(["Makefile", "makefile", "justfile", "package.json"].map(String::from));
        while let Some(path) = unread.pop().filter(|_| scripts.len() < MAX_SCRIPT_COUNT) {
            let Some(text) = read_earlier(&path) else { continue };
            let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
            for line in list_command_lines(&path, &text) {
                let named =
                    list_scripts(&line, "").into_iter().chain(list_scripts(&line, directory));
                unread.extend(
                    named.filter(|script| is_tooling(script) && scripts.insert(script.clone())),
                );
            }
        }
        Self { policy, scripts }
    }

    pub fn classify(&self, path: &str) -> FileRole {
        static HOOKS: LazyLock<Gitignore> =
            LazyLock::new(|| build_matcher(&[], |runner| runner.hook_files));
        static TESTS: LazyLock<Gitignore> =
            LazyLock::new(|| build_matcher(GENERIC_TEST_FILES, |runner| runner.test_files));
        static CONFIGS: LazyLock<Gitignore> =
            LazyLock::new(|| build_matcher(BUILD_FILES, |runner| runner.config_files));
        static LOCKS: LazyLock<Gitignore> = LazyLock::new(|| build_matcher(LOCK_FILES, |_| &[]));
        let is_match =
            |matcher: &Gitignore| matcher.matched_path_or_any_parents(path, false).is_ignore();
        let file_name = path.rsplit('/').next().unwrap_or(path);
        let manifest = (TEST_RUNNERS.iter().filter_map(|runner| runner.manifest))
            .find(|manifest| manifest.file_name == file_name);
        match manifest {
            _ if is_match(&HOOKS) => FileRole::Hook,
            _ if self.policy.test_paths.is_match(path) => FileRole::Test,
            _ if is_match(&TESTS) && !is_rust_module(path) => FileRole::Test,
            Some(manifest) => FileRole::Manifest(manifest),
            _ if is_match(&CONFIGS) || self.scripts.contains(path) => FileRole::Config,
            _ if is_match(&LOCKS) => FileRole::Lock,
            _ => FileRole::Source,
        }
    }
}

fn build_matcher(generic: &[&str], get_patterns: fn(&TestRunner) -> &[&'static str]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    let _ = builder.case_insensitive(true);
    for pattern in generic.iter().chain(TEST_RUNNERS.iter().flat_map(get_patterns)) {
        builder.add_line(None, pattern).expect("the built-in patterns are valid");
    }
    builder.build().expect("the built-in patterns are valid")
}

/// A file such as `src/cart/tests/mod.rs` is declared by a source file, so it cannot be swapped
/// on its own.
fn is_rust_module(path: &str) -> bool {
    let first_directory = path.split('/').find(|name| matches!(*name, "src" | "tests"));
    path.ends_with(".rs") && first_directory == Some("src")
}

/// A Makefile also runs the product itself, as in `python main.py`, which is not configuration.
fn is_tooling(path: &str) -> bool {
    match path.split('/').next().unwrap_or_default() {
        "src" | "lib" | "app" => false,
        "scripts" | "script" | "tools" | "ci" | ".ci" => true,
        _ => [".sh", "test", "check", "lint", "config"].iter().any(|part| path.contains(part)),
    }
}

fn list_command_lines(path: &str, text: &str) -> Vec<String> {
    if !path.ends_with("package.json") {
        return text
            .lines()
            .map(|line| line.trim_start_matches([' ', '\t', '@', '-']).into())
            .collect();
    }
    let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let scripts = manifest["scripts"].as_object().into_iter().flat_map(|scripts| scripts.values());
    scripts.filter_map(|script| Some(script.as_str()?.to_owned())).collect()
}

/// Returns the files that `line` executes or names as configuration, when it starts in `directory`.
pub fn list_scripts(line: &str, directory: &str) -> Vec<String> {
    let (mut scripts, mut directory) = (Vec::new(), directory.to_owned());
    for command in list_simple_commands(line) {
        let is_prefix = |word: &&String| {
            let name = word.rsplit('/').next().unwrap_or_default();
            word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('=')
                || INTERPRETERS.contains(&name)
                || LAUNCHERS.contains(&name)
        };
        if let [program, path] = &command.words[..]
            && program == "cd"
        {
            directory = join_paths(&directory, path);
        }
        let words = Vec::from_iter(command.words.iter().flat_map(|word| word.splitn(2, '=')));
        let configs = words.array_windows().filter_map(|[flag, path]| {
            (CONFIG_FLAGS.contains(flag) || (*flag == "-f" && words[0] == "make")).then_some(*path)
        });
        let program = command.words.iter().find(|word| !is_prefix(word)).map(String::as_str);
        for path in program.into_iter().chain(configs) {
            // The argument of `sh -c` is a command line. It is shorter than `line`.
            if path.contains(' ') && path.len() < line.len() {
                scripts.extend(list_scripts(path, &directory));
            }
            scripts.push(join_paths(&directory, path));
        }
    }
    scripts
}

pub fn join_paths(directory: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in directory.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Check;

    #[test]
    fn files_are_classified_by_name_and_by_use_in_checks() {
        let line = "cd web && bash -e ./ci.sh; mypy main.py --config=types.cfg && make test";
        let policy = CheckPolicy { checks: vec![Check::from_command(line)], ..Default::default() };
        let classifier = FileClassifier::new(&policy, |path| match path {
            "Makefile" => {
                Some("test:\n\t@./scripts/all\nrun:\n\tpython main.py; sh src/a.sh".into())
            }
            "scripts/all" => Some(". ./unit.sh".into()),
            _ => None,
        });
        for (expected, paths) in [
            (
                "test",
                "tests/a.sh Tests/A.swift a/b_test.go src/a.test.tsx test_a.py tests/src/a.rs",
            ),
            ("hook", "conftest.py tests/conftest.py src/__mocks__/a.js"),
            ("config", "Makefile web/ci.sh web/types.cfg scripts/all unit.sh .cargo/config.toml"),
            ("manifest", "package.json crates/a/Cargo.toml"),
            ("lock", "Cargo.lock"),
            ("source", "main.py web/main.py src/a.sh src/a/tests/mod.rs contest/a.py ../shared/a"),
        ] {
            for path in paths.split(' ') {
                let actual = match classifier.classify(path) {
                    FileRole::Test => "test",
                    FileRole::Hook => "hook",
                    FileRole::Config => "config",
                    FileRole::Manifest(_) => "manifest",
                    FileRole::Lock => "lock",
                    FileRole::Source => "source",
                };
                assert_eq!(actual, expected, "{path}");
            }
        }
    }
}
