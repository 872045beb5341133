//! The text of a turn, which depends on what the agent has already received.

use anyhow::Result;
use minijinja::{context, value::Serde};
use serde::Serialize;

use crate::events::{Purpose, Todo};
use crate::{prompts, text};

/// The start of the first message to every new agent of a conversation.
#[derive(Default)]
pub struct InitialPrompt {
    pub context: Option<String>,
    pub prompt: String,
    pub failed_check_output: Option<String>,
}

/// What a session had done when its context window became full.
#[derive(Serialize)]
pub(super) struct CompletedWork {
    pub changed_files: Vec<String>,
    pub plan: Vec<Todo>,
}

pub struct Message {
    pub purpose: Purpose,
    /// `None` if the initial prompt is the whole message.
    text: Option<String>,
    /// Replaces `text` once the agent has received the message.
    continuation: String,
    is_delivered: bool,
    completed_work: Option<CompletedWork>,
}

impl Message {
    /// `source` names the file in which the agent can read the message again.
    pub fn from_source(purpose: Purpose, text: Option<String>, source: &str) -> Result<Self> {
        let continuation = prompts::CONTINUE.render(context! { source })?;
        Ok(Self { purpose, text, continuation, is_delivered: false, completed_work: None })
    }

    /// Creates a message that a retry sends again in full.
    pub fn from_text(purpose: Purpose, continuation: String) -> Self {
        let text = Some(continuation.clone());
        Self { purpose, text, continuation, is_delivered: false, completed_work: None }
    }

    pub fn mark_delivered(&mut self) {
        self.is_delivered = true;
    }

    /// The next session receives the message in full, with `work`.
    pub(super) fn prepare_for_new_session(&mut self, work: CompletedWork) {
        (self.is_delivered, self.completed_work) = (false, Some(work));
    }

    pub(super) fn get_text(&self) -> Option<&String> {
        if self.is_delivered { Some(&self.continuation) } else { self.text.as_ref() }
    }

    pub(super) fn render_with_initial_prompt(
        &self,
        initial: &InitialPrompt,
        max_context_chars: usize,
    ) -> Result<String> {
        let truncate =
            |text: &str| text::truncate_middle(text.trim(), max_context_chars).into_owned();
        prompts::INITIAL_MESSAGE.render(context! {
            context => initial.context.as_deref().map(truncate),
            prompt => initial.prompt.trim_end(),
            failed_check_output => initial.failed_check_output.clone(),
            completed_work => Serde(&self.completed_work),
            follow_up => self.get_text().cloned(),
        })
    }
}
