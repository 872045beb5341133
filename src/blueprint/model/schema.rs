//! A document's JSON Schema, restricted to the subset that every provider accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

const KEYWORDS: [&str; 6] = ["type", "description", "enum", "items", "properties", "required"];

/// For providers' strict modes, the schema has no `$ref`, optional or additional properties.
pub fn generate_schema<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::default().for_serialize();
    settings.inline_subschemas = true;
    let generator = settings.with_transform(RecursiveTransform(simplify_schema)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

fn simplify_schema(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| KEYWORDS.contains(&keyword.as_str()));
    // A type's description is its doc comment, which is not meant for the model.
    if keywords.contains_key("properties") || keywords.contains_key("enum") {
        keywords.shift_remove("description");
    }
    if keywords.contains_key("properties") {
        keywords.insert("additionalProperties".into(), false.into());
    }
}
