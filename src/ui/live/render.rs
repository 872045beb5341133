//! Renders the live view. `Screen` truncates wide rows, so each starts with its most important
//! field.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::state::{Action, LiveState, ToolState};
use crate::config::CycleLimit;
use crate::events::{CycleInfo, Outcome, Phase, Purpose, Todo};
use crate::secrets::StreamRedactor;
use crate::ui::format::{
    self, FIELD_SEPARATOR, format_elapsed, format_interval, truncate_redacted,
};
use crate::ui::{Line, TextStyle};

pub const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const SPINNER: [char; 4] = ['◐', '◓', '◑', '◒'];
const DISPLAYED_PHASES: [Phase; 4] = [Phase::Implement, Phase::Check, Phase::Update, Phase::Verify];
const MAX_TODO_ROWS: usize = 12;
const MIN_DISPLAYED_IDLE_TIME: Duration = Duration::from_secs(3);
const IDLE_WARNING_THRESHOLD: Duration = Duration::from_secs(60);

pub fn render_rows(state: &LiveState, now: Instant, width: usize, height: usize) -> Vec<Line> {
    if !state.is_visible() {
        return Vec::new();
    }
    let mut rows = vec![render_heading(state, now, width)];
    if let Some((cycle, _)) = &state.cycle {
        rows.extend([
            render_label("Task").with_styled(
                TextStyle::Bold,
                format!("{}: {}", cycle.task, truncate_redacted(&cycle.title)),
            ),
            render_label("Phase").with_line(render_phases(state, now)),
        ]);
    }
    if let Some(model) = &state.model {
        let score = state.cycle.as_ref().and_then(|(cycle, _)| cycle.score);
        let more = [score.map(|score| format!("score {score}")), state.ids.clone()];
        let more: String =
            more.iter().flatten().map(|field| format!("{FIELD_SEPARATOR}{field}")).collect();
        rows.push(
            render_label("Model").with_text(model.format_name()).with_styled(TextStyle::Dim, more),
        );
    }
    rows.extend(
        state
            .cycle
            .as_ref()
            .map(|(cycle, _)| render_label("Queue").with_line(render_queue(state, cycle))),
    );
    rows.push(render_totals(state, now));
    // The two lists share the remaining rows.
    let available_rows = height.saturating_sub(rows.len());
    let todo_rows = available_rows - state.actions.len().min(available_rows.div_ceil(2));
    rows.extend(render_list("To do", render_todos(&state.todos, todo_rows.min(MAX_TODO_ROWS))));
    let skipped = state.actions.len().saturating_sub(height.saturating_sub(rows.len()));
    rows.extend(render_list("Agent", state.actions.iter().skip(skipped).map(render_action)));
    rows
}

pub fn render_label(label: &str) -> Line {
    Line::from_styled(TextStyle::Dim, format!("  {label:<7}"))
}

fn render_list(label: &str, items: impl IntoIterator<Item = Line>) -> impl Iterator<Item = Line> {
    items
        .into_iter()
        .enumerate()
        .map(move |(row, item)| render_label(if row == 0 { label } else { "" }).with_line(item))
}

fn get_elapsed_time(state: &LiveState, now: Instant) -> Duration {
    let started =
        state.run.as_ref().map(|run| run.started).or(state.turn.as_ref().map(|turn| turn.started));
    started.map(|started| now - started).unwrap_or_default()
}

pub fn render_spinner(state: &LiveState, now: Instant) -> Line {
    let frame =
        get_elapsed_time(state, now).div_duration_f64(REDRAW_INTERVAL) as usize % SPINNER.len();
    Line::from_styled(TextStyle::Accent, format!("{} ", SPINNER[frame]))
}

pub fn format_estimate(remaining: Duration) -> String {
    match remaining.as_secs() {
        0..60 => "  under a minute left".into(),
        seconds => format!(
            "  about {} left",
            format_elapsed(Duration::from_secs((seconds + 30) / 60 * 60))
        ),
    }
}

fn render_heading(state: &LiveState, now: Instant, width: usize) -> Line {
    let spinner = render_spinner(state, now);
    let (Some(run), Some((cycle, _)), Some(expected)) =
        (&state.run, &state.cycle, state.estimate_cycle_count())
    else {
        let activity = match state.phase {
            _ if state.run.is_none() => "The agent is working",
            Some((Phase::Preflight, _)) => "Running the check before the first cycle",
            Some((Phase::FirstPrompt, _)) => "The agent is working on the first prompt",
            _ => "Starting",
        };
        return spinner.with_styled(TextStyle::Bold, activity);
    };
    let estimate = state.estimate_remaining_time(now).map(format_estimate);
    spinner
        .with_styled(
            TextStyle::Bold,
            format!("Cycle {} of {}  ", cycle.number, CycleLimit(run.cycle_count)),
        )
        .with_line(format::render_progress_bar(
            cycle.number as usize - 1,
            expected as usize,
            (width / 4).clamp(4, 30),
        ))
        .with_text(estimate.unwrap_or_default())
}

