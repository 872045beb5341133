//! Converts the agent's messages during one `session/prompt` request into `TurnEvent`s.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol_schema::v1::{
    ContentBlock, ContentChunk, Cost, MessageId, PermissionOptionId, StopReason,
};
use serde::Deserialize;
use serde_json::Value;

use super::errors::classify_error_text;
use super::launch::LaunchConfig;
use super::session_options::SessionOptions;
use super::token_counter::{SessionUsage, TokenCounter};
use super::tool_calls::ToolCalls;
use super::wire::{self, RpcResult, parse_payload, parse_tool_call};
use crate::agent::BackendErrorKind::{Cancelled, Refused, Rejected, Unknown};
use crate::agent::{BackendError, TurnEvent};
use crate::config::{AgentPreset, Money};
use crate::events::{Activity, AgentId};
use crate::{secrets, text};

const EVENT_CHANNEL_CAPACITY: usize = 16;

/// The cumulative cost by session id. It is retained when the agent process restarts.
#[derive(Clone, Default)]
pub struct CostTable(Arc<Mutex<HashMap<String, Money>>>);

impl CostTable {
    pub fn lock(&self) -> MutexGuard<'_, HashMap<String, Money>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct AcpTurn {
    session_id: String,
    preset: &'static AgentPreset,
    events: SyncSender<TurnEvent>,
    tool_calls: ToolCalls,
    costs: CostTable,
    tokens: TokenCounter,
    is_cancelled: bool,
    has_failure_marker: bool,
    /// The last text chunk, in which some agents send an error message.
    last_chunk: String,
    /// The `messageId` of the previous chunk, or `None` at the start and after a tool call.
    message_id: Option<Option<MessageId>>,
    model_id: Option<String>,
}

impl AcpTurn {
    pub fn new(
        session: &AgentId,
        model_id: Option<String>,
        turn_number: u64,
        launch: &LaunchConfig,
        costs: CostTable,
        session_usage: SessionUsage,
    ) -> (Self, Receiver<TurnEvent>) {
        let (events, receiver) = mpsc::sync_channel(EVENT_CHANNEL_CAPACITY);
        let turn = Self {
            session_id: session.0.clone(),
            preset: launch.agent.preset,
            tool_calls: ToolCalls::new(launch),
            tokens: TokenCounter::new(launch.agent.preset.token_report, session_usage),
            is_cancelled: false,
            has_failure_marker: false,
            last_chunk: String::new(),
            message_id: None,
            model_id,
            events,
            costs,
        };
        turn.send_events([TurnEvent::Started { run: format!("prompt-{turn_number}") }]);
        (turn, receiver)
    }

    fn send_events(&self, events: impl IntoIterator<Item = TurnEvent>) {
        events.into_iter().for_each(|event| _ = self.events.send(event));
    }

    pub fn cancel(&mut self) {
        self.is_cancelled = true;
    }

    pub fn handle_notification(&mut self, params: &str) {
        if let Ok(notification) = serde_json::from_str::<wire::SessionNotification>(params)
            && notification.session_id == self.session_id
            && let Some(activities) = self.handle_update(notification.update.get())
        {
            self.send_events(activities.into_iter().map(TurnEvent::Activity));
        }
    }

    /// Returns `None` for metadata and invalid updates, so that they do not reset the idle timeout.
    fn handle_update(&mut self, update: &str) -> Option<Vec<Activity>> {
        let activity = match &*parse_payload::<wire::UpdateTag>(update)?.session_update {
            "agent_message_chunk" => match parse_payload(update) {
                Some(ContentChunk {
                    content: ContentBlock::Text(content),
                    message_id,
                    meta,
                    ..
                }) => {
                    let usage = meta.and_then(|meta| self.tokens.count_chunk(&meta.into()));
                    self.send_events(usage.map(TurnEvent::Usage));
                    self.handle_text(content.text, message_id)
                }
                _ => Activity::Working,
            },
            "agent_thought_chunk" => Activity::Working,
            "tool_call" => {
                self.last_chunk.clear();
                self.message_id = None;
                return Some(self.tool_calls.start_call(&parse_tool_call(update)?));
            }
            "tool_call_update" => {
                return Some(self.tool_calls.update_call(&parse_tool_call(update)?));
            }
            "plan" => Activity::Todos { items: parse_payload::<wire::Plan>(update)?.entries },
            kind => {
                self.handle_metadata(kind, &parse_payload(update)?);
                return None;
            }
        };
        Some(vec![activity])
    }

