//! Counts the tokens of one turn, from each of the forms in which agents report them.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::wire::parse_usage;
use crate::config::TokenReport;
use crate::events::Usage;

/// The latest `TokenReport::Cumulative` value of one session in one agent process.
pub type SessionUsage = Arc<Mutex<Usage>>;

/// Each method returns the turn's usage if it has increased.
pub struct TokenCounter {
    report: TokenReport,
    session_usage: SessionUsage,
    update_sum: Usage,
    chunk_sum: Usage,
    /// An agent may report the same tokens in several forms, so only the largest total counts.
    largest_total: u64,
}

impl TokenCounter {
    pub fn new(report: TokenReport, session_usage: SessionUsage) -> Self {
        let (update_sum, chunk_sum) = Default::default();
        Self { report, session_usage, update_sum, chunk_sum, largest_total: 0 }
    }

    /// Counts a `token_usage` update.
    pub fn count_update(&mut self, update: &Value) -> Option<Usage> {
        self.update_sum += parse_usage(update);
        self.record_usage(self.update_sum)
    }

    /// Counts the `_meta` of a message chunk.
    pub fn count_chunk(&mut self, meta: &Value) -> Option<Usage> {
        if self.report == TokenReport::PerModelCall {
            self.chunk_sum += parse_usage(meta);
        }
        self.record_usage(self.chunk_sum)
    }

    /// Counts a `session/prompt` result.
    pub fn count_result(&mut self, result: &Value) -> Option<Usage> {
        let usage = Some(parse_usage(result)).filter(|usage| usage.total > 0)?;
        match self.report {
            TokenReport::Unavailable => None,
            TokenReport::PerTurn | TokenReport::PerModelCall => self.record_usage(usage),
            TokenReport::Cumulative => {
                let previous = std::mem::replace(
                    &mut *self.session_usage.lock().unwrap_or_else(PoisonError::into_inner),
                    usage,
                );
                // A lower value means that the agent has reset its count.
                let previous =
                    if previous.total > usage.total { Usage::default() } else { previous };
                self.record_usage(Usage {
                    input: usage.input.saturating_sub(previous.input),
                    output: usage.output.saturating_sub(previous.output),
                    total: usage.total - previous.total,
                })
            }
        }
    }

    fn record_usage(&mut self, usage: Usage) -> Option<Usage> {
        let has_increased = usage.total > self.largest_total;
        self.largest_total = self.largest_total.max(usage.total);
        has_increased.then_some(usage)
    }
}
