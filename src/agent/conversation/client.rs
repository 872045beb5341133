//! A backend, with the sessions on it that have ended and are not yet closed.

use anyhow::Result;

use super::cost::CostTracker;
use crate::agent::Backend;
use crate::process::DescendantTracker;

pub struct AgentClient {
    pub(super) backend: Box<dyn Backend>,
    /// Closed during the next turn: that adds no latency, and gives a delayed cost time to arrive.
    pub(super) ended_sessions: Vec<CostTracker>,
    pub(super) started_session_count: u32,
    /// Started before the first turn since `Conversation::terminate_remaining_processes`.
    pub(super) descendants: Option<DescendantTracker>,
}

impl AgentClient {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self { backend, ended_sessions: Vec::new(), started_session_count: 0, descendants: None }
    }

    pub fn backend_name(&self) -> &str {
        self.backend.name()
    }

    /// Processes that exist at this call, such as MCP servers, are attributed to the backend.
    pub(super) fn track_descendants(&mut self) {
        let pid = self.backend.get_supervisor_pid();
        if self.descendants.as_ref().map(|tracker| tracker.supervisor_pid) != pid {
            self.descendants = pid.map(DescendantTracker::new);
        }
    }

    /// Records the final costs that are available, before a new session can reuse an agent id.
    pub(super) fn poll_final_costs(&mut self) -> Result<()> {
        let backend = &mut *self.backend;
        if backend.is_cost_delayed() {
            return Ok(());
        }
        self.ended_sessions.iter_mut().try_for_each(|tracker| tracker.poll_cost(backend).map(drop))
    }

    /// Polls each cost first, because the backend discards it on closing.
    pub fn close_ended_sessions(&mut self) -> Result<()> {
        for mut tracker in std::mem::take(&mut self.ended_sessions) {
            tracker.poll_cost(&mut *self.backend)?;
            self.backend.close_agent(&tracker.agent);
        }
        Ok(())
    }
}
