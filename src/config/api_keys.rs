//! API keys, from the environment or the project's `.env`.
//!
//! Only requested names are read from `.env`, and none is exported to the process environment, so
//! that a checkout cannot redirect a key to another endpoint.

use std::collections::HashMap;
use std::env;
use std::path::Path;

use anyhow::Result;

use crate::error::{UserError, make_user_error};
use crate::process::CURSOR_KEY_VARIABLE;
use crate::secrets::Secret;
use crate::{files, limits};

#[derive(Clone, Copy, PartialEq)]
pub enum EnvFile {
    Read,
    Skip,
    /// A remote worker uses these names and values from its coordinator instead.
    Forwarded(&'static [(String, String)]),
}

pub fn load_cursor_key(root: &Path, env_file: EnvFile) -> Result<Secret> {
    let name = CURSOR_KEY_VARIABLE;
    let from_file = read_keys(root, env_file, &[name]);
    if let Some(key) = get_env_secret(name) {
        return Ok(key);
    }
    from_file?.remove(name).unwrap_or_else(|| {
        Err(make_user_error(
            format!("{name} is not set"),
            format!(
                "create a key in Cursor's dashboard, then export it or put {name}=your-key in the project's .env; --agent selects another agent"
            ),
        ))
    })
}

/// Returns the keys in `names` that are set only in `.env`. The agent inherits the others.
pub fn load_agent_keys(
    root: &Path,
    env_file: EnvFile,
    names: &[String],
) -> Result<Vec<(String, Secret)>> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut from_file = read_keys(root, env_file, &names).unwrap_or_else(|error| {
        // Not fatal: the agent may have stored credentials.
        tracing::warn!("ignoring .env: {error}");
        Keys::new()
    });
    let unset = names.into_iter().filter(|name| get_env_secret(name).is_none());
    let take_key =
        |name: &str| Some(from_file.remove(&name.to_uppercase())?.map(|key| (name.into(), key)));
    unset.filter_map(take_key).collect()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum VariableOrigin {
    Environment,
    EnvFile,
}

/// Variables from the process environment and `.env`.
pub struct Variables {
    from_file: HashMap<String, Result<String>>,
}

impl Variables {
    /// Loads only `names` and API keys from `.env`.
    pub fn read(root: &Path, env_file: EnvFile, names: &[&str]) -> Result<Self> {
        Ok(Self { from_file: read_env_file(root, env_file, names, &[])? })
    }

    /// The process environment takes precedence over `.env`.
    pub fn get(&self, name: &str) -> Result<Option<(String, VariableOrigin)>> {
        for origin in [VariableOrigin::Environment, VariableOrigin::EnvFile] {
            if let Some(value) = self.get_from(origin, name)? {
                return Ok(Some((value, origin)));
            }
        }
        Ok(None)
    }

    pub fn get_from(&self, origin: VariableOrigin, name: &str) -> Result<Option<String>> {
        match (origin, self.from_file.get(name)) {
            (VariableOrigin::Environment, _) => Ok(get_env_variable(name)),
            (VariableOrigin::EnvFile, None) => Ok(None),
            (VariableOrigin::EnvFile, Some(Ok(value))) => Ok(Some(value.clone())),
            (VariableOrigin::EnvFile, Some(Err(error))) => Err(UserError::from_chain(error).into()),
        }
    }
}

fn get_env_variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn get_env_secret(name: &str) -> Option<Secret> {
    get_env_variable(name).map(|key| Secret::new(&key))
}

/// Indexed by uppercase name. A parse error is returned only when its key is requested.
type Keys = HashMap<String, Result<Secret>>;

fn read_keys(root: &Path, env_file: EnvFile, key_names: &[&str]) -> Result<Keys> {
    let values = read_env_file(root, env_file, &[], key_names)?.into_iter();
    Ok(values.map(|(name, value)| (name, value.map(|key| Secret::new(&key)))).collect())
}

/// Returns the values of `settings`, `keys` and every `*API_KEY`. All keys are registered for
/// redaction, because an agent may print `.env` or its environment.
fn read_env_file(
    root: &Path,
    env_file: EnvFile,
    settings: &[&str],
    keys: &[&str],
) -> Result<HashMap<String, Result<String>>> {
    let contains_name =
        |names: &[&str], name: &str| names.iter().any(|n| n.eq_ignore_ascii_case(name));
    let is_key = |name: &str| name.to_uppercase().ends_with("API_KEY") || contains_name(keys, name);
    let is_requested = |name: &str| is_key(name) || contains_name(settings, name);
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| is_key(name)).for_each(|name| _ = get_env_secret(&name));

    if let EnvFile::Forwarded(keys) = env_file {
        return Ok(keys.iter().map(|(name, key)| (name.to_uppercase(), Ok(key.clone()))).collect());
    }
    let path = root.join(".env");
    // A Python virtual environment is often a directory named `.env`.
    if env_file == EnvFile::Skip || path.is_dir() {
        return Ok(HashMap::new());
    }
    let text = files::read_text(&path, limits::MAX_SETTINGS_FILE_BYTES)?.unwrap_or_default();
    let mut values = HashMap::new();
    // Parse each line separately, because unrelated lines may use an unsupported syntax.
    for (line, line_number) in text.split("\r\n").flat_map(|part| part.split(['\n', '\r'])).zip(1..)
    {
        let before_value = line.split(['=', ':', '#']).next().unwrap_or_default();
        let Some(name) = before_value.split_whitespace().find(|token| is_requested(token)) else {
            continue;
        };
        let value = match parse_value(line.trim()) {
            Ok(value) if value.is_empty() => {
                values.remove(&name.to_uppercase());
                continue;
            }
            Ok(value) if is_key(name) => Ok(Secret::new(&value).expose().to_owned()),
            Ok(value) => Ok(value),
            Err(error) => {
                let noun = if is_key(name) { "key" } else { "value" };
                Err(make_user_error(
                    format!(
                        "{}, line {line_number}: {}",
                        path.display(),
                        error.format_message(noun)
                    ),
                    format!("write the line as NAME=your-{noun}"),
                ))
            }
        };
        values.insert(name.to_uppercase(), value);
    }
    Ok(values)
}

enum ValueError {
    Syntax,
    VariableReference,
    InvalidCharacter,
}

impl ValueError {
    fn format_message(self, noun: &str) -> String {
        match self {
            Self::Syntax => format!("invalid {noun} syntax"),
            Self::VariableReference => format!("variables are not expanded in a {noun}"),
            Self::InvalidCharacter => format!(
                "the {noun} contains a character that is not visible ASCII, such as a space or curly quote"
            ),
        }
    }
}

fn parse_value(line: &str) -> Result<String, ValueError> {
    // Escape `$`: dotenvy would expand `$NAME` from the environment, which could leak any key.
    const DOLLAR: &str = "\0";
    let parsed = dotenvy::from_read_iter(line.replace('$', DOLLAR).as_bytes()).next();
    let Some(Ok((_, value))) = parsed else { return Err(ValueError::Syntax) };
    match value.trim().replace(DOLLAR, "$") {
        value if value.starts_with('$') => Err(ValueError::VariableReference),
        value if value.contains(|c: char| !c.is_ascii_graphic()) => {
            Err(ValueError::InvalidCharacter)
        }
        value => Ok(value),
    }
}
