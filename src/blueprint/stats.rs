//! Aggregates a blueprint's call log into call counts, durations, tokens and cost.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::Agent;
use super::provider::UsageSource;
use super::store::{CallPurpose, CallRecord};

#[derive(JsonSchema, Serialize)]
pub struct Stats {
    pub agents: BTreeMap<Agent, Totals>,
    /// Totals of every agent except `Agent::Discovery`.
    pub engineering: Totals,
    pub total: Totals,
}

#[derive(JsonSchema, Serialize)]
pub struct Totals {
    #[serde(rename = "runs")]
    pub run_count: usize,
    /// The sum of runs, retries, repairs and chunk requests.
    #[serde(rename = "calls")]
    pub call_count: usize,
    #[serde(rename = "retries")]
    pub retry_count: usize,
    #[serde(rename = "repairs")]
    pub repair_count: usize,
    #[serde(rename = "parts")]
    pub chunk_count: usize,
    /// Wall-clock time: overlapping calls are counted once.
    pub seconds: f64,
    /// The mean over streamed calls.
    pub first_token_seconds: Option<f64>,
    pub reported: TokenCounts,
    /// Estimates for the calls without reported usage.
    pub estimated: TokenCounts,
    pub schema_tokens: u64,
    pub largest_input: u64,
    pub largest_output: u64,
    /// In US dollars, if the provider reported it for every reply.
    pub cost: Option<f64>,
    pub models: BTreeSet<String>,
}

#[derive(JsonSchema, Serialize, Default, PartialEq)]
pub struct TokenCounts {
    pub input: u64,
    pub output: u64,
}

impl Stats {
    pub(super) fn from_calls(calls: &[CallRecord]) -> Self {
        let totals = |includes: &dyn Fn(Agent) -> bool| {
            Totals::from_calls(calls.iter().filter(|call| includes(call.agent)).collect())
        };
        let agents: BTreeSet<_> = calls.iter().map(|call| call.agent).collect();
        Self {
            agents: agents.into_iter().map(|key| (key, totals(&|agent| agent == key))).collect(),
            engineering: totals(&|agent| agent != Agent::Discovery),
            total: totals(&|_| true),
        }
    }
}

impl Totals {
    fn from_calls(mut calls: Vec<&CallRecord>) -> Self {
        calls.sort_by_key(|call| call.started_at);
        let count = |purpose| calls.iter().filter(|call| call.purpose == purpose).count();
        let usages = || calls.iter().filter_map(|call| call.usage);
        let tokens = |source| {
            usages().filter(|usage| usage.source == source).fold(
                TokenCounts::default(),
                |sum, usage| TokenCounts {
                    input: sum.input.saturating_add(usage.input),
                    output: sum.output.saturating_add(usage.output),
                },
            )
        };
        let latencies: Vec<_> = calls.iter().filter_map(|call| call.first_token_seconds).collect();
        Self {
            run_count: count(CallPurpose::Run),
            call_count: calls.len(),
            retry_count: count(CallPurpose::Retry),
            repair_count: count(CallPurpose::Repair),
            chunk_count: count(CallPurpose::Chunk),
            seconds: compute_wall_clock_seconds(&calls),
            first_token_seconds: (!latencies.is_empty())
                .then(|| latencies.iter().sum::<f64>() / latencies.len() as f64),
            reported: tokens(UsageSource::Reported),
            estimated: tokens(UsageSource::Estimated),
            schema_tokens: calls.iter().map(|call| call.schema_tokens).sum(),
            largest_input: usages().map(|usage| usage.input).max().unwrap_or(0),
            largest_output: usages().map(|usage| usage.output).max().unwrap_or(0),
            cost: usages().next().and_then(|_| usages().map(|usage| usage.cost).sum()),
            models: calls.iter().map(|call| call.model.clone()).collect(),
        }
    }
}

/// `calls` must be sorted by `started_at`.
fn compute_wall_clock_seconds(calls: &[&CallRecord]) -> f64 {
    let (mut seconds, mut counted_until) = (0.0, 0.0_f64);
    for call in calls {
        let start = call.started_at.duration_since(calls[0].started_at).as_secs_f64();
        let end = counted_until.max(start + call.seconds);
        seconds += end - counted_until.max(start);
        counted_until = end;
    }
    seconds
}
