use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::windows::fs::MetadataExt;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::OnceLock;

use win32job::{ExtendedLimitInfo, Job, JobError};

use crate::process::signal::Signal;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub const HAS_POSIX_SHELL: bool = false;
pub const PYTEST: &str = "python -m pytest";

/// Assigns this process to a job object, so that Windows kills all descendants when it exits.
fn assign_kill_on_close_job() -> io::Result<()> {
    static JOB: OnceLock<Result<Job, JobError>> = OnceLock::new();
    let job = JOB.get_or_init(|| {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        job.assign_current_process()?;
        Ok(job)
    });
    job.as_ref().map(drop).map_err(|error| io::Error::other(error.to_string()))
}

pub fn raise_open_file_limit() {}

pub fn build_child_command(program: &Path) -> io::Result<Command> {
    assign_kill_on_close_job()?;
    Ok(Command::new(program))
}

/// Ctrl+C then reaches only the parent process.
pub fn set_new_process_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

pub fn build_supervisor_command() -> io::Result<Command> {
    let mut command = build_child_command(&std::env::current_exe()?)?;
    set_new_process_group(&mut command);
    Ok(command)
}

/// Returns the installation directory for `PATH`, since symlinks need privileges on Windows.
pub fn create_bin_directory(_temp_directory: &Path) -> io::Result<PathBuf> {
    let mut directory = std::env::current_exe()?;
    directory.pop();
    Ok(directory)
}

/// npm installs an agent as `NAME.cmd`, and the standard library looks only for `NAME.exe`.
pub fn build_program_command(name: &OsStr) -> Command {
    Command::new(which::which(name).unwrap_or_else(|_| name.into()))
}

pub fn build_shell_command(line: &OsStr) -> Command {
    let mut command = Command::new("cmd");
    command.raw_arg("/D /S /C").raw_arg(format!("\"{}\"", line.display()));
    command
}

pub fn should_handle_signal(signal: Signal) -> bool {
    signal != Signal::Hangup
}

pub fn request_termination(supervisor: &mut Child) {
    let _ = supervisor.kill();
}

pub fn supervise_child(
    _parent_pid: u32,
    mut command: Command,
    _cleanup: crate::process::cleanup::Cleanup,
) -> io::Result<u8> {
    assign_kill_on_close_job()?;
    let code = command.status()?.code();
    Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX))
}

pub fn is_foreground_job() -> bool {
    true
}

pub fn spawn_screen_cleaner() -> Option<Child> {
    None
}

pub fn sync_directory(_directory: &Path) {}

/// Opens nothing: on some file systems, the name of a deleted file stays in use while it is open.
pub fn open_handle(_: &Path) -> Option<std::fs::File> {
    None
}

pub fn is_executable(_metadata: &Metadata) -> bool {
    false
}

pub fn get_mode(_metadata: &Metadata) -> u16 {
    0o644
}

pub fn set_mode(_path: &Path, _mode: u16) -> io::Result<()> {
    Ok(())
}

/// Returns 0, since stable Rust exposes no file id.
pub fn get_inode(_metadata: &Metadata) -> u64 {
    0
}

pub fn create_symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, link)
}

pub fn get_change_time(metadata: &Metadata) -> (i64, i64) {
    let ticks = metadata.last_write_time().cast_signed();
    (ticks / 10_000_000 - 11_644_473_600, ticks % 10_000_000 * 100)
}

/// Matches nothing, since stable Rust exposes no file id. Log files are still matched by name.
pub fn build_output_file_filter() -> impl Fn(&Metadata) -> bool + Send + Sync + 'static {
    |_| false
}

pub enum Termination {
    Graceful,
    Forced,
}

/// The standard library cannot read the process table, so callers end a child's whole job instead.
pub fn list_process_ids() -> Option<Vec<u32>> {
    None
}

pub fn get_parent_pid(_pid: u32) -> Option<u32> {
    None
}

pub fn get_command_line(_pid: u32) -> Option<String> {
    None
}

pub fn get_session_id(_pid: u32) -> Option<u32> {
    None
}

pub fn terminate_process(_pid: u32, _termination: Termination) {}
