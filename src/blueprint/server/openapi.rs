//! Generates the OpenAPI document from `ROUTES` and the body types.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::auth::TOKEN_VARIABLE;
use super::http::{ApiError, JSON};
use super::routes::{ROUTES, RequestBody, ResponseBody, Route};

/// Error statuses that every route can return.
const COMMON_ERROR_STATUSES: [u16; 7] = [400, 401, 403, 413, 431, 500, 503];

pub fn build_document() -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for route in &ROUTES {
        paths[route.path][route.method.to_lowercase()] = build_operation(route, &mut generator);
    }
    let created = &mut paths["/api/projects"]["post"]["responses"]["200"];
    for Route { operation_id: name, .. } in
        ROUTES.iter().filter(|route| route.path.contains("{id}"))
    {
        created["links"][name] =
            json!({"operationId": name, "parameters": {"id": "$response.body#/project_id"}});
    }
    let token = format!("The value of {TOKEN_VARIABLE}, if the server was started with it.");
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "cyclopsctl blueprint",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Create a project, answer its questions, confirm, generate, and fetch the files.",
        },
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": token}},
            "schemas": generator.take_definitions(true),
        },
    })
}

fn build_operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let parameter = |name: &str, location: &str| {
        let required = location == "path";
        json!({"name": name, "in": location, "required": required, "schema": {"type": "string"}})
    };
    let names =
        route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = names.map(|name| parameter(name, "path")).collect();
    let mut responses = json!({"200": {"description": "Done"}});
    responses["200"]["content"] = match route.response_body {
        ResponseBody::Json(schema) => json!({JSON: {"schema": schema(generator)}}),
        ResponseBody::Text => json!({"text/plain": {"schema": {"type": "string"}}}),
        ResponseBody::Events(schema) => {
            parameters.push(parameter("Last-Event-ID", "header"));
            responses["200"]["description"] = "A stream of these events, until `done`".into();
            responses["204"] = json!({"description": "Last-Event-ID is that of the final `done`"});
            json!({"text/event-stream": {"schema": build_event_schema(schema(generator))}})
        }
    };
    let error = json!({JSON: {"schema": generator.subschema_for::<ApiError>()}});
    for status in route.error_statuses.iter().chain(&COMMON_ERROR_STATUSES) {
        responses[status.to_string()] =
            json!({"description": describe_status(*status), "content": error});
    }
    let mut operation = json!({
        "operationId": route.operation_id,
        "summary": route.summary,
        "tags": ["projects"],
        "parameters": parameters,
        "responses": responses,
    });
    if let RequestBody::Json(schema) | RequestBody::OptionalJson(schema) = route.request_body {
        let required = matches!(route.request_body, RequestBody::Json(_));
        operation["requestBody"] =
            json!({"required": required, "content": {JSON: {"schema": schema(generator)}}});
    }
    operation
}

fn build_event_schema(data: Schema) -> Value {
    let marker = json!({
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": ["heartbeat", "done"]}},
    });
    json!({
        "type": "object",
        "required": ["event", "data"],
        "properties": {
            "id": {"type": "string"},
            "event": {"type": "string"},
            "data": {
                "type": "string",
                "contentMediaType": JSON,
                "contentSchema": {"anyOf": [data, marker]},
            },
        },
    })
}

fn describe_status(status: u16) -> &'static str {
    match status {
        400 => "The request is not valid HTTP",
        401 => "The token is missing or invalid",
        403 => "The Origin or the Host is not allowed",
        404 => "There is no such project or file",
        409 => "The project's status does not allow the operation, or the project is locked",
        413 => "The body is too large",
        422 => "The body does not match the schema, or its text has no letter or digit",
        429 => "Too many concurrent generations or streams",
        431 => "The headers are too large",
        502 => "The provider failed",
        503 => "The server is stopping",
        _ => "The store is inaccessible",
    }
}
