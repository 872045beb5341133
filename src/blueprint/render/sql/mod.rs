//! Renders the schema as SQL. Foreign keys are added after all tables, so they may form cycles.

mod dialect;
mod rules;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

pub use self::dialect::Dialect;
use self::rules::TableRules;
use super::markdown::join_non_empty;
use super::names::sanitize_line;
use crate::blueprint::model::{
    Catalog, DeleteAction, Field, FieldType, NameMap, ResolvedForeignKey, ResolvedIndex, Table,
    normalize_name,
};

pub fn render_schema(catalog: &Catalog, dialect: Dialect) -> String {
    let used_names = catalog
        .tables
        .iter()
        .map(|table| normalize_name(&dialect.sanitize_table_name(&table.entity.name)));
    let mut writer =
        Writer { catalog, dialect, used_names: used_names.collect(), types: HashMap::new() };
    let mut blocks = vec![dialect.get_preamble().to_owned()];
    let mut tables: Vec<_> = catalog.tables.iter().collect();
    if dialect == Dialect::Postgresql {
        if tables.iter().any(|table| !table.entity.exclusions.is_empty()) {
            blocks.push("CREATE EXTENSION IF NOT EXISTS btree_gist;".into());
        }
        blocks.push(writer.create_types());
        tables.sort_by_key(|table| Reverse(get_index_like_name_length(&table.entity.name)));
    }
    blocks.extend(tables.iter().map(|table| writer.create_table(table)));
    let indexes = tables.iter().flat_map(|table| writer.create_indexes(table));
    blocks.push(join_non_empty(indexes, "\n"));
    if dialect != Dialect::Sqlite {
        blocks.push(join_non_empty(
            tables.iter().flat_map(|table| writer.add_foreign_keys(table)),
            "\n",
        ));
    }
    let rules: Vec<_> =
        tables.iter().map(|table| TableRules::new(catalog, table, dialect)).collect();
    blocks.push(join_non_empty(rules.iter().flat_map(TableRules::create_policy), "\n"));
    let unenforced = rules.iter().flat_map(TableRules::list_unsupported);
    let unenforced = unenforced.chain(catalog.database.constraints.iter().cloned());
    blocks.push(join_non_empty(
        unenforced.map(|rule| format!("-- Not enforced here: {}", sanitize_line(&rule))),
        "\n",
    ));
    join_non_empty(blocks, "\n\n") + "\n"
}

/// PostgreSQL generates index names such as `user_api_key`, and avoids collisions only with
/// existing tables. A table with such a `name` must be created before tables with shorter names.
fn get_index_like_name_length(name: &str) -> Option<usize> {
    let stem = name.trim().trim_end_matches(|c: char| c.is_ascii_digit());
    ["_pkey", "_key", "_seq"].iter().any(|end| stem.ends_with(end)).then_some(name.len())
}

struct Writer<'a> {
    catalog: &'a Catalog<'a>,
    dialect: Dialect,
    /// Tables, types and indexes share one namespace.
    used_names: HashSet<String>,
    /// PostgreSQL's type for each enum.
    types: HashMap<&'a str, String>,
}

impl<'a> Writer<'a> {
    fn create_types(&mut self) -> String {
        let statements = self.catalog.database.enums.iter().map(|definition| {
            // Without the suffix, a built-in type would shadow an enum named `name` or `interval`.
            let name = self.allocate_name(&format!("{}_enum", definition.name.trim()));
            self.types.insert(&definition.name, name.clone());
            format!(
                "CREATE TYPE {name} AS ENUM ({});",
                self.dialect.format_literals(&definition.values)
            )
        });
        join_non_empty(statements, "\n")
    }

