//! Installs the bridge from Cursor's Python wheel into the user's cache directory.
//!
//! The wheel is a zip archive that bundles Node. It is proprietary, so it cannot be redistributed.

use std::env::consts;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use super::package_index::PackageIndex;
use crate::error::{HintExt, make_user_error};
use crate::files::{self, FileLock};
use crate::limits::{MAX_DOWNLOAD_BYTES, MIB};

pub const BRIDGE_VERSION: &str = "1.1.0";
pub const OVERRIDE_VARIABLE: &str = "CURSOR_SDK_BRIDGE_BIN";
const BRIDGE_IN_WHEEL: &str = "cursor_sdk/_vendor/bridge";
const LOCK_TIMEOUT: Duration = Duration::from_mins(30);

struct Wheel<'a> {
    file_name: String,
    sha256: &'a str,
}

impl Wheel<'_> {
    fn for_current_platform() -> Result<Self> {
        let (platform, sha256) = match (consts::OS, consts::ARCH) {
            ("linux", "x86_64") => (
                "manylinux2014_x86_64.manylinux_2_17_x86_64",
                "c8b7296476e6706ef1530f19b822adb89191a49202147331a56a0592e969686c",
            ),
            ("linux", "aarch64") => (
                "manylinux2014_aarch64.manylinux_2_17_aarch64",
                "c78342a9f79411dcff1d5ef1396c648edd47f4edc72ddca4165ffdd15ed1a87c",
            ),
            ("macos", "aarch64") => (
                "macosx_11_0_arm64",
                "d0c64423114db76bc9fabd957b0aed9c8c1b06211fe880e66be5898c13fc90d4",
            ),
            ("macos", "x86_64") => (
                "macosx_11_0_x86_64",
                "49f8bfb882851931ac59b5cf842a546b840d7ad588ec03c12b3e089b49ae020c",
            ),
            ("windows", "x86_64") => {
                ("win_amd64", "ebd34f777e3b94b37741666248cff485162bb2ece10d9d9ce56620879d056dcd")
            }
            (os, architecture) => {
                return Err(make_user_error(
                    format!("Cursor publishes no wheel for {os} on {architecture}"),
                    format!("set {OVERRIDE_VARIABLE} to the path of a bridge executable"),
                ));
            }
        };
        let file_name = format!("cursor_sdk-{BRIDGE_VERSION}-py3-none-{platform}.whl");
        Ok(Self { file_name, sha256 })
    }
}

#[derive(Clone, Copy)]
pub enum WheelSource<'a> {
    /// The package index that pip would use.
    Index,
    File(&'a Path),
}

