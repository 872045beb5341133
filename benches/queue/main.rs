//! Measures the run time and peak memory of each command that requires no agent.
//!
//! `cargo bench --bench queue -- --help` lists the options.
//!
//! Times cover the release binary including startup, with output discarded and a warm page cache.
//! Each is the median of nine runs, or of three at 100,000 tasks. Memory is the peak resident size.
//! Files are restored before each run, so every mutating command writes and syncs. Queues are
//! indented JSON, with one task added for the dependency commands.
//!
//! Two baselines run this program: one reads the queue and validates its JSON syntax, and the other
//! rewrites it with the same two syncs.

mod import;
mod samples;
mod task_master;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;

use samples::{QUEUE, Sample, Shape};
use task_master::TaskMaster;
use test_support::measuring::{Measurement, measure_command, print_heading, print_row};

const BINARY: &str = env!("CARGO_BIN_EXE_cyclopsctl");
const BASELINE_READ: &str = "bare read and JSON check";
const BASELINE_WRITE: &str = "bare read and synced write";

/// `Sample::expand_arguments` replaces the uppercase placeholders with task ids.
const COMMANDS: [&str; 22] = [
    "tasks list",
    "tasks list --ready",
    "tasks list --search ledger",
    "tasks next",
    "tasks show READY",
    "tasks tags",
    "tasks validate",
    "tasks graph",
    "tasks set-status --id READY --status done",
    "tasks add Another",
    "tasks edit READY --title Renamed",
    "tasks remove LAST",
    "tasks add-dep LAST --on OTHER",
    "tasks remove-dep LAST --on READY",
    "tasks import TODO.md",
    "tasks add-tag later",
    "handover sync --notes New",
    "handover advance READY",
    "handover check",
    "status",
    "run --dry-run --cycles 3",
    "init --dry-run",
];

#[derive(Parser)]
struct Options {
    /// Also measure queues of 100,000 tasks
    #[arg(long)]
    large: bool,
    /// Also measure each file in this directory whose name ends in tasks.json
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// Compare with this Task Master program; `.ci/task-master --install` installs it
    #[arg(long, value_name = "FILE")]
    task_master: Option<PathBuf>,
    /// Only the commands that contain this text
    #[arg(default_value = "")]
    filter: String,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

/// A command's measurements on one sample, with text and JSON output.
struct Cell {
    text: Measurement,
    json: Measurement,
}

/// Maps each command to one cell per sample.
type Results = BTreeMap<&'static str, Vec<Cell>>;

fn main() {
    test_support::measuring::run_probe_if_requested();
    match std::env::args().nth(1).as_deref() {
        Some(BASELINE_READ) => run_baseline_read(),
        Some(BASELINE_WRITE) => run_baseline_write(),
        _ => print_tables(&Options::parse()),
    }
}

fn print_tables(options: &Options) {
    let mut task_master = options.task_master.as_deref().map(TaskMaster::new);
    let mut table = |title: &str, mut samples: Vec<Sample>| {
        let results = print_table(title, &mut samples, &options.filter);
        task_master
            .iter_mut()
            .for_each(|task_master| task_master.compare_samples(title, &samples, &results));
        results
    };
    let generated =
        |count, runs| Shape::ALL.map(|shape| Sample::generate(count, shape, runs)).into();

    println!("Each cell gives the time as text, the time as JSON, and the higher peak of memory.");
    table("100 tasks", generated(100, 9));
    let medium = table("10,000 tasks", generated(10_000, 9));
    if options.large {
        print_growth(&medium, &table("100,000 tasks", generated(100_000, 3)));
    }
    if let Some(corpus) = &options.corpus {
        table("Real queues", Sample::load_corpus(corpus, 9));
    }
    if "tasks import".contains(&options.filter) {
        import::print_import_table();
    }
    task_master.iter().for_each(TaskMaster::print_table);
}

fn print_table(title: &str, samples: &mut [Sample], filter: &str) -> Results {
    let names = samples.iter().map(|sample| sample.name.as_str());
    print_heading(title, &["Command"].into_iter().chain(names).collect::<Vec<_>>());
    for baseline in [BASELINE_READ, BASELINE_WRITE] {
        let cells = samples.iter_mut().map(|sample| {
            let measured =
                measure_program(sample, &std::env::current_exe().unwrap(), &[baseline.into()]);
            format!("{}, {}", measured.format_time(), measured.format_memory())
        });
        print_row(&[format!("({baseline})")].into_iter().chain(cells).collect::<Vec<_>>());
    }
    let mut results = Results::new();
    for command in COMMANDS.into_iter().filter(|command| command.contains(filter)) {
        let cells: Vec<_> =
            samples.iter_mut().map(|sample| Cell::measure_command(sample, command)).collect();
        let texts = cells.iter().map(Cell::format_measurements);
        print_row(&[format!("`{command}`")].into_iter().chain(texts).collect::<Vec<_>>());
        results.insert(command, cells);
    }
    results
}

impl Cell {
    fn measure_command(sample: &mut Sample, command: &str) -> Self {
        let [text, json] = ["plain", "json"].map(|format| {
            let arguments = sample.expand_arguments(&format!("{command} --format {format}"));
            measure_program(sample, BINARY.as_ref(), &arguments)
        });
        Self { text, json }
    }

