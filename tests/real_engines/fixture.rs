//! A project whose workers use a recipe of docs/workers.md, and a fake agent that logs its turns.

use std::fs;
use std::path::Path;

use serde_json::Value;
use test_support::acp::{self, DefaultBehavior, Detach, FakeAcp, PROMPT, Shell};
use test_support::{BackgroundProcess, Project, wait_until};

use crate::network::{Host, Network, build_search_path};
use crate::processes::Process;
use crate::{slurm_cluster, ssh_server};

/// The variable that has the fake agent's key.
pub const KEY_VARIABLE: &str = "FAKE_AGENT_KEY";

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Ssh,
    Slurm,
}

impl Engine {
    /// Returns the name of the recipe's table.
    pub fn get_worker_name(self) -> &'static str {
        match self {
            Self::Ssh => "ssh",
            Self::Slurm => "slurm",
        }
    }

    fn get_launcher_name(self) -> &'static str {
        match self {
            Self::Ssh => "ssh",
            Self::Slurm => "srun",
        }
    }
}

/// Returns the `[workers.NAME]` table in docs/workers.md, to which further keys can be appended.
pub fn read_recipe(name: &str) -> String {
    let (_, recipes) = include_str!("../../docs/workers.md").split_once("\n## Recipes\n").unwrap();
    let header = format!("[workers.{name}]\n");
    recipes
        .split("```")
        .find_map(|block| block.strip_prefix("toml\n").filter(|table| table.starts_with(&header)))
        .unwrap()
        .into()
}

pub struct EngineFixture {
    pub engine: Engine,
    pub network: Network,
    pub hosts: Vec<Host>,
    pub project: Project,
    pub agent: FakeAcp,
}

impl EngineFixture {
    /// `worker_settings` are appended to the recipe.
    pub fn new(engine: Engine, task_specs: &str, worker_settings: &str) -> Self {
        let network = Network::enter_namespace();
        let (mut project, agent) = acp::create_acp_project(task_specs);
        project.set_variable("PATH", build_search_path());
        let hosts = match engine {
            Engine::Ssh => {
                let mut host = network.start_host("build-host");
                ssh_server::start_ssh_server(&mut host, &mut project);
                vec![host]
            }
            Engine::Slurm => slurm_cluster::start_slurm_cluster(&network, &mut project),
        };
        hosts.iter().for_each(|host| host.hide_directory(&project.root));

        let recipe = read_recipe(engine.get_worker_name());
        let settings = format!(
            "agents.fake.keys = ['{KEY_VARIABLE}']\ncheck = 'test ! -e broken'\nreview = 'off'\n\
             retry_backoff_seconds = 1\nretry_max_attempts = 10\n{recipe}{worker_settings}"
        );
        agent.write_config(&project, "fake", &settings);
        project.write_file("../outside/turn.sh", include_str!("turn.sh"));
        let turn_script = format!("sh '{}/turn.sh'", project.home_directory.display());
        // The detached process stands for a server that the agent leaves running.
        let steps = [Detach("exec sleep 777".into()), Shell(turn_script), DefaultBehavior];
        agent.script_method(PROMPT, steps);
        project.commit_all();
        Self { engine, network, hosts, project, agent }
    }

    pub fn spawn_run(&self, flags: &str) -> BackgroundProcess {
        let name = self.engine.get_worker_name();
        self.project.spawn_cli(&format!("run --cycles all --workers {name} {flags}"))
    }

    /// Makes each turn of `phase` wait until `release_turns` is called.
    pub fn block_turns(&self, phase: &str) {
        self.project.write_file(&format!("../outside/{phase}.barrier"), "");
    }

    pub fn release_turns(&self, phase: &str) {
        fs::remove_file(self.project.home_directory.join(format!("{phase}.barrier"))).unwrap();
    }

    /// Returns the turns that have started, in order.
    pub fn list_turns(&self) -> Vec<Turn> {
        let log = fs::read_to_string(self.project.home_directory.join("turns.log"));
        let parse = |line: &str| {
            let (label, host_name) = line.split_once(' ').unwrap();
            Turn { label: label.into(), host_name: host_name.into() }
        };
        log.unwrap_or_default().lines().map(parse).collect()
    }

