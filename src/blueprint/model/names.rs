//! Case-insensitive name lookup. Models vary the case of names, and SQL ignores it.

use std::collections::HashMap;

/// Trims and lowercases `name` for comparison.
pub fn normalize_name(name: &str) -> String {
    name.trim().chars().flat_map(char::to_lowercase).collect()
}

/// A map keyed by normalized name. For duplicate names, the first value is retained.
pub struct NameMap<T>(HashMap<String, T>);

impl<T> NameMap<T> {
    pub fn get(&self, reference: &str) -> Option<&T> {
        self.0.get(&normalize_name(reference))
    }

    pub fn contains(&self, reference: &str) -> bool {
        self.get(reference).is_some()
    }
}

impl NameMap<()> {
    pub fn from_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        names.into_iter().map(|name| (name, ())).collect()
    }
}

impl<T, Name: AsRef<str>> FromIterator<(Name, T)> for NameMap<T> {
    fn from_iter<I: IntoIterator<Item = (Name, T)>>(pairs: I) -> Self {
        let mut values = HashMap::new();
        for (name, value) in pairs {
            values.entry(normalize_name(name.as_ref())).or_insert(value);
        }
        Self(values)
    }
}
