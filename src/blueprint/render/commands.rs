//! Renders the commands of a command-line interface.

use super::markdown::{
    Page, escape_text, format_code, format_fields, format_paragraphs, format_table, join_text,
};
use crate::blueprint::model::Command;

pub fn render_page(commands: &[Command]) -> String {
    let mut page = Page::new("Commands");
    for command in commands {
        page.push_heading(&format_code(&command.name));
        page.push_block(&format_paragraphs(&command.summary));
        let flags = command
            .flags
            .iter()
            .map(|flag| [format_code(&flag.name), escape_text(&flag.description)]);
        page.push_block(&format_table(["Flag", "Effect"], flags));
        let codes = command
            .exit_codes
            .iter()
            .map(|status| [status.code.to_string(), escape_text(&status.description)]);
        page.push_block(&format_table(["Exit code", "Meaning"], codes));
        page.push_block(&format_fields([("Requirements", join_text(&command.requirements))]));
    }
    page.into_string()
}
