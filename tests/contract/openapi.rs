//! The OpenAPI document of `blueprint serve`.

use serde_json::Value;
use test_support::Project;
use test_support::client::Api;

#[test]
fn openapi_document_matches_snapshot() {
    let project = Project::new_empty();
    let mut document = Api::start(&project, "").request_json("GET /openapi.json");
    document["info"]["version"] = "[VERSION]".into();
    remove_descriptions(&mut document);
    document.sort_all_objects();
    insta::assert_snapshot!(format!("{document:#}"));
}

/// Removes prose. A schema property named `description` is an object, so it is retained.
fn remove_descriptions(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, field| {
                !(matches!(&**key, "description" | "summary") && field.is_string())
            });
            fields.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}
