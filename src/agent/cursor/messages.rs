//! Decodes the SDK's run messages into turn events, and deduplicates them across reconnects.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use crate::agent::TurnEvent;
use crate::events::{Activity, Todo, Usage};
use crate::{secrets, text};

#[derive(Default)]
pub struct MessageDecoder {
    /// Text of the last `status` message, the fallback error message of a failed run.
    pub status_text: String,
    /// Number of messages decoded since the start of the run or of its replay.
    pub message_count: usize,
    first_message: Option<Value>,
    /// True between a reconnect and the next message.
    has_reconnected: bool,
    /// Byte offset in the run's text output. It is below `delivered_bytes` during a replay.
    text_offset: usize,
    delivered_bytes: usize,
    usage: Usage,
    started_calls: HashSet<String>,
    ended_calls: HashSet<String>,
}

impl MessageDecoder {
    pub fn mark_reconnected(&mut self) {
        self.has_reconnected = true;
    }

    pub fn decode_message(&mut self, kind: &str, message: &Value) -> Vec<TurnEvent> {
        // The pinned bridge resumes a live run at the point of disconnection, but replays a stored
        // run
        // from the start. A replay begins with a `request` message or with `first_message`.
        let is_replay_start = kind == "request" || self.first_message.as_ref() == Some(message);
        if std::mem::take(&mut self.has_reconnected) && is_replay_start {
            (self.message_count, self.text_offset, self.usage) = Default::default();
        }
        self.message_count += 1;
        self.first_message.get_or_insert_with(|| message.clone());
        let activities = match kind {
            "assistant" => self.decode_text(message).into_iter().collect(),
            "tool_call" => self.decode_tool_call(message),
            "thinking" | "task" => vec![Activity::Working],
            "usage" => {
                self.usage += parse_usage(&message["usage"]).unwrap_or_default();
                return vec![TurnEvent::Usage(self.usage)];
            }
            "status" => {
                self.status_text = message["message"].as_str().unwrap_or_default().to_owned();
                Vec::new()
            }
            _ => Vec::new(),
        };
        activities.into_iter().map(TurnEvent::Activity).collect()
    }

    fn decode_text(&mut self, message: &Value) -> Option<Activity> {
        let blocks = message["message"]["content"].as_array()?;
        let mut text: String = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        let duplicate_bytes = self.delivered_bytes.saturating_sub(self.text_offset);
        self.text_offset += text.len();
        self.delivered_bytes = self.delivered_bytes.max(self.text_offset);
        text.drain(..text.floor_char_boundary(duplicate_bytes));
        (!text.is_empty()).then_some(Activity::Text { text })
    }

    fn decode_tool_call(&mut self, message: &Value) -> Vec<Activity> {
        let [call, name, status] = ["call_id", "name", "status"]
            .map(|key| message[key].as_str().unwrap_or_default().to_owned());
        let (arguments, result) = (&message["args"], &message["result"]);
        let (subject, is_running) = (find_subject(arguments), status == "running");
        // The SDK repeats `running` while the model generates the call, initially with empty
        // arguments.
        let is_blank = subject.is_some_and(str::is_empty);
        let mut activities = Vec::new();
        if !(is_running && is_blank) && self.started_calls.insert(call.clone()) {
            let subject = text::truncate_line(&secrets::redact(subject.unwrap_or_default()), 500);
            activities.push(Activity::ToolStarted { call: call.clone(), name, subject });
        } else if is_running {
            activities.push(Activity::Working);
        }
        if !is_running && self.ended_calls.insert(call.clone()) {
            activities.extend(parse_todos(&result["value"]).or_else(|| parse_todos(arguments)));
            // A local call always has status "completed", and a nonzero exit code counts as
            // "success".
            let failed = status == "error"
                || result["status"] == "error"
                || result["value"]["exitCode"].as_f64().is_some_and(|code| code != 0.0);
            activities.push(Activity::ToolEnded { call, failed });
        }
        activities
    }
}

