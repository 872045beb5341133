//! Renders the OpenAPI schemas of fields, bodies and shared components.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::json_schema;
use super::names::{make_substitute_name, sanitize_line};
use crate::blueprint::model::{
    Api, Catalog, Direction, Endpoint, ExtraField, Field, FieldType, Method, NameMap, SharedSchema,
    Table, normalize_name,
};
use crate::text;

/// Resolves field names against one entity and the API's `extra_fields`.
pub struct SchemaRenderer<'a> {
    api: &'a Api,
    catalog: Option<&'a Catalog<'a>>,
    pub table: Option<&'a Table<'a>>,
    extra_fields: NameMap<&'a ExtraField>,
    /// The endpoint's `enum_values`, by field name.
    accepted: NameMap<&'a [String]>,
    /// Whether every field of the request is optional.
    is_partial: bool,
}

pub fn render_components<'a>(api: &'a Api, catalog: Option<&'a Catalog<'a>>) -> Value {
    let enums = catalog.iter().flat_map(|catalog| &catalog.database.enums);
    let enums = enums.map(|item| (get_component_name(&item.name), make_enum_schema(&item.values)));
    let objects = api.schemas.iter().map(|schema| {
        let renderer = SchemaRenderer::new(api, catalog, &schema.entity);
        (
            renderer.get_schema_name(schema),
            renderer.render_object(&schema.fields, Direction::Response),
        )
    });
    json!({"schemas": enums.chain(objects).collect::<Map<_, _>>()})
}

fn get_component_name(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    match name.trim() {
        name if !name.is_empty() && name.chars().all(is_allowed) => name.into(),
        name => text::make_slug(name),
    }
}

fn make_enum_schema<'a>(values: impl IntoIterator<Item = &'a String>) -> Value {
    let mut seen = HashSet::new();
    let values = values
        .into_iter()
        .map(|value| sanitize_line(value))
        .filter(|value| seen.insert(value.clone()));
    json!({"type": "string", "enum": values.collect::<Value>()})
}

impl<'a> SchemaRenderer<'a> {
    fn new(api: &'a Api, catalog: Option<&'a Catalog<'a>>, entity: &str) -> Self {
        Self {
            api,
            catalog,
            table: catalog.and_then(|catalog| catalog.find_table(entity)),
            extra_fields: api.extra_fields.iter().map(|field| (&field.name, field)).collect(),
            accepted: std::iter::empty::<(&str, _)>().collect(),
            is_partial: false,
        }
    }

    pub fn for_endpoint(
        api: &'a Api,
        catalog: Option<&'a Catalog<'a>>,
        endpoint: &'a Endpoint,
    ) -> Self {
        let accepted = endpoint.enum_values.iter().map(|usage| (&usage.field, &usage.values[..]));
        Self {
            accepted: accepted.collect(),
            is_partial: endpoint.method == Method::Patch,
            ..Self::new(api, catalog, &endpoint.entity)
        }
    }

    pub fn render_body(&self, names: &[String], direction: Direction) -> Value {
        let Some(schema) = self.api.find_body_schema(names) else {
            return self.render_object(names, direction);
        };
        let is_restricted = schema.fields.iter().any(|name| self.accepted.contains(name));
        if direction == Direction::Request && (self.is_partial || is_restricted) {
            return self.render_object(&schema.fields, direction);
        }
        self.render_reference(&schema.name).unwrap_or_else(|| json!({}))
    }

    /// Returns `None` unless `name` is a shared schema.
    pub fn render_reference(&self, name: &str) -> Option<Value> {
        let name = self.get_schema_name(self.api.find_schema(name)?);
        Some(json!({"$ref": format!("#/components/schemas/{name}")}))
    }

    /// Shared schemas and enums have one namespace.
    fn get_schema_name(&self, schema: &SharedSchema) -> String {
        let name = get_component_name(&schema.name);
        let mut enums = self.catalog.iter().flat_map(|catalog| &catalog.database.enums);
        let is_enum_name = enums.any(|definition| get_component_name(&definition.name) == name);
        if is_enum_name { make_substitute_name(&name) } else { name }
    }

    fn render_object(&self, names: &[String], direction: Direction) -> Value {
        let is_partial = direction == Direction::Request && self.is_partial;
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for name in names {
            let field = self.find_field(name);
            let mut schema = self.render_field_schema(name, direction);
            if let Some(field) = field.filter(|field| field.is_nullable()) {
                schema = self.make_nullable(field, schema);
            }
            let is_new = properties.insert(self.get_canonical_name(name), schema).is_none();
            let extra = self.extra_fields.get(name).map(|extra| extra.optional);
            let can_omit = |field: &Field| {
                field.is_nullable()
                    || direction == Direction::Request && field.get_default_sql().is_some()
            };
            let is_optional = field.map(can_omit).or(extra).unwrap_or(true);
            if is_new && !is_partial && !is_optional {
                required.push(self.get_canonical_name(name));
            }
        }
        let mut object = json!({"type": "object", "properties": properties});
        if !required.is_empty() {
            object["required"] = required.into();
        }
        object
    }

    pub fn render_field_schema(&self, name: &str, direction: Direction) -> Value {
        let field = self.find_field(name);
        let accepted = self
            .accepted
            .get(name)
            .filter(|values| direction == Direction::Request && !values.is_empty());
        if let Some(definition) = field.and_then(|field| self.catalog?.resolve_enum(field)) {
            let accepted: HashSet<_> = accepted
                .into_iter()
                .copied()
                .flatten()
                .map(|value| normalize_name(value))
                .collect();
            let subset: Vec<_> = definition
                .values
                .iter()
                .filter(|value| accepted.contains(&normalize_name(value)))
                .collect();
            if subset.is_empty() || subset.len() == definition.values.len() {
                return json!({"$ref": format!("#/components/schemas/{}", get_component_name(&definition.name))});
            }
            return make_enum_schema(subset);
        }
        let extra = self.extra_fields.get(name).filter(|_| field.is_none());
        let kind = field.map(|field| field.kind).or(extra.map(|extra| extra.kind));
        let nested = extra.and_then(|extra| self.render_reference(&extra.schema));
        let schema =
            nested.unwrap_or_else(|| match (kind.unwrap_or(FieldType::String), accepted) {
                (FieldType::String | FieldType::Text | FieldType::Enum, Some(values)) => {
                    make_enum_schema(*values)
                }
                (kind, _) => json_schema::get_type_schema(kind),
            });
        match extra {
            Some(extra) if extra.array => json!({"type": "array", "items": schema}),
            _ => schema,
        }
    }

    /// In OpenAPI 3.0, `nullable` requires a sibling `type`, and an enum must also list null.
    fn make_nullable(&self, field: &Field, mut schema: Value) -> Value {
        let definition = self.catalog.and_then(|catalog| catalog.resolve_enum(field));
        if let Some(definition) = definition.filter(|_| schema.get("$ref").is_some()) {
            schema = make_enum_schema(&definition.values);
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.push(Value::Null);
        }
        if schema.get("type").is_some() {
            schema["nullable"] = true.into();
        }
        schema
    }

    fn find_field(&self, name: &str) -> Option<&Field> {
        self.table?.find_field(name)
    }

    pub fn get_canonical_name(&self, name: &str) -> String {
        sanitize_line(self.find_field(name).map_or(name, |field| &field.name))
    }
}
