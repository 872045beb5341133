//! An account's model list, and the resolution of a `ModelName` in it.

use serde::{Deserialize, Serialize};

use super::name::{Family, ModelName, Tier, Version};
use super::variant::Variant;
use super::{BackendName, Model, Parameter};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListedModel {
    pub id: String,
    pub display_name: String,
    pub variants: Vec<Variant>,
    /// True for exactly one model of an ACP agent, and for no Cursor model.
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    pub is_agents_default: bool,
    /// As in `Model`.
    #[serde(skip)]
    pub agent: Option<BackendName>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Catalog(pub Vec<ListedModel>);

impl ListedModel {
    pub fn to_model(&self, params: Vec<Parameter>) -> Model {
        Model { id: self.id.clone(), params, agent: self.agent.clone() }
    }

    /// Selects the eligible variant with the lowest `rank`. Ties prefer the variant that is closest
    /// to the default one or, if there is no default, to thinking with high effort.
    fn select_variant<R: Ord>(
        &self,
        is_eligible: impl Fn(&Variant) -> bool,
        rank: impl Fn(&Variant) -> R,
    ) -> Option<Model> {
        let default = self.variants.iter().find(|variant| variant.is_default);
        let default = default.cloned().unwrap_or_default();
        let eligible = self.variants.iter().filter(|variant| is_eligible(variant));
        let best =
            eligible.min_by_key(|variant| (rank(variant), variant.measure_distance(&default)))?;
        Some(self.to_model(best.params.clone()))
    }

    fn select_cheapest_variant(&self, required: &[Parameter]) -> Option<Model> {
        self.select_variant(
            |variant| required.iter().all(|param| variant.has_parameter(param)),
            |variant| (variant.is_max(), variant.is_fast()),
        )
    }

    fn to_model_without_variants(&self, params: Vec<Parameter>) -> Option<Model> {
        self.variants.is_empty().then(|| self.to_model(params))
    }

    /// Parses the version numbers in `id`, excluding dates: `claude-opus-4-8` returns `[4, 8]`.
    fn parse_version(&self) -> Vec<u32> {
        let numbers = self.id.split(|c: char| !c.is_ascii_digit());
        numbers.filter_map(|number| number.parse().ok()).filter(|number| *number < 100).collect()
    }

    fn select_family_variant(&self, family: Family, tier: Option<Tier>) -> Option<Model> {
        let (fast, max) = (tier == Some(Tier::Fast), tier == Some(Tier::Max));
        let in_tier = |variant: &Variant| variant.is_max() == max && (fast || !variant.is_fast());
        let rank = |variant: &Variant| (variant.is_fast() != fast, !variant.has_high_effort());
        match family {
            // Without a `fast` parameter, Composer defaults to the more expensive Fast tier.
            Family::Composer => self.select_variant(in_tier, rank).or_else(|| {
                self.to_model_without_variants(vec![Parameter {
                    id: "fast".into(),
                    value: fast.to_string(),
                }])
            }),
            Family::Grok => self
                .select_variant(in_tier, rank)
                .or_else(|| self.to_model_without_variants(Vec::new())),
            // An id without parameters may default to Max, so require a listed variant.
            Family::Sonnet => {
                self.select_variant(in_tier, |variant| (!variant.has_thinking(), rank(variant)))
            }
            Family::Fable | Family::Opus => self.select_variant(
                |variant| in_tier(variant) && variant.has_thinking() && variant.has_high_effort(),
                rank,
            ),
        }
    }
}

impl Catalog {
    pub fn find_model(&self, name: &ModelName) -> Option<Model> {
        if self.find_agent_default().is_some() {
            // Cursor aliases do not apply to ACP agents: match the name as an id.
            return self.find_by_id(name.written()?).map(|listed| listed.to_model(Vec::new()));
        }
        if let Some((family, tier)) = name.alias() {
            return self.find_in_family(family, tier, name.version());
        }
        let requested = name.parse_model()?;
        let listed = self.find_by_id(&requested.id)?;
        listed
            .select_cheapest_variant(&requested.params)
            .or_else(|| listed.to_model_without_variants(requested.params.clone()))
    }

    /// Returns the variant of the Cursor model `model` that differs from it only in its effort.
    pub(super) fn find_effort_variant(&self, model: &Model, effort: &str) -> Option<Model> {
        let others = model.params.iter().filter(|param| !param.is_effort()).cloned();
        let required: Vec<_> = others.chain([Parameter::from_effort(effort)]).collect();
        self.find_by_id(&model.id)?.select_cheapest_variant(&required)
    }

    /// Returns the model of `opus-latest`, unless `opus` selects it too.
    pub fn find_newer_opus(&self) -> Option<Model> {
        let [usual, latest] = [Version::Preferred, Version::Latest]
            .map(|version| self.find_in_family(Family::Opus, None, version));
        latest.filter(|latest| Some(latest) != usual.as_ref())
    }

    pub fn find_agent_default(&self) -> Option<Model> {
        let default = self.0.iter().find(|listed| listed.is_agents_default);
        default.map(|listed| listed.to_model(Vec::new()))
    }

    fn find_by_id(&self, id: &str) -> Option<&ListedModel> {
        let matches = self.0.iter().filter(|listed| listed.id.eq_ignore_ascii_case(id));
        matches.min_by_key(|listed| listed.id != id)
    }

    fn find_in_family(
        &self,
        family: Family,
        tier: Option<Tier>,
        version: Version,
    ) -> Option<Model> {
        let rank_member = |listed: &ListedModel| {
            let (id, numbers) = (&listed.id, listed.parse_version());
            // An id such as `composer-2.5-fast` denotes a variant, and never matches an alias.
            let is_plain =
                id.ends_with(|c: char| c.is_ascii_digit()) || id.ends_with(family.as_str());
            let is_preferred = match version {
                Version::Preferred => family.is_preferred_version(&numbers),
                Version::Exact(expected) => numbers == expected,
                Version::Latest => true,
            };
            // Another Opus is a closer substitute for Opus 4.8 than the fallback model is.
            let is_substitute = (family, version) == (Family::Opus, Version::Preferred);
            (is_plain && Family::from_id(id) == Some(family) && (is_preferred || is_substitute))
                .then_some((is_preferred, numbers))
        };
        let candidates = self.0.iter().filter_map(|listed| {
            Some((rank_member(listed)?, listed.select_family_variant(family, tier)?))
        });
        candidates.min_by(|(a, _), (b, _)| b.cmp(a)).map(|(_, model)| model)
    }
}
