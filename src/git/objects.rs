//! Read-only access to a repository's directories, index and blobs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;

use super::{Git, GitCommand};

#[derive(Clone, Copy)]
pub enum ObjectFormat {
    Sha1,
    Sha256,
}

#[derive(Clone)]
pub struct ObjectDatabase {
    root: PathBuf,
    /// The path of `root` within the repository: empty, or with a trailing `/`.
    pub prefix: Vec<u8>,
    pub top_level: PathBuf,
    /// The directory that all worktrees share.
    pub common_directory: PathBuf,
    pub git_directory: PathBuf,
    pub index_file: PathBuf,
    pub format: ObjectFormat,
}

impl ObjectDatabase {
    /// Returns the repository that contains `root`, unless it ignores `root`: one in a home
    /// directory often ignores `*`.
    pub fn discover(root: &Path) -> Option<Self> {
        Git::is_present(root).then_some(())?;
        let queries = "rev-parse --show-prefix --git-common-dir --git-dir --git-path index --show-object-format";
        let output = read_output(root, &queries.split(' ').collect::<Vec<_>>()).ok()?;
        let lines: Vec<_> = ByteSlice::lines(&output[..]).collect();
        let [prefix, common_directory, git_directory, index_file, format] = lines[..] else {
            return None;
        };
        if !prefix.is_empty() && read_output(root, &["check-ignore", "--quiet", "."]).is_ok() {
            return None;
        }
        Some(Self {
            root: root.to_owned(),
            prefix: prefix.to_vec(),
            top_level: root.ancestors().nth(prefix.find_iter("/").count())?.to_owned(),
            common_directory: root.join(common_directory.to_path_lossy()),
            git_directory: root.join(git_directory.to_path_lossy()),
            index_file: root.join(index_file.to_path_lossy()),
            format: if format == b"sha256" { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 },
        })
    }

    /// Converts a path that is relative to the project's root.
    pub fn to_repository_path(&self, mut path: &[u8]) -> Vec<u8> {
        let mut directories: Vec<_> = self.prefix.split_inclusive(|byte| *byte == b'/').collect();
        while let Some(rest) = path.strip_prefix(b"../") {
            directories.pop();
            path = rest;
        }
        [&directories.concat(), path].concat()
    }

    /// Returns the whole index, as NUL-terminated paths relative to the project's root.
    pub fn list_tracked_paths(&self) -> Result<Vec<u8>> {
        read_output(&self.root, &["ls-files", "-z", "--", ":/"])
    }

    /// Returns the id of each file in `commit`, converted by `parse_id`.
    pub fn collect_blob_ids<T, C: FromIterator<T>>(
        &self,
        commit: &str,
        parse_id: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<C> {
        let output = read_output(&self.root, &["ls-tree", "-r", "--full-tree", commit])?;
        // Each line is `MODE TYPE ID\tPATH`. `--object-only` would need git 2.36.
        let parse_line = |line: &[u8]| parse_id(line.split(u8::is_ascii_whitespace).nth(2)?);
        Ok(ByteSlice::lines(&output[..]).filter_map(parse_line).collect())
    }

    /// Returns the mode and the id of the project's file `path` in `commit`.
    pub fn find_blob(&self, commit: &str, path: &str) -> Option<(u16, String)> {
        let output = read_output(&self.root, &["ls-tree", commit, "--", path]).ok()?;
        let mut fields = output.to_str().ok()?.split_whitespace();
        Some((u16::from_str_radix(fields.next()?, 8).ok()?, fields.nth(1)?.into()))
    }

    /// Returns the id that each of the project's `paths` has in `commit`, if it is a file there.
    pub fn find_blob_ids<'a>(
        &self,
        commit: &str,
        paths: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Vec<Option<String>>> {
        // The input has one name per line, so a path with a line feed is reported as absent.
        let names = paths.flat_map(|path| {
            let path = self.to_repository_path(path).replace("\n", "\\n");
            [commit.as_bytes(), b":", &path, b"\n"].concat()
        });
        let arguments = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
        let command = GitCommand::new(&self.root, &arguments)?;
        let output = command.with_input(Vec::from_iter(names)).read_bytes()?;
        let parse_id = |line: &[u8]| Some(line.strip_prefix(b"blob ")?.to_str().ok()?.into());
        Ok(ByteSlice::lines(&output[..]).map(parse_id).collect())
    }

    /// Passes the id and the contents of each of `ids` that exists to `on_blob`, which must read
    /// the contents to their end.
    pub fn read_blobs(
        &self,
        ids: impl IntoIterator<Item = String>,
        mut on_blob: impl FnMut(&str, &mut dyn Read) -> io::Result<()>,
    ) -> Result<()> {
        let input: String = ids.into_iter().map(|id| id + "\n").collect();
        let mut output: File = tempfile::tempfile()?;
        let command = GitCommand::new(&self.root, &["cat-file", "--batch"])?;
        command.with_input(input).copy_output(&mut output)?;
        output.rewind()?;
        let (mut reader, mut header) = (BufReader::new(output), String::new());
        while reader.read_line(&mut header)? > 0 {
            if let [id, "blob", size] = header.split_whitespace().collect::<Vec<_>>()[..] {
                on_blob(id, &mut reader.by_ref().take(size.parse()?))?;
            }
            header.clear();
        }
        Ok(())
    }
}

fn read_output(directory: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    GitCommand::new(directory, arguments)?.read_bytes()
}
