//! Measures the loop's overhead with a fake agent that responds immediately.
//!
//! Each row is one `cyclopsctl run` on a queue of 100 tasks, with the journal, checkpoints and
//! verification, and without a check or commit. A gap is the median time, on the agent's clock, from the end of one
//! turn to the arrival of the next message. The gap before the next task includes the fake's agent
//! creation. Peak memory is `VmHWM` of the `run` process when `on_finish` runs, and includes the
//! shared pages of the executable; private memory is `RssAnon`.

mod large_repository;

use std::fs;
use std::time::Duration;

use test_support::measuring::{compute_median, format_millis, print_heading, print_row};
use test_support::{Project, acp, fake};

const TASK_COUNT: usize = 100;
const CHUNK_BYTES: usize = 1000;
const COPY_STATUS: &str =
    r#"on_finish = 'cp /proc/$(cat "$HOME/pid")/status "$HOME/status" || true'"#;

struct Case {
    file_count: usize,
    cycle_count: usize,
    /// The size of the text that the first agent streams.
    megabytes: u64,
}

const CASES: [Case; 5] = [
    Case { file_count: 100, cycle_count: 10, megabytes: 0 },
    Case { file_count: 100, cycle_count: 100, megabytes: 0 },
    Case { file_count: 10_000, cycle_count: 10, megabytes: 0 },
    Case { file_count: 10_000, cycle_count: 100, megabytes: 0 },
    Case { file_count: 100, cycle_count: 10, megabytes: 100 },
];

struct Observation {
    /// The start and end of each turn, alternating.
    timestamps_micros: Vec<u64>,
    /// The run's `/proc/PID/status`. Empty on systems other than Linux.
    status: String,
}

impl Observation {
    /// `first` is 0 for the gap after each implementation, and 1 for the gap after each update.
    fn format_median_gap(&self, first: usize) -> String {
        let gaps = self.timestamps_micros[1..].as_chunks::<2>().0.iter().skip(first).step_by(2);
        format_millis(compute_median(gaps.map(|gap| Duration::from_micros(gap[1] - gap[0]))))
    }

    fn format_memory(&self, field: &str) -> String {
        let line =
            self.status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        let kibibytes = line.map(|value| value.trim().parse::<f64>().unwrap());
        kibibytes.map_or("-".into(), |size| format!("{:.1} MiB", size / 1024.0))
    }
}

fn main() {
    print_heading(
        "Loop overhead",
        &[
            "Fake agent",
            "Files",
            "Cycles",
            "Streamed",
            "Gap before the update",
            "Gap before the next task",
            "Peak memory",
            "Private memory",
        ],
    );
    CASES.iter().for_each(|case| print_case("Cursor", case, &measure_cursor(case)));
    CASES.iter().for_each(|case| print_case("ACP", case, &measure_acp(case)));
    large_repository::measure_committed_cycles();
}

fn print_case(agent: &str, case: &Case, observation: &Observation) {
    assert_eq!(
        observation.timestamps_micros.len(),
        case.cycle_count * 4,
        "each cycle has two turns"
    );
    print_row(&[
        agent.into(),
        case.file_count.to_string(),
        case.cycle_count.to_string(),
        format!("{} MB", case.megabytes),
        observation.format_median_gap(0),
        observation.format_median_gap(1),
        observation.format_memory("VmHWM:"),
        observation.format_memory("RssAnon:"),
    ]);
}

fn measure_cursor(case: &Case) -> Observation {
    let (project, agent) = fake::create_runnable_project(&build_task_specs());
    let (text, times) = build_text_stream(case);
    let stream = fake::Stream { text, times: Some(times), pause_millis: 0 };
    agent.script_next_turn(fake::Implement, [stream, fake::DefaultBehavior]);
    project.write_file("cyclopsctl.toml", COPY_STATUS);
    let status = run_case(&project, case);
    let extract_timestamp = |record| match record {
        fake::Record::TurnStarted(fake::TurnRecord { at_micros, .. })
        | fake::Record::TurnEnded { at_micros, .. } => Some(at_micros),
        _ => None,
    };
    Observation {
        timestamps_micros: agent.read_log().into_iter().filter_map(extract_timestamp).collect(),
        status,
    }
}

fn measure_acp(case: &Case) -> Observation {
    let (project, agent) = acp::create_acp_project(&build_task_specs());
    let (text, times) = build_text_stream(case);
    agent.script_turn(1, [acp::Stream { text, times }, acp::DefaultBehavior]);
    agent.write_config(&project, "fake", COPY_STATUS);
    let status = run_case(&project, case);
    let extract_timestamp = |record| match record {
        acp::Record::Received { message, at_micros } => {
            (message["method"] == acp::PROMPT).then_some(at_micros)
        }
        acp::Record::TurnEnded { at_micros } => Some(at_micros),
        _ => None,
    };
    Observation {
        timestamps_micros: agent.read_log().into_iter().filter_map(extract_timestamp).collect(),
        status,
    }
}

fn build_task_specs() -> String {
    (1..=TASK_COUNT).map(|id| format!("{id}:pending ")).collect()
}

fn build_text_stream(case: &Case) -> (String, u64) {
    ("word ".repeat(CHUNK_BYTES / 5), case.megabytes * 1_000_000 / CHUNK_BYTES as u64)
}

fn run_case(project: &Project, case: &Case) -> String {
    create_files(project, case);
    run_cycles(project, case, "")
}

/// Each file has different contents, of 2 kB.
fn create_files(project: &Project, case: &Case) {
    for file in 0..case.file_count {
        let contents = format!("{file}\n{}", "line\n".repeat(400));
        project.write_file(&format!("src/module-{}/file-{file}.txt", file / 20), contents);
    }
    project.run_git("init -q -b main");
    // Otherwise git would repack in the background during the measurement.
    project.run_git("config gc.auto 0");
    project.commit_all();
}

/// Returns the contents of the run's `/proc/PID/status`.
fn run_cycles(project: &Project, case: &Case, flags: &str) -> String {
    let run = project.spawn_cli(&format!("run --cycles {} {flags}", case.cycle_count));
    fs::write(project.home_directory.join("pid"), run.pid().to_string()).unwrap();
    run.wait_for_exit().assert_success();
    fs::read_to_string(project.home_directory.join("status")).unwrap_or_default()
}
