//! The tests that a check ran or skipped.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum TestReport {
    /// The check has no `junit`, and used no known runner.
    #[default]
    Unavailable,
    /// A report was expected. The text is a predicate that completes "the check ...".
    Invalid(String),
    Complete(Inventory),
}

impl TestReport {
    pub fn get_inventory(&self) -> Option<&Inventory> {
        if let Self::Complete(inventory) = self { Some(inventory) } else { None }
    }
}

/// The sets may be incomplete, because some runners report only counts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// Includes the skipped and the failed tests.
    pub test_count: u64,
    pub skip_count: u64,
    pub failure_count: u64,
    pub executed_names: BTreeSet<String>,
    pub skipped_names: BTreeSet<String>,
    /// File paths, or dotted class names.
    pub suites: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TestStatus {
    Passed,
    Failed,
    Skipped,
}

impl Inventory {
    pub fn add_test(&mut self, name: String, status: TestStatus) {
        self.add_count(status, 1);
        self.add_name(name, status);
    }

    pub fn add_count(&mut self, status: TestStatus, count: u32) {
        self.test_count += u64::from(count);
        match status {
            TestStatus::Passed => {}
            TestStatus::Failed => self.failure_count += u64::from(count),
            TestStatus::Skipped => self.skip_count += u64::from(count),
        }
    }

    pub fn add_name(&mut self, name: String, status: TestStatus) {
        match status {
            TestStatus::Skipped => self.skipped_names.insert(name),
            _ => self.executed_names.insert(name),
        };
    }

    /// Returns whether a test was executed that `earlier` did not execute.
    pub fn has_new_test(&self, earlier: &Self) -> bool {
        self.test_count + earlier.skip_count > earlier.test_count + self.skip_count
            || !self.executed_names.is_subset(&earlier.executed_names)
    }

    /// Returns whether the file at the relative `path` contributed a test.
    pub fn contains_file(&self, path: &str) -> bool {
        let module = path.strip_suffix(".py").map(|stem| stem.replace('/', "."));
        let (path_suffix, class_prefix) =
            (format!("/{path}"), module.as_ref().map(|module| format!("{module}.")));
        self.suites.iter().any(|suite| {
            suite == path
                || suite.ends_with(&path_suffix)
                || Some(suite) == module.as_ref()
                || class_prefix.as_ref().is_some_and(|prefix| suite.starts_with(prefix))
        })
    }
}
