//! Checks the entities' constraints and SQL fragments, and columns that lack a key or a hash.

use super::database::format_field_path;
use super::report::{CheckReport, format_names, quote_name};
use super::technology::{is_listed, split_identifier};
use crate::blueprint::model::{
    Catalog, DeleteAction, Engine, Field, FieldType, NameMap, SqlExpression, Table,
};

/// Tokens in the names of ids that refer to no entity of the design.
const EXTERNAL_ID_TOKENS: &str =
    "external public request trace correlation idempotency source provider";
const SQL_CONSTANTS: &str = "current_date current_time current_timestamp current_user current_role \
    current_schema session_user";

pub fn check_rules(catalog: &Catalog, report: &mut CheckReport) {
    for table in &catalog.tables {
        check_constraints(catalog, table, report);
        for field in &table.entity.fields {
            check_field(catalog, table, field, report);
        }
        if catalog.database.engine != Engine::DocumentStore {
            check_fragments(catalog.database.engine, table, report);
        }
    }
}

fn check_constraints<'a>(catalog: &Catalog<'a>, table: &Table<'a>, report: &mut CheckReport) {
    let name = quote_name(&table.entity.name);
    for key in &table.entity.foreign_keys {
        if let Err(violation) = catalog.resolve_composite_key(table, key) {
            report.add(
                format!("the foreign key of {name} on {} {violation}", format_names(&key.fields)),
                "pair its fields with those of a primary key or a unique index of that entity",
            );
        }
    }
    for key in catalog.list_foreign_keys(table) {
        let mut nullable = key.fields.iter().map(|field| field.is_nullable());
        // Only PostgreSQL can set a subset of a key's columns to null.
        let can_set_null = match catalog.database.engine {
            Engine::Postgresql => nullable.any(|is_nullable| is_nullable),
            _ => nullable.all(|is_nullable| is_nullable),
        };
        if key.on_delete == DeleteAction::SetNull && !can_set_null {
            let fields = format_names(key.fields.iter().map(|field| &field.name));
            report.add(
                format!("{name} sets the non-null {fields} to null on delete"),
                "make it nullable, or change `on_delete`",
            );
        }
    }
    for exclusion in &table.entity.exclusions {
        if let Err(violation) = table.resolve_exclusion(exclusion) {
            report.add(
                format!("an exclusion of {name} {violation}"),
                "fix its `fields`, `start` and `end`",
            );
        }
    }
}

fn check_field(catalog: &Catalog, table: &Table, field: &Field, report: &mut CheckReport) {
    let (name, tokens) = (format_field_path(table, field), split_identifier(&field.name));
    let has = |list| tokens.iter().any(|token| is_listed(token, list));
    if tokens.last().is_some_and(|last| is_listed(last, "password passwd pwd passphrase"))
        && matches!(field.kind, FieldType::String | FieldType::Text)
        && !has("hash hashed encrypted")
    {
        report.add(
            format!("{name} stores a plaintext password"),
            "store its hash, as `password_hash`",
        );
    }
    if lacks_foreign_key(catalog, table, field) && !has(EXTERNAL_ID_TOKENS) {
        report.add(
            format!("{name} has no foreign key"),
            "set its `references`, or `external` if it is no entity's id",
        );
    }
    if let Some(definition) = catalog.resolve_enum(field)
        && let Some(sql) = field.get_default_sql()
        && !definition.values.iter().any(|value| format!("'{}'", value.replace('\'', "''")) == sql)
    {
        report.add(
            format!("{name} has the default {}", quote_name(&sql)),
            format!("use one of {}", format_names(&definition.values)),
        );
    }
}

fn lacks_foreign_key(catalog: &Catalog, table: &Table, field: &Field) -> bool {
    let name = field.name.trim();
    let stem = name.strip_suffix("_id").or(name.strip_suffix("Id")).unwrap_or_default();
    let composite =
        NameMap::from_names(table.entity.foreign_keys.iter().flat_map(|key| &key.fields));
    let is_polymorphic = ["type", "kind"]
        .iter()
        .any(|suffix| table.find_field(&format!("{stem}_{suffix}")).is_some());
    if stem.is_empty()
        || field.external
        || is_polymorphic
        || !field.references.trim().is_empty()
        || table.is_single_key(field)
        || composite.contains(name)
    {
        return false;
    }
    let has_key_type =
        |parent: &Table| parent.get_single_key().is_some_and(|key| key.kind == field.kind);
    // Other systems' ids are usually strings, so a string must also be named after an entity.
    if matches!(field.kind, FieldType::String | FieldType::Text) {
        let mut named = ["", "s", "es"]
            .iter()
            .filter_map(|suffix| catalog.find_table(&format!("{stem}{suffix}")));
        return named.any(|parent| parent.position != table.position && has_key_type(parent));
    }
    catalog.tables.iter().any(has_key_type)
}

fn check_fragments(engine: Engine, table: &Table, report: &mut CheckReport) {
    let entity = table.entity;
    let defaults = entity.fields.iter().filter_map(Field::get_default_sql);
    let conditions = (entity.checks.iter())
        .chain(entity.indexes.iter().map(|index| &index.condition))
        .chain(entity.exclusions.iter().map(|exclusion| &exclusion.condition))
        .chain([&entity.row_policy]);
    for sql in conditions.cloned().chain(defaults).filter(|sql| !sql.trim().is_empty()) {
        let location = format!("the SQL {} of {}", quote_name(&sql), quote_name(&entity.name));
        match SqlExpression::parse(&sql, engine) {
            Err(violation) => report.add(
                format!("{location} {violation}"),
                format!("write one {} expression", engine.display_name()),
            ),
            Ok(expression) => {
                if let Some(name) = find_unknown_column(&expression, table) {
                    let fields = format_names(entity.fields.iter().map(|field| &field.name));
                    report.add(
                        format!("{location} names the unknown field {}", quote_name(name)),
                        format!("its fields are {fields}"),
                    );
                }
            }
        }
    }
}

/// Considers only names with an underscore, because any other word could be a keyword.
fn find_unknown_column<'a>(expression: &SqlExpression<'a>, table: &Table) -> Option<&'a str> {
    if expression.has_keyword("select") || expression.has_keyword("collate") {
        return None;
    }
    let mut names =
        (0..expression.tokens.len()).filter_map(|index| expression.get_column_name(index));
    names.find(|name| {
        name.contains('_')
            && table.find_field(name).is_none()
            && !is_listed(&name.to_lowercase(), SQL_CONSTANTS)
    })
}
