//! Merges config files, a profile and flags. Each value is validated before the merge, so that
//! errors report its line number.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::agents::AgentTable;
use super::checks::Check;
use super::paths::CONFIG_FILE;
use super::settings::Settings;
use super::workers::WorkerTable;
use crate::error::make_user_error;
use crate::routing::RoutingSettings;
use crate::{config_value, files, limits, text};

/// Python tool keys that are ignored without a warning.
const OBSOLETE_KEYS: [&str; 4] = ["backend", "task_backend", "state_file", "history_file"];
const SECTIONS: [&str; 4] = ["run", "tasks", "profile", "routing_profile"];

/// Command-line overrides of the project's config file.
#[derive(Default, Clone)]
pub struct ConfigSources {
    pub config: Option<PathBuf>,
    pub profile: Option<String>,
    pub flags: toml::Table,
}

pub struct LoadedConfig {
    pub settings: Settings,
    pub warnings: Vec<String>,
    /// Paths of the config files, including those that do not exist.
    pub files: Vec<PathBuf>,
}

enum LayerOrigin<'a> {
    File { path: &'a Path, text: &'a str },
    Flags,
}

pub fn load_config(root: &Path, sources: &ConfigSources) -> Result<LoadedConfig> {
    let mut paths = vec![root.join(CONFIG_FILE)];
    let mut texts =
        vec![files::read_text(&paths[0], limits::MAX_SETTINGS_FILE_BYTES)?.unwrap_or_default()];
    if let Some(extra) = &sources.config {
        let text = files::read_text(extra, limits::MAX_SETTINGS_FILE_BYTES)?;
        let text = text.ok_or_else(|| {
            make_user_error(
                format!("--config {} does not exist", extra.display()),
                "check the path",
            )
        })?;
        let extra = dunce::canonicalize(extra)?;
        if extra != paths[0] {
            paths.push(extra);
            texts.push(text);
        }
    }
    let flags = toml::to_string(&sources.flags)?;

    let mut merger = Merger::default();
    for (path, text) in paths.iter().zip(&texts) {
        merger.add_file(&LayerOrigin::File { path, text }, text)?;
    }
    let mut merged = merger.resolve_profile(sources.profile.as_deref())?;
    let mut flag_layer = DeTable::parse(&flags)?.into_inner();
    flag_layer = merger.validate_table(&LayerOrigin::Flags, flag_layer)?;
    merge_layer(&mut merged, flag_layer);
    let settings = Settings::deserialize(to_deserializer(merged))?;
    Ok(LoadedConfig { settings, warnings: merger.warnings, files: paths })
}

#[derive(Default)]
struct Merger<'a> {
    base_layer: Layer<'a>,
    profiles: indexmap::IndexMap<String, Layer<'a>>,
    presets: indexmap::IndexMap<String, DeTable<'a>>,
    warnings: Vec<String>,
}

#[derive(Default, Clone)]
struct Layer<'a> {
    values: DeTable<'a>,
    /// Name of the `[routing_profile.NAME]` table that `values` overrides.
    preset: Option<String>,
}

impl<'a> Merger<'a> {
    fn add_file(&mut self, origin: &LayerOrigin, text: &'a str) -> Result<()> {
        let table = DeTable::parse(text).map_err(|error| {
            origin.make_invalid_error(
                error.span().map_or(0, |span| span.start),
                None,
                error.message(),
            )
        })?;
        let mut top = normalize_keys(table.into_inner());
        for (name, profile) in take_named_tables(&mut top, "profile") {
            let layer = self.parse_layer(origin, profile)?;
            self.profiles.entry(name).or_default().extend(layer);
        }
        for (name, preset) in take_named_tables(&mut top, "routing_profile") {
            let preset =
                self.validate_table(origin, wrap_in_table("routing", DeValue::Table(preset)))?;
            merge_tables(self.presets.entry(name).or_default(), preset);
        }
        let layer = self.parse_layer(origin, top)?;
        self.base_layer.extend(layer);
        Ok(())
    }

