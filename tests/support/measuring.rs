//! Times processes and prints Markdown tables. Call `run_probe_if_requested` first in `main`.

use std::env;
use std::fmt::Display;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

const PROBE_FLAG: &str = "--as-probe";

pub struct Measurement {
    /// The time from spawn until `wait` returns.
    pub median: Duration,
    /// `None` where the system does not report it.
    pub peak_bytes: Option<u64>,
}

impl Measurement {
    pub fn format_time(&self) -> String {
        format_millis(self.median)
    }

    pub fn format_memory(&self) -> String {
        self.peak_bytes.map_or("-".into(), |bytes| format!("{:.1} MiB", bytes as f64 / 1048576.0))
    }
}

/// Runs `command()` `run_count` times, after one run that warms the caches and measures memory. The
/// output is discarded, and the command must succeed. The closure itself is not timed.
pub fn measure_command(run_count: usize, mut command: impl FnMut() -> Command) -> Measurement {
    let first = command();
    let first = measure_once(&first).unwrap_or_else(|| panic!("{first:?} failed"));
    Measurement {
        median: compute_median((0..run_count).map(|_| time_command(&mut command()))),
        ..first
    }
}

fn time_command(command: &mut Command) -> Duration {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let start = Instant::now();
    let Output { status, stderr, .. } = command.output().unwrap();
    let time = start.elapsed();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    time
}

pub fn compute_median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

pub fn format_millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}

/// Measures one run of `command`, or returns `None` if it fails. A new copy of this program spawns
/// it, because a child's peak memory includes its parent's size and this process holds the test
/// data.
pub fn measure_once(command: &Command) -> Option<Measurement> {
    let mut probe = Command::new(env::current_exe().unwrap());
    probe.arg(PROBE_FLAG).arg(command.get_program()).args(command.get_args()).env_clear();
    probe.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    probe.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    let output = probe.stderr(Stdio::inherit()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut values = printed.lines().map(|value| value.parse().unwrap());
    Some(Measurement { median: Duration::from_nanos(values.next()?), peak_bytes: values.next() })
}

/// In the copy that `measure_once` starts, runs the command, prints its time and peak memory, and
/// exits.
pub fn run_probe_if_requested() {
    let arguments: Vec<_> = env::args_os().collect();
    if let [_, flag, program, arguments @ ..] = &arguments[..]
        && flag == PROBE_FLAG
    {
        println!("{}", time_command(Command::new(program).args(arguments)).as_nanos());
        #[cfg(unix)]
        {
            use nix::sys::resource::{UsageWho, getrusage};
            let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
            println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() * unit);
        }
        std::process::exit(0);
    }
}

/// Prints a table header. All columns but the first are right-aligned.
pub fn print_heading(title: &str, columns: &[impl Display]) {
    println!("\n### {title}\n");
    print_row(columns);
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}

pub fn print_row(cells: &[impl Display]) {
    println!("| {} |", cells.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "));
}
