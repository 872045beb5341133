//! Parses the error response formats of the providers, and converts them to `ProviderError`.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::presets::{ProviderName, ProviderPreset};
use super::{ProviderError, ProviderErrorKind};
use crate::agent::classify::ErrorClass;
use crate::text;

pub struct ErrorResponse {
    /// The HTTP status, or the equivalent status of an error in the body of a 200 response.
    pub status: u16,
    /// The JSON object that contains the message and the code.
    pub error: Value,
    retry_after: Option<Duration>,
}

impl ErrorResponse {
    pub fn from_http(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let plain = if body.trim_start().starts_with('<') { "" } else { body };
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(plain));
        let body = body.get(0).unwrap_or(&body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let header_delay =
            headers.get(RETRY_AFTER).and_then(|value| parse_retry_delay(value.to_str().ok()?));
        Self::new(status.as_u16(), error, header_delay)
    }

    /// Parses an `error` in the body of a 200 response. The status defaults to 502.
    pub fn from_body(error: &Value) -> Self {
        let status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self::new(status.filter(|code| (400..600).contains(code)).unwrap_or(502), error, None)
    }

    fn new(status: u16, error: &Value, header_delay: Option<Duration>) -> Self {
        let mut details = error["details"].as_array().into_iter().flatten();
        let body_delay =
            details.find_map(|detail| parse_retry_delay(detail["retryDelay"].as_str()?));
        Self { status, error: error.clone(), retry_after: header_delay.or(body_delay) }
    }

    pub fn get_code(&self) -> &str {
        self.error["code"].as_str().unwrap_or_default()
    }

    pub fn get_message(&self) -> &str {
        let candidates = [&self.error["message"], &self.error["error"], &self.error];
        let fallback = StatusCode::from_u16(self.status).ok().and_then(|s| s.canonical_reason());
        let mut messages = candidates.into_iter().filter_map(Value::as_str).chain(fallback);
        messages.find(|message| !message.trim().is_empty()).unwrap_or("no error message")
    }

    pub fn contains_any(&self, phrases: &[&str]) -> bool {
        let json = self.error.to_string().to_lowercase();
        phrases.iter().any(|phrase| json.contains(phrase))
    }

    pub fn classify(&self) -> ErrorClass {
        // Anthropic reports these with the statuses 400 and 404, and no code.
        if self.contains_any(&["credit balance"]) {
            return ErrorClass::QuotaExhausted;
        } else if self.status == 404 && self.get_message().starts_with("model:") {
            return ErrorClass::UnknownModel;
        }
        // Pass the complete JSON: providers put the distinguishing phrase in different fields.
        ErrorClass::from_response(Some(self.status), self.get_code(), &self.error.to_string())
    }

    pub fn to_provider_error(&self, preset: &ProviderPreset, key_variable: &str) -> ProviderError {
        use ProviderErrorKind::{QuotaExhausted, Rejected, Transient, Unauthorized};
        let ProviderPreset { name, key_hint, url_variable, .. } = preset;
        let wait = self.retry_after;
        let delay =
            wait.map_or("later".into(), |wait| format!("in {}", text::format_duration(wait)));
        let (kind, summary, hint): (_, &str, &str) = match self.classify() {
            ErrorClass::QuotaExhausted => (
                QuotaExhausted,
                "has no credit or quota left",
                "add credit, wait for the quota to reset, or use another --provider",
            ),
            ErrorClass::Unauthorized => (
                Unauthorized,
                &format!("rejected {key_variable}"),
                &format!("{key_hint}, and set {key_variable} to it"),
            ),
            ErrorClass::Transient => {
                (Transient { wait }, "returned a transient error", &format!("try again {delay}"))
            }
            ErrorClass::RequestTooLarge => (
                Rejected,
                "rejected the request as too large",
                "use a model, plan or server setting that allows more tokens",
            ),
            ErrorClass::UnknownModel => {
                (Rejected, "rejected the model", "set --model or LLM_MODEL to an available model")
            }
            ErrorClass::Redirected => (
                Rejected,
                "returned a redirect, which is not followed",
                &format!("set {url_variable} to the redirect target"),
            ),
            ErrorClass::Forbidden if *name == ProviderName::Cursor => (
                Rejected,
                "denied access",
                "the account must allow cloud agents without a repository, and the key must not \
                 be scoped to one",
            ),
            _ => (
                Rejected,
                "rejected the request",
                &format!("check the model, the account and {url_variable}"),
            ),
        };
        // OpenRouter puts the upstream host's error in `metadata.raw`, not in the message.
        let upstream = self.error["metadata"]["raw"].as_str().unwrap_or_default();
        let (status, message) = (self.status, self.get_message());
        kind.with_message(format!("{name} {summary} ({status}): {message} {upstream}"), hint)
    }
}

