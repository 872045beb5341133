//! Builds the command line and the environment of an agent process.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Map, Value};

use crate::agent::{AgentEnvironment, ToolAccess};
use crate::config::{self, AcpAgent, EnvFile, Project, TokenReport, VariableValue};
use crate::error::make_user_error;
use crate::process;
use crate::secrets::Secret;
use crate::text;

/// Includes the time for `npx` to download the agent.
const RPC_TIMEOUT: Duration = Duration::from_mins(2);

pub struct LaunchConfig {
    pub(super) agent: AcpAgent,
    pub(super) environment: AgentEnvironment,
    /// The timeout of every request except `session/prompt`.
    pub(super) rpc_timeout: Duration,
    pub(super) is_sandboxed: bool,
    pub(super) key_warning: Option<String>,
    program: PathBuf,
    variables: Vec<(String, String)>,
}

impl LaunchConfig {
    pub fn new(
        agent: AcpAgent,
        project: &Project,
        env_file: EnvFile,
        environment: AgentEnvironment,
    ) -> Result<Self> {
        let (preset, settings) = (agent.preset, &project.settings);
        for (is_unsupported, flag, metric) in [
            (
                settings.max_tokens.is_some() && preset.token_report == TokenReport::Unavailable,
                "tokens",
                "token usage",
            ),
            (settings.max_cost.is_some() && !preset.may_report_cost, "cost", "cost"),
        ] {
            if is_unsupported {
                let name = &agent.name;
                return Err(make_user_error(
                    format!("--max-{flag} cannot be enforced: {name} does not report {metric}"),
                    format!("remove --max-{flag} and max_{flag}; --max-time works with any agent"),
                ));
            }
        }

        let is_sandboxed = settings.sandbox && environment.tools == ToolAccess::All;
        if is_sandboxed && preset.sandbox_mode.is_none() {
            return Err(make_user_error(
                format!(
                    "sandbox = true cannot be enforced: {} has no supported sandbox",
                    agent.name
                ),
                "remove sandbox from the config, or use the agent cursor or codex",
            ));
        }

        let keys = config::load_agent_keys(&project.root, env_file, &agent.keys)?;
        let key_warning = format_key_warning(&agent, &keys);
        let mut variables: Vec<_> =
            keys.into_iter().map(|(name, key)| (name, key.expose().to_owned())).collect();
        let restrictions = match environment.tools {
            ToolAccess::All => &[],
            ToolAccess::ReadOnly => preset.read_only_variables,
        };
        for (name, value) in preset.variables.iter().chain(restrictions) {
            variables.push(((*name).into(), resolve_value(name, *value)?));
        }

        let program = Path::new(&agent.command[0]);
        // A program name without a directory is looked up in `PATH`.
        let has_directory = program.components().count() > 1;
        let program =
            if has_directory { project.resolve_path(program) } else { program.to_owned() };
        let rpc_timeout = RPC_TIMEOUT.min(settings.phase_timeout);
        Ok(Self { agent, environment, rpc_timeout, is_sandboxed, key_warning, program, variables })
    }

    pub(super) fn get_mode(&self) -> Option<&str> {
        match self.environment.tools {
            ToolAccess::All if self.is_sandboxed => self.agent.preset.sandbox_mode,
            ToolAccess::All => self.agent.mode.as_deref(),
            ToolAccess::ReadOnly => self.agent.read_only_mode.as_deref(),
        }
    }

    pub(super) fn get_session_meta(&self) -> Option<Map<String, Value>> {
        let meta = self.agent.preset.read_only_meta;
        serde_json::from_str(meta.filter(|_| self.environment.tools == ToolAccess::ReadOnly)?).ok()
    }

    pub(super) fn build_command(&self) -> Result<Command> {
        let mut command = process::build_command(&self.program)?;
        command.args(&self.agent.command[1..]).envs(self.variables.iter().cloned());
        self.environment.apply_to_command(&mut command);
        Ok(command)
    }
}

/// A provider's key in `.env` often belongs to the project's application, not to the agent.
fn format_key_warning(agent: &AcpAgent, keys: &[(String, Secret)]) -> Option<String> {
    let names = keys.iter().map(|(name, _)| name.as_str());
    let names = text::format_list(names.filter(|name| agent.preset.keys.contains(name)));
    (agent.preset.keys_override_login && !names.is_empty()).then(|| {
        format!(
            "{} gets {names} from .env, which is billed in place of any login; --no-env withholds it",
            agent.name
        )
    })
}

fn resolve_value(name: &str, value: VariableValue) -> Result<String> {
    match value {
        VariableValue::Literal(value) => Ok(value.into()),
        VariableValue::JsonDefaults(defaults) => {
            let mut members: Map<String, Value> = serde_json::from_str(defaults)?;
            if let Some(user_value) =
                env::var(name).ok().filter(|user_value| !user_value.trim().is_empty())
            {
                members.extend(serde_json::from_str::<Map<_, _>>(&user_value).map_err(
                    |error| {
                        make_user_error(
                            format!("{name} is not a JSON object: {error}"),
                            format!("fix or unset {name}"),
                        )
                    },
                )?);
            }
            Ok(Value::Object(members).to_string())
        }
        VariableValue::RandomPassword => {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes)
                .map_err(|error| anyhow!("cannot generate {name}: {error}"))?;
            // `Secret::new` registers the value for redaction.
            Ok(Secret::new(&hex::encode(bytes)).expose().into())
        }
    }
}
