//! Renders one Markdown page per document.

use super::markdown::{
    Page, escape_text, format_code, format_diagram, format_fields, format_link, format_list,
    format_paragraphs, format_table, format_text_list, join_code, join_non_empty, join_text,
};
use super::names::{get_schema_file_name, get_title};
use crate::blueprint::model::{
    Api, Architecture, Authentication, Catalog, DeleteAction, Design, Devops, Endpoint, Field,
    FieldType, Item, Requirements, Status, Table, Understanding,
};

pub fn render_overview(design: &Design) -> String {
    let understanding = &design.understanding;
    let mut page = Page::new(&escape_text(&get_title(design)));
    page.push_block(&format_paragraphs(&understanding.summary));
    page.push_section("The idea", &format_paragraphs(&design.idea));
    page.push_section("Problem", &format_paragraphs(&understanding.problem));
    page.push_section("Users", &format_text_list(&understanding.target_users));
    page.push_section("Roles", &format_text_list(&understanding.user_roles));
    page.push_section("Goals", &format_text_list(&understanding.business_goals));
    page.push_section("Features", &render_items(&understanding.core_features));
    page.push_section("Stated needs", &render_details(understanding));
    page.push_section("Out of scope", &format_text_list(&understanding.out_of_scope));
    page.push_section("Constraints", &format_text_list(&understanding.constraints));
    page.push_section("Integrations", &format_text_list(&understanding.integrations));
    page.push_section(
        "Preferred technology",
        &format_text_list(&understanding.technology_preferences),
    );
    page.push_section("Assumptions", &format_text_list(&understanding.assumptions));
    page.into_string()
}

pub fn render_details(understanding: &Understanding) -> String {
    let details = understanding.list_details().into_iter();
    format_list(details.map(|(label, text)| format!("{label}: {}", escape_text(&text))))
}

pub fn render_items(items: &[Item]) -> String {
    format_list(
        items.iter().map(|item| format!("{}: {}", escape_text(&item.id), escape_text(&item.text))),
    )
}

pub fn render_requirements(requirements: &Requirements) -> String {
    let mut page = Page::new("Requirements");
    page.push_heading("Functional requirements");
    for requirement in &requirements.functional_requirements {
        page.push_subheading(&escape_text(&requirement.id));
        page.push_block(&format_paragraphs(&requirement.text));
        page.push_block(&format_fields([("Features", join_text(&requirement.features))]));
        push_acceptance_criteria(&mut page, &requirement.acceptance_criteria);
    }
    page.push_section(
        "Non-functional requirements",
        &render_items(&requirements.non_functional_requirements),
    );
    page.push_section("User stories", &format_text_list(&requirements.user_stories));
    page.push_section("Constraints", &format_text_list(&requirements.constraints));
    page.push_section("Assumptions", &format_text_list(&requirements.assumptions));
    page.into_string()
}

pub fn push_acceptance_criteria(page: &mut Page, criteria: &[String]) {
    if !criteria.is_empty() {
        page.push_block("Acceptance criteria:");
        page.push_block(&format_text_list(criteria));
    }
}

pub fn render_architecture(architecture: &Architecture, flowchart: &str) -> String {
    let mut page = Page::new("Architecture");
    page.push_block(&render_stack(architecture));
    page.push_block(&format_diagram(flowchart));
    page.push_section("Components", &render_components(architecture));
    let connections = architecture.connections.iter();
    let rows = connections
        .map(|edge| [escape_text(&edge.from), escape_text(&edge.to), escape_text(&edge.label)]);
    page.push_section("Connections", &format_table(["From", "To", "How"], rows));
    let rows = architecture.operations.iter().map(|operation| {
        let (name, description) =
            (escape_text(&operation.name), escape_text(&operation.description));
        [name, operation.kind.to_string(), description, join_text(&operation.requirements)]
    });
    page.push_section(
        "Operations",
        &format_table(["Operation", "Kind", "Behavior", "Requirements"], rows),
    );
    page.push_section("Authentication", &format_paragraphs(&architecture.authentication));
    page.push_section("Security", &format_text_list(&architecture.security));
    page.push_section("Scalability", &format_text_list(&architecture.scalability));
    page.push_section("Deployment", &format_paragraphs(&architecture.deployment));
    page.into_string()
}

