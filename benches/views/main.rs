//! How fast the views read a long history, and what the live view costs.
//!
//! History: the real binary runs one checked cycle against the fake bridge. That cycle's journal
//! lines are then repeated, with new numbers and ids, until 10,000 cycles are on record: in one
//! run, and in 1,000 runs of ten. Each time is the median of 21 whole processes, from spawn to
//! exit, with a warm file cache and output to a file. The queue has 100 tasks.
//!
//! Live view (Linux only): the fake agent streams a fragment every 20 ms into a run on a
//! pseudo-terminal of 120 by 40. The figure is the CPU time of all the run's own threads over 15 s,
//! so it includes reading the stream and writing the transcript; `--plain` shows that part alone.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::{Project, fake};

const CYCLE_COUNT: usize = 10_000;
const SAMPLE_COUNT: usize = 21;
const COMMANDS: [&str; 4] =
    ["status", "report --all", "report --all --format markdown", "report --all --format json"];

fn main() {
    println!("| Command | History | Journals | Median |\n|---|---|---:|---:|");
    for run_count in [1, 1000] {
        let (project, bytes) = create_history(run_count);
        project
            .run_cli("report --all")
            .assert_success()
            .assert_stdout_contains(&format!("\n{CYCLE_COUNT} done in"));
        for command in COMMANDS {
            let (cycles_per_run, millis) =
                (CYCLE_COUNT / run_count, measure_median(&project, command).as_secs_f64() * 1e3);
            println!(
                "| `{command}` | {run_count} × {cycles_per_run} cycles | {:.0} MB | {millis:.1} ms |",
                bytes as f64 / 1e6
            );
        }
    }
    #[cfg(target_os = "linux")]
    {
        println!("\n| While an agent streams | Share of one core |\n|---|---:|");
        for (name, flag) in [("live view", ""), ("`--plain`", "--plain")] {
            println!("| {name} | {:.2}% |", 100.0 * measure_cpu_share(flag));
        }
    }
}

/// Returns the project and the total size of its journals in bytes.
fn create_history(run_count: usize) -> (Project, usize) {
    let (project, _fake) = fake::create_runnable_project(
        &(1..=100).map(|id| format!("{id}:pending ")).collect::<String>(),
    );
    let summary = project
        .run_cli("run --cycles 1 --check 'exit 0' --format json")
        .assert_success()
        .parse_json();
    let directory = format!(".cyclopsctl/runs/{}", summary["run"].as_str().unwrap());
    let journal = project.read_file(&format!("{directory}/journal.jsonl"));
    fs::remove_dir_all(project.root.join(directory)).unwrap();

    let mut events: Vec<Value> =
        journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let stop = events.pop().unwrap();
    let mut cycle = events
        .split_off(events.iter().position(|event| event["event"] == "cycle_started").unwrap());
    let (cycles_per_run, mut bytes) = (CYCLE_COUNT / run_count, 0);
    for run in 0..run_count {
        let id = format!("20260101-{run:06}-000");
        (events[0]["run"], events[0]["cycles"]) = (json!(id), json!(cycles_per_run));
        let mut text: String = events.iter().map(|event| format!("{event}\n")).collect();
        for number in 1..=cycles_per_run {
            let task = run * cycles_per_run + number;
            let overrides = json!({
                "cycle_id": format!("{id}/{number}"),
                "number": number, "cycle": number, "task": task.to_string(), "score": task % 10 + 1,
                "title": format!("Implement part {task} of the importer"), "agent": format!("agent-{task:036}"),
            });
            for event in &mut cycle {
                for (key, value) in overrides.as_object().unwrap() {
                    event.get_mut(key).into_iter().for_each(|field| *field = value.clone());
                }
                text += &format!("{event}\n");
            }
        }
        text += &format!("{stop}\n");
        bytes += text.len();
        project.write_file(&format!(".cyclopsctl/runs/{id}/journal.jsonl"), text);
    }
    (project, bytes)
}

fn measure_median(project: &Project, arguments: &str) -> Duration {
    test_support::measuring::compute_median([(); SAMPLE_COUNT].map(|()| {
        let mut command = project.build_command(arguments);
        command.stdout(File::create(project.home_directory.join("output")).unwrap());
        let start = Instant::now();
        assert!(command.status().unwrap().success());
        start.elapsed()
    }))
}

#[cfg(target_os = "linux")]
fn measure_cpu_share(flag: &str) -> f64 {
    use fake::{Implement, Stream, update_todos};

    let (project, fake) = fake::create_runnable_project("1:pending");
    let barrier = fake.create_barrier();
    let plan = update_todos(&[
        ("Read the parser", "completed"),
        ("Add the flag", "inProgress"),
        ("Test it", "pending"),
    ]);
    let stream =
        Stream { text: "a few more words\nof a reply ".into(), times: None, pause_millis: 20 };
    fake.script_task_turn(Implement, "1", [plan, barrier.to_step(), stream]);
    let mut terminal = test_support::terminal::Terminal::start(
        &project.build_command(&format!("run --cycles 1 {flag}")),
        120,
        40,
    );
    barrier.wait_for_agent();
    barrier.release();
    let cpu_nanos = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", terminal.pid())).unwrap();
        let statistics = threads
            .map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
        statistics.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    // Waits for the turn's startup threads to exit, so that both samples cover the same threads.
    std::thread::sleep(Duration::from_secs(1));
    let (before, start) = (cpu_nanos(), Instant::now());
    std::thread::sleep(Duration::from_secs(15));
    let share = (cpu_nanos() - before) as f64 / start.elapsed().as_nanos() as f64;
    assert_eq!(terminal.get_text().contains("» "), flag.is_empty());
    terminal.send_keys("\x03");
    terminal.wait_for_exit();
    share
}
