//! A styled line. Its text is redacted and stripped of control characters on insertion.

use std::fmt::{self, Display, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{secrets, text};

#[derive(Clone, Copy, PartialEq)]
pub enum TextStyle {
    Plain,
    Bold,
    Dim,
    Accent,
    Success,
    Warning,
    Error,
}

impl TextStyle {
    fn to_ansi_style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Bold => Style::new().bold(),
            Self::Dim => Style::new().dimmed(),
            Self::Accent => AnsiColor::Cyan.on_default(),
            Self::Success => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Error => AnsiColor::Red.on_default().bold(),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Line(String);

impl Line {
    pub fn new(text: impl Display) -> Self {
        Self::from_styled(TextStyle::Plain, text)
    }

    pub fn from_styled(text_style: TextStyle, text: impl Display) -> Self {
        Self::default().with_styled(text_style, text)
    }

    pub fn with_text(self, text: impl Display) -> Self {
        self.with_styled(TextStyle::Plain, text)
    }

    pub fn with_styled(mut self, text_style: TextStyle, text: impl Display) -> Self {
        let style = text_style.to_ansi_style();
        let _ = write!(
            self.0,
            "{style}{}{style:#}",
            text::sanitize_controls(&secrets::redact(&text.to_string()))
        );
        self
    }

    pub fn with_line(mut self, other: Self) -> Self {
        self.0 += &other.0;
        self
    }

    pub(super) fn to_plain_text(&self) -> String {
        self.split_segments().map(|(_, text)| text).collect()
    }

    /// Returns a single row of at most `width` columns.
    pub(super) fn truncate_to_width(&self, mut width: usize) -> Self {
        let mut truncated = String::new();
        for (code, text) in self.split_segments() {
            truncated += code;
            if width > 0 {
                let text = text.replace(['\n', '\t'], " ");
                truncated += &truncate_text(&text, width);
                width = width.saturating_sub(text.width());
            }
        }
        Self(truncated)
    }

    /// Returns each style escape code with the text that follows it.
    fn split_segments(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = self.0.as_str();
        std::iter::from_fn(move || {
            let code_end = if rest.starts_with('\x1b') { rest.find('m')? + 1 } else { 0 };
            let (code, after) = rest.split_at(code_end);
            let text;
            (text, rest) = after.split_at(after.find('\x1b').unwrap_or(after.len()));
            (!code.is_empty() || !text.is_empty()).then_some((code, text))
        })
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn truncate_text(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        // U+FE0F widens the preceding character to two columns.
        used += if *c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn truncate_to_width_fits_one_row(
            texts in prop::collection::vec("[a m\\[\x1b\n\t日é\u{301}🎉]{0,12}", 0..5),
            width in 0..30usize,
        ) {
            let line = texts.iter().fold(Line::default(), |line, text| line.with_styled(TextStyle::Success, text));
            let visible = anstream::adapter::strip_str(&line.truncate_to_width(width).0).to_string();
            prop_assert!(visible.width() <= width && !visible.contains(char::is_control), "{visible:?}");
        }
    }
}
