//! Validates the backend and the initial check.

use anyhow::{Context, Result};

use crate::agent::{Backend, BackendErrorKind};
use crate::config::Project;
use crate::error::make_user_error;
use crate::events::CheckReport;
use crate::routing::{BackendName, Catalog, Routes};
use crate::workspace::TagContext;

/// An invalid key fails immediately here, whereas a turn fails only after a long wait.
pub fn fetch_catalog(backend: &mut dyn Backend) -> Result<Catalog> {
    backend.list_models().map_err(|error| match error.kind {
        BackendErrorKind::Interrupted(signal) => signal.into(),
        BackendErrorKind::Unauthorized => {
            make_user_error(format!("the key was rejected: {error}"), backend.get_hint(&error))
        }
        _ => make_user_error(
            format!("cannot list the account's models: {error}"),
            backend.get_hint(&error),
        ),
    })
}

/// Starts every other agent that the run may use, so that a missing one fails before the first
/// turn. `catalog` is the primary agent's.
pub fn fetch_routes(
    project: &Project,
    backend: &mut dyn Backend,
    catalog: Catalog,
) -> Result<Routes> {
    let settings = &project.settings;
    let mut catalogs = vec![catalog];
    for agent in &settings.list_routed_agents()[1..] {
        let catalog = backend.select_agent(agent).and_then(|()| fetch_catalog(backend));
        catalogs.push(catalog.with_context(|| format!("cannot use the agent {agent}"))?);
    }
    let routes = settings.routing.build_routes(&settings.get_routing_inputs(), &catalogs)?;
    // An ACP agent lists the effort levels of a model only in a session on that model.
    for model in routes.list_bands().into_iter().map(|band| band.model) {
        let agent = model.agent.as_ref().unwrap_or(&settings.agent);
        if model.get_effort().is_some() && *agent != BackendName::Cursor {
            let session = backend.start_agent(model).map_err(|error| match error.kind {
                BackendErrorKind::Interrupted(signal) => signal.into(),
                _ => make_user_error(
                    format!("cannot use {model}: {error}"),
                    "correct or remove the effort of that rule in [routing]",
                ),
            })?;
            backend.close_agent(&session);
        }
    }
    Ok(routes)
}

/// Starts no agent, so only the primary agent's names are validated, and only with a `catalog`.
/// With a `catalog` the routes have no `fallback_agent`, whose models are unknown.
pub fn resolve_routes(project: &Project, catalog: Option<&Catalog>) -> Result<Routes> {
    let mut inputs = project.settings.get_routing_inputs();
    inputs.fallback_agent.take_if(|_| catalog.is_some());
    project.settings.routing.build_routes(&inputs, catalog.map_or(&[], std::slice::from_ref))
}

/// Accepts a failure while no task is done, because a new project's check cannot pass yet.
pub fn ensure_initial_check_passed(
    project: &Project,
    tag_context: &TagContext,
    check: &CheckReport,
) -> Result<()> {
    match &check.failure {
        Some(error) if !project.settings.allow_red && tag_context.get_tag()?.has_done_task() => {
            Err(make_user_error(
                format!(
                    "check `{}` {error} before the first cycle (log: {})",
                    check.command, check.log
                ),
                "fix it, or pass --allow-red to have the first agent fix it",
            ))
        }
        _ => Ok(()),
    }
}
