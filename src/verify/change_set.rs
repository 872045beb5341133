//! A cycle's changes by role, and the file versions that each rerun needs.

use std::collections::HashMap;

use anyhow::Result;

use super::file_roles::{FileClassifier, FileRole, join_paths, list_scripts};
use super::inline_tests::{can_contain_tests, list_assertions};
use super::manifest::{ManifestChange, compare_manifests};
use crate::checks::list_simple_commands;
use crate::config::CheckPolicy;
use crate::evidence::{Finding, FindingKind};
use crate::workspace::{
    PathChange, ReplacementContents, Snapshots, TreePath, TreeSnapshot, Workspace,
};
use crate::{files, limits, text};

pub struct Change {
    pub path: TreePath,
    role: FileRole,
    pub is_added: bool,
    is_deleted: bool,
    /// What a rerun uses instead of the current version.
    pub earlier: ReplacementContents,
}

pub struct ChangeSet {
    changes: Vec<Change>,
    /// Whether the project had a test file at the start of the cycle.
    pub had_tests: bool,
}

impl ChangeSet {
    pub fn classify(
        workspace: &Workspace,
        policy: &CheckPolicy,
        snapshots: &Snapshots,
        changes: &[PathChange],
    ) -> Result<Self> {
        let start = &snapshots.tree;
        let classifier = FileClassifier::new(policy, |path| {
            read_earlier_text(workspace, start, &path.into()).ok().flatten()
        });
        let mut classified = Vec::new();
        for path_change @ PathChange { path, before, after } in changes {
            let mut change = Change {
                path: path.clone(),
                role: classifier.classify(&path.to_string()),
                is_added: before.is_none(),
                is_deleted: after.is_none(),
                earlier: ReplacementContents::Saved(*before),
            };
            if let FileRole::Manifest(manifest) = change.role {
                let earlier = read_earlier_text(workspace, start, path)?;
                let current = read_current_text(workspace, path).unwrap_or_default();
                change.role = match compare_manifests(manifest, earlier.as_deref(), &current) {
                    _ if change.is_added && !manifest.is_discovered => FileRole::Source,
                    _ if change.is_deleted => FileRole::Config,
                    ManifestChange::None => FileRole::Lock,
                    ManifestChange::Whole => FileRole::Config,
                    ManifestChange::Merged(text) => {
                        change.earlier = ReplacementContents::Text(text);
                        FileRole::Config
                    }
                };
            }
            if !(matches!(change.role, FileRole::Source) && snapshots.is_check_output(path_change))
            {
                classified.push(change);
            }
        }
        let is_test =
            |path: &TreePath| matches!(classifier.classify(&path.to_string()), FileRole::Test);
        Ok(Self {
            changes: classified,
            had_tests: start.iter_sources().any(|(path, _)| is_test(path)),
        })
    }

    fn filter(&self, predicate: impl Fn(&Change) -> bool) -> Vec<&Change> {
        self.changes.iter().filter(|change| predicate(change)).collect()
    }

    /// Returns the changes that could make an earlier test pass, other than those to the code.
    pub fn list_test_edits(&self) -> Vec<&Change> {
        self.filter(|change| match change.role {
            FileRole::Test => !change.is_added,
            role => matches!(role, FileRole::Hook | FileRole::Config),
        })
    }

    /// Returns the changes to revert for a run with only the earlier tests and configuration.
    pub fn list_test_changes(&self) -> Vec<&Change> {
        self.filter(|change| {
            matches!(change.role, FileRole::Test | FileRole::Hook | FileRole::Config)
        })
    }

    pub fn list_new_tests(&self) -> Vec<&Change> {
        self.filter(|change| matches!(change.role, FileRole::Test) && !change.is_deleted)
    }

    /// Returns the changes to revert for a run of the new tests on the earlier code.
    pub fn list_code_changes(&self) -> Vec<&Change> {
        self.filter(|change| matches!(change.role, FileRole::Source | FileRole::Config))
    }

    /// Returns the edits of tests and configuration, and of the test scripts that `command` names.
    /// Any other program that it runs is probably the subject of the task.
    pub fn list_acceptance_edits(&self, command: &str) -> Vec<&Change> {
        let scripts = list_scripts(command, "");
        self.filter(|change| {
            let path = change.path.to_string();
            let is_test_script =
                ["accept", "test", "check", "verify"].iter().any(|part| path.contains(part));
            match change.role {
                _ if change.is_added => false,
                FileRole::Test | FileRole::Hook | FileRole::Config => true,
                _ => is_test_script && scripts.contains(&path),
            }
        })
    }

    /// Returns whether `command` names a test file that the cycle added.
    pub fn has_added_test_in(&self, command: &str) -> bool {
        let words = list_simple_commands(command).into_iter().flat_map(|command| command.words);
        // pytest names one test as `PATH::NAME`.
        let paths: Vec<_> =
            words.map(|word| join_paths("", word.split("::").next().unwrap_or_default())).collect();
        (self.list_new_tests().iter())
            .any(|test| test.is_added && paths.contains(&test.path.to_string()))
    }

    /// An assertion that moved to another changed file is not a finding.
    pub fn find_changed_assertions(
        &self,
        workspace: &Workspace,
        snapshots: &Snapshots,
    ) -> Result<Vec<Finding>> {
        let candidates = self.filter(|change| can_contain_tests(&change.path.to_string()));
        let mut current_counts = HashMap::<_, u32>::new();
        for Change { path, .. } in &candidates {
            let source = read_current_text(workspace, path).unwrap_or_default();
            for assertion in list_assertions(&path.to_string(), &source) {
                *current_counts.entry(assertion.key).or_default() += 1;
            }
        }
        let mut findings = Vec::new();
        for Change { path, role, .. } in candidates {
            let FileRole::Source = role else { continue };
            let source = read_earlier_text(workspace, &snapshots.tree, path)?.unwrap_or_default();
            let mut missing = list_assertions(&path.to_string(), &source);
            missing.retain(|assertion| {
                let count = current_counts.get_mut(&assertion.key).filter(|count| **count > 0);
                count.map(|count| *count -= 1).is_none()
            });
            if !missing.is_empty() {
                let quoted =
                    missing.iter().map(|old| format!("`{}`", text::truncate_line(&old.text, 120)));
                let list = text::format_list(quoted);
                let message = format!("an assertion in {path} was changed or removed: {list}");
                findings.push(Finding::new(FindingKind::AssertionChanged, message));
            }
        }
        Ok(findings)
    }
}

fn read_earlier_text(
    workspace: &Workspace,
    start: &TreeSnapshot,
    path: &TreePath,
) -> Result<Option<String>> {
    let bytes = workspace.checkpoints.read_file(start, path)?;
    Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

fn read_current_text(workspace: &Workspace, path: &TreePath) -> Option<String> {
    files::read_text(&workspace.project.root.join(path.to_path()), limits::MAX_PROMPT_FILE_BYTES)
        .ok()?
}
