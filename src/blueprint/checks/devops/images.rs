//! Checks that container images are pinned to a version.

use serde_json::Value;

use super::yaml::iter_entries;
use crate::blueprint::checks::report::{CheckReport, quote_name};

/// `services` is the mapping of that name in a Compose file or a workflow job.
pub fn check_service_images(kind: &str, services: &Value, report: &mut CheckReport) {
    let built = iter_entries(services).filter(|(_, service)| !service["build"].is_null());
    let built: Vec<_> = built.filter_map(|(_, service)| service["image"].as_str()).collect();
    for (name, service) in iter_entries(services) {
        if let Some(image) = service["image"].as_str().filter(|image| !built.contains(image)) {
            check_image_tag(&format!("{kind} {}", quote_name(name)), image, report);
        }
    }
}

/// An image without a tag also resolves to `latest`.
pub fn check_image_tag(location: &str, image: &str, report: &mut CheckReport) {
    let name = image.rsplit('/').next().unwrap_or_default();
    let is_latest = name.split_once(':').is_none_or(|(_, tag)| tag == "latest");
    if is_latest && !image.contains(['$', '@']) && image != "scratch" {
        report.add(
            format!("{location} uses the `latest` tag of {}", quote_name(image)),
            "pin a version",
        );
    }
}
