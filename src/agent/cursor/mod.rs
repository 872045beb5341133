//! Backend for Cursor's agents. It runs one `cursor-sdk-bridge` process, restarted if it exits.

mod bridge;
mod connect_rpc;
mod executable;
mod install;
mod messages;
mod package_index;
mod stream;

use std::sync::mpsc::Receiver;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use executable::BridgeExecutable;
pub use install::{BRIDGE_VERSION, InstallProgress, WheelSource, install_bridge};

use self::bridge::Bridge;
use super::{AgentEnvironment, Backend, BackendError, BackendErrorKind, ToolAccess, TurnEvent};
use crate::config::Money;
use crate::events::AgentId;
use crate::process::Interrupt;
use crate::routing::{Catalog, ListedModel, Model};
use crate::secrets::Secret;

/// Timeout for RPCs that reach Cursor's servers, in which the pinned bridge can hang.
const RPC_TIMEOUT: Duration = Duration::from_mins(1);
const COST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Cursor {
    // Declared first, so that it is dropped before `environment` deletes its directory.
    bridge: Option<Bridge>,
    executable: BridgeExecutable,
    key: Secret,
    environment: AgentEnvironment,
    interrupt: Interrupt,
    /// Its stored run may still be marked active, so the next `Send` needs `force`.
    resumed_agent: Option<AgentId>,
    is_sandboxed: bool,
}

impl Cursor {
    pub fn new(
        executable: BridgeExecutable,
        key: Secret,
        environment: AgentEnvironment,
        interrupt: Interrupt,
    ) -> Self {
        Self {
            bridge: None,
            executable,
            key,
            environment,
            interrupt,
            resumed_agent: None,
            is_sandboxed: false,
        }
    }

    pub fn with_sandbox(mut self) -> Self {
        self.is_sandboxed = true;
        self
    }

    fn ensure_bridge(&mut self) -> Result<&mut Bridge, BackendError> {
        self.bridge.take_if(Bridge::has_exited);
        match &mut self.bridge {
            Some(bridge) => Ok(bridge),
            absent => {
                let bridge = Bridge::start(&self.executable, &self.environment, &self.interrupt)?;
                Ok(absent.insert(bridge))
            }
        }
    }

    fn call_bridge<T: DeserializeOwned + Send + 'static>(
        &mut self,
        method: &'static str,
        request: Value,
    ) -> Result<T, BackendError> {
        let interrupt = self.interrupt.clone();
        let bridge = self.ensure_bridge()?;
        let result = bridge.client.call_unary(method, request, RPC_TIMEOUT, &interrupt);
        result.map_err(|error| bridge.stderr_tail.append_to_error(error))
    }

    fn call_best_effort(&self, method: &'static str, request: Value) {
        if let Some(bridge) = &self.bridge {
            bridge.call_best_effort(method, request);
        }
    }

    fn build_agent_options(&self, model: &Model) -> Value {
        let mut options = json!({
            "apiKey": self.key.expose(),
            "model": model,
            // Project rules load only if `settingSources` includes the project.
            "local": {"cwd": [self.environment.root.to_string_lossy()], "settingSources": ["SETTING_SOURCE_PROJECT"]},
        });
        // Never send `false`, which would override the user's `sandbox.json`.
        if self.is_sandboxed {
            options["local"]["sandboxOptions"] = json!({"enabled": true});
        }
        if self.environment.tools == ToolAccess::ReadOnly {
            options["tools"] = json!({"names": ["read", "grep", "glob", "ls"]});
            // Project hooks and MCP servers can write files, so do not load them.
            options["local"]["settingSources"] = json!([]);
        }
        options
    }
}

impl Backend for Cursor {
    fn name(&self) -> &str {
        "cursor"
    }

    fn list_models(&mut self) -> Result<Catalog, BackendError> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(default)]
            items: Vec<ListedModel>,
        }
        let request = json!({"options": {"apiKey": self.key.expose()}});
        self.call_bridge("SdkCursorService/ListModels", request)
            .map(|reply: Reply| Catalog(reply.items))
    }

    fn start_agent(&mut self, model: &Model) -> Result<AgentId, BackendError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply {
            agent_id: AgentId,
        }
        let request = json!({"options": self.build_agent_options(model)});
        self.call_bridge("SdkAgentService/CreateAgent", request).map(|reply: Reply| reply.agent_id)
    }

    fn resume_agent(&mut self, agent: &AgentId, model: &Model) -> Result<(), BackendError> {
        let request = json!({"agentId": agent, "options": self.build_agent_options(model)});
        self.call_bridge::<IgnoredAny>("SdkAgentService/ResumeAgent", request)?;
        self.resumed_agent = Some(agent.clone());
        Ok(())
    }

    fn send_message(
        &mut self,
        agent: &AgentId,
        message: &str,
    ) -> Result<Receiver<TurnEvent>, BackendError> {
        let mut request = json!({"agentId": agent, "message": {"text": message}});
        if self.resumed_agent.take().as_ref() == Some(agent) {
            request["options"] = json!({"local": {"force": true}});
        }
        // Do not restart the bridge here: a new process needs `ResumeAgent`, which the retry sends.
        let bridge = self.bridge.as_ref().ok_or_else(|| {
            BackendErrorKind::Disconnected.with_message("Cursor's bridge has stopped")
        })?;
        Ok(stream::spawn_turn_reader(bridge.client.clone(), bridge.stderr_tail.clone(), request))
    }

    fn cancel_turn(&mut self, _: &AgentId, run: &str) {
        // Omit `agentId`: with it, the bridge treats an unknown `runId` as a cloud run.
        self.call_best_effort("SdkAgentService/CancelRun", json!({"runId": run}));
    }

    fn kill(&mut self) {
        if let Some(bridge) = self.bridge.take() {
            bridge.kill();
        }
    }

    fn get_supervisor_pid(&self) -> Option<u32> {
        self.bridge.as_ref()?.get_supervisor_pid()
    }

    fn get_cost(&mut self, agent: &AgentId) -> Result<Option<Money>, BackendError> {
        let Some(bridge) = &self.bridge else { return Ok(None) };
        let (method, request) = ("SdkAgentService/GetUsage", json!({"agentId": agent}));
        let reply: Value =
            bridge.client.call_unary(method, request, COST_TIMEOUT, &self.interrupt)?;
        // `chargedCents` is absent for usage within a plan.
        Ok(reply.pointer("/usage/cost/rawCostCents").and_then(Value::as_f64).map(Money))
    }

    fn close_agent(&mut self, agent: &AgentId) {
        self.call_best_effort("SdkAgentService/CloseAgent", json!({"agentId": agent}));
    }

    fn get_hint(&self, error: &BackendError) -> String {
        use BackendErrorKind::{Disconnected, Protocol, Rejected, Unauthorized, UsageLimit};
        let hint = match error.kind {
            Disconnected | Protocol => return self.executable.format_hint(),
            Unauthorized => "create a key in Cursor's dashboard, and set CURSOR_API_KEY to it",
            UsageLimit => "check your plan and spending limit in Cursor's dashboard",
            Rejected => "compare the routing settings with `cyclopsctl models`",
            _ => "check the network and Cursor's status page, then try again",
        };
        hint.into()
    }
}
