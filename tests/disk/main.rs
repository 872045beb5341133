//! Fails each write of each command, by a full disk or a read-only directory.
//!
//! The command must report the error, leave no partial file, and succeed when it is repeated.

#![cfg(target_os = "linux")]

mod jobs;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use jobs::{JOBS, JobFixture};

const SMALL_DISK_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/disk/small-disk.sh");

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

/// Runs each job under `wrapper(quota)` for increasing `quotas`, until it succeeds.
fn run_with_increasing_quota(
    quotas: impl Iterator<Item = i32> + Clone,
    wrapper: impl Fn(i32) -> String,
) {
    for job in JOBS {
        let reference = JobFixture::run_to_completion(job);
        let failure_count = quotas.clone().take_while(|quota| {
            let fixture = JobFixture::new(job);
            fixture.verify_outcome(fixture.run_with_wrapper(&wrapper(*quota)), &reference).is_err()
        });
        let failure_count = failure_count.count();
        assert!(
            (1..quotas.clone().count()).contains(&failure_count),
            "{}: {failure_count}",
            job.command
        );
    }
}

#[test]
fn partial_writes_leave_files_intact() {
    // In blocks of 512 bytes. With the signal ignored, a write fails as it does on a full disk.
    run_with_increasing_quota([0, 1, 4, 16, 256].into_iter(), |blocks| {
        format!("sh -c 'trap \"\" XFSZ && ulimit -S -f {blocks} && exec \"$0\" \"$@\"'")
    });
}

#[test]
#[ignore = "mounts a file system, which needs root or user namespaces"]
fn full_or_read_only_disk_leaves_files_intact() {
    let user = if is_root() { "" } else { "--map-root-user" };
    run_with_increasing_quota(-1..60, |pages| {
        format!("unshare {user} --mount sh '{SMALL_DISK_SCRIPT}' {pages}")
    });
}

#[test]
fn read_only_directory_leaves_files_intact() {
    // Root ignores permissions unless it drops CAP_DAC_OVERRIDE.
    let wrapper = if is_root() { "setpriv --bounding-set=-dac_override" } else { "env" };
    for job in JOBS {
        let reference = JobFixture::run_to_completion(job);
        let mut failure_count = 0;
        for directory in list_written_directories(&reference) {
            let fixture = JobFixture::new(job);
            let directory = fixture.project.root.join(directory);
            fs::create_dir_all(&directory).unwrap();
            fs::set_permissions(&directory, Permissions::from_mode(0o555)).unwrap();
            let output = fixture.run_with_wrapper(wrapper);
            fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
            failure_count += usize::from(fixture.verify_outcome(output, &reference).is_err());
        }
        assert!(failure_count > 0, "{}", job.command);
    }
}

/// Excludes the run directories, whose names differ on every execution.
fn list_written_directories(reference: &JobFixture) -> BTreeSet<String> {
    let files = reference.project.read_all_files().into_iter();
    let written = files.filter(|(path, bytes)| reference.before.get(path) != Some(bytes));
    let directory = |path: &str| Path::new(path).parent().unwrap().display().to_string();
    let directories = written.map(|(path, _)| directory(&path));
    directories.filter(|directory| !directory.starts_with(".cyclopsctl/runs/2")).collect()
}
