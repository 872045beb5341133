//! Sends one agent's provider calls, retries transient errors and requests repairs of invalid
//! replies.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use minijinja::context;
use serde_json::Value;

use super::context::WorkflowContext;
use crate::blueprint::error::{Error, ErrorKind, Result};
use crate::blueprint::provider::{
    FollowUp, ProviderError, ProviderErrorKind, Reply, Request, estimate_tokens,
};
use crate::blueprint::store::{CallOutcome, CallPurpose, CallRecord, Store};
use crate::blueprint::{Agent, Event};
use crate::json_extract::{self, ExtractError};
use crate::prompts::blueprint as prompts;
use crate::{secrets, text};

const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(2);
/// If the provider requests a longer delay, the call fails and the user resumes later.
const MAX_RETRY_DELAY: Duration = Duration::from_mins(5);

pub struct ModelClient<'a> {
    store: &'a Store,
    context: &'a WorkflowContext<'a>,
    blueprint_id: &'a str,
    agent: Agent,
}

pub struct AgentRole {
    pub instructions: &'static str,
    /// Large properties, which are requested separately if a reply is truncated.
    pub chunked_properties: &'static [&'static str],
}

/// A message that is sent to the model in a repair request and displayed to the user.
pub type ValidationError = String;
pub type ValidationResult<T> = std::result::Result<T, ValidationError>;

enum ParsedReply<T> {
    Valid(T),
    Invalid(ValidationError),
    Truncated,
}

impl<'a> ModelClient<'a> {
    pub fn new(
        store: &'a Store,
        context: &'a WorkflowContext,
        blueprint_id: &'a str,
        agent: Agent,
    ) -> Self {
        Self { store, context, blueprint_id, agent }
    }

    /// Emits `AgentStarted` before `run`, and `AgentCompleted` or `AgentFailed` after it.
    pub fn run_with_events<T>(
        &self,
        invocation: u32,
        reasons: Vec<String>,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (agent, start) = (self.agent, Instant::now());
        (self.context.emit_event)(Event::AgentStarted { agent, invocation, reasons });
        let result = run();
        let duration_ms = start.elapsed().as_millis() as u64;
        (self.context.emit_event)(match &result {
            Ok(_) => Event::AgentCompleted { agent, invocation, duration_ms },
            Err(error) => {
                Event::AgentFailed { agent, invocation, message: error.details.message.clone() }
            }
        });
        result
    }

    pub fn request_text(&self, instructions: &str, prompt: &str) -> Result<String> {
        let name = self.agent.to_string();
        let model = &self.context.settings.fast_model;
        let request =
            Request { name: &name, model, instructions, prompt, schema: None, follow_up: None };
        let parse_reply = |text: &str| match text.trim() {
            "" => ParsedReply::Invalid("the reply is empty".into()),
            text => ParsedReply::Valid(text.to_owned()),
        };
        match self.send_with_retries(&request, CallPurpose::Run, parse_reply)?.0 {
            ParsedReply::Valid(text) => Ok(text),
            ParsedReply::Invalid(error) => Err(self.make_invalid_reply_error(&error)),
            ParsedReply::Truncated => Err(self.make_truncation_error()),
        }
    }

    /// Requests repairs until `parse_json` accepts the reply. Returns `None` if the reply was
    /// truncated.
    pub fn request_json<T>(
        &self,
        role: &AgentRole,
        prompt: &str,
        schema: &Value,
        purpose: CallPurpose,
        parse_json: impl Fn(Value) -> ValidationResult<T>,
    ) -> Result<Option<T>> {
        let instructions = prompts::OUTPUT_FORMAT.render(context! {
            role => role.instructions.trim_end(),
            schema => schema.to_string(),
        })?;
        let request = Request {
            name: &self.agent.to_string(),
            model: &self.context.settings.model,
            instructions: &instructions,
            prompt,
            schema: Some(schema),
            follow_up: None,
        };
        let parse_reply = |text: &str| match json_extract::extract_json(text) {
            Ok(json @ Value::Object(_)) => parse_json(remove_null_properties(json))
                .map_or_else(ParsedReply::Invalid, ParsedReply::Valid),
            Ok(_) => ParsedReply::Invalid("the reply is a list, not an object".into()),
            Err(ExtractError::Truncated) => ParsedReply::Truncated,
            Err(error) => ParsedReply::Invalid(error.to_string()),
        };
        let (mut parsed, mut reply) = self.send_with_retries(&request, purpose, parse_reply)?;
        let mut repairs = 0..self.context.settings.max_repairs;
        loop {
            let error = match parsed {
                ParsedReply::Valid(value) => return Ok(Some(value)),
                ParsedReply::Truncated => return Ok(None),
                ParsedReply::Invalid(error) => text::truncate_line(&error, 400),
            };
            repairs.next().ok_or_else(|| self.make_invalid_reply_error(&error))?;
            self.emit_retry_event(format!("{error}; requesting a repair"));
            let message = prompts::REPAIR.render(context! { error })?;
            let follow_up = Some(FollowUp { reply: &reply, message: &message });
            (parsed, reply) = self.send_with_retries(
                &Request { follow_up, ..request },
                CallPurpose::Repair,
                parse_reply,
            )?;
        }
    }

