//! Parses the requirements that a PRD defines by id, and finds their citations in other text.

use std::collections::{BTreeSet, HashSet};

use indexmap::{IndexMap, IndexSet};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::text;

const MAX_PREFIX_BYTES: usize = 32;
const MAX_REQUIREMENT_CHARS: usize = 8_000;
const MAX_CITED_TEXT_CHARS: usize = 40_000;
/// An id with one of these prefixes needs no separator before its text.
const COMMON_PREFIXES: [&str; 4] = ["FR", "NFR", "REQ", "US"];
/// The names of standards and algorithms, which have the syntax of an id.
const EXCLUDED_PREFIXES: [&str; 20] = [
    "AES", "BASE", "CRC", "CVE", "CWE", "ECMA", "FIPS", "GPT", "HTTP", "IEC", "IEEE", "ISO",
    "LATIN", "PEP", "RFC", "RSA", "SHA", "TLS", "UCS", "UTF",
];

/// The requirements of a PRD, in document order.
#[derive(Default)]
pub struct Requirements {
    entries: IndexMap<Key, Requirement>,
    prefixes: HashSet<String>,
}

pub struct Requirement {
    /// The id as the PRD spells it.
    pub id: String,
    /// The Markdown that follows the id.
    pub text: String,
    syntax: Syntax,
}

/// A normalized id: `req-001` and `REQ-1` have the same key.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    prefix: String,
    numbers: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Syntax {
    Heading { level: usize },
    Paragraph,
    ListItem,
    TableRow,
}

impl Syntax {
    /// Of several definitions of one id, the first with the highest precedence applies, since a
    /// table or a list often summarizes the sections.
    fn get_precedence(self) -> u8 {
        match self {
            Self::Heading { .. } => 3,
            Self::Paragraph => 2,
            Self::ListItem => 1,
            Self::TableRow => 0,
        }
    }
}

#[derive(Default)]
pub struct Citations {
    /// Indexes into `Requirements::iter`.
    pub indexes: BTreeSet<usize>,
    /// The cited ids that the PRD does not define, although it defines their prefix.
    pub unknown_ids: IndexSet<String>,
}

impl Requirements {
    pub fn parse(prd: &str) -> Self {
        let prd = prd.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let lines = split_lines(&prd);
        let mut requirements = Self::default();
        for (index, line) in lines.iter().enumerate() {
            let Some(Definition { key, id, title, syntax }) = &line.definition else { continue };
            let previous = requirements.entries.get(key);
            if previous.is_some_and(|old| old.syntax.get_precedence() >= syntax.get_precedence()) {
                continue;
            }
            let body = lines[index + 1..].iter().take_while(|next| next.continues(line, *syntax));
            let texts: Vec<_> = [*title].into_iter().chain(body.map(|next| next.text)).collect();
            let text = texts.join("\n").trim().to_owned();
            let requirement = Requirement { id: (*id).to_owned(), text, syntax: *syntax };
            requirements.prefixes.insert(key.prefix.clone());
            requirements.entries.insert(key.clone(), requirement);
        }
        requirements
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Requirement> {
        self.entries.values()
    }

    /// `FR-1.2` cites `FR-1` unless the PRD defines `FR-1.2`.
    pub fn find_citations(&self, text: &str) -> Citations {
        let mut citations = Citations::default();
        let mut rest = text;
        while let Some(start) = rest.find(char::is_alphanumeric) {
            rest = &rest[start..];
            let parsed = parse_id(rest).filter(|(key, _)| self.prefixes.contains(&key.prefix));
            let Some((mut key, id)) = parsed else {
                rest = rest.trim_start_matches(char::is_alphanumeric);
                continue;
            };
            while !self.entries.contains_key(&key) && key.numbers.len() > 1 {
                key.numbers.pop();
            }
            match self.entries.get_index_of(&key) {
                Some(index) => citations.indexes.insert(index),
                None => citations.unknown_ids.insert(id.to_uppercase()),
            };
            rest = &rest[id.len()..];
        }
        citations
    }

    /// Returns the requirements that `task_text` cites as Markdown, or an empty string. Those
    /// that exceed `MAX_CITED_TEXT_CHARS` are listed by id.
    pub fn format_cited(&self, task_text: &str, escape: impl Fn(&str) -> String) -> String {
        let (mut blocks, mut omitted_ids, mut char_count) = (Vec::new(), Vec::new(), 0);
        for index in self.find_citations(task_text).indexes {
            let Requirement { id, text: body, .. } = &self.entries[index];
            let body = escape(&text::truncate_middle(body, MAX_REQUIREMENT_CHARS));
            let block = format!("#### {id}\n\n{body}");
            char_count += block.chars().count();
            if char_count <= MAX_CITED_TEXT_CHARS {
                blocks.push(block);
            } else {
                omitted_ids.push(id);
            }
        }
        if !omitted_ids.is_empty() {
            let ids = text::format_list(omitted_ids);
            blocks.push(format!("Omitted for size; read them in the PRD: {ids}."));
        }
        blocks.join("\n\n")
    }
}

struct Line<'a> {
    text: &'a str,
    is_code: bool,
    heading_level: Option<usize>,
    definition: Option<Definition<'a>>,
}

