//! The output of `doctor`.

use std::io;

use super::{Line, TextStyle, print_stdout};
use crate::doctor::{Finding, FindingStatus};

pub fn print_finding(finding: &Finding) -> io::Result<()> {
    let (style, label) = match finding.status {
        FindingStatus::Pass => (TextStyle::Success, "[PASS]"),
        FindingStatus::Fixed => (TextStyle::Success, "[FIXED]"),
        FindingStatus::Note => (TextStyle::Warning, "[NOTE]"),
        FindingStatus::Fail => (TextStyle::Error, "[FAIL]"),
    };
    print_stdout(
        &Line::from_styled(style, label)
            .with_styled(TextStyle::Bold, format!(" {}: ", finding.subject))
            .with_text(&finding.detail),
    )?;
    finding.hint.iter().try_for_each(|hint| {
        print_stdout(&Line::from_styled(TextStyle::Dim, "       next: ").with_text(hint))
    })
}
