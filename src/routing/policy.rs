//! Resolves the `[routing]` settings and the agents' catalogs into a model for every score.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::lookup::ModelLookup;
use super::name::{Family, Tier};
use super::rule::{Rule, Rules};
use super::usage_limit::UsageLimits;
use super::{BackendName, Catalog, Model, ModelName, Routes};
use crate::error::make_user_error;
use crate::tasks::Score;
use crate::{config_value, text};

/// The top-level settings that affect routing.
pub struct RoutingInputs<'a> {
    pub agent: &'a BackendName,
    pub fallback_agent: Option<&'a BackendName>,
    pub default_model: &'a ModelName,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct RoutingSettings {
    composer_tier: Option<TierSetting>,
    grok_tier: Option<TierSetting>,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    fable_enabled: Option<bool>,
    #[serde(deserialize_with = "config_value::deserialize_option")]
    opus_enabled: Option<bool>,
    pub rules_file: Option<PathBuf>,
    rules: Option<Rules>,
    fallback: Fallback,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Fallback {
    model: Option<ModelName>,
    missing_score: Option<ModelName>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
enum TierSetting {
    Tier(Tier),
    Model(ModelName),
}

impl TryFrom<String> for TierSetting {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text::normalize_keyword(&text).as_str() {
            "standard" => Ok(Self::Tier(Tier::Standard)),
            "fast" => Ok(Self::Tier(Tier::Fast)),
            _ => text.parse().map(Self::Model),
        }
    }
}

