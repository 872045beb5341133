//! The sections of `prd.md` that come from the review and from `revise`, not from the design.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::markdown::{Page, format_text_list};

const OPEN_ISSUES_HEADING: &str = "Open issues of the design";

/// Each entry is one line of plain text.
#[derive(Default)]
pub struct PrdNotes {
    /// A `needs_attention` status, unresolved findings and the reviewer's warnings.
    pub open_issues: Vec<String>,
    pub suggestions: Vec<String>,
    /// Oldest first.
    pub change_requests: Vec<String>,
    /// The diff of the latest revision.
    pub changes: Vec<String>,
}

impl PrdNotes {
    pub(super) fn push_open_issues(&self, page: &mut Page) {
        if !self.open_issues.is_empty() {
            page.push_heading(OPEN_ISSUES_HEADING);
            page.push_block("Resolve each of these in the tasks that it affects.");
            page.push_block(&format_text_list(&self.open_issues));
        }
    }

    pub(super) fn push_revisions(&self, page: &mut Page) {
        page.push_section(
            "Optional suggestions of the review",
            &format_text_list(&self.suggestions),
        );
        page.push_section("Requested changes", &format_text_list(&self.change_requests));
        page.push_section("Changed by the latest revision", &format_text_list(&self.changes));
    }
}

/// Returns the list items under the open-issues heading of `prd`, as plain text.
pub fn parse_open_issues(prd: &str) -> Vec<String> {
    let (mut issues, mut text, mut is_in_section) = (Vec::new(), String::new(), false);
    for event in Parser::new(prd) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::Item) => text.clear(),
            Event::Text(part) => text.push_str(&part),
            Event::Code(code) => text.extend(["`", &code, "`"]),
            Event::SoftBreak => text.push(' '),
            Event::End(TagEnd::Heading(_)) => {
                is_in_section = text.eq_ignore_ascii_case(OPEN_ISSUES_HEADING)
            }
            Event::End(TagEnd::Item) if is_in_section && !text.is_empty() => {
                issues.push(std::mem::take(&mut text))
            }
            _ => {}
        }
    }
    issues
}
