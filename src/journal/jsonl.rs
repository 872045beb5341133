//! Files with one JSON value per line, which may be read while they are written.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{files, secrets};

const BUFFER_BYTES: usize = 64 * 1024;

pub struct JsonlWriter {
    pub(super) path: PathBuf,
    file: File,
}

impl JsonlWriter {
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut file = files::open_for_append(&path)?;
        // Terminates a partial last line, which would otherwise corrupt the next one.
        let mut last_byte = *b"\n";
        let _ = file.seek(SeekFrom::End(-1)).and_then(|_| file.read(&mut last_byte));
        if last_byte != *b"\n" {
            file.write_all(b"\n").map_err(|error| files::make_write_error(&path, &error))?;
        }
        Ok(Self { file, path })
    }

    /// Uses one write per line, so that a crash can truncate only the last line.
    pub fn append(&mut self, value: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(value)? + "\n";
        self.file
            .write_all(secrets::redact(&line).as_bytes())
            .map_err(|error| files::make_write_error(&self.path, &error))
    }

    /// Creates `path` again, and copies the contents of the deleted but still open file into it.
    pub(super) fn recreate(&mut self) -> Result<()> {
        let mut copy = Self::open(self.path.clone())?;
        (self.file.rewind().and_then(|()| io::copy(&mut self.file, &mut copy.file)))
            .map_err(|error| files::make_write_error(&self.path, &error))?;
        *self = copy;
        Ok(())
    }
}

/// Treats a missing file as empty, and ignores a last line that has no line feed.
pub struct JsonlReader {
    pub(super) path: PathBuf,
    /// `None` until the file exists.
    file: Option<BufReader<fs_err::File>>,
    pub(super) line: Vec<u8>,
    /// The byte offset of `line` in the file.
    pub(super) offset: u64,
    first_corrupt_offset: Option<u64>,
}

impl JsonlReader {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, line: Vec::new(), offset: 0, first_corrupt_offset: None }
    }

    /// Returns the next value, and skips corrupt lines.
    pub fn read_next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        while self.read_line()? {
            match self.parse_line() {
                Some(value) => return Ok(Some(value)),
                None => self.mark_corrupt(),
            }
        }
        Ok(None)
    }

    /// Reads the next complete, non-blank line into `line`. Returns `false` if there is none yet.
    pub(super) fn read_line(&mut self) -> Result<bool> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => match fs_err::File::open(&self.path) {
                Ok(file) => closed.insert(BufReader::with_capacity(BUFFER_BYTES, file)),
                Err(error) => match error.kind() {
                    ErrorKind::NotFound | ErrorKind::NotADirectory => return Ok(false),
                    _ => return Err(error.into()),
                },
            },
        };
        loop {
            if self.line.ends_with(b"\n") {
                self.offset += self.line.len() as u64;
                self.line.clear();
            }
            file.read_until(b'\n', &mut self.line)?;
            let is_complete = self.line.ends_with(b"\n");
            if !is_complete || !self.line.trim_ascii().is_empty() {
                return Ok(is_complete);
            }
        }
    }

    pub(super) fn parse_line<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(str::from_utf8(&self.line).ok()?).ok()
    }

    pub(super) fn mark_corrupt(&mut self) {
        self.first_corrupt_offset.get_or_insert(self.offset);
    }

    /// Returns a message that names the first corrupt line since the last call.
    pub(super) fn take_corruption_message(&mut self) -> Option<String> {
        let offset = self.first_corrupt_offset.take()?;
        let prefix = BufReader::new(File::open(&self.path).ok()?.take(offset));
        let line_number = prefix.split(b'\n').map_while(Result::ok).count() + 1;
        Some(format!("{}, line {line_number}, is corrupt", self.path.display()))
    }

    pub(super) fn take_corruption_warning(&mut self) -> Option<String> {
        Some(self.take_corruption_message()? + "; corrupt lines are skipped")
    }

    /// The next `read_line` starts at `offset`.
    pub(super) fn seek_to(&mut self, offset: u64) -> Result<()> {
        if let Some(file) = &mut self.file {
            file.seek_relative(offset as i64 - self.offset as i64 - self.line.len() as i64)?;
        }
        self.line.clear();
        self.offset = offset;
        Ok(())
    }

    /// Returns the offset of the last complete line that matches `predicate`, and the line.
    /// The cost does not depend on how much precedes that line.
    pub(super) fn find_last_line(
        &self,
        predicate: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<(u64, Vec<u8>)>> {
        let mut file = fs_err::File::open(&self.path)?;
        let mut max_bytes = BUFFER_BYTES as u64 / 4;
        loop {
            let (start, tail) = read_tail(&mut file, max_bytes)?;
            let mut offset = start + tail.len() as u64;
            for line in tail.split_inclusive(|byte| *byte == b'\n').rev() {
                offset -= line.len() as u64;
                if (offset > start || start == 0) && line.ends_with(b"\n") && predicate(line) {
                    return Ok(Some((offset, line.to_vec())));
                }
            }
            if start == 0 {
                return Ok(None);
            }
            max_bytes *= 4;
        }
    }
}

/// Returns the offset of the last `max_bytes` of `file`, and those bytes.
pub(super) fn read_tail(file: &mut fs_err::File, max_bytes: u64) -> io::Result<(u64, Vec<u8>)> {
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((start, bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn read_next_returns_each_line_once_for_any_write_size(
            texts: Vec<String>,
            chunk_size in 1..200usize,
        ) {
            let contents: String = texts.iter().map(|text| format!("{}\n", json!(text))).collect();
            let mut file = tempfile::NamedTempFile::new().unwrap();
            let (mut reader, mut actual) = (JsonlReader::new(file.path().into()), Vec::new());
            for chunk in contents.as_bytes().chunks(chunk_size) {
                file.write_all(chunk).unwrap();
                actual.extend(std::iter::from_fn(|| reader.read_next::<String>().unwrap()));
            }
            prop_assert_eq!((actual, reader.take_corruption_message()), (texts, None));
        }
    }

    #[test]
    fn find_last_line_returns_last_complete_match_at_any_distance() {
        for padding_length in [0, 1, 16_379, 100_000] {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            write!(file, "a1\na2\nb{}\na3", "a".repeat(padding_length)).unwrap();
            let found = JsonlReader::new(file.path().into()).find_last_line(|line| line[0] == b'a');
            assert_eq!(found.unwrap(), Some((3, b"a2\n".to_vec())));
        }
    }
}
