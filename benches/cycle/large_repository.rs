//! Measures three committed cycles in a clean repository of 100,000 files.

use std::time::Instant;

use test_support::fake;
use test_support::measuring::{format_millis, print_heading, print_row};

use crate::{COPY_STATUS, Case, Observation, create_files, run_cycles};

const CASE: Case = Case { file_count: 100_000, cycle_count: 3, megabytes: 0 };

pub fn measure_committed_cycles() {
    let (project, _agent) = fake::create_runnable_project("1:pending 2:pending 3:pending");
    project.write_file("cyclopsctl.toml", COPY_STATUS);
    create_files(&project, &CASE);
    let start = Instant::now();
    let status = run_cycles(&project, &CASE, "--commit");
    let elapsed = start.elapsed();
    let blobs = project.root.join(".git/cyclopsctl/checkpoints/blobs");
    print_heading("Committed cycles", &["Files", "Cycles", "Time", "Peak memory", "Files copied"]);
    print_row(&[
        CASE.file_count.to_string(),
        CASE.cycle_count.to_string(),
        format_millis(elapsed),
        Observation { timestamps_micros: Vec::new(), status }.format_memory("VmHWM:"),
        blobs.read_dir().unwrap().count().to_string(),
    ]);
}