/// Parses `text` as seconds, with an optional `s` suffix, or as an HTTP date.
fn parse_retry_delay(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().trim_end_matches('s').parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
    time.duration_since(jiff::Timestamp::now()).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_response(status: u16, retry_after: Option<&'static str>, body: &str) -> ErrorResponse {
        let headers = retry_after.map(|wait| (RETRY_AFTER, wait.parse().unwrap()));
        ErrorResponse::from_http(status.try_into().unwrap(), &headers.into_iter().collect(), body)
    }

    #[test]
    fn error_bodies_of_each_provider_are_classified() {
        use ErrorClass::*;
        #[rustfmt::skip]
        let cases = [
            (429, r#"{"error": {"code": "usage_limit_exceeded", "message": "M"}}"#, QuotaExhausted),
            (403, r#"{"error": {"code": "plan_required", "message": "M"}}"#, QuotaExhausted),
            (403, r#"{"error": {"code": "feature_unavailable", "message": "M"}}"#, Forbidden),
            (400, r#"{"error": {"code": "invalid_model", "message": "M"}}"#, UnknownModel),
            (409, r#"{"code": "agent_busy", "message": "M"}"#, Transient),
            (401, r#"{"error": "Unauthorized", "message": "M"}"#, Unauthorized),
            (402, r#"{"error": {"code": 402, "message": "M"}}"#, QuotaExhausted),
            (408, r#"{"error": {"code": 408, "message": "M"}}"#, Transient),
            (429, r#"{"error": {"type": "engine_overloaded_error", "message": "M"}}"#, Transient),
            (429, r#"{"error": {"type": "rate_limit_reached_error", "message": "M"}}"#, Transient),
            (429, r#"{"error": {"type": "exceeded_current_quota_error", "message": "M"}}"#, QuotaExhausted),
            (400, r#"[{"error": {"message": "M", "details": [{"reason": "API_KEY_INVALID"}]}}]"#, Unauthorized),
            (429, r#"[{"error": {"message": "M", "details": [{"violations": [{"quotaId": "RequestsPerDayPerModel"}]}]}}]"#, QuotaExhausted),
            (400, r#"{"error": {"type": "exceed_context_size_error", "message": "M"}}"#, RequestTooLarge),
            (400, r#"{"error": "M"}"#, InvalidRequest),
            (500, "M", Transient),
        ];
        for (status, body, expected) in cases {
            let response = parse_response(status, None, body);
            assert_eq!((response.classify(), response.get_message()), (expected, "M"), "{body}");
        }
        assert_eq!(parse_response(504, None, "<html>…</html>").get_message(), "Gateway Timeout");
    }

    #[test]
    fn retry_delay_is_read_from_header_or_body() {
        let gemini = r#"[{"error": {"details": [{}, {"retryDelay": "34.5s"}]}}]"#;
        assert_eq!(
            parse_response(429, None, gemini).retry_after,
            Some(Duration::from_millis(34_500))
        );
        assert_eq!(parse_response(503, Some("7"), "").retry_after, Some(Duration::from_secs(7)));
        assert_eq!(parse_response(429, Some("-1"), "").retry_after, None);
        let dated = parse_response(429, Some("Fri, 01 Jan 2100 00:00:00 GMT"), "");
        assert!(dated.retry_after > Some(Duration::from_hours(1)));
    }
}
