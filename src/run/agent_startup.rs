//! The startup steps that a coordinator and a remote worker share.

use anyhow::Result;

use crate::agent::{AgentEnvironment, Backend, Connector};
use crate::config::{CycleLimit, Project};
use crate::events::RunInfo;
use crate::journal::{self, RunLock};
use crate::routing::Routes;
use crate::{cycle, preflight};

/// Fails if an agent that the run may use cannot start, or lacks a configured model.
pub fn start_agents(
    project: &Project,
    connect: &Connector,
    environment: AgentEnvironment,
) -> Result<(Box<dyn Backend>, Routes)> {
    let mut backend = connect(&project.settings.agent, environment.clone())?;
    let catalog = preflight::fetch_catalog(&mut *backend)?;
    cycle::validate_review_settings(&project.settings, connect, environment, &catalog)?;
    let mut routes = preflight::fetch_routes(project, &mut *backend, catalog)?;
    routes.warnings.extend(backend.list_warnings());
    Ok((backend, routes))
}

/// `cycle_limit` and `flags` are left empty.
pub fn build_run_info(project: &Project, lock: &RunLock, tag: &str, backend: String) -> RunInfo {
    let settings = &project.settings;
    RunInfo {
        version: settings.get_job_count().map_or(journal::SERIAL_VERSION, |_| journal::VERSION),
        jobs: settings.get_job_count(),
        run: lock.holder.run.clone(),
        pid: lock.holder.pid,
        backend,
        tag: tag.into(),
        cycle_limit: CycleLimit(0),
        handover: project.format_path(&settings.current_handover).into(),
        check: settings.get_check_command(),
        flags: String::new(),
    }
}
