//! Parsers for argument values.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};

use crate::limits::{MAX_PROMPT_FILE_BYTES, MIB};
use crate::tasks::Score;
use crate::{files, secrets, text};

/// Returns the redacted text of the file at `path`, or of stdin if `path` is `-`.
pub fn read_text_argument(path: &Path) -> anyhow::Result<String> {
    let (text, source) = if path == Path::new("-") {
        let text = io::read_to_string(io::stdin().take(MAX_PROMPT_FILE_BYTES + 1))
            .context("cannot read stdin")?;
        ensure!(
            text.len() as u64 <= MAX_PROMPT_FILE_BYTES,
            "stdin is larger than the limit of {} MiB",
            MAX_PROMPT_FILE_BYTES / MIB
        );
        (text, "stdin".to_owned())
    } else {
        let (text, source) = (files::read_text(path, MAX_PROMPT_FILE_BYTES)?, path.display());
        (text.with_context(|| format!("{source} does not exist"))?, source.to_string())
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    trim_non_blank(&secrets::redact(&text)).with_context(|| format!("{source} is empty"))
}

pub fn parse_title(input: &str) -> Result<String, &'static str> {
    trim_non_blank(&text::collapse_whitespace(input)).ok_or("a title cannot be empty")
}

pub fn parse_score(input: &str) -> Result<Score, &'static str> {
    let number = input.trim().parse::<u8>().ok();
    number
        .and_then(|score| Score::from_json(&score.into()))
        .ok_or("expected an integer from 1 to 10")
}

pub fn parse_reason(text: &str) -> Result<String, &'static str> {
    trim_non_blank(text).ok_or("a reason cannot be empty")
}

pub fn trim_non_blank(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
