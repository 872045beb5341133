//! Checks that the hosts to which Compose services connect are services of the same file.

use serde_json::Value;

use super::yaml::{self, iter_entries, list_names, list_variables};
use crate::blueprint::checks::report::{CheckReport, format_names, quote_name};
use crate::blueprint::checks::technology::has_any_token;

/// Tokens in the URL schemes and variable names of backing services.
const BACKING_SERVICES: &str = "db database postgres postgresql pghost mysql mariadb mongo mongodb \
    redis rediss valkey amqp amqps nats";

pub fn check_hosts(services: &Value, report: &mut CheckReport) {
    let mut hosts = list_names(services);
    for (_, service) in iter_entries(services) {
        let keys = ["container_name", "hostname", "networks", "links", "extra_hosts"];
        let aliases = keys.into_iter().flat_map(|key| yaml::collect_strings(&service[key]));
        hosts.extend(aliases.flat_map(|alias| alias.split([':', '='])));
    }
    for (name, service) in
        iter_entries(services).filter(|(_, service)| service["network_mode"].is_null())
    {
        let is_database =
            service["image"].as_str().is_some_and(|image| has_any_token(image, BACKING_SERVICES));
        for (variable, value) in list_variables(&service["environment"]) {
            let Some(host) = extract_host(variable, &value).filter(|_| !is_database) else {
                continue;
            };
            if !hosts.iter().any(|known| known.eq_ignore_ascii_case(host)) {
                report.add(
                    format!(
                        "{} of the Compose service {} connects to {}, which is not a service",
                        quote_name(variable),
                        quote_name(name),
                        quote_name(host)
                    ),
                    format!("use one of {}", format_names(list_names(services))),
                );
            }
        }
    }
}

/// Returns the host in `value` if only Compose's DNS could resolve it, or if it is a backing
/// service on the loopback address, which is the container itself.
fn extract_host<'a>(variable: &str, value: &'a str) -> Option<&'a str> {
    let (is_backing_service, address) = match value.split_once("://") {
        Some((scheme, address)) if has_any_token(scheme, BACKING_SERVICES) => (true, address),
        Some((scheme, address)) if scheme.ends_with("http") => (false, address),
        None if variable.ends_with("HOST") && has_any_token(variable, BACKING_SERVICES) => {
            (true, value)
        }
        _ => return None,
    };
    let authority = address.split('/').next()?;
    // A variable's message may contain a slash, which hides the end of the credentials.
    if address.contains('@') && !authority.contains('@') {
        return None;
    }
    let host = authority.rsplit('@').next()?.split([':', '?', '}']).next()?;
    let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    match host {
        "localhost" | "127.0.0.1" => is_backing_service.then_some(host),
        _ => (is_name && !host.is_empty()).then_some(host),
    }
}
