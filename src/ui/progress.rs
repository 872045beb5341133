//! Reports a run's progress: as the live view on a terminal, and otherwise as plain lines.

use anyhow::Result;

use super::live::{self, LiveView};
use super::plain_reporter::EventFormatter;
use super::{Screen, TextStyle, Verbosity, print_stderr, print_warning};
use crate::config::Settings;
use crate::events::Event;
use crate::journal::{Record, Reporter, RunState};

pub struct ProgressReporter {
    verbosity: Verbosity,
    plain: EventFormatter,
    live: Option<LiveView>,
}

impl ProgressReporter {
    pub fn new(verbosity: Verbosity, settings: &Settings) -> Self {
        let is_live_enabled = verbosity > Verbosity::Quiet && !settings.plain;
        let live = is_live_enabled.then(Screen::open).flatten().map(LiveView::start);
        Self { verbosity, plain: EventFormatter::default(), live }
    }

    /// With a live view, only finished cycles, notes, warnings and errors get a persistent line.
    fn format_persistent_line(&mut self, event: &Event) -> Option<(TextStyle, String)> {
        let (style, text) = self.plain.format_event(event)?;
        match event {
            _ if self.live.is_none() => Some((style, text)),
            Event::CycleEnded(report) => Some((style, live::format_finished_cycle(report))),
            Event::RunStarted(_) | Event::Note { .. } => Some((style, text)),
            _ => matches!(style, TextStyle::Warning | TextStyle::Error).then_some((style, text)),
        }
    }
}

impl Reporter for ProgressReporter {
    fn report(&mut self, record: &Record, state: &RunState) -> Result<()> {
        let Record { event, metadata } = record;
        if let Some(cycle) = state.get_cycle(metadata.cycle_id.as_ref()) {
            self.plain.select_cycle(cycle.info.number);
        }
        if let Some(live) = &self.live {
            live.apply_record(record, state);
        }
        if let Event::Warning { message } = event {
            print_warning(message);
        } else if self.verbosity > Verbosity::Quiet
            && let Some((style, text)) = self.format_persistent_line(event)
        {
            let line = self.plain.format_line(metadata.time, style, &text);
            match (&self.live, event) {
                (Some(_), Event::CycleEnded(_)) => {
                    print_stderr(&line.truncate_to_width(Screen::get_size().0))
                }
                _ => print_stderr(&line),
            }
        }
        Ok(())
    }
}
