//! The findings for one document, and shared message formatting.

use std::collections::HashSet;

use indexmap::IndexSet;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use serde::{Deserialize, Serialize};

use crate::blueprint::model::{DesignStage, normalize_name};
use crate::text;

/// All findings are included in one prompt.
const MAX_FINDINGS: usize = 40;
const MAX_LISTED_NAMES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The stage whose document must be fixed.
    pub stage: DesignStage,
    /// The violation and its fix, shown to both the model and the user.
    pub message: String,
}

#[derive(Default)]
pub struct CheckReport(IndexSet<String>);

impl CheckReport {
    pub fn into_findings(self, stage: DesignStage) -> Vec<Finding> {
        let omitted_count = self.0.len().saturating_sub(MAX_FINDINGS);
        let rest = format!(
            "and {}: apply the same fixes to the entire document",
            text::format_count(omitted_count, "more finding")
        );
        let messages =
            self.0.into_iter().take(MAX_FINDINGS).chain((omitted_count > 0).then_some(rest));
        messages.map(|message| Finding { stage, message }).collect()
    }

    pub fn add(&mut self, violation: impl AsRef<str>, hint: impl AsRef<str>) {
        let message = format!("{}: {}", violation.as_ref(), hint.as_ref());
        self.0.insert(text::sanitize_controls(&text::collapse_whitespace(&message)).into());
    }

    /// Checks that `names` are non-empty and unique, ignoring case.
    pub fn check_names(&mut self, kind: &str, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut seen = HashSet::new();
        for name in names {
            let name = name.as_ref();
            if name.trim().is_empty() {
                self.add(format!("one {kind} is blank"), "set a value");
            } else if !seen.insert(normalize_name(name)) {
                let violation = format!("the {kind} {} is defined twice", quote_name(name));
                self.add(violation, "remove or rename one");
            }
        }
    }
}

pub fn quote_name(name: &str) -> String {
    format!("`{}`", text::truncate_line(name, 80))
}

/// Joins the first `MAX_LISTED_NAMES` names. Counting the rest for each finding would be quadratic.
pub fn format_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter().map(|name| quote_name(name.as_ref()));
    let formatted = names.by_ref().take(MAX_LISTED_NAMES).collect::<Vec<_>>().join(", ");
    match names.next() {
        Some(_) => formatted + " and others",
        None if formatted.is_empty() => "none".into(),
        None => formatted,
    }
}

/// Returns the strongly connected components that have at least two nodes.
pub fn find_cycles(edges: impl IntoIterator<Item = (usize, usize)>) -> Vec<Vec<usize>> {
    let graph = DiGraph::<(), (), usize>::from_edges(edges);
    let groups = kosaraju_scc(&graph).into_iter().filter(|group| group.len() > 1);
    let sorted = groups.map(|mut group| {
        group.sort();
        group.into_iter().map(|node| node.index()).collect()
    });
    sorted.collect()
}
