//! A project that uses the real bridge with a fake API key, and can reach only the mock API.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::backend::MockApi;
use crate::proxy::{AgentKind, Proxy};
use test_support::acp::list_remaining_processes;
use test_support::fake::{KEY, UPDATE_PROMPT};
use test_support::{Project, assert_isolated, wait_until};

const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache");

pub fn get_bridge_directory() -> PathBuf {
    assert_isolated(".ci/real-bridge");
    let directory = Path::new(CACHE).join("cyclopsctl/cursor-bridge-1.1.0");
    assert!(directory.is_dir(), "no bridge in {}: run .ci/real-bridge", directory.display());
    directory
}

pub struct Fixture {
    pub project: Project,
    pub api: MockApi,
}

impl Fixture {
    pub fn new(task_spec: &str) -> Self {
        get_bridge_directory();
        let mut project = Project::with_tasks(task_spec);
        let api = MockApi::start(&project);
        project.set_variable("XDG_CACHE_HOME", CACHE);
        project.set_variable("CURSOR_BACKEND_URL", &api.server.url);
        project.set_variable("CURSOR_API_KEY", KEY);
        project.write_file(UPDATE_PROMPT, include_str!("../../prompts/update.md"));
        project.run_cli("handover sync").assert_success();
        Self { project, api }
    }

    pub fn install_proxy(&mut self, agents: AgentKind) -> Proxy {
        Proxy::install(&mut self.project, &get_bridge_directory(), agents)
    }

    /// Runs `command` before each prompt. A local agent runs no other command while offline.
    pub fn set_prompt_hook(&self, command: &str) {
        let hooks = json!({"version": 1, "hooks": {"beforeSubmitPrompt": [{"command": command}]}});
        self.project.write_json(".cursor/hooks.json", &hooks);
    }

    /// Returns the complete records in `file_name` of every run, sorted by time.
    pub fn read_records(&self, file_name: &str) -> Vec<Value> {
        let files = self.project.read_all_files();
        let lines = files.iter().filter(|(path, _)| path.ends_with(file_name));
        let lines = lines.flat_map(|(_, bytes)| bytes.split(|byte| *byte == b'\n'));
        let mut records: Vec<Value> =
            lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        records.sort_by_key(|record| {
            record["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
        });
        records
    }

    /// Returns the agent id of each `turn_started` event.
    pub fn list_turn_agents(&self) -> Vec<Value> {
        let events = self.read_records("journal.jsonl").into_iter();
        events
            .filter(|record| record["event"] == "turn_started")
            .map(|record| record["agent"].clone())
            .collect()
    }

    #[track_caller]
    pub fn wait_for_turns(&self, count: usize) {
        wait_until("the turn starts", || self.list_turn_agents().len() >= count);
    }

    #[track_caller]
    pub fn assert_no_leaks(&self) {
        assert_eq!(list_remaining_processes(&self.project), [""; 0]);
        for entry in fs::read_dir(&self.project.home_directory).unwrap().flatten() {
            let name = entry.file_name().into_string().unwrap();
            assert!(
                !name.starts_with("cursor-sdk-bridge-"),
                "the token directory was not removed: {name}"
            );
        }
        let files = ignore::WalkBuilder::new(self.project.root.parent().unwrap())
            .standard_filters(false)
            .build();
        for file in
            files.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        {
            let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
            assert!(!text.contains(KEY), "the key is in {}", file.path().display());
        }
    }
}
