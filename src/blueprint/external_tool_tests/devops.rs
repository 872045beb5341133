//! Compares the DevOps checks with hadolint, Compose and actionlint.

use super::ToolEnvironment;
use crate::blueprint::checks::tests::files::{
    COMPOSE, DOCKERFILES, MALFORMED, WORKFLOW, apply_mutation,
};
use crate::blueprint::fixtures;
use crate::blueprint::model::Design;

/// In the order of `Devops::list_files`.
const TOOLS: [&str; 3] = [
    "hadolint --no-color",
    "sh -c 'docker-compose --file $0 config --quiet'",
    "actionlint -oneline -no-color",
];

fn pair_tools_with_files(design: &Design) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let texts = design.devops.as_ref().unwrap().list_files().map(|(_, text)| text);
    TOOLS.into_iter().zip(texts)
}

fn run_tool(tools: &ToolEnvironment, tool: &str, text: &str) -> assert_cmd::assert::Assert {
    tools.write_file("file.yml", text);
    tools.run_command(&format!("{tool} file.yml")).append_context("file", text.to_owned())
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn linters_accept_valid_fixtures() {
    let tools = ToolEnvironment::new();
    let [hadolint, compose, actionlint] = TOOLS;
    let others = [(compose, COMPOSE.into()), (actionlint, WORKFLOW.into())];
    for (tool, text) in pair_tools_with_files(&fixtures::load_demo())
        .chain(pair_tools_with_files(&fixtures::load_shop()))
        .chain(
            [fixtures::load_booking(), fixtures::load_pipeline(), fixtures::load_tool()]
                .iter()
                .flat_map(pair_tools_with_files),
        )
        .filter(|(_, text)| !text.trim().is_empty())
        .chain(others)
    {
        run_tool(&tools, tool, &text).success();
    }
    // These fixtures trigger style warnings, and hadolint cannot parse every here-document.
    for (_, text) in DOCKERFILES.iter().filter(|(_, text)| !text.contains("<<")) {
        run_tool(&tools, &format!("{hadolint} --failure-threshold error"), text).success();
    }
}

#[test]
#[ignore = "run .ci/blueprint-tools"]
fn linters_reject_malformed_fixtures() {
    let tools = ToolEnvironment::new();
    let valid_files: Vec<_> = pair_tools_with_files(&fixtures::load_shop()).collect();
    for mutation in MALFORMED {
        let (tool, text) = pair_tools_with_files(&apply_mutation(mutation))
            .find(|file| !valid_files.contains(file))
            .unwrap();
        run_tool(&tools, tool, &text).append_context("mutation", mutation.2).failure();
    }
}
