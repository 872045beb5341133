//! Static checks of the three model-generated files, which are never executed.

mod compose;
mod connections;
mod dockerfile;
mod health;
mod images;
mod workflow;
mod yaml;

pub use self::health::check_health_endpoint;
use super::report::CheckReport;
use crate::blueprint::model::{Architecture, Devops};
use crate::{limits, text};

pub fn check_devops(
    devops: &Devops,
    architecture: Option<&Architecture>,
    report: &mut CheckReport,
) {
    let serves_http = architecture.is_none_or(Architecture::serves_http);
    let [dockerfile, compose, workflow] = devops.list_files();
    let [dockerfile, compose] = [dockerfile, compose].map(|(name, text)| {
        let is_omitted = !serves_http && text.trim().is_empty();
        if is_omitted { None } else { validate_file_text(name, text, report) }
    });
    let workflow = validate_file_text(workflow.0, workflow.1, report);
    if let Some((_, text)) = dockerfile {
        dockerfile::check_dockerfile(&text, architecture, report);
    }
    if let Some(file) = compose.and_then(|(name, text)| yaml::parse_mapping(name, &text, report)) {
        compose::check_compose(&file, architecture, report);
        connections::check_hosts(&file["services"], report);
        images::check_service_images("the Compose service", &file["services"], report);
    }
    if let Some(file) = workflow.and_then(|(name, text)| yaml::parse_mapping(name, &text, report)) {
        workflow::check_workflow(&file, architecture, report);
    }
    health::check_health_ports(devops, report);
}

/// Returns an empty list if `compose_text` does not parse.
pub fn list_compose_services(compose_text: &str) -> Vec<String> {
    let file =
        yaml::parse_mapping("", compose_text, &mut CheckReport::default()).unwrap_or_default();
    yaml::list_names(&file["services"]).into_iter().map(String::from).collect()
}

fn validate_file_text<'a>(
    name: &'a str,
    text: String,
    report: &mut CheckReport,
) -> Option<(&'a str, String)> {
    if text.trim().is_empty() {
        report.add(format!("{name} is empty"), "write the complete file");
    } else if text.len() as u64 > limits::MAX_DEVOPS_FILE_BYTES {
        report.add(format!("{name} exceeds {} bytes", limits::MAX_DEVOPS_FILE_BYTES), "shorten it");
    } else if text::sanitize_controls(&text) != text {
        report.add(format!("{name} contains a control character"), "remove it");
    } else if text.lines().count() == 1 && text.contains("\\n") {
        report.add(format!("{name} is one line with literal `\\n`"), "escape each line break once");
    } else {
        return Some((name, text));
    }
    None
}
