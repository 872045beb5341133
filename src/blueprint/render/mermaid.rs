//! Mermaid diagrams. Every label is quoted, so that no name is parsed as a keyword.

use super::markdown::{escape_with, join_non_empty};
use crate::blueprint::model::{Architecture, Catalog, ComponentKind, Field, NameMap, Table};

pub fn render_flowchart(architecture: &Architecture) -> String {
    let components = architecture.components.iter().zip(1..);
    let numbers: NameMap<usize> =
        components.clone().map(|(component, number)| (&component.name, number)).collect();
    let mut diagram = String::from("flowchart LR\n");
    for (component, number) in components {
        let (open, close) = match component.kind {
            ComponentKind::Frontend => ("(", ")"),
            ComponentKind::Backend | ComponentKind::Service => ("[", "]"),
            ComponentKind::Database => ("[(", ")]"),
            ComponentKind::External => ("{{", "}}"),
            ComponentKind::Infrastructure => ("[[", "]]"),
        };
        let text = quote_label(&join_non_empty(
            [escape_label(&component.name), escape_label(&component.technology)],
            "<br>",
        ));
        diagram += &format!("    c{number}{open}{text}{close}\n");
    }
    for connection in &architecture.connections {
        let Some((from, to)) = numbers.get(&connection.from).zip(numbers.get(&connection.to))
        else {
            continue;
        };
        diagram += &match escape_label(&connection.label) {
            text if text.is_empty() => format!("    c{from} --> c{to}\n"),
            text => format!("    c{from} -->|{}| c{to}\n", quote_label(&text)),
        };
    }
    diagram
}

pub fn render_er_diagram(catalog: &Catalog) -> String {
    let name = |name: &str| quote_label(&escape_label(name));
    let (mut entities, mut relationships) = (String::new(), String::new());
    for table in &catalog.tables {
        let child = name(&table.entity.name);
        entities += &format!("    {child} {{\n");
        for field in &table.entity.fields {
            entities += &format!("        {}\n", render_attribute(table, field));
            if let Some((parent, _)) = catalog.resolve_foreign_key(field) {
                let parents = if field.is_nullable() { "|o" } else { "||" };
                let children = if table.is_unique(field) { "o|" } else { "o{" };
                let (parent, key) = (name(&parent.entity.name), name(&field.name));
                relationships += &format!("    {parent} {parents}--{children} {child} : {key}\n");
            }
        }
        entities += "    }\n";
        for key in catalog.list_foreign_keys(table).iter().filter(|key| key.fields.len() > 1) {
            let parents =
                if key.fields.iter().any(|field| field.is_nullable()) { "|o" } else { "||" };
            let fields = join_non_empty(key.fields.iter().map(|field| field.name.clone()), ", ");
            let (parent, label) = (name(&key.parent.entity.name), name(&fields));
            relationships += &format!("    {parent} {parents}--o{{ {child} : {label}\n");
        }
    }
    format!("erDiagram\n{entities}{relationships}")
}

/// Attribute names cannot be quoted, so a name that is no identifier is moved to the comment.
fn render_attribute(table: &Table, field: &Field) -> String {
    let is_identifier_char =
        |c: char| c.is_alphanumeric() && (c.is_ascii() || ('À'..'\u{ffff}').contains(&c));
    let mut token = field.name.trim().replace(|c| !is_identifier_char(c), "_");
    let start = token.split(|c: char| !c.is_ascii()).next().unwrap_or_default().to_lowercase();
    if !token.starts_with(|c: char| !c.is_ascii_digit()) || ["pk", "fk", "uk"].contains(&&*start) {
        token.insert(0, '_');
    }
    let keys = [
        ("PK", field.primary_key),
        ("FK", field.get_foreign_key().is_some()),
        ("UK", table.is_unique(field) && !table.is_single_key(field)),
    ];
    let keys =
        join_non_empty(keys.iter().filter(|(_, is)| *is).map(|(key, _)| key.to_string()), ", ");
    let comment =
        if token == field.name { String::new() } else { quote_label(&escape_label(&field.name)) };
    join_non_empty([field.kind.to_string(), token, keys, comment], " ")
}

/// Labels are parsed as Markdown and as HTML. Mermaid's entity codes are inert in both.
fn escape_label(text: &str) -> String {
    let label = escape_with(text, |c, is_markup| {
        let is_syntax = matches!(c, '"' | '%' | ':' | ';' | '>' | '&' | '{' | '}');
        (is_markup || is_syntax).then(|| format!("#{};", u32::from(c)))
    });
    // Mermaid parses any line that contains `direction LR`, even quoted, as a statement.
    let tokens = label.split_inclusive(' ').map(|token| match token.strip_suffix(' ') {
        Some(token) if token.to_lowercase().ends_with("direction") => format!("{token}#32;"),
        _ => token.to_owned(),
    });
    tokens.collect()
}

/// Mermaid rejects an empty string, so an empty `label` becomes a space.
fn quote_label(label: &str) -> String {
    format!("\"{}\"", if label.is_empty() { "#32;" } else { label })
}
