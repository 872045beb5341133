//! Renders the API as an OpenAPI 3.0 document, with types and enums from the database.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::markdown::{escape_text, join_text};
use super::names::{get_title, sanitize_line};
use super::openapi_schemas::{SchemaRenderer, render_components};
use crate::blueprint::model::{
    Api, Authentication, Catalog, Design, Direction, Endpoint, Method, NameMap, Route,
};
use crate::text;

pub fn render_document(design: &Design, api: &Api, catalog: Option<&Catalog>) -> String {
    let routed =
        api.endpoints.iter().filter_map(|endpoint| Some((endpoint, Route::parse(&endpoint.path)?)));
    let routed: Vec<_> = routed.collect();
    // OpenAPI forbids both `/orders/{id}` and `/orders/{order_id}`, so the first is canonical.
    let canonical_routes: HashMap<_, _> =
        routed.iter().rev().map(|(_, route)| (&route.shape, route)).collect();

    let (mut paths, mut ids) = (json!({}), HashSet::new());
    for (index, (endpoint, route)) in routed.iter().enumerate() {
        let canonical = canonical_routes[&route.shape];
        let is_collection = canonical_routes.contains_key(&format!("{}/{{}}", route.shape));
        let mut id = make_operation_id(endpoint.method, canonical);
        while !ids.insert(id.clone()) {
            id += &format!("_{index}");
        }
        let operation = Operation {
            api,
            endpoint,
            schemas: SchemaRenderer::for_endpoint(api, catalog, endpoint),
            is_create: endpoint.method == Method::Post && is_collection,
        };
        let method = endpoint.method.to_string().to_lowercase();
        paths[sanitize_line(&canonical.to_template())][method] =
            operation.render(&id, route, canonical);
    }

    let mut document = json!({
        "openapi": "3.0.3",
        "info": {
            "title": get_title(design),
            "version": "0.1.0",
            "description": escape_text(&design.understanding.summary),
        },
        "paths": paths,
        "components": render_components(api, catalog),
    });
    if let Some(scheme) = get_security_scheme(api.authentication) {
        document["components"]["securitySchemes"] = json!({"signedIn": scheme});
        document["security"] = json!([{"signedIn": []}]);
    }
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    // The JSON fallback is valid YAML.
    serde_saphyr::to_string_with_options(&document, options)
        .unwrap_or_else(|_| format!("{document:#}\n"))
}

fn make_operation_id(method: Method, route: &Route) -> String {
    let path = route.to_template().replace('{', "by_");
    let segments = path.split(|c: char| !c.is_ascii_alphanumeric()).map(text::capitalize_first);
    method.to_string().to_lowercase() + &segments.collect::<String>()
}

fn get_security_scheme(authentication: Authentication) -> Option<Value> {
    let key = |location: &str, name: &str| json!({"type": "apiKey", "in": location, "name": name});
    match authentication {
        Authentication::Bearer => Some(json!({"type": "http", "scheme": "bearer"})),
        Authentication::Cookie => Some(key("cookie", "session")),
        Authentication::ApiKey => Some(key("header", "X-API-Key")),
        Authentication::None => None,
    }
}

struct Operation<'a> {
    api: &'a Api,
    endpoint: &'a Endpoint,
    schemas: SchemaRenderer<'a>,
    is_create: bool,
}

