//! Checks who may call each endpoint, and that no response discloses a stored secret.

use super::report::{CheckReport, format_names, quote_name};
use super::technology::{has_any_token, is_listed, split_identifier};
use crate::blueprint::model::{Api, Catalog, Endpoint, Method, NameMap};

const PRIVILEGED_ROLES: &str =
    "admin administrator superadmin superuser root staff moderator manager operator";
/// A request with one of these fields creates or changes an account.
const IDENTITY_FIELDS: &str = "password email username phone";
const SECRET_KINDS: &str = "password passwd pwd passphrase secret token otp totp pin";
/// Tokens in the names of fields that are meant to be read back.
const NON_SECRET_TOKENS: &str =
    "public publishable share page next feed calendar device push has is";

#[derive(PartialEq)]
enum Secret {
    /// A password, a hash or a recovery token, which no response may contain.
    Confidential,
    /// A token or key, which the request that creates it may return.
    Issued,
}

pub fn check_access(api: &Api, catalog: Option<&Catalog>, report: &mut CheckReport) {
    for endpoint in &api.endpoints {
        let title = quote_name(&endpoint.format_title());
        if endpoint.public && !endpoint.roles.is_empty() {
            report.add(
                format!("{title} is public, but has the roles {}", format_names(&endpoint.roles)),
                "set `public` to false, or remove the roles",
            );
        }
        if let Some(field) = find_unrestricted_role(api, catalog, endpoint) {
            report.add(
                format!(
                    "{title} is public and accepts {}, so callers choose their privileges",
                    quote_name(field)
                ),
                "remove it from `request`, or limit it to unprivileged values in `enum_values`",
            );
        }
        for (entity, name) in api.expand_body(&endpoint.entity, &endpoint.response) {
            let is_disclosed = classify_secret(name).is_some_and(|secret| {
                secret == Secret::Confidential
                    || is_column(catalog, entity, name) && endpoint.method != Method::Post
            });
            if is_disclosed {
                report.add(
                    format!("{title} returns {}", quote_name(name)),
                    "remove it from `response`",
                );
            }
        }
    }
}

fn is_column(catalog: Option<&Catalog>, entity: &str, name: &str) -> bool {
    catalog.and_then(|catalog| catalog.find_table(entity)?.find_field(name)).is_some()
}

fn find_unrestricted_role<'a>(
    api: &'a Api,
    catalog: Option<&Catalog>,
    endpoint: &'a Endpoint,
) -> Option<&'a str> {
    let fields = api.expand_body(&endpoint.entity, &endpoint.request);
    let is_account = has_any_token(&endpoint.entity, "user users account accounts")
        || fields.iter().any(|(_, name)| has_any_token(name, IDENTITY_FIELDS));
    if !endpoint.public || endpoint.method == Method::Get || !is_account {
        return None;
    }
    let accepted: NameMap<_> =
        endpoint.enum_values.iter().map(|usage| (&usage.field, &usage.values)).collect();
    let field = fields.into_iter().find(|(entity, name)| {
        let tokens = split_identifier(name);
        let is_role = match &tokens.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [.., "role" | "roles" | "permissions"] | [.., "role", "id"] => true,
            ["is", role] => is_listed(role, PRIVILEGED_ROLES),
            // A nested `admin` is a new tenant's first account, and `fields` includes its fields.
            ["admin"] => is_column(catalog, entity, name) || api.find_nested_schema(name).is_none(),
            _ => false,
        };
        let is_restricted = accepted.get(name).is_some_and(|values| {
            !values.is_empty() && !values.iter().any(|value| has_any_token(value, PRIVILEGED_ROLES))
        });
        is_role && !is_restricted
    });
    field.map(|(_, name)| name)
}

fn classify_secret(name: &str) -> Option<Secret> {
    let tokens = split_identifier(name);
    let has = |list| tokens.iter().any(|token| is_listed(token, list));
    let last = tokens.last()?;
    let is_key = has("key") && has("api private secret signing encryption access");
    let is_secret = has(SECRET_KINDS) || is_key;
    let is_derived = is_listed(last, "hash digest salt hashed encrypted");
    if has(NON_SECRET_TOKENS) {
        None
    } else if is_derived && (is_secret || has("key salt")) && !has("idempotency")
        || is_listed(last, "password passwd pwd passwordhash")
    {
        Some(Secret::Confidential)
    } else if is_listed(last, SECRET_KINDS) || is_key && last == "key" {
        Some(if has("reset verification recovery hashed") {
            Secret::Confidential
        } else {
            Secret::Issued
        })
    } else {
        None
    }
}
