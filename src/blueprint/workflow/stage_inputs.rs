//! Formats the decisions of earlier documents, without their prose, as inputs for later stages.
//!
//! A stage reruns when the hash of this text changes. The hashes are stored, so changing a label
//! here makes every stored stage stale, unless a new `DigestFormat` introduces the change.

use std::fmt::Display;

use serde_json::json;

use crate::blueprint::checks;
use crate::blueprint::model::{
    Api, Architecture, Database, DeleteAction, Design, DesignStage, Devops, Endpoint, Entity,
    Field, Requirements, Understanding,
};
use crate::text::collapse_whitespace;

#[derive(Clone, Copy)]
pub enum StageInput {
    /// The idea and the complete confirmed understanding.
    Understanding,
    /// The fields of the understanding that the requirements do not restate.
    Scope,
    FunctionalRequirements,
    /// The non-functional requirements, constraints and assumptions.
    NonFunctionalRequirements,
    Architecture,
    Engine,
    Entities,
    Endpoints,
    Deployment,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DigestFormat {
    /// Omits `StageInput::format_details`. Used only to recognize stored hashes.
    Version1,
    Version2,
}

impl StageInput {
    pub const REVIEWER_INPUTS: [Self; 8] = [
        Self::Scope,
        Self::FunctionalRequirements,
        Self::NonFunctionalRequirements,
        Self::Architecture,
        Self::Engine,
        Self::Entities,
        Self::Endpoints,
        Self::Deployment,
    ];

    pub fn get_source_stage(self) -> Option<DesignStage> {
        match self {
            Self::Understanding | Self::Scope => None,
            Self::FunctionalRequirements | Self::NonFunctionalRequirements => {
                Some(DesignStage::Requirements)
            }
            Self::Architecture => Some(DesignStage::Architecture),
            Self::Engine | Self::Entities => Some(DesignStage::Database),
            Self::Endpoints => Some(DesignStage::Api),
            Self::Deployment => Some(DesignStage::Devops),
        }
    }

    fn format_lines(self, design: &Design) -> Option<Vec<String>> {
        Some(match self {
            Self::Understanding => {
                vec![format!("idea: {}", design.idea), format_understanding(&design.understanding)]
            }
            Self::Scope => format_scope(&design.understanding),
            Self::FunctionalRequirements => {
                format_functional_requirements(design.requirements.as_ref()?)
            }
            Self::NonFunctionalRequirements => {
                format_non_functional_requirements(design.requirements.as_ref()?)
            }
            Self::Architecture => format_architecture(design.architecture.as_ref()?),
            Self::Engine => vec![format!("engine: {}", design.database.as_ref()?.engine)],
            Self::Entities => format_entities(design.database.as_ref()?),
            Self::Endpoints => format_endpoints(design.api.as_ref()?),
            Self::Deployment => format_deployment(design.devops.as_ref()?),
        })
    }

    fn format_details(self, design: &Design) -> Option<Vec<String>> {
        Some(match self {
            Self::FunctionalRequirements => (design
                .requirements
                .as_ref()?
                .functional_requirements
                .iter())
            .map(|item| {
                format_labeled_list(&format!("{} criteria", item.id), &item.acceptance_criteria)
            })
            .collect(),
            Self::Scope => (design.understanding.list_details().into_iter())
                .map(|(label, text)| format_labeled_list(&label.to_lowercase(), [text]))
                .collect(),
            Self::Architecture => format_architecture_details(design.architecture.as_ref()?),
            Self::Entities => {
                design.database.as_ref()?.entities.iter().map(format_entity_rules).collect()
            }
            Self::Endpoints => format_shared_schemas(design.api.as_ref()?),
            _ => Vec::new(),
        })
    }
}

pub fn format_inputs(inputs: &[StageInput], design: &Design) -> String {
    format_digest(inputs, design, DigestFormat::Version2)
}

/// Concatenates `inputs`, with a heading per existing source document.
pub fn format_digest(inputs: &[StageInput], design: &Design, format: DigestFormat) -> String {
    let format_input = |input: &StageInput| {
        let details = input.format_details(design).filter(|_| format == DigestFormat::Version2);
        input.format_lines(design).into_iter().chain(details).flatten()
    };
    let format_section = |inputs: &[StageInput]| {
        let name = inputs[0].get_source_stage().map_or("project".into(), |stage| stage.to_string());
        let lines = inputs.iter().flat_map(format_input);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then(|| format!("# {name}\n{}\n", lines.join("\n")))
    };
    inputs
        .chunk_by(|a, b| a.get_source_stage() == b.get_source_stage())
        .filter_map(format_section)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Returns an empty string if `items` has no non-empty item.
fn format_labeled_list(label: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let items = items.into_iter().map(|item| collapse_whitespace(&item.to_string()));
    let items: Vec<_> = items.filter(|item| !item.is_empty()).collect();
    if items.is_empty() { String::new() } else { format!("{label}: {}", items.join("; ")) }
}

/// Omits the empty fields that format 1 lacks, so that its hashes remain valid.
fn format_understanding(understanding: &Understanding) -> String {
    let mut json = json!(understanding);
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|name, value| {
            let is_empty = *value == "" || *value == json!([]);
            !(is_empty && (name == "scope" || name.contains("_requirement")))
        });
    }
    json.to_string()
}

