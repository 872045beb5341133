//! The REST API. It refers to database fields by name, so that each type is declared once.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FieldType, Status, normalize_name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Api {
    pub authentication: Authentication,
    pub endpoints: Vec<Endpoint>,
    /// fields that the entity lacks, such as password or token
    #[serde(default)]
    pub extra_fields: Vec<ExtraField>,
    /// shared objects
    #[serde(default)]
    pub schemas: Vec<SharedSchema>,
    /// the schema of error bodies, or empty
    #[serde(default)]
    pub error_schema: String,
    #[serde(default)]
    pub authorization: String,
    #[serde(default)]
    pub error_handling: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Authentication {
    Bearer,
    Cookie,
    ApiKey,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    pub method: Method,
    /// such as /orders/{id}
    pub path: String,
    #[serde(default)]
    pub summary: String,
    /// ids
    #[serde(default)]
    pub requirements: Vec<String>,
    #[serde(default)]
    pub public: bool,
    /// empty for any signed-in user
    #[serde(default)]
    pub roles: Vec<String>,
    #[serde(default, deserialize_with = "super::database::deserialize_nullable_string")]
    pub entity: String,
    /// field names, or one schema's name
    #[serde(default)]
    pub request: Vec<String>,
    /// like request; for a list, one item
    #[serde(default)]
    pub response: Vec<String>,
    /// query fields, without limit and offset
    #[serde(default)]
    pub filters: Vec<String>,
    /// true for every list
    #[serde(default)]
    pub paginated: bool,
    /// those that it accepts or sets
    #[serde(default)]
    pub enum_values: Vec<EnumValues>,
    /// its success and errors; those of invalid input, sign-in, roles and path ids are implied
    #[serde(default)]
    pub statuses: Vec<Status>,
    #[serde(default)]
    pub headers: Vec<Header>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "delete")]
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EnumValues {
    pub field: String,
    pub values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExtraField {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub array: bool,
    /// a nested object's schema, with type json; else empty
    #[serde(default)]
    pub schema: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedSchema {
    pub name: String,
    #[serde(default)]
    pub entity: String,
    pub fields: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub name: String,
    pub direction: Direction,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Request,
    Response,
}

impl Api {
    pub fn find_schema(&self, name: &str) -> Option<&SharedSchema> {
        let name = normalize_name(name);
        self.schemas.iter().find(|schema| !name.is_empty() && normalize_name(&schema.name) == name)
    }

    /// Returns the schema that is the entire body `names`. The match is case-sensitive, because a
    /// field such as `booking` often has the schema `Booking`.
    pub fn find_body_schema(&self, names: &[String]) -> Option<&SharedSchema> {
        let [name] = names else { return None };
        self.schemas.iter().find(|schema| schema.name == *name)
    }

    /// Returns the schema of the extra field `name`, if that field is a nested object.
    pub fn find_nested_schema(&self, name: &str) -> Option<&SharedSchema> {
        let extra = self.extra_fields.iter().find(|extra| extra.name.eq_ignore_ascii_case(name))?;
        self.find_schema(&extra.schema)
    }

    /// Returns the entity and name of each field in the body `names`, including nested fields.
    pub fn expand_body<'a>(
        &'a self,
        entity: &'a str,
        names: &'a [String],
    ) -> Vec<(&'a str, &'a str)> {
        let mut pending = match self.find_body_schema(names) {
            Some(schema) => vec![(schema.entity.as_str(), schema.fields.as_slice())],
            None => vec![(entity, names)],
        };
        let (mut fields, mut visited) = (Vec::new(), HashSet::new());
        while let Some((entity, names)) = pending.pop() {
            for name in names {
                fields.push((entity, name.as_str()));
                if let Some(schema) = self.find_nested_schema(name)
                    && visited.insert(&schema.name)
                {
                    pending.push((&schema.entity, &schema.fields));
                }
            }
        }
        fields
    }

    pub fn is_public(&self, endpoint: &Endpoint) -> bool {
        endpoint.public || self.authentication == Authentication::None
    }
}

impl Endpoint {
    /// Returns the method and path, such as `GET /orders/{id}`.
    pub fn format_title(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

display_as_serialized!(Method, Direction);
