//! Classifies an agent's JSON-RPC errors, and formats hints for them.

use std::fmt::Display;

use serde_json::Value;

use crate::agent::BackendError;
use crate::agent::BackendErrorKind::*;
use crate::agent::classify::ErrorClass;
use crate::config::AcpAgent;
use crate::routing::{LimitDetails, LimitScope};
use crate::text;

pub fn make_protocol_error(detail: impl Display) -> BackendError {
    Protocol.with_message(format!("the agent sent {detail}"))
}

pub fn make_stopped_error() -> BackendError {
    Disconnected.with_message("the agent process has stopped")
}

const QUOTA_EXCEEDED: i64 = -32003;
const OVERLOADED: i64 = -32004;

/// Classifies by the error's code and data. The message decides only where those are generic.
pub fn classify_rpc_error(error: &Value) -> BackendError {
    let data = &error["data"];
    let parts = [&error["message"], data, &data["details"], &data["message"]];
    let mut message = String::new();
    for part in parts.into_iter().filter_map(Value::as_str) {
        if !message.contains(part) {
            message += &format!("{}{part}", if message.is_empty() { "" } else { ": " });
        }
    }
    let classify_code = |code| ErrorClass::from_response(None, code, &message);
    let limit = parse_limit_details(data);
    let class = match error["code"].as_i64().unwrap_or_default() {
        // Claude also uses this code for a plain rate limit, which has neither a pool nor a reset.
        QUOTA_EXCEEDED
            if data["poolId"].is_null()
                && limit.resets_at.is_none()
                && message.to_lowercase().contains("not your usage limit") =>
        {
            ErrorClass::Transient
        }
        QUOTA_EXCEEDED => ErrorClass::QuotaExhausted,
        OVERLOADED => ErrorClass::Transient,
        _ if let Some(class) = classify_error_data(data, &message) => class,
        -32000 => ErrorClass::Unauthorized,
        -32602..=-32600 => classify_code("invalid_argument"),
        -32002 => classify_code("not_found"),
        // Some agents use the provider's HTTP status as `code`.
        status @ 400..=599 => ErrorClass::from_response(Some(status as u16), "", &message),
        _ => classify_text(data["details"].as_str().unwrap_or_default(), &message),
    };
    BackendError { limit, ..class.with_message(&message) }
}

/// Classifies an error that the agent sent as a text chunk.
pub fn classify_error_text(text: &str) -> BackendError {
    classify_text(text.trim().trim_start_matches("Error: "), text).with_message(text)
}

/// Uses the HTTP status at the start of `detail` if there is one, as in `401 Incorrect API key`.
fn classify_text(detail: &str, message: &str) -> ErrorClass {
    let status = detail.split(' ').next().and_then(|word| word.parse().ok());
    ErrorClass::from_response(status.filter(|status| (400..600).contains(status)), "", message)
}

/// Reads Claude's `errorKind`, and Codex's `codexErrorInfo`: a name, or an object with one member.
fn classify_error_data(data: &Value, message: &str) -> Option<ErrorClass> {
    let info = data.get("codexErrorInfo").unwrap_or(&data["errorKind"]);
    let (name, fields) = match info {
        Value::Object(members) => members.iter().next()?,
        Value::String(name) => (name, &Value::Null),
        _ => return None,
    };
    let status = fields["httpStatusCode"].as_u64().and_then(|status| u16::try_from(status).ok());
    Some(match name.as_str() {
        _ if status >= Some(400) => ErrorClass::from_response(status, "", message),
        // Claude sometimes reports a plan's limit without `QUOTA_EXCEEDED`.
        "rate_limit" if message.contains("hit your") => {
            ErrorClass::from_response(None, "", message)
        }
        "rate_limit"
        | "server_error"
        | "overloaded"
        | "rateLimitExceeded"
        | "serverOverloaded"
        | "internalServerError"
        | "httpConnectionFailed"
        | "responseStreamConnectionFailed"
        | "responseStreamDisconnected"
        | "responseTooManyFailedAttempts" => ErrorClass::Transient,
        "billing_error" | "usageLimitExceeded" => ErrorClass::QuotaExhausted,
        "authentication_failed" | "unauthorized" => ErrorClass::Unauthorized,
        "model_not_found" | "modelNotFound" => ErrorClass::UnknownModel,
        "contextWindowExceeded" => ErrorClass::RequestTooLarge,
        "invalid_request" | "badRequest" => ErrorClass::from_response(Some(400), "", message),
        _ => return None,
    })
}

