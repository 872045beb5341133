//! Tracks the tool calls of one turn, and decides permission requests.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::PermissionOptionKind::{AllowOnce, RejectOnce};
use agent_client_protocol_schema::v1::{
    PermissionOptionId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use serde_json::json;

use super::launch::LaunchConfig;
use super::wire::PermissionRequest;
use crate::agent::{ToolAccess, TurnEvent};
use crate::events::{Activity, Permission};
use crate::{files, secrets, text};

const READ_ONLY_KINDS: [ToolKind; 3] = [ToolKind::Read, ToolKind::Search, ToolKind::Think];
/// A subagent can hang without output, so a call of this kind does not suspend the idle timeout.
const SUBAGENT_KIND: ToolKind = ToolKind::Think;

#[derive(Default)]
struct ToolCallState {
    kind: ToolKind,
    title: String,
    /// The command line or the file path.
    target: Option<String>,
    is_running: bool,
}

pub struct ToolCalls {
    root: PathBuf,
    /// False in a read-only session, and in a sandbox, where a request is one to leave the sandbox.
    grants_any_request: bool,
    open_calls: HashMap<String, ToolCallState>,
    has_denied: bool,
    has_side_effects: bool,
}

impl ToolCalls {
    pub fn new(launch: &LaunchConfig) -> Self {
        Self {
            root: launch.environment.root.clone(),
            grants_any_request: launch.environment.tools == ToolAccess::All && !launch.is_sandboxed,
            open_calls: HashMap::new(),
            has_denied: false,
            has_side_effects: false,
        }
    }

    pub fn has_denied(&self) -> bool {
        self.has_denied
    }

    /// Whether the agent called a tool that may have changed something.
    pub fn has_side_effects(&self) -> bool {
        self.has_side_effects
    }

    pub fn start_call(&mut self, update: &ToolCallUpdate) -> Vec<Activity> {
        let (id, call) = (update.tool_call_id.to_string(), self.merge_update(update));
        let activity = match update.fields.status.unwrap_or_default() {
            ToolCallStatus::Completed => return self.end_call(id, false),
            ToolCallStatus::Failed => return self.end_call(id, true),
            // The model is still generating the input.
            ToolCallStatus::Pending if call.target.is_none() => None,
            _ => call.mark_running(id),
        };
        vec![activity.unwrap_or(Activity::Working)]
    }

    pub fn update_call(&mut self, update: &ToolCallUpdate) -> Vec<Activity> {
        if self.open_calls.contains_key(&*update.tool_call_id.0) {
            self.start_call(update)
        } else {
            vec![Activity::Working]
        }
    }

    /// Selects an option by its `kind`. It never selects `allow_always` or `reject_always`, which
    /// the agent might persist in the user's settings.
    pub fn decide_permission(
        &mut self,
        update: &ToolCallUpdate,
        request: &PermissionRequest,
    ) -> (Option<PermissionOptionId>, Vec<TurnEvent>) {
        let (grants_any_request, id) = (self.grants_any_request, update.tool_call_id.to_string());
        let call = self.merge_update(update);
        let is_allowed = grants_any_request || READ_ONLY_KINDS.contains(&call.kind);
        let grant = request.find_option(AllowOnce).filter(|_| is_allowed);
        let granted = grant.is_some();
        let permission =
            Permission { kind: call.format_kind(), subject: call.format_subject(), granted };
        let activities =
            if granted { Vec::from_iter(call.mark_running(id)) } else { self.end_call(id, true) };
        self.has_denied |= !granted;
        let events = activities.into_iter().map(TurnEvent::Activity);
        let events = [TurnEvent::Permission(permission)].into_iter().chain(events).collect();
        (grant.or_else(|| request.find_option(RejectOnce)), events)
    }

    fn merge_update(&mut self, update: &ToolCallUpdate) -> &mut ToolCallState {
        let call = self.open_calls.entry(update.tool_call_id.to_string()).or_default();
        let fields = &update.fields;
        let sanitize = |text: &str| text::truncate_line(&secrets::redact(text), 500);
        call.kind = fields.kind.unwrap_or(call.kind);
        self.has_side_effects |= !READ_ONLY_KINDS.contains(&call.kind);
        let command = fields.raw_input.as_ref().and_then(|input| input["command"].as_str());
        let location = fields.locations.iter().flatten().next();
        let path = location.map(|location| files::format_relative_path(&self.root, &location.path));
        // The location of a command is only its working directory.
        let path = path.filter(|path| !path.is_empty() && call.kind != ToolKind::Execute);
        call.target = command.or(path.as_deref()).map(sanitize).or(call.target.take());
        if let Some(title) = &fields.title {
            call.title = sanitize(title);
        }
        call
    }

    fn end_call(&mut self, id: String, failed: bool) -> Vec<Activity> {
        let unreported = self.open_calls.remove(&id).filter(|call| !call.is_running);
        let started = unreported.map(|call| call.to_started_activity(id.clone()));
        started.into_iter().chain([Activity::ToolEnded { call: id, failed }]).collect()
    }
}

impl ToolCallState {
    fn format_kind(&self) -> String {
        json!(self.kind).as_str().unwrap_or_default().into()
    }

    fn format_subject(&self) -> String {
        self.target.as_ref().unwrap_or(&self.title).clone()
    }

    /// Returns `Activity::ToolStarted` on the first call, except for a subagent.
    fn mark_running(&mut self, id: String) -> Option<Activity> {
        let is_starting = !self.is_running && self.kind != SUBAGENT_KIND;
        self.is_running |= is_starting;
        is_starting.then(|| self.to_started_activity(id))
    }

    fn to_started_activity(&self, call: String) -> Activity {
        let name = if self.kind == ToolKind::Execute { "shell".into() } else { self.format_kind() };
        Activity::ToolStarted { call, name, subject: self.format_subject() }
    }
}
