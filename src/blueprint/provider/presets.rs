//! Per-provider configuration: variables, URLs, default model and API dialect.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::config_value::{self, ConfigValue};
use crate::process::CURSOR_KEY_VARIABLE;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum ProviderName {
    Cursor,
    OpenAi,
    Anthropic,
    OpenRouter,
    Groq,
    Gemini,
    #[serde(alias = "moonshot")]
    Kimi,
    Ollama,
    #[serde(rename = "llama.cpp", alias = "llamacpp", alias = "llama-cpp")]
    #[value(name = "llama.cpp", alias = "llamacpp", alias = "llama-cpp")]
    LlamaCpp,
    Agent,
    Demo,
}

impl ConfigValue for ProviderName {
    fn parse_value(value: &str) -> Result<Self, String> {
        config_value::parse_variant(value)
    }
}

display_as_serialized!(ProviderName);

pub struct ProviderPreset {
    pub name: ProviderName,
    pub key_variable: &'static str,
    pub url_variable: &'static str,
    /// Official base URLs. The first is the default.
    pub base_urls: &'static [&'static str],
    pub hosting: Hosting,
    pub default_model: Option<&'static str>,
    /// Hint for a missing or rejected API key.
    pub key_hint: &'static str,
    /// `None` for Cursor and Anthropic, whose APIs are not OpenAI-compatible.
    pub dialect: Option<Dialect>,
}

#[derive(PartialEq)]
pub enum Hosting {
    Remote,
    /// The API key is optional, and the default timeouts are longer.
    Local,
}

/// Differences from OpenAI's chat completions API.
pub struct Dialect {
    pub max_tokens_field: &'static str,
    /// Whether streamed usage requires `stream_options.include_usage`.
    pub requires_usage_option: bool,
    pub streams_json: bool,
    /// JSON fields merged into a request that has a schema.
    pub schema_fields: &'static str,
    /// Model name prefixes, each with the JSON fields that reduce reasoning tokens.
    pub low_reasoning_fields: &'static [(&'static str, &'static str)],
    /// `maxItems` for every array in the schema. Small models loop without a bound.
    pub max_items: Option<u32>,
    /// Endpoint with the context size, for a server that truncates prompts without an error.
    pub loaded_models_path: Option<&'static str>,
}

const STANDARD: Dialect = Dialect {
    max_tokens_field: "max_tokens",
    requires_usage_option: true,
    streams_json: true,
    schema_fields: "{}",
    low_reasoning_fields: &[],
    max_items: None,
    loaded_models_path: None,
};

const LOW_EFFORT: &str = r#"{"reasoning_effort": "low"}"#;
const ROUTED_LOW_EFFORT: &str = r#"{"reasoning": {"effort": "low"}}"#;
const NO_THINKING: &str = r#"{"thinking": {"type": "disabled"}}"#;