struct Definition<'a> {
    key: Key,
    id: &'a str,
    /// The remainder of the line.
    title: &'a str,
    syntax: Syntax,
}

impl Line<'_> {
    fn get_indent(&self) -> usize {
        self.text.len() - self.text.trim_start().len()
    }

    /// Returns whether this line belongs to the definition that starts at `first`.
    fn continues(&self, first: &Self, syntax: Syntax) -> bool {
        let own_syntax = self.definition.as_ref().map(|definition| definition.syntax);
        match syntax {
            Syntax::Heading { level } => self.heading_level.is_none_or(|own| own > level),
            Syntax::Paragraph => {
                self.heading_level.is_none() && !matches!(own_syntax, Some(Syntax::Paragraph))
            }
            Syntax::ListItem => {
                self.text.trim().is_empty()
                    || self.get_indent() > first.get_indent()
                    || (self.is_code && self.get_indent() > 0)
            }
            Syntax::TableRow => false,
        }
    }
}

fn split_lines(prd: &str) -> Vec<Line<'_>> {
    let fenced_ranges = Parser::new(prd).into_offset_iter().filter_map(|(event, range)| {
        matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))).then_some(range)
    });
    let mut fenced_ranges = fenced_ranges.peekable();
    let (mut lines, mut offset) = (Vec::new(), 0);
    for text in prd.split('\n') {
        while fenced_ranges.next_if(|range| range.end <= offset).is_some() {}
        offset += text.len() + 1;
        let is_code = fenced_ranges.peek().is_some_and(|range| range.start < offset);
        let content = text.trim();
        let level = content.len() - content.trim_start_matches('#').len();
        let heading_level =
            (!is_code && level > 0 && content[level..].starts_with(char::is_whitespace))
                .then_some(level);
        let definition = if is_code { None } else { parse_definition(content, heading_level) };
        lines.push(Line { text, is_code, heading_level, definition });
    }
    lines
}

fn parse_definition(line: &str, heading_level: Option<usize>) -> Option<Definition<'_>> {
    let (syntax, content) = if let Some(level) = heading_level {
        let is_section_number = |c: char| c.is_ascii_digit() || c == '.' || c.is_whitespace();
        (Syntax::Heading { level }, line[level..].trim_start_matches(is_section_number))
    } else if let Some(cells) = line.strip_prefix('|') {
        (Syntax::TableRow, cells.trim_end_matches('|'))
    } else if let Some(item) = strip_list_marker(line) {
        (Syntax::ListItem, item)
    } else {
        (Syntax::Paragraph, line)
    };
    let content = content.trim();
    let is_bold = content.starts_with("**") || content.starts_with("__");
    let content = content.trim_start_matches(['*', '_', '`', '[']);
    let (key, id) = parse_id(content)?;
    let rest = content[id.len()..].trim_start_matches(['*', '_', '`', ']']);
    let separators = [':', '.', '|', '-', '–', '—'];
    let has_separator = rest.trim().is_empty() || rest.trim_start().starts_with(separators);
    let is_common = COMMON_PREFIXES.contains(&key.prefix.as_str());
    let is_definition = match syntax {
        Syntax::Paragraph => is_bold || (is_common && rest.starts_with(':')),
        _ => is_bold || is_common || has_separator,
    };
    let title = rest.trim_start().trim_start_matches(separators);
    let title = title.strip_prefix("**").filter(|_| is_bold).unwrap_or(title).trim();
    (is_definition && !EXCLUDED_PREFIXES.contains(&key.prefix.as_str())).then_some(Definition {
        key,
        id,
        title,
        syntax,
    })
}

/// Also strips a checkbox.
fn strip_list_marker(line: &str) -> Option<&str> {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let item = if unnumbered.len() < line.len() {
        unnumbered.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(['-', '*', '+'])
    };
    let item = item?.strip_prefix(char::is_whitespace)?.trim_start();
    Some(["[ ]", "[x]", "[X]"].into_iter().find_map(|mark| item.strip_prefix(mark)).unwrap_or(item))
}

/// Parses an id such as `FR-1`, `FR-1.2` or `REQ-AUTH-001` at the start of `text`.
fn parse_id(text: &str) -> Option<(Key, &str)> {
    let is_prefix_byte = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'-';
    let mut end = text.bytes().take(MAX_PREFIX_BYTES).take_while(is_prefix_byte).count();
    let prefix = text[..end].strip_suffix('-')?;
    if prefix.split('-').any(str::is_empty) {
        return None;
    }
    let mut numbers = Vec::new();
    loop {
        let digit_count = text[end..].bytes().take_while(u8::is_ascii_digit).count();
        numbers.push(text[end..end + digit_count].parse().ok()?);
        end += digit_count;
        if !matches!(&text.as_bytes()[end..], [b'.', b'0'..=b'9', ..]) {
            break;
        }
        end += 1;
    }
    let key = Key { prefix: prefix.to_ascii_uppercase(), numbers };
    (!text[end..].starts_with(char::is_alphanumeric)).then_some((key, &text[..end]))
}
