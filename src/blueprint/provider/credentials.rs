//! Resolves a provider's API key and base URL.
//!
//! `.env` is untrusted project content, so it cannot redirect a key from the process environment.
//! One provider's key is never sent to another provider.

use anyhow::Result;
use reqwest::Url;

use super::presets::{Hosting, PRESETS, ProviderPreset};
use super::settings::{self, PROVIDER_VARIABLE, SHARED_URL_VARIABLE};
use super::{ProviderName, Settings};
use crate::config::{VariableOrigin, Variables};
use crate::config_value::ConfigValue;
use crate::error::make_user_error;
use crate::secrets::Secret;

const SHARED_KEY: &str = "LLM_API_KEY";

pub struct Credentials {
    /// Has a trailing slash, so that paths can be appended.
    pub base_url: Url,
    pub key: Option<Secret>,
    pub key_variable: &'static str,
}

struct VariableValue {
    variable: &'static str,
    value: String,
    origin: VariableOrigin,
}

impl Credentials {
    pub fn resolve(settings: &Settings, preset: &ProviderPreset) -> Result<Self> {
        let variables = &settings.variables;
        let key = find_variable(variables, preset, preset.key_variable, SHARED_KEY)?;
        let url = match find_variable(variables, preset, preset.url_variable, SHARED_URL_VARIABLE)?
        {
            Some(configured) => validate_base_url(&configured, key.as_ref(), preset)?,
            None => get_default_url(preset),
        };
        let Some(key) = key else {
            return match preset.hosting {
                Hosting::Local => {
                    Ok(Self { base_url: url, key: None, key_variable: preset.key_variable })
                }
                Hosting::Remote => Err(make_missing_key_error(variables, preset)),
            };
        };
        if key.value.contains(|c: char| !c.is_ascii_graphic()) {
            let message = format!(
                "{} contains whitespace, a control character or a non-ASCII character",
                key.variable
            );
            return Err(make_user_error(message, "set it to the API key only"));
        }
        Ok(Self { base_url: url, key: Some(Secret::new(&key.value)), key_variable: key.variable })
    }
}

/// Reads `specific`, or else `shared`. A shared variable applies to the `LLM_PROVIDER` of the same
/// origin, which defaults to Cursor.
fn find_variable(
    variables: &Variables,
    preset: &ProviderPreset,
    specific: &'static str,
    shared: &'static str,
) -> Result<Option<VariableValue>> {
    if let Some((value, origin)) = variables.get(specific)? {
        return Ok(Some(VariableValue { variable: specific, value, origin }));
    }
    let Some((value, origin)) = variables.get(shared)? else { return Ok(None) };
    let belongs_to_provider = match settings::read_provider_name(variables, origin)? {
        Some(named) => named == preset.name,
        None if origin == VariableOrigin::EnvFile => {
            let named = settings::read_provider_name(variables, VariableOrigin::Environment)?;
            named.unwrap_or(ProviderName::Cursor) == preset.name
        }
        // If `.env` selects another provider, the value is ambiguous and applies to neither.
        None => {
            let named = settings::read_provider_name(variables, VariableOrigin::EnvFile)?;
            preset.name == ProviderName::Cursor && named.is_none_or(|named| named == preset.name)
        }
    };
    Ok(belongs_to_provider.then_some(VariableValue { variable: shared, value, origin }))
}

fn validate_base_url(
    configured: &VariableValue,
    key: Option<&VariableValue>,
    preset: &ProviderPreset,
) -> Result<Url> {
    let BaseUrl(mut url) =
        settings::parse_variable(configured.variable, &configured.value, configured.origin)?;
    if url.path() == "/" {
        url.set_path(get_default_url(preset).path());
    }
    let matches_origin = |preset: &ProviderPreset| {
        list_official_urls(preset).any(|own| own.origin() == url.origin())
    };
    let other = PRESETS.iter().find(|other| {
        other.name != preset.name && other.hosting == Hosting::Remote && matches_origin(other)
    });
    match (other, key) {
        // `.env` templates set `LLM_BASE_URL` to Cursor's URL for every provider.
        (Some(other), _)
            if other.name == ProviderName::Cursor && configured.variable == SHARED_URL_VARIABLE =>
        {
            Ok(get_default_url(preset))
        }
        (Some(other), _) => Err(make_user_error(
            format!(
                "{} is {}'s address, but the provider is {}",
                configured.variable, other.name, preset.name
            ),
            format!("remove {}, or use --provider {}", configured.variable, other.name),
        )),
        (None, Some(key))
            if key.origin == VariableOrigin::Environment
                && configured.origin == VariableOrigin::EnvFile
                && !list_official_urls(preset).any(|own| own == url) =>
        {
            Err(make_user_error(
                format!(
                    "{} in .env would send {} from your environment to {}",
                    configured.variable,
                    key.variable,
                    url.origin().ascii_serialization()
                ),
                format!(
                    "if you trust that address, export {} too; if not, remove it from .env",
                    configured.variable
                ),
            ))
        }
        (None, _) => Ok(url),
    }
}

fn list_official_urls(preset: &ProviderPreset) -> impl Iterator<Item = Url> {
    preset.base_urls.iter().flat_map(|url| BaseUrl::parse_value(url)).map(|BaseUrl(url)| url)
}

fn get_default_url(preset: &ProviderPreset) -> Url {
    list_official_urls(preset).next().expect("every preset has a base URL")
}

fn make_missing_key_error(variables: &Variables, preset: &ProviderPreset) -> anyhow::Error {
    let ProviderPreset { name, key_variable, key_hint: key_advice, .. } = preset;
    let mut message = format!("{key_variable} is not set");
    if matches!(variables.get(SHARED_KEY), Ok(Some(_))) {
        message += &format!(
            ", and {SHARED_KEY} applies only if {PROVIDER_VARIABLE}={name} is set in the same source"
        );
    }
    let hint = format!(
        "{key_advice}, then export it or put {key_variable}=your-key in .env; --provider demo needs no key"
    );
    make_user_error(message, hint)
}

struct BaseUrl(Url);

impl ConfigValue for BaseUrl {
    fn parse_value(value: &str) -> Result<Self, String> {
        let base = value.trim_end_matches('/').trim_end_matches("/chat/completions");
        let is_plain = |url: &Url| {
            let extras = [url.query(), url.fragment(), url.password()];
            extras.iter().all(Option::is_none) && url.username().is_empty()
        };
        Url::parse(&format!("{base}/"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url))
            .map(Self)
            // Omit `value` from the message: it may contain a password.
            .ok_or_else(|| {
                "expected an http or https URL without credentials, query or fragment".into()
            })
    }
}
