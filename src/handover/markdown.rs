//! Line-based parsing of Markdown headings and code fences.
//!
//! The Python tool accepted headings such as `#Task ID:7`, which a CommonMark parser rejects.

pub struct Line<'a> {
    pub text: &'a str,
    pub number: usize,
    /// Whether the line is part of a fenced code block, the fences included.
    pub is_code: bool,
}

impl<'a> Line<'a> {
    /// Returns the level and title if the line starts with `#`.
    pub fn parse_heading(&self) -> Option<(usize, &'a str)> {
        let text = self.text.trim_start_matches('\u{feff}').trim();
        let title = text.trim_start_matches('#');
        (title.len() < text.len()).then(|| (text.len() - title.len(), title.trim()))
    }
}

/// Returns the lines of `text`, and the closing fence of an unterminated code block.
pub fn parse_lines(text: &str) -> (Vec<Line<'_>>, Option<&str>) {
    let mut open: Option<&str> = None;
    let mut lines = Vec::new();
    for (text, number) in
        text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r')).zip(1..)
    {
        let was_open = open.is_some();
        match (open, parse_fence(text)) {
            (None, Some((fence, _))) => open = Some(fence),
            (Some(opening), Some((fence, ""))) if fence.starts_with(opening) => open = None,
            _ => {}
        }
        lines.push(Line { text, number, is_code: was_open || open.is_some() });
    }
    (lines, open)
}

/// Splits `line` into its code fence and the remaining text.
fn parse_fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !rest.contains(mark)).then_some((fence, rest))
}

/// Escapes level-1 and level-2 headings and closes an unterminated code block, so that `text`
/// cannot add a marker or section to a handover, or turn later sections into code.
pub fn escape_markdown(text: &str) -> String {
    let (lines, unclosed) = parse_lines(text.trim());
    let escaped = lines.iter().map(|line| match line.parse_heading() {
        Some((1 | 2, _)) if !line.is_code => line.text.replacen('#', "\\#", 1),
        _ => line.text.to_owned(),
    });
    escaped.chain(unclosed.map(str::to_owned)).collect::<Vec<_>>().join("\n")
}

/// Returns the body of the first "Notes" heading with the lowest level number.
pub fn extract_notes(text: &str) -> Option<String> {
    let (lines, _) = parse_lines(text);
    let headings = || {
        lines
            .iter()
            .enumerate()
            .filter(|(_, line)| !line.is_code)
            .filter_map(|(index, line)| Some((index, line.parse_heading()?)))
    };
    let is_notes_title = |title: &str| {
        ["notes", "handover notes", "session notes"]
            .iter()
            .any(|start| title.to_lowercase().starts_with(start))
    };
    let (start, (level, _)) = headings()
        .filter(|(_, (_, title))| is_notes_title(title))
        .min_by_key(|(_, (level, _))| *level)?;
    let end = headings()
        .find(|(index, (other, _))| *index > start && *other <= level)
        .map_or(lines.len(), |(index, _)| index);
    let body: Vec<_> = lines[start + 1..end].iter().map(|line| line.text).collect();
    Some(body.join("\n").trim().to_owned())
}
