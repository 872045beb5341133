//! Blocking waits that return early on a signal.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::flag;

use super::platform::should_handle_signal;
use super::signal::Signal;
use crate::clock::Deadline;

/// The maximum time between two checks for a signal.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub enum WaitError {
    Interrupted(Signal),
    TimedOut,
    Disconnected,
}

/// The last signal received. A default value is never raised, which suits cleanup after a signal.
#[derive(Clone, Default)]
pub struct Interrupt {
    signal: Arc<AtomicUsize>,
}

impl Interrupt {
    /// After this call, a signal raises this interrupt, and a second signal exits the process.
    pub fn install_signal_handlers(&self) -> Result<()> {
        let was_signaled = Arc::default();
        for signal in Signal::ALL.into_iter().filter(|signal| should_handle_signal(*signal)) {
            let number = signal as i32;
            // A closing terminal may send SIGHUP twice, which must not force an exit.
            if signal != Signal::Hangup {
                let code = signal.exit_code().into();
                flag::register_conditional_shutdown(number, code, Arc::clone(&was_signaled))?;
                flag::register(number, Arc::clone(&was_signaled))?;
            }
            flag::register_usize(number, Arc::clone(&self.signal), signal as usize)
                .context("cannot install the signal handlers")?;
        }
        Ok(())
    }

    pub fn raise(&self, signal: Signal) {
        self.signal.store(signal as usize, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Signal> {
        let raised = self.signal.load(Ordering::SeqCst);
        Signal::ALL.into_iter().find(|signal| *signal as usize == raised).map_or(Ok(()), Err)
    }

    pub fn sleep(&self, duration: Duration) -> Result<(), Signal> {
        let deadline = Instant::now() + duration;
        while let Some(remaining) = deadline.checked_duration_since(Instant::now()) {
            self.check()?;
            thread::sleep(remaining.min(POLL_INTERVAL));
        }
        self.check()
    }

    /// A suspension of this process extends `deadline`.
    pub fn recv_deadline<T>(
        &self,
        channel: &Receiver<T>,
        deadline: Instant,
    ) -> Result<T, WaitError> {
        let deadline = Deadline::from_instant(deadline);
        loop {
            self.check().map_err(WaitError::Interrupted)?;
            let remaining = deadline.get_remaining();
            match channel.recv_timeout(remaining.ok_or(WaitError::TimedOut)?.min(POLL_INTERVAL)) {
                Ok(value) => return Ok(value),
                Err(RecvTimeoutError::Disconnected) => return Err(WaitError::Disconnected),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// Runs `operation` on a thread, which is detached on a signal or after `timeout`.
    pub fn run_with_timeout<T: Send + 'static>(
        &self,
        timeout: Duration,
        operation: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, WaitError> {
        let (sender, result) = mpsc::channel();
        thread::spawn(move || sender.send(operation()).is_ok());
        self.recv_deadline(&result, Instant::now() + timeout)
    }
}
