//! `--worktree` and `--jobs`, against the fake bridge. The agents and checks are POSIX shell scripts.
#![cfg(unix)]

mod checkout;
#[cfg(target_os = "linux")]
mod fault_injection;
mod merging;
mod recovery;
mod setup;
mod task_changes;
mod verification;
mod views;

use serde_json::Value;
use test_support::Project;
use test_support::fake::{Barrier, FakeBridge, Implement, create_runnable_project, run_shell};

/// Fails if the file `broken` exists, or if both `left` and `right` do.
const CHECK: &str = "test ! -e broken && test ! -e left -o ! -e right";

fn create_project(task_specs: &str) -> (Project, FakeBridge) {
    let (project, fake) = create_runnable_project(task_specs);
    project.write_file("cyclopsctl.toml", format!("check = '{CHECK}'\nreview = 'off'\n"));
    project.write_file("shared.txt", "original\n");
    project.write_file("ai-context.md", "- First fact.\n");
    project.commit_all();
    (project, fake)
}

/// Returns the subjects of the commits on `main` after the first, oldest first.
fn list_commits(project: &Project) -> Vec<String> {
    project.run_git("log --reverse --format=%s main").lines().skip(1).map(Into::into).collect()
}

#[track_caller]
fn assert_nothing_remains(project: &Project) {
    assert_eq!(project.run_git("status --short"), "");
    assert_eq!(project.run_git("for-each-ref --format=%(refname)"), "refs/heads/main");
}

fn wait_for_status(project: &Project, expected: &str) {
    test_support::wait_until(expected, || project.list_statuses().contains(expected));
}

fn read_task(project: &Project, index: usize) -> Value {
    project.read_json(test_support::QUEUE)["master"]["tasks"][index].clone()
}

/// Runs task 1 with `first`, and task 2 with `second` from the same base. Task 1 is merged first.
fn run_overlapping(
    project: &Project,
    fake: &FakeBridge,
    first: &str,
    second: &str,
    flags: &str,
) -> test_support::CommandOutput {
    let barriers = [("1", first), ("2", second)].map(|(task, script)| {
        let barrier = fake.create_barrier();
        fake.script_task_turn(Implement, task, [barrier.to_step(), run_shell(script)]);
        barrier
    });
    let run = project.spawn_cli(&format!("run --cycles 2 --jobs 2 {flags}"));
    barriers.iter().for_each(Barrier::wait_for_agent);
    barriers[0].release();
    wait_for_status(project, "1:done");
    barriers[1].release();
    run.wait_for_exit()
}
