//! Git's blob hash, computed in process. Equal ids let a checkpoint refer to git's copy of a file.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::git::ObjectFormat;

/// The default value stands for contents that were never saved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct BlobId {
    length: u8,
    bytes: [u8; 32],
}

impl BlobId {
    /// `digest` has at most 32 bytes.
    pub fn from_bytes(digest: &[u8]) -> Self {
        let mut id = Self { length: digest.len() as u8, bytes: [0; 32] };
        id.bytes[..digest.len()].copy_from_slice(digest);
        id
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        hex::decode(text).ok().filter(|digest| digest.len() <= 32).as_deref().map(Self::from_bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    pub fn get_format(&self) -> ObjectFormat {
        if self.length == 32 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.as_bytes()))
    }
}

/// The contents of a file, or the target of a symlink.
pub struct BlobReader {
    reader: Box<dyn Read>,
    size: u64,
}

impl BlobReader {
    pub fn new(reader: impl Read + 'static, size: u64) -> Self {
        Self { reader: Box::new(reader), size }
    }

    pub fn open(path: &Path, metadata: &fs::Metadata) -> io::Result<Self> {
        if metadata.is_symlink() {
            let target = fs::read_link(path)?.into_os_string().into_encoded_bytes();
            let size = target.len() as u64;
            return Ok(Self::new(io::Cursor::new(target), size));
        }
        Ok(Self::new(File::open(path)?, metadata.len()))
    }

    /// Copies the contents to `output`, and returns their id. Fails with `UnexpectedEof` if the
    /// file is shorter than it was when opened.
    pub fn copy_and_hash(self, format: ObjectFormat, output: impl Write) -> io::Result<BlobId> {
        match format {
            ObjectFormat::Sha1 => self.copy_with_hasher(Sha1::new(), output),
            ObjectFormat::Sha256 => self.copy_with_hasher(Sha256::new(), output),
        }
    }

    fn copy_with_hasher(
        mut self,
        mut hasher: impl Digest,
        mut output: impl Write,
    ) -> io::Result<BlobId> {
        hasher.update(format!("blob {}\0", self.size));
        let mut buffer = vec![0; self.size.min(128 * 1024) as usize];
        while self.size > 0 {
            buffer.truncate(self.size.try_into().unwrap_or(usize::MAX));
            self.reader.read_exact(&mut buffer)?;
            hasher.update(&buffer);
            output.write_all(&buffer)?;
            self.size -= buffer.len() as u64;
        }
        Ok(BlobId::from_bytes(&hasher.finalize()))
    }
}
