//! One cloud agent, from its creation until it is archived.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::blueprint::provider::http::{HttpCall, RequestError, Service};
use crate::blueprint::provider::{ProviderError, ProviderErrorKind, Usage, UsageSource};
use crate::process::Interrupt;

/// For requests that the result does not depend on. They are made even after a signal.
const BEST_EFFORT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct CloudAgent {
    service: Arc<Service>,
    /// Our own choice, so that repeating a creation whose answer was lost cannot start two agents.
    id: String,
    state: Mutex<State>,
}

#[derive(Clone, PartialEq)]
enum State {
    Absent,
    MayExist,
    Ran(String),
}

impl CloudAgent {
    pub fn new(service: Arc<Service>) -> Self {
        let hex = |length| (0..length).map(|_| fastrand::digit(16)).collect::<String>();
        let id = format!("bc-{}-{}-4{}-8{}-{}", hex(8), hex(4), hex(3), hex(3), hex(12));
        Self { service, id, state: Mutex::new(State::Absent) }
    }

    /// Returns the id of the first run.
    pub fn create(
        &self,
        call: HttpCall,
        purpose: &str,
        model: &Value,
        text: &str,
    ) -> Result<String, ProviderError> {
        let name = format!("cyclopsctl blueprint: {purpose}");
        let body =
            json!({"agentId": self.id, "name": name, "model": model, "prompt": {"text": text}});
        self.start_run(call, "agents", &body)
    }

    pub fn send_follow_up(&self, call: HttpCall, text: &str) -> Result<String, ProviderError> {
        let path = format!("agents/{}/runs", self.id);
        self.start_run(call, &path, &json!({"prompt": {"text": text}}))
    }

    fn start_run(&self, call: HttpCall, path: &str, body: &Value) -> Result<String, ProviderError> {
        call.ensure_active()?;
        let previous_state = self.state().clone();
        let post = || call.fetch_json(call.build_post(path).json(body));
        let mut response = post();
        if is_outcome_unknown(&response) {
            if previous_state == State::Absent {
                *self.state() = State::MayExist;
            }
            response = post();
        }
        let run = match response {
            Ok(started) => parse_run_id(&started["run"]["id"])
                .ok_or_else(|| call.make_transient_error("named no run in its answer"))?,
            // The first attempt did arrive.
            Err(RequestError::Rejected(rejection))
                if matches!(rejection.get_code(), "agent_id_conflict" | "agent_busy") =>
            {
                let agent = call.fetch_json(call.build_get(&format!("agents/{}", self.id)));
                parse_run_id(&agent.map_err(|error| call.convert_error(error))?["latestRunId"])
                    .filter(|run| previous_state != State::Ran(run.clone()))
                    .ok_or_else(|| call.convert_error(RequestError::Rejected(rejection)))?
            }
            Err(error) => return Err(call.convert_error(error)),
        };
        *self.state() = State::Ran(run.clone());
        Ok(run)
    }

    pub fn format_run_path(&self, run: &str) -> String {
        format!("agents/{}/runs/{run}", self.id)
    }

    /// A run that nobody waits for would still be paid for.
    pub fn cancel_run(&self, run: &str) {
        self.send_best_effort(|call| {
            call.build_post(&format!("{}/cancel", self.format_run_path(run)))
        });
    }

    /// `None` if the account cannot see usage, or none is recorded yet.
    pub fn fetch_usage(&self, run: &str) -> Option<Usage> {
        let path = format!("agents/{}/usage?runId={run}", self.id);
        let usage = &self.send_best_effort(|call| call.build_get(&path))?["totalUsage"];
        let total = usage["totalTokens"].as_u64().filter(|total| *total > 0)?;
        let output = usage["outputTokens"].as_u64()?;
        let input = total.saturating_sub(output);
        Some(Usage { input, output, source: UsageSource::Reported, cost: None })
    }

    fn send_best_effort(
        &self,
        request: impl FnOnce(HttpCall) -> reqwest::blocking::RequestBuilder,
    ) -> Option<Value> {
        let no_interrupt = Interrupt::default();
        let call = self.service.start_call(&no_interrupt, BEST_EFFORT_TIMEOUT);
        let response = call.fetch_json(request(call));
        response.map_err(|error| tracing::debug!("{}", call.convert_error(error))).ok()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for CloudAgent {
    fn drop(&mut self) {
        let path = format!("agents/{}", self.id);
        let state = self.state().clone();
        if state == State::MayExist
            && let Some(agent) = self.send_best_effort(|call| call.build_get(&path))
            && let Some(run) = parse_run_id(&agent["latestRunId"])
        {
            self.cancel_run(&run);
        }
        if state != State::Absent {
            self.send_best_effort(|call| call.build_post(&format!("{path}/archive")));
        }
    }
}

/// Whether the service may have acted without our hearing of it.
fn is_outcome_unknown(response: &Result<Value, RequestError>) -> bool {
    match response {
        Ok(_) => false,
        Err(RequestError::Rejected(rejection)) => rejection.status >= 500,
        Err(RequestError::Failed(error)) => error.kind != ProviderErrorKind::Rejected,
    }
}

/// It becomes part of a path.
fn parse_run_id(id: &Value) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    id.as_str().filter(|id| !id.is_empty() && id.chars().all(is_plain)).map(Into::into)
}
