//! Checks the Compose file's structure, references, secrets and database service.

use serde_json::Value;

use super::yaml::{self, get_items, iter_entries, list_names, list_variables};
use crate::blueprint::checks::report::{CheckReport, quote_name};
use crate::blueprint::checks::secrets::{self, Scope};
use crate::blueprint::checks::technology::{
    detect_image_engine, find_engines, has_any_token, is_listed,
};
use crate::blueprint::model::{Architecture, ComponentKind, Engine};

const FILE: &str = "docker-compose.yml";
const SECRET_SYNTAX: &str = "`${NAME}`, which Compose interpolates from the environment";

// From the schema of Compose 5.5.
const FILE_KEYS: &str = "x- version name include services models networks volumes secrets configs";
const SERVICE_KEYS: &str = "x- annotations attach blkio_config build cap_add cap_drop cgroup \
    cgroup_parent command configs container_name cpu_count cpu_percent cpu_period cpu_quota \
    cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset credential_spec depends_on deploy develop \
    device_cgroup_rules devices dns dns_opt dns_search domainname entrypoint env_file environment \
    expose extends external_links extra_hosts gpus group_add healthcheck hostname image init ipc \
    isolation label_file labels links logging mac_address mem_limit mem_reservation \
    mem_swappiness memswap_limit models network_mode networks oom_kill_disable oom_score_adj pid \
    pids_limit platform ports post_start pre_start pre_stop privileged profiles provider \
    pull_policy pull_refresh_after read_only restart runtime scale secrets security_opt shm_size \
    stdin_open stop_grace_period stop_signal storage_opt sysctls tmpfs tty ulimits use_api_socket \
    user userns_mode uts volumes volumes_from working_dir";
const HEALTHCHECK_KEYS: &str =
    "x- disable interval retries start_interval start_period test timeout";
const CONDITIONS: &str = "service_started service_healthy service_completed_successfully";

pub fn check_compose(file: &Value, architecture: Option<&Architecture>, report: &mut CheckReport) {
    let services = &file["services"];
    if iter_entries(services).next().is_none() {
        return report.add(format!("{FILE} has no service"), "define them under `services`");
    }
    yaml::check_keys(FILE, file, FILE_KEYS, report);
    yaml::check_dependencies("the Compose service", services, list_dependencies, report);
    for (name, service) in iter_entries(services) {
        let location = format!("the Compose service {}", quote_name(name));
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')) {
            report.add(format!("{location} has an invalid name"), "use letters, digits and `-`");
        }
        check_service_structure(&location, service, report);
        check_resources(&location, service, file, report);
        check_conditions(&location, service, services, report);
        check_literal_secrets(&location, service, report);
    }
    if let Some(architecture) = architecture {
        check_database_service(services, architecture, report);
    }
}

fn list_dependencies(service: &Value) -> Vec<&str> {
    let links = list_names(&service["links"]).into_iter().filter_map(|link| link.split(':').next());
    let network = service["network_mode"].as_str().and_then(|mode| mode.strip_prefix("service:"));
    let extends = &service["extends"];
    let base = extends.as_str().or(extends["service"].as_str());
    let base = base.filter(|_| extends["file"].is_null());
    list_names(&service["depends_on"]).into_iter().chain(links).chain(network).chain(base).collect()
}

fn check_service_structure(location: &str, service: &Value, report: &mut CheckReport) {
    yaml::check_keys(location, service, SERVICE_KEYS, report);
    if ["image", "build", "extends", "provider"].iter().all(|key| service[key].is_null()) {
        report.add(format!("{location} has neither `image` nor `build`"), "add one");
    }
    for key in ["ports", "volumes", "expose"] {
        if service.get(key).is_some_and(|value| !value.is_array()) {
            report.add(format!("`{key}` of {location} is not a list"), "use a YAML list");
        }
    }
    if get_items(&service["ports"]).iter().any(|port| port.is_object() && port["target"].is_null())
    {
        report.add(
            format!("a port of {location} is a mapping"),
            "use a string such as \"3000:3000\"",
        );
    }
    if !get_items(&service["environment"]).iter().all(Value::is_string) {
        let message = format!("`environment` of {location} mixes a list with a mapping");
        report.add(message, "write `- NAME=value`, or `NAME: value` with no dash");
    }
    let healthcheck = &service["healthcheck"];
    yaml::check_keys(
        &format!("the healthcheck of {location}"),
        healthcheck,
        HEALTHCHECK_KEYS,
        report,
    );
    let first = get_items(&healthcheck["test"]).first().and_then(Value::as_str);
    if first.is_some_and(|first| !is_listed(first, "CMD CMD-SHELL NONE")) {
        let message = format!("the healthcheck of {location} has a malformed `test`");
        report.add(message, "begin the list with `CMD` or `CMD-SHELL`");
    }
    if !yaml::collect_strings(service).into_iter().all(is_valid_interpolation) {
        let message = format!("{location} has a malformed `${{...}}`");
        report.add(message, "write `${NAME}` or `${NAME:-default}`, and `$$` for a dollar sign");
    }
}

