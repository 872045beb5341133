//! Separates a manifest's runner configuration from its dependencies.

use serde_json::{Value, json};

use crate::checks::test_runners::Manifest;

pub enum ManifestChange {
    /// The runner configuration is unchanged.
    None,
    /// Only the runner configuration changed, or a version cannot be parsed.
    Whole,
    /// The current manifest, with the earlier runner configuration.
    Merged(String),
}

/// `earlier` is `None` for a new file.
pub fn compare_manifests(
    manifest: Manifest,
    earlier: Option<&str>,
    current: &str,
) -> ManifestChange {
    let is_json = manifest.file_name.ends_with(".json");
    let parse = |text: &str| -> Option<Value> {
        if is_json { serde_json::from_str(text).ok() } else { toml::from_str(text).ok() }
    };
    let (Some(earlier), Some(current)) = (earlier.map_or(Some(json!({})), parse), parse(current))
    else {
        return ManifestChange::Whole;
    };
    let mut merged = current.clone();
    for key in manifest.keys {
        let value = earlier.pointer(&format!("/{}", key.replace('.', "/")));
        set_value(&mut merged, key, value);
    }
    if merged == current {
        return ManifestChange::None;
    }
    let text = match is_json {
        true => serde_json::to_string_pretty(&merged).ok().map(|text| text + "\n"),
        false => toml::to_string(&merged).ok(),
    };
    text.filter(|_| merged != earlier).map_or(ManifestChange::Whole, ManifestChange::Merged)
}

/// Sets the dotted `key`, or removes it if `value` is `None`.
fn set_value(table: &mut Value, key: &str, value: Option<&Value>) {
    let Some(table) = table.as_object_mut() else { return };
    match (key.split_once('.'), value) {
        (None, Some(value)) => _ = table.insert(key.into(), value.clone()),
        (None, None) => _ = table.shift_remove(key),
        (Some((first, _)), None) if !table.contains_key(first) => {}
        (Some((first, rest)), _) => set_value(table.entry(first).or_insert(json!({})), rest, value),
    }
}
