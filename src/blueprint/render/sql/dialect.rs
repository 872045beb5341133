//! Each engine's syntax for identifiers, literals and types.

use crate::blueprint::model::{Engine, Field, FieldType, Table};
use crate::blueprint::render::names::{make_substitute_name, sanitize_line};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgresql,
    Mysql,
    Sqlite,
}

impl Dialect {
    pub fn from_engine(engine: Engine) -> Option<Self> {
        match engine {
            Engine::Postgresql => Some(Self::Postgresql),
            Engine::Mysql => Some(Self::Mysql),
            Engine::Sqlite => Some(Self::Sqlite),
            Engine::DocumentStore | Engine::None => None,
        }
    }

    pub fn get_preamble(self) -> &'static str {
        match self {
            Self::Postgresql => "-- For PostgreSQL 15 or later.\nSET client_encoding = 'UTF8';",
            Self::Mysql => "-- For MySQL 8.0.16 or later, or MariaDB.\nSET NAMES utf8mb4;",
            Self::Sqlite => {
                "-- For SQLite. Each connection must turn foreign keys on.\nPRAGMA foreign_keys = ON;"
            }
        }
    }

    /// Returns `name`, or a substitute if the engine rejects it even when quoted.
    pub fn sanitize_table_name(self, name: &str) -> String {
        let reserved = match self {
            Self::Postgresql => "pg_",
            Self::Mysql => "#mysql50#",
            Self::Sqlite => "sqlite_",
        };
        match name.trim() {
            name if name.to_lowercase().starts_with(reserved) => {
                make_substitute_name(&format!("_{name}"))
            }
            name if self.is_valid_identifier(name) => name.into(),
            name => make_substitute_name(name),
        }
    }

    pub fn sanitize_column_name(self, name: &str) -> String {
        let reserved: &[&str] = match self {
            Self::Postgresql => &["tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"],
            Self::Mysql => &["db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"],
            Self::Sqlite => &[],
        };
        match name.trim() {
            name if self.is_valid_identifier(name)
                && !reserved.contains(&&*name.to_lowercase()) =>
            {
                name.into()
            }
            name => make_substitute_name(name),
        }
    }

    fn is_valid_identifier(self, name: &str) -> bool {
        let fits = match self {
            Self::Postgresql => name.len() <= 63,
            // The limit is 64, but a character takes up to 5 of a table file name's 255 bytes.
            Self::Mysql => name.chars().count() <= 50 && name.chars().all(|c| c.len_utf16() == 1),
            Self::Sqlite => true,
        };
        fits && !name.is_empty() && sanitize_line(name) == name
    }

    pub fn quote_identifier(self, name: &str) -> String {
        match self {
            Self::Mysql => format!("`{}`", name.replace('`', "``")),
            Self::Postgresql | Self::Sqlite => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn format_columns(self, fields: &[&Field]) -> String {
        let quote = |field: &&Field| self.quote_identifier(&self.sanitize_column_name(&field.name));
        fields.iter().map(quote).collect::<Vec<_>>().join(", ")
    }

    pub fn format_table_name(self, table: &Table) -> String {
        self.quote_identifier(&self.sanitize_table_name(&table.entity.name))
    }

    pub fn format_literals(self, values: &[String]) -> String {
        let string = |value: &String| {
            let value = sanitize_line(value).replace('\'', "''");
            format!("'{}'", if self == Self::Mysql { value.replace('\\', "\\\\") } else { value })
        };
        values.iter().map(string).collect::<Vec<_>>().join(", ")
    }

    pub fn get_type_name(self, kind: FieldType) -> &'static str {
        let [postgresql, mysql, sqlite] = match kind {
            FieldType::Uuid => ["UUID", "CHAR(36)", "TEXT"],
            FieldType::String | FieldType::Enum => ["TEXT", "VARCHAR(255)", "TEXT"],
            FieldType::Text => ["TEXT", "LONGTEXT", "TEXT"],
            FieldType::Integer => ["INTEGER", "INT", "INTEGER"],
            FieldType::Bigint => ["BIGINT", "BIGINT", "INTEGER"],
            FieldType::Decimal => ["NUMERIC", "DECIMAL(28, 8)", "NUMERIC"],
            FieldType::Float => ["DOUBLE PRECISION", "DOUBLE", "REAL"],
            FieldType::Boolean => ["BOOLEAN", "BOOLEAN", "INTEGER"],
            FieldType::Date => ["DATE", "DATE", "TEXT"],
            FieldType::Time => ["TIME", "TIME", "TEXT"],
            FieldType::Timestamp => ["TIMESTAMPTZ", "DATETIME(6)", "TEXT"],
            FieldType::Json => ["JSONB", "JSON", "TEXT"],
            FieldType::Binary => ["BYTEA", "LONGBLOB", "BLOB"],
        };
        match self {
            Self::Postgresql => postgresql,
            Self::Mysql => mysql,
            Self::Sqlite => sqlite,
        }
    }

    /// Returns the clause that generates a primary key. SQLite auto-increments `INTEGER` keys.
    pub fn get_key_generation_clause(self, kind: FieldType) -> &'static str {
        let is_number = matches!(kind, FieldType::Integer | FieldType::Bigint);
        match self {
            Self::Postgresql if is_number => " GENERATED BY DEFAULT AS IDENTITY",
            Self::Postgresql if kind == FieldType::Uuid => " DEFAULT gen_random_uuid()",
            Self::Mysql if is_number => " AUTO_INCREMENT",
            _ => "",
        }
    }
}
