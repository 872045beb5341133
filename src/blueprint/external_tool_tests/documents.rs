//! Validates the OpenAPI document and the diagrams of every generated design.

use assert_cmd::assert::Assert;

use super::{ToolEnvironment, generate_designs, render_file};
use crate::blueprint::fixtures;
use crate::blueprint::model::Engine;

const PARSE_DIAGRAMS: &str = "import mermaid from 'mermaid'; import fs from 'fs';
    for (const file of process.argv.slice(1))
        await mermaid.parse(fs.readFileSync(file, 'utf8')).catch(e => { throw `${file}: ${e}` })";

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn openapi_validator_accepts_generated_documents() {
    let tools = ToolEnvironment::new();
    let mutations = [("in: path", "in: query"), ("schemas/surface", "schemas/none")];
    validate_with_tool(&tools, "openapi-spec-validator", "openapi.yaml", &mutations);
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn mermaid_parses_generated_diagrams() {
    let tools = ToolEnvironment::new();
    let modules = "node_modules";
    std::os::unix::fs::symlink(tools.tools.join(modules), tools.path().join(modules)).unwrap();
    let parse = format!("node --input-type=module --eval \"{PARSE_DIAGRAMS}\"");
    validate_with_tool(&tools, &parse, "architecture.mmd", &[("c1", "end")]);
    validate_with_tool(&tools, &parse, "erd.mmd", &[("string email", "string pk")]);
}

/// Asserts that `tool` accepts the file `name` of every design, and rejects each of `mutations`.
fn validate_with_tool(tools: &ToolEnvironment, tool: &str, name: &str, mutations: &[(&str, &str)]) {
    let run = |texts: Vec<String>| -> Assert {
        let files: Vec<_> = (0..texts.len()).map(|seed| format!("seed-{seed}-{name}")).collect();
        files.iter().zip(texts).for_each(|(file, text)| tools.write_file(file, &text));
        tools.run_command(&format!("{tool} {}", files.join(" ")))
    };
    run(generate_designs(Engine::Postgresql)
        .iter()
        .map(|design| render_file(design, name))
        .collect())
    .success();
    for (valid, injected) in mutations {
        run(vec![render_file(&fixtures::load_demo(), name).replacen(valid, injected, 1)]).failure();
    }
}
