//! Writes to stdout and stderr, above any live view.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

use super::line::{Line, TextStyle};
use super::screen;
use crate::error::UserError;
use crate::secrets;

pub fn print_stdout(line: &Line) -> io::Result<()> {
    screen::print_above_frame(|| anstream::stdout().write_all(format!("{line}\n").as_bytes()))
}

/// Ignores write errors, so that a closed terminal does not stop a run.
pub fn print_stderr(line: &Line) {
    let _ =
        screen::print_above_frame(|| anstream::stderr().write_all(format!("{line}\n").as_bytes()));
}

pub fn print_warning(message: &str) {
    print_stderr(&Line::from_styled(TextStyle::Warning, "warning: ").with_text(message));
}

pub fn print_error(error: &UserError) {
    print_stderr(
        &Line::from_styled(TextStyle::Error, "cyclopsctl: error: ").with_text(&error.message),
    );
    if let Some(hint) = &error.hint {
        print_stderr(&Line::from_styled(TextStyle::Bold, "next: ").with_text(hint));
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut json = serde_json::to_string_pretty(value)?;
    // JSON allows these control characters unescaped, but a terminal would interpret some of them.
    let is_control = |c: char| matches!(c, '\u{7f}'..='\u{9f}');
    if !json.is_ascii() && json.contains(is_control) {
        json = json
            .chars()
            .map(|c| if is_control(c) { format!("\\u{:04x}", c as u32) } else { c.into() })
            .collect();
    }
    json.push('\n');
    Ok(io::stdout().write_all(secrets::redact(&json).as_bytes())?)
}