fn is_valid_interpolation(text: &str) -> bool {
    let text = text.replace("$$", "");
    let is_closed = text.rsplit_once("${").is_none_or(|(_, rest)| rest.contains('}'));
    is_closed
        && text.split("${").skip(1).all(|rest| {
            let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && (after.starts_with('}')
                    || after.strip_prefix(':').unwrap_or(after).starts_with(['-', '?', '+']))
        })
}

fn check_resources(location: &str, service: &Value, file: &Value, report: &mut CheckReport) {
    let sources = |key: &str| {
        let list = get_items(&service[key]).iter();
        list.filter_map(|item| item.as_str().or(item["source"].as_str())).collect::<Vec<_>>()
    };
    let networks = list_names(&service["networks"]).into_iter().filter(|name| *name != "default");
    for (kind, used) in [
        ("volumes", get_items(&service["volumes"]).iter().filter_map(get_volume_name).collect()),
        ("networks", networks.collect()),
        ("secrets", sources("secrets")),
        ("configs", sources("configs")),
    ] {
        for name in used.iter().filter(|name| file[kind].get(name).is_none() && !name.contains('$'))
        {
            report.add(
                format!("{location} uses {}, which is not defined", quote_name(name)),
                format!("add it to the top-level `{kind}`"),
            );
        }
    }
}

fn get_volume_name(mount: &Value) -> Option<&str> {
    let Some(short) = mount.as_str() else {
        return mount["source"].as_str().filter(|_| mount["type"] == "volume");
    };
    let (source, target) = short.split_once(':')?;
    let is_path = source.starts_with(['.', '/', '~', '\\']) || target.starts_with('\\');
    (!is_path).then_some(source)
}

fn check_conditions(location: &str, service: &Value, services: &Value, report: &mut CheckReport) {
    for (name, dependency) in iter_entries(&service["depends_on"]) {
        let (other, condition) = (&services[name], dependency["condition"].as_str());
        // The database images define no health check.
        let can_be_healthy = !other["healthcheck"].is_null()
            || !other["extends"].is_null()
            || other["image"].as_str().and_then(detect_image_engine).is_none();
        if !condition.is_some_and(|condition| is_listed(condition, CONDITIONS)) {
            let message =
                format!("{location} depends on {} without a valid `condition`", quote_name(name));
            report.add(message, "use `service_started` or `service_healthy`");
        } else if condition == Some("service_healthy") && !can_be_healthy {
            let message = format!(
                "{location} waits for {} to be healthy, but it has no health check",
                quote_name(name)
            );
            report.add(message, "add a `healthcheck` to that service");
        }
    }
}

fn check_literal_secrets(location: &str, service: &Value, report: &mut CheckReport) {
    let build_arguments = (&service["build"]["args"], Scope::BuildOrTest);
    for (values, scope) in [(&service["environment"], Scope::Production), build_arguments] {
        for (name, value) in list_variables(values) {
            secrets::check_variable(location, name, &value, scope, SECRET_SYNTAX, report);
        }
    }
    let command = list_names(&service["command"]).into_iter().flat_map(str::split_whitespace);
    let command: Vec<_> = command.map(String::from).collect();
    secrets::check_options(location, &command, Scope::Production, SECRET_SYNTAX, report);
}

fn check_database_service(services: &Value, architecture: &Architecture, report: &mut CheckReport) {
    let (expected, components) = (architecture.database, &architecture.components);
    let mut planned: Vec<_> =
        components.iter().flat_map(|component| find_engines(&component.technology)).collect();
    planned.push(expected);
    let hosted = components.iter().filter(|component| component.kind == ComponentKind::External);
    let mut is_provided = matches!(expected, Engine::Sqlite | Engine::DocumentStore | Engine::None)
        || hosted
            .flat_map(|component| find_engines(&component.technology))
            .any(|engine| engine == expected);

    for (name, service) in iter_entries(services) {
        let image_engine = service["image"].as_str().and_then(detect_image_engine);
        // A service with `build` or an unrecognized image is classified by its name.
        let has_database_name =
            has_any_token(name, "db database") || find_engines(name).contains(&expected);
        is_provided |= image_engine.map_or(has_database_name, |engine| engine == expected);

        let environment = list_variables(&service["environment"]);
        let schemes = environment.iter().filter_map(|(_, value)| value.split_once("://"));
        let url_engines =
            schemes.filter_map(|(scheme, _)| find_engines(scheme.rsplit('-').next()?).pop());
        if let Some(other) =
            image_engine.into_iter().chain(url_engines).find(|engine| !planned.contains(engine))
        {
            let (name, other, expected) =
                (quote_name(name), other.display_name(), expected.display_name());
            report.add(
                format!(
                    "the Compose service {name} uses {other}, but the architecture has {expected}"
                ),
                format!("use {expected}"),
            );
            is_provided = true;
        }
    }
    if !is_provided {
        report.add(
            format!("{FILE} does not run {}", expected.display_name()),
            "add a service for it",
        );
    }
}
