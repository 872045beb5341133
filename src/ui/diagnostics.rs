//! Configures `tracing` from `-v`, `-q` and `RUST_LOG`.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::Line;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
    Trace,
}

pub fn init_diagnostics(verbosity: Verbosity) {
    let level = match verbosity {
        Verbosity::Quiet | Verbosity::Normal => LevelFilter::WARN,
        Verbosity::Verbose => LevelFilter::DEBUG,
        Verbosity::Trace => LevelFilter::TRACE,
    };
    let crate_name = env!("CARGO_CRATE_NAME");
    // `RUST_LOG` is often set for the user's own program, and must not suppress this crate's
    // warnings.
    let requested: Targets = std::env::var("RUST_LOG")
        .ok()
        .filter(|filter| !filter.is_empty())
        .and_then(|filter| filter.parse().ok())
        .unwrap_or_default();
    let filter = tracing_subscriber::filter::FilterExt::or(
        requested,
        Targets::new().with_target(crate_name, level),
    );
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_target(false)
        .with_filter(filter);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
}

/// Receives one message per `write`, and sanitizes it as a `Line`.
struct Stderr;

impl io::Write for Stderr {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        super::print_stderr(&Line::new(String::from_utf8_lossy(message).trim_end()));
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