impl RoutingSettings {
    pub fn list_keys() -> impl Iterator<Item = &'static str> {
        [
            config_value::list_field_names::<Self>(),
            config_value::list_field_names::<Fallback>(),
            config_value::list_field_names::<Rule>(),
        ]
        .into_iter()
        .flatten()
        .copied()
    }

    /// Fills each unset field from `other`.
    pub fn merge_defaults(self, other: Self) -> Self {
        Self {
            composer_tier: self.composer_tier.or(other.composer_tier),
            grok_tier: self.grok_tier.or(other.grok_tier),
            fable_enabled: self.fable_enabled.or(other.fable_enabled),
            opus_enabled: self.opus_enabled.or(other.opus_enabled),
            rules_file: self.rules_file,
            rules: self.rules.or(other.rules),
            fallback: Fallback {
                model: self.fallback.model.or(other.fallback.model),
                missing_score: self.fallback.missing_score.or(other.fallback.missing_score),
            },
        }
    }

    fn apply_tier(&self, name: &ModelName, lookup: &ModelLookup) -> ModelName {
        let setting = match name.alias().filter(|_| lookup.is_cursor()) {
            Some((Family::Composer, None)) => &self.composer_tier,
            Some((Family::Grok, None)) => &self.grok_tier,
            _ => return name.clone(),
        };
        match setting {
            Some(TierSetting::Tier(tier)) => name.with_tier(*tier),
            Some(TierSetting::Model(model)) => model.clone(),
            None => name.clone(),
        }
    }

    fn allows_family(&self, family: Option<Family>) -> bool {
        match family {
            Some(Family::Fable) => self.fable_enabled != Some(false),
            Some(Family::Opus) => self.opus_enabled != Some(false),
            _ => true,
        }
    }

    fn get_rules(&self) -> &[Rule] {
        self.rules.as_ref().map_or(&[], |rules| &rules.0)
    }

    /// Returns every agent that a run may use, without duplicates. `inputs.agent` is the first.
    pub fn list_agents<'a>(&'a self, inputs: &RoutingInputs<'a>) -> Vec<&'a BackendName> {
        let mut agents = vec![inputs.agent];
        let routed = self.get_rules().iter().filter_map(|rule| rule.agent.as_ref());
        for agent in routed.chain(inputs.fallback_agent) {
            if !agents.contains(&agent) {
                agents.push(agent);
            }
        }
        agents
    }

    /// `catalogs` is in the order of `list_agents`. Every name is assumed to be available from an
    /// agent without a catalog, as in a dry run.
    pub fn build_routes(&self, inputs: &RoutingInputs, catalogs: &[Catalog]) -> Result<Routes> {
        let agents = self.list_agents(inputs);
        let find_index =
            |agent: Option<&BackendName>| agents.iter().position(|other| Some(*other) == agent);
        let (mut lookups, mut default_models) = (Vec::new(), Vec::new());
        for (index, agent) in agents.iter().enumerate() {
            let (is_primary, catalog) = (index == 0, catalogs.get(index));
            let mut lookup =
                ModelLookup { agent, is_primary, catalog, missing_aliases: Vec::new() };
            default_models.push(self.resolve_default_model(inputs.default_model, &mut lookup)?);
            lookups.push(lookup);
        }
        let mut resolve_score = |score: Option<Score>| {
            let covers_score = |rule: &&Rule| score.is_some_and(|score| rule.covers_score(score));
            let Some(rule) = self.get_rules().iter().find(covers_score) else {
                let name = self.get_name_without_rule(score, &lookups[0]);
                return self.find_allowed_model(name.as_ref(), &mut lookups[0]);
            };
            let index = find_index(rule.agent.as_ref()).unwrap_or(0);
            self.resolve_rule(rule, &mut lookups[index], &default_models[index])
        };
        let unscored = resolve_score(None)?;
        let scored = Score::iter_all()
            .map(|score| Ok((score, resolve_score(Some(score))?)))
            .collect::<Result<_>>()?;
        let warnings = lookups.iter().zip(&default_models);
        let warnings = warnings.flat_map(|(lookup, model)| lookup.format_warnings(model)).collect();
        let fallback_agent_model =
            find_index(inputs.fallback_agent).map(|index| default_models[index].clone());
        let limits = UsageLimits::default();
        Ok(Routes { default_models, fallback_agent_model, unscored, scored, limits, warnings })
    }

    /// Returns `None` to select the fallback model.
    fn get_name_without_rule(
        &self,
        score: Option<Score>,
        lookup: &ModelLookup,
    ) -> Option<ModelName> {
        // The Python tool routed hard tasks to Fable, so `fable_enabled = false` also excludes Opus.
        let is_opus_allowed = self.fable_enabled != Some(false) && self.opus_enabled != Some(false);
        match score {
            None if self.fallback.missing_score.is_some() => self.fallback.missing_score.clone(),
            _ if !self.get_rules().is_empty() || !lookup.is_cursor() => None,
            Some(score) if score.is_hard() && is_opus_allowed => {
                Some(ModelName::from_alias(Family::Opus, None))
            }
            _ => Some(ModelName::from_alias(Family::Composer, None)),
        }
    }

    /// Returns `None` to select the fallback model.
    fn resolve_rule(
        &self,
        rule: &Rule,
        lookup: &mut ModelLookup,
        default_model: &Model,
    ) -> Result<Option<Model>> {
        let model = match self.find_allowed_model(rule.model.as_ref(), lookup)? {
            Some(model) => model,
            // The rule's effort may not exist for a substitute.
            None if rule.model.is_some() => {
                return Ok((!lookup.is_primary).then(|| default_model.clone()));
            }
            None => default_model.clone(),
        };
        match &rule.effort {
            Some(effort) => lookup.apply_effort(model, effort).map(Some),
            None => Ok(Some(model)),
        }
    }

    fn find_allowed_model(
        &self,
        name: Option<&ModelName>,
        lookup: &mut ModelLookup,
    ) -> Result<Option<Model>> {
        match name.map(|name| self.apply_tier(name, lookup)) {
            Some(name) if self.allows_family(name.family()) => lookup.find_model(&name),
            _ => Ok(None),
        }
    }

    /// `fallback.model` and `default_model` apply only to the primary agent.
    fn resolve_default_model(
        &self,
        default_model: &ModelName,
        lookup: &mut ModelLookup,
    ) -> Result<Model> {
        let composer = ModelName::COMPOSER;
        // The Python tool writes this `default_model` into every config, so emit no warning.
        let is_inapplicable = !lookup.is_cursor()
            && default_model.alias() == composer.alias()
            && !lookup.is_listed(default_model);
        let candidates = [
            self.fallback.model.as_ref().filter(|_| lookup.is_primary),
            (lookup.is_primary && !is_inapplicable).then_some(default_model),
            lookup.is_cursor().then_some(&composer),
        ];
        for name in candidates {
            if let Some(model) = self.find_allowed_model(name, lookup)? {
                return Ok(model);
            }
        }
        if lookup.is_cursor() {
            let name = if lookup.is_primary { default_model } else { &composer };
            return Err(lookup.make_unlisted_error(name));
        }
        match lookup.get_agent_default() {
            model if self.allows_family(Family::from_id(&model.id)) => Ok(model),
            model => Err(make_user_error(
                format!(
                    "the agent's default model is {model}, which the [routing] settings disable"
                ),
                "set default_model to another model that `cyclopsctl models` lists",
            )),
        }
    }
}
