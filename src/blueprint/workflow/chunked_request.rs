//! Requests a typed document. A truncated reply is discarded, and the document is requested in
//! chunks.

use minijinja::context;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::model_client::{AgentRole, ModelClient, ValidationResult};
use crate::blueprint::error::Result;
use crate::blueprint::model::generate_schema;
use crate::blueprint::store::CallPurpose;
use crate::prompts::blueprint as prompts;

const INITIAL_PAGE_SIZE: usize = 12;
/// Per list. Bounds pagination if the model never sets `more` to false.
const MAX_PAGES: usize = 40;
const HAS_MORE_PROPERTY: &str = "more";

type Object = Map<String, Value>;

struct ChunkedRequest<'a> {
    client: &'a ModelClient<'a>,
    role: &'a AgentRole,
    prompt: &'a str,
    validate_chunk: fn(&Object) -> ValidationResult<()>,
    received: Object,
}

impl ModelClient<'_> {
    pub fn request_document<T: DeserializeOwned + JsonSchema>(
        &self,
        role: &AgentRole,
        prompt: &str,
    ) -> Result<T> {
        self.request_validated(role, prompt, |_| Ok(()))
    }

    /// Requests a `T` that also passes `validate`.
    pub fn request_validated<T: DeserializeOwned + JsonSchema>(
        &self,
        role: &AgentRole,
        prompt: &str,
        validate: impl Fn(&T) -> ValidationResult<()>,
    ) -> Result<T> {
        let parse_json = |json: Value| {
            let document =
                serde_path_to_error::deserialize(json).map_err(|error| error.to_string())?;
            validate(&document).map(|()| document)
        };
        if let Some(document) =
            self.request_json(role, prompt, &generate_schema::<T>(), CallPurpose::Run, parse_json)?
        {
            return Ok(document);
        }
        self.emit_retry_event("the reply was truncated; requesting it in chunks".into());
        parse_json(request_in_chunks::<T>(self, role, prompt)?)
            .map_err(|error| self.make_invalid_reply_error(&error))
    }
}

/// Requests each of `role.chunked_properties` separately, paginating lists, then the remaining
/// properties.
fn request_in_chunks<T: DeserializeOwned + JsonSchema>(
    client: &ModelClient,
    role: &AgentRole,
    prompt: &str,
) -> Result<Value> {
    let mut remaining =
        generate_schema::<T>()["properties"].as_object().cloned().unwrap_or_default();
    let mut request = ChunkedRequest {
        client,
        role,
        prompt,
        validate_chunk: validate_chunk::<T>,
        received: Object::new(),
    };
    for (name, property) in
        role.chunked_properties.iter().filter_map(|name| remaining.shift_remove_entry(*name))
    {
        if property["type"] == "array" {
            request.request_pages(name, property)?;
        } else {
            request.request_properties(Object::from_iter([(name, property)]))?;
        }
    }
    request.request_properties(remaining)?;
    Ok(request.received.into())
}

impl ChunkedRequest<'_> {
    fn request_properties(&mut self, properties: Object) -> Result<()> {
        let chunk = self
            .request_chunk(&properties, None)?
            .ok_or_else(|| self.client.make_truncation_error())?;
        self.received.extend(chunk);
        Ok(())
    }

    fn request_pages(&mut self, name: String, property: Value) -> Result<()> {
        let properties = Object::from_iter([
            (name.clone(), property),
            (HAS_MORE_PROPERTY.into(), json!({"type": "boolean"})),
        ]);
        let (mut entries, mut size) = (Vec::new(), INITIAL_PAGE_SIZE);
        for _ in 0..MAX_PAGES {
            let Some(page) = self.request_chunk(&properties, Some(size))? else {
                size /= 2;
                if size == 0 {
                    return Err(self.client.make_truncation_error());
                }
                continue;
            };
            let page_entries = page[&name].as_array().into_iter().flatten();
            let new: Vec<_> =
                page_entries.filter(|entry| !entries.contains(*entry)).cloned().collect();
            if page[HAS_MORE_PROPERTY] == true && new.is_empty() {
                break;
            }
            entries.extend(new);
            self.received.insert(name.clone(), entries.clone().into());
            if page[HAS_MORE_PROPERTY] == false {
                return Ok(());
            }
        }
        Err(self
            .client
            .make_invalid_reply_error(&format!("pagination of `{name}` did not terminate")))
    }

    /// Returns the values of `properties`, or `None` if the reply was truncated.
    fn request_chunk(
        &self,
        properties: &Object,
        page_size: Option<usize>,
    ) -> Result<Option<Object>> {
        let names: Vec<_> = properties.keys().collect();
        let schema = json!({
            "type": "object",
            "properties": properties,
            "required": names,
            "additionalProperties": false,
        });
        let prompt = prompts::CHUNK.render(context! {
            prompt => self.prompt,
            received => json!(self.received).to_string(),
            page_size,
        })?;
        let parse_chunk = |mut reply: Value| {
            let values = names.iter().map(|name| (name.to_string(), reply[name].take()));
            let chunk: Object = values.filter(|(_, value)| !value.is_null()).collect();
            let is_page =
                chunk.len() == 2 && chunk.get(HAS_MORE_PROPERTY).is_some_and(Value::is_boolean);
            if chunk.is_empty() || page_size.is_some() && !is_page {
                return Err(format!("the object must have the properties {}", schema["required"]));
            }
            (self.validate_chunk)(&chunk).map(|()| chunk)
        };
        self.client.request_json(self.role, &prompt, &schema, CallPurpose::Chunk, parse_chunk)
    }
}

/// Type-checks the properties of `chunk` against `T`, ignoring missing top-level properties.
fn validate_chunk<T: DeserializeOwned>(chunk: &Object) -> ValidationResult<()> {
    match serde_path_to_error::deserialize::<_, T>(chunk) {
        Err(error) if error.path().iter().next().is_some() => Err(error.to_string()),
        _ => Ok(()),
    }
}
