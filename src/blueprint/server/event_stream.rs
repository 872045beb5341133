//! A server-sent event log per project, which each client reads from its own index.
//!
//! A generation only appends to the log, so a slow client cannot block it.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::bodies::AgentEvent;
use super::http::{Peer, to_json};
use crate::blueprint::mutex::lock_ignoring_poison;
use crate::blueprint::{Blueprint, BlueprintService, BlueprintStatus, Event};

const DONE: &str = "done";
const HEARTBEAT: &str = "event: heartbeat\ndata: {\"type\":\"heartbeat\"}\n\n";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
/// The interval at which an idle stream polls the store and checks for a disconnect.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// At this count, streams without a client or publisher are evicted.
const MAX_IDLE_STREAMS: usize = 1000;

#[derive(Default)]
pub struct EventStreams(Mutex<HashMap<String, Arc<EventStream>>>);

impl EventStreams {
    pub fn get_or_create(&self, project_id: &str) -> Arc<EventStream> {
        let mut streams = lock_ignoring_poison(&self.0);
        if streams.len() >= MAX_IDLE_STREAMS && !streams.contains_key(project_id) {
            streams.retain(|_, stream| Arc::strong_count(stream) > 1);
        }
        let new = || EventStream {
            project_id: project_id.into(),
            id_prefix: format!("{:08x}-", fastrand::u32(..)),
            log: Mutex::default(),
            frame_appended: Condvar::new(),
        };
        Arc::clone(streams.entry(project_id.into()).or_insert_with(|| new().into()))
    }
}

pub struct EventStream {
    project_id: String,
    /// Random, so that event ids from before a restart do not match.
    id_prefix: String,
    log: Mutex<Log>,
    frame_appended: Condvar,
}

#[derive(Default)]
struct Log {
    frames: Vec<Frame>,
    /// The index of the latest generation's first frame.
    generation_start: usize,
    source: Source,
    /// The log reflects every update of the blueprint up to this time.
    synced_at: Timestamp,
}

struct Frame {
    text: String,
    is_last: bool,
}

#[derive(Default, PartialEq)]
enum Source {
    #[default]
    None,
    ThisProcess,
    AnotherProcess,
}

/// Publishes a generation's events. Dropping it appends `done`, so streams also end after a panic.
pub struct Publisher(Arc<EventStream>);

impl Publisher {
    pub fn publish_event(&self, event: &Event) {
        if !matches!(event, Event::AgentProgress { .. }) {
            self.0.append_event(&mut lock_ignoring_poison(&self.0.log), event);
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.0.append_done(&mut lock_ignoring_poison(&self.0.log), Timestamp::now());
    }
}

impl EventStream {
    pub fn start_publishing(self: Arc<Self>) -> Publisher {
        // The previous generation releases its lock before it publishes its final events.
        let is_busy = |log: &mut Log| log.source == Source::ThisProcess;
        let waited = self.frame_appended.wait_while(lock_ignoring_poison(&self.log), is_busy);
        let mut log = waited.unwrap_or_else(PoisonError::into_inner);
        (log.generation_start, log.source) = (log.frames.len(), Source::ThisProcess);
        drop(log);
        Publisher(self)
    }

    /// Appends the outcome of a generation that ran in another process.
    pub fn sync_with_blueprint(&self, blueprint: &Blueprint) {
        let mut log = lock_ignoring_poison(&self.log);
        if log.source == Source::ThisProcess || blueprint.updated_at <= log.synced_at {
            return;
        }
        log.generation_start = log.frames.len();
        let status = blueprint.status;
        let failure = match status {
            BlueprintStatus::Approved
            | BlueprintStatus::Revised
            | BlueprintStatus::NeedsAttention => blueprint.error.clone(),
            BlueprintStatus::Generating => return log.source = Source::AnotherProcess,
            _ if log.source == Source::AnotherProcess => Some("the generation was stopped".into()),
            _ => return,
        };
        let artifacts = blueprint.list_file_names();
        if !artifacts.is_empty() {
            self.append_event(&mut log, &Event::ArtifactsReady { artifacts });
        }
        let failed = |message| Event::WorkflowFailed { status, message };
        self.append_event(&mut log, &failure.map_or(Event::WorkflowCompleted { status }, failed));
        self.append_done(&mut log, blueprint.updated_at);
    }

    /// Returns the index of the next frame to send, or `None` if `last_event_id` identifies `done`.
    pub fn find_resume_index(&self, last_event_id: Option<&str>) -> Option<usize> {
        let log = lock_ignoring_poison(&self.log);
        let last_index =
            last_event_id.and_then(|id| id.strip_prefix(&self.id_prefix)?.parse().ok());
        match last_index.filter(|index| (log.generation_start..log.frames.len()).contains(index)) {
            Some(index) => (!log.frames[index].is_last).then_some(index + 1),
            None => Some(log.generation_start),
        }
    }

    /// Sends frames from `next_index` through `done`, waiting for a generation to start if
    /// necessary.
    pub fn send_frames(
        &self,
        mut next_index: usize,
        peer: &Peer,
        service: &BlueprintService,
    ) -> io::Result<()> {
        let mut heartbeat_due = Instant::now();
        loop {
            let (text, is_last) = self.wait_for_frames(&mut next_index);
            if !text.is_empty() || Instant::now() >= heartbeat_due {
                peer.send_text(if text.is_empty() { HEARTBEAT } else { &text })?;
                heartbeat_due = Instant::now() + HEARTBEAT_INTERVAL;
            }
            if is_last || text.is_empty() && peer.is_disconnected() {
                return Ok(());
            }
            if text.is_empty() {
                self.poll_store(service);
            }
        }
    }

    fn poll_store(&self, service: &BlueprintService) {
        let is_local = lock_ignoring_poison(&self.log).source == Source::ThisProcess;
        if !is_local && let Ok(blueprint) = service.load_blueprint(&self.project_id) {
            self.sync_with_blueprint(&blueprint);
        }
    }

    /// Returns the new frames (empty after `POLL_INTERVAL`) and whether they end with `done`.
    fn wait_for_frames(&self, next_index: &mut usize) -> (String, bool) {
        let is_idle = |log: &mut Log| log.frames.len() == *next_index;
        let waited = self.frame_appended.wait_timeout_while(
            lock_ignoring_poison(&self.log),
            POLL_INTERVAL,
            is_idle,
        );
        let (log, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let mut text = String::new();
        for frame in &log.frames[*next_index..] {
            text += &frame.text;
            *next_index += 1;
            if frame.is_last {
                return (text, true);
            }
        }
        (text, false)
    }

    fn append_event(&self, log: &mut Log, event: &Event) {
        let timestamp = Timestamp::now().to_string();
        let data = json!(AgentEvent { event, project_id: &self.project_id, timestamp });
        self.append_frame(log, &data);
    }

    fn append_done(&self, log: &mut Log, synced_at: Timestamp) {
        (log.source, log.synced_at) = (Source::None, synced_at);
        self.append_frame(log, &json!({"type": DONE, "project_id": self.project_id}));
    }

    fn append_frame(&self, log: &mut Log, data: &serde_json::Value) {
        let (name, index) = (data["type"].as_str().unwrap_or_default(), log.frames.len());
        let text =
            format!("id: {}{index}\nevent: {name}\ndata: {}\n\n", self.id_prefix, to_json(data));
        log.frames.push(Frame { text, is_last: name == DONE });
        self.frame_appended.notify_all();
    }
}
