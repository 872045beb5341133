//! The output of `logs`. External text is prefixed with `│`, so that it cannot imitate an event.

use std::collections::HashMap;
use std::io;

use jiff::Timestamp;

use super::plain_reporter::EventFormatter;
use super::{Line, TextStyle, live, print_stdout};
use crate::events::{Activity, Event, Permission, QueueCall, Todo};
use crate::journal::history::{EntryKind, TimelineEntry, TranscriptEntry};
use crate::text;

pub struct TimelinePrinter {
    formatter: EventFormatter,
    /// Labels, keyed by tool call id.
    running_tools: HashMap<String, String>,
}

impl TimelinePrinter {
    pub fn with_cycle_count(cycle_count: u32) -> Self {
        Self {
            formatter: EventFormatter::with_cycle_count(cycle_count),
            running_tools: HashMap::new(),
        }
    }

    pub fn print_entry(
        &mut self,
        TimelineEntry { time, entry, cycle }: TimelineEntry,
    ) -> io::Result<()> {
        self.formatter.select_cycle(cycle);
        match entry {
            EntryKind::Event(event) => match self.format_event(&event) {
                Some((style, text)) => self.print_step(time, style, &text),
                None => Ok(()),
            },
            EntryKind::Turn(TranscriptEntry::Prompt { purpose, text }) => {
                self.print_step(time, TextStyle::Accent, &format!("prompt: {purpose}"))?;
                print_quoted(TextStyle::Dim, &text)
            }
            EntryKind::Turn(TranscriptEntry::Activity(activity)) => {
                self.print_activity(time, activity)
            }
            EntryKind::Check { check_output, omitted_bytes, log } => {
                if omitted_bytes > 0 {
                    self.print_step(
                        time,
                        TextStyle::Dim,
                        &format!("output is truncated; the complete log is {log}"),
                    )?;
                }
                print_quoted(
                    TextStyle::Plain,
                    &anstream::adapter::strip_str(&check_output).to_string(),
                )
            }
        }
    }

    fn format_event(&mut self, event: &Event) -> Option<(TextStyle, String)> {
        match event {
            Event::Warning { message } => Some((TextStyle::Warning, format!("warning: {message}"))),
            Event::PermissionAnswered(Permission { kind, subject, granted }) => {
                Some(match granted {
                    true => (TextStyle::Dim, format!("allowed: {kind} {subject}")),
                    false => (TextStyle::Warning, format!("denied: {kind} {subject}")),
                })
            }
            Event::QueueCalled(QueueCall::Edit { by, what }) => {
                Some((TextStyle::Plain, format!("{by} {what}")))
            }
            Event::RunStopped(stop) => {
                Some((TextStyle::Bold, format!("the run ended: {}", stop.message)))
            }
            _ => self.formatter.format_event(event),
        }
    }

    fn print_activity(&mut self, time: Timestamp, activity: Activity) -> io::Result<()> {
        match activity {
            Activity::Text { text } if !text.trim().is_empty() => {
                self.print_step(time, TextStyle::Accent, "agent:")?;
                print_quoted(TextStyle::Plain, &text)
            }
            Activity::ToolStarted { call, name, subject } => {
                let label = format!("{name} {subject}");
                self.print_step(time, TextStyle::Plain, &format!("tool: {label}"))?;
                self.running_tools.insert(call, label);
                Ok(())
            }
            Activity::ToolEnded { call, failed } => match self.running_tools.remove(&call) {
                Some(label) if failed => {
                    self.print_step(time, TextStyle::Warning, &format!("tool failed: {label}"))
                }
                _ => Ok(()),
            },
            Activity::Todos { items } => {
                self.print_step(time, TextStyle::Accent, "to do:")?;
                let item = |todo: &Todo| {
                    format!(
                        "{} {}",
                        live::get_todo_marker(todo).1,
                        text::collapse_whitespace(&todo.content)
                    )
                };
                items.iter().try_for_each(|todo| print_quoted(TextStyle::Plain, &item(todo)))
            }
            _ => Ok(()),
        }
    }

    fn print_step(&self, time: Timestamp, style: TextStyle, text: &str) -> io::Result<()> {
        print_stdout(&self.formatter.format_line(time, style, text))
    }
}

fn print_quoted(style: TextStyle, text: &str) -> io::Result<()> {
    let mut lines = text.trim_start_matches(['\n', '\r']).trim_end().lines();
    lines.try_for_each(|line| {
        print_stdout(&Line::from_styled(TextStyle::Dim, "  │ ").with_styled(style, line))
    })
}
