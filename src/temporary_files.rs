//! File names that are excluded from snapshots and commits.

use std::ffi::OsStr;

/// Matches the temporary files of editors, tools and shells. `*.log` and `*.tmp` match only at
/// `depth` 1, where `| tee run.log` writes; a deeper one may be a fixture.
pub fn is_temporary_file(name: &OsStr, depth: usize) -> bool {
    const NAMES: [&str; 9] = [
        ".git",
        ".hg",
        ".jj",
        ".idea",
        ".DS_Store",
        "Thumbs.db",
        "__pycache__",
        "nohup.out",
        "4913", // Vim's probe for a writable directory.
    ];
    const SUFFIXES: [&str; 7] =
        ["~", ".swp", ".swo", ".swx", ".kate-swp", "___jb_tmp___", "___jb_old___"];
    let name = name.to_string_lossy();
    NAMES.contains(&&*name)
        || (depth == 1 && name.ends_with(".log"))
        || (name.ends_with(".tmp") && (depth == 1 || name.starts_with(".cyclopsctl-")))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || [".#", "~$", ".~lock."].iter().any(|start| name.starts_with(start))
        || (name.starts_with('#') && name.ends_with('#'))
}
