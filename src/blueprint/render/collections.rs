//! Renders a document store's schema, as one JSON Schema per collection.

use serde_json::{Map, Value, json};

use super::json_schema;
use super::names::sanitize_line;
use crate::blueprint::model::{Catalog, Field, Table};

const NOTE: &str = "This is a description, not a script. A document store does not enforce \
    references, and may not enforce schemas or unique indexes: the application must.";

pub fn render_schema(catalog: &Catalog) -> String {
    let collections: Vec<_> =
        catalog.tables.iter().map(|table| render_collection(catalog, table)).collect();
    format!("{:#}\n", json!({"note": NOTE, "collections": collections}))
}

fn render_collection(catalog: &Catalog, table: &Table) -> Value {
    let fields = &table.entity.fields;
    let properties: Map<_, _> = fields
        .iter()
        .map(|field| (sanitize_line(&field.name), render_property(catalog, field)))
        .collect();
    let unique =
        fields.iter().filter(|field| table.is_unique(field) && !table.is_single_key(field));
    let indexes =
        table.resolve_indexes().into_iter().map(|index| (list_names(index.fields), index.unique));
    let indexes = unique.map(|field| (list_names([field]), true)).chain(indexes);
    let indexes = indexes.map(|(fields, unique)| json!({"fields": fields, "unique": unique}));
    let references = fields.iter().filter_map(|field| {
        let (parent, key) = catalog.resolve_foreign_key(field)?;
        let (field, parent, key) = (
            sanitize_line(&field.name),
            sanitize_line(&parent.entity.name),
            sanitize_line(&key.name),
        );
        Some(json!({"field": field, "collection": parent, "key": key}))
    });
    json!({
        "name": sanitize_line(&table.entity.name),
        "key": list_names(table.primary_key.iter().copied()),
        "schema": {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "description": sanitize_line(&table.entity.description),
            "type": "object",
            "required": list_names(fields.iter().filter(|field| !field.is_nullable())),
            "properties": properties,
        },
        "indexes": indexes.collect::<Value>(),
        "references": references.collect::<Value>(),
    })
}

fn render_property(catalog: &Catalog, field: &Field) -> Value {
    if let Some(definition) = catalog.resolve_enum(field) {
        let values = definition.values.iter().map(|value| Value::from(sanitize_line(value)));
        let null = field.is_nullable().then_some(Value::Null);
        return json!({"enum": values.chain(null).collect::<Value>()});
    }
    let mut schema = json_schema::get_type_schema(field.kind);
    if let Some(kind) = schema.get_mut("type").filter(|_| field.is_nullable()) {
        *kind = json!([kind, "null"]);
    }
    schema
}

fn list_names<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Value {
    fields.into_iter().map(|field| sanitize_line(&field.name)).collect()
}
