//! Extracts JSON from a model's reply, whether bare, in a code fence or surrounded by prose.
//!
//! Code fences are ignored, since a JSON string may contain one. Parsing is attempted at each
//! opening bracket, and the search resumes where that attempt ended or failed.

use serde_json::Value;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ExtractError {
    #[error("the reply contains no JSON")]
    NoJson,
    #[error("the reply is truncated inside its JSON")]
    Truncated,
    #[error("the reply's JSON is invalid: {0}")]
    Invalid(String),
}

/// Returns the longest object or array in `reply`, but never a valid fragment of an invalid one.
pub fn extract_json(reply: &str) -> Result<Value, ExtractError> {
    let (mut max_length, mut best) = (0, Err(ExtractError::NoJson));
    let reply = reply.trim_start();
    let mut rest = reply;
    while let Some(start) = rest.find(['{', '[']) {
        let candidate = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(candidate).into_iter::<Value>();
        let (length, parsed) = match values.next() {
            Some(Ok(value)) => (values.byte_offset(), Ok(value)),
            Some(Err(error)) if !error.is_eof() => (
                measure_valid_prefix(candidate, &error),
                Err(ExtractError::Invalid(error.to_string())),
            ),
            _ => (candidate.len(), Err(ExtractError::Truncated)),
        };
        rest = &candidate[length..];
        let is_fragment = parsed.is_ok()
            && best.is_err()
            && max_length > 0
            && rest.trim_start().starts_with([',', ']', '}']);
        // Require a string, to skip brackets in prose such as links, footnotes and checkboxes.
        let has_key = candidate[..length].contains('"')
            || candidate.len() == reply.len() && parsed.is_ok() && rest.trim().is_empty();
        if length >= max_length && has_key && !is_fragment {
            (max_length, best) = (length, parsed);
        }
    }
    best
}

/// Returns the number of bytes of `text` that precede `error`, and at least 1.
fn measure_valid_prefix(text: &str, error: &serde_json::Error) -> usize {
    let earlier_lines: usize =
        text.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
    text.floor_char_boundary((earlier_lines + error.column()).saturating_sub(1)).max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn extract_json_skips_fences_and_prose() {
        let expected = json!({"tasks": [{"details": "Run:\n```json\n{\"a\": 1}\n```"}]});
        for template in [
            "@",
            "```json\n@\n```",
            "I read [the PRD](prd.md) [1] and {some} files.\n\n@\n\nThat's all :-]",
            "In the form {\"tasks\": [...]}:\n@",
            "For example {\"tasks\": []}, so: @.",
        ] {
            assert_eq!(
                extract_json(&template.replace('@', &expected.to_string())),
                Ok(expected.clone()),
                "{template}"
            );
        }
        assert_eq!(extract_json(" []\n"), Ok(json!([])));
    }

    #[test]
    fn extract_json_rejects_fragments_of_invalid_json() {
        let fragment =
            r#"[{"id": 2, "title": "A whole and rather long list inside the broken object"}]"#;
        std::assert_matches!(
            extract_json(&format!(r#"{{"a": oops, "tasks": {fragment}}}"#)),
            Err(ExtractError::Invalid(_))
        );
        assert_eq!(
            extract_json(&format!(r#"{{"tasks": {fragment}"#)),
            Err(ExtractError::Truncated)
        );
        assert_eq!(extract_json("Which database [1] do you want?"), Err(ExtractError::NoJson));
        assert_eq!(extract_json(&"[".repeat(1_000_000)), Err(ExtractError::NoJson));
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn extract_json_rejects_every_truncated_reply(texts: Vec<String>, end: prop::sample::Index) {
            let expected = json!({"tasks": texts.iter().map(|text| json!({"title": text})).collect::<Vec<_>>()});
            let reply = format!("Here it is:\n```json\n{expected:#}");
            prop_assert_eq!(extract_json(&reply), Ok(expected));
            prop_assert!(extract_json(&reply[..reply.floor_char_boundary(end.index(reply.len()))]).is_err());
        }

        #[test]
        fn extract_json_returns_only_objects_and_arrays(reply in r#"[\[\]{}":,\\\n é1a]{0,40}"#) {
            prop_assert!(extract_json(&reply).map_or(true, |value| value.is_object() || value.is_array()));
        }
    }
}