impl Operation<'_> {
    fn render(&self, id: &str, route: &Route, canonical: &Route) -> Value {
        let endpoint = self.endpoint;
        let mut operation = json!({"operationId": id, "summary": sanitize_line(&endpoint.summary)});
        if let Some(table) = self.schemas.table {
            operation["tags"] = json!([sanitize_line(&table.entity.name)]);
        }
        if !endpoint.requirements.is_empty() {
            operation["x-requirements"] =
                endpoint.requirements.iter().map(|id| sanitize_line(id)).collect();
        }
        if endpoint.public {
            operation["security"] = json!([]);
        }
        let in_path =
            route.parameters.iter().zip(&canonical.parameters).map(|(name, canonical_name)| {
                let schema = self.schemas.render_field_schema(name, Direction::Request);
                json!({"name": canonical_name, "in": "path", "required": true, "schema": schema})
            });
        let headers = self.iter_headers(Direction::Request).map(|(name, mut header)| {
            (header["name"], header["in"]) = (name.into(), "header".into());
            header
        });
        let parameters: Vec<_> =
            in_path.chain(self.render_query_parameters(route)).chain(headers).collect();
        if !parameters.is_empty() {
            operation["parameters"] = parameters.into();
        }
        if self.has_request_body() && !endpoint.request.is_empty() {
            let content =
                wrap_json_content(self.schemas.render_body(&endpoint.request, Direction::Request));
            operation["requestBody"] = json!({"required": true, "content": content});
        }
        operation["responses"] = self.render_responses(route);
        operation
    }

    fn has_request_body(&self) -> bool {
        !matches!(self.endpoint.method, Method::Get | Method::Delete)
    }

    fn render_query_parameters(&self, route: &Route) -> Vec<Value> {
        let endpoint = self.endpoint;
        let in_path = NameMap::from_names(&route.parameters);
        let request = endpoint
            .request
            .iter()
            .filter(|name| !self.has_request_body() && !in_path.contains(name));
        let named = endpoint.filters.iter().chain(request);
        let mut schemas: Map<_, _> = named
            .map(|name| {
                (
                    self.schemas.get_canonical_name(name),
                    self.schemas.render_field_schema(name, Direction::Request),
                )
            })
            .collect();
        if endpoint.paginated {
            schemas.insert("limit".into(), json!({"type": "integer", "minimum": 1}));
            schemas.insert("offset".into(), json!({"type": "integer", "minimum": 0}));
        }
        let parameter = |(name, schema)| json!({"name": name, "in": "query", "schema": schema});
        schemas.into_iter().map(parameter).collect()
    }

    fn render_responses(&self, route: &Route) -> Value {
        let endpoint = self.endpoint;
        let mut body = self.schemas.render_body(&endpoint.response, Direction::Response);
        if endpoint.paginated {
            body = json!({
                "type": "object",
                "required": ["items", "total"],
                "properties": {
                    "items": {"type": "array", "items": body},
                    "total": {"type": "integer"},
                },
            });
        }
        let has_body = endpoint.paginated || !endpoint.response.is_empty();
        let declared = endpoint.statuses.iter().filter(|status| (100..600).contains(&status.code));
        let mut statuses: BTreeMap<_, _> =
            declared.map(|status| (status.code, escape_text(&status.description))).collect();
        if statuses.range(200..400).next().is_none() {
            let (code, description) = match endpoint.method {
                _ if self.is_create => (201, "Created"),
                method if has_body || method == Method::Get => (200, "OK"),
                _ => (204, "Done"),
            };
            statuses.insert(code, description.into());
        }

        let requires_auth = !self.api.is_public(endpoint);
        let forbidden = format!("Only for: {}", join_text(&endpoint.roles));
        for (status, description, is_possible) in [
            (400, "Invalid request", endpoint.request.len() + endpoint.filters.len() > 0),
            (401, "Not signed in", requires_auth),
            (403, &forbidden, requires_auth && !endpoint.roles.is_empty()),
            (404, "Not found", !route.parameters.is_empty()),
            (409, "Overlaps an existing range", self.can_overlap()),
        ] {
            if is_possible {
                statuses.entry(status).or_insert_with(|| description.into());
            }
        }

        let error_body = self.schemas.render_reference(&self.api.error_schema);
        let headers: Map<_, _> = self.iter_headers(Direction::Response).collect();
        let has_header = |name: &str, code: u16| {
            let mut error_codes =
                get_error_codes(name).iter().filter(|code| statuses.contains_key(code)).peekable();
            if error_codes.peek().is_some() {
                error_codes.any(|error_code| *error_code == code)
            } else {
                code < 400
            }
        };
        let responses = statuses.iter().map(|(&code, description)| {
            let mut response = json!({"description": description});
            let content = match code {
                200..=203 if has_body => Some(&body),
                400.. => error_body.as_ref(),
                _ => None,
            };
            if let Some(schema) = content {
                response["content"] = wrap_json_content(schema.clone());
            }
            for (name, header) in headers.iter().filter(|(name, _)| has_header(name, code)) {
                response["headers"][name] = header.clone();
            }
            (code.to_string(), response)
        });
        responses.collect()
    }

    fn iter_headers(&self, direction: Direction) -> impl Iterator<Item = (String, Value)> {
        let headers =
            self.endpoint.headers.iter().filter(move |header| header.direction == direction);
        headers.map(|header| {
            let definition = json!({
                "description": escape_text(&header.description),
                "required": !header.optional,
                "schema": {"type": "string"},
            });
            (sanitize_line(&header.name), definition)
        })
    }

    /// Returns whether the request sets the range of an exclusion constraint.
    fn can_overlap(&self) -> bool {
        let fields = self.api.expand_body(&self.endpoint.entity, &self.endpoint.request);
        let request = NameMap::from_names(fields.iter().map(|(_, name)| name));
        let mut exclusions = self.schemas.table.iter().flat_map(|table| &table.entity.exclusions);
        self.has_request_body() && exclusions.any(|exclusion| request.contains(&exclusion.start))
    }
}

/// Returns the error statuses for which HTTP defines the response header `header_name`.
fn get_error_codes(header_name: &str) -> &'static [u16] {
    match header_name.to_ascii_lowercase().as_str() {
        "retry-after" => &[429, 503],
        "www-authenticate" => &[401],
        _ => &[],
    }
}

fn wrap_json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}
