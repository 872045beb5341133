//! Generates `cyclopsctl.toml`, or adds the missing keys to an existing one.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::Result;
use minijinja::context;
use toml::{Table, Value};

use crate::config::{CONFIG_FILE, Check};
use crate::error::make_user_error;
use crate::git::{self, Git};
use crate::{files, limits, prompts, text};

pub const OVERNIGHT_PROFILE: &str = "overnight";
/// The Python tool's profiles, and whether each selects the cheaper models.
const BUILT_IN_PROFILES: [(&str, bool); 4] = [
    ("solo-default", false),
    ("daytime-fast", true),
    ("overnight-quality", false),
    ("low-credits", true),
];
/// `--force` preserves these keys, because `init` cannot derive them.
const PRESERVED_TABLES: [&str; 2] = ["agents", "workers"];

/// The values that `init` writes.
#[derive(Default)]
pub struct ConfigValues {
    /// `None` if no check was found, and empty if the user declined it.
    pub checks: Option<Vec<Check>>,
    pub agent: Option<String>,
    /// The name of a built-in profile that the config does not define yet.
    pub profile: Option<String>,
    pub overnight_jobs: Option<NonZeroU32>,
    /// False if the queue already had tasks, whose order must not change.
    pub is_new_queue: bool,
}

/// The project's config file, which may not exist.
pub struct ConfigFile {
    text: String,
    table: Table,
}

impl ConfigFile {
    pub fn read(root: &Path) -> Result<Self> {
        let text = files::read_text(&root.join(CONFIG_FILE), limits::MAX_SETTINGS_FILE_BYTES)?;
        let text = text.unwrap_or_default();
        // `Project::open` reports invalid TOML, with its line number.
        Ok(Self { table: text.parse().unwrap_or_default(), text })
    }

    pub fn has_key(&self, key: &str) -> bool {
        let sections = ["run", "tasks"]
            .into_iter()
            .filter_map(|name| get_value(&self.table, name)?.as_table());
        sections.chain([&self.table]).any(|table| get_value(table, key).is_some())
    }

    pub fn has_profile(&self, name: &str) -> bool {
        get_value(&self.table, "profile").is_some_and(|profiles| profiles.get(name).is_some())
    }

    /// Returns the name of the built-in profile to add, or `None` if the config defines `name`.
    pub fn resolve_profile(&self, name: &str) -> Result<Option<String>> {
        if self.has_profile(name) {
            return Ok(None);
        }
        let mut names =
            BUILT_IN_PROFILES.map(|(name, _)| name).into_iter().chain([OVERNIGHT_PROFILE]);
        let hint = format!(
            "add [profile.{name}] to {CONFIG_FILE}, or pass one of: {}",
            text::format_list(names.clone())
        );
        let known = names.find(|known| known.eq_ignore_ascii_case(name));
        let known =
            known.ok_or_else(|| make_user_error(format!("unknown profile {name:?}"), hint))?;
        Ok((!self.has_profile(known)).then(|| known.into()))
    }

    /// Returns a new config, with this file's `PRESERVED_TABLES`.
    pub fn generate_text(&self, root: &Path, values: &ConfigValues) -> Result<String> {
        let is_low_cost = values.profile.as_deref().and_then(find_built_in_profile);
        let mut text = prompts::CONFIG.render(context! {
            check => values.checks.as_deref().map(format_check_key),
            agent => values.agent.as_deref().map(quote_string),
            task_order => values.is_new_queue || self.table.get("task_order").and_then(Value::as_str) == Some("priority"),
            is_low_cost => is_low_cost == Some(true),
            commit_message => find_commit_message(root),
            cycles => is_low_cost.map(|_| 5),
        })?;
        text = format!("{}\n{}", text.trim_end(), format_overnight_profile(values));
        text += &format_tables(values)?;
        let mut preserved = self.table.clone();
        preserved.retain(|key, _| PRESERVED_TABLES.contains(&&*key.to_lowercase()));
        if !preserved.is_empty() {
            text += &format!("\n{}", toml::to_string(&preserved)?);
        }
        Ok(text)
    }

