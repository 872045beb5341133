//! The resolved routing table, from complexity score to model.

use jiff::Timestamp;
use serde::Serialize;

use super::Model;
use super::usage_limit::{LimitDetails, RetryTime, UsageLimits};
use crate::tasks::Score;

/// A `None` model in `scored` or `unscored` selects the first of `default_models`.
#[derive(Debug, Clone)]
pub struct Routes {
    /// One model for each agent. The first is the primary agent's fallback model.
    pub(super) default_models: Vec<Model>,
    pub(super) fallback_agent_model: Option<Model>,
    pub(super) limits: UsageLimits,
    pub(super) unscored: Option<Model>,
    pub(super) scored: Vec<(Score, Option<Model>)>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Band<'a> {
    /// A range such as `1-8`, or `none` for unscored tasks.
    pub scores: String,
    pub model: &'a Model,
}

impl Routes {
    pub fn select_model(&self, score: Option<Score>) -> &Model {
        let routed = self
            .scored
            .iter()
            .find(|(route_score, _)| Some(*route_score) == score)
            .map_or(&self.unscored, |(_, model)| model);
        routed.as_ref().unwrap_or(&self.default_models[0])
    }

    /// Returns the model of the nearest higher band that has a different, non-fallback model
    /// that is not at its usage limit.
    pub fn find_escalation_model(&self, score: Option<Score>) -> Option<&Model> {
        let current = self.select_model(score);
        let current_band = || {
            self.scored
                .iter()
                .rfind(|(_, model)| model.as_ref() == Some(current))
                .map(|(score, _)| *score)
        };
        let min_score = score.or_else(current_band);
        let higher = self.scored.iter().filter(|(other, _)| Some(*other) > min_score);
        let is_available = |model| self.limits.find_retry_time(model, Timestamp::now()).is_none();
        let mut models = higher.filter_map(|(_, model)| model.as_ref());
        models.find(|model| *model != current && is_available(model))
    }

    fn find_default_model(&self, model: &Model) -> Option<&Model> {
        self.default_models.iter().find(|default| default.agent == model.agent)
    }

    /// Returns the first model that is not at its usage limit: `preferred`, its agent's default
    /// model, or that of `fallback_agent`. The error is the earliest time to try one of them again.
    pub fn find_available_model<'a>(
        &'a self,
        preferred: &'a Model,
        now: Timestamp,
    ) -> Result<&'a Model, RetryTime> {
        let Some(mut earliest) = self.limits.find_retry_time(preferred, now) else {
            return Ok(preferred);
        };
        for model in
            self.find_default_model(preferred).into_iter().chain(&self.fallback_agent_model)
        {
            match self.limits.find_retry_time(model, now) {
                Some(retry_time) => earliest = earliest.min(retry_time),
                None => return Ok(model),
            }
        }
        Err(earliest)
    }

    pub fn record_limit(&mut self, model: &Model, details: LimitDetails, now: Timestamp) {
        let is_default_model =
            self.find_default_model(model).is_none_or(|default| default.id == model.id);
        self.limits.record_limit(model, details, is_default_model, now);
    }

    /// Called after a wait that ended before its `RetryTime`.
    pub fn clear_estimated_limits(&mut self) {
        self.limits.clear_estimates();
    }

    pub fn list_bands(&self) -> Vec<Band<'_>> {
        let runs = self
            .scored
            .chunk_by(|a, b| self.select_model(Some(a.0)) == self.select_model(Some(b.0)));
        let scored = runs.map(|run| {
            let (low, high) = (run[0].0, run[run.len() - 1].0);
            let scores = if low == high { low.to_string() } else { format!("{low}-{high}") };
            Band { scores, model: self.select_model(Some(low)) }
        });
        scored.chain([Band { scores: "none".into(), model: self.select_model(None) }]).collect()
    }
}