/// Renders the elapsed time, tokens and cost, and any idle time or retry delay.
pub fn render_totals(state: &LiveState, now: Instant) -> Line {
    let idle_time = state
        .turn
        .as_ref()
        .map(|turn| now - turn.last_activity_at)
        .filter(|idle_time| *idle_time >= MIN_DISPLAYED_IDLE_TIME);
    let pause = match (state.retry_at, idle_time) {
        (Some(until), _) => Some((
            TextStyle::Warning,
            format!("retry in {}", format_interval(Timestamp::now(), until)),
        )),
        (_, Some(idle_time)) if state.actions.iter().any(Action::is_running) => {
            Some((TextStyle::Plain, format!("in a tool for {}", format_elapsed(idle_time))))
        }
        (_, Some(idle_time)) => {
            let style = if idle_time < IDLE_WARNING_THRESHOLD {
                TextStyle::Plain
            } else {
                TextStyle::Warning
            };
            Some((style, format!("idle for {}", format_elapsed(idle_time))))
        }
        (None, None) => None,
    };
    let tokens =
        state.usage.total.saturating_add(state.turn.as_ref().map_or(0, |turn| turn.tokens));
    let elapsed_seconds = match get_elapsed_time(state, now).as_secs() {
        seconds @ 0..600 => seconds,
        seconds => seconds / 60 * 60,
    };
    let used = format::join_fields([
        Some(format_elapsed(Duration::from_secs(elapsed_seconds))),
        format::format_token_count(tokens),
        state.cost.map(|cost| cost.to_string()),
    ]);
    let line = render_label("Used").with_text(used);
    pause.into_iter().fold(line, |line, (style, pause)| {
        line.with_text(FIELD_SEPARATOR).with_styled(style, pause)
    })
}

fn render_phases(state: &LiveState, now: Instant) -> Line {
    let Some((phase, started)) = state.phase else { return Line::new("starting") };
    let displayed = if phase == Phase::Review { Phase::Check } else { phase };
    let current = DISPLAYED_PHASES
        .iter()
        .position(|step| *step == displayed)
        .unwrap_or(DISPLAYED_PHASES.len() - 1);
    let name = match state.turn.as_ref().map(|turn| turn.purpose) {
        Some(purpose @ (Purpose::Correction | Purpose::Escalation)) => purpose.to_string(),
        _ => phase.to_string(),
    };
    let has_check = state.cycle.as_ref().is_some_and(|(cycle, _)| cycle.check.is_some());
    DISPLAYED_PHASES.iter().enumerate().fold(Line::default(), |line, (index, step)| {
        let line = line.with_text(if index == 0 { "" } else { "  " });
        match index {
            _ if index == current => line.with_styled(
                TextStyle::Accent,
                format!("▸ {name} {}", format_elapsed(now - started)),
            ),
            _ if *step == Phase::Check && !has_check => {
                line.with_styled(TextStyle::Dim, "no check")
            }
            _ if index < current => line.with_styled(TextStyle::Success, "✓ ").with_text(step),
            _ => line.with_styled(TextStyle::Dim, format!("○ {step}")),
        }
    })
}

fn render_queue(state: &LiveState, cycle: &CycleInfo) -> Line {
    let counts = Line::new(format!(
        "{} done, {} to do{FIELD_SEPARATOR}",
        cycle.done_count, cycle.remaining_count
    ));
    let finished = state.finished.iter().fold(counts, |line, (task, outcome)| match outcome {
        Outcome::Done | Outcome::NoChange => {
            line.with_styled(TextStyle::Success, format!("✓{task} "))
        }
        Outcome::Accepted => line.with_styled(TextStyle::Warning, format!("?{task} ")),
        _ => line.with_styled(TextStyle::Error, format!("✗{task} ")),
    });
    let upcoming: String = cycle.upcoming.iter().map(|task| format!(" {task}")).collect();
    finished
        .with_styled(TextStyle::Accent, format!("▸{}", cycle.task))
        .with_styled(TextStyle::Dim, upcoming)
}

/// If `todos` exceeds `available_rows`, finished items are omitted first.
fn render_todos(todos: &[Todo], available_rows: usize) -> Vec<Line> {
    let visible_count = if todos.len() > available_rows && available_rows > 1 {
        available_rows - 1
    } else {
        available_rows
    };
    let finished =
        todos.iter().take_while(|todo| matches!(get_todo_marker(todo).1, '✓' | '✗')).count();
    let rest = todos.iter().skip(finished.min(todos.len().saturating_sub(visible_count)));
    let row = |todo: &Todo| {
        let (style, marker) = get_todo_marker(todo);
        Line::from_styled(style, marker).with_text(format!(" {}", truncate_redacted(&todo.content)))
    };
    let more = (visible_count < available_rows).then(|| {
        Line::from_styled(TextStyle::Dim, format!("and {} more", todos.len() - visible_count))
    });
    rest.take(visible_count).map(row).chain(more).collect()
}

/// The status format varies by backend: `in_progress`, `inProgress`, `TODO_STATUS_IN_PROGRESS`.
pub fn get_todo_marker(todo: &Todo) -> (TextStyle, char) {
    match todo.status.to_lowercase() {
        status if status.ends_with("completed") || status == "done" => (TextStyle::Success, '✓'),
        status if status.ends_with("progress") => (TextStyle::Accent, '▸'),
        status if status.contains("cancel") => (TextStyle::Dim, '✗'),
        _ => (TextStyle::Dim, '○'),
    }
}

fn render_action(action: &Action) -> Line {
    match action {
        Action::Text { line, is_complete: is_whole } => {
            // An incomplete line may end with the prefix of a secret.
            let safe = if *is_whole { line } else { &StreamRedactor::default().push(line) };
            Line::from_styled(TextStyle::Dim, format!("» {}", truncate_redacted(safe)))
        }
        Action::Tool { label: what, state, .. } => match state {
            ToolState::Running => Line::from_styled(TextStyle::Accent, "▸ "),
            ToolState::Succeeded => Line::from_styled(TextStyle::Success, "✓ "),
            ToolState::Failed => Line::from_styled(TextStyle::Error, "✗ "),
        }
        .with_text(what),
    }
}
