//! Maps field types to JSON Schema, for OpenAPI and for document stores.

use serde_json::{Value, json};

use crate::blueprint::model::FieldType;

pub fn get_type_schema(kind: FieldType) -> Value {
    let formatted = |kind: &str, format: &str| json!({"type": kind, "format": format});
    match kind {
        FieldType::String | FieldType::Text | FieldType::Enum => json!({"type": "string"}),
        FieldType::Uuid => formatted("string", "uuid"),
        FieldType::Integer => formatted("integer", "int32"),
        FieldType::Bigint => formatted("integer", "int64"),
        // Many JSON parsers would round a number.
        FieldType::Decimal => formatted("string", "decimal"),
        FieldType::Float => formatted("number", "double"),
        FieldType::Boolean => json!({"type": "boolean"}),
        FieldType::Date => formatted("string", "date"),
        FieldType::Time => formatted("string", "time-local"),
        FieldType::Timestamp => formatted("string", "date-time"),
        FieldType::Binary => formatted("string", "byte"),
        FieldType::Json => json!({}),
    }
}
