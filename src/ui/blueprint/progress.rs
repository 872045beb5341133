//! Prints a line per workflow event and, on a terminal, a live row per active agent.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::blueprint::{Agent, Event};
use crate::text;
use crate::ui::format::{self, format_elapsed, format_seconds, truncate_redacted};
use crate::ui::{Line, Screen, TextStyle, Verbosity, print_stderr};

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const SPINNER: [char; 4] = ['◐', '◓', '◑', '◒'];

/// Displays the events that `operation` emits. The live rows are cleared before this returns.
pub fn with_progress<T>(
    verbosity: Verbosity,
    operation: impl FnOnce(&(dyn Fn(Event) + Sync)) -> T,
) -> T {
    if verbosity == Verbosity::Quiet {
        return operation(&|_| {});
    }
    thread::scope(|scope| {
        let (sender, events) = mpsc::channel();
        scope.spawn(move || display_events(&events));
        operation(&|event| _ = sender.send(event))
    })
}

struct ActiveAgent {
    started_at: Instant,
    received_bytes: usize,
}

fn display_events(events: &Receiver<Event>) {
    let screen = Screen::open();
    let mut agents = BTreeMap::new();
    let mut drawn_at = Instant::now();
    loop {
        match events.recv_timeout(REDRAW_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
            Ok(event) => {
                update_active_agents(&mut agents, &event);
                let is_initial_start = matches!(&event, Event::AgentStarted { reasons, .. } if reasons.is_empty())
                    || matches!(event, Event::ReviewStarted);
                if screen.is_none() || !is_initial_start {
                    format_event(&event).iter().for_each(print_stderr);
                }
                if matches!(event, Event::AgentProgress { .. })
                    && drawn_at.elapsed() < REDRAW_INTERVAL
                {
                    continue;
                }
            }
        }
        if let Some(screen) = &screen {
            screen.draw_rows(|_, _| agents.iter().map(format_active_agent).collect());
        }
        drawn_at = Instant::now();
    }
}

fn update_active_agents(agents: &mut BTreeMap<Agent, ActiveAgent>, event: &Event) {
    let started = ActiveAgent { started_at: Instant::now(), received_bytes: 0 };
    match event {
        Event::AgentStarted { agent, .. } => _ = agents.insert(*agent, started),
        Event::ReviewStarted => _ = agents.insert(Agent::Reviewer, started),
        Event::AgentProgress { agent, bytes } => {
            agents.entry(*agent).and_modify(|active| active.received_bytes += bytes);
        }
        Event::AgentCompleted { agent, .. } | Event::AgentFailed { agent, .. } => {
            agents.remove(agent);
        }
        Event::ReviewCompleted { .. } | Event::ReviewFailed { .. } => agents.clear(),
        _ => {}
    }
}

fn format_active_agent((agent, active): (&Agent, &ActiveAgent)) -> Line {
    let elapsed = active.started_at.elapsed();
    let spinner =
        SPINNER[(elapsed.as_millis() / REDRAW_INTERVAL.as_millis()) as usize % SPINNER.len()];
    let received = match active.received_bytes {
        0 => "waiting for the reply".into(),
        bytes => format!("{} characters so far", format::format_compact_number(bytes as u64)),
    };
    format_step(TextStyle::Accent, spinner, *agent).with_styled(
        TextStyle::Dim,
        format::join_fields([Some(format_elapsed(elapsed)), Some(received)]),
    )
}

fn format_event(event: &Event) -> Vec<Line> {
    let line = match event {
        Event::WorkflowStarted { reused_stages } => {
            let line = |stage| {
                format_step(TextStyle::Dim, '✓', stage).with_styled(TextStyle::Dim, "reused")
            };
            return reused_stages.iter().copied().map(Agent::from).map(line).collect();
        }
        Event::AgentStarted { agent, reasons, .. } if !reasons.is_empty() => {
            let line = |reason: &String| {
                format_step(TextStyle::Warning, '↻', *agent).with_text(truncate_redacted(reason))
            };
            return reasons.iter().map(line).collect();
        }
        Event::AgentStarted { agent, .. } => {
            format_step(TextStyle::Dim, '→', *agent).with_text("started")
        }
        Event::ReviewStarted => {
            format_step(TextStyle::Dim, '→', Agent::Reviewer).with_text("started")
        }
        Event::AgentRetrying { agent, message } => {
            format_step(TextStyle::Warning, '↻', *agent).with_text(message)
        }
        Event::AgentCompleted { agent, duration_ms, .. } => {
            format_step(TextStyle::Success, '✓', *agent)
                .with_text(format_seconds(*duration_ms as f64 / 1000.0))
        }
        Event::ReviewCompleted { issues, blocking, .. } => {
            format_step(TextStyle::Success, '✓', Agent::Reviewer)
                .with_text(format!("{}, {blocking} blocking", text::format_count(*issues, "issue")))
        }
        // The error message is printed once, when the command exits.
        Event::AgentFailed { agent, .. } => {
            format_step(TextStyle::Error, '✗', *agent).with_text("stopped")
        }
        Event::ReviewFailed { .. } => {
            format_step(TextStyle::Error, '✗', Agent::Reviewer).with_text("stopped")
        }
        _ => return Vec::new(),
    };
    vec![line]
}

fn format_step(style: TextStyle, symbol: char, agent: Agent) -> Line {
    Line::from_styled(style, symbol).with_text(format!(" {:<14}", agent.to_string()))
}