pub enum InstallProgress {
    WaitingForAnotherInstall,
    Downloading { version: &'static str, bytes: u64, total: Option<u64> },
    Unpacking,
}

type Progress<'a> = &'a mut dyn FnMut(InstallProgress);

/// Returns the bridge directory. Downloads nothing if the bridge is already installed.
pub fn install_bridge(source: WheelSource, progress: Progress) -> Result<PathBuf> {
    let mut install = || {
        let home = etcetera::choose_base_strategy().with_hint("set HOME")?;
        let wheel = Wheel::for_current_platform()?;
        install_into_cache(&home.cache_dir().join("cyclopsctl"), &wheel, source, progress)
    };
    install().context("cannot install Cursor's bridge")
}

/// Returns the paths of the Node executable and the bridge script in `directory`.
pub fn get_entry_points(directory: &Path) -> [PathBuf; 2] {
    [format!("bin/node{}", consts::EXE_SUFFIX), "dist/bin/cursor-sdk-bridge.js".into()]
        .map(|file| directory.join(file))
}

fn install_into_cache(
    cache: &Path,
    wheel: &Wheel,
    source: WheelSource,
    progress: Progress,
) -> Result<PathBuf> {
    let directory = cache.join(format!("cursor-bridge-{BRIDGE_VERSION}"));
    // Installation is atomic, but cache cleaners can delete individual files.
    let is_complete = || get_entry_points(&directory).iter().all(|file| file.is_file());
    if is_complete() {
        return Ok(directory);
    }
    let _lock = acquire_install_lock(&cache.join("install.lock"), progress)?;
    if is_complete() {
        return Ok(directory);
    }
    // A fixed name lets the next install remove the partial files of a killed one.
    let staging = cache.join("staging");
    let _ = fs::remove_dir_all(&staging);
    let mut stage = || {
        fs::create_dir_all(&staging).map_err(|error| files::make_write_error(&staging, &error))?;
        let archive = staging.join("wheel.zip");
        fetch_wheel(wheel, source, &archive, progress)?;
        progress(InstallProgress::Unpacking);
        unpack_wheel(&archive, &staging, &directory)
            .map_err(|error| files::make_write_error(&directory, &error))
    };
    let staged = stage();
    let _ = fs::remove_dir_all(&staging);
    staged.map(|()| directory)
}

fn acquire_install_lock(path: &Path, progress: Progress) -> Result<FileLock> {
    if let Some(lock) = FileLock::acquire(path, Duration::ZERO)? {
        return Ok(lock);
    }
    progress(InstallProgress::WaitingForAnotherInstall);
    FileLock::acquire(path, LOCK_TIMEOUT)?.ok_or_else(|| {
        let message = format!("timed out after 30m waiting for the lock {}", path.display());
        make_user_error(message, "stop the other install, and try again")
    })
}

fn fetch_wheel(
    wheel: &Wheel,
    source: WheelSource,
    destination: &Path,
    progress: Progress,
) -> Result<()> {
    let Wheel { file_name, sha256 } = wheel;
    let manual_install_hint =
        format!("download {file_name} and run `cyclopsctl install-bridge --wheel FILE`");
    let verify_hash = |actual: String| {
        ensure!(actual == *sha256, "the wheel's SHA-256 is {actual}, not the pinned {sha256}");
        Ok(())
    };
    match source {
        WheelSource::File(path) => File::open(path)
            .map_err(anyhow::Error::from)
            .and_then(|file| save_and_hash(file, destination, |_| {}))
            .and_then(verify_hash)
            .with_context(|| format!("cannot use {}", path.display()))
            .with_hint(manual_install_hint),
        WheelSource::Index => {
            let mut download = || {
                let response =
                    PackageIndex::from_settings()?.download_file("cursor-sdk", file_name)?;
                let (version, total) = (BRIDGE_VERSION, response.content_length());
                save_and_hash(response, destination, |bytes| {
                    progress(InstallProgress::Downloading { version, bytes, total })
                })
            };
            download().and_then(verify_hash).with_hint(format!(
                "check the network, and PIP_INDEX_URL or HTTPS_PROXY if you need them; or {manual_install_hint}"
            ))
        }
    }
}

/// Copies `wheel` to `destination`, and returns its SHA-256 in hex.
fn save_and_hash(
    mut wheel: impl Read,
    destination: &Path,
    mut progress: impl FnMut(u64),
) -> Result<String> {
    let make_write_error = |error: io::Error| files::make_write_error(destination, &error);
    let make_read_error = |error: io::Error| {
        anyhow::anyhow!("the transfer was interrupted: {}", anyhow::Error::from(error).root_cause())
    };
    let mut file = File::create(destination).map_err(make_write_error)?;
    let (mut hash, mut bytes, mut buffer) = (Sha256::new(), 0, vec![0; 256 * 1024]);
    while let length @ 1.. = wheel.read(&mut buffer).map_err(make_read_error)? {
        bytes += length as u64;
        ensure!(bytes <= MAX_DOWNLOAD_BYTES, "the wheel exceeds {} MiB", MAX_DOWNLOAD_BYTES / MIB);
        hash.update(&buffer[..length]);
        file.write_all(&buffer[..length]).map_err(make_write_error)?;
        progress(bytes);
    }
    Ok(hex::encode(hash.finalize()))
}

fn unpack_wheel(archive: &Path, staging: &Path, directory: &Path) -> io::Result<()> {
    zip::ZipArchive::new(BufReader::new(File::open(archive)?))?.extract(staging)?;
    let _ = fs::remove_dir_all(directory);
    fs::rename(staging.join(BRIDGE_IN_WHEEL), directory)
}

/// The real wheel cannot be redistributed, so these tests install a generated one with its own
/// hash.
#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use zip::write::SimpleFileOptions;

    use super::*;

    /// Installs from `thread_count` threads, and returns how many of them unpacked the wheel.
    fn install_concurrently(cache: &Path, thread_count: usize) -> usize {
        let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        for file in get_entry_points(Path::new(BRIDGE_IN_WHEEL)) {
            let options = SimpleFileOptions::default().unix_permissions(0o755);
            zip.start_file_from_path(file, options).unwrap();
        }
        let bytes = zip.finish().unwrap().into_inner();
        let (path, sha256) = (cache.join("test.whl"), hex::encode(Sha256::digest(&bytes)));
        fs::write(&path, bytes).unwrap();
        let wheel = Wheel { file_name: "test.whl".into(), sha256: &sha256 };
        let unpacked = AtomicUsize::new(0);
        let install = || {
            let mut count = |progress| {
                let is_unpacking = matches!(progress, InstallProgress::Unpacking);
                unpacked.fetch_add(is_unpacking.into(), Ordering::SeqCst);
            };
            let directory =
                install_into_cache(cache, &wheel, WheelSource::File(&path), &mut count).unwrap();
            for file in get_entry_points(&directory).map(|file| fs::metadata(file).unwrap()) {
                assert_eq!(crate::process::platform::is_executable(&file), cfg!(unix));
            }
        };
        std::thread::scope(|scope| (0..thread_count).for_each(|_| drop(scope.spawn(install))));
        assert!(!cache.join("staging").exists());
        unpacked.into_inner()
    }

    #[test]
    fn wheel_is_unpacked_once_unless_bridge_is_incomplete() {
        let cache = tempfile::tempdir().unwrap();
        let cache = cache.path();
        assert_eq!(install_concurrently(cache, 8), 1);
        assert_eq!(install_concurrently(cache, 1), 0);
        let [node, _] = get_entry_points(&cache.join(format!("cursor-bridge-{BRIDGE_VERSION}")));
        fs::remove_file(node).unwrap();
        assert_eq!(install_concurrently(cache, 2), 1);
    }
}
