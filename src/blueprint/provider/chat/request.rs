//! Builds a chat request body. It omits `temperature`: some models reject it, and others loop.

use serde_json::{Map, Value, json};

use crate::blueprint::provider::Request;
use crate::blueprint::provider::presets::Dialect;

/// Request options that a model may not support.
#[derive(Debug, Clone, Copy)]
pub struct RequestOptions {
    pub format: ResponseFormat,
    pub low_reasoning: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResponseFormat {
    Schema,
    AnyJson,
    Text,
}

pub fn build_body(
    request: &Request,
    dialect: &Dialect,
    options: RequestOptions,
    max_tokens: u32,
) -> Value {
    let streams = dialect.streams_json || options.format == ResponseFormat::Text;
    let mut body = json!({
        "model": request.model,
        "messages": request.build_chat_messages(),
        dialect.max_tokens_field: max_tokens,
        "stream": streams,
    });
    if streams && dialect.requires_usage_option {
        body["stream_options"] = json!({"include_usage": true});
    }
    match (options.format, request.schema) {
        (ResponseFormat::Schema, Some(schema)) => {
            let mut schema = schema.clone();
            if let Some(max_items) = dialect.max_items {
                set_max_items(&mut schema, max_items);
            }
            let named = json!({"name": request.name, "strict": true, "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": named});
            merge_fields(&mut body, dialect.schema_fields);
        }
        (ResponseFormat::AnyJson, Some(_)) => {
            body["response_format"] = json!({"type": "json_object"})
        }
        _ => {}
    }
    let reasoning =
        dialect.low_reasoning_fields.iter().find(|(name, _)| request.model.starts_with(name));
    if let Some((_, fields)) = reasoning.filter(|_| options.low_reasoning) {
        merge_fields(&mut body, fields);
    }
    body
}

fn merge_fields(body: &mut Value, fields: &str) {
    let fields: Map<_, _> = serde_json::from_str(fields).expect("preset fields are a JSON object");
    fields.into_iter().for_each(|(name, value)| body[name] = value);
}

fn set_max_items(schema: &mut Value, max_items: u32) {
    if let Some(items) = schema.get_mut("items") {
        set_max_items(items, max_items);
        schema["maxItems"] = max_items.into();
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties
        .into_iter()
        .flat_map(Map::values_mut)
        .for_each(|inner| set_max_items(inner, max_items));
}
