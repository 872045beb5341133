//! The documents as the API returns them: each adds the fields of B2D's output schemas.

use schemars::JsonSchema;
use serde::Serialize;

use crate::blueprint::model::{self, Catalog, ComponentKind, DesignStage, Severity};
use crate::blueprint::render::RenderedFile;

#[derive(Serialize, JsonSchema)]
pub struct Requirements {
    #[serde(flatten)]
    document: model::Requirements,
    acceptance_criteria: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Architecture {
    #[serde(flatten)]
    document: model::Architecture,
    system_components: Vec<SystemComponent>,
    communication: Vec<String>,
    technology_stack: Vec<String>,
    deployment_architecture: String,
    mermaid_diagram: String,
}

#[derive(Serialize, JsonSchema)]
struct SystemComponent {
    name: String,
    #[serde(rename = "type")]
    kind: ComponentKind,
    description: String,
    technology: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Database {
    #[serde(flatten)]
    document: model::Database,
    database_technology: &'static str,
    relationships: Vec<String>,
    indexes: Vec<String>,
    /// Empty for a document store.
    sql_schema: String,
    erd_mermaid: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Api {
    #[serde(flatten)]
    document: model::Api,
    pagination: String,
    filtering: String,
    /// In YAML.
    openapi_spec: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Review {
    status: ReviewStatus,
    /// From 0 to 100.
    score: f64,
    issues: Vec<Issue>,
    artifacts_to_regenerate: Vec<DesignStage>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ReviewStatus {
    Approved,
    NeedsRevision,
}

#[derive(Serialize, JsonSchema)]
struct Issue {
    #[serde(flatten)]
    issue: model::Issue,
    source_decision: String,
    conflicting_artifact: DesignStage,
    conflicting_decision: String,
}

impl From<model::Requirements> for Requirements {
    fn from(document: model::Requirements) -> Self {
        let criteria = document.functional_requirements.iter().flat_map(|item| {
            item.acceptance_criteria.iter().map(|text| format!("{}: {text}", item.id))
        });
        Self { acceptance_criteria: criteria.collect(), document }
    }
}

impl Architecture {
    pub fn new(document: model::Architecture, files: &[RenderedFile]) -> Self {
        let components = document.components.iter().cloned();
        let connections = document.connections.iter();
        Self {
            technology_stack: components.clone().map(|component| component.technology).collect(),
            system_components: components
                .map(|model::Component { name, kind, description, technology, .. }| {
                    SystemComponent { name, kind, description, technology }
                })
                .collect(),
            communication: connections
                .map(|edge| format!("{} -> {}: {}", edge.from, edge.to, edge.label))
                .collect(),
            deployment_architecture: document.deployment.clone(),
            mermaid_diagram: find_file_text(files, "architecture.mmd"),
            document,
        }
    }
}

impl Database {
    pub fn new(document: model::Database, files: &[RenderedFile]) -> Self {
        let catalog = Catalog::new(&document);
        let (mut relationships, mut indexes) = (Vec::new(), Vec::new());
        for table in &catalog.tables {
            let name = &table.entity.name;
            for key in catalog.list_foreign_keys(table) {
                let fields: Vec<_> = key.fields.iter().map(|field| field.name.as_str()).collect();
                relationships.push(format!(
                    "{name} ({}) -> {}",
                    fields.join(", "),
                    key.parent.entity.name
                ));
            }
            indexes.extend(
                table.entity.indexes.iter().map(|index| format!("{name}: {}", index.describe())),
            );
        }
        Self {
            database_technology: document.engine.display_name(),
            relationships,
            indexes,
            sql_schema: find_file_text(files, "database.sql"),
            erd_mermaid: find_file_text(files, "erd.mmd"),
            document,
        }
    }
}

impl Api {
    pub fn new(document: model::Api, files: &[RenderedFile]) -> Self {
        let endpoints = document.endpoints.iter();
        let paginated = endpoints.clone().filter(|endpoint| endpoint.paginated);
        let filtered = endpoints.filter(|endpoint| !endpoint.filters.is_empty());
        let pagination =
            paginated.map(|endpoint| format!("{}: limit, offset", endpoint.format_title()));
        let filtering = filtered.map(|endpoint| {
            format!("{}: {}", endpoint.format_title(), endpoint.filters.join(", "))
        });
        Self {
            pagination: pagination.collect::<Vec<_>>().join("; "),
            filtering: filtering.collect::<Vec<_>>().join("; "),
            openapi_spec: find_file_text(files, "openapi.yaml"),
            document,
        }
    }
}

impl From<model::Review> for Review {
    fn from(model::Review { score, issues }: model::Review) -> Self {
        let blocking = issues.iter().filter(|issue| issue.severity == Severity::Blocking);
        let mut artifacts_to_regenerate: Vec<_> = blocking.map(|issue| issue.artifact).collect();
        artifacts_to_regenerate.sort();
        artifacts_to_regenerate.dedup();
        let status = match artifacts_to_regenerate[..] {
            [] => ReviewStatus::Approved,
            _ => ReviewStatus::NeedsRevision,
        };
        let issues = issues.into_iter().map(|issue| Issue {
            source_decision: issue.expected.clone(),
            conflicting_artifact: issue.artifact,
            conflicting_decision: issue.actual.clone(),
            issue,
        });
        Self { status, score, issues: issues.collect(), artifacts_to_regenerate }
    }
}

fn find_file_text(files: &[RenderedFile], name: &str) -> String {
    files.iter().find(|file| file.name == name).map(|file| file.text.clone()).unwrap_or_default()
}
