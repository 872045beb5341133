//! Provider for Anthropic's Messages API. Its OpenAI-compatible endpoint ignores schemas.

use serde_json::{Value, json};

use super::error_response::ErrorResponse;
use super::http::{HttpCall, RequestError, Response, Service};
use super::sse::make_size_error;
use super::{Provider, ProviderError, ProviderErrorKind, Reply, Request, Usage, UsageSource};
use crate::agent::classify::ErrorClass;
use crate::limits::MAX_MODEL_REPLY_BYTES;
use crate::process::Interrupt;

const API_VERSION: &str = "2023-06-01";
const INPUT_TOKEN_FIELDS: [&str; 3] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

pub struct Anthropic(pub Service);

impl Provider for Anthropic {
    fn send_request(
        &self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, ProviderError> {
        let call = self.0.start_call(interrupt, self.0.settings.call_timeout);
        send_with_fallbacks(call, request)
            .and_then(|response| read_stream(call, request, response, progress))
            .map_err(|error| call.convert_error(error))
    }
}

/// Resends a rejected request without the `output_config` entry that the model does not support.
fn send_with_fallbacks<'a>(
    call: HttpCall<'a>,
    request: &Request,
) -> Result<Response<'a>, RequestError> {
    let Service { settings, credentials, .. } = call.service;
    // Anthropic's own clients read `ANTHROPIC_BASE_URL` as the URL without the version.
    let path =
        if credentials.base_url.path().ends_with("/v1/") { "messages" } else { "v1/messages" };
    let mut output_config = serde_json::Map::new();
    if let Some(schema) = request.schema {
        output_config.insert("format".into(), json!({"type": "json_schema", "schema": schema}));
    }
    if !settings.full_reasoning {
        output_config.insert("effort".into(), "low".into());
    }
    loop {
        let mut body = json!({
            "model": request.model,
            "max_tokens": settings.max_tokens,
            "stream": true,
            "system": request.instructions,
            "messages": request.build_chat_messages()[1..],
        });
        if !output_config.is_empty() {
            body["output_config"] = output_config.clone().into();
        }
        let post = call.build_post(path).header("anthropic-version", API_VERSION).json(&body);
        match call.send_request(post) {
            Err(RequestError::Rejected(rejection))
                if rejection.status == 400
                    && rejection.classify() == ErrorClass::InvalidRequest =>
            {
                let option = if rejection.contains_any(&["effort"]) { "effort" } else { "format" };
                output_config.shift_remove(option).ok_or(RequestError::Rejected(rejection))?;
            }
            result => return result,
        }
    }
}

fn read_stream(
    call: HttpCall,
    request: &Request,
    response: Response,
    progress: &mut dyn FnMut(&str),
) -> Result<Reply, RequestError> {
    let (mut text, mut first_token, mut message) = (String::new(), None, Value::Null);
    for event in response.into_events() {
        let data = event?.data;
        let mut event: Value = serde_json::from_str(&data).map_err(|_| {
            call.make_transient_error(format!("sent an event that is not valid JSON: {data}"))
        })?;
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => message = event["message"].take(),
            "content_block_delta" => {
                let Some(delta) = event["delta"]["text"].as_str() else { continue };
                first_token.get_or_insert_with(|| call.started_at.elapsed());
                progress(delta);
                text.push_str(delta);
                if text.len() as u64 > MAX_MODEL_REPLY_BYTES {
                    return Err(call.convert_io_error(make_size_error()).into());
                }
            }
            "message_delta" => {
                let Some(stop_reason) = event["delta"]["stop_reason"].as_str() else { continue };
                if stop_reason == "refusal" {
                    let hint = "reword the idea, or use another model";
                    return Err(ProviderErrorKind::Rejected
                        .with_message("the model refused the request", hint)
                        .into());
                }
                let usage = parse_usage(&message["usage"], &event["usage"]);
                return Ok(Reply {
                    is_truncated: matches!(
                        stop_reason,
                        "max_tokens" | "model_context_window_exceeded"
                    ),
                    usage: usage.unwrap_or_else(|| Usage::from_estimate(request, &text)),
                    text,
                    model: message["model"].as_str().unwrap_or(request.model).into(),
                    first_token,
                    conversation: None,
                });
            }
            "error" => {
                return Err(RequestError::Rejected(ErrorResponse::from_body(&event["error"])));
            }
            _ => {}
        }
    }
    Err(call.make_transient_error("ended the response without a stop_reason").into())
}

/// The counts are cumulative, and `last` may omit those of the input.
fn parse_usage(first: &Value, last: &Value) -> Option<Usage> {
    let get_count = |name: &str| last[name].as_u64().or(first[name].as_u64());
    let input = INPUT_TOKEN_FIELDS.into_iter().filter_map(get_count).reduce(u64::saturating_add)?;
    Some(Usage {
        input,
        output: get_count("output_tokens")?,
        source: UsageSource::Reported,
        cost: None,
    })
}
