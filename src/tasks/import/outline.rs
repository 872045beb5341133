//! Splits a Markdown plan into sections and checkbox items.
//!
//! It scans lines, because plans use markers and indentation that CommonMark parses as plain text.

use super::checkbox::{Checkbox, parse_checkbox, strip_list_marker};
use crate::text;

/// Headings and labels of checkboxes that describe a result, and are not work.
const CRITERIA_LABELS: [&str; 7] = [
    "acceptance criteri",
    "success criteri",
    "completion criteri",
    "exit criteri",
    "done criteri",
    "definition of done",
    "done when",
];

pub struct Outline<'a> {
    /// Index 0 is the text before the first heading.
    pub sections: Vec<Section<'a>>,
    pub items: Vec<Item<'a>>,
    /// The line numbers of checkboxes in code blocks, comments, tables and paragraphs.
    pub literal_checkbox_lines: Vec<usize>,
}

#[derive(Default)]
pub struct Section<'a> {
    pub level: usize,
    pub title: &'a str,
    pub parent: Option<usize>,
    /// The lines outside the section's items and subsections.
    pub lines: Vec<&'a str>,
    /// The number of `lines` before the first item, or `None` if the section has no item.
    pub introduction_length: Option<usize>,
    /// The line numbers of the list items that have no checkbox.
    pub plain_item_lines: Vec<usize>,
    pub is_criteria: bool,
}

pub struct Item<'a> {
    pub line_number: usize,
    pub section: usize,
    pub parent: Option<usize>,
    pub checkbox: Checkbox<'a>,
    /// The item's first paragraph, on one line.
    pub title: String,
    /// The remaining lines, except those of nested items.
    pub lines: Vec<&'a str>,
    pub is_criterion: bool,
}

/// A code block or an HTML comment.
struct LiteralBlock<'a> {
    terminator: &'a str,
    line_number: usize,
    has_checkbox: bool,
}

struct Scanner<'a> {
    outline: Outline<'a>,
    /// The index and indentation of each unclosed item, outermost first.
    open_items: Vec<(usize, isize)>,
    literal_block: Option<LiteralBlock<'a>>,
    is_in_title: bool,
    is_after_criteria_label: bool,
}

/// On failure, returns the line number and the error message.
pub fn parse_outline(markdown: &str) -> Result<Outline<'_>, (usize, &'static str)> {
    let sections = vec![Section::default()];
    let mut scanner = Scanner {
        outline: Outline { sections, items: Vec::new(), literal_checkbox_lines: Vec::new() },
        open_items: Vec::new(),
        literal_block: None,
        is_in_title: false,
        is_after_criteria_label: false,
    };
    markdown.lines().zip(1..).for_each(|(line, number)| scanner.scan_line(line, number));
    if let Some(block) = scanner.literal_block.filter(|block| block.has_checkbox) {
        return Err((block.line_number, "opens a code block or comment that is never closed"));
    }
    match scanner.outline.items.iter().find(|item| item.title.is_empty()) {
        Some(item) => Err((item.line_number, "has a checkbox with no title")),
        None => Ok(scanner.outline),
    }
}

impl<'a> Scanner<'a> {
    fn scan_line(&mut self, line: &'a str, line_number: usize) {
        let content = line.trim();
        let was_in_title = std::mem::take(&mut self.is_in_title);
        if self.literal_block.is_some() {
            return self.scan_literal_line(line, line_number);
        }
        if content.is_empty() {
            return self.push_line("");
        }
        let indentation = measure_indentation(line);
        let is_nested = indentation >= 2 && !self.open_items.is_empty();
        if let Some((level, title)) = parse_heading(content).filter(|_| !is_nested) {
            self.open_items.clear();
            return match parse_checkbox(title) {
                // The negative indentation nests everything up to the next heading in this item.
                Some(checkbox) => self.push_item(checkbox, -2, line_number),
                None => self.push_section(level, title),
            };
        }
        if let Some(checkbox) = parse_checkbox(content) {
            self.is_in_title = true;
            return self.push_item(checkbox, indentation, line_number);
        }
        let is_list_item = strip_list_marker(content).is_some();
        let terminator = find_block_terminator(content);
        let starts_block = is_list_item || terminator.is_some() || has_block_prefix(content);
        if was_in_title && !starts_block {
            if let Some(item) = self.outline.items.last_mut() {
                item.title += if item.title.is_empty() { "" } else { " " };
                item.title += &text::collapse_whitespace(content);
            }
            return self.is_in_title = true;
        }
        while self.open_items.pop_if(|(_, open)| *open >= indentation).is_some() {}
        self.literal_block = terminator.map(|terminator| LiteralBlock {
            terminator,
            line_number,
            has_checkbox: false,
        });
        if self.open_items.is_empty() {
            if self.convert_setext_heading(content) {
                return;
            }
            if indentation == 0 {
                self.is_after_criteria_label = is_criteria_label(content);
            }
            if ["[ ]", "[x]", "[X]"].iter().any(|checkbox| contains_word(content, checkbox)) {
                self.outline.literal_checkbox_lines.push(line_number);
            } else if is_list_item && indentation == 0 {
                self.get_section().plain_item_lines.push(line_number);
            }
        }
        self.push_line(line);
    }