fn parse_limit_details(data: &Value) -> LimitDetails {
    let scope = match data["poolId"].as_str() {
        Some("plan") => LimitScope::Account,
        Some(pool) if pool.starts_with("seven_day_") => LimitScope::Model,
        _ if data["errorKind"] == "billing_error" => LimitScope::Account,
        _ => LimitScope::Unknown,
    };
    LimitDetails { scope, resets_at: data["resetsAt"].as_str().and_then(|time| time.parse().ok()) }
}

pub fn format_hint(agent: &AcpAgent, error: &BackendError) -> String {
    let AcpAgent { name, preset, .. } = agent;
    let command =
        Vec::from_iter(agent.command.iter().map(|arg| text::quote_shell_arg(arg))).join(" ");
    match (error.kind, preset.install_command) {
        (Unauthorized | LoggedOut, _) if let Some(hint) = preset.login_hint => hint.into(),
        (Unauthorized | LoggedOut, _) => {
            format!("log in to {name}, or list its API key in agents.{name}.keys")
        }
        (Disconnected | Protocol, Some(install)) => {
            format!("install or update it with `{install}`, and check that `{command}` starts")
        }
        (Disconnected | Protocol, None) => format!(
            "check that `{command}`, the command in [agents.{name}], is installed and supports ACP"
        ),
        (UsageLimit, _) => "check your plan and credit with the provider".into(),
        (Rejected, _) => {
            format!("compare your settings with `cyclopsctl models --agent {name}`")
        }
        _ => format!("check that {name} works without cyclopsctl, then retry"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rpc_error_is_classified_by_code_then_message() {
        for (code, message, expected) in [
            (-32000, "Authentication required", Unauthorized),
            (401, "no", Unauthorized),
            (400, "API key not valid", Unauthorized),
            (400, "Your credit balance is too low", UsageLimit),
            (400, "no", Rejected),
            (402, "no", UsageLimit),
            (429, "no", Transient),
            (500, "no", Transient),
            (-32602, "no", Rejected),
            (-32002, "no", UnknownAgent),
            (-32603, "Internal error: Rate limit reached", Transient),
            (-32603, "Internal error", Unknown),
        ] {
            let error = json!({"code": code, "message": message});
            assert_eq!(classify_rpc_error(&error).kind, expected, "{error}");
        }
    }

    #[test]
    fn structured_data_takes_precedence_over_message() {
        let codex = |info: Value| json!({"codexErrorInfo": info});
        let status = |code: u16| json!({"responseTooManyFailedAttempts": {"httpStatusCode": code}});
        for (code, message, data, expected) in [
            (-32003, "Quota exceeded.", Value::Null, UsageLimit),
            (-32003, "Try again later", json!({"poolId": "plan"}), UsageLimit),
            (-32003, "Limiting requests (not your usage limit)", json!({}), Transient),
            (-32004, "usage limit", Value::Null, Transient),
            (-32603, "usage limit", json!({"errorKind": "rate_limit"}), Transient),
            (-32603, "You've hit your Opus limit", json!({"errorKind": "rate_limit"}), UsageLimit),
            (-32603, "You've hit your rate limit", json!({"errorKind": "rate_limit"}), Transient),
            (-32603, "Try again", json!({"errorKind": "billing_error"}), UsageLimit),
            (-32603, "It is unavailable", json!({"errorKind": "model_not_found"}), Rejected),
            (
                -32603,
                "Prompt is too long",
                json!({"errorKind": "invalid_request"}),
                ContextWindowFull,
            ),
            (-32603, "Internal error", codex(status(429)), Transient),
            (-32603, "Internal error", codex(status(401)), Unauthorized),
            (-32603, "Internal error", codex(json!({"httpConnectionFailed": {}})), Transient),
            (-32603, "Internal error", codex("serverOverloaded".into()), Transient),
            (-32603, "Internal error", codex("contextWindowExceeded".into()), ContextWindowFull),
            (-32603, "Internal error", codex("other".into()), Unknown),
            (-32603, "Internal error", json!({"details": "401 Try again"}), Unauthorized),
            (429, "You have exhausted your daily quota on this model.", Value::Null, UsageLimit),
            (429, "You exceeded your current quota", Value::Null, Transient),
        ] {
            let error = json!({"code": code, "message": message, "data": data});
            assert_eq!(classify_rpc_error(&error).kind, expected, "{error}");
        }
    }

    #[test]
    fn rpc_error_message_includes_data_details() {
        let error =
            json!({"code": -32603, "message": "Internal error", "data": {"details": "Overloaded"}});
        let BackendError { kind, message, .. } = classify_rpc_error(&error);
        assert_eq!((kind, &*message), (Transient, "Internal error: Overloaded"));
    }
}
