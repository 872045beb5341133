//! YAML helpers shared by the Compose and workflow checks.

use std::collections::HashMap;

use serde_json::Value;

use crate::blueprint::checks::report::{CheckReport, find_cycles, format_names, quote_name};
use crate::blueprint::checks::technology::is_listed;
use crate::{limits, text};

/// Parses the top-level mapping of `text`. The size limits apply after alias expansion.
pub fn parse_mapping(name: &str, text: &str, report: &mut CheckReport) -> Option<Value> {
    let max_bytes = limits::MAX_DEVOPS_FILE_BYTES as usize;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: max_bytes / 10,
            max_total_scalar_bytes: max_bytes,
            enforce_alias_anchor_ratio: false,
        },
        // Parses the key `on` and the restart policy `no` as strings.
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        // A snippet could contain a secret.
        with_snippet: false,
    };
    match serde_saphyr::from_str_with_options::<Value>(text, options) {
        Ok(file) if file.is_object() => return Some(file),
        Ok(_) => report.add(format!("{name} is not a YAML mapping"), "write the complete file"),
        Err(error) => report.add(
            format!("{name} does not parse ({})", text::truncate_line(&error.to_string(), 200)),
            "write plain YAML, and quote values that contain `: ` or begin with a symbol",
        ),
    }
    None
}

pub fn iter_entries(mapping: &Value) -> impl Iterator<Item = (&str, &Value)> {
    mapping.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

pub fn get_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], |items| items)
}

/// Returns the names in `value`, which may be a string, a list or the keys of a mapping.
pub fn list_names(value: &Value) -> Vec<&str> {
    let listed = get_items(value).iter().filter_map(Value::as_str);
    value
        .as_str()
        .into_iter()
        .chain(listed)
        .chain(iter_entries(value).map(|(key, _)| key))
        .collect()
}

/// Returns every string in `value`, recursively.
pub fn collect_strings(value: &Value) -> Vec<&str> {
    let inner = get_items(value).iter().chain(iter_entries(value).map(|(_, value)| value));
    value.as_str().into_iter().chain(inner.flat_map(collect_strings)).collect()
}

/// Returns the pairs of a mapping, or of a list of `NAME=value` strings.
pub fn list_variables(value: &Value) -> Vec<(&str, String)> {
    let mapped = iter_entries(value).filter_map(|(name, value)| match value {
        Value::String(text) => Some((name, text.clone())),
        Value::Number(number) => Some((name, number.to_string())),
        _ => None,
    });
    let listed = get_items(value).iter().filter_map(|item| item.as_str()?.split_once('='));
    mapped.chain(listed.map(|(name, value)| (name, value.to_owned()))).collect()
}

/// `known` is a space-separated list of keys, with `x-` if the format allows extensions.
pub fn check_keys(location: &str, mapping: &Value, known: &str, report: &mut CheckReport) {
    for (key, _) in iter_entries(mapping) {
        if !is_listed(if key.starts_with("x-") { "x-" } else { key }, known) {
            let message = format!("{location} has the unknown key {}", quote_name(key));
            report.add(message, "fix its name or indentation, or remove it");
        }
    }
}

/// Checks that the dependencies among the services or jobs in `mapping` exist and are acyclic.
pub fn check_dependencies(
    kind: &str,
    mapping: &Value,
    list_dependencies: impl Fn(&Value) -> Vec<&str>,
    report: &mut CheckReport,
) {
    let names = list_names(mapping);
    let positions: HashMap<_, _> = names.iter().copied().zip(0..).collect();
    let mut edges = Vec::new();
    for (from, (name, value)) in iter_entries(mapping).enumerate() {
        for other in list_dependencies(value) {
            match positions.get(other) {
                Some(&to) if to != from => edges.push((from, to)),
                Some(_) => report.add(
                    format!("{kind} {} depends on itself", quote_name(name)),
                    "remove that dependency",
                ),
                None => report.add(
                    format!(
                        "{kind} {} depends on {}, which is not defined",
                        quote_name(name),
                        quote_name(other)
                    ),
                    format!("define it, or use one of {}", format_names(&names)),
                ),
            }
        }
    }
    for cycle in find_cycles(edges) {
        let names = format_names(cycle.iter().map(|index| names[*index]));
        report.add(format!("{kind}s {names} form a dependency cycle"), "remove a dependency");
    }
}
