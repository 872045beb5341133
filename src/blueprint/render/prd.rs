//! Renders `prd.md`, from which `init` plans tasks. Each requirement lists its implementation.

use std::collections::{HashMap, HashSet};

use super::markdown::{
    Page, escape_text, format_code, format_link, format_list, format_paragraphs, format_table,
    format_text_list, join_code, join_non_empty,
};
use super::names::{get_schema_file_name, get_title};
use super::pages;
use super::prd_notes::PrdNotes;
use crate::blueprint::model::{Catalog, Design, Devops, Runtime, Table, normalize_name};
use crate::process::platform::PYTEST;
use crate::text;

pub fn render_prd(design: &Design, notes: &PrdNotes) -> Option<String> {
    let understanding = &design.understanding;
    let requirements = design.requirements.as_ref()?;
    let architecture = design.architecture.as_ref()?;
    let devops = design.devops.as_ref().filter(|_| design.has_implementation_documents())?;

    let mut page = Page::new(&escape_text(&get_title(design)));
    page.push_block(&format_paragraphs(&understanding.summary));
    notes.push_open_issues(&mut page);
    page.push_section("Problem", &format_paragraphs(&understanding.problem));
    page.push_section("Roles", &format_text_list(&understanding.user_roles));
    page.push_heading("The design");
    page.push_block(
        "These files in this directory specify the design. Implement it with their names. Each \
         task cites the ids of the requirements that it meets, and the files that it needs.",
    );
    page.push_block(&render_file_table(design, devops));
    page.push_section("Stack", &pages::render_stack(architecture));
    let command = get_test_command(architecture.runtime, devops);
    page.push_block(&format!("The tests must run from the project's root, with `{command}`."));
    page.push_block(&pages::render_components(architecture));

    let citations = Citations::new(design);
    page.push_heading("Functional requirements");
    for requirement in &requirements.functional_requirements {
        page.push_subheading(&escape_text(&requirement.id));
        page.push_block(&format_paragraphs(&requirement.text));
        page.push_block(&citations.format_elements(&requirement.id));
        pages::push_acceptance_criteria(&mut page, &requirement.acceptance_criteria);
    }

    let non_functional = pages::render_items(&requirements.non_functional_requirements);
    page.push_section("Non-functional requirements", &non_functional);
    page.push_section(
        "Rules that the schema does not enforce",
        &format_text_list(design.database.as_ref().map_or(&[], |database| &database.constraints)),
    );
    page.push_section("Stated needs", &pages::render_details(understanding));
    page.push_section("Integrations", &format_text_list(&understanding.integrations));
    page.push_section(
        "Constraints",
        &render_merged_list(&understanding.constraints, &requirements.constraints),
    );
    page.push_section(
        "Assumptions",
        &render_merged_list(&understanding.assumptions, &requirements.assumptions),
    );
    page.push_section("Out of scope", &format_text_list(&understanding.out_of_scope));
    notes.push_revisions(&mut page);
    Some(page.into_string())
}

/// `init` uses this command as the check. Without it, `init` might select the frontend's tests.
fn get_test_command(runtime: Runtime, devops: &Devops) -> &'static str {
    match runtime {
        Runtime::Node => "npm test",
        Runtime::Python => PYTEST,
        Runtime::Go => "go test ./...",
        Runtime::Rust => "cargo test",
        Runtime::Java if devops.dockerfile.contains("gradle") => "./gradlew test",
        Runtime::Java => "mvn test",
        Runtime::Dotnet => "dotnet test",
        Runtime::Ruby => "bundle exec rake test",
        Runtime::Php | Runtime::Other => "make test",
    }
}

