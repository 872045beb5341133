//! Detects why git would reject a commit: its identity, signing key, state and hooks.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::command::GitCommand;
use super::index::sanitize_message;
use super::repository::Git;
use crate::error::{HintExt, make_user_error};

/// Runs a hook with git's shell and environment. `git hook run` would need git 2.36.
const RUN_HOOK_ALIAS: &str = r#"alias.run-hook=!run() { test ! -x "$1" || "$@"; }; run"#;

impl Git {
    pub fn ensure_can_commit(&self) -> Result<()> {
        for identity in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            self.run(&["var", identity]).with_hint(
                "set your identity with `git config user.name` and `git config user.email`",
            )?;
        }
        let check_ignore = GitCommand::new(&self.root, &["check-ignore", "--quiet", "."])?;
        if !self.prefix.is_empty() && check_ignore.run().is_ok() {
            return Err(make_user_error(
                "the repository around this project ignores it, so nothing could be committed",
                "run `git init` in the project, or omit --commit",
            ));
        }
        self.ensure_no_operation()?;
        self.verify_signing()
    }

    fn ensure_no_operation(&self) -> Result<()> {
        let Some(operation) = self.find_operation() else { return Ok(()) };
        Err(make_user_error(
            format!(
                "{} is in progress, and --commit would become part of it",
                operation.description
            ),
            format!("run {}", operation.format_end_commands()),
        ))
    }

    /// Fails if signing needs a passphrase, because child processes have no terminal.
    fn verify_signing(&self) -> Result<()> {
        if self.run(&["config", "--type=bool", "--default=false", "commit.gpgSign"])? == "true" {
            self.run(&["commit-tree", "-S", "-m", "Signing test", &self.run(&["mktree"])?])
                .with_hint("commits are to be signed: unlock your key first, or omit --commit")?;
        }
        Ok(())
    }

    fn find_hooks_directory(&self) -> Result<PathBuf> {
        let path = self.command(&["rev-parse", "--git-path", "hooks"])?.read_bytes()?;
        Ok(self.to_absolute_path(path.trim_ascii_end()))
    }

    /// Returns whether a commit runs a hook, which may change files.
    pub fn has_commit_hook(&self) -> Result<bool> {
        let directory = self.find_hooks_directory()?;
        let names = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];
        Ok(names.iter().any(|name| directory.join(name).exists()))
    }

    /// Fails with the hook's output if there is a `pre-commit` hook that rejects the index.
    pub fn run_pre_commit_hook(&self) -> Result<()> {
        let hook = self.find_hooks_directory()?.join("pre-commit");
        let result = self.command(&["-c", RUN_HOOK_ALIAS, "run-hook"])?.with_argument(hook).run();
        result.map_err(|error| anyhow::anyhow!(extract_hook_output(&error)))
    }

    /// Fails if the `commit-msg` hook rejects `message`, after `prepare-commit-msg` has edited it.
    pub fn ensure_message_accepted(&self, message: &str) -> Result<()> {
        let directory = self.find_hooks_directory()?;
        if !directory.join("commit-msg").exists() {
            return Ok(());
        }
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, sanitize_message(message) + "\n")?;
        let build_command = |hook: &str| {
            let command = self.command(&["-c", RUN_HOOK_ALIAS, "run-hook"])?;
            anyhow::Ok(command.with_argument(directory.join(hook)).with_argument(file.path()))
        };
        let result = (build_command("prepare-commit-msg")?.with_argument("message").run())
            .and_then(|()| build_command("commit-msg")?.run());
        result.map_err(|error| {
            let subject = message.lines().next().unwrap_or_default();
            let output = extract_hook_output(&error);
            make_user_error(
                format!("the commit-msg hook rejects the message `{subject}`: {output}"),
                "set commit_message in the config to a template that the hook accepts, such as \"feat: {{ title | lower }}\"",
            )
        })
    }

    /// Returns whether most recent commits have a subject such as `fix(parser): text`.
    pub fn has_conventional_history(&self) -> bool {
        const TYPES: [&str; 11] = [
            "feat", "fix", "chore", "docs", "style", "refactor", "perf", "test", "build", "ci",
            "revert",
        ];
        let is_conventional = |subject: &&str| {
            let prefix = subject.split_once(": ").map(|(prefix, _)| prefix).unwrap_or_default();
            TYPES.contains(&prefix.split(['(', '!']).next().unwrap_or_default())
        };
        let subjects = self.run(&["log", "-20", "--no-merges", "--format=%s"]).unwrap_or_default();
        2 * subjects.lines().filter(is_conventional).count() > subjects.lines().count()
    }
}

/// Removes the name of git's subcommand from `error`.
fn extract_hook_output(error: &anyhow::Error) -> String {
    let text = error.to_string();
    text.split_once(": ").map_or(&*text, |(_, output)| output).into()
}
