//! `--workers`, against the fake bridge. Each launcher is a shell script on this machine.
#![cfg(target_os = "linux")]

mod bad_launchers;
mod cycles;
mod lost_workers;
mod steering;
mod untrusted_results;

use std::fs;
use std::path::PathBuf;

use test_support::Project;
use test_support::fake::*;

const RUN: &str = "run --workers box --forward-keys --cycles all";
const CHECK: &str = "test ! -e broken";

/// `launcher` is a script that receives `cyclopsctl worker` as its arguments.
fn create_project(task_specs: &str, launcher: &str, worker_keys: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project(task_specs);
    write_launcher(&project, launcher);
    let config = format!(
        "check = '{CHECK}'\nreview = 'off'\nretry_backoff_seconds = '0'\nprotected_paths = ['LICENSE']\n\
         [workers.box]\nlauncher = ['sh', '{}']\nprogram = '{}'\n{worker_keys}\n",
        project.home_directory.join("launcher.sh").display(),
        test_support::find_binary("cyclopsctl")
    );
    project.write_file("cyclopsctl.toml", config);
    project.write_file("shared.txt", "original\n");
    project.write_file("ai-context.md", "- First fact.\n");
    project.commit_all();
    (project, fake)
}

/// The script records its process id, and gives the worker a data directory of its own.
fn write_launcher(project: &Project, script: &str) {
    let prelude = "echo $$ >>~/launches\nexport XDG_DATA_HOME=~/worker\n";
    fs::write(project.home_directory.join("launcher.sh"), [prelude, script].concat()).unwrap();
}

fn list_launcher_pids(project: &Project) -> Vec<i32> {
    let text = fs::read_to_string(project.home_directory.join("launches")).unwrap_or_default();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn get_worker_directory(project: &Project) -> PathBuf {
    project.home_directory.join("worker")
}

fn count_turns(fake: &FakeBridge, prompt: Prompt) -> usize {
    fake.list_turns().iter().filter(|turn| turn.prompt == prompt).count()
}

/// Makes the next turn with `prompt` for `task` wait, before its `steps`.
fn script_barrier(fake: &FakeBridge, prompt: Prompt, task: &str, steps: &[Step]) -> Barrier {
    let barrier = fake.create_barrier();
    let steps = [&[emit_text("Starting."), barrier.to_step()], steps].concat();
    fake.script_task_turn(prompt, task, steps);
    barrier
}

#[track_caller]
fn assert_nothing_remains(project: &Project, fake: &FakeBridge) {
    assert_eq!(project.run_git("status --short"), "");
    assert_eq!(project.run_git("for-each-ref --format=%(refname)"), "refs/heads/main");
    wait_for_processes_to_end(project, fake);
}

fn wait_for_processes_to_end(project: &Project, fake: &FakeBridge) {
    let bridge_pids = fake.list_launches().into_iter().map(|launch| launch.pid.cast_signed());
    for pid in bridge_pids.chain(list_launcher_pids(project)) {
        test_support::wait_until("the worker's processes to end", || {
            fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
        });
    }
}
