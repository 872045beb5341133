//! The RPC methods, with the same error codes as the real bridge.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::{process, thread};

use serde_json::{Value, json};

use crate::http::{RpcCall, RpcError, make_error};
use crate::run::Run;
use crate::script::{Account, Effect, Prompt, Record, StartupBehavior, Step, TurnRecord};
use crate::state_directory::{self, Agent};

pub const TOKEN: &str = "made-up-bridge-token";

#[derive(Default)]
pub struct Service {
    open_agents: Mutex<HashSet<String>>,
    runs: Mutex<HashMap<String, Arc<Run>>>,
}

enum Action {
    Reply(Value),
    Begin(Arc<Run>, Vec<Step>),
    Observe(Arc<Run>),
    Exit,
}

impl Service {
    pub fn handle_call(&self, call: RpcCall) {
        let arrived = state_directory::get_time_micros();
        state_directory::append_record(Record::Called {
            method: call.method.clone(),
            request: call.request.clone(),
        });
        let account = state_directory::read_account();
        if let StartupBehavior::MalformedResponses = account.start {
            return call.send_response(200, "text/html", "<html>It works!</html>");
        }
        match self.select_action(&call, &account, arrived) {
            Err(error) => call.send_error(error),
            Ok(Action::Reply(body)) => call.send_json(&body),
            Ok(Action::Observe(run)) => run.attach_stream(call.into_stream()),
            Ok(Action::Begin(run, steps)) => {
                run.attach_stream(call.into_stream());
                run.run_steps(&steps, &account);
            }
            Ok(Action::Exit) => {
                call.send_json(&json!({}));
                process::exit(0);
            }
        }
    }

    fn select_action(
        &self,
        call: &RpcCall,
        account: &Account,
        arrived: u64,
    ) -> Result<Action, RpcError> {
        if call.token != TOKEN {
            return Err(make_error("unauthenticated", "Unauthorized"));
        }
        apply_scripted_failure(&call.method)?;
        let request = &call.request;
        let reply = match &*call.method {
            "ListModels" => {
                check_key(request, account).map(|()| json!({"items": account.catalog}))?
            }
            "CreateAgent" => {
                let id = format!("agent-{:08x}", fastrand::u32(..));
                self.register_agent(Agent { id, ..Agent::default() }, request, account)?
            }
            "ResumeAgent" => self.register_agent(load_agent(request)?, request, account)?,
            "Send" => return self.start_turn(request, arrived),
            "ObserveRun" => return self.find_run(request).map(Action::Observe),
            "CancelRun" => self.find_run(request).map(|run| run.cancel()).map(|()| json!({}))?,
            "GetUsage" => build_usage_response(self.find_open_agent(request)?, account),
            "CloseAgent" => {
                let agent = self.find_open_agent(request)?;
                self.open_agents.lock().unwrap().remove(&agent.id);
                json!({})
            }
            "Ping" => json!({}),
            "Shutdown" => return Ok(Action::Exit),
            other => return Err(make_error("unimplemented", other)),
        };
        Ok(Action::Reply(reply))
    }

    fn register_agent(
        &self,
        mut agent: Agent,
        request: &Value,
        account: &Account,
    ) -> Result<Value, RpcError> {
        check_key(request, account)?;
        agent.model = request["options"]["model"].clone();
        let id = &agent.model["id"];
        if !account.catalog.as_array().unwrap().iter().any(|listed| listed["id"] == *id) {
            return Err(make_error("invalid_argument", format!("Cannot use this model: {id}.")));
        }
        agent.save();
        self.open_agents.lock().unwrap().insert(agent.id.clone());
        Ok(json!({"agentId": agent.id, "model": agent.model}))
    }

    fn find_open_agent(&self, request: &Value) -> Result<Agent, RpcError> {
        let agent = load_agent(request)?;
        let is_open = self.open_agents.lock().unwrap().contains(&agent.id);
        is_open.then_some(agent).ok_or_else(|| make_unknown_agent_error(request))
    }

    fn find_run(&self, request: &Value) -> Result<Arc<Run>, RpcError> {
        let id = request["runId"].as_str().unwrap_or_default();
        let run = self.runs.lock().unwrap().get(id).cloned();
        run.ok_or_else(|| make_error("not_found", format!("Unknown run: {id}")))
    }

