//! The intermediate process that spawns one child, and kills the child's descendants.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use nix::sys::signal::{kill, killpg};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, setsid};

use crate::process::cleanup::Cleanup;
use SupervisorEvent::{Exited, NoChildrenLeft, TerminationRequested};

/// Differs from the executable's name, so that `killall -9 cyclopsctl` does not kill supervisors.
pub const SUPERVISOR_NAME: &std::ffi::CStr = c"supervisor";
const PARENT_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The time between SIGTERM and SIGKILL for the child.
const CHILD_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The time between SIGTERM and SIGKILL for its descendants, enough for git to remove lock files.
const DESCENDANT_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// Sends SIGTERM to `supervisor`, which then terminates its child.
pub fn request_termination(supervisor: &mut Child) {
    let _ = kill(Pid::from_raw(supervisor.id().cast_signed()), SIGTERM);
}

enum SupervisorEvent {
    Exited(u8),
    TerminationRequested,
    NoChildrenLeft,
}

/// Runs `command`, and returns its exit code after all its descendants have exited.
pub fn supervise_child(parent_pid: u32, mut command: Command, cleanup: Cleanup) -> io::Result<u8> {
    // Detaches from the terminal: Ctrl+C reaches only the parent, and a password prompt fails.
    setsid()?;
    #[cfg(target_os = "linux")]
    become_subreaper(&mut command)?;
    let mut signals =
        signal_hook::iterator::Signals::new([libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?;
    if parent_id() != parent_pid {
        return Err(io::Error::other("the parent process has exited"));
    }
    let child = Pid::from_raw(command.process_group(0).spawn()?.id().cast_signed());

    let (reaper_sender, events) = mpsc::channel();
    let signal_sender = reaper_sender.clone();
    thread::spawn(move || {
        signals.forever().next().map(|_| signal_sender.send(TerminationRequested).is_ok())
    });
    thread::spawn(move || {
        loop {
            let code = match wait() {
                Ok(WaitStatus::Exited(pid, code)) if pid == child => code as u8,
                Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => 128 + signal as u8,
                Err(Errno::ECHILD) => {
                    return reaper_sender.send(NoChildrenLeft).is_ok();
                }
                _ => continue,
            };
            let _ = reaper_sender.send(Exited(code));
        }
    });

    let code = wait_for_exit(parent_pid, child, &events, cleanup);
    kill_descendants(child, &events);
    Ok(code.unwrap_or(128 + SIGKILL as u8))
}

fn kill_descendants(group: Pid, events: &Receiver<SupervisorEvent>) {
    let (start, mut signaled) = (Instant::now(), HashSet::new());
    while start.elapsed() < DESCENDANT_GRACE_PERIOD + CHILD_GRACE_PERIOD {
        if let Ok(NoChildrenLeft) = events.recv_timeout(Duration::from_millis(2)) {
            break;
        }
        // A negative pid addresses the process group.
        for pid in list_children().chain([Pid::from_raw(-group.as_raw())]) {
            if start.elapsed() > DESCENDANT_GRACE_PERIOD {
                let _ = kill(pid, SIGKILL);
            } else if signaled.insert(pid) {
                let _ = kill(pid, SIGTERM);
            }
        }
    }
    let _ = killpg(group, SIGKILL);
}

fn wait_for_exit(
    parent_pid: u32,
    child: Pid,
    events: &Receiver<SupervisorEvent>,
    cleanup: Cleanup,
) -> Option<u8> {
    let mut deadline: Option<Instant> = None;
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let grace_period = match events.recv_timeout(PARENT_POLL_INTERVAL) {
            Ok(Exited(code)) => return Some(code),
            _ if parent_id() != parent_pid => match cleanup {
                // A new run may start now, so git only gets the time to remove its lock file.
                Cleanup::Local => PARENT_POLL_INTERVAL,
                Cleanup::Remote => CHILD_GRACE_PERIOD,
            },
            Ok(_) => CHILD_GRACE_PERIOD,
            Err(_) => continue,
        };
        let end = Instant::now() + grace_period;
        if deadline.is_none() {
            let _ = killpg(child, SIGTERM);
        }
        deadline = Some(deadline.map_or(end, |earlier| earlier.min(end)));
    }
    let _ = kill(child, SIGKILL);
    None
}

/// Reparents orphaned descendants to this process, including those outside the child's group.
#[cfg(target_os = "linux")]
fn become_subreaper(command: &mut Command) -> io::Result<()> {
    use nix::sys::prctl;
    prctl::set_child_subreaper(true)?;
    prctl::set_name(SUPERVISOR_NAME)?;
    // SAFETY: `prctl` is a system call that is allowed between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(SIGKILL)?)) };
    Ok(())
}

/// Returns nothing without `/proc`. Only the child's process group is killed there.
fn list_children() -> impl Iterator<Item = Pid> {
    let current_pid = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().filter_map(move |entry| {
        let entry = entry.ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        (parent == current_pid).then(|| Pid::from_raw(pid))
    })
}
