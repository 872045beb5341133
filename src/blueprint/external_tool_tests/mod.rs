//! Validates rendered files with third-party tools. `.ci/blueprint-tools` installs and runs them.

mod databases;
mod devops;
mod documents;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use assert_cmd::assert::{Assert, OutputAssertExt};
use tempfile::TempDir;

use super::fixtures::{self, render_file};
use super::model::{Design, Engine};

/// Returns 200 generated designs, indexed by seed, followed by the booking and demo designs.
fn generate_designs(engine: Engine) -> Vec<Design> {
    let typical = [fixtures::load_booking(), fixtures::load_demo()].map(|mut design| {
        design.database.as_mut().unwrap().engine = engine;
        design
    });
    (0..200).map(|seed| fixtures::generate_design(seed, engine)).chain(typical).collect()
}

/// A temporary working directory in which tools run with a cleared environment.
struct ToolEnvironment {
    tools: PathBuf,
    directory: TempDir,
}

impl ToolEnvironment {
    fn new() -> Self {
        let tools = env::var_os("BLUEPRINT_TOOLS").expect("run .ci/blueprint-tools").into();
        Self { tools, directory: tempfile::tempdir().unwrap() }
    }

    fn path(&self) -> &Path {
        self.directory.path()
    }

    fn write_file(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    /// Splits `line` into arguments by POSIX shell rules.
    fn build_command(&self, line: &str) -> Command {
        let tool_directories = ["conda/bin", "python/bin", "mariadb/usr/bin", "mariadb/usr/sbin"];
        let tool_directories = tool_directories.map(|directory| self.tools.join(directory));
        let inherited = env::var_os("PATH").unwrap();
        let path =
            env::join_paths(tool_directories.into_iter().chain(env::split_paths(&inherited)))
                .unwrap();
        let arguments = shlex::split(line).unwrap();
        let mut command = Command::new(&arguments[0]);
        command.args(&arguments[1..]).current_dir(self.path()).env_clear();
        command.env("PATH", path).env("HOME", self.path()).env("LANG", "C.UTF-8");
        command.env("PGHOST", self.path());
        if arguments[0].starts_with("mariadb") {
            let libraries = format!("mariadb/usr/lib/{}-linux-gnu", env::consts::ARCH);
            command.env("LD_LIBRARY_PATH", self.tools.join(libraries));
        }
        command
    }

    fn run_command(&self, line: &str) -> Assert {
        self.build_command(line)
            .output()
            .expect(line)
            .assert()
            .append_context("command", line.to_owned())
    }
}
