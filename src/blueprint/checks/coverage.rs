//! Traceability: each feature has a requirement, and each requirement an implementation.

use super::report::{CheckReport, format_names, quote_name};
use crate::blueprint::model::{Design, DesignStage, NameMap, Requirements, Understanding};

pub fn check_requirements(
    document: &Requirements,
    understanding: &Understanding,
    report: &mut CheckReport,
) {
    let (functional, features) = (&document.functional_requirements, &understanding.core_features);
    if functional.is_empty() {
        return report.add("`functional_requirements` is empty", "add one for each feature");
    }
    report.check_names("requirement id", document.iter_ids());

    let known = NameMap::from_names(features.iter().map(|feature| &feature.id));
    for requirement in functional {
        let id = quote_name(&requirement.id);
        if requirement.text.trim().is_empty() {
            report.add(format!("{id} has no text"), "set its `text`");
        }
        if requirement.acceptance_criteria.iter().all(|text| !text.contains(char::is_alphanumeric))
        {
            report.add(format!("{id} has no acceptance criteria"), "add one that a test can prove");
        }
        for feature in requirement.features.iter().filter(|feature| !known.contains(feature)) {
            report.add(
                format!("{id} cites the unknown feature {}", quote_name(feature)),
                format!(
                    "the features are {}",
                    format_names(features.iter().map(|feature| &feature.id))
                ),
            );
        }
    }
    let cited =
        NameMap::from_names(functional.iter().flat_map(|requirement| &requirement.features));
    for feature in features.iter().filter(|feature| !cited.contains(&feature.id)) {
        report.add(
            format!(
                "no requirement covers {}, {}",
                quote_name(&feature.id),
                quote_name(&feature.text)
            ),
            "list its id in the `features` of a functional requirement, adding one if necessary",
        );
    }
}

pub fn check_citations(design: &Design, stage: DesignStage, report: &mut CheckReport) {
    let Some(requirements) = &design.requirements else { return };
    let known = NameMap::from_names(requirements.iter_ids());
    let components = design.architecture.iter().flat_map(|document| &document.components);
    let components = components
        .filter(|_| stage == DesignStage::Architecture)
        .map(|component| (component.name.clone(), &*component.requirements));
    for (part, ids) in components.chain(list_citations(design, stage)) {
        for id in ids.iter().filter(|id| !known.contains(id)) {
            report.add(
                format!("{} cites the unknown requirement {}", quote_name(&part), quote_name(id)),
                format!("the requirements are {}", format_names(requirements.iter_ids())),
            );
        }
    }
}

/// Reports uncited requirements to the API stage if there is one, else to the architecture stage.
pub fn check_coverage(design: &Design, stage: DesignStage, report: &mut CheckReport) {
    let Some(requirements) = &design.requirements else { return };
    let (responsible_stage, hint) = match design.requires_stage(DesignStage::Api) {
        true => (DesignStage::Api, "cite it in the endpoints that implement or trigger it"),
        false => (DesignStage::Architecture, "cite it in a command or an operation"),
    };
    if stage != responsible_stage || !design.has_implementation_documents() {
        return;
    }
    let parts = [DesignStage::Architecture, DesignStage::Database, DesignStage::Api]
        .map(|stage| list_citations(design, stage));
    let cited = NameMap::from_names(parts.iter().flatten().flat_map(|(_, ids)| *ids));
    for requirement in requirements
        .functional_requirements
        .iter()
        .filter(|requirement| !cited.contains(&requirement.id))
    {
        report.add(
            format!(
                "no endpoint, command, operation or entity implements {}",
                quote_name(&requirement.id)
            ),
            format!("{hint}, adding one if necessary"),
        );
    }
}

/// Returns the name and requirement ids of each element of the document for `stage` that can
/// implement a requirement. A component cannot: it says nothing of what to build.
fn list_citations(design: &Design, stage: DesignStage) -> Vec<(String, &[String])> {
    let commands = design.architecture.iter().flat_map(|document| &document.commands);
    let operations = design.architecture.iter().flat_map(|document| &document.operations);
    let entities = design.database.iter().flat_map(|document| &document.entities);
    let endpoints = design.api.iter().flat_map(|api| &api.endpoints);
    match stage {
        DesignStage::Architecture => {
            let commands = commands.map(|command| (command.name.clone(), &*command.requirements));
            commands
                .chain(operations.map(|item| (item.name.clone(), &*item.requirements)))
                .collect()
        }
        DesignStage::Database => {
            entities.map(|entity| (entity.name.clone(), &*entity.requirements)).collect()
        }
        DesignStage::Api => {
            endpoints.map(|endpoint| (endpoint.format_title(), &*endpoint.requirements)).collect()
        }
        DesignStage::Requirements | DesignStage::Devops => Vec::new(),
    }
}
