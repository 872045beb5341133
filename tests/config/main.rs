//! End-to-end tests of settings, routing and API keys.

mod api_keys;
mod invalid_input;
mod layers;
mod routing;

use serde_json::{Value, json};

use test_support::fake::{self, FakeBridge};
use test_support::{Project, QUEUE};

const CONFIG: &str = "cyclopsctl.toml";
const DRY_RUN: &str = "run --dry-run --format json";

/// Creates five ready tasks: four with the scores 2, 7, 9 and 10, and one unscored.
fn create_project_with_config(config: &str) -> (Project, FakeBridge) {
    let (project, fake) =
        fake::create_runnable_project("1:pending 2:pending 3:pending 4:pending 5:pending");
    let mut queue = project.read_json(QUEUE);
    for (index, score) in [2, 7, 9, 10].into_iter().enumerate() {
        queue["master"]["tasks"][index]["complexity"] = json!(score);
    }
    project.write_json(QUEUE, &queue);
    project.write_file(CONFIG, config);
    (project, fake)
}

/// Returns the cycles of a dry run with `flags`, and asserts that stderr is empty.
#[track_caller]
fn get_planned_cycles(project: &Project, flags: &str) -> Vec<Value> {
    let output = project.run_cli(&format!("{DRY_RUN} {flags}")).assert_success();
    assert_eq!(output.stderr, "");
    output.parse_json()["cycles"].as_array().unwrap().clone()
}

/// Returns the models of a dry run with `flags`, such as `"composer-2.5 opus-high-thinking"`.
#[track_caller]
fn get_planned_models(project: &Project, flags: &str) -> String {
    let cycles = get_planned_cycles(project, flags);
    cycles.iter().map(|cycle| cycle["model"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}
