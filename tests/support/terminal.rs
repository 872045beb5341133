//! A pseudo-terminal connected to a terminal emulator.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

/// Prevents a failing test from hanging.
const TEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    display: Arc<Mutex<Display>>,
    reader: JoinHandle<()>,
}

struct Display {
    emulator: vt100::Parser,
    bytes: Vec<u8>,
}

fn to_non_zero(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

fn build_pty_size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

impl Terminal {
    /// The child inherits only the variables set on `command`, and a default `TERM`.
    pub fn start(command: &Command, columns: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));

        let pair =
            portable_pty::native_pty_system().openpty(build_pty_size(columns, rows)).unwrap();
        let child = pair.slave.spawn_command(builder).unwrap();
        let emulator = vt100::Parser::new(to_non_zero(rows), to_non_zero(columns), 0);
        let display = Arc::new(Mutex::new(Display { emulator, bytes: Vec::new() }));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), Arc::clone(&display));
        let reader = thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut display = shared.lock().unwrap();
                display.emulator.process(&buffer[..length]);
                display.bytes.extend(&buffer[..length]);
            }
        });
        Self {
            keyboard: pair.master.take_writer().unwrap(),
            master: pair.master,
            child,
            display,
            reader,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn get_screen(&self) -> vt100::Screen {
        self.display.lock().unwrap().emulator.screen().clone()
    }

    pub fn get_text(&self) -> String {
        get_screen_text(&self.get_screen())
    }

    /// Returns all output, including escape codes.
    pub fn get_raw_output(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().unwrap().bytes).into_owned()
    }

    /// Returns the first screen whose text satisfies `predicate`.
    #[track_caller]
    pub fn wait_until(&self, predicate: impl Fn(&str) -> bool) -> vt100::Screen {
        let deadline = Instant::now() + TEST_TIMEOUT;
        loop {
            let screen = self.get_screen();
            if predicate(&get_screen_text(&screen)) {
                return screen;
            }
            assert!(
                Instant::now() < deadline,
                "timed out after {TEST_TIMEOUT:?}; screen:\n{}",
                get_screen_text(&screen)
            );
            thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn wait_for_text(&self, expected: &str) -> String {
        get_screen_text(&self.wait_until(|text| text.contains(expected)))
    }

    pub fn send_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.display
            .lock()
            .unwrap()
            .emulator
            .screen_mut()
            .set_size(to_non_zero(rows), to_non_zero(columns));
        self.resize_pty_only(columns, rows);
    }

    /// Resizes the pseudo-terminal, but not the emulator.
    pub fn resize_pty_only(&self, columns: u16, rows: u16) {
        self.master.resize(build_pty_size(columns, rows)).unwrap();
    }

    /// Waits for end of file on the pseudo-terminal, and returns the exit code.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> u32 {
        self.wait_until(|_| self.reader.is_finished());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

fn get_screen_text(screen: &vt100::Screen) -> String {
    screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}
