//! Renders a design to in-memory files, with no I/O.
//!
//! Rendering cannot fail. Unresolved references are omitted from machine-readable files, and the
//! checks report them.

mod collections;
mod commands;
mod json_schema;
mod markdown;
mod mermaid;
mod names;
mod openapi;
mod openapi_schemas;
mod pages;
mod prd;
mod prd_notes;
mod sql;
#[cfg(test)]
mod tests;

pub use self::prd_notes::{PrdNotes, parse_open_issues};
use self::sql::Dialect;
use super::model::{Catalog, Design};
use crate::text;

pub struct RenderedFile {
    /// A constant, never derived from model output.
    pub name: &'static str,
    pub text: String,
}

/// Renders the documents that exist in `design`. `prd.md` requires all that apply.
pub fn render_files(design: &Design, notes: &PrdNotes) -> Vec<RenderedFile> {
    let mut files = Vec::new();
    let mut add = |name, text| files.push(RenderedFile { name, text });
    let catalog = design.database.as_ref().map(Catalog::new);

    add("overview.md", pages::render_overview(design));
    if let Some(requirements) = &design.requirements {
        add("requirements.md", pages::render_requirements(requirements));
    }
    if let Some(architecture) = &design.architecture {
        let diagram = mermaid::render_flowchart(architecture);
        add("architecture.md", pages::render_architecture(architecture, &diagram));
        add("architecture.mmd", diagram);
        if !architecture.commands.is_empty() {
            add("commands.md", commands::render_page(&architecture.commands));
        }
    }
    if let Some(catalog) = &catalog {
        let (engine, diagram) = (catalog.database.engine, mermaid::render_er_diagram(catalog));
        add("database.md", pages::render_database(catalog, &diagram));
        let schema = match Dialect::from_engine(engine) {
            Some(dialect) => sql::render_schema(catalog, dialect),
            None => collections::render_schema(catalog),
        };
        add(names::get_schema_file_name(engine), schema);
        add("erd.mmd", diagram);
    }
    if let Some(api) = &design.api {
        add("api.md", pages::render_api(api));
        add("openapi.yaml", openapi::render_document(design, api, catalog.as_ref()));
    }
    if let Some(devops) = &design.devops {
        add("devops.md", pages::render_devops(devops));
        for (name, text) in devops.list_written_files() {
            add(name, text::sanitize_controls(&text).into_owned());
        }
    }
    if let Some(prd) = prd::render_prd(design, notes) {
        add("prd.md", prd);
    }
    files
}
