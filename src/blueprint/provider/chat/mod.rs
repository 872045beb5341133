//! Provider for services that implement OpenAI's chat completions API.

mod request;
mod response;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::error_response::ErrorResponse;
use super::http::{HttpCall, RequestError, Service};
use super::presets::Dialect;
use super::{Provider, ProviderError, ProviderErrorKind, Reply, Request, Usage};
use crate::agent::classify::ErrorClass;
use crate::process::Interrupt;
use request::RequestOptions;
use request::ResponseFormat::{AnyJson, Schema, Text};
use response::Completion;

/// Lower bound when reducing `max_tokens`: no document fits in fewer tokens.
const MIN_MAX_TOKENS: u32 = 1000;

pub struct Chat {
    service: Service,
    dialect: &'static Dialect,
    /// The last accepted options by model and request name, so that fallbacks run only once.
    accepted: Mutex<HashMap<(String, String), RequestOptions>>,
}

impl Chat {
    pub fn new(service: Service, dialect: &'static Dialect) -> Self {
        Self { service, dialect, accepted: Mutex::default() }
    }

    fn lock_accepted(&self) -> MutexGuard<'_, HashMap<(String, String), RequestOptions>> {
        self.accepted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Resends a rejected request with fewer options or lower `max_tokens`. Rejections are not
    /// billed.
    fn send_with_fallbacks(
        &self,
        call: HttpCall,
        request: &Request,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, RequestError> {
        let settings = self.service.settings;
        let cache_key = (request.model.to_owned(), request.name.to_owned());
        let cached = self.lock_accepted().get(&cache_key).copied();
        let mut options = cached.unwrap_or(RequestOptions {
            format: if request.schema.is_some() { Schema } else { Text },
            low_reasoning: !settings.full_reasoning,
        });
        let mut max_tokens = settings.max_tokens;
        let completion = loop {
            let body = request::build_body(request, self.dialect, options, max_tokens);
            let response = call.send_request(call.build_post("chat/completions").json(&body));
            let rejection = match response
                .and_then(|response| Completion::from_response(call, response, progress))
            {
                Ok(completion) => break completion,
                Err(RequestError::Rejected(rejection)) => rejection,
                Err(error) => return Err(error),
            };
            if let Some(completion) = Completion::from_error_response(&rejection) {
                break completion;
            } else if let Some(smaller) = reduce_max_tokens(&rejection, max_tokens) {
                max_tokens = smaller;
            } else if let Some(fallback) = find_fallback_options(options, &rejection) {
                options = fallback;
            } else {
                return Err(RequestError::Rejected(rejection));
            }
            tracing::debug!(
                "retrying with {options:?}, max_tokens {max_tokens}: {}",
                rejection.get_message()
            );
        };
        self.lock_accepted().insert(cache_key, options);
        Ok(completion.into_reply(request))
    }

    /// Fails if the conversation exceeded the context size, which the reply itself does not
    /// indicate.
    fn check_context(
        &self,
        call: HttpCall,
        request: &Request,
        reply: &Reply,
    ) -> Result<(), ProviderError> {
        let Some(path) = self.dialect.loaded_models_path else { return Ok(()) };
        let Ok(loaded) = call.fetch_json(call.build_get(path)) else { return Ok(()) };
        let names = [request.model.to_owned(), format!("{}:latest", request.model)];
        let mut models = loaded["models"].as_array().into_iter().flatten();
        let model = models.find(|model| names.iter().any(|name| model["model"] == **name));
        // `usage.input` counts only the tokens that remain after truncation.
        let required_tokens =
            Usage::from_estimate(request, "").input.max(reply.usage.input) + reply.usage.output;
        let context = model.and_then(|model| model["context_length"].as_u64()).unwrap_or(0);
        if !(1..required_tokens).contains(&context) {
            return Ok(());
        }
        let name = self.service.preset.name;
        Err(ProviderErrorKind::Rejected.with_message(
            format!("{name} truncated about {required_tokens} tokens to its context of {context}"),
            "start the server with OLLAMA_CONTEXT_LENGTH=32768",
        ))
    }
}

impl Provider for Chat {
    fn send_request(
        &self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, ProviderError> {
        let call = self.service.start_call(interrupt, self.service.settings.call_timeout);
        let reply = self
            .send_with_fallbacks(call, request, progress)
            .map_err(|error| call.convert_error(error))?;
        self.check_context(call, request, &reply)?;
        Ok(reply)
    }
}

/// Returns a `max_tokens` within Groq's tokens-per-minute limit, which counts the full value.
/// The error message has the form "Limit 8000, Requested 9400".
fn reduce_max_tokens(rejection: &ErrorResponse, max_tokens: u32) -> Option<u32> {
    let parse_number_after = |prefix| {
        let (_, rest) = rejection.get_message().split_once(prefix)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    let excess = parse_number_after("Requested ")?.checked_sub(parse_number_after("Limit ")?)?;
    let smaller = max_tokens.checked_sub(excess)?.checked_sub(50)?;
    (rejection.status == 413 && smaller >= MIN_MAX_TOKENS).then_some(smaller)
}

fn find_fallback_options(
    options: RequestOptions,
    rejection: &ErrorResponse,
) -> Option<RequestOptions> {
    // OpenRouter's messages when no upstream host supports all requested parameters.
    let is_unroutable = rejection.contains_any(&["requested parameters", "routing requirements"]);
    let is_bad_request =
        matches!(rejection.status, 400 | 422) && rejection.classify() == ErrorClass::InvalidRequest;
    if !is_unroutable && !is_bad_request {
        return None;
    }
    if options.low_reasoning && rejection.contains_any(&["reasoning", "think"]) {
        return Some(RequestOptions { low_reasoning: false, ..options });
    }
    match options.format {
        Schema => Some(RequestOptions { format: AnyJson, ..options }),
        AnyJson => Some(RequestOptions { format: Text, ..options }),
        Text => None,
    }
}
