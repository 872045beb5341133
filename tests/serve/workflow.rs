//! The API workflow, from project creation to the generated files.

use std::sync::Barrier;
use std::thread;

use serde_json::{Value, json};

use crate::{create_project_with_hanging_provider, list_event_names};
use test_support::Project;
use test_support::client::{Api, Events, assert_status};

/// Checks a value against one of the schemas of `/openapi.json`.
#[track_caller]
fn assert_matches_schema(api: &Api, name: &str, value: &Value) {
    let components = api.request_json("GET /openapi.json")["components"].take();
    let schema = json!({"$ref": format!("#/components/schemas/{name}"), "components": components});
    jsonschema::validate(&schema, value).unwrap();
}

#[test]
fn api_generates_files_from_idea() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let id = api.create_project();
    let discovery = api.request_json(&format!("GET {id}/discovery/state"));
    assert_matches_schema(&api, "DiscoveryState", &discovery);
    assert_eq!(discovery["status"], "discovery");
    assert!(discovery["questions"][0]["options"][1].is_string());
    assert_eq!(api.request_json(&format!("GET {id}/artifacts"))["artifacts"], json!([]));

    assert_eq!(api.answer_questions(&id)["status"], "ready_for_confirmation");
    let again = api.build_request(&format!("POST {id}/discovery/start"));
    let reopened = assert_status(200, again.json(&json!({"message": "Also at night"})));
    assert!(reopened["transcript"].to_string().contains("Also at night"));
    assert_eq!(api.request_json(&format!("POST {id}/discovery/confirm"))["status"], "confirmed");
    assert_eq!(api.request_json(&format!("POST {id}/generate"))["status"], "generating");

    let events = api.open_stream(&id).read_to_end();
    let names = list_event_names(&events);
    assert_eq!(names[..3], ["workflow_started", "agent_started", "agent_completed"]);
    assert!(names.ends_with(&[
        "review_completed",
        "artifacts_ready",
        "workflow_completed",
        "done"
    ]));
    for event in &events[..events.len() - 1] {
        assert_matches_schema(&api, "AgentEvent", &event.data);
        assert_eq!(
            (&event.data["type"], &event.data["project_id"]),
            (&json!(event.name), &json!(id))
        );
    }

    let state = api.request_json(&format!("GET {id}"));
    assert_matches_schema(&api, "Project", &state);
    assert_eq!(state["status"], "approved");
    assert!(state["database"]["entities"][0]["name"].is_string() && state["review"].is_object());

    project.run_cli(&format!("blueprint export {id} --out plan")).assert_success();
    let files = api.request_json(&format!("GET {id}/artifacts"))["artifacts"].take();
    assert_eq!(files, events[events.len() - 3].data["artifacts"]);
    assert_eq!(files.as_array().unwrap().len(), 15);
    for name in files.as_array().unwrap().iter().flat_map(Value::as_str) {
        let file = api.build_request(&format!("GET {id}/artifacts/{name}")).send().unwrap();
        assert_eq!(file.headers()["content-type"], "text/plain; charset=utf-8");
        assert_eq!(file.text().unwrap(), project.read_file(&format!("plan/{name}")));
    }
}

#[test]
fn early_late_and_reconnecting_clients_receive_same_events() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let id = api.create_confirmed_project();
    let mut early = api.open_stream(&id);
    assert_eq!(early.next().unwrap().name, "heartbeat");
    api.request_json(&format!("POST {id}/generate"));
    let events = early.read_to_end();
    assert_eq!(api.open_stream(&id).read_to_end(), events);

    let after = |last: &str| api.build_stream_request(&id).header("Last-Event-ID", last);
    assert_eq!(Events::from_request(after(&events[3].id)).read_to_end(), events[4..]);
    assert_eq!(Events::from_request(after("from-before-3")).read_to_end(), events);
    assert_eq!(after(&events.last().unwrap().id).send().unwrap().status(), 204);
}

