//! The live view. Events update its state and a timer redraws it, so the rendering cost does not
//! depend on the agent's output rate.

mod jobs;
mod render;
mod state;

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use self::jobs::JobsState;
use self::render::REDRAW_INTERVAL;
use self::state::LiveState;
use super::format::{self, format_seconds, truncate_redacted};
use super::{Screen, summary};
use crate::events::CycleReport;
use crate::journal::{Record, RunState};
use crate::text;

pub(super) use self::render::get_todo_marker;

pub struct LiveView {
    view: Arc<Mutex<View>>,
    /// Dropping the sender stops the thread.
    redraw_thread: Option<(Sender<()>, JoinHandle<()>)>,
}

struct View {
    state: LiveState,
    /// Replaces the rows of one cycle while cycles run in worktrees.
    jobs: JobsState,
    screen: Screen,
}

impl View {
    fn draw(&self) {
        self.screen.draw_rows(|width, height| {
            let now = Instant::now();
            let rows = self.jobs.render_rows(&self.state, now, width, height);
            rows.unwrap_or_else(|| render::render_rows(&self.state, now, width, height))
        });
    }
}

impl LiveView {
    pub fn start(screen: Screen) -> Self {
        let view = Arc::new(Mutex::new(View {
            state: LiveState::default(),
            jobs: JobsState::default(),
            screen,
        }));
        let (stop, stopped) = mpsc::channel();
        let shared = Arc::clone(&view);
        let redraw_thread = thread::spawn(move || {
            while stopped.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                shared.lock().unwrap_or_else(PoisonError::into_inner).draw();
            }
        });
        Self { view, redraw_thread: Some((stop, redraw_thread)) }
    }

    pub fn apply_record(&self, record: &Record, run_state: &RunState) {
        let mut view = self.view.lock().unwrap_or_else(PoisonError::into_inner);
        let was_visible = view.state.is_visible();
        view.state.apply_event(&record.event, run_state, Instant::now());
        view.jobs.apply_record(record, run_state, Instant::now());
        // Redraws immediately, since the caller may print or prompt before the next timer tick.
        if view.state.is_visible() != was_visible {
            view.draw();
        }
    }
}

impl Drop for LiveView {
    fn drop(&mut self) {
        if let Some((stop, redraw_thread)) = self.redraw_thread.take() {
            drop(stop);
            let _ = redraw_thread.join();
        }
    }
}

/// Formats the persistent line of a finished cycle. The title is last, since it may be truncated.
pub fn format_finished_cycle(report: &CycleReport) -> String {
    format::join_fields([
        Some(format!("task {}: {}", report.task, summary::format_result(report))),
        Some(format_seconds(report.seconds)),
        format::format_token_count(report.usage.total),
        (report.corrections > 0)
            .then(|| text::format_count(report.corrections as usize, "correction")),
        Some(truncate_redacted(&report.title)),
    ])
}
