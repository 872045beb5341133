//! The request handlers, which delegate to `BlueprintService`.

use std::sync::Arc;
use std::thread;

use super::bodies::{
    self, Artifacts, DiscoveryState, Message, NewProject, Project, ProjectList, Revision, Started,
};
use super::http::{ApiError, Request, Response, StatusCode};
use super::state::AppState;
use crate::blueprint::{self, Blueprint, BlueprintStatus, Event, Preferences};
use crate::text;

type HandlerResult = Result<Response, ApiError>;

pub struct RequestContext<'a> {
    pub app: &'a Arc<AppState>,
    pub request: &'a Request,
    pub id: &'a str,
    pub artifact: &'a str,
}

impl RequestContext<'_> {
    fn load_blueprint(&self) -> Result<Blueprint, blueprint::Error> {
        self.app.service.load_blueprint(self.id)
    }

    fn run_discovery_turn(&self, id: &str, message: Option<&str>) -> HandlerResult {
        let log_event = |event| (self.app.log_event)(id, &event);
        let context = self.app.connection.create_context(&log_event);
        let blueprint = self.app.service.run_discovery_turn(id, message, &context)?;
        Ok(Response::from_json(&DiscoveryState::from(blueprint)))
    }
}

pub fn create_project(context: &RequestContext) -> HandlerResult {
    let NewProject { business_idea } = bodies::parse_body(&context.request.body)?;
    let _permit = context.app.generation_limit.try_acquire()?;
    let settings = &context.app.connection.settings;
    // Stored so that `blueprint resume` uses the same provider and model.
    let preferences = Preferences {
        provider: Some(settings.provider),
        model: Some(settings.model.clone()),
        ..context.app.connection.preferences.clone()
    };
    let id = context.app.service.create_blueprint(&business_idea, preferences)?.id;
    context.run_discovery_turn(&id, None).map_err(|mut error| {
        error.project_id = Some(id);
        error
    })
}

pub fn start_discovery(context: &RequestContext) -> HandlerResult {
    if !context.request.body.is_empty() {
        return answer_questions(context);
    }
    let _permit = context.app.generation_limit.try_acquire()?;
    context.run_discovery_turn(context.id, None)
}

pub fn answer_questions(context: &RequestContext) -> HandlerResult {
    let Message { message } = bodies::parse_body(&context.request.body)?;
    let _permit = context.app.generation_limit.try_acquire()?;
    context.run_discovery_turn(context.id, Some(&message))
}

pub fn get_discovery(context: &RequestContext) -> HandlerResult {
    Ok(Response::from_json(&DiscoveryState::from(context.load_blueprint()?)))
}

pub fn confirm_understanding(context: &RequestContext) -> HandlerResult {
    let blueprint = context.app.service.confirm_understanding(context.id)?;
    Ok(Response::from_json(&DiscoveryState::from(blueprint)))
}

pub fn start_generation(context: &RequestContext) -> HandlerResult {
    let permit = context.app.generation_limit.try_acquire()?;
    let locked = context.app.service.lock_for_generation(context.id)?;
    let publisher = context.app.event_streams.get_or_create(context.id).start_publishing();
    let (app, id) = (Arc::clone(context.app), context.id.to_owned());
    thread::spawn(move || {
        let emit_event = |event: Event| {
            (app.log_event)(&id, &event);
            publisher.publish_event(&event);
        };
        // An error is reported through the events and the stored state.
        let _ = app.service.generate_design(locked, &app.connection.create_context(&emit_event));
        // Release `permit` first, so that a client that receives `done` can start another
        // generation.
        drop((permit, publisher));
    });
    Ok(Response::from_json(&Started {
        project_id: context.id.into(),
        status: BlueprintStatus::Generating,
    }))
}

/// Starts a generation, unless the change affects nothing.
pub fn revise_project(context: &RequestContext) -> HandlerResult {
    let Revision { change } = bodies::parse_body(&context.request.body)?;
    let permit = context.app.generation_limit.try_acquire()?;
    let log_event = |event| (context.app.log_event)(context.id, &event);
    let workflow = context.app.connection.create_context(&log_event);
    let status = context.app.service.request_change(context.id, &change, &workflow)?.status;
    drop(permit);
    match status {
        BlueprintStatus::Confirmed => start_generation(context),
        _ => Ok(Response::from_json(&Started { project_id: context.id.into(), status })),
    }
}

pub fn list_projects(context: &RequestContext) -> HandlerResult {
    let projects = context.app.service.list_blueprints()?.into_iter().map(Into::into).collect();
    Ok(Response::from_json(&ProjectList { projects }))
}

pub fn get_stats(context: &RequestContext) -> HandlerResult {
    Ok(Response::from_json(&context.app.service.compute_stats(context.id)?))
}

pub fn stream_events(context: &RequestContext) -> HandlerResult {
    let blueprint = context.load_blueprint()?;
    let permit = context.app.stream_limit.try_acquire()?;
    let stream = context.app.event_streams.get_or_create(context.id);
    stream.sync_with_blueprint(&blueprint);
    // Status 204 stops an `EventSource` from reconnecting.
    let Some(next_index) = stream.find_resume_index(context.request.get_header("Last-Event-ID"))
    else {
        return Ok(Response::no_content());
    };
    let app = Arc::clone(context.app);
    Ok(Response::from_event_stream(move |peer| {
        let _permit = permit;
        stream.send_frames(next_index, peer, &app.service)
    }))
}

pub fn get_project(context: &RequestContext) -> HandlerResult {
    Ok(Response::from_json(&Project::from(context.load_blueprint()?)))
}

pub fn list_artifacts(context: &RequestContext) -> HandlerResult {
    Ok(Response::from_json(&Artifacts {
        project_id: context.id.into(),
        artifacts: context.load_blueprint()?.list_file_names(),
    }))
}

/// The requested name is only compared with rendered file names, and is never used as a path.
pub fn get_artifact(context: &RequestContext) -> HandlerResult {
    let files = context.load_blueprint()?.render_files();
    let file = files.into_iter().find(|file| file.name == context.artifact);
    let file = file.ok_or_else(|| {
        let message =
            format!("{} has no file `{}`", context.id, text::truncate_line(context.artifact, 80));
        let hint = format!("/api/projects/{}/artifacts lists the available files", context.id);
        ApiError::new(StatusCode::NOT_FOUND, message, hint)
    })?;
    Ok(Response::new(StatusCode::OK, "text/plain; charset=utf-8", file.text))
}
