//! A reviewer's verdict, and the parser of its reply.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{json_extract, text};

const MAX_COMMENTS: usize = 20;
const MAX_COMMENT_CHARS: usize = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    Reject,
    /// Treated as no verdict.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    #[serde(rename = "verdict")]
    pub decision: Decision,
    /// The reviewer's own findings, one line each.
    pub comments: Vec<String>,
}

impl Verdict {
    /// The error is a sentence for the reviewer and the user.
    pub fn parse_reply(reply: &str) -> Result<Self, String> {
        // One of the two may be quoted from the diff, which the implementing agent controls.
        let lowercase = reply.to_lowercase();
        let contains_string = |word: &str, suffix: &str| {
            ["", suffix].iter().any(|suffix| lowercase.contains(&format!("\"{word}{suffix}\"")))
        };
        if contains_string("approve", "d") && contains_string("reject", "ed") {
            return Err("the reply contains both verdicts".into());
        }
        let value = json_extract::extract_json(reply).map_err(|error| error.to_string())?;
        let decision = match value["verdict"].as_str().map(text::normalize_keyword).as_deref() {
            Some("approve" | "approved") => Decision::Approve,
            Some("reject" | "rejected") => Decision::Reject,
            _ => return Err("the reply has no `verdict` that is approve or reject".into()),
        };
        let findings = match &value["findings"] {
            Value::Null => &[],
            Value::Array(findings) => findings.as_slice(),
            finding => std::slice::from_ref(finding),
        };
        let comments = findings.iter().map(|finding| {
            let comment = finding.as_str().map_or_else(|| finding.to_string(), Into::into);
            text::truncate_line(&comment, MAX_COMMENT_CHARS)
        });
        let comments = comments.filter(|comment| !comment.is_empty()).take(MAX_COMMENTS);
        Ok(Self { decision, comments: comments.collect() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::Decision::*;
    use super::*;

    #[test]
    fn parse_reply_accepts_only_one_explicit_verdict() {
        for (reply, expected) in [
            (r#"{"verdict": "approve", "findings": []}"#, Some((Approve, 0))),
            ("I read it.\r\n```json\r\n{\"verdict\": \" Approved\"}\r\n```", Some((Approve, 0))),
            (r#"{"verdict": "REJECT", "findings": "A stub."}"#, Some((Reject, 1))),
            (r#"{"verdict": "reject", "findings": [{"file": "a"}, " ", "b"]}"#, Some((Reject, 2))),
            (r#"{"verdict": "reject", "findings": ["It prints \"approve\"."]}"#, Some((Reject, 1))),
            ("I approve.", None),
            ("", None),
            (r#"{"verdict": "approve with changes"}"#, None),
            (r#"{"verdict": true}"#, None),
            (r#"["approve"]"#, None),
            (r#"{"verdict": "approve", "findings": ["#, None),
            (r#"{"verdict": "reject", "verdict": "approve"}"#, None),
            (r#"It has {"verdict": "approve", "findings": []}. {"verdict": "rejected"}"#, None),
        ] {
            let verdict = Verdict::parse_reply(reply).ok();
            let actual = verdict.map(|verdict| (verdict.decision, verdict.comments.len()));
            assert_eq!(actual, expected, "{reply}");
        }
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn parse_reply_never_approves_rejection(prose: String, findings: Vec<String>) {
            let quoted = json!({"verdict": "approve", "findings": findings, "padding": prose});
            let reply = format!("{prose}{quoted}\n{}", json!({"verdict": "reject"}));
            prop_assert!(!Verdict::parse_reply(&reply).is_ok_and(|verdict| verdict.decision == Approve));
        }
    }
}
