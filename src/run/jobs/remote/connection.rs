//! Messages and heartbeats over a pair of pipes, with a thread for each direction.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::{self, ConnectionError, Frame, Greeting, Role};
use crate::{limits, process};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const CHUNK_BYTES: u64 = 256 * 1024;
/// Limits the memory that a fast sender can use.
const MAX_QUEUED_MESSAGES: usize = 16;

type Result<T> = std::result::Result<T, ConnectionError>;

pub enum Incoming<M> {
    Greeting { greeting: Greeting, banner: String },
    Message { message: M, pack: Option<File> },
}

enum Outgoing {
    Line {
        line: Vec<u8>,
        pack: Option<File>,
    },
    /// Acknowledged when everything before it is written.
    Flush(SyncSender<()>),
}

/// Whether the peer can still be heard.
pub struct Liveness {
    last_read_at: Mutex<Instant>,
    timeout: Mutex<Duration>,
    is_closed: AtomicBool,
}

pub struct MessageReceiver<M> {
    incoming: Receiver<Result<Incoming<M>>>,
    pub liveness: Arc<Liveness>,
}

/// Dropping the last one closes the output.
pub struct MessageSender<M> {
    outgoing: SyncSender<Outgoing>,
    liveness: Arc<Liveness>,
    message_type: PhantomData<fn(M)>,
}

/// Sends the greeting: a coordinator at once, and a worker after its first input, since a launcher
/// such as `kubectl run` discards output until it has attached. The connection times out if `input` has no data for `timeout`.
pub fn open_connection<In: DeserializeOwned + Send + 'static, Out>(
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    role: Role,
    timeout: Duration,
) -> (MessageSender<Out>, MessageReceiver<In>) {
    let liveness = Arc::new(Liveness {
        last_read_at: Mutex::new(Instant::now()),
        timeout: Mutex::new(timeout),
        is_closed: AtomicBool::new(false),
    });
    let (outgoing, queue) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    let has_input = Arc::new(OnceLock::new());
    let writer_has_input = has_input.clone();
    thread::spawn(move || {
        if role == Role::Worker {
            writer_has_input.wait();
        }
        write_frames(output, role, &queue).is_ok()
    });
    let (sender, incoming) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    let reader_liveness = liveness.clone();
    thread::spawn(move || {
        let mut input = BufReader::new(TimedReader { input, liveness: &reader_liveness });
        let _ = input.fill_buf();
        let _ = has_input.set(());
        let Err(error) = read_frames(input, role, &sender);
        let _ = sender.send(Err(error));
        reader_liveness.is_closed.store(true, Ordering::Relaxed);
    });
    let sender = MessageSender { outgoing, liveness: liveness.clone(), message_type: PhantomData };
    (sender, MessageReceiver { incoming, liveness })
}

impl Liveness {
    pub fn set_timeout(&self, timeout: Duration) {
        *lock_mutex(&self.timeout) = timeout;
    }

    pub fn ensure_connected(&self) -> Result<()> {
        match self.is_closed.load(Ordering::Relaxed) {
            true => Err(ConnectionError::Closed),
            false => self.ensure_not_timed_out(),
        }
    }

    fn ensure_not_timed_out(&self) -> Result<()> {
        let timeout = *lock_mutex(&self.timeout);
        match lock_mutex(&self.last_read_at).elapsed() > timeout {
            true => Err(ConnectionError::TimedOut(timeout)),
            false => Ok(()),
        }
    }
}

impl<M> MessageReceiver<M> {
    /// Returns `None` if nothing arrives within `timeout`.
    pub fn receive_next(&self, timeout: Duration) -> Result<Option<Incoming<M>>> {
        match self.incoming.recv_timeout(timeout) {
            Ok(incoming) => incoming.map(Some),
            Err(RecvTimeoutError::Timeout) => self.liveness.ensure_not_timed_out().map(|()| None),
            Err(RecvTimeoutError::Disconnected) => Err(ConnectionError::Closed),
        }
    }
}

