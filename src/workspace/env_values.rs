//! Finds the values that a rewrite of a `.env` file lost, and merges them back.

use std::collections::HashMap;

use bstr::ByteSlice;

/// The changes that count as the loss of a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    DeletedOrChanged,
    /// For the time between two runs, in which the user may have replaced a key.
    Deleted,
}

/// One line, or several if a quoted value spans them.
struct Statement<'a> {
    text: &'a [u8],
    /// The name and the unquoted value.
    assignment: Option<(&'a [u8], &'a [u8])>,
}

/// Returns `old` with the assignments of `new` that lose no value, and the names of the lost
/// values, unless there are none.
pub fn merge_lost_values(old: &[u8], new: &[u8], loss: Loss) -> Option<(Vec<u8>, Vec<String>)> {
    let [old_statements, new_statements] = [old, new].map(parse_statements);
    let [old_values, new_values] = [&old_statements, &new_statements].map(|statements| {
        let assignments = statements.iter().filter_map(|statement| {
            statement.assignment.map(|(name, value)| (name, (value, statement.text)))
        });
        assignments.collect::<HashMap<_, _>>()
    });
    let is_lost = |name: &[u8]| {
        let (old, new) = (old_values[name].0, new_values.get(name).map_or(&[][..], |new| new.0));
        !old.is_empty() && old != new && (new.is_empty() || loss == Loss::DeletedOrChanged)
    };
    let (mut lines, mut lost_names) = (Vec::new(), Vec::new());
    for Statement { text, assignment } in &old_statements {
        lines.push(match *assignment {
            Some((name, _)) if is_lost(name) => {
                lost_names.push(name.to_str_lossy().into_owned());
                *text
            }
            Some((name, _)) => {
                let changed = new_values.get(name).filter(|new| new.0 != old_values[name].0);
                changed.map_or(*text, |new| new.1)
            }
            None => *text,
        });
    }
    let added = new_statements.iter().filter(|statement| {
        statement.assignment.is_some_and(|(name, _)| !old_values.contains_key(name))
    });
    let mut merged = Vec::new();
    for line in lines.into_iter().chain(added.map(|statement| statement.text)) {
        if !merged.is_empty() && !merged.ends_with(b"\n") {
            merged.push(b'\n');
        }
        merged.extend_from_slice(line);
    }
    (!lost_names.is_empty()).then_some((merged, lost_names))
}

fn parse_statements(mut rest: &[u8]) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    while !rest.is_empty() {
        let find_line_end =
            |start: usize| rest[start..].find_byte(b'\n').map_or(rest.len(), |end| start + end + 1);
        let (mut end, mut assignment) = (find_line_end(0), None);
        if let Some((name, value)) = rest[..end].split_once_str("=")
            && let Some(name) = parse_name(name)
        {
            let start = end - value.trim_ascii_start().len();
            let value = match find_closing_quote(&rest[start..]).filter(|_| start < end) {
                Some(length) => {
                    end = find_line_end(start + length);
                    &rest[start + 1..start + length]
                }
                None => value.split_once_str(" #").map_or(value, |(value, _)| value).trim_ascii(),
            };
            assignment = Some((name, value));
        }
        statements.push(Statement { text: &rest[..end], assignment });
        rest = &rest[end..];
    }
    statements
}

fn parse_name(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    let name = text.strip_prefix(b"export ").unwrap_or(text).trim_ascii();
    let is_valid = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    (!name.is_empty() && name.iter().all(is_valid)).then_some(name)
}

/// Returns the index of the quote that closes the one at the start of `text`.
fn find_closing_quote(text: &[u8]) -> Option<usize> {
    let quote = *text.first().filter(|byte| b"\"'".contains(byte))?;
    (1..text.len()).find(|index| text[*index] == quote && text[index - 1] != b'\\')
}
