mod process_table;
mod supervisor;
mod terminal;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal::SIGCHLD;
use nix::sys::signal::{SigHandler, signal};

pub use process_table::{
    Termination, get_command_line, get_parent_pid, get_session_id, list_process_ids,
    terminate_process,
};
use supervisor::SUPERVISOR_NAME;
pub use supervisor::{request_termination, supervise_child};
pub use terminal::{is_foreground_job, spawn_screen_cleaner};

use crate::process::signal::Signal;

pub const HAS_POSIX_SHELL: bool = true;
pub const PYTEST: &str = "python3 -m pytest";

/// Raises the soft `RLIMIT_NOFILE`: the default of 256 on macOS is too low for the server.
pub fn raise_open_file_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(8192)), hard);
    }
}

pub fn build_child_command(program: &Path) -> io::Result<Command> {
    // An inherited `SIG_IGN` for SIGCHLD would discard the exit codes of children.
    // SAFETY: the default action runs no handler.
    unsafe { signal(SIGCHLD, SigHandler::SigDfl) }?;
    Ok(Command::new(program))
}

/// Ctrl+C then reaches only the parent process.
pub fn set_new_process_group(command: &mut Command) {
    command.process_group(0);
}

pub fn build_supervisor_command() -> io::Result<Command> {
    // On Linux, this path stays valid if the executable is replaced during a run.
    let proc_exe = Path::new("/proc/self/exe");
    let mut command = build_child_command(&if proc_exe.exists() {
        proc_exe.into()
    } else {
        std::env::current_exe()?
    })?;
    command.arg0(&*SUPERVISOR_NAME.to_string_lossy());
    Ok(command)
}

/// Links this executable into `temp_directory`, and returns that directory for `PATH`. The
/// installation directory could shadow the user's tools.
pub fn create_bin_directory(temp_directory: &Path) -> io::Result<PathBuf> {
    std::os::unix::fs::symlink(std::env::current_exe()?, temp_directory.join("cyclopsctl"))?;
    Ok(temp_directory.to_owned())
}

pub fn build_program_command(name: &OsStr) -> Command {
    Command::new(name)
}

pub fn build_shell_command(line: &OsStr) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(line);
    command
}

/// Returns false for SIGHUP under `nohup`, since a handler would replace the inherited `SIG_IGN`.
pub fn should_handle_signal(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    signal != Signal::Hangup
        || unsafe {
            let mut current: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current);
            current.sa_sigaction != libc::SIG_IGN
        }
}

/// Makes a rename in `directory` durable. Errors are ignored: not all file systems support this.
pub fn sync_directory(directory: &Path) {
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
}

/// Opens a file or directory without preventing its deletion.
pub fn open_handle(path: &Path) -> Option<File> {
    File::open(path).ok()
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o111 != 0
}

pub fn get_mode(metadata: &Metadata) -> u16 {
    (metadata.mode() & 0o7777) as u16
}

pub fn set_mode(path: &Path, mode: u16) -> io::Result<()> {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode.into()))
}

pub fn get_inode(metadata: &Metadata) -> u64 {
    metadata.ino()
}

pub fn create_symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Returns ctime, which changes on every write, even if the mtime is then restored.
pub fn get_change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Returns a predicate for the files to which stdout and stderr are redirected.
pub fn build_output_file_filter() -> impl Fn(&Metadata) -> bool + Send + Sync + 'static {
    let streams =
        [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let files = streams.into_iter().filter_map(|stream| File::from(stream.ok()?).metadata().ok());
    let identities: Vec<_> = files.map(|file| (file.dev(), file.ino())).collect();
    move |file| identities.contains(&(file.dev(), file.ino()))
}
