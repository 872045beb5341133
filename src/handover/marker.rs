//! Parses the `# Task ID:` and `# Tag:` lines.

use super::markdown::{self, Line};
use crate::tasks::TaskId;

#[derive(Debug, Clone, PartialEq)]
pub struct Marker {
    /// `TaskId::NONE` if no task is ready.
    pub task: TaskId,
    pub tag: Option<String>,
}

impl Marker {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut lines, _) = markdown::parse_lines(text);
        // Ignore markers in code blocks, unless there is no marker outside one.
        if lines.iter().any(|line| !line.is_code && parse_field(line, "taskid").is_some()) {
            lines.retain(|line| !line.is_code);
        }
        let id = |value: &str| {
            value.split_whitespace().next()?.trim_matches(['*', '`', '#', '.', ',']).parse().ok()
        };
        let task = find_unique_value(&lines, "taskid", "tasks", id)?
            .ok_or("has no `# Task ID: N` line")?;
        let tag = find_unique_value(&lines, "tag", "tags", |value| {
            (!value.is_empty()).then(|| value.to_owned())
        })?;
        Ok(Self { task, tag })
    }
}

/// Returns the value if `line` is a level-1 heading of the form `name: value`.
fn parse_field<'a>(line: &Line<'a>, name: &str) -> Option<&'a str> {
    let (1, title) = line.parse_heading()? else { return None };
    let (label, value) = title.split_once(':')?;
    let letters = label.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase());
    letters.eq(name.chars()).then(|| value.trim_start_matches('*').trim())
}

fn find_unique_value<T: PartialEq + std::fmt::Display>(
    lines: &[Line],
    name: &str,
    plural: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let mut found =
        lines.iter().filter_map(|line| Some((line.number, parse(parse_field(line, name)?)?)));
    let Some((line, first)) = found.next() else { return Ok(None) };
    match found.find(|(_, other)| *other != first) {
        Some((other_line, other)) => Err(format!(
            "names two {plural}: {first} on line {line}, and {other} on line {other_line}"
        )),
        None => Ok(Some(first)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn marker_parses_formatting_variants() {
        for (text, expected) in [
            ("# Task ID: 7", "7"),
            ("Title\r\n\r\n#task  id:7 \r\n", "7"),
            ("Title\r# Task ID: 7\rMore", "7"),
            ("  # **Task ID:** `TASK-007` (the parser)", "TASK-007"),
            ("# Task ID: 7\n# Task ID: 007", "7"),
            ("```\n# Task ID: 3\n```\n# Task ID: 7", "7"),
            ("```markdown\n# Task ID: 7\n```", "7"),
            ("## Task ID: 7", "has no `# Task ID: N` line"),
            ("# Task ID:", "has no `# Task ID: N` line"),
            ("# Task ID: 7\n\n# Task ID: 8", "names two tasks: 7 on line 1, and 8 on line 3"),
            ("# Task ID: 7\n# Tag: a\n# Tag: b", "names two tags: a on line 2, and b on line 3"),
        ] {
            let found = Marker::parse(text)
                .map_or_else(|message| message, |marker| marker.task.to_string());
            assert_eq!(found, expected, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn escaped_text_preserves_marker_and_notes(
            fragments in prop::collection::vec("# Task ID: 9|# Tag: x|## Notes|```|````|~~~|\n|\n|\r|\r\n| |\u{feff}|é|#", 0..24),
        ) {
            let escaped = markdown::escape_markdown(&fragments.concat());
            let text = format!("{escaped}\n# Task ID: 7\n## Notes\n{escaped}\n## End\n");
            prop_assert_eq!(Marker::parse(&text), Ok(Marker { task: TaskId::Number(7), tag: None }));
            prop_assert_eq!(markdown::extract_notes(&text), Some(escaped.trim().to_owned()));
        }
    }
}
