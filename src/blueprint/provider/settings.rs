//! Blueprint settings, read from the environment or `.env`.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::ProviderName;
use super::presets::{Hosting, PRESETS};
use crate::config::{EnvFile, VariableOrigin, Variables};
use crate::config_value::ConfigValue;
use crate::error::make_user_error;
use crate::limits;

/// Values of `--provider` and `--model`, which override the variables.
#[derive(Clone, Default)]
pub struct ProviderChoice {
    pub provider: Option<ProviderName>,
    pub model: Option<String>,
}

pub struct Settings {
    pub provider: ProviderName,
    /// Whether neither a flag nor `LLM_PROVIDER` selects `provider`.
    pub is_default_provider: bool,
    /// Empty if unset and the provider has no default, which `create_provider` rejects.
    pub model: String,
    /// Model that generates document summaries.
    pub fast_model: String,
    pub summarize: bool,
    /// Maximum repair requests for a reply that fails schema validation.
    pub max_repairs: u32,
    /// Maximum retries after a transient error.
    pub max_retries: u32,
    pub max_review_rounds: u32,
    /// Maximum revisions per document.
    pub max_revisions: u32,
    pub(super) call: CallSettings,
    pub(super) variables: Variables,
}

#[derive(Clone, Copy)]
pub struct CallSettings {
    pub max_tokens: u32,
    pub full_reasoning: bool,
    pub fast_mode: bool,
    /// Maximum time without receiving data.
    pub idle_timeout: Duration,
    /// Maximum total duration of a call.
    pub call_timeout: Duration,
    pub poll_interval: Duration,
}

pub const PROVIDER_VARIABLE: &str = "LLM_PROVIDER";
pub const SHARED_URL_VARIABLE: &str = "LLM_BASE_URL";
pub const IDLE_TIMEOUT_VARIABLE: &str = "LLM_REQUEST_TIMEOUT_S";
pub const CALL_TIMEOUT_VARIABLE: &str = "LLM_POLL_TIMEOUT_S";

const VARIABLE_NAMES: [&str; 15] = [
    PROVIDER_VARIABLE,
    SHARED_URL_VARIABLE,
    IDLE_TIMEOUT_VARIABLE,
    CALL_TIMEOUT_VARIABLE,
    "LLM_POLL_INTERVAL_S",
    "LLM_MODEL",
    "LLM_FAST_MODEL",
    "LLM_MAX_TOKENS",
    "LLM_FULL_REASONING",
    "CURSOR_FAST_MODE",
    "SUMMARIZE_WITH_LLM",
    "STRUCTURED_OUTPUT_MAX_RETRIES",
    "MAX_LLM_RETRIES",
    "MAX_REVIEW_ROUNDS",
    "MAX_ARTIFACT_REVISIONS",
];

impl Settings {
    /// Does not require an API key: `create_provider` checks it.
    pub fn load(root: &Path, env_file: EnvFile, choice: &ProviderChoice) -> Result<Self> {
        let url_variables = PRESETS.iter().map(|preset| preset.url_variable);
        let names: Vec<_> = VARIABLE_NAMES.into_iter().chain(url_variables).collect();
        let variables = Variables::read(root, env_file, &names)?;
        let selected = match choice.provider {
            Some(value) => Some(value),
            None => read_variable(&variables, PROVIDER_VARIABLE)?,
        };
        let provider = selected.unwrap_or(ProviderName::Cursor);
        let model = match &choice.model {
            Some(value) => value.trim().to_owned(),
            None => read_model(&variables, "LLM_MODEL", provider)?.unwrap_or_else(|| {
                let default = match provider {
                    ProviderName::Demo => Some("scripted"),
                    _ => provider.find_preset().and_then(|preset| preset.default_model),
                };
                default.unwrap_or_default().to_owned()
            }),
        };
        Ok(Self {
            provider,
            is_default_provider: selected.is_none(),
            fast_model: read_model(&variables, "LLM_FAST_MODEL", provider)?
                .unwrap_or_else(|| model.clone()),
            model,
            summarize: read_variable(&variables, "SUMMARIZE_WITH_LLM")?.unwrap_or(false),
            max_repairs: read_variable(&variables, "STRUCTURED_OUTPUT_MAX_RETRIES")?.unwrap_or(1),
            max_retries: read_variable(&variables, "MAX_LLM_RETRIES")?.unwrap_or(1),
            max_review_rounds: read_variable(&variables, "MAX_REVIEW_ROUNDS")?.unwrap_or(1),
            max_revisions: read_variable(&variables, "MAX_ARTIFACT_REVISIONS")?.unwrap_or(1),
            call: CallSettings::from_variables(&variables, provider)?,
            variables,
        })
    }
}

