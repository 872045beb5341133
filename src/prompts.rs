//! The prompts and templates in `prompts/`, embedded at build time.

use anyhow::{Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value};

use crate::limits;

pub const AI_CONTEXT: &str = include_str!("../prompts/ai-context.md");
pub const UPDATE: &str = include_str!("../prompts/update.md");

pub const FIRST_RUN: &str = include_str!("../prompts/first-run.md");
pub const CURSOR_RULE: &str = include_str!("../prompts/cursor-rule.mdc");
pub const CURSOR_SKILL: &str = include_str!("../prompts/cursor-skill.md");
pub const COMPLEXITY_SCALE: &str = include_str!("../prompts/complexity-scale.md");

/// The command that current update prompts tell the agent to call. Legacy prompts omit it.
pub const ADVANCE_COMMAND: &str = "handover advance";

pub const CONFIG: Template = Template::from_embedded(include_str!("../prompts/config.toml"));
pub const PARSE: Template = Template::from_embedded(include_str!("../prompts/parse.md"));
pub const ANALYZE: Template = Template::from_embedded(include_str!("../prompts/analyze.md"));
pub const REPAIR: Template = Template::from_embedded(include_str!("../prompts/repair.md"));
pub const HANDOVER: Template = Template::from_embedded(include_str!("../prompts/handover.md"));
pub const INITIAL_MESSAGE: Template =
    Template::from_embedded(include_str!("../prompts/initial-message.md"));
pub const CONTINUE: Template = Template::from_embedded(include_str!("../prompts/continue.md"));
pub const CORRECTION: Template = Template::from_embedded(include_str!("../prompts/correction.md"));
pub const REVIEW: Template = Template::from_embedded(include_str!("../prompts/review.md"));
pub const REVIEW_REPAIR: Template =
    Template::from_embedded(include_str!("../prompts/review-repair.md"));
pub const CURRENT_TASK: Template =
    Template::from_embedded(include_str!("../prompts/current-task.md"));
pub const RETRY: Template = Template::from_embedded(include_str!("../prompts/retry.md"));
pub const WORKTREE: Template = Template::from_embedded(include_str!("../prompts/worktree.md"));
pub const NOTE: Template = Template::from_embedded(include_str!("../prompts/note.md"));

/// The files in `prompts/blueprint/`. System prompts are plain text, not templates.
pub mod blueprint {
    use super::Template;

    pub const DISCOVERY: &str = include_str!("../prompts/blueprint/discovery.md");
    pub const CHANGE: &str = include_str!("../prompts/blueprint/change.md");
    pub const REQUIREMENTS: &str = include_str!("../prompts/blueprint/requirements.md");
    pub const ARCHITECTURE: &str = include_str!("../prompts/blueprint/architecture.md");
    pub const DATABASE: &str = include_str!("../prompts/blueprint/database.md");
    pub const API: &str = include_str!("../prompts/blueprint/api.md");
    pub const DEVOPS: &str = include_str!("../prompts/blueprint/devops.md");
    pub const REVIEWER: &str = include_str!("../prompts/blueprint/reviewer.md");
    pub const SUMMARIZER: &str = include_str!("../prompts/blueprint/summarizer.md");

    pub const OUTPUT_FORMAT: Template =
        Template::from_embedded(include_str!("../prompts/blueprint/output-format.md"));
    pub const INTERVIEW: Template =
        Template::from_embedded(include_str!("../prompts/blueprint/interview.md"));
    pub const TASK: Template =
        Template::from_embedded(include_str!("../prompts/blueprint/task.md"));
    pub const REPAIR: Template =
        Template::from_embedded(include_str!("../prompts/blueprint/repair.md"));
    pub const CHUNK: Template =
        Template::from_embedded(include_str!("../prompts/blueprint/chunk.md"));
}

pub struct Template<'a> {
    pub name: &'a str,
    pub source: &'a str,
}

impl<'a> Template<'a> {
    const fn from_embedded(source: &'a str) -> Self {
        Self { name: "the built-in template", source }
    }

    /// Inserts `values` verbatim, without evaluating them as template code.
    pub fn render(&self, values: Value) -> Result<String> {
        let mut syntax = SyntaxConfig::builder();
        syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true);
        let mut engine = Environment::new();
        engine.set_syntax(syntax.build()?);
        engine.set_fuel(Some(limits::MAX_TEMPLATE_STEPS));
        engine.set_undefined_behavior(UndefinedBehavior::Strict);
        engine.set_auto_escape_callback(|_| AutoEscape::None);
        engine.render_named_str(self.name, self.source, values).map_err(|error| {
            match error.kind() {
                ErrorKind::OutOfFuel => {
                    anyhow!(
                        "{} exceeds the limit of {} steps",
                        self.name,
                        limits::MAX_TEMPLATE_STEPS
                    )
                }
                _ => anyhow!("{error}"),
            }
        })
    }
}

/// Detects the Python tool's update prompt, which selects the lowest open id even if it is blocked.
pub fn selects_lowest_id(update_prompt: &str) -> bool {
    let prompt = update_prompt.to_lowercase();
    !prompt.contains(ADVANCE_COMMAND)
        && (prompt.contains("tasks list pending") || prompt.contains("lowest"))
}

/// Wraps `text` in a Markdown code fence longer than any backtick run in `text`.
pub fn wrap_in_code_fence(text: &str) -> String {
    let max_backticks = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(max_backticks.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
