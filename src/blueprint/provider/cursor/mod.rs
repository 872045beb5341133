//! Provider for Cursor's Cloud Agents API. Each request creates an agent without a repository, and
//! a follow-up is another run of that agent.

mod agent;
mod run;

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::http::{HttpCall, Service};
use super::{Provider, ProviderError, Reply, Request, Usage};
use crate::process::Interrupt;
use agent::CloudAgent;

const FAST: &str = "fast";

pub struct Cursor {
    service: Arc<Service>,
    catalog: OnceLock<Value>,
}

impl Cursor {
    pub fn new(service: Service) -> Self {
        Self { service: Arc::new(service), catalog: OnceLock::new() }
    }

    /// Sets `fast` explicitly if model `name` has that parameter: it costs more, and may default to
    /// true.
    fn build_model_selection(&self, call: HttpCall, name: &str) -> Value {
        let catalog = self.catalog.get().or_else(|| {
            let fetched = call.fetch_json(call.build_get("models")).ok()?;
            Some(self.catalog.get_or_init(|| fetched))
        });
        let listed = catalog.and_then(|catalog| {
            iterate_array(&catalog["items"]).find(|model| {
                model["id"] == name || iterate_array(&model["aliases"]).any(|alias| alias == name)
            })
        });
        let has_fast_mode = listed.map_or(name.starts_with("composer"), |model| {
            iterate_array(&model["parameters"]).any(|parameter| parameter["id"] == FAST)
        });
        if !has_fast_mode {
            return json!({"id": name});
        }
        let variants = listed.into_iter().flat_map(|model| iterate_array(&model["variants"]));
        let default = variants.filter(|variant| variant["isDefault"] == true).take(1);
        let others =
            default.flat_map(|v| iterate_array(&v["params"])).filter(|other| other["id"] != FAST);
        let fast = json!({"id": FAST, "value": self.service.settings.fast_mode.to_string()});
        json!({"id": name, "params": others.chain([&fast]).collect::<Vec<_>>()})
    }
}

impl Provider for Cursor {
    fn send_request(
        &self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Reply, ProviderError> {
        let call = self.service.start_call(interrupt, self.service.settings.call_timeout);
        let earlier = request.follow_up.and_then(|follow_up| {
            let agent = follow_up.reply.conversation.clone()?.downcast::<CloudAgent>().ok()?;
            Some((agent, follow_up.message))
        });
        let (agent, run) = match earlier {
            Some((agent, message)) => {
                let run = agent.send_follow_up(call, message)?;
                (agent, run)
            }
            None => {
                let agent = Arc::new(CloudAgent::new(Arc::clone(&self.service)));
                let model = self.build_model_selection(call, request.model);
                let run = agent.create(call, request.name, &model, &join_messages(request))?;
                (agent, run)
            }
        };
        let mut first_token = None;
        let mut timed_progress = |chunk: &str| {
            first_token.get_or_insert_with(|| call.started_at.elapsed());
            progress(chunk);
        };
        let text = run::wait_for_reply(call, &agent.format_run_path(&run), &mut timed_progress)
            .inspect_err(|_| agent.cancel_run(&run))?;
        Ok(Reply {
            usage: agent.fetch_usage(&run).unwrap_or_else(|| Usage::from_estimate(request, &text)),
            text,
            is_truncated: false,
            model: request.model.into(),
            first_token,
            conversation: Some(agent),
        })
    }
}

/// Joins all messages of `request`, because the API has no system prompt.
fn join_messages(request: &Request) -> String {
    request.list_messages().collect::<Vec<_>>().join("\n\n")
}

fn iterate_array(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
