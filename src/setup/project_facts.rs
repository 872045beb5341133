//! The project-wide facts in a planning reply, which go into the context file.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::{files, limits, prompts, secrets, text};

const MAX_FACT_COUNT: usize = 10;
const MAX_FACT_CHARS: usize = 300;

/// Invalid facts are skipped, since a repair would cost a turn.
pub fn parse_facts(response: &Value) -> Vec<String> {
    let facts = response["facts"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let facts = facts.map(|fact| text::collapse_whitespace(&secrets::redact(fact)));
    let facts = facts.filter(|fact| !fact.is_empty()).take(MAX_FACT_COUNT);
    facts.map(|fact| text::truncate_line(&fact, MAX_FACT_CHARS)).collect()
}

/// Appends the `facts` that the context file at `path` does not contain.
pub fn append_facts(path: &Path, facts: &[String]) -> Result<()> {
    if facts.is_empty() {
        return Ok(());
    }
    let context = files::read_text(path, limits::MAX_PROMPT_FILE_BYTES)?;
    let context = context.as_deref().unwrap_or(prompts::AI_CONTEXT);
    let new_facts = facts.iter().filter(|fact| !context.contains(fact.as_str()));
    let list: String = new_facts.flat_map(|fact| ["- ", fact.as_str(), "\n"]).collect();
    if list.is_empty() {
        return Ok(());
    }
    files::write_atomic(path, &[context.trim_end(), "\n\n", &list])
}
