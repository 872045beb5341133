//! Git operations that span several commands, such as a rebase.

use anyhow::Result;

use super::repository::Git;

/// The marker, subcommand and description of each operation. The first match applies, because
/// `git am` shares its directory with a rebase.
const OPERATIONS: [(&str, &str, &str); 8] = [
    ("rebase-merge", "rebase", "a rebase"),
    ("rebase-apply/applying", "am", "a `git am` session"),
    ("rebase-apply", "rebase", "a rebase"),
    ("MERGE_HEAD", "merge", "a merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick", "a cherry-pick"),
    ("REVERT_HEAD", "revert", "a revert"),
    ("sequencer", "cherry-pick", "a cherry-pick or revert"),
    ("BISECT_START", "bisect", "a bisect"),
];

#[derive(Debug, Clone, Copy)]
pub struct Operation {
    subcommand: &'static str,
    pub description: &'static str,
}

impl Operation {
    pub(super) fn is_bisect(self) -> bool {
        self.subcommand == "bisect"
    }

    /// Names the commands that end the operation.
    pub fn format_end_commands(self) -> String {
        match self.subcommand {
            "bisect" => "`git bisect reset`".into(),
            name => format!("`git {name} --continue` or `git {name} --abort`"),
        }
    }
}

impl Git {
    pub fn find_operation(&self) -> Option<Operation> {
        // With the reftable backend, some markers are not files.
        let has_reftable = self.common_directory.join("reftable").exists();
        let is_present = |marker: &str| {
            self.git_directory.join(marker).exists()
                || (has_reftable
                    && marker.ends_with("_HEAD")
                    && self.run(&["rev-parse", "--quiet", "--verify", marker]).is_ok())
        };
        let (_, subcommand, description) =
            OPERATIONS.into_iter().find(|(marker, ..)| is_present(marker))?;
        Some(Operation { subcommand, description })
    }

    /// Ends each operation in progress, and leaves HEAD and the working tree unchanged. The index
    /// must have no unmerged entry.
    pub fn quit_operations(&self) -> Result<()> {
        for _ in OPERATIONS {
            match self.find_operation() {
                Some(operation) if operation.is_bisect() => {
                    self.run(&["bisect", "reset", "HEAD"])?
                }
                Some(operation) => self.run(&[operation.subcommand, "--quit"])?,
                None => break,
            };
        }
        Ok(())
    }
}
