//! File names, titles and identifiers shared by the renderers.

use crate::blueprint::model::{Design, Engine};
use crate::text;

pub fn get_schema_file_name(engine: Engine) -> &'static str {
    if engine == Engine::DocumentStore { "database.json" } else { "database.sql" }
}

pub fn get_title(design: &Design) -> String {
    match sanitize_line(&design.understanding.title) {
        title if title.is_empty() => sanitize_line(&text::truncate_line(&design.idea, 60)),
        title => title,
    }
}

/// Collapses whitespace in `text`, and replaces control characters and noncharacters.
pub fn sanitize_line(text: &str) -> String {
    let is_noncharacter = |c| matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    text::sanitize_controls(&text::collapse_whitespace(text)).replace(is_noncharacter, "\u{fffd}")
}

/// Returns a replacement for a `name` that a format rejects. The hash suffix prevents collisions.
pub fn make_substitute_name(name: &str) -> String {
    let sanitize_char = |c: char| if c.is_alphanumeric() && c.len_utf16() == 1 { c } else { '_' };
    let mut stem: String = name.chars().map(sanitize_char).collect();
    stem.truncate(stem.floor_char_boundary(40));
    format!("{stem}_{}", &text::hash_sha256(name)[..8])
}