fn format_scope(understanding: &Understanding) -> Vec<String> {
    vec![
        format_labeled_list("title", [&understanding.title]),
        format_labeled_list("roles", &understanding.user_roles),
        format_labeled_list("out of scope", &understanding.out_of_scope),
        format_labeled_list("constraints", &understanding.constraints),
        format_labeled_list("integrations", &understanding.integrations),
        format_labeled_list("technology wanted", &understanding.technology_preferences),
    ]
}

fn format_functional_requirements(requirements: &Requirements) -> Vec<String> {
    requirements
        .functional_requirements
        .iter()
        .map(|item| format_labeled_list(&item.id, [&item.text]))
        .collect()
}

fn format_non_functional_requirements(requirements: &Requirements) -> Vec<String> {
    let non_functional = requirements.non_functional_requirements.iter();
    let rest = [
        format_labeled_list("constraints", &requirements.constraints),
        format_labeled_list("assumptions", &requirements.assumptions),
    ];
    non_functional.map(|item| format_labeled_list(&item.id, [&item.text])).chain(rest).collect()
}

fn format_architecture(architecture: &Architecture) -> Vec<String> {
    let components = architecture.components.iter();
    vec![
        format_labeled_list("runtime", [architecture.runtime]),
        format_labeled_list("database", [architecture.database]),
        format_labeled_list(
            "components",
            components.map(|item| format!("{} ({}, {})", item.name, item.kind, item.technology)),
        ),
        format_labeled_list("authentication", [&architecture.authentication]),
        format_labeled_list("security", &architecture.security),
        format_labeled_list("deployment", [&architecture.deployment]),
    ]
}

fn format_architecture_details(architecture: &Architecture) -> Vec<String> {
    let components = architecture
        .components
        .iter()
        .map(|item| format_labeled_list(&item.name, [&item.description]));
    let commands = architecture.commands.iter().map(|command| {
        let flags =
            command.flags.iter().map(|flag| format!("{} ({})", flag.name, flag.description));
        let details = [
            command.summary.clone(),
            command.requirements.join(", "),
            format_labeled_list("flags", flags),
            format_labeled_list("exit codes", &command.exit_codes),
        ];
        format_labeled_list(&format!("command {}", command.name), details)
    });
    let operations = architecture.operations.iter().map(|item| {
        format_labeled_list(
            &format!("{} {}", item.kind, item.name),
            [&item.description, &item.requirements.join(", ")],
        )
    });
    let interfaces = format_labeled_list("interfaces", &architecture.interfaces);
    [interfaces].into_iter().chain(components).chain(commands).chain(operations).collect()
}

fn format_entity_rules(entity: &Entity) -> String {
    let defaults = entity
        .fields
        .iter()
        .filter_map(|field| Some(format!("{} default {}", field.name, field.get_default_sql()?)));
    let actions = entity.fields.iter().filter(|field| field.on_delete != DeleteAction::Restrict);
    let actions = actions.map(|field| format!("{} on delete {}", field.name, field.on_delete));
    let unique = entity.indexes.iter().filter(|index| index.unique && !index.is_partial());
    let rules = defaults
        .chain(actions)
        .chain(unique.map(|index| index.describe()))
        .chain(entity.describe_rules());
    format_labeled_list(&format!("rules of {}", entity.name), rules)
}

