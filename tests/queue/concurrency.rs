//! Queue writes are atomic and mutually exclusive, and preserve file metadata.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use crate::REMOVED;
use test_support::{CommandOutput, Project, QUEUE};

fn create_pending_project(count: usize) -> Project {
    Project::with_tasks(&(1..=count).map(|id| format!("{id}:pending ")).collect::<String>())
}

fn run_concurrently(project: &Project, commands: impl Iterator<Item = String>) {
    let start = |arguments: String| {
        let mut command = project.build_command(&format!("tasks {arguments}"));
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in commands.map(start).collect::<Vec<_>>() {
        CommandOutput::from(child.wait_with_output().unwrap()).assert_success();
    }
}

#[test]
fn concurrent_status_changes_are_all_stored() {
    let project = create_pending_project(100);
    run_concurrently(&project, (1..=100).map(|id| format!("set-status --id {id} --status done")));
    assert_eq!(project.list_field("status", ""), ["done"; 100].join(" "));
}

#[test]
fn concurrent_add_remove_and_list_are_consistent() {
    let project = create_pending_project(15);
    let each = |id| ["add New".into(), format!("remove {id}"), "list".into()];
    run_concurrently(&project, (1..=15).flat_map(each));
    assert_eq!(project.list_field("id", ""), "16 17 18 19 20 21 22 23 24 25 26 27 28 29 30");
    assert_eq!(project.read_json(REMOVED)["master"]["tasks"].as_array().unwrap().len(), 15);
}

#[test]
fn killed_writer_leaves_every_task_in_valid_file() {
    const KILL_COUNT: u32 = 40;
    // Large `details` values make the write a significant fraction of the run time.
    let tasks = (1..=KILL_COUNT + 1).map(|id| json!({"id": id, "details": "x".repeat(25_000)}));
    let project = Project::with_records(tasks.collect());
    let start = Instant::now();
    project.run_tasks(&format!("remove {}", KILL_COUNT + 1));
    let run_duration = start.elapsed();

    for id in 1..=KILL_COUNT {
        let arguments = match id % 2 {
            0 => format!("tasks remove {id}"),
            _ => format!("tasks set-status --id {id} --status done"),
        };
        let writer = project.spawn_cli(&arguments);
        std::thread::sleep(run_duration * id / KILL_COUNT);
        writer.kill();
        let mut ids = std::collections::BTreeSet::new();
        for file in [QUEUE, REMOVED].map(|path| project.read_json(path)) {
            let tasks = file["master"]["tasks"].as_array().unwrap();
            ids.extend(tasks.iter().map(|task| task["id"].as_u64().unwrap()));
        }
        assert_eq!(ids.len(), KILL_COUNT as usize + 1, "after `{arguments}`");
    }
    project.run_tasks("add 'The lock is free'");
}

#[test]
fn write_removes_stale_temp_files() {
    let project = create_pending_project(1);
    let paths = [".cyclopsctl-old.tmp", ".cyclopsctl-new.tmp", "mine.tmp"]
        .map(|name| project.root.join(QUEUE).with_file_name(name));
    for (path, age) in paths.iter().zip([3600, 0, 3600]) {
        let modified = SystemTime::now() - Duration::from_secs(age);
        File::create(path).unwrap().set_modified(modified).unwrap();
    }
    project.run_tasks("set-status --id 1 --status done");
    assert_eq!(paths.map(|path| fs::exists(path).unwrap()), [false, true, true]);
}

#[cfg(unix)]
#[test]
fn write_preserves_symlinks_and_file_modes() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let project = create_pending_project(1);
    let (link, target) = (project.root.join(QUEUE), project.home_directory.join("queue.json"));
    fs::rename(&link, &target).unwrap();
    symlink(&target, &link).unwrap();
    for (mode, status) in [(0o600, "review"), (0o664, "done")] {
        fs::set_permissions(&target, fs::Permissions::from_mode(mode)).unwrap();
        project.run_tasks(&format!("set-status --id 1 --status {status}"));
        assert!(link.is_symlink() && fs::read_to_string(&target).unwrap().contains(status));
        assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, mode);
    }

    let (link, target) = (project.root.join(REMOVED), project.home_directory.join("not-yet.json"));
    symlink(&target, &link).unwrap();
    project.run_tasks("remove 1");
    assert!(link.is_symlink() && target.is_file());
}
