//! Reads the processes of a PID namespace from its `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    pub pid: i32,
    /// The executable's file name, truncated to 15 bytes.
    pub name: String,
    pub arguments: Vec<String>,
    /// Its directory in `/proc`.
    pub directory: PathBuf,
}

impl Process {
    /// Returns an empty list if the process has exited.
    pub fn read_environment(&self) -> Vec<String> {
        read_strings(&self.directory.join("environ"))
    }

    pub fn read_parent_pid(&self) -> Option<i32> {
        let status = fs::read_to_string(self.directory.join("status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    }

    pub fn has_exited(&self) -> bool {
        read_strings(&self.directory.join("cmdline")).is_empty()
    }
}

/// Omits zombies.
pub fn list_processes(proc_directory: &Path) -> Vec<Process> {
    let read_process = |entry: fs::DirEntry| {
        let (pid, directory) = (entry.file_name().to_str()?.parse().ok()?, entry.path());
        let name = fs::read_to_string(directory.join("comm")).ok()?.trim().to_owned();
        let arguments = read_strings(&directory.join("cmdline"));
        (!arguments.is_empty()).then_some(Process { pid, name, arguments, directory })
    };
    fs::read_dir(proc_directory).unwrap().flatten().filter_map(read_process).collect()
}

fn read_strings(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect()
}
