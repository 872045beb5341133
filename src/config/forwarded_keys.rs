//! The agents' keys, which reach a remote worker only through `--forward-keys`.

use std::env;
use std::process::Command;

use anyhow::Result;

use super::api_keys::{EnvFile, Variables};
use super::project::Project;
use super::settings::Settings;
use crate::process::CURSOR_KEY_VARIABLE;
use crate::secrets::Secret;

/// Returns the name and the value of each key that an agent of the run would get on this machine.
pub fn load_forwarded_keys(project: &Project, env_file: EnvFile) -> Result<Vec<(String, String)>> {
    let names = list_key_names(&project.settings)?;
    let variables = Variables::read(
        &project.root,
        env_file,
        &Vec::from_iter(names.iter().map(String::as_str)),
    )?;
    let mut keys = Vec::new();
    for name in names {
        if let Some((key, _)) = variables.get(&name)? {
            keys.push((name, Secret::new(&key).expose().to_owned()));
        }
    }
    Ok(keys)
}

/// Also removes every other `*API_KEY` from the environment of `command`.
pub fn remove_agent_keys(command: &mut Command, settings: &Settings) -> Result<()> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let other_names = names.filter(|name| name.to_uppercase().ends_with("API_KEY"));
    for name in list_key_names(settings)?.into_iter().chain(other_names) {
        command.env_remove(name);
    }
    Ok(())
}

fn list_key_names(settings: &Settings) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in settings.list_routed_agents().into_iter().chain(&settings.review_agent) {
        let agent = settings.resolve_acp_agent(name)?;
        names.extend(agent.map_or_else(|| vec![CURSOR_KEY_VARIABLE.into()], |agent| agent.keys));
    }
    Ok(names)
}