    /// Retries transient errors with exponential backoff, or after the provider's requested delay.
    fn send_with_retries<T>(
        &self,
        request: &Request,
        mut purpose: CallPurpose,
        parse_reply: impl Fn(&str) -> ParsedReply<T>,
    ) -> Result<(ParsedReply<T>, Reply)> {
        let mut retries = 0..self.context.settings.max_retries;
        loop {
            self.context.interrupt.check()?;
            let error = match self.send_and_record(request, purpose, &parse_reply) {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            let delay = match (error.kind, retries.next()) {
                (ProviderErrorKind::Transient { wait }, Some(retry)) => {
                    wait.unwrap_or(INITIAL_RETRY_DELAY * 2_u32.pow(retry.min(6)))
                }
                _ => return Err(error.into()),
            };
            if delay > MAX_RETRY_DELAY {
                let hint =
                    format!("wait {}, as the provider requested", text::format_duration(delay));
                return Err(ErrorKind::Provider.with_message(error, hint));
            }
            self.emit_retry_event(format!("{error}; retrying in {}", text::format_duration(delay)));
            self.context.interrupt.sleep(delay)?;
            purpose = CallPurpose::Retry;
        }
    }

    /// Sends `request` once and appends the result to the call log.
    fn send_and_record<T>(
        &self,
        request: &Request,
        purpose: CallPurpose,
        parse_reply: impl Fn(&str) -> ParsedReply<T>,
    ) -> std::result::Result<(ParsedReply<T>, Reply), ProviderError> {
        let (started_at, start) = (Timestamp::now(), Instant::now());
        let mut on_chunk = |chunk: &str| {
            (self.context.emit_event)(Event::AgentProgress {
                agent: self.agent,
                bytes: chunk.len(),
            });
        };
        let result =
            self.context.provider.send_request(request, self.context.interrupt, &mut on_chunk);
        let seconds = start.elapsed().as_secs_f64();
        let result = result.map(|reply| match reply.is_truncated {
            true => (ParsedReply::Truncated, reply),
            false => (parse_reply(&secrets::redact(&reply.text)), reply),
        });

        let (outcome, error) = match &result {
            Ok((ParsedReply::Valid(_), _)) => (CallOutcome::Accepted, None),
            Ok((ParsedReply::Invalid(error), _)) => (CallOutcome::Invalid, Some(error.clone())),
            Ok((ParsedReply::Truncated, _)) => (CallOutcome::Truncated, None),
            Err(error) => (CallOutcome::Failed, Some(error.to_string())),
        };
        let reply = result.as_ref().ok().map(|(_, reply)| reply);
        let call = CallRecord {
            version: CallRecord::VERSION,
            call_id: format!("{:016x}", fastrand::u64(..)),
            started_at,
            agent: self.agent,
            purpose,
            provider: self.context.settings.provider,
            model: reply.map_or(request.model, |reply| &reply.model).to_owned(),
            outcome,
            error,
            seconds,
            first_token_seconds: reply.and_then(|reply| Some(reply.first_token?.as_secs_f64())),
            usage: reply.map(|reply| reply.usage),
            schema_tokens: request.schema.map_or(0, |schema| estimate_tokens(&schema.to_string())),
            prompt: request
                .follow_up
                .map_or(request.prompt, |follow_up| follow_up.message)
                .to_owned(),
            reply: reply.map(|reply| reply.text.clone()).unwrap_or_default(),
        };
        // A logging failure must not discard a billed reply.
        if let Err(error) = self.store.append_call(self.blueprint_id, &call) {
            tracing::warn!("cannot append to the call log: {error}");
        }
        result
    }

    pub fn emit_retry_event(&self, message: String) {
        (self.context.emit_event)(Event::AgentRetrying { agent: self.agent, message });
    }

    pub fn make_invalid_reply_error(&self, error: &str) -> Error {
        let message = format!("the {} agent returned an invalid reply: {error}", self.agent);
        ErrorKind::Provider
            .with_message(message, "try again, or choose a stronger model with --model")
    }

    pub fn make_truncation_error(&self) -> Error {
        let message =
            format!("the {} agent's reply is truncated at the smallest chunk size", self.agent);
        ErrorKind::Provider.with_message(message, "raise LLM_MAX_TOKENS, or choose another --model")
    }
}

/// Models emit `null` for absent values; removing those properties lets serde apply defaults.
fn remove_null_properties(json: Value) -> Value {
    match json {
        Value::Object(fields) => {
            let non_null = fields.into_iter().filter(|(_, value)| !value.is_null());
            non_null.map(|(name, value)| (name, remove_null_properties(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(remove_null_properties).collect(),
        other => other,
    }
}
