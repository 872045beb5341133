//! Resolves model names in the catalog of one agent.

use anyhow::Result;

use super::{BackendName, Catalog, Model, ModelName, Parameter};
use crate::error::make_user_error;
use crate::text;

pub(super) struct ModelLookup<'a> {
    pub agent: &'a BackendName,
    /// Whether the `agent` setting names this agent.
    pub is_primary: bool,
    /// If `None`, as in a dry run, every name is assumed to be available.
    pub catalog: Option<&'a Catalog>,
    /// The aliases with no match in `catalog`.
    pub missing_aliases: Vec<String>,
}

impl ModelLookup<'_> {
    /// The built-in aliases, tiers and default bands apply only to Cursor.
    pub fn is_cursor(&self) -> bool {
        *self.agent == BackendName::Cursor
    }

    fn assign_agent(&self, model: Model) -> Model {
        Model { agent: (!self.is_primary).then(|| self.agent.clone()), ..model }
    }

    /// Records an unmatched alias in `missing_aliases`. An unmatched id is probably a typo, and is
    /// an error.
    pub fn find_model(&mut self, name: &ModelName) -> Result<Option<Model>> {
        let display_name =
            if self.is_cursor() { name.to_canonical_name().into_owned() } else { name.to_string() };
        let Some(catalog) = self.catalog else {
            return Ok(Some(self.assign_agent(Model::from_id(display_name))));
        };
        match catalog.find_model(name) {
            None if name.alias().is_none() => return Err(self.make_unlisted_error(name)),
            None if !self.missing_aliases.contains(&display_name) => {
                self.missing_aliases.push(display_name)
            }
            found => return Ok(found.map(|model| self.assign_agent(model))),
        }
        Ok(None)
    }

    pub fn get_agent_default(&self) -> Model {
        let listed = self.catalog.and_then(Catalog::find_agent_default);
        self.assign_agent(listed.unwrap_or_else(|| Model::from_id(Model::UNNAMED)))
    }

    /// An ACP agent lists its effort levels only after the model is selected, so they are not
    /// validated here.
    pub fn apply_effort(&self, mut model: Model, effort: &str) -> Result<Model> {
        let effort = effort.trim().to_lowercase();
        let Some(catalog) = self.catalog.filter(|_| self.is_cursor()) else {
            model.params = vec![Parameter::from_effort(&effort)];
            return Ok(model);
        };
        let variant = catalog.find_effort_variant(&model, &effort).ok_or_else(|| {
            make_user_error(
                format!("{model} has no variant with the effort {effort:?}"),
                format!("set the rule's effort to one that {} lists", self.format_command()),
            )
        })?;
        Ok(self.assign_agent(variant))
    }

    pub fn is_listed(&self, name: &ModelName) -> bool {
        self.catalog.is_some_and(|catalog| catalog.find_model(name).is_some())
    }

    pub fn format_warnings(&self, fallback: &Model) -> Vec<String> {
        let prefix = match self.agent {
            BackendName::Cursor => "this account has no suitable variant of".into(),
            _ if self.is_primary => "this agent has no model named".into(),
            agent => format!("{agent} has no model named"),
        };
        let format_warning =
            |name| format!("{prefix} {name}, so its tasks are routed to {fallback}");
        self.missing_aliases.iter().map(format_warning).collect()
    }

    pub fn make_unlisted_error(&self, name: &ModelName) -> anyhow::Error {
        let listed = self.catalog.iter().flat_map(|catalog| &catalog.0);
        let mut ids: Vec<_> = listed.map(|listed| &listed.id).collect();
        // Some agents list hundreds of models, so sort by edit distance to `name`.
        ids.sort_by_cached_key(|id| strsim::damerau_levenshtein(id, &name.to_string()));
        let owner = if self.is_primary { "this account".into() } else { self.agent.to_string() };
        make_user_error(
            format!("{owner} has no model {name}; it has: {}", text::format_list(ids)),
            format!(
                "set default_model and [routing] to models that {} lists",
                self.format_command()
            ),
        )
    }

    fn format_command(&self) -> String {
        let flag = if self.is_primary { String::new() } else { format!(" --agent {}", self.agent) };
        format!("`cyclopsctl models{flag}`")
    }
}
