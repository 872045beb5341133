//! A backend that forwards each call to the backend of the agent that a `Model` names.

use std::sync::mpsc::Receiver;

use anyhow::Result;

use super::BackendErrorKind::{Rejected, UnknownAgent};
use super::{AgentEnvironment, Backend, BackendError, Connector, TurnEvent};
use crate::config::Money;
use crate::events::AgentId;
use crate::routing::{BackendName, Catalog, Model};

pub struct BackendPool {
    connect: Connector,
    environment: AgentEnvironment,
    /// The agent of a `Model` that names none.
    primary_agent: BackendName,
    /// Never empty.
    members: Vec<Member>,
    /// The member of the latest session or turn.
    active_index: usize,
}

struct Member {
    agent: BackendName,
    /// Keeps the session ids of different agents distinct. It is empty for the primary agent.
    session_prefix: String,
    backend: Box<dyn Backend>,
}

impl BackendPool {
    /// Connects to `initial_agent` now, and to any other agent on first use.
    pub fn new(
        connect: Connector,
        environment: AgentEnvironment,
        primary_agent: BackendName,
        initial_agent: &BackendName,
    ) -> Result<Self> {
        let mut pool =
            Self { connect, environment, primary_agent, members: Vec::new(), active_index: 0 };
        pool.select_agent(initial_agent).map(|()| pool)
    }

    fn get_active_backend(&self) -> &dyn Backend {
        &*self.members[self.active_index].backend
    }

    /// Returns the member of `model`, and `model` without its agent.
    fn activate_model(&mut self, model: &Model) -> Result<(&mut Member, Model), BackendError> {
        let mut model = model.clone();
        let agent = model.agent.take().unwrap_or_else(|| self.primary_agent.clone());
        self.select_agent(&agent).map_err(|error| Rejected.with_message(format!("{error:#}")))?;
        Ok((&mut self.members[self.active_index], model))
    }

    /// Returns the index of the member that has `session`, and the id without its prefix.
    fn find_session(&self, session: &AgentId) -> Option<(usize, AgentId)> {
        let owners = self.members.iter().enumerate().filter_map(|(index, member)| {
            Some((index, session.0.strip_prefix(&member.session_prefix)?))
        });
        owners.min_by_key(|(_, id)| id.len()).map(|(index, id)| (index, AgentId(id.into())))
    }
}

fn make_foreign_session_error() -> BackendError {
    UnknownAgent.with_message("the session belongs to another agent")
}

impl Backend for BackendPool {
    fn name(&self) -> &str {
        self.members[0].backend.name()
    }

    fn select_agent(&mut self, agent: &BackendName) -> Result<()> {
        let index = self.members.iter().position(|member| member.agent == *agent);
        if index.is_none() {
            let backend = (self.connect)(agent, self.environment.clone())?;
            let is_primary = *agent == self.primary_agent;
            let session_prefix = if is_primary { String::new() } else { format!("{agent}:") };
            self.members.push(Member { agent: agent.clone(), session_prefix, backend });
        }
        self.active_index = index.unwrap_or(self.members.len() - 1);
        Ok(())
    }

    fn list_warnings(&self) -> Vec<String> {
        self.members.iter().flat_map(|member| member.backend.list_warnings()).collect()
    }

    fn is_idle_at_usage_limit(&self) -> bool {
        self.get_active_backend().is_idle_at_usage_limit()
    }

    fn list_models(&mut self) -> Result<Catalog, BackendError> {
        let member = &mut self.members[self.active_index];
        let mut catalog = member.backend.list_models()?;
        let agent = (member.agent != self.primary_agent).then_some(&member.agent);
        catalog.0.iter_mut().for_each(|listed| listed.agent = agent.cloned());
        Ok(catalog)
    }

    fn start_agent(&mut self, model: &Model) -> Result<AgentId, BackendError> {
        let (member, model) = self.activate_model(model)?;
        let session = member.backend.start_agent(&model)?;
        Ok(AgentId(format!("{}{session}", member.session_prefix)))
    }

    fn resume_agent(&mut self, session: &AgentId, model: &Model) -> Result<(), BackendError> {
        let (_, model) = self.activate_model(model)?;
        let owner = self.find_session(session).filter(|(index, _)| *index == self.active_index);
        let (index, session) = owner.ok_or_else(make_foreign_session_error)?;
        self.members[index].backend.resume_agent(&session, &model)
    }

    fn send_message(
        &mut self,
        session: &AgentId,
        message: &str,
    ) -> Result<Receiver<TurnEvent>, BackendError> {
        let (index, session) = self.find_session(session).ok_or_else(make_foreign_session_error)?;
        self.active_index = index;
        self.members[index].backend.send_message(&session, message)
    }

    fn cancel_turn(&mut self, session: &AgentId, run: &str) {
        if let Some((index, session)) = self.find_session(session) {
            self.members[index].backend.cancel_turn(&session, run);
        }
    }

    fn kill(&mut self) {
        self.members[self.active_index].backend.kill();
    }

    fn get_supervisor_pid(&self) -> Option<u32> {
        self.get_active_backend().get_supervisor_pid()
    }

    fn get_cost(&mut self, session: &AgentId) -> Result<Option<Money>, BackendError> {
        let (index, session) = self.find_session(session).ok_or_else(make_foreign_session_error)?;
        self.members[index].backend.get_cost(&session)
    }

    fn is_cost_delayed(&self) -> bool {
        self.get_active_backend().is_cost_delayed()
    }

    fn close_agent(&mut self, session: &AgentId) {
        if let Some((index, session)) = self.find_session(session) {
            self.members[index].backend.close_agent(&session);
        }
    }

    fn get_hint(&self, failure: &BackendError) -> String {
        self.get_active_backend().get_hint(failure)
    }
}
