//! Runs queues to completion under random faults and SIGKILLs.
//!
//! The seed determines a queue's flags, its faults and the journal size at which each run is
//! killed. The exact point of a kill depends on the OS scheduler.

mod audit;
mod faults;
mod restoration;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;

use crate::*;
use test_support::fake::*;
use test_support::{BackgroundProcess, wait_until};

/// The check logs the files that it passed, independently of the journal.
const SETTINGS: &str = r#"
check = 'test ! -e ~/database-down && ! ls broken-* && ls >>"$HOME/passed"'
corrections = 1
idle_timeout = "2s"
retry_backoff_seconds = [0]
"#;
const MODES: [&str; 3] = ["", "--commit", "--commit --keep-going"];
/// Approximately the journal size of five cycles.
const MAX_JOURNAL_BYTES_BEFORE_KILL: u64 = 20_000;

#[test]
fn invariants_hold_for_24_tasks_with_injected_faults() {
    run_fault_injection(0..3, 8);
}

#[test]
#[ignore = "takes minutes; FAULT_SEED chooses other faults"]
fn invariants_hold_for_1000_tasks_with_injected_faults() {
    let first = env::var("FAULT_SEED").map_or(0, |seed| seed.parse().expect("FAULT_SEED"));
    run_fault_injection(first..first + 40, 25);
}

#[derive(Default)]
struct Counters(BTreeMap<String, usize>);

impl Counters {
    fn add(&mut self, label: impl Into<String>, count: usize) {
        *self.0.entry(label.into()).or_default() += count;
    }
}

fn run_fault_injection(seeds: std::ops::Range<u64>, task_count: usize) {
    let mut counters = Counters::default();
    for seed in seeds {
        let mode = MODES[seed as usize % MODES.len()];
        println!("seed {seed} {mode}");
        let mut rng = Rng::with_seed(seed);
        let mut scenario = Scenario::new(task_count, mode);
        faults::script_random_faults(&scenario.fake, task_count, &mut rng, &mut counters);
        scenario.run_to_completion(&mut rng, &mut counters);
        audit::assert_invariants(&scenario, &mut counters);
        restoration::assert_undo_restores_versions(&scenario, &mut counters);
    }
    counters.0.iter().for_each(|(label, count)| println!("{count:6} {label}"));
}

/// The project and fake bridge for one seed.
struct Scenario {
    project: Project,
    fake: FakeBridge,
    task_count: usize,
    mode: &'static str,
    user_files: Vec<(&'static str, &'static str)>,
    /// The backend run id of the latest turn at each SIGKILL.
    turns_at_kill: HashSet<String>,
}

impl Scenario {
    fn new(task_count: usize, mode: &'static str) -> Self {
        let task_specs: String = (1..=task_count).map(|id| format!("{id}:pending ")).collect();
        let (project, fake) = create_runnable_project(&task_specs);
        let mut user_files = vec![
            (CONFIG, SETTINGS),
            (CONTEXT, "Prices are in cents.\n"),
            (".gitignore", "data/\n"),
            ("data/customers.db", "ignored by git"),
            ("src/old.txt", "committed"),
        ];
        user_files.iter().for_each(|(path, text)| project.write_file(path, text));
        project.commit_all();
        user_files.push((".env", "PASSWORD=made-up\n"));
        user_files.extend(mode.is_empty().then_some(("draft.txt", "never committed")));
        user_files.iter().for_each(|(path, text)| project.write_file(path, text));
        Self { project, fake, task_count, mode, user_files, turns_at_kill: HashSet::new() }
    }

    /// Repeats `run --resume` until every task's cycle is closed.
    fn run_to_completion(&mut self, rng: &mut Rng, counters: &mut Counters) {
        for _ in 0..self.task_count * 5 {
            let kill_at = self.measure_journal_bytes() + rng.u64(..MAX_JOURNAL_BYTES_BEFORE_KILL);
            let delay = Duration::from_micros(rng.u64(..10_000));
            let run = self.project.spawn_cli(&format!("run --resume --cycles 99 {}", self.mode));
            let output = self.kill_at_journal_size(run, kill_at, delay);
            wait_until("all descendants exit", || {
                test_support::acp::list_remaining_processes(&self.project).is_empty()
            });

            match output.code {
                None => {
                    self.turns_at_kill.extend(self.fake.list_turns().pop().map(|turn| turn.run))
                }
                Some(code) => {
                    assert!(matches!(code, 0 | 2 | 3), "{}\n{}", output.stderr, output.stdout)
                }
            }
            restoration::assert_versions_stored(self, counters);
            let was_database_down =
                fs::remove_file(self.project.home_directory.join("database-down")).is_ok();
            if was_database_down && output.code.is_some() {
                audit::assert_last_task_not_blamed(self);
            }
            let end =
                output.code.map_or("were killed".into(), |code| format!("exited with {code}"));
            counters.add(format!("runs {end}"), 1);
            if output.code.is_some() && audit::is_complete(self) {
                return;
            }
        }
        panic!("the queue did not finish: {}", self.project.run_cli("status").stdout);
    }

    fn kill_at_journal_size(
        &self,
        mut run: BackgroundProcess,
        bytes: u64,
        delay: Duration,
    ) -> CommandOutput {
        wait_until("the journal reaches the size", || {
            run.has_exited() || self.measure_journal_bytes() >= bytes
        });
        thread::sleep(delay);
        run.kill()
    }

    fn measure_journal_bytes(&self) -> u64 {
        let runs = fs::read_dir(self.project.root.join(".cyclopsctl/runs")).into_iter().flatten();
        let size = |run: fs::DirEntry| fs::metadata(run.path().join("journal.jsonl")).ok();
        runs.flatten().filter_map(size).map(|journal| journal.len()).sum()
    }
}