    fn scan_literal_line(&mut self, line: &'a str, line_number: usize) {
        self.push_line(line);
        let Some(block) = &mut self.literal_block else { return };
        let content = line.trim();
        if parse_checkbox(content).is_some() {
            block.has_checkbox = true;
            if self.open_items.is_empty() {
                self.outline.literal_checkbox_lines.push(line_number);
            }
        }
        let is_closed = match block.terminator {
            "-->" => content.contains("-->"),
            fence => content.starts_with(fence) && content.trim_matches(['`', '~']).is_empty(),
        };
        if is_closed {
            self.literal_block = None;
        }
    }

    fn get_section(&mut self) -> &mut Section<'a> {
        self.outline.sections.last_mut().expect("`sections` always has index 0")
    }

    fn push_line(&mut self, line: &'a str) {
        match self.open_items.last() {
            Some((index, _)) => self.outline.items[*index].lines.push(line),
            None => self.get_section().lines.push(line),
        }
    }

    /// Starts a section if `content` underlines a paragraph of one line.
    fn convert_setext_heading(&mut self, content: &str) -> bool {
        let is_underline = |byte| content.len() >= 3 && content.bytes().all(|other| other == byte);
        let level = match () {
            () if is_underline(b'=') => 1,
            () if is_underline(b'-') => 2,
            () => return false,
        };
        let lines = &mut self.get_section().lines;
        let (&[title] | &[.., "", title]) = &lines[..] else { return false };
        if title.is_empty() || has_block_prefix(title) || strip_list_marker(title).is_some() {
            return false;
        }
        lines.pop();
        self.push_section(level, title.trim());
        true
    }

    fn push_section(&mut self, level: usize, title: &'a str) {
        let sections = &mut self.outline.sections;
        let mut parent = sections.len() - 1;
        while sections[parent].level >= level {
            parent = sections[parent].parent.unwrap_or(0);
        }
        let is_criteria = level > 1 && (sections[parent].is_criteria || is_criteria_label(title));
        let parent = Some(parent);
        sections.push(Section { level, title, parent, is_criteria, ..Section::default() });
        self.is_after_criteria_label = false;
    }

    fn push_item(&mut self, checkbox: Checkbox<'a>, indentation: isize, line_number: usize) {
        while self.open_items.pop_if(|(_, open)| *open + 2 > indentation).is_some() {}
        let section = self.get_section();
        section.introduction_length.get_or_insert(section.lines.len());
        let is_criterion = section.is_criteria || self.is_after_criteria_label;
        self.outline.items.push(Item {
            line_number,
            section: self.outline.sections.len() - 1,
            parent: self.open_items.last().map(|(index, _)| *index),
            title: text::collapse_whitespace(checkbox.text),
            checkbox,
            lines: Vec::new(),
            is_criterion,
        });
        self.open_items.push((self.outline.items.len() - 1, indentation));
    }
}

fn measure_indentation(line: &str) -> isize {
    let prefix = line.chars().take_while(|c| c.is_whitespace() || *c == '>');
    prefix.map(|c| if c == '\t' { 4 } else { 1 }).sum()
}

fn parse_heading(content: &str) -> Option<(usize, &str)> {
    let title = content.trim_start_matches('#');
    let level = content.len() - title.len();
    let without_suffix = Some(title.trim_end_matches('#')).filter(|rest| rest.ends_with(' '));
    // `#12` refers to an issue, whereas `##Setup` is a heading without its space.
    let is_heading = title.starts_with(char::is_whitespace) || level > 1;
    ((1..=6).contains(&level) && is_heading)
        .then(|| (level, without_suffix.unwrap_or(title).trim()))
}

fn find_block_terminator(content: &str) -> Option<&str> {
    if content.starts_with("<!--") {
        return (!content.contains("-->")).then_some("-->");
    }
    let content = strip_list_marker(content).unwrap_or(content);
    let info = content.trim_start_matches(['`', '~']);
    let fence = &content[..content.len() - info.len()];
    ((fence.starts_with("```") && !info.contains('`')) || fence.starts_with("~~~")).then_some(fence)
}

fn has_block_prefix(content: &str) -> bool {
    content.starts_with(['>', '|', '<', '_', '#'])
        || ["**", "---", "```"].iter().any(|prefix| content.starts_with(prefix))
}

fn is_criteria_label(label: &str) -> bool {
    label.len() <= 80 && {
        let label = label.to_lowercase();
        CRITERIA_LABELS.iter().any(|known| label.contains(known))
    }
}

fn contains_word(content: &str, word: &str) -> bool {
    content.match_indices(word).any(|(start, _)| {
        content[..start].ends_with([' ', '|'])
            && content[start + word.len()..].starts_with([' ', '|'])
    })
}

/// Joins `lines` without their common indentation, and without surrounding blank lines and rules.
pub fn join_lines(lines: &[&str]) -> String {
    let has_text = |line: &&str| !matches!(line.trim(), "" | "---");
    let (Some(first), Some(last)) =
        (lines.iter().position(has_text), lines.iter().rposition(has_text))
    else {
        return String::new();
    };
    let lines = &lines[first..=last];
    let measure = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let indentation = lines.iter().copied().filter(has_text).map(measure).min().unwrap_or(0);
    let dedented = lines.iter().map(|line| line[indentation.min(measure(line))..].trim_end());
    dedented.collect::<Vec<_>>().join("\n")
}
