//! Compares a passing check's test report with its report at the start of the cycle.

use crate::checks::{CheckOutcome, CheckRun, Inventory, TestReport};
use crate::config::Check;
use crate::evidence::{Finding, FindingKind};
use crate::text;

pub fn compare_reports(
    check: &Check,
    run: &CheckRun,
    start: Option<&CheckOutcome>,
) -> Vec<Finding> {
    let subject = run.report.format_subject();
    let had_passed = start.is_some_and(|start| start.has_passed);
    let earlier = start.and_then(|start| start.tests.get_inventory());
    let messages = match &run.tests {
        TestReport::Complete(current) => {
            let earlier_failures =
                earlier.filter(|_| had_passed).map_or(0, |old| old.failure_count);
            let failure = (current.failure_count > earlier_failures).then(|| {
                let tests = format_test_count(current.failure_count);
                (FindingKind::FailureReported, format!("passed, but reported {tests} as failed"))
            });
            let changes = earlier.into_iter().flat_map(|earlier| {
                [
                    describe_missing_tests(earlier, current)
                        .map(|text| (FindingKind::FewerTests, text)),
                    describe_new_skips(earlier, current).map(|text| (FindingKind::NewSkip, text)),
                ]
            });
            changes.chain([failure]).flatten().collect()
        }
        // A runner that passed without the requested report cannot supply one.
        TestReport::Invalid(_) if had_passed && earlier.is_none() && check.junit.is_none() => {
            Vec::new()
        }
        TestReport::Invalid(cause) => vec![(FindingKind::NoReport, cause.clone())],
        TestReport::Unavailable if earlier.is_some() => {
            vec![(FindingKind::NoReport, "no longer produces a test report".into())]
        }
        TestReport::Unavailable => Vec::new(),
    };
    let create_finding = |(kind, predicate)| Finding::new(kind, format!("{subject} {predicate}"));
    messages.into_iter().map(create_finding).collect()
}

fn describe_missing_tests(earlier: &Inventory, current: &Inventory) -> Option<String> {
    (current.test_count < earlier.test_count).then(|| {
        let missing = (earlier.executed_names.difference(&current.executed_names))
            .filter(|name| !current.skipped_names.contains(*name));
        let (tests, names) = (format_test_count(current.test_count), format_names(missing));
        format!("reports {tests}, down from {}{names}", earlier.test_count)
    })
}

/// A renamed skipped test is no new skip, but a skip that replaces another one is.
fn describe_new_skips(earlier: &Inventory, current: &Inventory) -> Option<String> {
    let new_names = current.skipped_names.difference(&earlier.skipped_names);
    let was_executed = new_names.clone().any(|name| earlier.executed_names.contains(name));
    (was_executed || current.skip_count > earlier.skip_count)
        .then(|| format!("skips a test that it did not skip before{}", format_names(new_names)))
}

fn format_test_count(count: u64) -> String {
    text::format_count(count as usize, "test")
}

fn format_names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let list = text::format_list(names.map(|name| text::truncate_line(name, 120)));
    if list.is_empty() { list } else { format!(": {list}") }
}
