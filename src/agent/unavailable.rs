//! The backend of a coordinator whose workers are all remote, and which needs no agent itself.

use std::sync::mpsc::Receiver;

use super::backend::{Backend, BackendError, BackendErrorKind, TurnEvent};
use crate::config::Money;
use crate::events::AgentId;
use crate::routing::{Catalog, Model};

pub struct UnavailableBackend {
    pub agent_name: String,
}

fn reject_call<T>() -> Result<T, BackendError> {
    Err(BackendErrorKind::Unauthorized.with_message("--workers does not name `local`"))
}

impl Backend for UnavailableBackend {
    fn name(&self) -> &str {
        &self.agent_name
    }

    fn list_models(&mut self) -> Result<Catalog, BackendError> {
        reject_call()
    }

    fn start_agent(&mut self, _: &Model) -> Result<AgentId, BackendError> {
        reject_call()
    }

    fn resume_agent(&mut self, _: &AgentId, _: &Model) -> Result<(), BackendError> {
        reject_call()
    }

    fn send_message(&mut self, _: &AgentId, _: &str) -> Result<Receiver<TurnEvent>, BackendError> {
        reject_call()
    }

    fn cancel_turn(&mut self, _: &AgentId, _: &str) {}

    fn kill(&mut self) {}

    fn get_cost(&mut self, _: &AgentId) -> Result<Option<Money>, BackendError> {
        Ok(None)
    }

    fn close_agent(&mut self, _: &AgentId) {}

    fn get_hint(&self, _: &BackendError) -> String {
        "add `local` to --workers".into()
    }
}
