//! Markdown formatting that escapes model output.

use std::cell::Cell;

use super::names::sanitize_line;
use crate::prompts;

/// A Markdown document. Its methods take Markdown, and escape nothing.
pub struct Page(String);

impl Page {
    pub fn new(title: &str) -> Self {
        Self(format!("# {title}\n"))
    }

    pub fn push_block(&mut self, block: &str) {
        if !block.is_empty() {
            self.0.extend(["\n", block, "\n"]);
        }
    }

    pub fn push_heading(&mut self, heading: &str) {
        self.push_block(&format!("## {heading}"));
    }

    pub fn push_subheading(&mut self, heading: &str) {
        self.push_block(&format!("### {heading}"));
    }

    /// Appends `heading` and `block`, unless `block` is empty.
    pub fn push_section(&mut self, heading: &str, block: &str) {
        if !block.is_empty() {
            self.push_heading(heading);
            self.push_block(block);
        }
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

/// Escapes `text` for inline use, except its code spans: agents read the Markdown source.
pub fn escape_text(text: &str) -> String {
    let line = sanitize_line(text);
    let segments: Vec<_> = line.split('`').collect();
    let has_valid_spans = segments.len() % 2 == 1
        && !line.contains("``")
        && segments.iter().skip(1).step_by(2).all(|code| fits_code_span(code));
    if !has_valid_spans {
        return escape_literal(text);
    }
    let is_in_span = Cell::new(false);
    escape_with(text, |c, is_markup| {
        is_in_span.set(is_in_span.get() != (c == '`'));
        (is_markup && c != '`' && !is_in_span.get()).then(|| format!("\\{c}"))
    })
}

fn escape_literal(text: &str) -> String {
    escape_with(text, |c, is_markup| is_markup.then(|| format!("\\{c}")))
}

/// Returns whether `code` renders verbatim between single backticks, also in a table cell.
fn fits_code_span(code: &str) -> bool {
    !code.is_empty() && code == code.trim() && !code.contains('`') && !code.contains("\\|")
}

/// Maps each character of `text` through `escape_char`, whose flag is whether it could be markup.
pub fn escape_with(text: &str, escape_char: impl Fn(char, bool) -> Option<String>) -> String {
    let chars: Vec<char> = sanitize_line(text).chars().collect();
    let leading_digits = chars.iter().take_while(|c| c.is_ascii_digit()).count();
    let mut escaped = String::new();
    for (index, &c) in chars.iter().enumerate() {
        let (before, after) = (chars[..index].last(), chars.get(index + 1));
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' | '#' | '$' => true,
            '_' => ![before, after].iter().all(|c| c.is_some_and(|c| c.is_alphanumeric())),
            '&' => after != Some(&' '),
            '-' | '+' | '=' | '>' => index == 0,
            '.' | ')' => index > 0 && index == leading_digits && matches!(after, None | Some(' ')),
            _ => false,
        };
        match escape_char(c, is_markup) {
            Some(replacement) => escaped.push_str(&replacement),
            None => escaped.push(c),
        }
    }
    escaped
}

/// Formats `name` as a code span, or as escaped text if no code span can contain it.
pub fn format_code(name: &str) -> String {
    match sanitize_line(name) {
        name if fits_code_span(&name) => format!("`{name}`"),
        name => escape_literal(&name),
    }
}

/// Escapes `text`, and formats each line as a paragraph.
pub fn format_paragraphs(text: &str) -> String {
    join_non_empty(text.lines().map(escape_text), "\n\n")
}

pub fn format_text_list(texts: &[String]) -> String {
    format_list(texts.iter().map(|text| escape_text(text)))
}

pub fn join_text(texts: &[String]) -> String {
    join_non_empty(texts.iter().map(|text| escape_text(text)), ", ")
}

pub fn join_code(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    join_non_empty(names.into_iter().map(|name| format_code(name.as_ref())), ", ")
}

pub fn format_list(items: impl IntoIterator<Item = String>) -> String {
    join_non_empty(
        items.into_iter().filter(|item| !item.is_empty()).map(|item| format!("- {item}")),
        "\n",
    )
}

/// Formats `fields` as a list of `label: value`, omitting empty values.
pub fn format_fields<const N: usize>(fields: [(&str, String); N]) -> String {
    let non_empty = fields.into_iter().filter(|(_, value)| !value.is_empty());
    format_list(non_empty.map(|(label, value)| format!("{label}: {value}")))
}

/// Returns an empty string if `rows` is empty.
pub fn format_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    // `|` ends a cell even inside a code span, where it has not been escaped yet.
    let escape_pipes = |cell: String| cell.replace("\\|", "|").replace('|', "\\|");
    let rows = rows.map(|row| format!("| {} |", row.map(escape_pipes).join(" | ")));
    match join_non_empty(rows, "\n") {
        rows if rows.is_empty() => rows,
        rows => format!("| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(N)),
    }
}

pub fn format_link(file: &str) -> String {
    format!("[{file}]({file})")
}

pub fn format_diagram(source: &str) -> String {
    prompts::wrap_in_code_fence(source).replacen('\n', "mermaid\n", 1)
}

pub fn join_non_empty(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;

    /// Returns the rendered text of `markdown`, and its element count.
    fn parse_markdown(markdown: &str) -> (String, usize) {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
        let (mut rendered, mut element_count) = (String::new(), 0);
        for event in Parser::new_ext(markdown, options) {
            match event {
                Event::Text(text) | Event::Code(text) => rendered.push_str(&text),
                Event::End(_) => {}
                _ => element_count += 1,
            }
        }
        (rendered, element_count)
    }

    #[test]
    fn escape_text_preserves_text_without_markup() {
        let text = "Sign-in (e.g. OAuth 2.0) & user_id > 3, in 1.5 s!";
        assert_eq!(escape_text(text), text);
    }

    #[test]
    fn escape_text_preserves_only_balanced_code_spans() {
        for (text, expected) in [
            ("`--where 'a<b|c'` is *valid*", r"`--where 'a<b|c'` is \*valid\*"),
            ("a ` <b>", r"a \` \<b>"),
            ("`a``<b>`", r"\`a\`\`\<b>\`"),
        ] {
            assert_eq!(escape_text(text), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn code_spans_add_no_other_element(text in r"a([`|\\ *a]|`[ -~]{1,3}`|<b>|\[a\]\(b\)){0,8}") {
            let markdown = escape_text(&text);
            let table = format_table([""], [[markdown.clone()]].into_iter());
            for (markdown, expected_count) in [(markdown, 1), (table, 5)] {
                let (rendered, element_count) = parse_markdown(&markdown);
                prop_assert_eq!(rendered.replace('`', ""), sanitize_line(&text).replace('`', ""));
                prop_assert_eq!(element_count, expected_count);
            }
        }

        #[test]
        fn escaped_text_round_trips_through_parser(text in r"[ -~]([ -~]|[_*1.a é\n]|&amp;|<b>|\[a\]\(b\)){0,8}") {
            let expected = sanitize_line(&text);
            prop_assume!(!expected.is_empty());
            for markdown in [escape_literal(&text), format_code(&text)] {
                prop_assert_eq!(parse_markdown(&markdown), (expected.clone(), 1));
                prop_assert_eq!(parse_markdown(&format!("## {markdown}")), (expected.clone(), 1));
                prop_assert_eq!(parse_markdown(&format_list([markdown.clone()])), (expected.clone(), 2));
                prop_assert_eq!(parse_markdown(&format_table([""], [[markdown]].into_iter())), (expected.clone(), 5));
            }
        }
    }
}
