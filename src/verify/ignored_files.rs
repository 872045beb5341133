//! Lists the files that a clone of the repository would lack.

use std::collections::BTreeSet;
use std::path::Path;

use crate::files;
use crate::temporary_files::is_temporary_file;
use crate::workspace::{Role, TreeSnapshot};

/// Directories that a clone installs or builds for itself.
const GENERATED_DIRECTORIES: [&str; 44] = [
    "node_modules",
    "bower_components",
    "vendor",
    "deps",
    "Pods",
    "venv",
    ".venv",
    "site-packages",
    ".tox",
    ".nox",
    ".yarn",
    ".pnpm-store",
    ".bundle",
    ".gradle",
    ".terraform",
    ".dart_tool",
    "target",
    "build",
    "_build",
    ".build",
    "dist",
    "out",
    "bin",
    "obj",
    "zig-out",
    ".zig-cache",
    "dist-newstyle",
    ".stack-work",
    ".next",
    ".nuxt",
    ".output",
    ".svelte-kit",
    ".angular",
    ".turbo",
    ".vite",
    ".cache",
    ".parcel-cache",
    "coverage",
    "htmlcov",
    ".nyc_output",
    ".hypothesis",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
];
const GENERATED_DIRECTORY_MARKERS: [&str; 5] =
    ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", ".git"];

/// Returns the ignored and `.env*` files of `tree`, except dependencies, build output and editors'
/// files. It is empty outside a repository.
pub fn list_ignored_files(root: &Path, tree: &TreeSnapshot) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    if !root.ancestors().any(|directory| directory.join(".git").exists()) {
        return paths;
    }
    let env_files = tree.iter_role(Role::Env).map(|(path, _)| path);
    let mut unvisited: Vec<_> =
        tree.iter_ignored().chain(env_files).map(|path| root.join(path.to_path())).collect();
    while let Some(path) = unvisited.pop() {
        let relative_path = files::format_relative_path(root, &path);
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let depth = relative_path.split('/').count();
        if is_temporary_file(path.file_name().unwrap_or_default(), depth) || is_generated(&path) {
            continue;
        }
        if metadata.is_dir() {
            unvisited
                .extend(path.read_dir().into_iter().flatten().flatten().map(|child| child.path()));
        } else if metadata.is_file() || metadata.is_symlink() {
            paths.insert(relative_path);
        }
    }
    // An ignore rule such as `build/*` matches the files, and not their directory.
    paths.retain(|path| !is_in_generated_directory(path));
    paths
}

pub fn is_in_generated_directory(path: &str) -> bool {
    path.split('/').rev().skip(1).any(|name| GENERATED_DIRECTORIES.contains(&name))
}

fn is_generated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.is_dir()
        && (GENERATED_DIRECTORIES.contains(&&*name)
            || name.ends_with(".egg-info")
            || GENERATED_DIRECTORY_MARKERS.iter().any(|marker| path.join(marker).exists()))
}
