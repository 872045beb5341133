//! A scripted provider that needs no API key. It ignores the idea: it always returns the design
//! of a football-field booking service, and any change request adds a waiting list.

use std::env;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Provider, ProviderError, ProviderErrorKind, Reply, Request, Usage};
use crate::config_value::ConfigValue;
use crate::error::{UserError, make_user_error};
use crate::process::Interrupt;

const DELAY_VARIABLE: &str = "CYCLOPSCTL_DEMO_DELAY";

const DESIGN: &str = include_str!("design.yaml");
/// Entries that the scripted change appends to the arrays in `DESIGN`.
const ADDITIONS: &str = include_str!("additions.yaml");

pub struct Demo {
    delay: Duration,
    design: Value,
    additions: Value,
}

impl Demo {
    pub fn new() -> Result<Self> {
        let delay =
            env::var(DELAY_VARIABLE).ok().map(|value| Duration::parse_value(&value)).transpose();
        let delay = delay.map_err(|message| {
            make_user_error(format!("{DELAY_VARIABLE}: {message}"), "use a duration such as 2s")
        })?;
        Ok(Self {
            delay: delay.unwrap_or_default(),
            design: serde_saphyr::from_str(DESIGN)?,
            additions: serde_saphyr::from_str(ADDITIONS)?,
        })
    }

    fn build_response(&self, request: &Request) -> Option<Value> {
        let prompt_contains =
            |phrase: &Value| phrase.as_str().is_some_and(|text| request.prompt.contains(text));
        let is_changed =
            prompt_contains(&self.additions["understanding"]["core_features"][0]["text"]);
        if request.name == "change" {
            let mut lines = request.prompt.lines().flat_map(serde_json::from_str::<Value>);
            let mut understanding = lines.find(|line| line["core_features"].is_array())?;
            if !is_changed {
                append_entries(&mut understanding, &self.additions["understanding"]);
            }
            return Some(json!({"understanding": understanding, "documents": []}));
        }
        let mut response = self.design.get(request.name)?.clone();
        if request.name == "discovery" && prompt_contains(&response["questions"][0]["question"]) {
            response["questions"] = json!([]);
        }
        if is_changed {
            append_entries(&mut response, &self.additions[request.name]);
        }
        Some(response)
    }
}

impl Provider for Demo {
    fn send_request(
        &self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, ProviderError> {
        interrupt.sleep(self.delay)?;
        let unscripted = || {
            let message = format!("the demo has no script for the {} agent", request.name);
            ProviderError {
                kind: ProviderErrorKind::Rejected,
                error: UserError { message, hint: None },
            }
        };
        let text = match self.build_response(request).ok_or_else(unscripted)? {
            Value::String(prose) => prose,
            document => document.to_string(),
        };
        progress(&text);
        Ok(Reply {
            usage: Usage::from_estimate(request, &text),
            text,
            is_truncated: false,
            model: "scripted".into(),
            first_token: None,
            conversation: None,
        })
    }
}

fn append_entries(document: &mut Value, additions: &Value) {
    for (name, entries) in additions.as_object().into_iter().flatten() {
        if let (Some(list), Some(entries)) = (document[name].as_array_mut(), entries.as_array()) {
            list.extend_from_slice(entries);
        }
    }
}
