//! Size-limited text reads, atomic writes, backups and file locks.

use std::borrow::Cow;
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fs_err as fs;

use crate::error::{HintExt, make_user_error};
use crate::limits::MIB;
use crate::process::platform;

/// The state directory, relative to the project root.
pub const STATE_DIR: &str = ".cyclopsctl";

const TEMPORARY_PREFIX: &str = ".cyclopsctl-";
const TEMPORARY_SUFFIX: &str = ".tmp";
/// A temporary file that is unmodified for this long was left by a terminated process.
const STALE_TEMP_FILE_AGE: Duration = Duration::from_mins(1);

/// Returns the text at `path`, or `None` if it does not exist. A BOM selects the encoding.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<Option<String>> {
    const HINT: &str = "check that the path is correct and the file is readable";
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.with_hint(HINT)?,
    };
    if !metadata.is_file() {
        return Err(make_user_error(format!("{} is not a regular file", path.display()), HINT));
    }
    if metadata.len() > max_bytes {
        let message =
            format!("{} is larger than the limit of {} MiB", path.display(), max_bytes / MIB);
        return Err(make_user_error(
            message,
            "check that the path is correct, or reduce the file's size",
        ));
    }
    let bytes = fs::read(path).with_hint(HINT)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = crate::text::get_line_number(&text, text.find(['\0', '\u{fffd}']).unwrap_or(0));
        let message = format!("{} is not UTF-8 text, from line {line}", path.display());
        return Err(make_user_error(message, "save it as plain text, in UTF-8"));
    }
    Ok(Some(match text {
        // Reusing `bytes` halves the peak memory for a large queue.
        Cow::Borrowed(text) if text.len() == bytes.len() => String::from_utf8(bytes)?,
        decoded => decoded.into_owned(),
    }))
}

/// Atomically replaces `path` with the concatenated `parts`. Preserves symlinks and permissions.
pub fn write_atomic(path: &Path, parts: &[&str]) -> Result<()> {
    write_atomic_with(path, |file| {
        let mut writer = BufWriter::new(file);
        parts.iter().try_for_each(|part| writer.write_all(part.as_bytes()))?;
        writer.flush()
    })
}

/// Like `write_atomic`, for contents that are not text.
pub fn write_atomic_with(
    path: &Path,
    write_contents: impl FnOnce(&File) -> io::Result<()>,
) -> Result<()> {
    let target = resolve_symlinks(path);
    persist_temp_file(&target, &target, write_contents)
        .map_err(|error| make_write_error(path, &error))
}

/// Like `write_atomic`, but rejects contents over `max_bytes`, which `read_text` would reject.
pub fn write_atomic_with_max_size(path: &Path, parts: &[&str], max_bytes: u64) -> Result<()> {
    if parts.iter().map(|part| part.len() as u64).sum::<u64>() > max_bytes {
        return Err(make_user_error(
            format!("{} would be larger than the limit of {} MiB", path.display(), max_bytes / MIB),
            "reduce its size first; the file was not modified",
        ));
    }
    write_atomic(path, parts)
}

/// Writes a temporary file, with the permissions of `mode_source`, and renames it to `target`.
fn persist_temp_file(
    target: &Path,
    mode_source: &Path,
    write_contents: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let directory = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    let temporary = build_temp_file_builder().make_in(directory, |name| File::create_new(name))?;
    if let Ok(metadata) = fs::metadata(mode_source) {
        temporary.as_file().set_permissions(metadata.permissions())?;
    }
    write_contents(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(target)?;
    platform::sync_directory(directory);
    Ok(())
}

pub fn build_temp_file_builder() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX).suffix(TEMPORARY_SUFFIX);
    builder
}

/// Removes the temporary files that interrupted writes left in the directory of `path`.
pub fn remove_stale_temp_files(path: &Path) {
    let target = resolve_symlinks(path);
    let entries = target.parent().and_then(|directory| fs::read_dir(directory).ok());
    for entry in entries.into_iter().flatten().flatten() {
        let is_temp_file = entry.file_name().to_str().is_some_and(|name| {
            name.starts_with(TEMPORARY_PREFIX) && name.ends_with(TEMPORARY_SUFFIX)
        });
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if is_temp_file && age().is_some_and(|age| age > STALE_TEMP_FILE_AGE) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Returns the file that a write to `path` would modify, even through a dangling symlink.
fn resolve_symlinks(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| match (path.parent(), fs::read_link(path)) {
        (Some(directory), Ok(target)) => directory.join(target),
        _ => path.to_owned(),
    })
}

/// Writes `text` to `path` unless it exists, and returns whether the file was created.
pub fn create_if_missing(path: &Path, text: &str) -> Result<bool> {
    let missing = fs::symlink_metadata(path).is_err();
    if missing {
        write_atomic(path, &[text])?;
    }
    Ok(missing)
}

pub fn open_for_append(path: &Path) -> Result<File> {
    let open = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        // Windows only locks a file that is also open for reading.
        File::options().create(true).read(true).append(true).open(path)
    };
    open().map_err(|error| make_write_error(path, &error))
}

pub fn make_write_error(path: &Path, error: &io::Error) -> anyhow::Error {
    make_user_error(
        format!("cannot write {}: {error}", path.display()),
        "check the free disk space and the directory's permissions",
    )
}

/// Creates `.cyclopsctl/{name}/` with a `.gitignore` that excludes its contents.
pub fn create_ignored_directory(root: &Path, name: &str) -> Result<PathBuf> {
    let directory = root.join(STATE_DIR).join(name);
    create_if_missing(&directory.join(".gitignore"), "*\n")?;
    Ok(directory)
}

/// Copies `path`, if it exists, into `.cyclopsctl/kept/`, and returns the path of the copy.
pub fn create_backup(root: &Path, path: &Path) -> Result<Option<PathBuf>> {
    if !path.is_file() {
        return Ok(None);
    }
    let backup_path = make_backup_path(root, path)?;
    let copy = |mut file: &File| io::copy(&mut fs::File::open(path)?, &mut file).map(drop);
    persist_temp_file(&backup_path, path, copy)
        .map_err(|error| make_write_error(&backup_path, &error))?;
    Ok(Some(backup_path))
}

/// Moves the file or directory `path` into `.cyclopsctl/kept/`, and returns its new path.
pub fn move_to_backup(root: &Path, path: &Path) -> Result<PathBuf> {
    let backup_path = make_backup_path(root, path)?;
    fs::rename(path, &backup_path)?;
    Ok(backup_path)
}

pub fn make_backup_path(root: &Path, path: &Path) -> Result<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.6f");
    Ok(create_ignored_directory(root, "kept")?.join(format!("{time}-{name}")))
}

/// Formats `path` relative to `root`, with `/` as the separator.
pub fn format_relative_path(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path);
    relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// An exclusive lock, released on drop or process exit. Child processes do not inherit it.
pub struct FileLock {
    _file: File,
}

impl FileLock {
    /// Returns `None` if another process still holds the lock after `timeout`.
    pub fn acquire(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        let file = open_for_append(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { _file: file })),
                Err(TryLockError::WouldBlock) if start.elapsed() >= timeout => return Ok(None),
                Err(TryLockError::WouldBlock) => crate::process::sleep_with_backoff(start),
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
            }
        }
    }

    /// Returns whether `path` is locked, without creating it. The probe takes a shared lock, so
    /// `acquire` retries until `timeout`.
    pub fn is_held(path: &Path) -> Result<bool> {
        let file = match fs::File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            other => other?,
        };
        Ok(matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
