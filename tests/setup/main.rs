//! `init`, `bootstrap`, `analyze-complexity` and `launch`.

mod analyze;
mod bootstrap;
mod data_preservation;
mod init;
mod init_detection;
mod launch;
#[cfg(unix)]
mod read_only;
mod requirements;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use test_support::Project;
use test_support::fake::{FakeBridge, Other, emit_text};

const PRD: &str = "# Shop\n\nCustomers fill a cart.\nThe cart shows its total.\n";

/// Creates a project that contains only `prd.md`, with a fake bridge and an API key.
fn create_project_with_prd() -> (Project, FakeBridge) {
    let mut project = Project::new_empty();
    let fake = FakeBridge::install(&mut project);
    project.write_file("prd.md", PRD);
    (project, fake)
}

/// Runs `init` on `create_project_with_prd`, generating tasks 1 to 3.
fn create_initialized_project() -> (Project, FakeBridge) {
    let (project, fake) = create_project_with_prd();
    enqueue_tasks_reply(&fake, [build_task(1, &[]), build_task(2, &[1]), build_task(3, &[2])]);
    project.run_cli("init").assert_success();
    (project, fake)
}

fn build_task(id: u32, dependencies: &[u32]) -> Value {
    json!({
        "id": id, "title": format!("Planned {id}"), "description": "What", "details": "How",
        "testStrategy": "Proof", "priority": "high", "dependencies": dependencies, "complexity": 3,
    })
}

fn enqueue_tasks_reply(fake: &FakeBridge, tasks: impl Into<Vec<Value>>) {
    fake.script_next_turn(Other, [emit_text(json!({"tasks": tasks.into()}).to_string())]);
}

fn get_last_prompt(fake: &FakeBridge) -> String {
    fake.list_turns().pop().unwrap().text
}

/// Reads all files except those in the git-ignored `setup/`, `locks/` and `checkpoints/`.
fn read_persistent_files(project: &Project) -> BTreeMap<String, Vec<u8>> {
    let mut files = project.read_all_files();
    files.retain(|path, _| {
        !["setup", "locks", "checkpoints"]
            .iter()
            .any(|directory| path.starts_with(&format!(".cyclopsctl/{directory}/")))
    });
    files
}

fn read_backups(project: &Project) -> Vec<String> {
    let files = project
        .read_all_files()
        .into_iter()
        .filter(|(path, _)| path.starts_with(".cyclopsctl/kept/2"));
    files.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect()
}
