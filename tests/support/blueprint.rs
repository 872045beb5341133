//! A blueprint that several test targets script.

use serde_json::{Value, json};

/// The design of a command-line tool.
pub const TOOL: &str = include_str!("../../src/blueprint/fixtures/tool.yaml");

/// Returns a model's replies for `TOOL`, in the order of the requests.
pub fn build_tool_replies() -> [Value; 5] {
    let design: Value = serde_saphyr::from_str(TOOL).unwrap();
    [
        json!({"understanding": design["understanding"], "confidence": 1, "questions": []}),
        design["requirements"].clone(),
        design["architecture"].clone(),
        design["devops"].clone(),
        json!({"issues": []}),
    ]
}
