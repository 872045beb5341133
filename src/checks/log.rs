//! Shortens the log of a passing check, so that a night of verbose tests does not fill the disk.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use fs_err::File;

use crate::files;

const RETAINED_PART_BYTES: u64 = 16 * 1024;

/// Retains only the start and the end of the log at `path`.
pub fn truncate_log(path: &Path) -> Result<()> {
    // The check may have deleted its log, as by `git clean -x`.
    let Ok(mut log) = File::open(path) else { return Ok(()) };
    let length = log.metadata()?.len();
    let Some(omitted_bytes @ 1..) = length.checked_sub(2 * RETAINED_PART_BYTES) else {
        return Ok(());
    };
    let mut read_part = |offset| -> Result<String> {
        let mut bytes = vec![0; RETAINED_PART_BYTES as usize];
        log.seek(SeekFrom::Start(offset))?;
        log.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let (start, end) = (read_part(0)?, read_part(length - RETAINED_PART_BYTES)?);
    let gap = format!("\n[... {omitted_bytes} bytes omitted, because the check passed ...]\n");
    files::write_atomic(path, &[&start, &gap, &end])
}
