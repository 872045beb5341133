//! `blueprint serve`, over real HTTP, with the demo provider.

mod auth;
mod bad_clients;
mod shared_store;
mod workflow;

use test_support::Project;
use test_support::client::{Api, Event};

const DELAY: &str = "CYCLOPSCTL_DEMO_DELAY";

/// Returns a project with `N` confirmed blueprints, in which further provider calls hang.
fn create_project_with_hanging_provider<const N: usize>() -> (Project, [String; N]) {
    let mut project = Project::new_empty();
    let api = Api::start(&project, "");
    let ids = std::array::from_fn(|_| api.create_confirmed_project());
    project.set_variable(DELAY, "1h");
    (project, ids)
}

fn list_event_names(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.name.as_str()).collect()
}
