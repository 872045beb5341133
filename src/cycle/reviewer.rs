//! The read-only backend of a worker's reviews, and the events of a review's turns.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};

use crate::agent::conversation::AgentClient;
use crate::agent::{AgentEnvironment, Connector, ToolAccess};
use crate::config::{ReviewMode, Settings};
use crate::error::make_user_error;
use crate::events::{Activity, CostReport, Event, EventSink};
use crate::journal::EventWriter;
use crate::routing::{Catalog, Model, ModelName};
use crate::{limits, preflight};

/// The names that backends give to tools which cannot change a file.
const READ_ONLY_TOOLS: [&str; 7] = ["read", "search", "think", "fetch", "grep", "glob", "ls"];

pub struct Reviewer {
    pub client: AgentClient,
    /// `None` selects the cycle's model.
    pub model: Option<Model>,
}

impl Reviewer {
    pub fn start(
        settings: &Settings,
        connect: &Connector,
        mut environment: AgentEnvironment,
    ) -> Result<Self> {
        environment.tools = ToolAccess::ReadOnly;
        let agent = settings.review_agent.as_ref().unwrap_or(&settings.agent);
        let mut backend = connect(agent, environment)?;
        let model = match &settings.review_model {
            Some(name) => Some(find_review_model(&preflight::fetch_catalog(&mut *backend)?, name)?),
            None if *agent == settings.agent => None,
            None => {
                let catalog = preflight::fetch_catalog(&mut *backend)?;
                let default = catalog.find_agent_default();
                Some(
                    default
                        .map_or_else(|| find_review_model(&catalog, &ModelName::COMPOSER), Ok)?,
                )
            }
        };
        Ok(Self { client: AgentClient::new(backend), model })
    }
}

/// Detects errors in `review_agent` and `review_model` without starting a process. `catalog` is that
/// of the run's own agent.
pub fn validate_review_settings(
    settings: &Settings,
    connect: &Connector,
    environment: AgentEnvironment,
    catalog: &Catalog,
) -> Result<()> {
    match (&settings.review_agent, &settings.review_model) {
        _ if settings.review == ReviewMode::Off => Ok(()),
        (Some(agent), _) if *agent != settings.agent => {
            let warnings = connect(agent, environment)?.list_warnings();
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            Ok(())
        }
        (_, Some(name)) => find_review_model(catalog, name).map(drop),
        _ => Ok(()),
    }
}

fn find_review_model(catalog: &Catalog, name: &ModelName) -> Result<Model> {
    catalog.find_model(name).ok_or_else(|| {
        make_user_error(
            format!("the reviewer's agent has no model {name}"),
            "set review_model to a model that `cyclopsctl models` lists for that agent",
        )
    })
}

#[derive(Default)]
pub struct ReviewOutput {
    /// The text of the latest turn.
    pub reply: String,
    /// Whether the reviewer called a tool that is not known to be read-only.
    pub may_have_written: bool,
}

/// Collects a reviewer's output, and keeps its session apart from the implementing agent's.
pub struct ReviewEventSink {
    events: EventWriter,
    output: Mutex<ReviewOutput>,
}

impl ReviewEventSink {
    pub fn new(events: EventWriter) -> Self {
        Self { events, output: Mutex::default() }
    }

    pub fn take_output(&self) -> ReviewOutput {
        std::mem::take(&mut self.output.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl EventSink for ReviewEventSink {
    fn emit(&self, event: Event) -> Result<()> {
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        match &event {
            Event::TurnSent { .. } => output.reply.clear(),
            Event::Activity(Activity::Text { text }) => {
                ensure!(
                    (output.reply.len() + text.len()) as u64 <= limits::MAX_MODEL_REPLY_BYTES,
                    "the reviewer's reply exceeds the limit of {} MiB",
                    limits::MAX_MODEL_REPLY_BYTES / limits::MIB
                );
                output.reply.push_str(text);
            }
            Event::Activity(Activity::ToolStarted { name, .. }) => {
                output.may_have_written |= !READ_ONLY_TOOLS.contains(&name.as_str());
            }
            _ => {}
        }
        self.events.emit(match event {
            Event::AgentStarted { agent, model } => Event::ReviewerStarted { agent, model },
            Event::Cost(cost) => Event::Cost(CostReport { is_review: true, ..cost }),
            event => event,
        })
    }
}
