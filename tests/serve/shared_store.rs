//! Servers and CLI commands share one store.

use insta::assert_snapshot;
use serde_json::json;

use crate::{DELAY, create_project_with_hanging_provider, list_event_names};
use test_support::client::{Api, assert_status};
use test_support::fake_provider::mask_blueprint_ids;
use test_support::{Project, wait_until};

const OUTCOME: [&str; 3] = ["artifacts_ready", "workflow_completed", "done"];

#[test]
fn stream_reports_outcome_of_cli_generation() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let id = api.create_confirmed_project();
    let waiting = api.open_stream(&id);
    project.run_cli(&format!("blueprint resume {id}")).assert_success();
    assert_eq!(list_event_names(&waiting.read_to_end()), OUTCOME);
    assert_eq!(api.request_json(&format!("GET {id}"))["status"], "approved");
    assert_eq!(list_event_names(&Api::start(&project, "").open_stream(&id).read_to_end()), OUTCOME);
}

#[test]
fn cli_generation_holds_lock_until_killed() {
    let (project, [id]) = create_project_with_hanging_provider();
    let api = Api::start(&project, "");
    let command = project.spawn_cli(&format!("blueprint resume {id}"));
    wait_until("the status is generating", || {
        api.request_json(&format!("GET {id}"))["status"] == "generating"
    });
    assert_status(409, api.build_request(&format!("POST {id}/generate")));
    let stream = api.open_stream(&id);
    command.kill();
    assert_eq!(list_event_names(&stream.read_to_end()), ["workflow_failed", "done"]);
}

#[test]
fn generation_resumes_after_server_is_killed() {
    let (mut project, [id]) = create_project_with_hanging_provider();
    let api = Api::start(&project, "");
    api.request_json(&format!("POST {id}/generate"));
    assert_snapshot!(mask_blueprint_ids(project.run_cli(&format!("blueprint resume {id}"))), @"
    exit code: 1
    --- stderr
    The demo provider is scripted: any idea gets a football-field design, and any change a waiting list.
    cyclopsctl: error: book-football-fields-[SUFFIX] is locked by another command or request
    next: retry when that operation has finished
    ");
    api.server.kill();

    project.environment.remove(DELAY);
    let api = Api::start(&project, "");
    assert_eq!(api.request_json(&format!("GET {id}"))["status"], "confirmed");
    api.request_json(&format!("POST {id}/generate"));
    assert!(list_event_names(&api.open_stream(&id).read_to_end()).ends_with(&OUTCOME));
}

#[cfg(unix)]
#[test]
fn sigint_closes_streams_with_finished_stages_saved() {
    let (mut project, [id]) = create_project_with_hanging_provider();
    project.set_variable(DELAY, "3s");
    let api = Api::start(&project, "");
    api.request_json(&format!("POST {id}/generate"));
    let mut stream = api.open_stream(&id);
    stream.find(|event| event.name == "agent_completed").unwrap();
    api.server.send_signal(nix::sys::signal::Signal::SIGINT);
    assert!(list_event_names(&stream.read_to_end()).ends_with(&["workflow_failed", "done"]));
    api.server.wait_for_exit().assert_exit_code(130);

    project.environment.remove(DELAY);
    let api = Api::start(&project, "");
    api.request_json(&format!("POST {id}/generate"));
    let events = api.open_stream(&id).read_to_end();
    assert_eq!(events[0].data["kept"][0], json!("requirements"));
    assert!(events.iter().all(|event| event.data["agent"] != "requirements"));
    assert!(list_event_names(&events).ends_with(&OUTCOME));
}