fn format_shared_schemas(api: &Api) -> Vec<String> {
    let schemas = api
        .schemas
        .iter()
        .map(|schema| format_labeled_list(&format!("schema {}", schema.name), &schema.fields));
    let nested = api.extra_fields.iter().filter(|field| !field.schema.is_empty());
    let nested = nested.map(|field| {
        format!("{} is {}{}", field.name, field.schema, if field.array { "[]" } else { "" })
    });
    schemas.chain([format_labeled_list("nested", nested)]).collect()
}

fn format_entities(database: &Database) -> Vec<String> {
    let enums = database.enums.iter().map(|enum_type| {
        format_labeled_list(&format!("enum {}", enum_type.name), &enum_type.values)
    });
    let entities = (database.entities.iter()).map(|entity| {
        format_labeled_list(
            &format!("entity {}", entity.name),
            entity.fields.iter().map(format_field),
        )
    });
    enums.chain(entities).chain([format_labeled_list("rules", &database.constraints)]).collect()
}

fn format_field(field: &Field) -> String {
    let mut text = format!("{} {}", field.name, field.kind);
    if !field.references.is_empty() {
        text += &format!(" -> {}", field.references);
    }
    let flags = [(field.primary_key, " key"), (field.unique, " unique"), (field.nullable, " null")];
    text.extend(flags.into_iter().filter_map(|(applies, flag)| applies.then_some(flag)));
    text
}

fn format_endpoints(api: &Api) -> Vec<String> {
    let prefix = [
        format_labeled_list("authentication", [json!(api.authentication)]),
        format_labeled_list("authorization", [&api.authorization]),
    ];
    prefix.into_iter().chain(api.endpoints.iter().map(format_endpoint)).collect()
}

fn format_endpoint(endpoint: &Endpoint) -> String {
    let access = match (endpoint.public, endpoint.roles.is_empty()) {
        (true, _) => "public".into(),
        (false, true) => "signed in".into(),
        (false, false) => format_labeled_list("roles", [endpoint.roles.join(", ")]),
    };
    let fields = [
        endpoint.summary.clone(),
        endpoint.requirements.join(", "),
        access,
        format_labeled_list("entity", [&endpoint.entity]),
        format_labeled_list("in", [endpoint.request.join(", ")]),
        format_labeled_list("out", [endpoint.response.join(", ")]),
        format_labeled_list("filters", [endpoint.filters.join(", ")]),
        if endpoint.paginated { "paginated".into() } else { String::new() },
        format_labeled_list(
            "values",
            endpoint
                .enum_values
                .iter()
                .map(|usage| format!("{} in ({})", usage.field, usage.values.join(", "))),
        ),
        format_labeled_list("headers", endpoint.headers.iter().map(|header| &header.name)),
        format_labeled_list("statuses", &endpoint.statuses),
    ];
    format_labeled_list(&endpoint.format_title(), fields)
}

fn format_deployment(devops: &Devops) -> Vec<String> {
    fn filter_lines<'a>(file: &'a str, prefixes: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let lines = file.lines().map(|line| line.trim_start_matches([' ', '-']));
        lines.filter(|line| prefixes.iter().any(|prefix| line.starts_with(prefix)))
    }
    vec![
        format_labeled_list(
            "Dockerfile",
            filter_lines(&devops.dockerfile, &["FROM", "RUN", "EXPOSE", "CMD", "ENTRY"]),
        ),
        format_labeled_list(
            "Compose services",
            checks::list_compose_services(&devops.docker_compose),
        ),
        format_labeled_list(
            "Compose",
            filter_lines(&devops.docker_compose, &["image:", "build:", "command:"]),
        ),
        format_labeled_list("workflow", filter_lines(&devops.github_actions, &["uses:", "run:"])),
        format_labeled_list(
            "variables",
            devops.environment_variables.iter().map(|variable| &variable.name),
        ),
        format_labeled_list("strategy", [&devops.deployment_strategy]),
        format_labeled_list("health checks", &devops.health_checks),
        format_labeled_list("secrets", [&devops.secrets_management]),
    ]
}