    /// Returns this file's text with the missing keys before it and the missing tables after it.
    pub fn extend_text(&self, root: &Path, values: &ConfigValues) -> Result<String> {
        let checks = values.checks.as_deref();
        let mut keys = checks.map(format_check_key).unwrap_or_default();
        let commit_message = (!self.has_key("commit_message")).then(|| find_commit_message(root));
        let optional = [
            ("corrections", checks.filter(|checks| !checks.is_empty()).map(|_| "1".to_owned())),
            ("task_order", values.is_new_queue.then(|| quote_string("priority"))),
            ("agent", values.agent.as_deref().map(quote_string)),
            ("commit_message", commit_message.flatten()),
        ];
        for (key, value) in optional.into_iter().filter(|(key, _)| !self.has_key(key)) {
            keys.extend(value.map(|value| format!("{key} = {value}\n")));
        }
        let mut tables = format_tables(values)?;
        let needs_overnight =
            values.is_new_queue || values.profile.as_deref() == Some(OVERNIGHT_PROFILE);
        if needs_overnight && !self.has_profile(OVERNIGHT_PROFILE) {
            tables += &format_overnight_profile(values);
        }
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let [keys, tables] = [keys, tables].map(|text| text.replace('\n', newline));
        let separator = if tables.is_empty() || self.text.ends_with('\n') { "" } else { newline };
        let text = format!("{keys}{}{separator}{tables}", self.text);
        // An inline `profile = {...}` table cannot be extended.
        Ok(if text.parse::<Table>().is_ok() { text } else { keys + &self.text })
    }
}

fn get_value<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    table
        .iter()
        .find(|(other, _)| other.to_lowercase().replace('-', "_") == key)
        .map(|(_, value)| value)
}

fn quote_string(text: &str) -> String {
    Value::from(text).to_string()
}

fn find_built_in_profile(name: &str) -> Option<bool> {
    BUILT_IN_PROFILES
        .into_iter()
        .find(|(known, _)| *known == name)
        .map(|(_, is_low_cost)| is_low_cost)
}

/// Returns an empty string for several checks, which `format_tables` writes.
fn format_check_key(checks: &[Check]) -> String {
    match checks {
        [] => "check = \"\"\n".into(),
        [only] => format!("check = {}\n", quote_string(&only.command)),
        _ => String::new(),
    }
}

fn format_tables(values: &ConfigValues) -> Result<String> {
    let mut text = String::new();
    if let Some(name) = &values.profile
        && let Some(is_low_cost) = find_built_in_profile(name)
    {
        let routing =
            if is_low_cost { "composer_tier = \"fast\"\nopus_enabled = false\n" } else { "" };
        text += &format!("\n[profile.{name}]\ncycles = 5\n{routing}");
    }
    for check in values.checks.iter().filter(|checks| checks.len() > 1).flatten() {
        text += &format!("\n[[checks]]\n{}", toml::to_string(check)?);
    }
    Ok(text)
}

fn format_overnight_profile(values: &ConfigValues) -> String {
    let jobs = match values.overnight_jobs.filter(|count| count.get() > 1) {
        Some(count) => format!("jobs = {count}"),
        None => {
            "# jobs = 4    # Runs independent tasks in parallel, each in a git worktree.".into()
        }
    };
    format!(
        "\n# cyclopsctl run --profile overnight\n[profile.overnight]\ncycles = 20\ncommit = true\n\
         keep_going = true\nmax_time = \"8h\"\nwait_for_limits = \"4h\"\n{jobs}\n"
    )
}

fn find_commit_message(root: &Path) -> Option<String> {
    needs_conventional_commits(root).then(|| quote_string(git::CONVENTIONAL_COMMIT_MESSAGE))
}

/// Returns whether the `commit-msg` hook or the history calls for Conventional Commits.
fn needs_conventional_commits(root: &Path) -> bool {
    let Some(Ok(git)) = Git::is_present(root).then(|| Git::open(root)) else { return false };
    let is_accepted = |template| {
        git::render_commit_message(template, "1", "Add a feature")
            .and_then(|message| git.ensure_message_accepted(&message))
            .is_ok()
    };
    (git.has_conventional_history() || !is_accepted(git::DEFAULT_COMMIT_MESSAGE))
        && is_accepted(git::CONVENTIONAL_COMMIT_MESSAGE)
}