    fn parse_layer(&mut self, origin: &LayerOrigin, table: DeTable<'a>) -> Result<Layer<'a>> {
        let mut table = normalize_keys(table);
        let sections =
            ["tasks", "run"].map(|section| take_table(&mut table, section).unwrap_or_default());
        let preset = table
            .get("routing_profile")
            .and_then(|name| name.get_ref().as_str())
            .map(str::to_owned);
        if preset.is_some() {
            table.remove("routing_profile");
        }
        let mut values = self.validate_table(origin, table)?;
        for section in sections {
            merge_tables(&mut values, self.validate_table(origin, section)?);
        }
        Ok(Layer { values, preset })
    }

    /// Validates each value of `table`, and returns the table with canonical keys.
    fn validate_table(&mut self, origin: &LayerOrigin, table: DeTable<'a>) -> Result<DeTable<'a>> {
        let mut validated = DeTable::new();
        for (key, value) in normalize_keys(table) {
            let (name, offset) = (key.get_ref().to_string(), key.span().start);
            let entry = |name: &str, value| {
                DeTable::from_iter([(Spanned::new(key.span(), name.to_owned().into()), value)])
            };
            let entry = match (name.as_str(), value.get_ref()) {
                (obsolete, _) if OBSOLETE_KEYS.contains(&obsolete) => continue,
                ("pinned_task_id", _) => entry("task_id", value),
                ("default_num_tasks", _) => entry("max_tasks", value),
                ("routing" | "checks", _) => entry(&name, normalize_nested_keys(value)),
                ("workers", DeValue::Table(workers)) => {
                    // A worker's name retains its case.
                    let workers = workers
                        .clone()
                        .into_iter()
                        .map(|(name, table)| (name, normalize_nested_keys(table)));
                    entry("workers", Spanned::new(value.span(), DeValue::Table(workers.collect())))
                }
                (name, _)
                    if config_value::list_field_names::<RoutingSettings>().contains(&name) =>
                {
                    wrap_in_table(
                        "routing",
                        DeValue::Table(entry(name, normalize_nested_keys(value))),
                    )
                }
                (name, _) => entry(name, value),
            };
            let mut unknown_paths = Vec::new();
            let result = serde_ignored::deserialize(to_deserializer(entry.clone()), |path| {
                unknown_paths.push(path.to_string().replace(".?", ""))
            });
            let _: Settings = result.map_err(|error: toml::de::Error| {
                origin.make_invalid_error(
                    error.span().map_or(0, |span| span.start).max(offset),
                    Some(&name),
                    error.message(),
                )
            })?;
            for path in unknown_paths {
                let offset = find_key_offset(&path, &entry).unwrap_or(offset);
                self.warnings.push(origin.diagnose_unknown_key(offset, &path)?);
            }
            merge_tables(&mut validated, entry);
        }
        Ok(validated)
    }

    fn resolve_profile(&self, profile: Option<&str>) -> Result<DeTable<'a>> {
        let profile =
            profile.map(|name| get_named_table(&self.profiles, "profile", name)).transpose()?;
        let preset = |layer: &Layer| {
            layer
                .preset
                .as_ref()
                .map(|name| get_named_table(&self.presets, "routing_profile", name).cloned())
                .transpose()
        };
        let mut merged = DeTable::new();
        for layer in [Some(&self.base_layer), profile].into_iter().flatten() {
            merge_tables(&mut merged, preset(layer)?.unwrap_or_default());
            merge_layer(&mut merged, layer.values.clone());
        }
        Ok(merged)
    }
}

impl<'a> Layer<'a> {
    fn extend(&mut self, overlay: Self) {
        merge_layer(&mut self.values, overlay.values);
        self.preset = overlay.preset.or(self.preset.take());
    }
}

impl LayerOrigin<'_> {
    fn format_location(&self, offset: usize) -> String {
        match self {
            Self::File { path, text } => {
                format!("{}, line {}", path.display(), text::get_line_number(text, offset))
            }
            Self::Flags => "the command line".into(),
        }
    }

    fn get_line(&self, offset: usize) -> &str {
        let Self::File { text, .. } = self else { return "" };
        text.lines().nth(text::get_line_number(text, offset) - 1).unwrap_or_default()
    }

    fn make_invalid_error(&self, offset: usize, key: Option<&str>, message: &str) -> anyhow::Error {
        match (self, key) {
            (Self::Flags, Some(key)) => make_user_error(
                format!("--{}: {message}", key.trim_start_matches("use_").replace('_', "-")),
                "see --help for valid values",
            ),
            (_, Some(key)) => make_user_error(
                format!("{}: {key}: {message}", self.format_location(offset)),
                "fix that line",
            ),
            (_, None) => make_user_error(
                format!(
                    "{}: invalid TOML: {message}{}",
                    self.format_location(offset),
                    text::describe_confusable_char(self.get_line(offset))
                ),
                "fix that line",
            ),
        }
    }

