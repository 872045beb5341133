//! Git's ignore rules for one directory.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// In order of increasing precedence.
#[derive(Clone, Default)]
pub struct IgnoreRules(Vec<Arc<Gitignore>>);

impl IgnoreRules {
    pub fn is_ignored(&self, path: &Path, is_directory: bool) -> bool {
        let mut matches = self.0.iter().rev().map(|rules| rules.matched(path, is_directory));
        matches.find(|result| !result.is_none()).is_some_and(|result| result.is_ignore())
    }
}

type CompiledFile = (Vec<u8>, Arc<Gitignore>);

/// Compiling a file's patterns takes milliseconds, so it is repeated only if the file changed.
#[derive(Default)]
pub struct IgnoreFileCache(Mutex<HashMap<PathBuf, CompiledFile>>);

impl IgnoreFileCache {
    /// Adds the patterns in `file`, which are relative to `directory`, to `rules`.
    pub fn extend_rules(&self, rules: &mut IgnoreRules, directory: &Path, file: &Path) {
        let Ok(contents) = fs::read(file) else { return };
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.get(file).is_none_or(|(cached, _)| *cached != contents) {
            let mut builder = GitignoreBuilder::new(directory);
            for line in encoding_rs::UTF_8.decode(&contents).0.lines() {
                // Git skips an invalid pattern too.
                let _ = builder.add_line(None, line);
            }
            let compiled = builder.build().unwrap_or_else(|_| Gitignore::empty());
            cache.insert(file.to_owned(), (contents, Arc::new(compiled)));
        }
        rules.0.push(cache[file].1.clone());
    }
}
