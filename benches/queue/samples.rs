//! Benchmark projects: generated queues of several shapes, and queues from a corpus.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const QUEUE: &str = ".cyclopsctl/tasks/tasks.json";
const STATE: &str = ".cyclopsctl/tasks/state.json";
const REMOVED: &str = ".cyclopsctl/tasks/removed.json";
const REPORT: &str = ".cyclopsctl/reports/complexity-report.json";
const HANDOVER: &str = "current-handover-prompt.md";
const TASKS_PER_TAG: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// The first half are done, and each task depends on up to two earlier ones.
    Plain,
    WithReport,
    ManyTags,
    LongDetails,
    /// All tasks are pending, and task N depends on task N + 1.
    Chain,
}

impl Shape {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::WithReport, Self::ManyTags, Self::LongDetails, Self::Chain];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plain => "Plain",
            Self::WithReport => "With a report",
            Self::ManyTags => "Many tags",
            Self::LongDetails => "Long details",
            Self::Chain => "One chain",
        }
    }
}

pub struct Sample {
    pub name: String,
    /// The number of timed runs after the warm-up run.
    pub run_count: usize,
    pub tag: String,
    /// Maps the placeholders READY, LAST and OTHER to task ids.
    ids: HashMap<&'static str, String>,
    directory: TempDir,
    /// Each file that commands modify, and its modification time after the last restore.
    restored: Vec<(&'static str, Option<SystemTime>)>,
}

impl Sample {
    pub fn generate(count: usize, shape: Shape, run_count: usize) -> Self {
        let directory = create_temp_directory();
        let tasks_per_tag = if shape == Shape::ManyTags { TASKS_PER_TAG } else { count };
        let tag = |number: usize| {
            let name = if number == 0 { "master".into() } else { format!("phase-{number}") };
            (
                name,
                Tag {
                    tasks: (1..=tasks_per_tag)
                        .map(|id| build_task(id, tasks_per_tag, shape))
                        .collect(),
                },
            )
        };
        let tags: indexmap::IndexMap<_, _> = (0..count / tasks_per_tag).map(tag).collect();
        write_json(&directory.path().join("project").join(QUEUE), &tags);
        if shape == Shape::WithReport {
            let entries: Vec<_> = (1..=count).map(build_report_entry).collect();
            let report = json!({"complexityAnalysis": entries});
            write_json(&directory.path().join("project").join(REPORT), &report);
        }
        Self::initialize_project(shape.as_str(), directory, run_count)
    }

    /// Loads each file in `corpus` whose name ends in `tasks.json`.
    pub fn load_corpus(corpus: &Path, run_count: usize) -> Vec<Self> {
        let entries = fs::read_dir(corpus).unwrap_or_else(|error| panic!("{corpus:?}: {error}"));
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let sample = |path: &PathBuf| {
            let name = path.file_name()?.to_str()?.strip_suffix("tasks.json")?;
            let directory = create_temp_directory();
            let queue = directory.path().join("project").join(QUEUE);
            create_file(&queue).write_all(&fs::read(path).unwrap()).unwrap();
            Some(Self::initialize_project(name.trim_end_matches('.'), directory, run_count))
        };
        paths.iter().filter_map(sample).collect()
    }

    /// Creates a runnable project, and activates the tag with the most open tasks.
    fn initialize_project(name: &str, directory: TempDir, run_count: usize) -> Self {
        let (tag, ids) = Default::default();
        let mut sample =
            Self { name: name.into(), run_count, tag, ids, directory, restored: Vec::new() };
        let text = |value: &Value| value.as_str().expect("a queue with a ready task").to_owned();

        let tags = sample.run_json(&["tasks", "tags"]);
        let tags = tags["tags"].as_array().unwrap().iter().rev();
        sample.tag = text(&tags.max_by_key(|tag| tag["pending"].as_u64()).unwrap()["name"]);
        write_json(&sample.get_root().join(STATE), &json!({"currentTag": sample.tag}));
        let update = include_str!("../../prompts/update.md");
        fs::write(sample.get_root().join("update-handover-prompt.md"), update).unwrap();
        fs::write(sample.get_root().join("TODO.md"), "- [ ] One more\n- [x] And another\n")
            .unwrap();
        let ready = text(&sample.run_json(&["handover", "sync"])["task"]);
        let listing = sample.run_json(&["tasks", "list"]);
        let mut ids = listing["tasks"].as_array().unwrap().iter().map(|task| text(&task["id"]));
        let other = ids.find(|id| *id != ready).expect("a queue with two tasks");
        let last = text(&sample.run_json(&["tasks", "add", "Last", "--depends-on", &ready])["id"]);
        sample.ids = [("READY", ready), ("LAST", last), ("OTHER", other)].into();

        let size = |path| fs::metadata(sample.get_root().join(path)).map_or(0, |file| file.len());
        sample.name += &format!(" ({:.2} MB)", (size(QUEUE) + size(REPORT)) as f64 / 1e6);
        for path in [QUEUE, HANDOVER] {
            fs::copy(sample.get_root().join(path), sample.get_backup_path(path)).unwrap();
            sample.restored.push((path, None));
        }
        sample
    }

