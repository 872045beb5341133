//! The rows at the bottom of the terminal that a live view redraws.
//!
//! The cursor stays on a blank row above them, and erasing only goes downward from it, so a resize
//! or another writer cannot cause the scrollback to be erased.

use std::io::{self, IsTerminal, Write};
use std::process::Child;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstream::{AutoStream, ColorChoice};

use super::Line;
use crate::process::platform;

/// Erases from the second column, since some terminals treat an erase from the top left corner as
/// `clear` and move the erased rows into the scrollback.
const ERASE: &str = "\r\x1b[K\x1b[C\x1b[J\r";

// Global, because any thread may print a line above the frame.
static CURRENT_FRAME: Mutex<Frame> = Mutex::new(Frame { rows: Vec::new(), size: (0, 0) });

#[derive(Default, PartialEq)]
struct Frame {
    rows: Vec<Line>,
    size: (usize, usize),
}

/// Erases its rows on drop.
pub struct Screen {
    cleaner_process: Option<Child>,
}

impl Screen {
    /// Returns `None` unless stderr is a terminal that supports cursor movement.
    pub fn open() -> Option<Self> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        (io::stderr().is_terminal() && !is_dumb)
            .then(|| Self { cleaner_process: platform::spawn_screen_cleaner() })
    }

    /// Returns the usable width and height.
    pub(super) fn get_size() -> (usize, usize) {
        let size = terminal_size::terminal_size_of(io::stderr());
        let (columns, rows) = size.map_or((80, 24), |(width, height)| (width.0, height.0));
        // Excludes the last column, where cursor behavior differs between terminals.
        (columns.saturating_sub(1).into(), rows.saturating_sub(2).into())
    }

    /// `draw` receives the width and the height.
    pub fn draw_rows(&self, draw: impl FnOnce(usize, usize) -> Vec<Line>) {
        let size @ (width, height) = Self::get_size();
        let rows = draw(width, height)
            .iter()
            .take(height)
            .map(|row| row.truncate_to_width(width))
            .collect();
        replace_frame(Frame { rows, size });
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        replace_frame(Frame::default());
        if let Some(cleaner_process) = &mut self.cleaner_process {
            let _ = cleaner_process.kill().and_then(|()| cleaner_process.wait());
        }
    }
}

/// Erases the frame, calls `write`, and repaints the frame below its output.
pub fn print_above_frame<T>(write: impl FnOnce() -> T) -> T {
    let current = lock_frame();
    if current.rows.is_empty() {
        return write();
    }
    write_escape_codes(ERASE);
    let result = write();
    paint_rows(&current.rows);
    result
}

fn lock_frame() -> MutexGuard<'static, Frame> {
    CURRENT_FRAME.lock().unwrap_or_else(PoisonError::into_inner)
}

fn replace_frame(frame: Frame) {
    let mut current = lock_frame();
    match (current.rows.is_empty(), frame.rows.is_empty()) {
        (false, true) => write_escape_codes(ERASE),
        (_, false) if *current != frame => paint_rows(&frame.rows),
        _ => {}
    }
    *current = frame;
}

fn paint_rows(rows: &[Line]) {
    let has_color = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    let row = |row: &Line| {
        format!("\r\n{}\x1b[K", if has_color { row.to_string() } else { row.to_plain_text() })
    };
    let text: String = rows.iter().map(row).collect();
    // Disables wrapping for this write, in case the terminal's character widths differ from
    // `unicode_width`.
    write_escape_codes(&format!("\x1b[?7l\r\x1b[K{text}\x1b[J\x1b[{}A\r\x1b[?7h", rows.len()));
}

fn write_escape_codes(codes: &str) {
    if platform::is_foreground_job() {
        let _ = AutoStream::always(io::stderr()).write_all(codes.as_bytes());
    }
}
