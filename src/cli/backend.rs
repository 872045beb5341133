//! Constructs the backend of an agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::agent::acp::{AcpBackend, LaunchConfig};
use crate::agent::cursor::{BridgeExecutable, Cursor};
use crate::agent::{Backend, BackendPool, Connector};
use crate::config::{self, EnvFile, Project};
use crate::process::Interrupt;
use crate::ui::InstallBar;

/// `project` supplies the settings and the keys. The agent's root is that of its environment.
/// Each backend also starts any other agent that a `Model` names.
pub fn create_connector(project: &Project, env_file: EnvFile, interrupt: &Interrupt) -> Connector {
    let connect = create_single_agent_connector(project, env_file, interrupt);
    let primary_agent = project.settings.agent.clone();
    Arc::new(move |name, environment| {
        Ok(Box::new(BackendPool::new(connect.clone(), environment, primary_agent.clone(), name)?))
    })
}

fn create_single_agent_connector(
    project: &Project,
    env_file: EnvFile,
    interrupt: &Interrupt,
) -> Connector {
    let (project, interrupt) = (project.clone(), interrupt.clone());
    let has_signal_handlers = AtomicBool::new(false);
    Arc::new(move |name, environment| {
        let backend: Box<dyn Backend> = match project.settings.resolve_acp_agent(name)? {
            Some(agent) => {
                let launch = LaunchConfig::new(agent, &project, env_file, environment)?;
                Box::new(AcpBackend::new(launch, interrupt.clone()))
            }
            None => {
                let key = config::load_cursor_key(&project.root, env_file)?;
                let mut bar = InstallBar::default();
                let program = BridgeExecutable::find_or_install(&mut |progress| {
                    bar.update_progress(progress)
                })?;
                let cursor = Cursor::new(program, key, environment, interrupt.clone());
                Box::new(if project.settings.sandbox { cursor.with_sandbox() } else { cursor })
            }
        };
        // Install signal handlers last: until a child process exists, default SIGINT handling is
        // safe.
        if !has_signal_handlers.swap(true, Ordering::Relaxed) {
            interrupt.install_signal_handlers()?;
        }
        Ok(backend)
    })
}
