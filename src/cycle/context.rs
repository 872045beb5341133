//! The resources of a cycle: those shared by the whole run, and those of one worker.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::error::CycleError;
use super::merge_protocol::MergeClient;
use super::reviewer::Reviewer;
use crate::agent::Connector;
use crate::agent::conversation::{AgentClient, AgentPolicy, Conversation};
use crate::budget::BudgetError;
use crate::checks::CheckExecutor;
use crate::events::RunId;
use crate::journal::Journal;
use crate::workspace::Workspace;

pub struct RunContext {
    pub run_id: RunId,
    pub journal: Arc<Journal>,
    pub agents: Arc<AgentPolicy>,
    pub checks: CheckExecutor,
    pub connect: Connector,
}

impl RunContext {
    /// Returns the directory of the shared records, which is not in a worker's own worktree.
    pub fn get_runs_directory(&self) -> Result<&Path> {
        self.journal.directory().parent().context("the journal has no parent")
    }

    pub fn ensure_budget_available(&self) -> Result<(), BudgetError> {
        let state = self.journal.state();
        self.agents.budget.ensure_available(state.usage().total, state.cost().unwrap_or_default())
    }

    /// Fails if a budget is exhausted, including the cost of `conversation`, or cannot be enforced.
    pub fn ensure_budget(
        &self,
        client: &mut AgentClient,
        conversation: Option<&mut Conversation>,
    ) -> Result<(), CycleError> {
        let ensure_available = || self.ensure_budget_available();
        ensure_available()?;
        if let Some(conversation) = conversation {
            conversation.wait_for_cost(client, ensure_available)?;
        }
        Ok(ensure_available()?)
    }
}

pub struct Worker<'a> {
    pub workspace: Workspace<'a>,
    pub client: AgentClient,
    /// The latest conversation, whose cost may still be pending.
    pub previous_conversation: Option<Conversation>,
    /// Started by the first review.
    pub reviewer: Option<Reviewer>,
    /// `None` in the user's checkout.
    pub merge_client: Option<MergeClient<'a>>,
}

impl<'a> Worker<'a> {
    pub fn new(workspace: Workspace<'a>, client: AgentClient) -> Self {
        Self { workspace, client, previous_conversation: None, reviewer: None, merge_client: None }
    }

    pub fn end_previous_conversation(&mut self) {
        if let Some(mut conversation) = self.previous_conversation.take() {
            conversation.end_session(&mut self.client);
        }
    }

    pub fn close_sessions(&mut self) -> Result<()> {
        self.end_previous_conversation();
        self.client.close_ended_sessions()
    }
}
