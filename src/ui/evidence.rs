//! A cycle's evidence, findings, review and failure output, as every view shows them.

use super::format::{format_seconds, format_token_count};
use crate::events::{CycleReport, ReviewReport};
use crate::text;
use crate::verdict::Decision;

pub fn format_evidence(cycle: &CycleReport) -> String {
    cycle.evidence.map_or("-".into(), |evidence| evidence.to_string())
}

/// Returns one line for each finding, for the review, and for each line of the failure's output.
pub fn list_details(cycle: &CycleReport) -> Vec<String> {
    let findings = cycle.findings.iter().map(|finding| format!("finding: {finding}"));
    let review = cycle.review.iter().map(|review| format_review(cycle, review));
    let output = cycle.failure_output.iter().map(|line| format!("output: {line}"));
    findings.chain(review).chain(output).map(|line| text::collapse_whitespace(&line)).collect()
}

fn format_review(cycle: &CycleReport, review: &ReviewReport) -> String {
    let decision = match review.verdict.decision {
        Decision::Approve => "approved",
        Decision::Reject if cycle.outcome.is_done() => "rejected an earlier attempt",
        Decision::Reject => "rejected",
        Decision::Unknown => "no verdict",
    };
    let metrics = review.model.as_ref().map_or("stored by an earlier run".into(), |model| {
        let metrics = [
            Some(model.id.clone()),
            Some(format_seconds(review.seconds)),
            format_token_count(review.usage.total),
            review.cost_cents.map(|cost| cost.to_string()),
        ];
        metrics.into_iter().flatten().collect::<Vec<_>>().join(", ")
    });
    let comments = Some(review.verdict.comments.join(" ")).filter(|text| !text.is_empty());
    let comments = comments.map(|comments| format!(": {comments}")).unwrap_or_default();
    format!("review: {decision} ({metrics}){comments}")
}
