//! The route table, used both to dispatch requests and to generate `/openapi.json`.

use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};

use super::bodies::{
    AgentEvent, Artifacts, DiscoveryState, Message, NewProject, Project, ProjectList, Revision,
    Started,
};
use super::handlers::{self, RequestContext};
use super::http::{ApiError, Request, Response, StatusCode};
use super::state::AppState;
use crate::blueprint::stats::Stats;

pub type SchemaFactory = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub operation_id: &'static str,
    pub summary: &'static str,
    pub request_body: RequestBody,
    pub response_body: ResponseBody,
    /// Error statuses in addition to those common to all routes.
    pub error_statuses: &'static [u16],
    handler: fn(&RequestContext) -> Result<Response, ApiError>,
}

pub enum RequestBody {
    None,
    Json(SchemaFactory),
    OptionalJson(SchemaFactory),
}

pub enum ResponseBody {
    Json(SchemaFactory),
    Events(SchemaFactory),
    Text,
}

const DISCOVERY_STATE: ResponseBody =
    ResponseBody::Json(SchemaGenerator::subschema_for::<DiscoveryState>);

pub const ROUTES: [Route; 13] = [
    Route {
        method: "POST",
        path: "/api/projects",
        operation_id: "createProject",
        summary: "Create a project, and run the first turn of discovery",
        request_body: RequestBody::Json(SchemaGenerator::subschema_for::<NewProject>),
        response_body: DISCOVERY_STATE,
        error_statuses: &[422, 429, 502],
        handler: handlers::create_project,
    },
    Route {
        method: "POST",
        path: "/api/projects/{id}/discovery/start",
        operation_id: "startDiscovery",
        summary: "Reopen discovery with a message, or with no body repeat a turn that failed",
        request_body: RequestBody::OptionalJson(SchemaGenerator::subschema_for::<Message>),
        response_body: DISCOVERY_STATE,
        error_statuses: &[404, 409, 422, 429, 502],
        handler: handlers::start_discovery,
    },
    Route {
        method: "POST",
        path: "/api/projects/{id}/discovery/message",
        operation_id: "answerQuestions",
        summary: "Answer the open questions",
        request_body: RequestBody::Json(SchemaGenerator::subschema_for::<Message>),
        response_body: DISCOVERY_STATE,
        error_statuses: &[404, 409, 422, 429, 502],
        handler: handlers::answer_questions,
    },
    Route {
        method: "GET",
        path: "/api/projects/{id}/discovery/state",
        operation_id: "getDiscovery",
        summary: "Read the understanding and the open questions",
        request_body: RequestBody::None,
        response_body: DISCOVERY_STATE,
        error_statuses: &[404],
        handler: handlers::get_discovery,
    },
    Route {
        method: "POST",
        path: "/api/projects/{id}/discovery/confirm",
        operation_id: "confirmUnderstanding",
        summary: "Confirm the understanding, once it is ready_for_confirmation",
        request_body: RequestBody::None,
        response_body: DISCOVERY_STATE,
        error_statuses: &[404, 409],
        handler: handlers::confirm_understanding,
    },
    Route {
        method: "POST",
        path: "/api/projects/{id}/generate",
        operation_id: "generate",
        summary: "Start or resume the generation, in the background",
        request_body: RequestBody::None,
        response_body: ResponseBody::Json(SchemaGenerator::subschema_for::<Started>),
        error_statuses: &[404, 409, 429],
        handler: handlers::start_generation,
    },
    Route {
        method: "GET",
        path: "/api/projects/{id}/generation/status",
        operation_id: "followGeneration",
        summary: "Follow the generation from its start, as server-sent events",
        request_body: RequestBody::None,
        response_body: ResponseBody::Events(SchemaGenerator::subschema_for::<AgentEvent>),
        error_statuses: &[404, 429],
        handler: handlers::stream_events,
    },
    Route {
        method: "GET",
        path: "/api/projects/{id}",
        operation_id: "getProject",
        summary: "Read the whole project",
        request_body: RequestBody::None,
        response_body: ResponseBody::Json(SchemaGenerator::subschema_for::<Project>),
        error_statuses: &[404],
        handler: handlers::get_project,
    },
    Route {
        method: "GET",
        path: "/api/projects/{id}/artifacts",
        operation_id: "listArtifacts",
        summary: "List the files",
        request_body: RequestBody::None,
        response_body: ResponseBody::Json(SchemaGenerator::subschema_for::<Artifacts>),
        error_statuses: &[404],
        handler: handlers::list_artifacts,
    },
    Route {
        method: "GET",
        path: "/api/projects/{id}/artifacts/{artifact_type}",
        operation_id: "getArtifact",
        summary: "Read one file",
        request_body: RequestBody::None,
        response_body: ResponseBody::Text,
        error_statuses: &[404],
        handler: handlers::get_artifact,
    },
    Route {
        method: "GET",
        path: "/api/projects",
        operation_id: "listProjects",
        summary: "List the projects",
        request_body: RequestBody::None,
        response_body: ResponseBody::Json(SchemaGenerator::subschema_for::<ProjectList>),
        error_statuses: &[],
        handler: handlers::list_projects,
    },
    Route {
        method: "POST",
        path: "/api/projects/{id}/revise",
        operation_id: "reviseProject",
        summary: "Apply a change, and generate the affected documents in the background",
        request_body: RequestBody::Json(SchemaGenerator::subschema_for::<Revision>),
        response_body: ResponseBody::Json(SchemaGenerator::subschema_for::<Started>),
        error_statuses: &[404, 409, 422, 429, 502],
        handler: handlers::revise_project,
    },
    Route {
        method: "GET",
        path: "/api/projects/{id}/stats",
        operation_id: "getStats",
        summary: "Read the calls, time and tokens of each agent",
        request_body: RequestBody::None,
        response_body: ResponseBody::Json(SchemaGenerator::subschema_for::<Stats>),
        error_statuses: &[404],
        handler: handlers::get_stats,
    },
];

/// Returns `None` if no route matches `request.path`.
pub fn dispatch_request(app: &Arc<AppState>, request: &Request) -> Option<Response> {
    let matches = ROUTES.iter().filter_map(|route| Some((route, route.match_path(&request.path)?)));
    let Some((route, parameters)) =
        matches.clone().find(|(route, _)| route.method == request.method)
    else {
        let methods: Vec<_> = matches.map(|(route, _)| route.method).collect();
        let (message, hint) =
            ("the method is not allowed for this path", format!("use {}", methods.join(" or ")));
        let error = ApiError::new(StatusCode::METHOD_NOT_ALLOWED, message, hint);
        return (!methods.is_empty())
            .then(|| error.to_response().with_header("Allow", methods.join(", ")));
    };
    let parameter = |index: usize| parameters.get(index).copied().unwrap_or_default();
    let context = RequestContext { app, request, id: parameter(0), artifact: parameter(1) };
    Some((route.handler)(&context).unwrap_or_else(|error| error.to_response()))
}

impl Route {
    /// Returns the path parameters, or `None` if `path` does not match this route.
    fn match_path<'a>(&self, path: &'a str) -> Option<Vec<&'a str>> {
        let (mut segments, mut parameters) = (path.trim_end_matches('/').split('/'), Vec::new());
        for expected in self.path.split('/') {
            match segments.next()? {
                segment if expected.starts_with('{') => parameters.push(segment),
                segment if segment == expected => {}
                _ => return None,
            }
        }
        segments.next().is_none().then_some(parameters)
    }
}