pub static PRESETS: [ProviderPreset; 9] = [
    ProviderPreset {
        name: ProviderName::Cursor,
        key_variable: CURSOR_KEY_VARIABLE,
        url_variable: "CURSOR_BASE_URL",
        base_urls: &["https://api.cursor.com/v1"],
        hosting: Hosting::Remote,
        default_model: Some("gemini-3.8-flash"),
        key_hint: "create a key at https://cursor.com/dashboard/api",
        dialect: None,
    },
    ProviderPreset {
        name: ProviderName::OpenAi,
        key_variable: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        base_urls: &["https://api.openai.com/v1"],
        hosting: Hosting::Remote,
        default_model: Some("gpt-5.5"),
        key_hint: "create a key at https://platform.openai.com/api-keys",
        dialect: Some(Dialect {
            max_tokens_field: "max_completion_tokens",
            low_reasoning_fields: &[("gpt-5", LOW_EFFORT), ("o3", LOW_EFFORT), ("o4", LOW_EFFORT)],
            ..STANDARD
        }),
    },
    ProviderPreset {
        name: ProviderName::Anthropic,
        key_variable: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        base_urls: &["https://api.anthropic.com/v1"],
        hosting: Hosting::Remote,
        default_model: Some("claude-sonnet-5-5"),
        key_hint: "create a key at https://platform.claude.com/settings/keys",
        dialect: None,
    },
    ProviderPreset {
        name: ProviderName::OpenRouter,
        key_variable: "OPENROUTER_API_KEY",
        url_variable: "OPENROUTER_BASE_URL",
        base_urls: &["https://openrouter.ai/api/v1"],
        hosting: Hosting::Remote,
        default_model: Some("google/gemini-3.8-flash"),
        key_hint: "create a key at https://openrouter.ai/keys",
        dialect: Some(Dialect {
            requires_usage_option: false,
            // Prevents routing to an upstream host that ignores the schema.
            schema_fields: r#"{"provider": {"require_parameters": true}}"#,
            low_reasoning_fields: &[
                ("google/gemini-3", ROUTED_LOW_EFFORT),
                ("openai/gpt-5", ROUTED_LOW_EFFORT),
                ("openai/gpt-oss", ROUTED_LOW_EFFORT),
            ],
            ..STANDARD
        }),
    },
    ProviderPreset {
        name: ProviderName::Groq,
        key_variable: "GROQ_API_KEY",
        url_variable: "GROQ_BASE_URL",
        base_urls: &["https://api.groq.com/openai/v1"],
        hosting: Hosting::Remote,
        default_model: Some("openai/gpt-oss-120b"),
        key_hint: "create a key at https://console.groq.com/keys",
        dialect: Some(Dialect {
            max_tokens_field: "max_completion_tokens",
            requires_usage_option: false,
            streams_json: false,
            low_reasoning_fields: &[("openai/gpt-oss", LOW_EFFORT)],
            ..STANDARD
        }),
    },
    ProviderPreset {
        name: ProviderName::Gemini,
        key_variable: "GEMINI_API_KEY",
        url_variable: "GEMINI_BASE_URL",
        base_urls: &["https://generativelanguage.googleapis.com/v1beta/openai"],
        hosting: Hosting::Remote,
        default_model: Some("gemini-3.8-flash"),
        key_hint: "create a key at https://aistudio.google.com/apikey",
        dialect: Some(Dialect { low_reasoning_fields: &[("gemini-", LOW_EFFORT)], ..STANDARD }),
    },
    ProviderPreset {
        name: ProviderName::Kimi,
        key_variable: "KIMI_API_KEY",
        url_variable: "KIMI_BASE_URL",
        base_urls: &["https://api.moonshot.ai/v1", "https://api.moonshot.cn/v1"],
        hosting: Hosting::Remote,
        default_model: Some("kimi-k3"),
        key_hint: "create a key at https://platform.kimi.ai (one from China's platform needs \
                     KIMI_BASE_URL=https://api.moonshot.cn/v1)",
        dialect: Some(Dialect {
            max_tokens_field: "max_completion_tokens",
            low_reasoning_fields: &[("kimi-k3", LOW_EFFORT), ("kimi-k2.6", NO_THINKING)],
            ..STANDARD
        }),
    },
    ProviderPreset {
        name: ProviderName::Ollama,
        key_variable: "OLLAMA_API_KEY",
        url_variable: "OLLAMA_BASE_URL",
        base_urls: &["http://localhost:11434/v1"],
        hosting: Hosting::Local,
        default_model: None,
        key_hint: "find the key that the server expects",
        dialect: Some(Dialect {
            low_reasoning_fields: &[("", r#"{"reasoning_effort": "none"}"#)],
            loaded_models_path: Some("../api/ps"),
            ..STANDARD
        }),
    },
    ProviderPreset {
        name: ProviderName::LlamaCpp,
        key_variable: "LLAMACPP_API_KEY",
        url_variable: "LLAMACPP_BASE_URL",
        base_urls: &["http://127.0.0.1:8080/v1"],
        hosting: Hosting::Local,
        // The server loads one model, and accepts any model name.
        default_model: Some("default"),
        key_hint: "find the --api-key that the server was started with",
        dialect: Some(Dialect { max_items: Some(100), ..STANDARD }),
    },
];

impl ProviderName {
    /// Returns `None` for `Agent` and `Demo`, which make no HTTP requests.
    pub(super) fn find_preset(self) -> Option<&'static ProviderPreset> {
        PRESETS.iter().find(|preset| preset.name == self)
    }
}
