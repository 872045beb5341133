//! Classifies the errors of agent backends and of blueprint providers.

use super::{BackendError, BackendErrorKind};
use crate::{secrets, text};

/// Phrases that indicate an exhausted quota, even with a status or code that is otherwise retried.
const QUOTA_PHRASES: [&str; 20] = [
    "usage limit",
    "usage_limit",
    "spend limit",
    "spending limit",
    "hour limit",
    "weekly limit",
    "monthly limit",
    "daily quota",
    "out of usage",
    "out of credit",
    "credit balance",
    "insufficient credit",
    "insufficient balance",
    "no quota",
    "plan_required",
    "exceeded_current_quota_error",
    "insufficient_quota",
    "credits are depleted",
    "payment required",
    // Part of the id of Gemini's daily quotas, whose `retryDelay` is only a few seconds.
    "perday",
];
/// Phrases that indicate an exhausted quota only if the error has no code: rate limits use them too.
const BILLING_PHRASES: [&str; 11] = [
    "your credit",
    "no credit",
    "more credits",
    "billing details",
    "billing limit",
    "billing hard limit",
    "payment method",
    "quota exceeded",
    "your quota",
    "current quota",
    "hit your",
];
/// Phrases that contain a quota phrase, and mean something else.
const PHRASE_REPLACEMENTS: [(&str, &str); 3] = [
    ("not your usage limit", "rate limit"),
    ("not a usage limit", "rate limit"),
    ("disk quota", "disk"),
];
const RATE_LIMIT_PHRASES: [&str; 6] =
    ["rate limit", "rate_limit", "too many requests", "slow down", "per minute", "high demand"];
const AUTH_PHRASES: [&str; 6] =
    ["api key", "api_key", "unauthorized", "unauthenticated", "not logged in", "authentication"];
const CONTEXT_PHRASES: [&str; 6] = [
    "context_size",
    "context_length",
    "context length",
    "context window",
    "prompt is too long",
    "token limit",
];
const MODEL_PHRASES: [&str; 5] =
    ["invalid_model", "model_not_found", "decommissioned", "valid model", "not found"];
