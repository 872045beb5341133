//! The models, modes and effort levels of a session.
//!
//! Agents list them in `configOptions`, or in the legacy `models` and `modes` objects. The schema
//! crate has no type for `models`, so one parser reads all three from JSON.

use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, SessionId, SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::wire::{RpcResult, SetSessionModelRequest};
use crate::agent::BackendError;
use crate::agent::BackendErrorKind::Rejected;
use crate::routing::{Catalog, ListedModel, Model};
use crate::text;

#[derive(Clone, Copy)]
enum Category {
    Model,
    Mode,
    Effort,
}

#[derive(Clone)]
pub struct SessionOptions {
    pub model: Selector,
    pub mode: Selector,
    pub effort: Selector,
}

#[derive(Clone)]
pub struct Selector {
    category: Category,
    /// The id in `configOptions`, or `None` for the legacy format.
    config_id: Option<String>,
    pub current_id: Option<String>,
    /// The display names by id.
    values: IndexMap<String, String>,
}

impl SessionOptions {
    pub fn parse(session: &Value) -> Self {
        let [model, mode, effort] = [Category::Model, Category::Mode, Category::Effort]
            .map(|category| Selector::parse(category, session));
        Self { model, mode, effort }
    }

    /// Replaces each selector that has no values by the one in `fallback`.
    pub fn with_fallback(self, fallback: Self) -> Self {
        let or = |own: Selector, fallback| if own.values.is_empty() { fallback } else { own };
        Self {
            model: or(self.model, fallback.model),
            mode: or(self.mode, fallback.mode),
            effort: or(self.effort, fallback.effort),
        }
    }

    pub fn to_catalog(&self) -> Catalog {
        let default_id = self.model.current_id.as_deref().unwrap_or(Model::UNNAMED);
        let unlisted = (!self.model.values.contains_key(default_id)).then_some((default_id, ""));
        let listed = self.model.values.iter().map(|(id, name)| (&**id, &**name));
        let models = unlisted.into_iter().chain(listed).map(|(id, name)| ListedModel {
            id: id.into(),
            display_name: name.into(),
            variants: Vec::new(),
            is_agents_default: id == default_id,
            agent: None,
        });
        Catalog(models.collect())
    }
}

fn as_slice(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

impl Category {
    fn as_str(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Mode => "mode",
            Self::Effort => "effort",
        }
    }

    fn get_protocol_name(self) -> &'static str {
        if matches!(self, Self::Effort) { "thought_level" } else { self.as_str() }
    }
}

impl Selector {
    fn parse(category: Category, session: &Value) -> Self {
        let to_string = |value: &Value| value.as_str().map(str::to_owned);
        let options = as_slice(&session["configOptions"]);
        let find_by = |key: &str, name: &str| options.iter().find(|option| option[key] == name);
        let option = find_by("category", category.get_protocol_name())
            .or_else(|| find_by("id", category.as_str()));
        let (models, modes) = (&session["models"], &session["modes"]);
        let (values, current_id) = match (option, category) {
            (Some(option), _) => (&option["options"], &option["currentValue"]),
            (None, Category::Model) => (&models["availableModels"], &models["currentModelId"]),
            (None, Category::Mode) => (&modes["availableModes"], &modes["currentModeId"]),
            (None, Category::Effort) => (&Value::Null, &Value::Null),
        };
        let ungrouped = as_slice(values)
            .iter()
            .flat_map(|value| value.get("options").map_or(std::slice::from_ref(value), as_slice));
        let parse_value = |value: &Value| {
            let id = ["value", "modelId", "modeId", "id"].map(|key| to_string(&value[key]));
            Some((id.into_iter().flatten().next()?, to_string(&value["name"]).unwrap_or_default()))
        };
        Self {
            category,
            config_id: option.and_then(|option| to_string(&option["id"])),
            current_id: to_string(current_id),
            values: ungrouped.filter_map(parse_value).collect(),
        }
    }

    /// Selects `id` through `call_method`. Some agents accept any id, so it must be in `values`.
    /// Returns the options that the agent lists afterwards.
    pub fn select_value(
        &self,
        session_id: SessionId,
        id: &str,
        call_method: impl FnOnce(&str, Value) -> RpcResult,
    ) -> Result<SessionOptions, BackendError> {
        let name = self.category.as_str();
        if !self.values.contains_key(id) {
            if self.current_id.as_deref().unwrap_or(Model::UNNAMED) == id {
                return Ok(SessionOptions::parse(&Value::Null));
            }
            let ids = text::format_list(self.values.keys());
            let ids = if ids.is_empty() { "none" } else { &ids };
            return Err(
                Rejected.with_message(format!("the agent has no {name} `{id}`; available: {ids}"))
            );
        }
        let result = match (self.config_id.clone(), self.category) {
            (Some(config_id), _) => call_method(
                AGENT_METHOD_NAMES.session_set_config_option,
                json!(SetSessionConfigOptionRequest::new(session_id, config_id, id)),
            ),
            (None, Category::Model) => call_method(
                "session/set_model",
                json!(SetSessionModelRequest { session_id, model_id: id }),
            ),
            (None, Category::Mode | Category::Effort) => call_method(
                AGENT_METHOD_NAMES.session_set_mode,
                json!(SetSessionModeRequest::new(session_id, id.to_owned())),
            ),
        }?;
        match Self::parse(self.category, &result).current_id {
            Some(actual) if actual != id => Err(Rejected.with_message(format!(
                "requested the {name} `{id}`, but the agent selected `{actual}`"
            ))),
            _ => Ok(SessionOptions::parse(&result)),
        }
    }
}