#[test]
fn concurrent_requests_start_one_generation() {
    let (project, [id]) = create_project_with_hanging_provider();
    let servers = [Api::start(&project, ""), Api::start(&project, "")];
    let barrier = Barrier::new(8);
    let mut statuses = thread::scope(|scope| {
        let generate = |index: usize| {
            let (request, barrier) =
                (servers[index % 2].build_request(&format!("POST {id}/generate")), &barrier);
            scope.spawn(move || {
                barrier.wait();
                request.send().unwrap().status().as_u16()
            })
        };
        [0, 1, 2, 3, 4, 5, 6, 7].map(generate).map(|thread| thread.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
}

#[test]
fn request_in_wrong_status_returns_409() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let (unconfirmed, finished) = (api.create_project(), api.create_confirmed_project());
    api.request_json(&format!("POST {finished}/generate"));
    api.open_stream(&finished).read_to_end();
    for line in [
        format!("POST {unconfirmed}/discovery/confirm"),
        format!("POST {unconfirmed}/generate"),
        format!("POST {finished}/discovery/start"),
        format!("POST {finished}/discovery/confirm"),
        format!("POST {finished}/generate"),
    ] {
        assert!(assert_status(409, api.build_request(&line))["remedy"].is_string());
    }
}

#[test]
fn provider_failure_leaves_project_resumable() {
    let mut project = Project::new_empty();
    let confirmed = Api::start(&project, "").create_confirmed_project();
    // This provider closes every connection without a response.
    let provider = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    project.set_variable("LLAMACPP_BASE_URL", format!("http://{}", provider.local_addr().unwrap()));
    project.set_variable("MAX_LLM_RETRIES", 0);
    thread::spawn(move || provider.incoming().for_each(drop));
    let api = Api::start(&project, "--provider llama.cpp");

    let failure = assert_status(
        502,
        api.build_request("POST /api/projects").json(&json!({"business_idea": "A shop"})),
    );
    assert_matches_schema(&api, "Error", &failure);
    for _ in 0..2 {
        api.request_json(&format!("POST {confirmed}/generate"));
        let events = api.open_stream(&confirmed).read_to_end();
        let expected =
            ["workflow_started", "agent_started", "agent_failed", "workflow_failed", "done"];
        assert_eq!(list_event_names(&events), expected);
    }
    assert_eq!(api.request_json(&format!("GET {confirmed}"))["status"], "needs_attention");

    let id = failure["project_id"].as_str().unwrap();
    let retried = Api::start(&project, "").request_json(&format!("POST {id}/discovery/start"));
    assert!(retried["questions"][0].is_object());
}

#[test]
fn swagger_ui_loads_only_embedded_assets() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let page = api.build_request("GET /docs").send().unwrap().text().unwrap();
    assert!(!page.contains("//"));
    let assets: Vec<_> = page.split('"').filter(|part| part.starts_with("/docs/")).collect();
    assert_eq!(assets.len(), 3);
    for asset in assets {
        let text = api.build_request(&format!("GET {asset}")).send().unwrap().text().unwrap();
        assert!(text.to_lowercase().contains("swagger"), "{asset}");
    }
    assert_eq!(api.request_json("GET /openapi.json")["paths"].as_object().unwrap().len(), 12);
}

#[test]
fn api_revises_lists_and_reports_stats_with_b2d_field_names() {
    let project = Project::new_empty();
    let api = Api::start(&project, "");
    let id = api.create_confirmed_project();
    api.request_json(&format!("POST {id}/generate"));
    api.open_stream(&id).read_to_end();
    let revise = |status, change| {
        assert_status(
            status,
            api.build_request(&format!("POST {id}/revise")).json(&json!({"change": change})),
        )
    };
    revise(422, " ");
    assert_eq!(revise(200, "add a waiting list")["status"], "generating");
    api.open_stream(&id).read_to_end();
    assert_eq!(revise(200, "add it again")["status"], "approved");

    let state = api.request_json(&format!("GET {id}"));
    assert_matches_schema(&api, "Project", &state);
    for (pointer, expected) in [
        ("/requirements/acceptance_criteria/0", "FR-1: An email"),
        ("/architecture/system_components/0/type", "frontend"),
        ("/architecture/mermaid_diagram", "flowchart"),
        ("/database/relationships/0", "fields (owner_id) -> users"),
        ("/database/sql_schema", "waiting_list"),
        ("/api/filtering", "GET /fields: city, surface"),
        ("/review/status", "approved"),
        ("/review/issues/0/conflicting_artifact", "database"),
    ] {
        assert!(state.pointer(pointer).unwrap().as_str().unwrap().contains(expected), "{pointer}");
    }
    let (list, stats) =
        (api.request_json("GET /api/projects"), api.request_json(&format!("GET {id}/stats")));
    assert_matches_schema(&api, "ProjectList", &list);
    assert_matches_schema(&api, "Stats", &stats);
    assert_eq!(
        (&list["projects"][0]["project_id"], &stats["agents"]["change"]["calls"]),
        (&json!(id), &json!(2))
    );
}
