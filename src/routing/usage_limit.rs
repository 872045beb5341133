//! The usage limits that a run has reached.

use std::time::Duration;

use jiff::Timestamp;

use super::Model;

/// Usage limits reset after hours, so shorter intervals only add rejected requests.
const RETRY_INTERVAL: Duration = Duration::from_mins(15);
/// Allows for rounding in the reported time, and for clock skew.
const RESET_MARGIN: Duration = Duration::from_secs(1);

/// What a backend reports about a usage limit.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LimitDetails {
    pub scope: LimitScope,
    pub resets_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum LimitScope {
    /// Treated as `Model`, until the agent's default model is rejected too.
    #[default]
    Unknown,
    Model,
    Account,
}

#[derive(Debug, Clone)]
struct UsageLimit {
    model: Model,
    is_account_wide: bool,
    has_reset_time: bool,
    /// `None` for the rest of the run.
    retry_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct UsageLimits(Vec<UsageLimit>);

impl UsageLimits {
    /// `is_default_model` is true if no other model of the agent can replace `model`.
    pub fn record_limit(
        &mut self,
        model: &Model,
        details: LimitDetails,
        is_default_model: bool,
        now: Timestamp,
    ) {
        let is_account_wide = details.scope == LimitScope::Account
            || (details.scope == LimitScope::Unknown && is_default_model);
        // An account-wide limit explains the earlier rejections of the agent's other models.
        self.0.retain(|limit| match limit.retry_at {
            Some(retry_at) => retry_at > now,
            None => !is_account_wide || limit.model.agent != model.agent,
        });
        let retry_at = match details.resets_at {
            Some(resets_at) if resets_at > now => resets_at.checked_add(RESET_MARGIN).ok(),
            // The reset is overdue, so the delay doubles with each rejection.
            Some(resets_at) => {
                let overdue = now.duration_since(resets_at).unsigned_abs();
                Some(now + (overdue + RESET_MARGIN).min(RETRY_INTERVAL))
            }
            None => (is_account_wide || is_default_model).then(|| now + RETRY_INTERVAL),
        };
        let has_reset_time = details.resets_at.is_some_and(|resets_at| resets_at > now);
        self.0.push(UsageLimit { model: model.clone(), is_account_wide, has_reset_time, retry_at });
    }

    fn list_for_model(&self, model: &Model) -> impl Iterator<Item = &UsageLimit> {
        self.0.iter().filter(|limit| {
            limit.model.agent == model.agent
                && (limit.is_account_wide || limit.model.id == model.id)
        })
    }

    /// Returns `None` if `model` is available at `now`.
    pub fn find_retry_time(&self, model: &Model, now: Timestamp) -> Option<RetryTime> {
        let times = self.list_for_model(model).map(|limit| RetryTime {
            at: limit.retry_at.unwrap_or(Timestamp::MAX),
            is_reported: limit.has_reset_time,
        });
        times.filter(|time| time.at > now).max()
    }

    /// Removes the limits whose retry time is an estimate.
    pub fn clear_estimates(&mut self) {
        self.0.retain(|limit| limit.has_reset_time || limit.retry_at.is_none());
    }
}

/// When a model that is at its usage limit is tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RetryTime {
    pub at: Timestamp,
    /// True if the backend reported the reset time, so that an earlier attempt cannot succeed.
    pub is_reported: bool,
}