impl CallSettings {
    fn from_variables(variables: &Variables, provider: ProviderName) -> Result<Self> {
        let read_seconds = |name, default| -> Result<_> {
            Ok(read_variable(variables, name)?
                .map_or(Duration::from_secs(default), |Seconds(value)| value))
        };
        let is_local =
            provider.find_preset().is_some_and(|preset| preset.hosting == Hosting::Local);
        Ok(Self {
            max_tokens: read_variable(variables, "LLM_MAX_TOKENS")?.map_or(8192, NonZeroU32::get),
            full_reasoning: read_variable(variables, "LLM_FULL_REASONING")?.unwrap_or(false),
            fast_mode: read_variable(variables, "CURSOR_FAST_MODE")?.unwrap_or(false),
            idle_timeout: read_seconds(IDLE_TIMEOUT_VARIABLE, if is_local { 600 } else { 120 })?,
            call_timeout: read_seconds(CALL_TIMEOUT_VARIABLE, if is_local { 1800 } else { 300 })?,
            // Cursor's rate limit is 20 requests per minute.
            poll_interval: read_seconds("LLM_POLL_INTERVAL_S", 4)?,
        })
    }
}

/// Reads variable `name`, unless `LLM_PROVIDER` in the same origin differs from `provider`.
fn read_model(variables: &Variables, name: &str, provider: ProviderName) -> Result<Option<String>> {
    let Some((model, origin)) = variables.get(name)? else { return Ok(None) };
    let owner = read_provider_name(variables, origin)?;
    // An agent and the demo have model names of their own.
    let applies = owner.map_or(provider != ProviderName::Agent, |owner| owner == provider);
    Ok((applies && provider != ProviderName::Demo).then_some(model))
}

pub fn read_provider_name(
    variables: &Variables,
    origin: VariableOrigin,
) -> Result<Option<ProviderName>> {
    variables
        .get_from(origin, PROVIDER_VARIABLE)?
        .map(|name| parse_variable(PROVIDER_VARIABLE, &name, origin))
        .transpose()
}

fn read_variable<T: ConfigValue>(variables: &Variables, name: &str) -> Result<Option<T>> {
    variables.get(name)?.map(|(value, origin)| parse_variable(name, &value, origin)).transpose()
}

pub fn parse_variable<T: ConfigValue>(
    name: &str,
    value: &str,
    origin: VariableOrigin,
) -> Result<T> {
    let location = match origin {
        VariableOrigin::Environment => "the environment",
        VariableOrigin::EnvFile => ".env",
    };
    T::parse_value(value).map_err(|message| {
        make_user_error(format!("{name}: {message}"), format!("correct it in {location}"))
    })
}

struct Seconds(Duration);

impl ConfigValue for Seconds {
    fn parse_value(value: &str) -> Result<Self, String> {
        let number = value.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        number
            .or_else(|| Duration::parse_value(value).ok())
            .filter(|duration| !duration.is_zero() && *duration <= limits::MAX_DURATION)
            .map(Self)
            .ok_or_else(|| {
                format!("{value:?} is not a number of seconds greater than 0 and at most one year")
            })
    }
}