fn render_file_table(design: &Design, devops: &Devops) -> String {
    let has_commands = design.architecture.iter().any(|document| !document.commands.is_empty());
    let schema_file =
        design.database.as_ref().map(|database| get_schema_file_name(database.engine));
    let devops_files = devops.list_written_files().into_iter().map(|(name, _)| name);
    let rows = [
        (Some(vec!["overview.md"]), "The users, goals and features"),
        (Some(vec!["requirements.md"]), "The requirements and user stories"),
        (Some(vec!["architecture.md", "architecture.mmd"]), "The components and their connections"),
        (has_commands.then(|| vec!["commands.md"]), "The commands, flags and exit codes"),
        (
            schema_file.map(|name| vec!["database.md", name, "erd.mmd"]),
            "The entities, and their schema",
        ),
        (design.api.as_ref().map(|_| vec!["api.md", "openapi.yaml"]), "The endpoints"),
        (
            Some(["devops.md"].into_iter().chain(devops_files).collect()),
            "Build and deployment; untested drafts",
        ),
    ];
    let rows = rows.into_iter().filter_map(|(files, description)| {
        Some([join_non_empty(files?.into_iter().map(format_link), ", "), description.to_owned()])
    });
    format_table(["Files", "Contents"], rows)
}

fn render_merged_list(first: &[String], second: &[String]) -> String {
    let mut seen = HashSet::new();
    format_list(
        first
            .iter()
            .chain(second)
            .filter(|text| seen.insert(normalize_name(text)))
            .map(|text| escape_text(text)),
    )
}

/// Maps each requirement id to a one-line description of each element that cites it.
#[derive(Default)]
struct Citations(HashMap<String, Vec<String>>);

impl Citations {
    fn new(design: &Design) -> Self {
        let mut citations = Self::default();
        if let Some(architecture) = &design.architecture {
            for component in &architecture.components {
                citations.add(
                    &component.requirements,
                    format!("Component: {}", escape_text(&component.name)),
                );
            }
            for command in &architecture.commands {
                let details = [
                    ("Flags", join_code(command.flags.iter().map(|flag| &flag.name))),
                    ("Exit codes", pages::join_statuses(&command.exit_codes)),
                ];
                citations.add(
                    &command.requirements,
                    format_element("Command", &command.name, &command.summary, details),
                );
            }
            for operation in &architecture.operations {
                let kind = text::capitalize_first(&operation.kind.to_string());
                citations.add(
                    &operation.requirements,
                    format_element(&kind, &operation.name, &operation.description, []),
                );
            }
        }
        if let Some(catalog) = design.database.as_ref().map(Catalog::new) {
            for table in &catalog.tables {
                citations.add(&table.entity.requirements, format_entity(&catalog, table));
            }
        }
        if let Some(api) = &design.api {
            for endpoint in &api.endpoints {
                let details = pages::list_endpoint_details(api, endpoint);
                citations.add(
                    &endpoint.requirements,
                    format_element(
                        "Endpoint",
                        &endpoint.format_title(),
                        &endpoint.summary,
                        details,
                    ),
                );
            }
        }
        citations
    }

    fn add(&mut self, ids: &[String], description: String) {
        for id in ids {
            self.0.entry(normalize_name(id)).or_default().push(description.clone());
        }
    }

    fn format_elements(&self, id: &str) -> String {
        format_list(self.0.get(&normalize_name(id)).into_iter().flatten().cloned())
    }
}

fn format_entity(catalog: &Catalog, table: &Table) -> String {
    let entity = table.entity;
    let fields = entity.fields.iter().map(|field| {
        let values = catalog
            .resolve_enum(field)
            .map(|definition| format!("one of {}", join_code(&definition.values)));
        let kind = values.unwrap_or_else(|| pages::format_field_type(field));
        let details = join_non_empty([kind, pages::format_constraints(table, field)], ", ");
        format!("{} ({details})", format_code(&field.name))
    });
    let unique = entity.indexes.iter().filter(|index| index.unique && !index.is_partial());
    let rules = unique.map(|index| index.describe()).chain(entity.describe_rules());
    let details = [
        ("Fields", join_non_empty(fields, ", ")),
        ("Rules", join_non_empty(rules.map(|rule| format_code(&rule)), "; ")),
    ];
    format_element("Entity", &entity.name, &entity.description, details)
}

/// `name` and `summary` are plain text, and the values of `details` are Markdown.
fn format_element<const N: usize>(
    kind: &str,
    name: &str,
    summary: &str,
    details: [(&str, String); N],
) -> String {
    let details = details.into_iter().filter(|(_, value)| !value.is_empty());
    let details = details.map(|(label, value)| format!("{label}: {value}"));
    let heading =
        [format!("{kind}: {}", format_code(name)), escape_text(summary.trim_end_matches('.'))];
    join_non_empty(heading.into_iter().chain(details), ". ")
}