const NETWORK_PHRASES: [&str; 19] = [
    "network",
    "timeout",
    "timed out",
    "deadline",
    "connection",
    "econn",
    "enotfound",
    "eai_again",
    "socket",
    "fetch failed",
    "nghttp2",
    "unavailable",
    "overloaded",
    "bad gateway",
    "server error",
    "resource_exhausted",
    "try again",
    "at capacity",
    "retriableerror",
];
const TRANSIENT_STATUSES: [&str; 5] = ["429", "502", "503", "504", "529"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorClass {
    /// A network error, a rate limit or an overloaded service.
    Transient,
    QuotaExhausted,
    Unauthorized,
    Forbidden,
    Redirected,
    RequestTooLarge,
    UnknownModel,
    UnknownAgent,
    InvalidRequest,
    /// Only an error without an HTTP status can have this class.
    Unknown,
}

impl ErrorClass {
    /// Classifies by the HTTP `status` if there is one, else by `code` (a Connect or service error
    /// code, or empty). `message` refines the result, and decides it if both are missing.
    pub fn from_response(status: Option<u16>, code: &str, message: &str) -> Self {
        if let Some(class) = Self::from_cursor_code(code) {
            return class;
        }
        let message = normalize_message(message);
        let contains = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let mut tokens = message.split(|c: char| !c.is_alphanumeric() && c != '-');
        let has_transient_status = tokens.any(|token| TRANSIENT_STATUSES.contains(&token));
        match (status, code) {
            (Some(300..400), _) => Self::Redirected,
            (Some(401), _) | (None, "unauthenticated" | "permission_denied") => Self::Unauthorized,
            (Some(402), _) => Self::QuotaExhausted,
            // Cursor's SDK reports a transient catalog failure as a configuration error.
            (None, "invalid_argument" | "invalid_model") if contains(&["retry the send"]) => {
                Self::Transient
            }
            (None, "invalid_argument" | "unimplemented") => Self::InvalidRequest,
            (None, "invalid_model") => Self::UnknownModel,
            (None, "not_found" | "agent_not_found" | "unknown_agent") => Self::UnknownAgent,
            _ if contains(&QUOTA_PHRASES) => Self::QuotaExhausted,

            (Some(408 | 429 | 498..), _) | (Some(409), "agent_busy") => Self::Transient,
            (Some(400), _) if contains(&AUTH_PHRASES) => Self::Unauthorized,
            (Some(403), _) => Self::Forbidden,
            (Some(status), _) if status == 413 || contains(&CONTEXT_PHRASES) => {
                Self::RequestTooLarge
            }
            (Some(_), _) if contains(&MODEL_PHRASES) && contains(&["model"]) => Self::UnknownModel,
            (Some(_), _) => Self::InvalidRequest,

            // A rate limit message often also advertises credit, so test for it first.
            _ if contains(&RATE_LIMIT_PHRASES) => Self::Transient,
            _ if contains(&CONTEXT_PHRASES) => Self::RequestTooLarge,
            (_, "resource_exhausted" | "unavailable" | "deadline_exceeded" | "aborted")
            | (_, "rate_limited" | "stream_buffer_overflow") => Self::Transient,
            _ if contains(&BILLING_PHRASES) => Self::QuotaExhausted,
            _ if contains(&["nonretriableerror", "sandboxing is not supported"]) => {
                Self::InvalidRequest
            }
            _ if contains(&["agent"]) && contains(&["not found"]) => Self::UnknownAgent,
            _ if contains(&AUTH_PHRASES) && !contains(&NETWORK_PHRASES) => Self::Unauthorized,
            _ if contains(&NETWORK_PHRASES) || has_transient_status => Self::Transient,
            _ => Self::Unknown,
        }
    }

    /// Classifies the error names of Cursor's service.
    fn from_cursor_code(code: &str) -> Option<Self> {
        Some(match code.trim_start_matches("ERROR_") {
            "FREE_USER_USAGE_LIMIT"
            | "PRO_USER_USAGE_LIMIT"
            | "USAGE_PRICING_REQUIRED"
            | "USAGE_PRICING_REQUIRED_CHANGEABLE" => Self::QuotaExhausted,
            "RESOURCE_EXHAUSTED" | "PROVIDER_ERROR" | "TIMEOUT" => Self::Transient,
            code if code.contains("RATE_LIMIT") => Self::Transient,
            "NOT_LOGGED_IN" | "AUTH_TOKEN_EXPIRED" | "UNAUTHORIZED" => Self::Unauthorized,
            "BAD_MODEL_NAME" | "MODEL_BLOCKED" => Self::UnknownModel,
            "OUTDATED_CLIENT" => Self::InvalidRequest,
            _ => return None,
        })
    }

    /// Converts to a `BackendError` with a redacted `message`.
    pub fn with_message(self, message: &str) -> BackendError {
        use ErrorClass::*;
        let kind = match self {
            Transient => BackendErrorKind::Transient,
            RequestTooLarge => BackendErrorKind::ContextWindowFull,
            QuotaExhausted => BackendErrorKind::UsageLimit,
            Unauthorized | Forbidden => BackendErrorKind::Unauthorized,
            Redirected | UnknownModel | InvalidRequest => BackendErrorKind::Rejected,
            UnknownAgent => BackendErrorKind::UnknownAgent,
            Unknown => BackendErrorKind::Unknown,
        };
        let message = if message.trim().is_empty() { "no error message" } else { message };
        // Redact before truncating, which could leave a partial key.
        kind.with_message(text::truncate_line(&secrets::redact(message), 600))
    }
}

/// Returns `message` in lower case, without paths and URLs, whose words say nothing of the cause.
fn normalize_message(message: &str) -> String {
    let message = message.to_lowercase().replace("\\n", " ");
    let words = message.split(|c: char| c.is_whitespace() || c == '"');
    let words: Vec<_> =
        words.filter(|word| !word.trim_end_matches('\\').contains(['/', '\\'])).collect();
    PHRASE_REPLACEMENTS
        .iter()
        .fold(words.join(" "), |message, (old, new)| message.replace(old, new))
}

/// Converts an agent's error `code` (possibly empty) and `message` to a redacted `BackendError`.
pub fn classify_error(code: &str, message: &str) -> BackendError {
    ErrorClass::from_response(None, code, message).with_message(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_classified_by_code_then_message() {
        use BackendErrorKind::*;
        for (code, message, expected) in [
            ("unauthenticated", "Invalid User API Key", Unauthorized),
            ("", "[unknown] Invalid User API Key", Unauthorized),
            ("", "Failed to exchange the API key: fetch failed", Transient),
            ("resource_exhausted", "Slow down", Transient),
            ("resource_exhausted", "You've hit your usage limit. Try again next month", UsageLimit),
            ("", "Rate limit exceeded. Add credits for a higher one", Transient),
            ("", "Your team is out of credits", UsageLimit),
            ("", "HTTP 429", Transient),
            ("", "request 7f-429-aa went wrong", Unknown),
            ("internal", "[plan_required] Upgrade", UsageLimit),
            ("internal", "Network request failed", Transient),
            ("invalid_argument", "Cannot use this model: credit-1", Rejected),
            ("invalid_argument", "The model catalog is unavailable. Retry the send.", Transient),
            ("internal", "[unknown] Internal Server Error", Transient),
            ("not_found", "Unknown agent: a", UnknownAgent),
            ("", "You've hit your 5-hour limit · resets 1:27pm (UTC)", UsageLimit),
            ("", "You've hit your Opus limit", UsageLimit),
            ("", "You've hit your rate limit", Transient),
            ("", "Server is temporarily limiting requests (not your usage limit)", Transient),
            ("", "ENOENT: no such file, open 'src/billing/usage_limit.ts'", Unknown),
            ("", "cannot import billing", Unknown),
            ("", "Disk quota exceeded", Unknown),
            ("", "Error: RetriableError: [canceled] stream closed", Transient),
            ("", "Error: NonRetriableError: stream closed", Rejected),
            ("", "Local SDK sandboxing was requested, but sandboxing is not supported", Rejected),
            ("PRO_USER_USAGE_LIMIT", "Try again later", UsageLimit),
            ("ERROR_FREE_USER_RATE_LIMIT_EXCEEDED", "Raise your usage limit", Transient),
            ("AUTH_TOKEN_EXPIRED", "", Unauthorized),
            ("MODEL_BLOCKED", "This model is unavailable", Rejected),
            ("", "", Unknown),
        ] {
            assert_eq!(classify_error(code, message).kind, expected, "{code} {message}");
        }
    }

    #[test]
    fn http_status_takes_precedence_over_billing_phrases_and_connect_codes() {
        use ErrorClass::*;
        for (status, code, message, expected) in [
            (429, "", "You exceeded your quota. Check your billing details", Transient),
            (429, "", "You have reached your usage limit", QuotaExhausted),
            (404, "not_found", "Model m was not found", UnknownModel),
            (400, "invalid_argument", "API key not valid", Unauthorized),
            (422, "", "Fix the request and try again", InvalidRequest),
        ] {
            assert_eq!(
                ErrorClass::from_response(Some(status), code, message),
                expected,
                "{message}"
            );
        }
    }
}