    fn handle_text(&mut self, mut text: String, message_id: Option<MessageId>) -> Activity {
        if !text.trim().is_empty() {
            self.last_chunk.clone_from(&text);
        }
        let previous_id = self.message_id.replace(message_id);
        if previous_id.is_some() && previous_id != self.message_id {
            text.insert_str(0, "\n\n");
        }
        Activity::Text { text }
    }

    fn handle_metadata(&mut self, kind: &str, update: &Value) {
        match kind {
            "usage_update" => {
                if let Ok(cost) = Cost::deserialize(&update["cost"])
                    && cost.currency == "USD"
                    && cost.amount >= 0.0
                {
                    self.costs.lock().insert(self.session_id.clone(), Money(cost.amount * 100.0));
                }
            }
            "token_usage" => {
                let usage = self.tokens.count_update(update);
                self.send_events(usage.map(TurnEvent::Usage));
            }
            "session_info_update" => {
                if let Some((pointer, marker)) = self.preset.failure_marker {
                    self.has_failure_marker |=
                        update.pointer(pointer).is_some_and(|value| value == marker);
                }
            }
            "config_option_update" => {
                if let Some(model_id) = SessionOptions::parse(update).model.current_id
                    && self.model_id.replace(model_id.clone()).is_some_and(|old| old != model_id)
                {
                    tracing::warn!("the agent switched to the model {model_id} during the turn");
                }
            }
            "notice" => {
                let [title, description] =
                    ["title", "description"].map(|key| update[key].as_str().unwrap_or(""));
                tracing::info!("agent notice: {}", format!("{title} {description}").trim());
            }
            _ => {}
        }
    }

    /// Returns the selected option, or `None` for the outcome `cancelled`.
    pub fn decide_permission(&mut self, params: &str) -> Option<PermissionOptionId> {
        let request: wire::PermissionRequest =
            parse_payload(params).filter(|_| !self.is_cancelled)?;
        let tool_call = parse_tool_call(request.tool_call.get())?;
        let (option_id, events) = self.tool_calls.decide_permission(&tool_call, &request);
        self.send_events(events);
        option_id
    }

    pub fn report_usage(&mut self, response: &RpcResult) {
        let usage = response.as_ref().ok().and_then(|result| self.tokens.count_result(result));
        self.send_events(usage.map(TurnEvent::Usage));
    }

    pub fn finish(self, response: RpcResult) {
        let has_error_text = (self.preset.error_text_prefix)
            .is_some_and(|prefix| self.last_chunk.trim_start().starts_with(prefix));
        if has_error_text && !self.tool_calls.has_side_effects() {
            self.send_events([TurnEvent::ErrorText(classify_error_text(&self.last_chunk))]);
        }
        self.send_events([TurnEvent::Ended(self.classify_response(response))]);
    }

    pub fn fail(self, error: BackendError) {
        self.send_events([TurnEvent::Ended(Err(error))]);
    }

    fn classify_response(&self, response: RpcResult) -> Result<(), BackendError> {
        // An agent that was hung may respond to `session/cancel` with `end_turn`.
        if self.is_cancelled {
            return Err(Cancelled.with_message("the turn was cancelled"));
        }
        // codex-acp sends the provider's error as a text chunk. It then responds with a generic
        // error (2.18) or with `end_turn` (2.14).
        let classify_chunk = || classify_error_text(&self.last_chunk);
        let result = response.map_err(|error| match error.kind {
            _ if !self.has_failure_marker || self.last_chunk.is_empty() => error,
            Unknown | Rejected if classify_chunk().kind != Unknown => classify_chunk(),
            _ => BackendError { message: classify_chunk().message, ..error },
        })?;
        let kind = match StopReason::deserialize(&result["stopReason"]) {
            Ok(StopReason::EndTurn) if self.has_failure_marker => return Err(classify_chunk()),
            Ok(StopReason::EndTurn) => return Ok(()),
            // `Unknown` is retried once, with a prompt to continue.
            Ok(StopReason::Cancelled) if self.tool_calls.has_denied() => {
                return Err(Unknown.with_message("the agent stopped after a tool call was denied"));
            }
            Ok(StopReason::Cancelled) => Cancelled,
            Ok(StopReason::Refusal) => Refused,
            _ => Unknown,
        };
        let reason = secrets::redact(result["stopReason"].as_str().unwrap_or("null"));
        let reason = text::truncate_line(&reason, 100);
        Err(kind.with_message(format!("the agent ended the turn with the stop reason `{reason}`")))
    }
}
