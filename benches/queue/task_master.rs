//! Measures the same commands in Task Master, on the same files and with JSON output.
//!
//! Task Master takes seconds per command, so each measurement is a single run after one warm-up.
//! Run the benchmark under `.ci/isolated` to disable network access.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::Results;
use crate::samples::{QUEUE, Sample, create_temp_directory, write_json};
use test_support::measuring::{self, Measurement};

/// Task Master accepts the same arguments, without the leading `tasks`.
const COMMANDS: [&str; 4] =
    ["tasks next", "tasks list", "tasks set-status --id READY --status done", "tasks show READY"];
const COMMAND_TIMEOUT: &str = "30s";

pub struct TaskMaster {
    program: PathBuf,
    rows: Vec<[String; 5]>,
}

impl TaskMaster {
    pub fn new(program: &Path) -> Self {
        let program = fs::canonicalize(program).expect("the path of Task Master");
        Self { program, rows: Vec::new() }
    }

    /// Measures every command on `samples[0]`, and only the first command on the other samples.
    pub fn compare_samples(&mut self, title: &str, samples: &[Sample], results: &Results) {
        let commands: Vec<_> =
            COMMANDS.iter().filter(|command| results.contains_key(*command)).collect();
        if self.rows.is_empty() {
            self.run_command(&samples[0], COMMANDS[0]).expect("Task Master runs");
        }
        for (index, sample) in samples.iter().enumerate() {
            for command in commands.iter().take(if index == 0 { COMMANDS.len() } else { 1 }) {
                let baseline = &results[*command][index].json;
                let measured = self.run_command(sample, command);
                let ratio =
                    |measured: &Measurement| measured.median.div_duration_f64(baseline.median);
                let describe = |measurement: &Measurement| {
                    format!("{}, {}", measurement.format_time(), measurement.format_memory())
                };
                self.rows.push([
                    format!("{title}: {}", sample.name),
                    format!("`{command}`"),
                    describe(baseline),
                    measured
                        .as_ref()
                        .map_or(format!("failed, or took over {COMMAND_TIMEOUT}"), describe),
                    measured.map_or("-".into(), |measured| format!("{:.0}x", ratio(&measured))),
                ]);
            }
        }
    }

    pub fn print_table(&self) {
        let columns = ["Queue", "Command", "cyclopsctl", "Task Master", "Ratio"];
        measuring::print_heading("Beside Task Master", &columns);
        self.rows.iter().for_each(|row| measuring::print_row(row));
    }

    fn run_command(&self, sample: &Sample, command: &str) -> Option<Measurement> {
        let (home, project) = (create_temp_directory(), create_temp_directory());
        let state_directory = project.path().join(".taskmaster");
        fs::create_dir_all(state_directory.join("tasks")).unwrap();
        fs::copy(sample.get_backup_path(QUEUE), state_directory.join("tasks/tasks.json")).unwrap();
        write_json(&state_directory.join("state.json"), &json!({"currentTag": sample.tag}));
        write_json(
            &state_directory.join("config.json"),
            &json!({"global": {"anonymousTelemetry": false}}),
        );

        let mut process = Command::new(which::which("timeout").unwrap());
        process.arg(COMMAND_TIMEOUT).arg(which::which("node").unwrap()).arg(&self.program);
        process.args(&sample.expand_arguments(command)[1..]).args(["--format", "json"]);
        process.current_dir(project.path()).env_clear().env("HOME", home.path()).envs([
            ("TASKMASTER_SKIP_AUTO_UPDATE", "1"),
            ("TM_BASE_DOMAIN", "127.0.0.1:9"),
            ("ANTHROPIC_API_KEY", "made-up"),
        ]);
        measuring::measure_once(&process)
    }
}
