//! Renders the README's screenshot from a real `cyclopsctl demo` and `cyclopsctl report`, each run on a
//! pseudo-terminal:
//!
//! ```sh
//! cargo build && cargo run --example readme_screenshot -- target/debug/cyclopsctl > docs/demo.svg
//! ```

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_support::terminal::Terminal;
use vt100::{Cell, Color, Screen};

const COLUMNS: u16 = 104;
const ROWS: u16 = 40;
const CELL_WIDTH: f32 = 8.4;
const CELL_HEIGHT: f32 = 19.0;
const MARGIN: f32 = 18.0;
const FONTS: &str = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

fn main() -> Result<()> {
    let program = std::env::args_os()
        .nth(1)
        .context("missing argument: the path of the cyclopsctl binary")?;
    let (program, directory) =
        (Path::new(&program).canonicalize()?, tempfile::Builder::new().prefix("demo-").tempdir()?);
    let start = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(&directory).env("PATH", "/usr/bin:/bin");
        Terminal::start(&command, COLUMNS, ROWS)
    };
    let mut demo = start(&["demo", "."]);
    let mid_run =
        demo.wait_until(|text| text.contains("Cycle 3 of 3") && text.contains("edit commonest.sh"));
    ensure!(demo.wait_for_exit() == 0, "the demo failed:\n{}", demo.get_text());
    let mut report = start(&["report"]);
    ensure!(report.wait_for_exit() == 0, "the report failed:\n{}", report.get_text());

    let (mut shapes, mut top) = (String::new(), 0.0);
    for (command_line, screen) in
        [("cyclopsctl demo .", mid_run), ("cyclopsctl report", report.get_screen())]
    {
        let (window, height) = render_window(command_line, &screen);
        shapes += &format!("<g transform=\"translate(0 {top})\">\n{window}</g>\n");
        top += height + MARGIN / 2.0;
    }
    let (width, height) = (get_column_x(COLUMNS) + MARGIN, top - MARGIN / 2.0);
    println!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width:.0} {height:.0}\" width=\"{width:.0}\" \
         font-family=\"{FONTS}\" font-size=\"14\" role=\"img\">\n\
         <title>The live view during cyclopsctl demo, and the report after it</title>\n{shapes}</svg>"
    );
    Ok(())
}

fn get_column_x(column: u16) -> f32 {
    MARGIN + f32::from(column) * CELL_WIDTH
}

/// Returns the window's SVG elements and its height.
fn render_window(command_line: &str, screen: &Screen) -> (String, f32) {
    let used = screen
        .rows(0, COLUMNS)
        .collect::<Vec<_>>()
        .iter()
        .rposition(|row| !row.is_empty())
        .unwrap_or(0) as u16
        + 1;
    let baseline = |row: u16| MARGIN + 14.0 + f32::from(row) * CELL_HEIGHT;
    let (width, height) =
        (get_column_x(COLUMNS) + MARGIN, f32::from(used + 1) * CELL_HEIGHT + 2.0 * MARGIN);
    let mut shapes = format!(
        "<rect width=\"{width:.0}\" height=\"{height}\" rx=\"8\" fill=\"#14181f\"/>\n\
         <text x=\"{MARGIN}\" y=\"{}\" fill=\"#c9a0f5\" font-weight=\"bold\">$ {command_line}</text>\n",
        baseline(0)
    );
    for row in 0..used {
        let cells: Vec<_> =
            (0..COLUMNS).filter_map(|column| Some((column, screen.cell(row, column)?))).collect();
        // Each word is positioned separately, so that columns align in any font.
        for word in cells.chunk_by(|(_, a), (_, b)| {
            (format_fill_attributes(a), classify_cell(a))
                == (format_fill_attributes(b), classify_cell(b))
        }) {
            let ((column, first), y) = (word[0], baseline(row + 1));
            let (left, width, paint) = (
                get_column_x(column),
                word.len() as f32 * CELL_WIDTH,
                format_fill_attributes(first),
            );
            let bar = |opacity| {
                format!(
                    "<rect x=\"{left:.1}\" y=\"{}\" width=\"{width:.1}\" height=\"10\" {paint} opacity=\"{opacity}\"/>\n",
                    y - 10.0
                )
            };
            shapes += &match classify_cell(first) {
                CellKind::Blank => continue,
                CellKind::FullBar => bar(1.0),
                CellKind::EmptyBar => bar(0.25),
                CellKind::Text => {
                    let text: String = word.iter().map(|(_, cell)| cell.contents()).collect();
                    let text = text.replace('&', "&amp;").replace('<', "&lt;");
                    format!("<text x=\"{left:.1}\" y=\"{y}\" {paint}>{text}</text>\n")
                }
            };
        }
    }
    (shapes, height)
}

#[derive(PartialEq)]
enum CellKind {
    Blank,
    FullBar,
    EmptyBar,
    Text,
}

fn classify_cell(cell: &Cell) -> CellKind {
    match cell.contents().trim() {
        "" => CellKind::Blank,
        "█" => CellKind::FullBar,
        "░" => CellKind::EmptyBar,
        _ => CellKind::Text,
    }
}

fn format_fill_attributes(cell: &Cell) -> String {
    let color = match cell.fgcolor() {
        Color::Idx(1) => "#ff7b72",
        Color::Idx(2) => "#6fd08c",
        Color::Idx(3) => "#e3b341",
        Color::Idx(6) => "#5cc8dc",
        _ if cell.dim() => "#8590a0",
        _ => "#e2e8f0",
    };
    format!("fill=\"{color}\"{}", if cell.bold() { " font-weight=\"bold\"" } else { "" })
}
