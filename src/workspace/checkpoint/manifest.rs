//! The stored form of a tree: the entries that differ from a base checkpoint, or all of them.
//!
//! The first line is `HEADER` and the base's id, if any. Each record is `ROLE MODE BLOB PATH`, or
//! `- 0  PATH` for a removal, and ends with a NUL.

use std::io::{self, Write};

use bstr::ByteSlice;

use super::blob_id::BlobId;
use super::tree::{Entry, Role, TreePath};
use crate::events::CheckpointId;

const HEADER: &str = "cyclopsctl checkpoint 1 ";

pub struct Manifest {
    pub base: Option<CheckpointId>,
    pub entries: Vec<(TreePath, Option<Entry>)>,
}

pub fn write_manifest<'a>(
    output: impl Write,
    base: Option<&CheckpointId>,
    entries: impl Iterator<Item = (&'a TreePath, Option<Entry>)>,
) -> io::Result<()> {
    let mut output = io::BufWriter::with_capacity(64 * 1024, output);
    writeln!(output, "{HEADER}{}", base.map_or("", |id| &id.0))?;
    for (path, entry) in entries {
        match entry {
            Some(Entry { role, mode, id }) => {
                write!(output, "{} {mode:o} {id} ", role as u8 as char)?
            }
            None => write!(output, "- 0  ")?,
        }
        output.write_all(path.as_bytes())?;
        output.write_all(b"\0")?;
    }
    output.flush()
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (base, records) = bytes.strip_prefix(HEADER.as_bytes())?.split_once_str("\n")?;
        let base = Some(base.to_str().ok()?).filter(|id| !id.is_empty());
        let records = records.split_str("\0").filter(|record| !record.is_empty());
        Some(Self {
            base: base.map(|id| CheckpointId(id.into())),
            entries: records.map(parse_record).collect::<Option<_>>()?,
        })
    }
}

fn parse_record(record: &[u8]) -> Option<(TreePath, Option<Entry>)> {
    let [&[letter], mode, id, path] = record.splitn_str(4, " ").collect::<Vec<_>>()[..] else {
        return None;
    };
    let roles = [Role::Source, Role::Temporary, Role::Env, Role::Ignored, Role::Directory];
    let (mode, id) = (u16::from_str_radix(mode.to_str().ok()?, 8).ok()?, BlobId::parse(id)?);
    let role = roles.into_iter().find(|role| *role as u8 == letter);
    Some((path.into(), role.map(|role| Entry { role, mode, id })))
}
