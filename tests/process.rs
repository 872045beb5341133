//! Tests of the environment and the termination of child processes.

#![cfg(unix)]

use test_support::fake::create_runnable_project;
use test_support::{BINARY, CommandOutput};

#[cfg(target_os = "linux")]
#[test]
fn check_descendants_receive_sigterm_then_sigkill() {
    let (project, _fake) = create_runnable_project("1:pending");
    let script = r#"
        cd "$HOME" && rm -f locked pid
        setsid sh -c 'trap "rm locked; exit" TERM; : >locked; sleep 600 & wait' &
        setsid sh -c 'trap "" TERM; echo $$ >pid; exec sleep 600' &
        until test -f locked && test -s pid; do sleep 0.01; done
    "#;
    project.write_file("check.sh", script);
    project.run_cli("run --cycles 1 --check 'sh check.sh'").assert_success();
    assert!(!project.home_directory.join("locked").exists());
    let pid = std::fs::read_to_string(project.home_directory.join("pid")).unwrap();
    assert!(!std::path::Path::new("/proc").join(pid.trim()).exists());
}

#[test]
fn exit_codes_are_collected_when_parent_ignores_sigchld() {
    use std::os::unix::process::CommandExt;

    use nix::sys::signal::{SIGCHLD, SigHandler, signal};

    let (project, _fake) = create_runnable_project("1:pending");
    let mut command =
        project.build_program_command(&BINARY, "run --cycles 1 --check true --phase-timeout 30s");
    // SAFETY: `signal` is allowed between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(signal(SIGCHLD, SigHandler::SigIgn).map(drop)?)) };
    CommandOutput::from(command).assert_success();
    assert_eq!(project.list_statuses(), "1:done");
}

#[test]
fn cursor_shell_path_starts_with_bin_directory_containing_metacharacters() {
    let (mut project, fake) = create_runnable_project("1:pending");
    let temp_directory = project.home_directory.join("it's $(odd) *");
    std::fs::create_dir(&temp_directory).unwrap();
    project.set_variable("TMPDIR", temp_directory.display());
    project.run_cli("models").assert_success();

    let environment = &fake.list_launches()[0].environment;
    let (bin_directory, _) = environment["PATH"].split_once(':').unwrap();
    assert!(bin_directory.starts_with(temp_directory.to_str().unwrap()));
    let mut shell = project.build_program_command("/bin/sh", "-c");
    shell.arg(r#"PATH=/bin; eval "$0"; eval "$0"; printf %s "$PATH""#);
    shell.arg(&environment["__CURSOR_SANDBOX_ENV_RESTORE"]);
    assert_eq!(CommandOutput::from(shell).assert_success().stdout, format!("{bin_directory}:/bin"));
}
