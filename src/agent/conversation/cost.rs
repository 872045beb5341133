//! Polls the cost of one agent session, and emits each change.

use std::sync::Arc;

use anyhow::Result;

use crate::agent::Backend;
use crate::config::Money;
use crate::events::{AgentId, CostReport, Event, EventSink};

pub struct CostTracker {
    pub agent: AgentId,
    /// Distinguishes sessions that have the same `agent`. It is 0 for an earlier run's session.
    pub session_number: u32,
    cycle_number: u32,
    events: Arc<dyn EventSink>,
    /// The part of `total` that earlier runs have counted.
    earlier: Money,
    total: Money,
    /// `total` at the start of the first turn whose cost is not final yet.
    pub pending_above: Option<Money>,
}

pub enum CostPollResult {
    Changed,
    Unchanged(Money),
    Unavailable,
}

impl CostTracker {
    pub fn new(
        agent: AgentId,
        cycle_number: u32,
        events: Arc<dyn EventSink>,
        earlier: Money,
    ) -> Self {
        Self {
            agent,
            session_number: 0,
            cycle_number,
            events,
            earlier,
            total: earlier,
            pending_above: None,
        }
    }

    pub fn mark_cost_pending(&mut self) {
        self.pending_above.get_or_insert(self.total);
    }

    pub fn poll_cost(&mut self, backend: &mut dyn Backend) -> Result<CostPollResult> {
        match backend.get_cost(&self.agent) {
            Ok(Some(total)) if total == self.total => Ok(CostPollResult::Unchanged(total)),
            Ok(Some(total)) => {
                self.total = total;
                let (cycle, agent, earlier) = (self.cycle_number, self.agent.clone(), self.earlier);
                let session = self.session_number;
                self.events.emit(Event::Cost(CostReport {
                    cycle,
                    agent,
                    session,
                    is_review: false,
                    total,
                    earlier,
                }))?;
                Ok(CostPollResult::Changed)
            }
            response => {
                tracing::debug!("no cost for {}: {response:?}", self.agent);
                Ok(CostPollResult::Unavailable)
            }
        }
    }
}
