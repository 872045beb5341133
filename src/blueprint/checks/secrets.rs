//! Detection of literal secrets. A finding never includes the secret's value.

use serde_json::Value;

use super::report::{CheckReport, quote_name};
use super::technology::{is_listed, split_tokens};

/// The API key prefixes of well-known services.
const TOKEN_PREFIXES: &str =
    "AKIA AIza ghp_ gho_ github_pat_ glpat- gsk_ sk- sk_live_ sk_test_ rk_live_ whsec_ xoxb- xoxp-";
const MIN_TOKEN_BYTES: usize = 20;

const SECRET_SUFFIXES: &str = "password passwd passphrase secret token apikey secretkey";
const SECRET_KEY_KINDS: &str = "access api app auth encryption jwt master private secret signing";
const PLACEHOLDER_TOKENS: &str = "build change ci dev dummy example fake local mock placeholder \
    replace sample test your xxx";

/// Where a variable's value is used.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// In the deployed application, where any literal is a secret.
    Production,
    /// In a test, a build or a default, where a placeholder is harmless.
    BuildOrTest,
}

/// Searches every string in `document` for API keys and private keys.
pub fn check_tokens(document: &Value, report: &mut CheckReport) {
    let hint = "remove it, and read it from the environment";
    match document {
        Value::Array(values) => values.iter().for_each(|value| check_tokens(value, report)),
        Value::Object(values) => values.values().for_each(|value| check_tokens(value, report)),
        Value::String(text) => {
            let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-'));
            for run in runs.filter(|run| run.len() >= MIN_TOKEN_BYTES && is_high_entropy(run)) {
                if let Some(prefix) =
                    TOKEN_PREFIXES.split(' ').find(|prefix| run.starts_with(prefix))
                {
                    report.add(
                        format!("the document contains an API key with the prefix `{prefix}`"),
                        hint,
                    );
                }
            }
            let after_header = text.split("PRIVATE KEY-----").nth(1).unwrap_or_default();
            if after_header.split_whitespace().next().is_some_and(|line| line.len() >= 40) {
                report.add("the document contains a private key", hint);
            }
        }
        _ => {}
    }
}

/// Checks one variable or option. `syntax` is the file format's syntax for referencing a secret.
pub fn check_variable(
    location: &str,
    name: &str,
    value: &str,
    scope: Scope,
    syntax: &str,
    report: &mut CheckReport,
) {
    let secret = match value.split_once("://") {
        Some((_, address)) => extract_password(address),
        None => is_secret_name(name).then_some(value),
    };
    if secret.is_some_and(|secret| is_literal(secret, scope)) {
        report.add(
            format!("{location} has a literal secret in {}", quote_name(name)),
            format!("use {syntax}"),
        );
    }
}

/// Checks the options of a command, such as `--requirepass VALUE`.
pub fn check_options(
    location: &str,
    command: &[String],
    scope: Scope,
    syntax: &str,
    report: &mut CheckReport,
) {
    for (index, token) in command.iter().enumerate().filter(|(_, token)| token.starts_with("--")) {
        let next = command.get(index + 1).filter(|next| !next.starts_with('-'));
        let (name, value) = token.split_once('=').unwrap_or((token, next.map_or("", |next| next)));
        check_variable(location, name, value, scope, syntax, report);
    }
}

fn is_secret_name(name: &str) -> bool {
    let tokens: Vec<_> = split_tokens(name).collect();
    match &tokens.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        tokens if tokens.contains(&"public") || tokens.contains(&"publishable") => false,
        [.., "secret", "key", "base"] | [.., "pass" | "requirepass"] => true,
        [.., kind, "key"] => is_listed(kind, SECRET_KEY_KINDS),
        [.., last] => SECRET_SUFFIXES.split(' ').any(|suffix| last.ends_with(suffix)),
        [] => false,
    }
}

/// Returns the password in `user:password@host`, where either part may be `${NAME:-default}`.
fn extract_password(address: &str) -> Option<&str> {
    let (credentials, _) = address.split('/').next()?.rsplit_once('@')?;
    let user_end = if credentials.starts_with("${") { credentials.find('}')? } else { 0 };
    Some(credentials[user_end..].split_once(':')?.1)
}

fn is_literal(value: &str, scope: Scope) -> bool {
    let value = value.trim().trim_matches(['"', '\'']);
    let variable = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    if let Some((name, fallback)) = variable.and_then(|variable| variable.split_once('-')) {
        return !name.contains(['?', '{']) && !fallback.contains('$') && is_high_entropy(fallback);
    }
    let is_non_secret = value.is_empty()
        || value.contains('$')
        || value.starts_with(['/', '<'])
        || value.starts_with("./")
        || is_listed(&value.to_lowercase(), "true false yes no on off none 0 1");
    !is_non_secret && (scope == Scope::Production || is_high_entropy(value))
}

/// Returns whether `value` has a long run of mixed letters and digits, and no placeholder token.
fn is_high_entropy(value: &str) -> bool {
    let is_mixed = |run: &str| {
        let kinds: Vec<_> = run.bytes().map(|byte| byte.is_ascii_digit()).collect();
        run.len() >= 12 && kinds.windows(2).filter(|pair| pair[0] != pair[1]).count() >= 3
    };
    let lower = value.to_lowercase().replacen("sk_test_", "", 1);
    let has_placeholder = |token: &str| {
        if token.len() > 3 { lower.contains(token) } else { lower.starts_with(token) }
    };
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_mixed)
        && !lower.contains("01234567")
        && !PLACEHOLDER_TOKENS.split(' ').any(has_placeholder)
}
