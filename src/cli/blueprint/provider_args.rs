//! The flags that select the model provider.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use crate::blueprint::provider::{
    self, AgentProvider, Provider, ProviderChoice, ProviderName, Settings,
};
use crate::blueprint::{Preferences, ProviderConnection};
use crate::cli::backend;
use crate::cli::global_args::GlobalArgs;
use crate::config::{BackendName, ConfigSources, EnvFile, Project};
use crate::error::make_user_error;
use crate::process::Interrupt;
use crate::ui::{self, Line, TextStyle, Verbosity};

#[derive(Args)]
pub struct ProviderArgs {
    /// The model provider; demo is scripted and needs no key [default: LLM_PROVIDER, else the config's agent, else cursor]
    #[arg(long, value_enum, ignore_case = true, value_name = "NAME")]
    provider: Option<ProviderName>,
    /// Design with this coding agent, read-only, instead of a provider's API
    #[arg(long, value_name = "NAME", conflicts_with = "provider")]
    agent: Option<String>,
    /// The provider's model [default: LLM_MODEL, else the provider's default]
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Do not read keys or settings from the project's .env
    #[arg(long)]
    no_env: bool,
}

impl ProviderArgs {
    /// Overrides `stored` with the flags that are set. A different provider resets the model.
    pub fn merge_preferences(&self, stored: Preferences) -> Preferences {
        let provider = self.agent.as_ref().map(|_| ProviderName::Agent).or(self.provider);
        let agent = self.agent.clone().or(stored.agent.clone().filter(|_| provider.is_none()));
        let is_same_provider =
            provider.is_none() || (provider, &agent) == (stored.provider, &stored.agent);
        Preferences {
            provider: provider.or(stored.provider),
            agent,
            model: self.model.clone().or(stored.model.filter(|_| is_same_provider)),
            ..stored
        }
    }

    pub fn get_env_file_mode(&self) -> EnvFile {
        if self.no_env { EnvFile::Skip } else { EnvFile::Read }
    }

    /// Creates the provider that `preferences` selects, and installs the signal handlers.
    pub fn connect_provider(
        &self,
        preferences: &Preferences,
        root: &Path,
        global: &GlobalArgs,
    ) -> Result<ProviderConnection> {
        let load_settings = |provider| {
            let choice = ProviderChoice { provider, model: preferences.model.clone() };
            Settings::load(root, self.get_env_file_mode(), &choice)
        };
        let mut settings = load_settings(preferences.provider)?;
        let interrupt = Interrupt::default();
        let provider: Box<dyn Provider> = match find_agent_project(&settings, preferences, global)?
        {
            Some(project) => {
                settings = load_settings(Some(ProviderName::Agent))?;
                let connect =
                    backend::create_connector(&project, self.get_env_file_mode(), &interrupt);
                let agent = AgentProvider::start(&project, &settings.model, &connect)?;
                settings.model = agent.model.to_string();
                Box::new(agent)
            }
            None => {
                interrupt.install_signal_handlers()?;
                provider::create_provider(&settings)?
            }
        };
        if settings.provider == ProviderName::Demo {
            ui::print_stderr(
                &Line::from_styled(TextStyle::Warning, "The demo provider is scripted: ")
                    .with_text(
                        "any idea gets a football-field design, and any change a waiting list.",
                    ),
            );
        } else if global.get_verbosity() > Verbosity::Quiet {
            let message = format!("Using {} (model: {}).", settings.provider, settings.model);
            ui::print_stderr(&Line::from_styled(TextStyle::Dim, message));
        }
        Ok(ProviderConnection { settings, provider, preferences: preferences.clone(), interrupt })
    }
}

/// Returns the project whose agent is the provider, or `None` for any other provider.
fn find_agent_project(
    settings: &Settings,
    preferences: &Preferences,
    global: &GlobalArgs,
) -> Result<Option<Project>> {
    if settings.provider != ProviderName::Agent && !settings.is_default_provider {
        return Ok(None);
    }
    let flags = preferences.agent.iter().map(|name| ("agent".to_owned(), name.as_str().into()));
    let sources = ConfigSources { flags: flags.collect(), ..ConfigSources::default() };
    let project = Project::open(global.project_root.as_deref(), &sources)?;
    if preferences.agent.is_some() || project.settings.agent != BackendName::Cursor {
        Ok(Some(project))
    } else if settings.is_default_provider {
        Ok(None)
    } else {
        Err(make_user_error(
            "the provider is `agent`, but the config names none",
            "pass --agent NAME",
        ))
    }
}
