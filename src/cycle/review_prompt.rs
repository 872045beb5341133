//! The prompt of a review. It contains no text that the implementing agent addressed to anyone.

use anyhow::Result;
use minijinja::{context, value::Serde};

use crate::evidence::Finding;
use crate::requirements::Requirements;
use crate::tasks::{Queue, TaskId};
use crate::workspace::{CheckpointStore, PathChange};
use crate::{git, handover, prompts, secrets, text};

const MAX_DIFF_CHARS: usize = 200_000;
/// Enough for a file's header. A diff of more files than fit at this size omits some.
const MIN_FILE_DIFF_CHARS: usize = 400;
const TASK_FIELDS: [(&str, &str); 5] = [
    ("Title", "title"),
    ("Description", "description"),
    ("Details", "details"),
    ("Test strategy", "testStrategy"),
    ("Acceptance command", "acceptance"),
];

/// Omits statuses and their reasons, which an agent can set. `prd` is the text of the PRD.
pub fn format_task(prd: &str, queue: &Queue, tag: &str, task: &TaskId) -> Result<String> {
    let record = queue.parse_entry_record(&queue.get_entry(tag, task)?)?;
    let mut paragraphs = Vec::new();
    let subtasks = record.iter_subtasks().map(|subtask| ("Subtask. ", subtask));
    for (mut prefix, record) in [("", record.clone())].into_iter().chain(subtasks) {
        for (label, key) in TASK_FIELDS {
            // `tasks add` uses the title as the default description.
            let is_duplicate =
                key == "description" && record.get_text(key) == record.get_text("title");
            if let Some(value) = record.get_text(key).filter(|_| !is_duplicate) {
                paragraphs.push(format!("{}{label}: {value}", std::mem::take(&mut prefix)));
            }
        }
    }
    let requirements =
        Requirements::parse(prd).format_cited(&record.join_texts(), handover::escape_markdown);
    if !requirements.is_empty() {
        paragraphs.push(format!(
            "### Cited requirements\n\nThis is their text before the agent started. Other tasks may implement parts of them.\n\n{requirements}"
        ));
    }
    Ok(paragraphs.join("\n\n"))
}

/// Omits credential files and PEM private keys, since the reviewer may be another vendor's model.
pub fn format_file_diff(checkpoints: &CheckpointStore, change: &PathChange) -> Result<String> {
    if git::has_credential_name(&change.path.to_path()) {
        let path = text::collapse_whitespace(&change.path.to_string());
        return Ok(format!(
            "{} credential file {path}; its contents are omitted\n",
            change.get_kind()
        ));
    }
    let diff = checkpoints.format_diff(std::slice::from_ref(change))?;
    let mut is_in_key = false;
    let lines = diff.split_inclusive('\n').filter(|line| {
        let content = line.get(1..).unwrap_or_default().trim();
        let is_base64 =
            content.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        let is_key_data = is_in_key && is_base64;
        is_in_key =
            is_key_data || (content.starts_with("-----BEGIN ") && content.contains("PRIVATE KEY"));
        !is_key_data
    });
    Ok(lines.collect())
}

pub struct ReviewPrompt<'a> {
    pub task: &'a TaskId,
    pub task_text: &'a str,
    pub notes: Vec<String>,
    pub findings: &'a [Finding],
    /// The unified diff of each changed file.
    pub file_diffs: Vec<String>,
}

impl ReviewPrompt<'_> {
    pub fn render(self) -> Result<String> {
        // Truncation could split a secret, which redaction would then miss.
        let file_diffs: Vec<_> =
            self.file_diffs.iter().map(|diff| secrets::redact(diff).into_owned()).collect();
        let diff = join_file_diffs(&file_diffs, MAX_DIFF_CHARS);
        let fence_output = |finding: &Finding| {
            let output = finding.output.as_deref().map(prompts::wrap_in_code_fence);
            serde_json::json!({"message": finding.message, "output": output})
        };
        let prompt = prompts::REVIEW.render(context! {
            id => self.task.to_string(),
            task => self.task_text.to_owned(),
            notes => self.notes,
            findings => Serde(self.findings.iter().map(fence_output).collect::<Vec<_>>()),
            is_truncated => diff != file_diffs.concat(),
            diff => (!diff.is_empty()).then(|| prompts::wrap_in_code_fence(&diff)),
        })?;
        Ok(secrets::redact(&prompt).into_owned())
    }
}

/// Shortens the longest diffs first, so that a large file cannot displace a small change.
fn join_file_diffs(diffs: &[String], max_chars: usize) -> String {
    let mut lengths: Vec<_> = diffs.iter().map(|diff| diff.chars().count()).collect();
    lengths.sort_unstable();
    let mut remaining = max_chars;
    let share = lengths.iter().enumerate().find_map(|(index, length)| {
        let share = remaining / (lengths.len() - index);
        remaining = remaining.saturating_sub(*length);
        (*length > share).then_some(share.max(MIN_FILE_DIFF_CHARS))
    });
    let shortened =
        diffs.iter().map(|diff| text::truncate_middle(diff, share.unwrap_or(max_chars)));
    // The notice of each omission adds to the length.
    text::truncate_middle(&shortened.collect::<String>(), max_chars + max_chars / 8).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn join_file_diffs_preserves_small_diffs_between_large_ones() {
        let diffs = ["a".repeat(50_000), "-assert x\n".into(), "b".repeat(50_000)];
        let joined = join_file_diffs(&diffs, 2000);
        assert!(joined.contains("a-assert x\nb") && joined.len() < 2250, "{joined}");
        assert_eq!(join_file_diffs(&diffs, 100_010), diffs.concat());
        assert!(join_file_diffs(&vec!["c".repeat(500); 1000], 2000).len() < 2300);
    }
}
