//! Helpers for tests of the `tasks` commands.

use serde_json::{Value, json};

use crate::{CommandOutput, Project, QUEUE};

impl Project {
    pub fn with_queue(contents: impl AsRef<[u8]>) -> Self {
        let project = Self::new_empty();
        project.write_file(QUEUE, contents);
        project
    }

    pub fn with_records(records: Value) -> Self {
        Self::with_queue(format!("{:#}", json!({"master": {"tasks": records}})))
    }

    /// Runs a `tasks` subcommand, asserts success, and returns its stdout.
    #[track_caller]
    pub fn run_tasks(&self, arguments: &str) -> String {
        self.run_cli(&format!("tasks {arguments}")).assert_success().stdout
    }

    #[track_caller]
    pub fn run_tasks_json(&self, arguments: &str) -> Value {
        self.run_cli(&format!("tasks {arguments} --format json")).assert_success().parse_json()
    }

    /// Returns `field` of each task in `tasks list`, space-separated.
    #[track_caller]
    pub fn list_field(&self, field: &str, arguments: &str) -> String {
        let listing = self.run_tasks_json(&format!("list {arguments}"));
        let values = listing["tasks"].as_array().unwrap().iter().map(|task| &task[field]);
        let format_value =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        values.map(format_value).collect::<Vec<_>>().join(" ")
    }

    /// Runs a `tasks` subcommand, and asserts that it exits 1 without modifying any file.
    #[track_caller]
    pub fn run_rejected_tasks(&self, arguments: &str) -> CommandOutput {
        let before = self.read_all_files();
        let output = self.run_cli(&format!("tasks {arguments}")).assert_exit_code(1);
        assert!(self.read_all_files() == before, "`{arguments}` changed a file");
        output
    }

    /// Returns the queue text with each generated timestamp replaced by `NOW`.
    pub fn read_normalized_queue(&self) -> String {
        let text = self.read_file(QUEUE);
        let is_timestamp =
            |chunk: &str| chunk.len() == 24 && chunk.parse::<jiff::Timestamp>().is_ok();
        let chunks = text.split('"').map(|chunk| if is_timestamp(chunk) { "NOW" } else { chunk });
        chunks.collect::<Vec<_>>().join("\"")
    }
}