pub fn render_stack(architecture: &Architecture) -> String {
    let interfaces =
        architecture.interfaces.iter().map(|interface| interface.display_name().into());
    format_fields([
        ("Runtime", architecture.runtime.display_name().into()),
        ("Database", architecture.database.display_name().into()),
        ("Interfaces", join_non_empty(interfaces, ", ")),
    ])
}

pub fn render_components(architecture: &Architecture) -> String {
    let rows = architecture.components.iter().map(|component| {
        let (name, technology) = (escape_text(&component.name), escape_text(&component.technology));
        let requirements = join_text(&component.requirements);
        [
            name,
            component.kind.to_string(),
            technology,
            escape_text(&component.description),
            requirements,
        ]
    });
    format_table(["Component", "Kind", "Technology", "Purpose", "Requirements"], rows)
}

pub fn render_database(catalog: &Catalog, erd: &str) -> String {
    let database = catalog.database;
    let mut page = Page::new("Database");
    let (engine, schema) =
        (database.engine.display_name(), format_link(get_schema_file_name(database.engine)));
    page.push_block(&format!("The data is stored in {engine}. The schema is in {schema}."));
    page.push_block(&format_diagram(erd));
    let rows = database.enums.iter().map(|item| [format_code(&item.name), join_code(&item.values)]);
    page.push_section("Enums", &format_table(["Enum", "Values"], rows));
    page.push_heading("Entities");
    for table in &catalog.tables {
        let entity = table.entity;
        page.push_subheading(&format_code(&entity.name));
        page.push_block(&format_paragraphs(&entity.description));
        let row = |field: &Field| {
            [format_code(&field.name), format_field_type(field), format_constraints(table, field)]
        };
        page.push_block(&format_table(["Field", "Type", "Rules"], entity.fields.iter().map(row)));
        let indexes = |unique: bool| {
            let indexes =
                entity.indexes.iter().filter(|index| index.unique == unique && !index.is_partial());
            join_non_empty(indexes.map(|index| format!("({})", join_code(&index.fields))), ", ")
        };
        page.push_block(&format_fields([
            ("Unique indexes", indexes(true)),
            ("Indexes", indexes(false)),
            (
                "Rules",
                join_non_empty(entity.describe_rules().iter().map(|rule| format_code(rule)), "; "),
            ),
            ("Requirements", join_text(&entity.requirements)),
        ]));
    }
    page.push_section(
        "Rules that the schema does not enforce",
        &format_text_list(&database.constraints),
    );
    page.into_string()
}

pub fn format_field_type(field: &Field) -> String {
    match field.kind {
        FieldType::Enum => format!("enum {}", format_code(&field.references)),
        kind => kind.to_string(),
    }
}

pub fn format_constraints(table: &Table, field: &Field) -> String {
    let rules = [
        field.primary_key.then(|| "primary key".into()),
        (table.is_unique(field) && !table.is_single_key(field)).then(|| "unique".into()),
        field.is_nullable().then(|| "optional".into()),
        field.get_foreign_key().map(|target| format!("refers to {}", format_code(target))),
        (field.on_delete != DeleteAction::Restrict && field.get_foreign_key().is_some())
            .then(|| format!("on delete {}", field.on_delete)),
        field.get_default_sql().map(|sql| format!("default {}", format_code(&sql))),
    ];
    join_non_empty(rules.into_iter().flatten(), ", ")
}