    fn start_turn(&self, request: &Value, at_micros: u64) -> Result<Action, RpcError> {
        let mut agent = self.find_open_agent(request)?;
        if agent.has_active_run && request["options"]["local"]["force"] != true {
            return Err(make_error(
                "internal",
                format!("Agent {} already has active run", agent.id),
            ));
        }
        let text = request["message"]["text"].as_str().unwrap_or_default();
        let prompt = classify_prompt(&mut agent, text);
        (agent.has_active_run, agent.cost_reads_since_turn) = (true, 0);
        agent.turn_count += 1;
        agent.save();

        let steps = match state_directory::take_rule(|effect| {
            matches!(effect, Effect::Turn { prompt: expected, task, .. }
                if *expected == prompt && (task.is_none() || *task == agent.task))
        }) {
            Some(Effect::Turn { steps, .. }) => steps,
            _ => vec![Step::DefaultBehavior],
        };
        let id = format!("run-{:08x}", fastrand::u32(..));
        state_directory::append_record(Record::TurnStarted(TurnRecord {
            agent: agent.id.clone(),
            run: id.clone(),
            model: agent.model.clone(),
            prompt,
            task: agent.task.clone(),
            text: text.to_owned(),
            at_micros,
        }));
        let run = Arc::new(Run::new(id.clone(), agent));
        self.runs.lock().unwrap().insert(id, run.clone());
        Ok(Action::Begin(run, steps))
    }
}

fn classify_prompt(agent: &mut Agent, text: &str) -> Prompt {
    if let Some(rest) = text.strip_prefix("# Review of task ") {
        (agent.task, agent.is_reviewer) = (rest.lines().next().map(Into::into), true);
    }
    if agent.is_reviewer {
        return Prompt::Review;
    }
    let marker = text.lines().find_map(|line| line.strip_prefix("# Task ID:"));
    // The prompt for a replacement agent or an interrupted turn may refer to the update phase.
    let is_update = ["The implementation is over", "update-handover-prompt.md"]
        .iter()
        .any(|phrase| text.contains(phrase));
    if let Some(task) = marker.map(str::trim).filter(|task| *task != "0") {
        (agent.task, agent.is_updating) = (Some(task.to_owned()), is_update);
        Prompt::Implement
    } else if text.contains("Your last turn was interrupted") {
        agent.is_updating = is_update;
        Prompt::Continue
    } else if text.contains("is not accepted yet") {
        Prompt::Correction
    } else if agent.task.is_some() {
        agent.is_updating = true;
        Prompt::Update
    } else {
        Prompt::Other
    }
}

fn apply_scripted_failure(called: &str) -> Result<(), RpcError> {
    match state_directory::take_rule(
        |effect| matches!(effect, Effect::Reject { method, .. } | Effect::Hang { method } if method == called),
    ) {
        Some(Effect::Reject { code, message, .. }) => Err(RpcError { code, message }),
        Some(_) => loop {
            thread::park();
        },
        None => Ok(()),
    }
}

fn check_key(request: &Value, account: &Account) -> Result<(), RpcError> {
    let is_accepted = request["options"]["apiKey"] == account.key;
    is_accepted.then_some(()).ok_or_else(|| make_error("unauthenticated", "Invalid User API Key"))
}

fn load_agent(request: &Value) -> Result<Agent, RpcError> {
    request["agentId"]
        .as_str()
        .and_then(Agent::load)
        .ok_or_else(|| make_unknown_agent_error(request))
}

fn make_unknown_agent_error(request: &Value) -> RpcError {
    make_error("not_found", format!("Unknown agent: {}", request["agentId"].as_str().unwrap_or("")))
}

fn build_usage_response(mut agent: Agent, account: &Account) -> Value {
    let is_late = agent.cost_reads_since_turn < account.cost_lag;
    if is_late {
        agent.cost_reads_since_turn += 1;
        agent.save();
    }
    match (account.cents_per_turn, agent.turn_count.saturating_sub(is_late.into())) {
        (None, _) | (_, 0) => json!({"usage": {}}),
        (Some(cents), turns) => {
            json!({"usage": {"cost": {"rawCostCents": cents * f64::from(turns)}}})
        }
    }
}