    /// Returns the labels of the turns, sorted and separated by spaces.
    pub fn format_turn_labels(&self) -> String {
        let mut labels: Vec<_> = self.list_turns().into_iter().map(|turn| turn.label).collect();
        assert_eq!(labels.len(), self.agent.list_prompts().len());
        labels.sort();
        labels.join(" ")
    }

    #[track_caller]
    pub fn wait_for_turn_count(&self, count: usize, run: &mut BackgroundProcess) {
        wait_until(&format!("{count} turns have started"), || {
            self.list_turns().len() >= count || run.has_exited()
        });
        assert!(!run.has_exited(), "the run exited early:\n{}", run.read_stderr());
    }

    /// Returns the journal's events of type `name`.
    pub fn list_events(&self, name: &str) -> Vec<Value> {
        let runs = fs::read_dir(self.project.root.join(".cyclopsctl/runs")).into_iter().flatten();
        let read =
            |entry: fs::DirEntry| fs::read_to_string(entry.path().join("journal.jsonl")).ok();
        let text: String = runs.flatten().filter_map(read).collect();
        // The last line of a running coordinator's journal may be incomplete.
        let events = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["event"] == name).collect()
    }

    /// Omits the child that srun forks, which has the same name.
    pub fn list_launchers(&self) -> Vec<Process> {
        let mut processes = self.network.list_processes();
        processes.retain(|process| process.name == self.engine.get_launcher_name());
        let pids: Vec<_> = processes.iter().map(|process| process.pid).collect();
        processes
            .retain(|process| process.read_parent_pid().is_some_and(|pid| !pids.contains(&pid)));
        processes
    }

    pub fn list_remote_processes(&self) -> Vec<Process> {
        self.hosts.iter().flat_map(Host::list_user_processes).collect()
    }

    /// Waits until no launcher, remote process or Slurm job is left.
    #[track_caller]
    pub fn wait_for_cleanup(&self) {
        wait_until("every launcher has exited", || self.list_launchers().is_empty());
        wait_until("every remote process has exited", || self.list_remote_processes().is_empty());
        if self.engine == Engine::Slurm {
            wait_until("Slurm has no job", || {
                slurm_cluster::list_jobs(&self.project, "pending,running,completing").is_empty()
            });
        }
    }

    /// Asserts that each of the tasks is done, and that exactly one commit has its work.
    #[track_caller]
    pub fn assert_tasks_merged(&self, task_count: usize) {
        let statuses: Vec<_> = (1..=task_count).map(|id| format!("{id}:done")).collect();
        assert_eq!(self.project.list_statuses(), statuses.join(" "));
        for id in 1..=task_count {
            let subjects = self.project.run_git(&format!("log --format=%s -- task-{id}.txt"));
            assert_eq!(subjects, format!("Task {id}: Title {id}"));
        }
        assert_eq!(self.project.run_git("status --short"), "");
        assert_eq!(self.project.run_git("for-each-ref --format=%(refname)"), "refs/heads/main");
    }
}

impl Drop for EngineFixture {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("turns: {:?}", self.list_turns());
            eprintln!("launchers: {:?}", self.list_launchers());
            eprintln!("remote processes: {:?}", self.list_remote_processes());
            for host in &self.hosts {
                eprintln!("--- {}\n{}", host.name, host.format_server_logs());
            }
            let files = self.project.read_all_files().into_iter();
            for (path, bytes) in files.filter(|(path, _)| path.starts_with(".cyclopsctl/runs/")) {
                eprintln!("--- {path}\n{}", String::from_utf8_lossy(&bytes));
            }
        }
    }
}

#[derive(Debug)]
pub struct Turn {
    /// The task and the phase, as in `1:implement`.
    pub label: String,
    pub host_name: String,
}

/// Returns the paths of the regular files under `directory` that contain `text`.
pub fn list_files_containing(directory: &Path, text: &str) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(directory).standard_filters(false).build().flatten();
    entries
        .filter(|entry| entry.file_type().is_some_and(|file_type| file_type.is_file()))
        .filter(|entry| {
            fs::read(entry.path())
                .is_ok_and(|bytes| bstr::ByteSlice::contains_str(&bytes[..], text))
        })
        .map(|entry| entry.path().display().to_string())
        .collect()
}
