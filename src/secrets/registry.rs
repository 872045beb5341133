//! The known secret values, and their redaction.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use bstr::ByteSlice;

/// A shorter value is a placeholder, and redacting it would corrupt unrelated text.
pub(super) const MIN_SECRET_BYTES: usize = 8;
const REDACTED: &str = "[redacted]";

// Global, because every sink must redact every key: the terminal, diagnostics, journals and logs.
static REGISTERED_SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// A key or password. It has no `Debug` or `Display`, and `new` registers its value for `redact`.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: &str) -> Self {
        let mut secrets = REGISTERED_SECRETS.write().unwrap_or_else(PoisonError::into_inner);
        if value.len() >= MIN_SECRET_BYTES && !secrets.iter().any(|key| key == value) {
            secrets.push(value.to_owned());
            // Records are redacted after they are serialized.
            let json = serde_json::Value::from(value).to_string();
            let escaped = &json[1..json.len() - 1];
            secrets.extend((escaped != value).then(|| escaped.to_owned()));
            // Longest first: redacting a substring of a key first would expose the remainder.
            secrets.sort_by_key(|key| Reverse(key.len()));
        }
        Self(value.to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

pub fn redact(text: &str) -> Cow<'_, str> {
    read_secrets().iter().fold(Cow::Borrowed(text), |text, key| {
        if text.contains(key) { Cow::Owned(text.replace(key, REDACTED)) } else { text }
    })
}

pub fn redact_bytes(bytes: Vec<u8>) -> Vec<u8> {
    read_secrets().iter().fold(bytes, |bytes, secret| bytes.replace(secret, REDACTED))
}

/// Returns the known secrets that occur in `bytes`.
pub fn find_secrets(bytes: &[u8]) -> Vec<String> {
    read_secrets().iter().filter(|secret| bytes.contains_str(secret)).cloned().collect()
}

pub fn has_secrets() -> bool {
    !read_secrets().is_empty()
}

fn read_secrets() -> RwLockReadGuard<'static, Vec<String>> {
    REGISTERED_SECRETS.read().unwrap_or_else(PoisonError::into_inner)
}

/// Redacts a stream of chunks, in which a key may span a chunk boundary.
#[derive(Default)]
pub struct StreamRedactor {
    pending: String,
}

impl StreamRedactor {
    /// Appends `chunk` and returns the redacted text, buffering a suffix that could start a key.
    pub fn push(&mut self, chunk: &str) -> String {
        self.pending.push_str(chunk);
        let mut safe = redact(&self.pending).into_owned();
        let secrets = read_secrets();
        let prefixes =
            secrets.iter().flat_map(|key| key.char_indices().map(|(end, _)| &key[..end]));
        let prefix_length = prefixes.filter(|prefix| safe.ends_with(prefix)).map(str::len).max();
        self.pending = safe.split_off(safe.len() - prefix_length.unwrap_or(0));
        safe
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.pending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redact_replaces_longest_overlapping_secret() {
        Secret::new("short-secret");
        Secret::new("short-secret-and-more");
        assert_eq!(redact("short-secret-and-more"), "[redacted]");
    }

    #[test]
    fn stream_redactor_redacts_secret_split_across_chunks() {
        Secret::new("key_0123456789");
        let text = "é key_0123456789, key_01 and key_";
        for (split_index, _) in text.char_indices() {
            let mut stream = StreamRedactor::default();
            let written = stream.push(&text[..split_index])
                + &stream.push(&text[split_index..])
                + &stream.finish();
            assert_eq!(written, "é [redacted], key_01 and key_", "cut at {split_index}");
        }
    }
}