pub fn render_api(api: &Api) -> String {
    let mut page = Page::new("API");
    let authentication = match api.authentication {
        Authentication::Bearer => "Callers send a bearer token.",
        Authentication::Cookie => "Callers send the cookie `session`.",
        Authentication::ApiKey => "Callers send a key in the header `X-API-Key`.",
        Authentication::None => "There is no authentication.",
    };
    page.push_block(&format!("{authentication} The types are in {}.", format_link("openapi.yaml")));
    page.push_section("Authorization", &format_paragraphs(&api.authorization));
    page.push_section("Errors", &format_text_list(&api.error_handling));
    if api.endpoints.iter().any(|endpoint| endpoint.paginated) {
        page.push_section(
            "Lists",
            "A list takes `limit` and `offset`, and returns `items` and `total`.",
        );
    }
    let rows = api.schemas.iter().map(|schema| {
        [format_code(&schema.name), format_code(&schema.entity), join_code(&schema.fields)]
    });
    page.push_section("Shared schemas", &format_table(["Schema", "Entity", "Fields"], rows));
    page.push_heading("Endpoints");
    for endpoint in &api.endpoints {
        page.push_subheading(&format_code(&endpoint.format_title()));
        page.push_block(&format_paragraphs(&endpoint.summary));
        page.push_block(&format_fields(list_endpoint_details(api, endpoint)));
        page.push_block(&format_fields([("Requirements", join_text(&endpoint.requirements))]));
    }
    page.into_string()
}

/// Returns labels and their Markdown values, which may be empty.
pub fn list_endpoint_details(api: &Api, endpoint: &Endpoint) -> [(&'static str, String); 8] {
    let values = endpoint.enum_values.iter();
    let values = values
        .map(|usage| format!("{} is {}", format_code(&usage.field), join_code(&usage.values)));
    let headers = endpoint
        .headers
        .iter()
        .map(|header| format!("{} ({})", format_code(&header.name), header.direction));
    let response = if endpoint.paginated { "Response, a list" } else { "Response" };
    [
        ("Who", format_allowed_roles(api, endpoint)),
        ("Entity", format_code(&endpoint.entity)),
        ("Request", join_code(&endpoint.request)),
        ("Filters", join_code(&endpoint.filters)),
        (response, join_code(&endpoint.response)),
        ("Values", join_non_empty(values, "; ")),
        ("Headers", join_non_empty(headers, ", ")),
        ("Statuses", join_statuses(&endpoint.statuses)),
    ]
}

pub fn join_statuses(statuses: &[Status]) -> String {
    join_non_empty(statuses.iter().map(|status| escape_text(&status.to_string())), ", ")
}

fn format_allowed_roles(api: &Api, endpoint: &Endpoint) -> String {
    match &endpoint.roles[..] {
        [] if api.is_public(endpoint) => "anyone".into(),
        [] => "any signed-in user".into(),
        roles => join_text(roles),
    }
}

pub fn render_devops(devops: &Devops) -> String {
    let mut page = Page::new("DevOps");
    let links = devops.list_written_files().into_iter().map(|(name, _)| format_link(name));
    page.push_block(&format!(
        "Read these untested drafts before you use them: {}. The workflow takes effect once it \
         is moved to `.github/workflows/`.",
        join_non_empty(links, ", ")
    ));
    page.push_section("Deployment", &format_paragraphs(&devops.deployment_strategy));
    page.push_section("Pipeline", &format_paragraphs(&devops.ci_cd_pipeline));
    let rows = devops
        .environment_variables
        .iter()
        .map(|variable| [format_code(&variable.name), escape_text(&variable.purpose)]);
    page.push_section("Environment variables", &format_table(["Variable", "Purpose"], rows));
    page.push_section("Secrets", &format_paragraphs(&devops.secrets_management));
    page.push_section("Health checks", &format_text_list(&devops.health_checks));
    page.push_section("Logging", &format_paragraphs(&devops.logging));
    page.push_section("Monitoring", &format_paragraphs(&devops.monitoring));
    page.into_string()
}
