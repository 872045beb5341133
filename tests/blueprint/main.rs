//! Tests of the `blueprint` commands that run the real binary.

mod agent;
mod bad_input;
mod cloning;
mod commands;
mod discovery;
mod files;
mod findings;
mod project_kinds;
mod resuming;
mod revising;

use std::time::Duration;

use serde_json::Value;
use test_support::Project;
use test_support::fake_provider::FakeProvider;

const NEW: &str = "blueprint new 'book football fields' --yes --out plan";
const DEMO: &str = "blueprint new 'book football fields' --provider demo --yes --out plan";
const CLEAN_RUN: &str = "discovery requirements architecture database api devops reviewer";

/// Returns an empty project that is configured to call the fake provider.
fn create_project_with_provider() -> (Project, FakeProvider) {
    let mut project = Project::new_empty();
    let provider = FakeProvider::install(&mut project, Duration::ZERO);
    (project, provider)
}

/// Returns a project with an approved blueprint exported to `plan`.
fn create_approved_blueprint() -> (Project, FakeProvider) {
    let (project, provider) = create_project_with_provider();
    project.run_cli(NEW).assert_success();
    assert_eq!(provider.take_call_sequence(), CLEAN_RUN);
    (project, provider)
}

fn read_state(project: &Project) -> Value {
    project.run_cli("blueprint show --format json").assert_success().parse_json()
}
