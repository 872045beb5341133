//! Parses a chat completion from a JSON body or from the chunks of a stream.

use std::time::Duration;

use serde_json::Value;

use crate::blueprint::provider::error_response::ErrorResponse;
use crate::blueprint::provider::http::{HttpCall, RequestError, Response};
use crate::blueprint::provider::sse::make_size_error;
use crate::blueprint::provider::{ProviderErrorKind, Reply, Request, Usage, UsageSource};
use crate::limits::MAX_MODEL_REPLY_BYTES;

const TRUNCATED_REASON: &str = "length";

#[derive(Default)]
pub struct Completion {
    text: String,
    finish_reason: Option<String>,
    usage: Option<Usage>,
    model: Option<String>,
    first_token: Option<Duration>,
}

impl Completion {
    pub fn from_response(
        call: HttpCall,
        response: Response,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self, RequestError> {
        let mut completion = Self::default();
        if response.is_stream {
            completion.read_stream(call, response, progress)?;
        } else {
            completion.append_chunk(&response.read_json()?, "message")?;
        }
        match completion.finish_reason.as_deref() {
            None => {
                Err(call.make_transient_error("ended the response without a finish_reason").into())
            }
            Some("error") => Err(call
                .make_transient_error("ended the response with finish_reason \"error\"")
                .into()),
            Some(reason) if reason.starts_with("content_filter") => {
                let message =
                    format!("{}'s content filter blocked the reply", call.service.preset.name);
                Err(ProviderErrorKind::Rejected
                    .with_message(message, "reword the idea, or use another model")
                    .into())
            }
            Some(_) => Ok(completion),
        }
    }

    /// Groq returns a billed completion that fails schema validation inside an error response.
    pub fn from_error_response(response: &ErrorResponse) -> Option<Self> {
        let text = response.error["failed_generation"].as_str().unwrap_or_default();
        let is_truncated = text.starts_with("max completion tokens reached");
        (response.get_code() == "json_validate_failed").then(|| Self {
            text: if is_truncated { String::new() } else { text.into() },
            finish_reason: is_truncated.then(|| TRUNCATED_REASON.into()),
            ..Self::default()
        })
    }

    fn read_stream(
        &mut self,
        call: HttpCall,
        response: Response,
        progress: &mut dyn FnMut(&str),
    ) -> Result<(), RequestError> {
        for event in response.into_events() {
            let data = match event {
                Ok(event) => event.data,
                // Only the usage chunk is missing, which does not justify a billed retry.
                Err(_) if self.finish_reason.is_some() => break,
                Err(error) => return Err(error.into()),
            };
            match data.trim() {
                "" => continue,
                "[DONE]" => break,
                _ => {}
            }
            let chunk = serde_json::from_str(&data).map_err(|_| {
                call.make_transient_error(format!("sent an event that is not valid JSON: {data}"))
            })?;
            let delta = self.append_chunk(&chunk, "delta")?;
            if self.text.len() as u64 > MAX_MODEL_REPLY_BYTES {
                return Err(call.convert_io_error(make_size_error()).into());
            }
            if !delta.is_empty() {
                self.first_token.get_or_insert_with(|| call.started_at.elapsed());
                progress(delta);
            }
        }
        Ok(())
    }

    /// Merges `part` into the completion, and returns the text in its `field` object.
    fn append_chunk<'a>(&mut self, part: &'a Value, field: &str) -> Result<&'a str, RequestError> {
        let (choice, groq) = (&part["choices"][0], &part["x_groq"]);
        let errors = [part, choice, groq, &part[0]].map(|object| &object["error"]);
        if let Some(error) = errors.into_iter().find(|error| !error.is_null()) {
            return Err(RequestError::Rejected(ErrorResponse::from_body(error)));
        }
        // Gemini sends cumulative usage in every chunk, so the last value is the total.
        let usage =
            [part, choice, groq].into_iter().find_map(|object| parse_usage(&object["usage"]));
        self.usage = usage.or(self.usage);
        let get_text =
            |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(Into::into);
        self.finish_reason = get_text(&choice["finish_reason"]).or(self.finish_reason.take());
        self.model = self.model.take().or_else(|| get_text(&part["model"]));
        let delta = choice[field]["content"].as_str().unwrap_or_default();
        self.text.push_str(delta);
        Ok(delta)
    }

    pub fn into_reply(self, request: &Request) -> Reply {
        Reply {
            text: strip_reasoning(&self.text).into(),
            is_truncated: self.finish_reason.as_deref() == Some(TRUNCATED_REASON),
            usage: self.usage.unwrap_or_else(|| Usage::from_estimate(request, &self.text)),
            model: self.model.unwrap_or_else(|| request.model.into()),
            first_token: self.first_token,
            conversation: None,
        }
    }
}

fn parse_usage(usage: &Value) -> Option<Usage> {
    let input = usage["prompt_tokens"].as_u64().filter(|tokens| *tokens > 0)?;
    // Gemini includes reasoning tokens only in `total_tokens`.
    let rest = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input);
    let output = usage["completion_tokens"].as_u64().unwrap_or(0).max(rest);
    Some(Usage { input, output, source: UsageSource::Reported, cost: usage["cost"].as_f64() })
}

/// Removes a leading `<think>` block, in which draft JSON could be parsed as the reply.
fn strip_reasoning(text: &str) -> &str {
    match text.trim_start().strip_prefix("<think>") {
        Some(rest) => rest.split_once("</think>").map_or("", |(_, completion)| completion),
        None => text,
    }
}