    /// Returns a warning for the unknown key at `path`. A top-level key inside a table is an error,
    /// because ignoring it could disable a budget.
    fn diagnose_unknown_key(&self, offset: usize, path: &str) -> Result<String> {
        let (location, settings) =
            (self.format_location(offset), config_value::list_field_names::<Settings>());
        let (table, key) = path.rsplit_once('.').unwrap_or(("", path));
        if settings.contains(&key) {
            return Err(make_user_error(
                format!("{location}: `{key}` has no effect under [{table}]"),
                "move that line above the first [table], or into a [profile.NAME]",
            ));
        }
        let known: Vec<_> = match table.split('.').next() {
            Some("agents") => config_value::list_field_names::<AgentTable>().into(),
            Some("workers") => config_value::list_field_names::<WorkerTable>().into(),
            Some("checks") => config_value::list_field_names::<Check>().into(),
            Some("routing") => RoutingSettings::list_keys().collect(),
            _ => settings
                .iter()
                .copied()
                .chain(SECTIONS)
                .chain(RoutingSettings::list_keys())
                .collect(),
        };
        let hint = match text::find_closest(key, known).unwrap_or_default() {
            same if same == key => "it is valid only in another table".into(),
            nearest => format!("did you mean `{nearest}`?"),
        };
        Ok(format!("{location}: unknown key `{path}` is ignored; {hint}"))
    }
}

/// Returns the byte offset of the last key of `path`, such as `routing.rules.0.model`.
fn find_key_offset(path: &str, table: &DeTable) -> Option<usize> {
    let Some((first, rest)) = path.split_once('.') else {
        return Some(table.get_key_value(path)?.0.span().start);
    };
    match table.get(first)?.get_ref() {
        DeValue::Array(items) => {
            let (index, rest) = rest.split_once('.')?;
            find_key_offset(rest, items.get(index.parse::<usize>().ok()?)?.get_ref().as_table()?)
        }
        inner => find_key_offset(rest, inner.as_table()?),
    }
}

fn get_named_table<'m, T>(
    tables: &'m indexmap::IndexMap<String, T>,
    kind: &str,
    name: &str,
) -> Result<&'m T> {
    tables.get(name).ok_or_else(|| {
        let names =
            if tables.is_empty() { "none".into() } else { text::format_list(tables.keys()) };
        make_user_error(
            format!("unknown {kind} {name:?}; defined in the config: {names}"),
            format!("add [{kind}.{name}] to {CONFIG_FILE}, or select a defined one"),
        )
    })
}

/// Converts keys to snake case, such as `Max-Cost` to `max_cost`.
fn normalize_keys(table: DeTable) -> DeTable {
    let rename = |key: Spanned<std::borrow::Cow<str>>| {
        Spanned::new(key.span(), key.get_ref().to_lowercase().replace('-', "_").into())
    };
    table.into_iter().map(|(key, value)| (rename(key), value)).collect()
}

/// Applies `normalize_keys` to every table in `value`, whose keys must not be user-defined names.
fn normalize_nested_keys(value: Spanned<DeValue>) -> Spanned<DeValue> {
    let span = value.span();
    let normalized = match value.into_inner() {
        DeValue::Table(table) => {
            let entries = normalize_keys(table).into_iter();
            DeValue::Table(
                entries.map(|(key, inner)| (key, normalize_nested_keys(inner))).collect(),
            )
        }
        DeValue::Array(items) => {
            DeValue::Array(items.into_iter().map(normalize_nested_keys).collect())
        }
        scalar => scalar,
    };
    Spanned::new(span, normalized)
}

fn take_table<'a>(table: &mut DeTable<'a>, key: &str) -> Option<DeTable<'a>> {
    let inner = table.get(key)?.get_ref().as_table()?.clone();
    table.remove(key);
    Some(inner)
}

fn take_named_tables<'a>(table: &mut DeTable<'a>, key: &str) -> Vec<(String, DeTable<'a>)> {
    let is_group = table
        .get(key)
        .and_then(|group| group.get_ref().as_table())
        .is_some_and(|group| group.values().all(|member| member.get_ref().is_table()));
    let members = is_group.then(|| take_table(table, key)).flatten().unwrap_or_default();
    members
        .into_iter()
        .filter_map(|(name, value)| {
            Some((name.get_ref().to_string(), value.get_ref().as_table()?.clone()))
        })
        .collect()
}

fn wrap_in_table<'a>(key: &'static str, value: DeValue<'a>) -> DeTable<'a> {
    DeTable::from_iter([(Spanned::new(0..0, key.into()), Spanned::new(0..0, value))])
}

/// `check` and `checks` are one setting, so a layer that has either replaces both.
fn merge_layer<'a>(base: &mut DeTable<'a>, overlay: DeTable<'a>) {
    if overlay.contains_key("check") || overlay.contains_key("checks") {
        base.remove("check");
        base.remove("checks");
    }
    merge_tables(base, overlay);
}

fn merge_tables<'a>(base: &mut DeTable<'a>, overlay: DeTable<'a>) {
    for (key, value) in overlay {
        match (base.get_mut(&key).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Table(base)), DeValue::Table(overlay)) => {
                merge_tables(base, overlay.clone())
            }
            _ => _ = base.insert(key, value),
        }
    }
}

fn to_deserializer(table: DeTable) -> Deserializer {
    Spanned::new(0..0, table).into()
}
