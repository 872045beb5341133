//! Tables: aligned columns on a terminal, and tab-separated text in a pipe.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use unicode_width::UnicodeWidthStr;

use super::line::{Line, TextStyle, truncate_text};
use crate::{secrets, text};

const COLUMN_GAP: &str = "  ";
const MIN_COLUMN_WIDTH: usize = 3;

#[derive(Clone, Copy)]
pub enum Layout {
    Fitted { width: usize },
    Plain,
}

impl Layout {
    pub fn for_stdout() -> Self {
        if !io::stdout().is_terminal() {
            return Self::Plain;
        }
        Self::Fitted {
            width: terminal_size::terminal_size().map_or(80, |(width, _)| width.0.into()),
        }
    }
}

/// Stores the rows as tab-separated text, so that `Layout::Plain` needs no conversion.
pub struct Table {
    text: String,
    styles: Vec<TextStyle>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self { text: headings.join("\t") + "\n", styles: vec![TextStyle::Bold] }
    }

    pub fn add_row(&mut self, style: TextStyle, cells: &[&dyn Display]) {
        for cell in cells {
            let start = self.text.len();
            let _ = write!(self.text, "{cell}");
            if self.text[start..].contains(['\t', '\n', '\r']) {
                let flat = text::collapse_whitespace(&self.text.split_off(start));
                self.text += &flat;
            }
            self.text.push('\t');
        }
        self.text.pop();
        self.text.push('\n');
        self.styles.push(style);
    }

    pub fn print(&self, layout: Layout) -> io::Result<()> {
        let text = secrets::redact(&self.text);
        let text = text::sanitize_controls(&text);
        match layout {
            Layout::Plain => io::stdout().write_all(text.as_bytes()),
            Layout::Fitted { width } => {
                let lines = align_columns(&text, width)
                    .zip(&self.styles)
                    .map(|(line, style)| format!("{}\n", Line::from_styled(*style, line)));
                anstream::stdout().write_all(lines.collect::<String>().as_bytes())
            }
        }
    }
}

fn align_columns(text: &str, max_width: usize) -> impl Iterator<Item = String> {
    let mut widths = Vec::new();
    for (column, cell) in text.lines().flat_map(|line| line.split('\t').enumerate()) {
        widths.resize(widths.len().max(column + 1), 0);
        widths[column] = widths[column].max(cell.width().min(max_width));
    }
    while widths.iter().sum::<usize>() + COLUMN_GAP.len() * (widths.len() - 1) > max_width {
        match widths.iter_mut().max() {
            Some(widest) if *widest > MIN_COLUMN_WIDTH => *widest -= 1,
            _ => break,
        }
    }
    text.lines().map(move |line| {
        let cells = line.split('\t').zip(&widths).map(|(cell, width)| {
            let cell = truncate_text(cell, *width);
            format!("{cell}{}{COLUMN_GAP}", " ".repeat(width.saturating_sub(cell.width())))
        });
        cells.collect::<String>().trim_end().to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn align_columns_shrinks_widest_column_by_display_width() {
        let lines: Vec<_> =
            align_columns("ID\tTitle\tStatus\n1\t日本語のとても長い題名\tdone\n", 21).collect();
        assert_eq!(lines, ["ID  Title      Status", "1   日本語の…  done"]);
    }
}
