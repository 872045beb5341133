//! `--max-time`, `--max-tokens` and `--max-cost`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::config::{Money, Settings};
use crate::text::format_duration;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum BudgetError {
    #[error("the time budget is exhausted: --max-time is {}", format_duration(*.0))]
    Time(Duration),
    #[error("the token budget is exhausted: --max-tokens is {max}, and {used} were used")]
    Tokens { max: u64, used: u64 },
    #[error("the cost budget is exhausted: --max-cost is {max}, and {used} was used")]
    Cost { max: Money, used: Money },
    #[error("--max-tokens cannot be enforced, because the backend reported no token count")]
    MissingTokens,
    #[error("--max-cost cannot be enforced, because the backend reports no cost")]
    MissingCost,
    #[error(
        "--max-cost cannot be enforced, because the backend reported no final cost in {}",
        format_duration(*.0)
    )]
    CostTimeout(Duration),
}

/// Shared by all conversations of a run.
pub struct Budget {
    max_time: Option<Duration>,
    max_tokens: Option<u64>,
    max_cost: Option<Money>,
    clock: Arc<dyn Clock>,
    started_at: Instant,
    is_usage_missing: AtomicBool,
    /// On a remote worker, the error of the whole run's budget.
    run_error: OnceLock<BudgetError>,
}

impl Budget {
    pub fn new(settings: &Settings, clock: Arc<dyn Clock>) -> Self {
        Self {
            max_time: settings.max_time,
            max_tokens: settings.max_tokens.map(|count| count.0),
            max_cost: settings.max_cost,
            started_at: clock.now(),
            is_usage_missing: AtomicBool::new(false),
            run_error: OnceLock::new(),
            clock,
        }
    }

    pub fn has_cost_limit(&self) -> bool {
        self.max_cost.is_some()
    }

    /// Records that a turn finished without a token count.
    pub fn mark_usage_missing(&self) {
        self.is_usage_missing.store(true, Ordering::Relaxed);
    }

    /// Records that the run's totals, which only its coordinator knows, have reached a limit.
    pub fn mark_exhausted(&self, error: BudgetError) {
        let _ = self.run_error.set(error);
    }

    pub fn get_remaining_time(&self) -> Duration {
        if let Some(BudgetError::Time(_)) = self.run_error.get() {
            return Duration::ZERO;
        }
        let elapsed = self.clock.now() - self.started_at;
        self.max_time.map_or(Duration::MAX, |max| max.saturating_sub(elapsed))
    }

    pub fn ensure_time_remains(&self) -> Result<(), BudgetError> {
        let exhausted = self.max_time.filter(|_| self.get_remaining_time().is_zero());
        exhausted.map_or(Ok(()), |max| Err(BudgetError::Time(max)))
    }

    pub fn ensure_available(&self, token_count: u64, cost: Money) -> Result<(), BudgetError> {
        self.ensure_time_remains()?;
        self.run_error.get().cloned().map_or(Ok(()), Err)?;
        Err(match (self.max_tokens, self.max_cost) {
            (Some(max), _) if token_count >= max => BudgetError::Tokens { max, used: token_count },
            (Some(_), _) if self.is_usage_missing.load(Ordering::Relaxed) => {
                BudgetError::MissingTokens
            }
            (_, Some(max)) if cost >= max => BudgetError::Cost { max, used: cost },
            _ => return Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::BudgetError::*;
    use super::*;

    #[test]
    fn budget_is_exhausted_exactly_at_each_limit() {
        let dollar = Money(100.0);
        for (settings, seconds, token_count, cents, expected) in [
            ("", 9999, u64::MAX, 1e9, Ok(())),
            ("max_time = '1m'", 59, 0, 0.0, Ok(())),
            ("max_time = '1m'\nmax_tokens = 1", 60, 5, 0.0, Err(Time(Duration::from_mins(1)))),
            ("max_tokens = 10", 0, 9, 0.0, Ok(())),
            ("max_tokens = 10", 0, 10, 0.0, Err(Tokens { max: 10, used: 10 })),
            ("max_cost = 1", 0, 0, 99.9, Ok(())),
            ("max_cost = 1", 0, 0, 100.0, Err(Cost { max: dollar, used: dollar })),
        ] {
            let clock = Arc::new(Mutex::new(Instant::now()));
            let budget = Budget::new(&toml::from_str(settings).unwrap(), clock.clone());
            *clock.lock().unwrap() += Duration::from_secs(seconds);
            assert_eq!(budget.ensure_available(token_count, Money(cents)), expected, "{settings}");
        }
    }
}
