//! Pure validation rules for the handover marker and the context file.

use crate::handover::Marker;
use crate::tasks::{Tag, TaskId};
use crate::text;

/// Headings in the Python tool's context files, which an update must preserve.
const PROTECTED_HEADINGS: [&str; 3] =
    ["Rules (DO NOT UPDATE)", "Implementation Phase Rules", "Update Phase Rules"];
/// Below this word count, a rewrite can halve a context file without losing information.
const MIN_CONTEXT_WORDS: usize = 40;

/// Which tasks the new handover may name.
#[derive(Clone, Copy)]
pub enum Successor {
    AnyReady,
    Sequential,
    /// The user changed the queue during the update, so the agent may have read an earlier version.
    AnyOther,
}

/// `marker` is the handover's current marker, or its parse error.
pub fn find_handover_error(
    task: &TaskId,
    tag: &Tag,
    marker: Result<Marker, String>,
    successor: Successor,
) -> Option<String> {
    let marker = match marker {
        Ok(marker) => marker,
        Err(cause) => return Some(format!("the handover {cause}")),
    };
    let (named, next) = (&marker.task, tag.select_next_task().task().map(|next| &next.id));
    if let Some(other) = marker.tag.filter(|other| *other != text::collapse_whitespace(&tag.name)) {
        return Some(format!("the handover is for tag {other}, not {}", tag.name));
    }
    match (successor, next) {
        _ if named == task => Some(format!("the handover still names task {task}")),
        (Successor::AnyOther, _) if *named == TaskId::NONE || tag.get(named).is_some() => None,
        (_, Some(next)) if *named == TaskId::NONE => {
            Some(format!("the handover names no task, but task {next} is ready"))
        }
        (_, None) if *named == TaskId::NONE => None,
        (Successor::Sequential, Some(next)) if named != next => {
            Some(format!("the handover names task {named}, but the next in sequence is {next}"))
        }
        _ => tag
            .get_ready_task(named)
            .err()
            .map(|reason| format!("the handover names a task that is not ready: {reason}")),
    }
}

/// Describes the change from `before` to `after` if it discards the context file's contents.
pub fn detect_context_loss(before: &str, after: Option<&str>) -> Option<String> {
    let Some(after) = after else { return Some("was deleted".into()) };
    let [old_count, new_count] = [before, after].map(|text| text.split_whitespace().count());
    if (old_count > 0 && new_count == 0)
        || (old_count >= MIN_CONTEXT_WORDS && new_count * 10 < old_count * 6)
    {
        return Some(format!("was reduced from {old_count} words to {new_count}"));
    }
    let lost = PROTECTED_HEADINGS
        .iter()
        .find(|heading| before.contains(*heading) && !after.contains(*heading));
    lost.map(|heading| format!("lost its section \"{heading}\""))
}

#[cfg(test)]
mod tests {
    use super::Successor::*;
    use super::*;
    use crate::tasks::test_tag;

    #[test]
    fn handover_marker_must_name_another_ready_task() {
        for (tasks, handover, successor, expected) in [
            ("1:done 2:pending 3:pending", "# Task ID: 3", AnyReady, ""),
            ("1:done 2:pending 3:pending", "# Task ID: 3", Sequential, "the next in sequence is 2"),
            (
                "1:done 2:pending",
                "# Task ID: 1\nReworded, with a new date",
                AnyReady,
                "still names task 1",
            ),
            ("1:done 2:pending", "# Task ID: 0", AnyReady, "but task 2 is ready"),
            ("1:done 2:pending", "# Task ID: 999", AnyReady, "has no task 999"),
            ("1:done 2:cancelled 3:pending", "# Task ID: 2", AnyReady, "task 2 is cancelled"),
            ("1:done 2:cancelled 3:pending", "# Task ID: 2", AnyOther, ""),
            (
                "1:done 2:pending:3 3:pending",
                "# Task ID: 2",
                AnyReady,
                "task 2 has unmet dependencies: 3",
            ),
            ("1:done 2:pending", "# Task ID: 2\n# Tag: other", AnyReady, "is for tag other"),
            ("1:done 2:pending", "All done!", AnyReady, "has no `# Task ID: N` line"),
            ("1:done", "# Task ID: 0", Sequential, ""),
            ("1:blocked 2:pending:1", "# Task ID: 0", AnyReady, ""),
        ] {
            let error = find_handover_error(
                &TaskId::Number(1),
                &test_tag(tasks),
                Marker::parse(handover),
                successor,
            )
            .unwrap_or_default();
            assert!(
                error.contains(expected) && error.is_empty() == expected.is_empty(),
                "{tasks}, {handover:?}: {error}"
            );
        }
    }

    #[test]
    fn context_loss_is_detected_but_edits_are_accepted() {
        let long = "fact ".repeat(100);
        for (before, after, expected) in [
            ("hand-written, no headings", Some("other words"), None),
            (&*long, Some(&long[..350]), None),
            (&*long, Some(&long[..250]), Some("was reduced from 100 words to 50")),
            ("one fact", Some(" \n"), Some("was reduced from 2 words to 0")),
            ("one fact", None, Some("was deleted")),
            (
                "## Update Phase Rules",
                Some("## Rules for it"),
                Some("lost its section \"Update Phase Rules\""),
            ),
        ] {
            assert_eq!(detect_context_loss(before, after).as_deref(), expected);
        }
    }
}
