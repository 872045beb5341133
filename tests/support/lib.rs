//! Runs the real binary in a temporary project, with a cleared environment.

pub mod acp;
mod background;
pub mod blueprint;
pub mod client;
pub mod fake;
pub mod fake_provider;
pub mod measuring;
mod normalize;
mod queue;
pub mod server;
pub mod terminal;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::background::BackgroundProcess;
pub use self::normalize::normalize_text;

pub static BINARY: LazyLock<String> = LazyLock::new(|| find_binary("cyclopsctl"));
pub const QUEUE: &str = ".cyclopsctl/tasks/tasks.json";
pub const HANDOVER: &str = "current-handover-prompt.md";

/// Prevents a failing test from hanging. It is long enough for a heavily loaded machine.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns the path of the binary target `name`, which cargo passes to tests and benchmarks.
pub fn find_binary(name: &str) -> String {
    let variable = format!("CARGO_BIN_EXE_{name}");
    std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set: run through cargo"))
}

pub struct Project {
    pub root: PathBuf,
    /// A sibling of `root`, used as `HOME` and for files that must be outside the project.
    pub home_directory: PathBuf,
    pub environment: BTreeMap<String, String>,
    _temp_directory: TempDir,
}

impl Project {
    pub fn new_empty() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let base = dunce::canonicalize(temp_directory.path()).unwrap();
        // The space catches paths that are not quoted.
        let (root, home_directory) = (base.join("my project"), base.join("outside"));
        for path in [&root, &home_directory] {
            fs::create_dir(path).unwrap();
        }
        let inherited = ["PATH", "SystemRoot", "ComSpec", "PATHEXT"]
            .map(|name| Some((name, std::env::var(name).ok()?)));
        let homes = ["HOME", "USERPROFILE", "TMPDIR", "TEMP"]
            .map(|name| (name, home_directory.display().to_string()));
        let pinned = [("TZ", "UTC"), ("GIT_CONFIG_NOSYSTEM", "1")]
            .map(|(name, value)| (name, value.to_owned()));
        let environment = inherited.into_iter().flatten().chain(homes).chain(pinned);
        Self {
            root,
            home_directory,
            environment: environment.map(|(name, value)| (name.into(), value)).collect(),
            _temp_directory: temp_directory,
        }
    }

    /// Creates a queue from `id:status:dependency,dependency` specs, such as `"1:done
    /// 2:pending:1"`.
    pub fn with_tasks(task_specs: &str) -> Self {
        let project = Self::new_empty();
        project.write_json(QUEUE, &json!({"master": {"tasks": build_tasks(task_specs)}}));
        project
    }

    pub fn set_variable(&mut self, name: &str, value: impl ToString) {
        self.environment.insert(name.into(), value.to_string());
    }

    pub fn write_file(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn write_json(&self, path: &str, value: &Value) {
        self.write_file(path, serde_json::to_string_pretty(value).unwrap());
    }

    #[track_caller]
    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn read_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read_file(path)).unwrap()
    }

    /// Returns the contents of every file under `root`, by relative path, except the links to the
    /// run records that are in `.git/`.
    pub fn read_all_files(&self) -> BTreeMap<String, Vec<u8>> {
        let entries =
            ignore::WalkBuilder::new(&self.root).standard_filters(false).build().flatten();
        let name = |path: &Path| {
            path.strip_prefix(&self.root).unwrap().to_string_lossy().replace('\\', "/")
        };
        entries
            .filter_map(|entry| Some((name(entry.path()), fs::read(entry.path()).ok()?)))
            .filter(|(path, _)| !path.starts_with(".git/cyclopsctl/records/"))
            .collect()
    }

    /// Returns the active tag's tasks as space-separated `id:status` pairs.
    pub fn list_statuses(&self) -> String {
        let listing = self.run_cli("tasks list --format json").assert_success().parse_json();
        let spec = |task: &Value| {
            format!("{}:{}", task["id"].as_str().unwrap(), task["status"].as_str().unwrap())
        };
        listing["tasks"].as_array().unwrap().iter().map(spec).collect::<Vec<_>>().join(" ")
    }

    pub fn build_program_command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&self.root)
            .env_clear()
            .envs(&self.environment);
        command
    }

    /// `arguments` are split as a shell would split them.
    pub fn build_command(&self, arguments: &str) -> Command {
        self.build_program_command(&BINARY, arguments)
    }

    pub fn run_cli(&self, arguments: &str) -> CommandOutput {
        CommandOutput::from(self.build_command(arguments))
    }

    pub fn spawn_cli(&self, arguments: &str) -> BackgroundProcess {
        BackgroundProcess::start(self.build_command(arguments))
    }

    #[track_caller]
    pub fn run_git(&self, arguments: &str) -> String {
        CommandOutput::from(self.build_program_command("git", arguments))
            .assert_success()
            .stdout
            .trim()
            .to_owned()
    }

    /// Initializes a git repository in `root`, and commits all files.
    pub fn commit_all(&self) {
        for step in [
            "init -q",
            "symbolic-ref HEAD refs/heads/main",
            "config user.name Test",
            "config user.email test@example.com",
            "add -A",
            "commit -q --allow-empty -m Start",
        ] {
            self.run_git(step);
        }
    }
}

pub fn build_tasks(task_specs: &str) -> Vec<Value> {
    let task = |spec: &str| {
        let mut parts = spec.split(':');
        let (id, status) = (parts.next().unwrap(), parts.next().unwrap());
        json!({
            "id": id.parse::<u64>().map_or(json!(id), |number| json!(number)),
            "title": format!("Title {id}"),
            "description": format!("Description {id}"),
            "details": format!("Details {id}"),
            "testStrategy": format!("Test strategy {id}"),
            "status": status,
            "dependencies": parts.flat_map(|ids| ids.split(',')).collect::<Vec<_>>(),
        })
    };
    task_specs.split_whitespace().map(task).collect()
}

#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Command> for CommandOutput {
    fn from(command: Command) -> Self {
        assert_cmd::Command::from_std(command).timeout(TEST_TIMEOUT).output().unwrap().into()
    }
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// The snapshot format: the exit code, then each non-empty stream, passed to `normalize_text`.
impl fmt::Display for CommandOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.code {
            Some(code) => writeln!(formatter, "exit code: {code}")?,
            None => writeln!(formatter, "exit code: none (terminated by a signal)")?,
        }
        for (label, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                writeln!(formatter, "--- {label}\n{}", normalize_text(text).trim_end())?;
            }
        }
        Ok(())
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    #[track_caller]
    pub fn assert_stdout_contains(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout does not contain {text:?}:\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr does not contain {text:?}:\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_output_lacks(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} is in:\n{}\n{}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "timed out after {TEST_TIMEOUT:?} waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Returns a proptest config with a fixed seed.
pub fn build_proptest_config(case_count: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Asserts that loopback is the only network interface, as third-party programs require. `script`
/// names the CI script that sets this up.
#[track_caller]
pub fn assert_isolated(script: &str) {
    let devices = fs::read_to_string("/proc/self/net/dev").unwrap();
    let names = devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    assert_eq!(names.collect::<Vec<_>>(), ["lo"], "not isolated: run {script}");
}