impl<M: Serialize> MessageSender<M> {
    pub fn send_message(&self, message: &M, pack: Option<File>) -> Result<()> {
        self.send_serialized(message, pack)
    }

    /// `message` must serialize as an `M`.
    pub fn send_serialized(&self, message: &impl Serialize, pack: Option<File>) -> Result<()> {
        let line = frame::encode_frame(&Frame::Message(message))?;
        self.enqueue_item(Outgoing::Line { line, pack })
    }

    /// Waits until the messages sent so far are written, or the output is closed.
    pub fn flush_messages(&self) {
        let (sender, acknowledgement) = mpsc::sync_channel(1);
        if self.enqueue_item(Outgoing::Flush(sender)).is_ok() {
            let _ = acknowledgement.recv();
        }
    }

    /// A blocking send would never return after a network partition.
    fn enqueue_item(&self, mut item: Outgoing) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.outgoing.try_send(item) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Disconnected(_)) => return Err(ConnectionError::Closed),
                Err(TrySendError::Full(unsent)) => item = unsent,
            }
            self.liveness.ensure_connected()?;
            process::sleep_with_backoff(start);
        }
    }
}

fn write_frames(
    mut output: impl Write,
    role: Role,
    queue: &Receiver<Outgoing>,
) -> anyhow::Result<()> {
    let mut write = |bytes: &[u8]| output.write_all(bytes).and_then(|()| output.flush());
    let encode = frame::encode_frame::<()>;
    // The line break ends a banner that has none.
    write(&[b"\n".into(), encode(&Frame::Greeting(Greeting::new(role)))?].concat())?;
    loop {
        match queue.recv_timeout(HEARTBEAT_INTERVAL) {
            Ok(Outgoing::Line { line, mut pack }) => {
                let mut chunk = Vec::new();
                while let Some(pack) = &mut pack
                    && pack.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0
                {
                    write(&encode(&Frame::Chunk(std::mem::take(&mut chunk)))?)?;
                }
                write(&line)?;
            }
            Ok(Outgoing::Flush(acknowledgement)) => _ = acknowledgement.send(()),
            Err(RecvTimeoutError::Timeout) => write(&encode(&Frame::Heartbeat)?)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

fn read_frames<M: DeserializeOwned>(
    mut input: impl BufRead,
    role: Role,
    incoming: &SyncSender<Result<Incoming<M>>>,
) -> Result<std::convert::Infallible> {
    let deliver = |item| incoming.send(Ok(item)).map_err(|_| ConnectionError::Closed);
    let (greeting, banner) = frame::read_greeting(&mut input, role)?;
    deliver(Incoming::Greeting { greeting, banner })?;
    let mut pack = None;
    loop {
        match frame::read_frame(&mut input)? {
            Frame::Heartbeat => {}
            Frame::Message(message) => deliver(Incoming::Message { message, pack: pack.take() })?,
            Frame::Chunk(bytes) => append_chunk(&mut pack, &bytes).map_err(|error| {
                ConnectionError::Protocol(format!("its commits cannot be stored: {error}"))
            })?,
            Frame::Greeting(_) => {
                return Err(ConnectionError::Protocol(
                    "the launcher started more than one worker".into(),
                ));
            }
        }
    }
}

fn append_chunk(pack: &mut Option<File>, bytes: &[u8]) -> io::Result<()> {
    let file = match pack {
        Some(file) => file,
        None => pack.insert(tempfile::tempfile()?),
    };
    if file.metadata()?.len() > limits::MAX_PACK_BYTES {
        let limit = limits::MAX_PACK_BYTES / limits::MIB / 1024;
        return Err(io::Error::other(format!("they exceed the limit of {limit} GiB")));
    }
    file.write_all(bytes)
}

/// Records the time of each read, so that a large frame on a slow link is no timeout.
struct TimedReader<'a, R> {
    input: R,
    liveness: &'a Liveness,
}

impl<R: Read> Read for TimedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        *lock_mutex(&self.liveness.last_read_at) = Instant::now();
        Ok(length)
    }
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
