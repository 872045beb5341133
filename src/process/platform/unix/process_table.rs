//! Reads the system's process table: from `/proc` on Linux, and with `ps` elsewhere.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::{Pid, getsid};

pub enum Termination {
    Graceful,
    Forced,
}

/// Returns `None` if the table cannot be read.
pub fn list_process_ids() -> Option<Vec<u32>> {
    if !cfg!(target_os = "linux") {
        let output = run_ps(&["-A", "-o", "pid="])?;
        return Some(output.split_whitespace().filter_map(|pid| pid.parse().ok()).collect());
    }
    let entries = fs::read_dir("/proc").ok()?;
    Some(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// Returns `None` if `pid` has exited, even if its parent has not reaped it.
pub fn get_parent_pid(pid: u32) -> Option<u32> {
    let fields = if cfg!(target_os = "linux") {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        String::from_utf8_lossy(&stat).rsplit_once(')')?.1.to_owned()
    } else {
        run_ps(&["-o", "state=", "-o", "ppid=", "-p", &pid.to_string()])?
    };
    let mut fields = fields.split_whitespace();
    fields.next().filter(|state| !state.starts_with('Z'))?;
    fields.next()?.parse().ok().filter(|parent_pid| *parent_pid != 0)
}

/// Returns the program name and the arguments, separated by spaces.
pub fn get_command_line(pid: u32) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return run_ps(&["-o", "args=", "-p", &pid.to_string()]);
    }
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(String::from_utf8_lossy(&arguments).replace('\0', " "))
}

pub fn get_session_id(pid: u32) -> Option<u32> {
    Some(getsid(Some(Pid::from_raw(pid.cast_signed()))).ok()?.as_raw().cast_unsigned())
}

pub fn terminate_process(pid: u32, termination: Termination) {
    let signal = match termination {
        Termination::Graceful => SIGTERM,
        Termination::Forced => SIGKILL,
    };
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

fn run_ps(arguments: &[&str]) -> Option<String> {
    String::from_utf8(Command::new("/bin/ps").args(arguments).output().ok()?.stdout).ok()
}
