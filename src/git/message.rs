//! Renders the `commit_message` template.

use anyhow::Result;
use minijinja::context;

use crate::error::{HintExt, make_user_error};
use crate::prompts::Template;
use crate::{secrets, text};

pub const DEFAULT_COMMIT_MESSAGE: &str = "Task {{ id }}: {{ title }}";
/// Satisfies commitlint's conventional rules: a lowercase subject of at most 100 characters.
pub const CONVENTIONAL_COMMIT_MESSAGE: &str = "feat: {{ title[:72] | lower }} (task {{ id }})";
const MAX_TITLE_CHARS: usize = 100;
const MAX_CHECK_CHARS: usize = 80;
const MAX_BODY_LINE_CHARS: usize = 72;

/// Adds the agent's `summary` as a paragraph with lines of at most `MAX_BODY_LINE_CHARS`.
pub fn append_agent_summary(subject: &str, summary: Option<&str>) -> String {
    let Some(summary) = summary else { return subject.into() };
    let mut lines = vec![String::from("Summary:")];
    for word in summary.split_whitespace() {
        let word = text::truncate_line(word, MAX_BODY_LINE_CHARS - 1);
        let width = word.chars().count();
        match lines.last_mut().filter(|line| line.chars().count() + width < MAX_BODY_LINE_CHARS) {
            Some(line) => line.extend([" ", &word]),
            // The indent prevents git from parsing the line as a comment or a trailer.
            None => lines.push(format!(" {word}")),
        }
    }
    format!("{subject}\n\n{}", lines.join("\n"))
}

/// Adds a paragraph of one line, which `commit-msg` hooks commonly limit to 100 characters.
pub fn append_check_summary(subject: &str, check_command: Option<&str>) -> String {
    let Some(command) = check_command else { return format!("{subject}\n\nNo check was set.") };
    let command = text::truncate_line(&secrets::redact(command), MAX_CHECK_CHARS);
    format!("{subject}\n\nChecked with: {command}")
}

pub fn render_commit_message(template: &str, task_id: &str, title: &str) -> Result<String> {
    const HINT: &str = "fix commit_message, which may use {{ id }} and {{ title }}";
    let title = text::truncate_line(&secrets::redact(title), MAX_TITLE_CHARS);
    let template = Template { name: "commit_message", source: template };
    let message = template.render(context! { id => task_id, title }).with_hint(HINT)?;
    match message.trim() {
        "" => Err(make_user_error("commit_message renders an empty message", HINT)),
        message => Ok(message.into()),
    }
}
