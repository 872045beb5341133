//! Model names in flags and settings: aliases, and ids with optional parameters.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::{Model, Parameter};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    Composer,
    Grok,
    Fable,
    Opus,
    Sonnet,
}

impl Family {
    const ALL: [Self; 5] = [Self::Composer, Self::Grok, Self::Fable, Self::Opus, Self::Sonnet];

    pub fn from_id(id: &str) -> Option<Self> {
        let id = id.to_lowercase();
        Self::ALL.into_iter().find(|family| id.contains(family.as_str()))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Composer => "composer",
            Self::Grok => "grok",
            Self::Fable => "fable",
            Self::Opus => "opus",
            Self::Sonnet => "sonnet",
        }
    }

    /// Returns whether the family's alias stands for `version`. Other versions differ in price.
    pub fn is_preferred_version(self, version: &[u32]) -> bool {
        matches!(
            (self, version),
            (Self::Composer, [2, 5])
                | (Self::Grok, [4, 5 | 6])
                | (Self::Fable, [5])
                | (Self::Opus, [4, 8])
                | (Self::Sonnet, _)
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tier {
    Standard,
    Fast,
    Max,
}

/// The versions of a family that an alias may select.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Version {
    Preferred,
    Exact([u32; 2]),
    Latest,
}

/// Retains the original text, because a Cursor alias may be a model id for an ACP agent.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ModelName {
    /// `None` for a built-in default.
    written: Option<String>,
    /// A `None` tier selects the configured tier.
    alias: Option<(Family, Option<Tier>)>,
    version: Version,
}

impl ModelName {
    pub const COMPOSER: Self = Self::from_alias(Family::Composer, Some(Tier::Standard));

    pub(super) const fn from_alias(family: Family, tier: Option<Tier>) -> Self {
        Self { written: None, alias: Some((family, tier)), version: Version::Preferred }
    }

    pub(super) fn with_tier(&self, tier: Tier) -> Self {
        Self { alias: self.alias.map(|(family, _)| (family, Some(tier))), ..self.clone() }
    }

    pub(super) fn version(&self) -> Version {
        self.version
    }

    pub(super) fn alias(&self) -> Option<(Family, Option<Tier>)> {
        self.alias
    }

    pub(super) fn written(&self) -> Option<&str> {
        self.written.as_deref()
    }

    pub fn family(&self) -> Option<Family> {
        self.alias.map(|(family, _)| family).or_else(|| Family::from_id(self.written()?))
    }

    /// Parses the name as a Cursor model id with optional parameters: `ID[effort=low]`.
    pub(super) fn parse_model(&self) -> Option<Model> {
        let name = self.written()?;
        let (id, params) = match name.strip_suffix(']') {
            Some(open) => open.split_once('[')?,
            None => (name, ""),
        };
        let parameter = |pair: &str| {
            pair.split_once('=')
                .map(|(id, value)| Parameter { id: id.trim().into(), value: value.trim().into() })
        };
        let params = params.split_terminator(',').map(parameter).collect::<Option<_>>()?;
        Some(Model { params, ..Model::from_id(id.trim()) })
    }

    /// Returns the expanded Cursor alias, for display when no catalog is available.
    pub(super) fn to_canonical_name(&self) -> Cow<'_, str> {
        let Some((family, tier)) = self.alias else { return self.written().unwrap_or("").into() };
        let name = match (family, tier) {
            _ if self.version != Version::Preferred => self.written().unwrap_or(""),
            (Family::Composer, _) => "composer-2.5",
            (Family::Fable, _) => "fable-high-thinking",
            (Family::Opus, None) => "opus-high-thinking",
            _ => family.as_str(),
        };
        match tier {
            Some(Tier::Fast) => format!("{name}-fast").into(),
            Some(Tier::Max) => format!("{name}-max").into(),
            _ => name.into(),
        }
    }
}

impl FromStr for ModelName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        use {Family::*, Tier::*};
        let name = name.trim();
        if name.is_empty() || name.contains(char::is_control) {
            let hint = "write an alias such as composer or opus, or an id from `cyclopsctl models`";
            return Err(format!("{name:?} is not a model name: {hint}"));
        }
        let keyword = crate::text::normalize_keyword(name);
        let version = match keyword.as_str() {
            "grok-4.5" => Version::Exact([4, 5]),
            "grok-4.6" => Version::Exact([4, 6]),
            "opus-4.8" => Version::Exact([4, 8]),
            "opus-latest" => Version::Latest,
            _ => Version::Preferred,
        };
        let alias = match keyword.as_str() {
            "composer" | "composer-standard" | "composer-2.5" => Some((Composer, Some(Standard))),
            "composer-fast" | "composer-2.5-fast" => Some((Composer, Some(Fast))),
            "grok" | "grok-standard" | "grok-4.6" | "grok-4.5" => Some((Grok, None)),
            "grok-fast" => Some((Grok, Some(Fast))),
            "fable" | "fable-5" | "fable-high-thinking" => Some((Fable, None)),
            "opus" | "opus-4.8" | "opus-latest" | "opus-high-thinking" => Some((Opus, None)),
            "opus-max" => Some((Opus, Some(Max))),
            "sonnet" => Some((Sonnet, None)),
            "sonnet-max" => Some((Sonnet, Some(Max))),
            _ => None,
        };
        Ok(Self { written: Some(name.into()), alias, version })
    }
}

impl TryFrom<String> for ModelName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written().map_or_else(|| self.to_canonical_name(), Cow::from))
    }
}
