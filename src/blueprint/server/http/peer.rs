//! Socket I/O with deadlines.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The timeout for reading a request, and for each write.
pub const IO_TIMEOUT: Duration = Duration::from_secs(10);

/// A connected client.
pub struct Peer(pub(super) Arc<TcpStream>);

impl Peer {
    pub fn send_text(&self, text: &str) -> io::Result<()> {
        self.with_timeout(IO_TIMEOUT).write_all(text.as_bytes())
    }

    pub fn is_disconnected(&self) -> bool {
        match self.with_timeout(Duration::from_millis(1)).read(&mut [0; 512]) {
            Ok(length) => length == 0,
            Err(error) => !is_timeout(&error),
        }
    }

    pub(super) fn with_timeout(&self, timeout: Duration) -> DeadlineSocket<'_> {
        DeadlineSocket { socket: &self.0, deadline: Instant::now() + timeout }
    }
}

/// Enforces a total deadline. Socket timeouts apply per call, so each received byte would reset
/// them.
pub(super) struct DeadlineSocket<'a> {
    socket: &'a TcpStream,
    deadline: Instant,
}

impl DeadlineSocket<'_> {
    fn get_remaining_time(&self) -> io::Result<Option<Duration>> {
        let remaining = self.deadline.saturating_duration_since(Instant::now());
        if remaining.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(Some(remaining)) }
    }
}

impl Read for DeadlineSocket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(self.get_remaining_time()?)?;
        self.socket.read(buffer)
    }
}

impl Write for DeadlineSocket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(self.get_remaining_time()?)?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn is_timeout(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    matches!(error.kind(), TimedOut | WouldBlock | Interrupted)
}
