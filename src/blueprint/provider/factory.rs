//! Creates the provider that `Settings` selects.

use super::credentials::Credentials;
use super::http::Service;
use super::{Provider, ProviderName, Settings, anthropic, chat, cursor, demo};
use crate::error::make_user_error;

/// Resolves the API key and base URL, and fails if either is missing or untrusted. Sends no
/// request. `ProviderName::Agent` needs a project, so `AgentProvider::start` creates it.
pub fn create_provider(settings: &Settings) -> anyhow::Result<Box<dyn Provider>> {
    let Some(preset) = settings.provider.find_preset() else {
        return Ok(Box::new(demo::Demo::new()?));
    };
    if settings.model.is_empty() {
        let message = format!("no model is set for {}", preset.name);
        return Err(make_user_error(message, "set --model or LLM_MODEL"));
    }
    let service = Service::new(preset, Credentials::resolve(settings, preset)?, settings.call)?;
    Ok(match &preset.dialect {
        Some(dialect) => Box::new(chat::Chat::new(service, dialect)),
        None if preset.name == ProviderName::Anthropic => Box::new(anthropic::Anthropic(service)),
        None => Box::new(cursor::Cursor::new(service)),
    })
}
