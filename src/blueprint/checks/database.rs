//! Checks the database for internal consistency, against the architecture and against engine
//! limits.

use super::report::{CheckReport, find_cycles, format_names, quote_name};
use crate::blueprint::model::{Architecture, Catalog, Engine, Enum, Field, FieldType, Table};
use crate::text;

// The lowest limits among the supported engines.
const MAX_ENUM_VALUE_BYTES: usize = 63;
const MAX_KEY_FIELDS: usize = 16;
const MAX_FIELDS: usize = 1000;

const MYSQL_MAX_KEY_BYTES: usize = 3072;
const MYSQL_MAX_KEYS: usize = 64;
/// A conservative count for InnoDB's row size limit of half a page.
const MYSQL_MAX_WIDE_FIELDS: usize = 50;

pub fn check_database(
    catalog: &Catalog,
    architecture: Option<&Architecture>,
    report: &mut CheckReport,
) {
    let database = catalog.database;
    if let Some(expected) = architecture
        .map(|architecture| architecture.database)
        .filter(|engine| *engine != database.engine)
    {
        report.add(
            format!(
                "the engine is {}, but the architecture's is {}",
                database.engine.display_name(),
                expected.display_name()
            ),
            format!("set `engine` to `{expected}`"),
        );
    }
    if database.entities.is_empty() {
        report.add("`entities` is empty", "add the stored entities");
    }
    report.check_names("entity name", database.entities.iter().map(|entity| &entity.name));
    report.check_names("enum name", database.enums.iter().map(|definition| &definition.name));
    for definition in &database.enums {
        check_enum_values(definition, report);
    }
    for table in &catalog.tables {
        check_keys(table, report);
        for field in &table.entity.fields {
            check_reference(catalog, table, field, report);
        }
        if database.engine == Engine::Mysql {
            check_mysql_limits(table, report);
        }
    }
    if database.engine != Engine::DocumentStore {
        check_foreign_key_cycles(catalog, report);
    }
}

fn check_enum_values(definition: &Enum, report: &mut CheckReport) {
    let name = quote_name(&definition.name);
    if definition.values.is_empty() {
        report.add(format!("the enum {name} has no values"), "set its `values`");
    }
    report.check_names(
        &format!("{name} value"),
        definition.values.iter().map(|value| text::collapse_whitespace(value)),
    );
    for value in &definition.values {
        if value.len() > MAX_ENUM_VALUE_BYTES || text::sanitize_controls(value) != *value {
            report.add(
                format!("the enum {name} has the invalid value {}", quote_name(value)),
                format!("use printable text of at most {MAX_ENUM_VALUE_BYTES} bytes"),
            );
        }
    }
}

fn check_keys(table: &Table, report: &mut CheckReport) {
    let (entity, name) = (table.entity, quote_name(&table.entity.name));
    let fields = entity.fields.iter().map(|field| &field.name);
    report.check_names(&format!("{name} field"), fields.clone());
    if table.primary_key.is_empty() {
        report.add(format!("{name} has no primary key"), "set `primary_key` on its id");
    }
    if entity.fields.len() > MAX_FIELDS {
        report.add(format!("{name} has over {MAX_FIELDS} fields"), "split the entity");
    }
    for index in &entity.indexes {
        report.check_names(&format!("{name} index's field"), &index.fields);
        for field in index.fields.iter().filter(|field| table.find_field(field).is_none()) {
            report.add(
                format!("an index of {name} names the unknown field {}", quote_name(field)),
                format!("its fields are {}", format_names(fields.clone())),
            );
        }
    }
    let mut sizes =
        entity.indexes.iter().map(|index| index.fields.len()).chain([table.primary_key.len()]);
    if sizes.any(|size| size > MAX_KEY_FIELDS) {
        let message = format!("a key or index of {name} has over {MAX_KEY_FIELDS} fields");
        report.add(message, "use fewer fields");
    }
}