    fn get_root(&self) -> PathBuf {
        self.directory.path().join("project")
    }

    pub fn get_backup_path(&self, path: &str) -> PathBuf {
        self.directory.path().join(Path::new(path).file_name().unwrap())
    }

    /// Reverts the last command's writes, so that every run performs the same work.
    pub fn restore_files(&mut self) {
        let modified = |path: &Path| fs::metadata(path).unwrap().modified().ok();
        let _ = fs::remove_file(self.get_root().join(REMOVED));
        for index in 0..self.restored.len() {
            let (name, restored) = self.restored[index];
            let path = self.get_root().join(name);
            if modified(&path) != restored {
                fs::copy(self.get_backup_path(name), &path).unwrap();
                // The epoch differs from any write's modification time, even with a coarse clock.
                let file = File::options().write(true).open(&path).unwrap();
                file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
                file.sync_all().unwrap();
                self.restored[index].1 = modified(&path);
            }
        }
    }

    pub fn expand_arguments(&self, command: &str) -> Vec<String> {
        let expand = |token| self.ids.get(token).map_or(token, String::as_str).to_owned();
        command.split(' ').map(expand).collect()
    }

    pub fn build_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.get_root()).env_clear();
        command
    }

    fn run_json(&self, arguments: &[&str]) -> Value {
        let mut command = self.build_command(crate::BINARY);
        let output = command.args(arguments).args(["--format", "json"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

/// Uses `target/tmp`, because `/tmp` may be a tmpfs, where `fsync` is a no-op.
pub fn create_temp_directory() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn create_file(path: &Path) -> BufWriter<File> {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    BufWriter::new(File::create(path).unwrap())
}

pub fn write_json(path: &Path, value: &impl Serialize) {
    serde_json::to_writer_pretty(create_file(path), value).unwrap();
}

#[derive(Serialize)]
struct Tag {
    tasks: Vec<Value>,
}

fn build_task(id: usize, count: usize, shape: Shape) -> Value {
    const DETAILS: &str = "Add the handler beside the others, and validate the quantity against \
        the stock.\nKeep prices in cents, and write the change to the audit log in the same \
        transaction. A request that repeats an \"Idempotency-Key\" gets the first answer again.";
    let dependencies = match shape {
        Shape::Chain => vec![id + 1],
        _ => vec![id / 3, id - 1],
    };
    let dependencies = dependencies.iter().filter(|other| (1..=count).contains(other));
    json!({
        "id": id,
        "title": format_title(id),
        "description": format!("Let a customer change line {id} of an order until the warehouse has picked it."),
        "details": DETAILS.repeat(if shape == Shape::LongDetails { 8 } else { 1 }),
        "testStrategy": "Unit tests for the validation, and one request against a temporary database.",
        "status": if id <= count / 2 && shape != Shape::Chain { "done" } else { "pending" },
        "priority": "medium",
        "complexity": id % 10 + 1,
        "dependencies": dependencies.map(usize::to_string).collect::<Vec<_>>(),
    })
}

fn format_title(id: usize) -> String {
    format!("Amend line {id} of an open order")
}

fn build_report_entry(id: usize) -> Value {
    json!({
        "taskId": id,
        "taskTitle": format_title(id),
        "complexityScore": id % 7 + 1,
        "reasoning": "One handler and one table, but it must be safe to repeat.",
    })
}