/// Returns the most descriptive value in `arguments`, for display.
fn find_subject(arguments: &Value) -> Option<&str> {
    let keys = ["command", "pattern", "globPattern", "path", "query", "toolName", "description"];
    keys.iter().find_map(|key| arguments[key].as_str())
}

fn parse_todos(object: &Value) -> Option<Activity> {
    let mut items = Vec::<Todo>::deserialize(&object["todos"]).ok()?;
    for item in items.iter_mut().filter(|item| item.status == "inProgress") {
        item.status = "in_progress".into();
    }
    Some(Activity::Todos { items })
}

/// Parses token counts, which are JSON numbers in a message and strings in a result.
pub fn parse_usage(counts: &Value) -> Option<Usage> {
    let count = |key: &str| {
        counts[key].as_u64().or_else(|| counts[key].as_str()?.parse().ok()).unwrap_or(0)
    };
    let parts = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"].map(count);
    let total = count("totalTokens").max(parts.into_iter().fold(0, u64::saturating_add));
    counts.is_object().then_some(Usage { input: parts[0], output: parts[1], total })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns the decoded text and token total. In `script`, `|` is a reconnect, `RUNNING` and
    /// `request` start a run, and a number is a token count.
    fn decode_script(script: &str) -> (String, u64) {
        let (mut messages, mut output, mut tokens) = (MessageDecoder::default(), String::new(), 0);
        for token in script.split(' ') {
            let (kind, message) = match (token, token.parse::<u64>()) {
                ("|", _) => {
                    messages.mark_reconnected();
                    continue;
                }
                ("RUNNING", _) => ("status", json!({"status": token})),
                ("request", _) => (token, json!({})),
                (_, Ok(count)) => ("usage", json!({"usage": {"totalTokens": count}})),
                _ => ("assistant", json!({"message": {"content": [{"text": token}]}})),
            };
            for update in messages.decode_message(kind, &message) {
                match update {
                    TurnEvent::Activity(Activity::Text { text }) => output += &text,
                    TurnEvent::Usage(usage) => tokens = usage.total,
                    _ => unreachable!(),
                }
            }
        }
        (output, tokens)
    }

    #[test]
    fn reconnect_delivers_text_and_usage_exactly_once() {
        for script in [
            "RUNNING é a 1 a b 2",
            "RUNNING é a 1 | a b 2",
            "RUNNING é a 1 | RUNNING é a 1 a b 2",
            "RUNNING é a 1 | request RUNNING éaa 1 | | b 2",
        ] {
            assert_eq!(decode_script(script), ("éaab".into(), 3), "{script}");
        }
    }

    #[test]
    fn tool_call_emits_one_start_and_one_end_with_result_status() {
        for (result, failed) in [
            (json!({"status": "success", "value": {"exitCode": 0}}), false),
            (json!({"status": "success", "value": {"exitCode": 2}}), true),
            (json!({"status": "error", "error": {"message": "timed out"}}), true),
        ] {
            let mut messages = MessageDecoder::default();
            let steps =
                [("running", ""), ("running", "ls"), ("completed", "ls"), ("completed", "ls")];
            let updates = steps.into_iter().flat_map(|(status, command)| {
                let call = json!({
                    "call_id": "c", "name": "shell", "status": status,
                    "args": {"command": command}, "result": result,
                });
                messages.decode_message("tool_call", &call)
            });
            let activities = updates.map(|update| match update {
                TurnEvent::Activity(activity) => activity,
                _ => unreachable!(),
            });
            let (call, name, subject) = ("c".into(), "shell".into(), "ls".into());
            let started = Activity::ToolStarted { call, name, subject };
            let ended = Activity::ToolEnded { call: "c".into(), failed };
            assert_eq!(activities.collect::<Vec<_>>(), [Activity::Working, started, ended]);
        }
    }
}