fn check_reference(catalog: &Catalog, table: &Table, field: &Field, report: &mut CheckReport) {
    let (name, reference) = (format_field_path(table, field), quote_name(&field.references));
    if field.kind == FieldType::Enum && catalog.resolve_enum(field).is_none() {
        let enums = format_names(catalog.database.enums.iter().map(|definition| &definition.name));
        return report.add(
            format!("{name} is an enum, but its `references` names no enum"),
            format!("define the enum in `enums` and name it there (defined: {enums})"),
        );
    }
    let Some(expected) = field.get_foreign_key() else { return };
    match catalog.resolve_foreign_key(field) {
        Some((parent, key)) if key.kind == FieldType::Enum => report.add(
            format!("{name} refers to {}, which is an enum", format_field_path(parent, key)),
            "refer to a field of another type",
        ),
        Some((parent, key)) if key.kind != field.kind => report.add(
            format!(
                "{name} is {}, but refers to {}, which is {}",
                field.kind,
                format_field_path(parent, key),
                key.kind
            ),
            "use the same type for both",
        ),
        Some((parent, key)) if !parent.is_unique(key) => report.add(
            format!("{name} refers to {}, which is not unique", format_field_path(parent, key)),
            "refer to a primary key or a unique field",
        ),
        Some(_) => {}
        None if catalog.find_table(expected).is_some() => report.add(
            format!("{name} refers to {reference}, which has no single-field primary key"),
            "give that entity an id, or refer to a unique field as `entity.field`",
        ),
        None if catalog.find_enum(expected).is_some() => report.add(
            format!("{name} is {}, but refers to the enum {reference}", field.kind),
            "set its type to `enum`",
        ),
        None => report.add(
            format!("{name} refers to {reference}, which does not exist"),
            format!(
                "the entities are {}",
                format_names(catalog.tables.iter().map(|table| &table.entity.name))
            ),
        ),
    }
}

fn check_foreign_key_cycles(catalog: &Catalog, report: &mut CheckReport) {
    let edges = catalog.tables.iter().flat_map(|table| {
        let required = table.entity.fields.iter().filter(|field| !field.is_nullable());
        required.filter_map(|field| {
            Some((table.position, catalog.resolve_foreign_key(field)?.0.position))
        })
    });
    for cycle in find_cycles(edges) {
        let names = format_names(cycle.iter().map(|index| &catalog.tables[*index].entity.name));
        report.add(
            format!("{names} have a cycle of non-null foreign keys, so no row can be inserted"),
            "make one of those foreign keys nullable",
        );
    }
}

fn check_mysql_limits(table: &Table, report: &mut CheckReport) {
    let (fields, name) = (&table.entity.fields, quote_name(&table.entity.name));
    let is_key = |field: &&Field| table.is_unique(field) || field.get_foreign_key().is_some();
    let mut keys: Vec<_> = fields.iter().filter(is_key).map(|field| vec![field]).collect();
    keys.extend(table.resolve_indexes().into_iter().map(|index| index.fields));
    keys.push(table.primary_key.clone());

    for key in &keys {
        let names = format_names(key.iter().map(|field| &field.name));
        if key.iter().any(|field| field.kind == FieldType::Json) {
            let message = format!("MySQL cannot index JSON, as {name} does in {names}");
            report.add(message, "index a field of another type");
        } else if key.iter().map(|field| get_mysql_key_bytes(field.kind)).sum::<usize>()
            > MYSQL_MAX_KEY_BYTES
        {
            let message = format!("the key of {name} on {names} is too long for MySQL");
            report.add(message, "use fewer string fields in the key");
        }
    }
    let wide_count = fields.iter().filter(|field| get_mysql_key_bytes(field.kind) > 16).count();
    if keys.len() > MYSQL_MAX_KEYS || wide_count > MYSQL_MAX_WIDE_FIELDS {
        report.add(format!("{name} has too many strings or keys for MySQL"), "split the entity");
    }
}

/// Returns the maximum key size of the column type that the renderer uses for `kind`.
fn get_mysql_key_bytes(kind: FieldType) -> usize {
    match kind {
        FieldType::String | FieldType::Text | FieldType::Json => 255 * 4,
        FieldType::Binary => 255,
        FieldType::Uuid => 36 * 4,
        FieldType::Decimal => 13,
        FieldType::Bigint | FieldType::Float | FieldType::Timestamp => 8,
        _ => 4,
    }
}

pub fn format_field_path(table: &Table, field: &Field) -> String {
    let [entity, field] =
        [&table.entity.name, &field.name].map(|name| text::truncate_line(name, 40));
    quote_name(&format!("{entity}.{field}"))
}
