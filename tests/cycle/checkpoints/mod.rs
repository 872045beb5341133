//! Checkpoints, and what is built on them: rollback, `diff`, `undo`, `tasks retry` and `prune`.

mod diff;
mod env_files;
// Other systems may reject names that are not UTF-8.
#[cfg(target_os = "linux")]
mod properties;
mod retry;
mod rollback;
mod store;
mod undo;

use crate::*;
use test_support::fake::{Implement, run_shell};

const KEEP_GOING: &str = "run --commit --keep-going --check 'test ! -e broken' --format json";

fn script_shell(fake: &FakeBridge, command: &str) {
    fake.script_next_turn(Implement, [run_shell(command)]);
}

/// Runs one successful cycle for each of `commands`.
#[track_caller]
fn run_tasks(project: &Project, fake: &FakeBridge, flags: &str, commands: &[&str]) {
    for command in commands {
        script_shell(fake, command);
        project.run_cli(&format!("run --cycles 1 {flags}")).assert_success();
    }
}

/// Runs one cycle in which the agent runs `command` and breaks the check.
#[track_caller]
fn run_failing_task(project: &Project, fake: &FakeBridge, command: &str) -> CommandOutput {
    script_shell(fake, &format!("{command}; touch broken"));
    let output = project.run_cli(&format!("{KEEP_GOING} --cycles 1")).assert_exit_code(2);
    assert_eq!(format_outcomes(&output), "1:failed", "{output}");
    output
}

#[track_caller]
fn run_script(project: &Project, script: &str) -> String {
    let mut command = project.build_program_command("sh", "-ec");
    command.arg(script);
    CommandOutput::from(command).assert_success().stdout
}

/// Asserts that `arguments` fail with `message`, and change no file outside the checkpoint store.
#[track_caller]
fn assert_rejected(project: &Project, arguments: &str, message: &str) {
    let read_files = || {
        let mut files = project.read_all_files();
        files.retain(|path, _| !path.starts_with(".git/") && !path.contains("/checkpoints/"));
        files
    };
    let files = read_files();
    project.run_cli(arguments).assert_exit_code(1).assert_stderr_contains(message);
    assert!(read_files() == files, "`{arguments}` changed files");
}