    fn create_table(&self, table: &Table<'a>) -> String {
        let entity = table.entity;
        let indexes = table.resolve_indexes();
        let uniquely_indexed =
            indexes.iter().filter(|index| index.unique).flat_map(|index| &index.fields);
        let composite_keys = entity.foreign_keys.iter().flat_map(|key| &key.fields);
        let key_fields =
            NameMap::from_names(uniquely_indexed.map(|field| &field.name).chain(composite_keys));
        let mut parts: Vec<_> = entity
            .fields
            .iter()
            .map(|field| self.render_column(table, field, &key_fields))
            .collect();
        if table.primary_key.len() > 1 {
            parts
                .push(format!("PRIMARY KEY ({})", self.dialect.format_columns(&table.primary_key)));
        }
        for index in indexes.iter().filter(|index| index.unique) {
            parts.push(format!("UNIQUE ({})", self.dialect.format_columns(&index.fields)));
        }
        if self.dialect == Dialect::Mysql {
            let non_unique = indexes.iter().filter(|index| !index.unique);
            parts.extend(non_unique.map(|index| self.render_mysql_index(index)));
        }
        // SQLite cannot add a foreign key later, but allows forward references.
        if self.dialect == Dialect::Sqlite {
            let keys = self.catalog.list_foreign_keys(table);
            parts.extend(keys.iter().map(|key| self.render_foreign_key(key)));
        }
        parts.extend(TableRules::new(self.catalog, table, self.dialect).render_constraints());

        let mut sql = format_rename_comment(
            &entity.name,
            &self.dialect.sanitize_table_name(&entity.name),
            "\n",
        );
        if !entity.description.trim().is_empty() {
            sql += &format!("-- {}\n", sanitize_line(&entity.description));
        }
        let options =
            if self.dialect == Dialect::Mysql { " DEFAULT CHARSET = utf8mb4" } else { "" };
        let (name, parts) = (self.dialect.format_table_name(table), parts.join(",\n    "));
        sql + &format!("CREATE TABLE {name} (\n    {parts}\n){options};")
    }

    fn render_column(&self, table: &Table<'a>, field: &Field, key_fields: &NameMap<()>) -> String {
        let is_key_part = field.primary_key
            || field.get_foreign_key().is_some()
            || table.is_unique(field)
            || key_fields.contains(&field.name);
        let name = self.dialect.format_columns(&[field]);
        let kind = match (self.dialect, field.kind, self.catalog.resolve_enum(field)) {
            (Dialect::Postgresql, _, Some(definition)) => {
                self.types[definition.name.as_str()].clone()
            }
            // The default collation treats `resume` and `résumé` as equal.
            (Dialect::Mysql, _, Some(definition)) => {
                format!(
                    "ENUM({}) COLLATE utf8mb4_bin",
                    self.dialect.format_literals(&definition.values)
                )
            }
            (Dialect::Sqlite, _, Some(definition)) => {
                format!(
                    "TEXT CHECK ({name} IN ({}))",
                    self.dialect.format_literals(&definition.values)
                )
            }
            // MySQL's keys need a bounded length.
            (Dialect::Mysql, FieldType::Text, _) if is_key_part => "VARCHAR(255)".into(),
            (Dialect::Mysql, FieldType::Binary, _) if is_key_part => "VARBINARY(255)".into(),
            (dialect, kind, _) => dialect.get_type_name(kind).into(),
        };

        let mut sql = format_rename_comment(
            &field.name,
            &self.dialect.sanitize_column_name(&field.name),
            "\n    ",
        );
        sql += &format!("{name} {kind}");
        if !field.is_nullable() {
            sql += " NOT NULL";
        }
        let default = TableRules::new(self.catalog, table, self.dialect).render_default(field);
        sql.extend(default.as_deref());
        if table.is_single_key(field) {
            if field.get_foreign_key().is_none() && default.is_none() {
                sql += self.dialect.get_key_generation_clause(field.kind);
            }
            sql += " PRIMARY KEY";
        } else if table.is_unique(field) {
            sql += " UNIQUE";
        }
        sql
    }

    /// MySQL requires a prefix length to index a text or binary column.
    fn render_mysql_index(&self, index: &ResolvedIndex) -> String {
        let parts = index.fields.iter().map(|field| match field.kind {
            FieldType::Text | FieldType::Binary => self.dialect.format_columns(&[field]) + "(255)",
            _ => self.dialect.format_columns(&[field]),
        });
        format!("INDEX ({})", join_non_empty(parts, ", "))
    }

