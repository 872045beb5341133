//! Measures `run --jobs` and `run --workers` against the lower bound, with a fake agent that sleeps.
//!
//! Usage: `cargo bench --bench jobs [-- CASE...]`. The cases are `graphs`, `overhead`, `reuse` and
//! `remote`, and all run by default.
//!
//! | Variable | Default | Meaning |
//! |---|--:|---|
//! | `JOBS_GRAPHS` | 3 generated | A file with one graph per line; see `Graph::parse` |
//! | `JOBS_UNIT_MILLIS` | 1000 | A task sleeps for its score times this |
//! | `JOBS_CHECK_SHARE` | 0 | The check's duration, as a fraction of the mean task's |
//! | `JOBS_OVERHEAD_TASKS`, `JOBS_OVERHEAD_JOBS` | 1000, 16 | The size of `overhead` |
//! | `JOBS_REUSE_FILES` | 10000 | The files in the repository of `reuse` |
//! | `JOBS_REMOTE_TASKS`, `JOBS_REMOTE_SLOTS` | 500, 32 | The size of `remote` |
//! | `JOBS_REMOTE_UNIT_MILLIS` | 5000 | `JOBS_UNIT_MILLIS` for `remote` |

mod graph;

use std::process::Stdio;
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use jiff::Timestamp;
use serde_json::json;
use test_support::acp::read_records;
use test_support::fake::{self, FakeBridge, Step};
use test_support::measuring::{
    Measurement, compute_median, format_millis, print_heading, print_row,
};
use test_support::{Project, QUEUE, find_binary};

use graph::{Graph, Task};

const GRAPH_JOB_COUNT: usize = 4;
const REUSE_TASK_COUNT: usize = 10;
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(20);
const CASES: [(&str, fn()); 4] = [
    ("graphs", measure_graphs),
    ("overhead", measure_overhead),
    ("reuse", measure_worktree_reuse),
    ("remote", measure_remote_workers),
];

fn main() {
    let names: Vec<_> = env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    for name in &names {
        assert!(CASES.iter().any(|(case, _)| case == name), "unknown case {name:?}");
    }
    for (case, measure) in CASES {
        if names.is_empty() || names.iter().any(|name| name == case) {
            measure();
        }
    }
}

fn measure_graphs() {
    let unit = Duration::from_millis(read_variable("JOBS_UNIT_MILLIS", 1000));
    let graphs: Vec<_> = match env::var("JOBS_GRAPHS") {
        Ok(path) => fs::read_to_string(path).unwrap().lines().map(Graph::parse).collect(),
        Err(_) => (1..=3).map(|seed| Graph::generate(seed, 24, GRAPH_JOB_COUNT)).collect(),
    };
    let columns = ["Tasks", "Serial sum", "Bound", "Measured", "Ratio", "Speedup"];
    print_heading(&format!("{GRAPH_JOB_COUNT} jobs"), &columns);
    for graph in &graphs {
        let task_count = graph.0.len() as u32;
        let agent_time = unit * graph.sum_scores() as u32;
        let check_time = (agent_time / task_count).mul_f64(read_variable("JOBS_CHECK_SHARE", 0.0));
        let config = format!("check = 'sleep {:.3}'", check_time.as_secs_f64());
        let (project, _fake) = create_project(graph, unit, &config, 0);
        let time = measure_run(&project, &format!("--jobs {GRAPH_JOB_COUNT}")).median;
        // A serial run checks once before the first task, and once for each task.
        let serial_time = agent_time + check_time * (task_count + 1);
        let bound = unit.mul_f64(graph.compute_lower_bound(GRAPH_JOB_COUNT));
        print_row(&[
            task_count.to_string(),
            format_seconds(serial_time),
            format_seconds(bound),
            format_seconds(time),
            format_ratio(time, bound),
            format_ratio(serial_time, time),
        ]);
    }
}

fn measure_overhead() {
    let task_count = read_variable("JOBS_OVERHEAD_TASKS", 1000);
    let job_count: usize = read_variable("JOBS_OVERHEAD_JOBS", 16);
    print_heading("Agents that respond at once", &["Tasks", "Jobs", "Per task", "Peak RSS"]);
    let (project, _fake) =
        create_project(&build_independent_tasks(task_count), Duration::ZERO, "", 0);
    let run = measure_run(&project, &format!("--jobs {job_count}"));
    let time = format_millis(run.median / task_count as u32);
    print_row(&[task_count.to_string(), job_count.to_string(), time, run.format_memory()]);
}

