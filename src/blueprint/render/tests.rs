//! Semantic tests of the rendered files. `external_tool_tests` validates their syntax.

use serde_json::{Value, json};

use crate::blueprint::fixtures::{generate_design, load_booking, load_shop, render_file};
use crate::blueprint::model::{Design, Engine};

fn parse_openapi(design: &Design) -> Value {
    serde_saphyr::from_str(&render_file(design, "openapi.yaml")).unwrap()
}

#[test]
fn sqlite_schema_enforces_enums_and_keys() {
    let mut design = load_shop();
    design.database.as_mut().unwrap().engine = Engine::Sqlite;
    let database = rusqlite::Connection::open_in_memory().unwrap();
    database.execute_batch(&render_file(&design, "database.sql")).unwrap();
    for (row, is_valid) in [
        ("user VALUES ('u', 'a@example.com', 'hash', NULL)", true),
        ("user VALUES ('v', 'a@example.com', 'hash', NULL)", false),
        ("'order' VALUES (NULL, 'u', 'ready', 1, NULL)", true),
        ("'order' VALUES (NULL, 'u', 'lost', 1, NULL)", false),
        ("'order' VALUES (NULL, 'nobody', 'ready', 1, NULL)", false),
        ("'order' VALUES (NULL, 'u', 'ready', NULL, NULL)", false),
    ] {
        assert_eq!(
            database.execute_batch(&format!("INSERT INTO {row}")).is_ok(),
            is_valid,
            "{row}"
        );
    }
}

#[test]
fn openapi_operation_uses_database_types_and_required_fields() {
    let paths = &parse_openapi(&load_shop())["paths"];
    let body = |operation: &Value| {
        operation["requestBody"]["content"]["application/json"]["schema"].clone()
    };
    let (sign_in, update_order) = (&paths["/sessions"]["post"], &paths["/orders/{id}"]["patch"]);
    assert_eq!(sign_in["security"], json!([]));
    assert_eq!(body(sign_in)["required"], json!(["email", "password"]));
    assert_eq!(
        update_order["parameters"][0]["schema"],
        json!({"type": "integer", "format": "int64"})
    );
    assert_eq!(body(update_order)["properties"]["status"]["enum"], json!(["ready", "collected"]));
    assert_eq!(body(update_order)["required"], Value::Null);
    assert_eq!(body(&paths["/orders"]["post"])["properties"]["note"]["nullable"], true);
}

#[test]
fn document_store_has_valid_json_schema_per_entity() {
    for seed in 0..20 {
        let design = generate_design(seed, Engine::DocumentStore);
        let file: Value = serde_json::from_str(&render_file(&design, "database.json")).unwrap();
        let collections = file["collections"].as_array().unwrap();
        assert_eq!(collections.len(), design.database.unwrap().entities.len());
        collections
            .iter()
            .for_each(|collection| jsonschema::meta::validate(&collection["schema"]).unwrap());
    }
}

#[test]
fn openapi_operation_has_statuses_headers_and_shared_schemas() {
    let mut design = load_booking();
    let document = parse_openapi(&design);
    let (operation, schemas) =
        (&document["paths"]["/bookings"]["post"], &document["components"]["schemas"]);
    let get_body =
        |code: &str| &operation["responses"][code]["content"]["application/json"]["schema"];
    assert_eq!(get_body("201")["$ref"], "#/components/schemas/Booking");
    assert_eq!(get_body("409")["$ref"], "#/components/schemas/Error");
    assert_eq!(operation["parameters"][0]["name"], "Idempotency-Key");
    assert_eq!(operation["responses"]["201"]["headers"]["Location"]["required"], true);
    assert_eq!(
        schemas["Booking"]["properties"]["guests"],
        json!({"type": "array", "items": {"$ref": "#/components/schemas/Guest"}})
    );

    // The exclusion constraint implies the status.
    design.api.as_mut().unwrap().endpoints[2].statuses.clear();
    assert!(parse_openapi(&design)["paths"]["/bookings"]["post"]["responses"]["409"].is_object());
}

#[test]
fn openapi_error_header_is_on_its_error_response() {
    let mut design = load_booking();
    let endpoint = &mut design.api.as_mut().unwrap().endpoints[2];
    endpoint.headers[1].name = "Retry-After".into();
    endpoint.statuses[1].code = 429;
    let responses = &parse_openapi(&design)["paths"]["/bookings"]["post"]["responses"];
    assert!(responses["429"]["headers"]["Retry-After"].is_object(), "{responses}");
    assert!(["201", "400"].iter().all(|code| responses[code]["headers"].is_null()), "{responses}");
}

#[test]
fn sql_rules_are_verbatim_in_markdown_source() {
    let check = "email || '' ~ '^[a-z]*$'";
    let mut design = load_booking();
    design.database.as_mut().unwrap().entities[1].checks.push(check.into());
    for name in ["prd.md", "database.md"] {
        assert!(render_file(&design, name).contains(&format!("`check {check}`")), "{name}");
    }
}
