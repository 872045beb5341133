//! Job control for the live view.

use std::io;
use std::process::{Child, Command, Stdio};

use nix::unistd::{getpgrp, tcgetpgrp};

/// `read` returns when this process closes the pipe, or on SIGTSTP.
const SCREEN_CLEANER_SCRIPT: &str = r#"trap '' INT QUIT TERM; trap again=1 TSTP; again=1
        while [ "$again" ]; do again=; read -r never; printf '\033[J' >&2; done"#;

/// A background job must not draw over the user's shell prompt.
pub fn is_foreground_job() -> bool {
    tcgetpgrp(io::stderr()).ok().is_none_or(|group| group == getpgrp())
}

/// Spawns a process that erases the live view after SIGKILL, a second Ctrl+C, or Ctrl+Z. It erases
/// only below the cursor, so a shell prompt that is printed first stays intact.
pub fn spawn_screen_cleaner() -> Option<Child> {
    Command::new("/bin/sh")
        .args(["-c", SCREEN_CLEANER_SCRIPT])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .ok()
}
