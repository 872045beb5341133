//! End-to-end tests of `cyclopsctl tasks`.

mod concurrency;
mod edit;
mod graph;
mod import;
mod import_formats;
mod invalid_input;
mod layouts;
mod open_cycle;
mod properties;
mod queries;
mod scores;
mod task_master;
mod terminal;
mod validate;

const STATE: &str = ".cyclopsctl/tasks/state.json";
const REMOVED: &str = ".cyclopsctl/tasks/removed.json";
const REPORT: &str = ".cyclopsctl/reports/complexity-report.json";

/// Runs each rejected `tasks` subcommand, and joins the outputs into one snapshot.
#[track_caller]
fn collect_rejections(project: &test_support::Project, commands: &[&str]) -> String {
    let run = |command: &&str| format!("$ {command}\n{}\n", project.run_rejected_tasks(command));
    commands.iter().map(run).collect()
}
