//! The data model. Field types are engine-independent; the renderer maps them to each dialect.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Database {
    pub engine: Engine,
    #[serde(default)]
    pub enums: Vec<Enum>,
    pub entities: Vec<Entity>,
    /// in prose, only rules that the entities cannot express
    #[serde(default)]
    pub constraints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    #[serde(alias = "postgres", alias = "PostgreSQL")]
    Postgresql,
    #[serde(alias = "mariadb", alias = "MySQL")]
    Mysql,
    #[serde(alias = "SQLite")]
    Sqlite,
    #[serde(alias = "mongodb", alias = "MongoDB")]
    DocumentStore,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Enum {
    pub name: String,
    pub values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entity {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// ids
    #[serde(default)]
    pub requirements: Vec<String>,
    pub fields: Vec<Field>,
    #[serde(default)]
    pub indexes: Vec<Index>,
    /// SQL conditions on one row
    #[serde(default)]
    pub checks: Vec<String>,
    /// composite ones only
    #[serde(default)]
    pub foreign_keys: Vec<ForeignKey>,
    #[serde(default)]
    pub exclusions: Vec<Exclusion>,
    /// SQL condition for row-level security, or empty
    #[serde(default)]
    pub row_policy: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default)]
    pub primary_key: bool,
    #[serde(default)]
    pub nullable: bool,
    #[serde(default)]
    pub unique: bool,
    /// a foreign key's entity, an enum field's enum, else empty
    #[serde(default, deserialize_with = "deserialize_nullable_string")]
    pub references: String,
    #[serde(default)]
    pub on_delete: DeleteAction,
    /// SQL expression, or empty
    #[serde(default, deserialize_with = "deserialize_scalar")]
    pub default: String,
    /// true for an id that no foreign key can constrain
    #[serde(default)]
    pub external: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeleteAction {
    #[default]
    #[serde(alias = "no_action", alias = "", alias = "RESTRICT")]
    Restrict,
    #[serde(alias = "CASCADE")]
    Cascade,
    #[serde(alias = "SET NULL")]
    SetNull,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ForeignKey {
    pub fields: Vec<String>,
    pub entity: String,
    /// its primary key or a unique index
    pub entity_fields: Vec<String>,
    #[serde(default)]
    pub on_delete: DeleteAction,
}

/// Forbids two rows with equal `fields` whose half-open ranges overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exclusion {
    /// rows equal in these never overlap from start to end
    pub fields: Vec<String>,
    pub start: String,
    pub end: String,
    /// SQL condition, or empty for all rows
    #[serde(default, rename = "where")]
    pub condition: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    Uuid,
    #[serde(alias = "varchar")]
    String,
    Text,
    #[serde(alias = "int")]
    Integer,
    Bigint,
    #[serde(alias = "numeric")]
    Decimal,
    Float,
    #[serde(alias = "bool")]
    Boolean,
    Date,
    Time,
    #[serde(alias = "datetime", alias = "timestamptz")]
    Timestamp,
    #[serde(alias = "jsonb")]
    Json,
    Binary,
    Enum,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Index {
    pub fields: Vec<String>,
    #[serde(default)]
    pub unique: bool,
    /// SQL condition of a partial index, or empty
    #[serde(default, rename = "where")]
    pub condition: String,
}

impl Index {
    pub fn is_partial(&self) -> bool {
        !self.condition.trim().is_empty()
    }

    pub fn describe(&self) -> String {
        let kind = if self.unique { "unique" } else { "index" };
        format!("{kind} ({}){}", self.fields.join(", "), format_condition(&self.condition))
    }
}

impl Entity {
    /// Describes each check, composite key, partial index, exclusion and policy in plain text.
    pub fn describe_rules(&self) -> Vec<String> {
        let checks = self.checks.iter().map(|check| format!("check {check}"));
        let keys = self.foreign_keys.iter().map(|key| {
            let (fields, targets) = (key.fields.join(", "), key.entity_fields.join(", "));
            format!("({fields}) refers to {} ({targets}), on delete {}", key.entity, key.on_delete)
        });
        let indexes = self.indexes.iter().filter(|index| index.is_partial()).map(Index::describe);
        let exclusions = self.exclusions.iter().map(Exclusion::describe);
        checks.chain(keys).chain(indexes).chain(exclusions).chain(self.describe_policy()).collect()
    }

    pub fn describe_policy(&self) -> Option<String> {
        let policy = self.row_policy.trim();
        (!policy.is_empty()).then(|| format!("a row is accessible only if {policy}"))
    }
}

impl Exclusion {
    pub fn describe(&self) -> String {
        let Self { fields, start, end, condition } = self;
        let (fields, condition) = (fields.join(", "), format_condition(condition));
        format!("rows with equal ({fields}) never overlap from {start} to {end}{condition}")
    }
}

fn format_condition(condition: &str) -> String {
    if condition.trim().is_empty() { String::new() } else { format!(" where {condition}") }
}

impl Engine {
    pub fn display_name(self) -> &'static str {
        match self {
            Self::Postgresql => "PostgreSQL",
            Self::Mysql => "MySQL",
            Self::Sqlite => "SQLite",
            Self::DocumentStore => "a document store",
            Self::None => "none",
        }
    }
}

impl Field {
    pub fn get_foreign_key(&self) -> Option<&str> {
        Some(self.references.trim()).filter(|name| !name.is_empty() && self.kind != FieldType::Enum)
    }

    /// Returns the default as SQL, quoting a bare string or enum value.
    pub fn get_default_sql(&self) -> Option<String> {
        let sql = self.default.trim();
        let is_text = matches!(self.kind, FieldType::String | FieldType::Text | FieldType::Enum);
        let is_expression = sql.contains(['\'', '(']) || sql.eq_ignore_ascii_case("current_user");
        match sql.to_lowercase().as_str() {
            "" | "null" => None,
            "now()" => Some("CURRENT_TIMESTAMP".into()),
            "{}" | "[]" => Some(format!("'{sql}'")),
            _ if is_text && !is_expression => Some(format!("'{}'", sql.trim_matches('"'))),
            _ => Some(sql.into()),
        }
    }

    pub fn is_nullable(&self) -> bool {
        self.nullable && !self.primary_key
    }
}

pub(super) fn deserialize_nullable_string<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Models also send a default as a JSON number or boolean.
fn deserialize_scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}

display_as_serialized!(Engine, FieldType, DeleteAction);
