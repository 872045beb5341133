//! Project root discovery and path resolution.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::error::HintExt;
use crate::files::STATE_DIR;

pub const CONFIG_FILE: &str = "cyclopsctl.toml";
pub const ROOT_VARIABLE: &str = "CYCLOPSCTL_PROJECT_ROOT";

/// Returns the first of: `flag`, the nearest ancestor directory containing `.cyclopsctl/`,
/// `ROOT_VARIABLE`, the current directory.
pub fn find_root(flag: Option<&Path>) -> Result<PathBuf> {
    let root = match flag {
        Some(root) => expand_home(root),
        None => {
            let cwd = env::current_dir().context("cannot determine the current directory")?;
            let nearest = cwd.ancestors().find(|directory| directory.join(STATE_DIR).is_dir());
            let variable = env::var_os(ROOT_VARIABLE).filter(|root| !root.is_empty());
            nearest.map(Path::to_owned).or(variable.map(PathBuf::from)).unwrap_or(cwd)
        }
    };
    dunce::canonicalize(&root)
        .with_context(|| format!("cannot open the project root {}", root.display()))
        .with_hint("pass the project directory with --project-root")
}

/// Expands `~` in `path`, and resolves a relative `path` against `root`.
pub fn resolve_path(root: &Path, path: &Path) -> PathBuf {
    root.join(expand_home(path)).components().collect()
}

pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