/// Reuse is the median time from one cycle's end to the next one's start, in the same worktree.
fn measure_worktree_reuse() {
    let file_count = read_variable("JOBS_REUSE_FILES", 10_000);
    print_heading("Reusing a worktree", &["Files", "Reuse", "Whole cycle"]);
    let graph = build_independent_tasks(REUSE_TASK_COUNT);
    let (project, _fake) = create_project(&graph, Duration::ZERO, "", file_count);
    measure_run(&project, "--worktree");
    let journal = read_records(&project, "journal.jsonl");
    let list_times = |name: &str| -> Vec<Timestamp> {
        let events = journal.iter().filter(|record| record["event"] == name);
        events.map(|record| record["time"].as_str().unwrap().parse().unwrap()).collect()
    };
    let (starts, ends) = (list_times("cycle_started"), list_times("cycle_ended"));
    let format_time_since_end = |times: &[Timestamp]| {
        let pairs = ends.iter().zip(&times[1..]);
        let durations = pairs.map(|(end, time)| time.duration_since(*end).unsigned_abs());
        format_millis(compute_median(durations))
    };
    print_row(&[
        file_count.to_string(),
        format_time_since_end(&starts),
        format_time_since_end(&ends),
    ]);
}

/// The workers run on this machine, so they compete with the coordinator for its cores.
fn measure_remote_workers() {
    let task_count = read_variable("JOBS_REMOTE_TASKS", 500);
    let slot_count = read_variable("JOBS_REMOTE_SLOTS", 32);
    let unit = Duration::from_millis(read_variable("JOBS_REMOTE_UNIT_MILLIS", 5000));
    let columns = ["Tasks", "Slots", "Bound", "Measured", "Ratio", "Coordinator's peak RSS"];
    print_heading("Remote workers", &columns);
    let (graph, program) = (Graph::generate(1, task_count, slot_count), find_binary("cyclopsctl"));
    let config = format!(
        "check = 'true'\n[workers.bench]\nlauncher = ['env']\nprogram = {}\nslots = {slot_count}",
        json!(program)
    );
    let (project, _fake) = create_project(&graph, unit, &config, 0);
    let run = measure_run(&project, "--workers bench --forward-keys");
    let bound = unit.mul_f64(graph.compute_lower_bound(slot_count));
    print_row(&[
        task_count.to_string(),
        slot_count.to_string(),
        format_seconds(bound),
        format_seconds(run.median),
        format_ratio(run.median, bound),
        run.format_memory(),
    ]);
}

fn build_independent_tasks(task_count: usize) -> Graph {
    Graph(vec![Task { score: 1, dependencies: Vec::new() }; task_count])
}

fn create_project(
    graph: &Graph,
    unit: Duration,
    config: &str,
    file_count: usize,
) -> (Project, FakeBridge) {
    let (project, fake) = fake::create_runnable_project("1:pending");
    // The first rule, so that an update turn reads none of the others.
    fake.script_every_turn(fake::Update, [Step::DefaultBehavior]);
    let mut tasks = Vec::new();
    for (Task { score, dependencies }, id) in graph.0.iter().zip(1..) {
        tasks.push(json!({"id": id, "title": format!("Task {id}"), "status": "pending",
            "complexity": score, "dependencies": dependencies}));
        if !unit.is_zero() {
            let pause = Step::Pause { millis: score * unit.as_millis() as u64 };
            fake.script_task_turn(fake::Implement, &id.to_string(), [pause, Step::DefaultBehavior]);
        }
    }
    project.write_json(QUEUE, &json!({"master": {"tasks": tasks}}));
    for index in 0..file_count {
        project.write_file(&format!("src/{}/{index}.txt", index / 100), index.to_string());
    }
    project.write_file("cyclopsctl.toml", format!("review = 'off'\n{config}\n"));
    project.commit_all();
    (project, fake)
}

/// Runs the whole queue once. The peak RSS excludes child processes, and is known only on Linux.
fn measure_run(project: &Project, flags: &str) -> Measurement {
    let mut command = project.build_command(&format!("--quiet run --cycles all {flags}"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let start = Instant::now();
    let child = command.spawn().unwrap();
    let pid = child.id();
    let monitor = thread::spawn(move || {
        let samples = std::iter::from_fn(|| read_peak_rss(pid));
        samples.inspect(|_| thread::sleep(MEMORY_POLL_INTERVAL)).max()
    });
    let output = child.wait_with_output().unwrap();
    let time = start.elapsed();
    assert!(output.status.success(), "{output:?}");
    let statuses = project.list_statuses();
    assert!(statuses.split(' ').all(|status| status.ends_with(":done")), "{statuses}");
    Measurement { median: time, peak_bytes: monitor.join().unwrap() }
}

/// Returns bytes, or `None` once the process has exited.
fn read_peak_rss(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

fn read_variable<T: FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name}={text} is invalid"));
    env::var(name).map_or(default, parse)
}

fn format_seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

fn format_ratio(numerator: Duration, denominator: Duration) -> String {
    format!("{:.2}", numerator.div_duration_f64(denominator))
}
