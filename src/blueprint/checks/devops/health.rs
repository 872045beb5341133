//! Checks that the application's health checks request a port and a path that it serves.

use serde_json::Value;

use super::yaml::{self, get_items, iter_entries};
use crate::blueprint::checks::report::{CheckReport, format_names, quote_name};
use crate::blueprint::model::{Design, DesignStage, Devops, Method, Route};

/// The path that the prompts prescribe to both stages.
const STANDARD_PATH: &str = "/health";

/// A health check's request to its own container.
struct Probe {
    /// `None` if a variable sets it.
    port: Option<u16>,
    path: String,
}

/// Reports a missing `STANDARD_PATH` to the API stage, and any other path to the DevOps stage.
pub fn check_health_endpoint(design: &Design, stage: DesignStage, report: &mut CheckReport) {
    let (Some(api), Some(devops)) = (&design.api, &design.devops) else { return };
    let endpoints = api
        .endpoints
        .iter()
        .filter(|endpoint| endpoint.method == Method::Get && api.is_public(endpoint));
    let routes = endpoints.filter_map(|endpoint| Route::parse(&endpoint.path));
    let paths: Vec<_> =
        routes.filter(|route| route.parameters.is_empty()).map(|route| route.shape).collect();
    for Probe { path, .. } in list_probes(devops, &list_application_services(devops)) {
        let (responsible_stage, hint) = match path.as_str() {
            STANDARD_PATH => (DesignStage::Api, "add it".to_owned()),
            _ => (DesignStage::Devops, format!("use one of {}", format_names(&paths))),
        };
        let is_served =
            paths.iter().any(|served| served.trim_end_matches('/') == path.trim_end_matches('/'));
        if stage == responsible_stage && !is_served {
            report.add(
                format!(
                    "a health check requests {}, which is not a public GET endpoint",
                    quote_name(&path)
                ),
                hint,
            );
        }
    }
}

pub fn check_health_ports(devops: &Devops, report: &mut CheckReport) {
    let services = list_application_services(devops);
    let exposed = list_instruction_arguments(devops, "EXPOSE").join(" ");
    let exposed: Vec<_> = exposed.split_whitespace().map(parse_container_port).collect();
    let published = services.iter().flat_map(|service| get_items(&service["ports"]));
    let published = published.map(|port| {
        let port = port.get("target").unwrap_or(port);
        parse_container_port(port.to_string().trim_matches('"'))
    });
    let sources = [("the Dockerfile exposes", exposed), ("Compose publishes", published.collect())];
    for port in list_probes(devops, &services).into_iter().filter_map(|probe| probe.port) {
        for (source, ports) in &sources {
            // An unresolved port could equal `port`.
            if !ports.is_empty()
                && ports.iter().all(|other| other.is_some_and(|other| other != port))
            {
                let ports = format_names(ports.iter().flatten().map(u16::to_string));
                report.add(
                    format!("a health check uses port {port}, but {source} {ports}"),
                    "use the application's port in both",
                );
            }
        }
    }
}

/// Parses the last port of `3000`, `3000/tcp` or `127.0.0.1:80:3000`.
fn parse_container_port(mapping: &str) -> Option<u16> {
    mapping.rsplit(':').next()?.split('/').next()?.parse().ok()
}

/// Returns the Compose services that run the Dockerfile's last stage with its own command.
fn list_application_services(devops: &Devops) -> Vec<Value> {
    let [_, (name, text), _] = devops.list_files();
    let file = yaml::parse_mapping(name, &text, &mut CheckReport::default()).unwrap_or_default();
    let is_application = |service: &&Value| {
        let build = &service["build"];
        matches!(build.as_str().or(build["context"].as_str()), Some("." | "./"))
            && build["dockerfile"].as_str().is_none_or(|name| name == "Dockerfile")
            && [&build["target"], &service["command"], &service["entrypoint"]]
                .iter()
                .all(|value| value.is_null())
    };
    iter_entries(&file["services"])
        .map(|(_, service)| service)
        .filter(is_application)
        .cloned()
        .collect()
}

fn list_instruction_arguments(devops: &Devops, instruction: &str) -> Vec<String> {
    let [(_, text), ..] = devops.list_files();
    let text = text.replace("\\\n", " ");
    let instructions = text.lines().filter_map(|line| line.trim().split_once(char::is_whitespace));
    let matching = instructions.filter(|(keyword, _)| keyword.eq_ignore_ascii_case(instruction));
    matching.map(|(_, arguments)| arguments.to_owned()).collect()
}

fn list_probes(devops: &Devops, services: &[Value]) -> Vec<Probe> {
    let in_dockerfile = list_instruction_arguments(devops, "HEALTHCHECK").pop();
    let in_compose = services
        .iter()
        .map(|service| yaml::collect_strings(&service["healthcheck"]["test"]).join(" "));
    in_dockerfile
        .into_iter()
        .chain(in_compose)
        .filter_map(|command| parse_probe(&command))
        .collect()
}

fn parse_probe(command: &str) -> Option<Probe> {
    let hosts = ["localhost", "127.0.0.1", "0.0.0.0"];
    let (_, rest) = hosts.iter().find_map(|host| command.split_once(&format!("://{host}")))?;
    let address = rest.split([' ', '"', '\'', '`', '\\', '?', ')', ';', '|', '&']).next()?;
    let (port, path) = address.split_at(address.find('/')?);
    let port = if port.is_empty() { Some(80) } else { port.strip_prefix(':')?.parse().ok() };
    (!path.contains(['$', '{', '%'])).then(|| Probe { port, path: path.into() })
}
