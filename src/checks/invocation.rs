//! Finds the known test runners in a check's command, and appends arguments to them.

use std::path::Path;

use super::inventory::Inventory;
use super::shell::{self, SimpleCommand};
use super::test_runners::{Selection, TEST_RUNNERS, TestRunner};
use crate::config::Check;
use crate::process::platform;
use crate::{files, limits, text};

/// Words that run the following program on this machine, and forward its arguments.
const LAUNCHERS: [&str; 17] = [
    "npx", "npm", "pnpm", "yarn", "bunx", "uv", "poetry", "pdm", "pipenv", "python", "python3",
    "py", "coverage", "env", "time", "run", "exec",
];

pub struct Invocation {
    pub runner: &'static TestRunner,
    /// The words of the runner's own command, which may be in a package script.
    pub words: Vec<String>,
    /// The byte offset in the check's command at which arguments reach the runner.
    end: usize,
    /// `npm` forwards only the arguments after `--`.
    needs_separator: bool,
}

impl Invocation {
    /// Inserting into a line invalidates the later invocations in it, so insert in reverse order.
    pub fn insert_arguments(&self, line: &mut String, arguments: &str) {
        let separator = if self.needs_separator { " -- " } else { " " };
        line.insert_str(self.end, &format!("{separator}{arguments}"));
    }
}

pub fn list_invocations(root: &Path, line: &str) -> Vec<Invocation> {
    let mut directory = root.to_owned();
    let resolve = |SimpleCommand { words, end }| {
        if let [program, path] = &words[..]
            && program == "cd"
        {
            directory.push(path);
        }
        let needs_separator = words[0] == "npm" && !words.iter().any(|word| word == "--");
        let words = resolve_package_script(&directory, &words).unwrap_or(words);
        Some(Invocation { runner: find_runner(&words)?, words, end, needs_separator })
    };
    shell::list_simple_commands(line).into_iter().filter_map(resolve).collect()
}

fn find_runner(words: &[String]) -> Option<&'static TestRunner> {
    let get_program = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
    let is_prefix = |word: &String| {
        word.starts_with('-') || word.contains('=') || LAUNCHERS.contains(&&*get_program(word))
    };
    let (program, arguments) =
        words[words.iter().position(|word| !is_prefix(word))?..].split_first()?;
    TEST_RUNNERS.iter().find(|runner| {
        get_program(program) == runner.invocation[0]
            && runner.invocation[1..].iter().all(|word| arguments.iter().any(|given| given == word))
    })
}

/// For `npm test` or `npm run NAME`, returns the script's last command, which gets the arguments.
fn resolve_package_script(directory: &Path, words: &[String]) -> Option<Vec<String>> {
    let (program, arguments) = words.split_first()?;
    if !["npm", "pnpm", "yarn"].contains(&&**program) {
        return None;
    }
    let mut arguments =
        arguments.iter().skip_while(|word| ["run", "-s", "--silent"].contains(&&***word));
    let name = arguments.next()?;
    // These select another package, whose script may use another runner.
    let is_scope_flag = |word: &String| {
        ["--workspace", "-w", "--prefix", "--filter", "-r"]
            .iter()
            .any(|flag| word.starts_with(flag))
    };
    if arguments.clone().any(is_scope_flag) {
        return None;
    }
    let manifest =
        files::read_text(&directory.join("package.json"), limits::MAX_SETTINGS_FILE_BYTES);
    let manifest: serde_json::Value = serde_json::from_str(&manifest.ok()??).ok()?;
    let mut script = shell::list_simple_commands(manifest["scripts"][name].as_str()?).pop()?.words;
    script.extend(arguments.filter(|word| *word != "--").cloned());
    Some(script)
}

/// Returns `check` restricted to the test files at `paths`, if its runner allows that. Each file
/// must be in `inventory`, or the restricted check could run a test that the whole one does not.
pub fn select_test_files(
    root: &Path,
    check: &Check,
    paths: &[String],
    inventory: &Inventory,
) -> Option<Check> {
    let [invocation] = &list_invocations(root, &check.command)[..] else { return None };
    let changes_directory =
        shell::list_simple_commands(&check.command).iter().any(|command| command.words[0] == "cd");
    if changes_directory || invocation.words.iter().any(|word| word == "--") {
        return None;
    }
    let format_argument = |path: &String| {
        // Jest reads a path as a regular expression, and any runner reads `-x` as a flag.
        let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        if !inventory.contains_file(path) || path.starts_with('-') || !path.chars().all(is_plain) {
            return None;
        }
        match invocation.runner.selection {
            Selection::None => None,
            Selection::Paths => Some(path.clone()),
            Selection::Targets(flag) => {
                let name = path.strip_prefix("tests/")?.strip_suffix(".rs")?;
                (!name.contains('/')).then(|| format!("{flag} {name}"))
            }
        }
    };
    let arguments = paths.iter().map(format_argument).collect::<Option<Vec<_>>>()?.join(" ");
    let mut selected = check.clone();
    invocation.insert_arguments(&mut selected.command, &arguments);
    (1..MAX_SELECTION_BYTES).contains(&arguments.len()).then_some(selected)
}

/// Well below the 8,191 characters that `cmd.exe` accepts in a line.
const MAX_SELECTION_BYTES: usize = 4000;

pub fn quote_argument(argument: &str) -> String {
    match platform::HAS_POSIX_SHELL {
        true => text::quote_shell_arg(argument).into_owned(),
        false => format!("\"{argument}\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_appended_to_known_runners_only() {
        let root = tempfile::tempdir().unwrap();
        let manifest = r#"{"scripts": {"test": "tsc && vitest run", "lint": "eslint ."}}"#;
        std::fs::write(root.path().join("package.json"), manifest).unwrap();
        for (line, expected) in [
            ("CI=1 uv run python -m pytest -q | tail", "CI=1 uv run python -m pytest -q X | tail"),
            ("npm run lint && npm test", "npm run lint && npm test -- X"),
            ("npm test -- --bail; yarn test", "npm test -- --bail X; yarn test X"),
            ("npx jest && cargo test", "npx jest X && cargo test X"),
            ("npm test --workspaces", "npm test --workspaces"),
            ("cd web && npm test", "cd web && npm test"),
            (
                "docker run image vitest; uv pip install pytest",
                "docker run image vitest; uv pip install pytest",
            ),
        ] {
            let mut actual = line.to_owned();
            for invocation in list_invocations(root.path(), line).iter().rev() {
                invocation.insert_arguments(&mut actual, "X");
            }
            assert_eq!(actual, expected);
        }
    }
}