    fn select_higher_peak(&self) -> &Measurement {
        if self.text.peak_bytes > self.json.peak_bytes { &self.text } else { &self.json }
    }

    fn format_measurements(&self) -> String {
        let text = self.text.median.as_secs_f64() * 1000.0;
        format!(
            "{text:.1} / {}, {}",
            self.json.format_time(),
            self.select_higher_peak().format_memory()
        )
    }
}

fn measure_program(sample: &mut Sample, program: &Path, arguments: &[String]) -> Measurement {
    measure_command(sample.run_count, || -> Command {
        sample.restore_files();
        let mut command = sample.build_command(program);
        command.args(arguments);
        command
    })
}

/// Prints the median and maximum growth factor from 10,000 to 100,000 tasks, per shape.
fn print_growth(medium: &Results, large: &Results) {
    print_heading("From 10,000 tasks to 100,000", &["Shape", "Time", "Memory"]);
    let seconds = |cell: &Cell| (cell.text.median + cell.json.median).as_secs_f64();
    let bytes = |cell: &Cell| cell.select_higher_peak().peak_bytes.unwrap_or(1) as f64;
    for (index, shape) in Shape::ALL.into_iter().enumerate() {
        let growth = |metric: &dyn Fn(&Cell) -> f64| {
            let ratio = |command| metric(&large[command][index]) / metric(&medium[command][index]);
            let mut ratios: Vec<_> = medium.keys().map(|name| (ratio(name), name)).collect();
            ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
            let ((median, _), (worst, name)) = (ratios[ratios.len() / 2], ratios[ratios.len() - 1]);
            format!("{median:.1}x; at most {worst:.1}x (`{name}`)")
        };
        print_row(&[shape.as_str().into(), growth(&seconds), growth(&bytes)]);
    }
}

fn run_baseline_read() {
    serde_json::from_str::<serde::de::IgnoredAny>(&fs::read_to_string(QUEUE).unwrap()).unwrap();
}

fn run_baseline_write() {
    let (queue, temporary) = (Path::new(QUEUE), Path::new(QUEUE).with_extension("new"));
    let mut file = File::create(&temporary).unwrap();
    file.write_all(&fs::read(queue).unwrap()).and_then(|()| file.sync_all()).unwrap();
    fs::rename(temporary, queue).unwrap();
    // Windows cannot open a directory as a file.
    let _ = File::open(queue.parent().unwrap()).and_then(|directory| directory.sync_all());
}