    /// Creates the declared indexes, and one per unindexed foreign key, which MySQL does
    /// implicitly.
    fn create_indexes(&mut self, table: &Table<'a>) -> Vec<String> {
        if self.dialect == Dialect::Mysql {
            return Vec::new();
        }
        let declared = table.resolve_indexes();
        let first_fields = declared.iter().map(|index| &index.fields).chain([&table.primary_key]);
        let indexed = NameMap::from_names(
            first_fields.filter_map(|fields| fields.first()).map(|field| &field.name),
        );
        let unindexed = table.entity.fields.iter().filter(|field| {
            self.catalog.resolve_foreign_key(field).is_some()
                && !table.is_unique(field)
                && !indexed.contains(&field.name)
        });
        let non_unique =
            declared.into_iter().filter(|index| !index.unique).map(|index| index.fields);
        let complete = non_unique.chain(unindexed.map(|field| vec![field]));
        let complete =
            complete.map(|fields| (ResolvedIndex { fields, unique: false }, String::new()));
        let partial = TableRules::new(self.catalog, table, self.dialect).resolve_partial_indexes();
        let requested: Vec<_> = complete.chain(partial).collect();

        let statements =
            requested.iter().map(|(ResolvedIndex { fields, unique }, where_clause)| {
                let names =
                    join_non_empty(fields.iter().map(|field| field.name.trim().into()), "_");
                let name = self.allocate_name(&format!("{}_{names}_idx", table.entity.name.trim()));
                format!(
                    "CREATE {}INDEX {name} ON {} ({}){where_clause};",
                    if *unique { "UNIQUE " } else { "" },
                    self.dialect.format_table_name(table),
                    self.dialect.format_columns(fields)
                )
            });
        statements.collect()
    }

    fn add_foreign_keys(&self, table: &Table<'a>) -> Vec<String> {
        let name = self.dialect.format_table_name(table);
        let keys = self.catalog.list_foreign_keys(table).into_iter();
        keys.map(|key| format!("ALTER TABLE {name} ADD {};", self.render_foreign_key(&key)))
            .collect()
    }

    fn render_foreign_key(&self, key: &ResolvedForeignKey) -> String {
        let nullable: Vec<_> =
            key.fields.iter().copied().filter(|field| field.is_nullable()).collect();
        let action = match key.on_delete {
            DeleteAction::Cascade => " ON DELETE CASCADE".into(),
            DeleteAction::SetNull if nullable == key.fields => " ON DELETE SET NULL".into(),
            DeleteAction::SetNull
                if self.dialect == Dialect::Postgresql && !nullable.is_empty() =>
            {
                format!(" ON DELETE SET NULL ({})", self.dialect.format_columns(&nullable))
            }
            // The default action also rejects the deletion, but only after other keys cascade.
            DeleteAction::SetNull | DeleteAction::Restrict => String::new(),
        };
        format!(
            "FOREIGN KEY ({}) REFERENCES {} ({}){action}",
            self.dialect.format_columns(&key.fields),
            self.dialect.format_table_name(key.parent),
            self.dialect.format_columns(&key.targets)
        )
    }

    fn allocate_name(&mut self, requested: &str) -> String {
        let mut name = self.dialect.sanitize_table_name(requested);
        while !self.used_names.insert(normalize_name(&name)) {
            name = self.dialect.sanitize_table_name(&format!("{name}{}", self.used_names.len()));
        }
        self.dialect.quote_identifier(&name)
    }
}

/// Returns an SQL comment if `sql_name` differs from `name`, else an empty string.
fn format_rename_comment(name: &str, sql_name: &str, line_break: &str) -> String {
    if name.trim() == sql_name {
        return String::new();
    }
    format!("-- Renamed, as this engine cannot take the name: {}{line_break}", sanitize_line(name))
}
