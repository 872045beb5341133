//! Static checks of a design, which need no model request.
//!
//! Each finding causes a paid repair request, so the checks avoid false positives.

mod access;
mod api;
mod architecture;
mod coverage;
mod database;
mod database_rules;
mod devops;
mod report;
mod secrets;
mod technology;
#[cfg(test)]
pub(super) mod tests;

use serde::Serialize;

pub use self::devops::list_compose_services;
use self::report::CheckReport;
pub use self::report::Finding;
use super::model::{Catalog, Design, DesignStage};

/// Checks the existing documents. A finding never depends on a document later than its stage's,
/// except that coverage is checked only once the database and API that apply exist.
pub fn check_design(design: &Design) -> Vec<Finding> {
    let catalog = design.database.as_ref().map(Catalog::new);
    let architecture = design.architecture.as_ref();
    let findings = [
        run_checks(DesignStage::Requirements, &design.requirements, |document, report| {
            coverage::check_requirements(document, &design.understanding, report);
        }),
        run_checks(DesignStage::Architecture, &design.architecture, |document, report| {
            architecture::check_architecture(document, report);
            coverage::check_citations(design, DesignStage::Architecture, report);
            coverage::check_coverage(design, DesignStage::Architecture, report);
        }),
        run_checks(DesignStage::Database, &design.database, |_, report| {
            if let Some(catalog) = &catalog {
                database::check_database(catalog, architecture, report);
                database_rules::check_rules(catalog, report);
            }
            coverage::check_citations(design, DesignStage::Database, report);
        }),
        run_checks(DesignStage::Api, &design.api, |document, report| {
            api::check_api(document, catalog.as_ref(), &design.understanding.user_roles, report);
            coverage::check_citations(design, DesignStage::Api, report);
            coverage::check_coverage(design, DesignStage::Api, report);
            access::check_access(document, catalog.as_ref(), report);
            devops::check_health_endpoint(design, DesignStage::Api, report);
        }),
        run_checks(DesignStage::Devops, &design.devops, |document, report| {
            devops::check_devops(document, architecture, report);
            devops::check_health_endpoint(design, DesignStage::Devops, report);
        }),
    ];
    findings.concat()
}

/// Runs the secret scan and `checks` on `document`, if it exists.
fn run_checks<T: Serialize>(
    stage: DesignStage,
    document: &Option<T>,
    checks: impl FnOnce(&T, &mut CheckReport),
) -> Vec<Finding> {
    let mut report = CheckReport::default();
    if let Some(document) = document {
        secrets::check_tokens(&serde_json::to_value(document).unwrap_or_default(), &mut report);
        checks(document, &mut report);
    }
    report.into_findings(stage)
}
