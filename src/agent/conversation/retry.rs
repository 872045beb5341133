//! Decides whether a failed turn is retried, and after which delay.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use crate::agent::BackendErrorKind;
use crate::config::{Backoff, RetryOn, Settings};
use crate::routing::RetryTime;

/// The time by which a wait for a reported reset may exceed `--wait-for-limits`.
const RESET_TOLERANCE: Duration = Duration::from_secs(5);

pub struct RetryPolicy {
    max_attempts: u32,
    backoff: Backoff,
    limit_wait: Mutex<LimitWait>,
}

/// `--wait-for-limits`, for the whole run. Time in which several workers wait counts once.
struct LimitWait {
    remaining: Duration,
    /// The end of the latest wait that has been deducted.
    reserved_until: Timestamp,
}

/// The failed attempts of one message.
#[derive(Default)]
pub struct Attempts {
    failure_count: u32,
    has_used_single_retry: bool,
}

impl RetryPolicy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            max_attempts: match settings.retry_on {
                RetryOn::Transient => settings.retry_max_attempts.get(),
                RetryOn::Off => 1,
            },
            backoff: settings.retry_backoff_seconds.clone(),
            limit_wait: Mutex::new(LimitWait {
                remaining: settings.wait_for_limits,
                reserved_until: Timestamp::MIN,
            }),
        }
    }

    /// Deducts the wait for a usage limit from `--wait-for-limits`, and returns it. Returns `None`
    /// if no time is left, or if the reported reset is later than the remaining time.
    pub fn reserve_limit_wait(&self, retry_time: RetryTime, now: Timestamp) -> Option<Duration> {
        let mut wait = self.lock_limit_wait();
        let available = wait.remaining + wait.get_reserved_time(now);
        let required = retry_time.at.duration_since(now).unsigned_abs();
        if available.is_zero() || (retry_time.is_reported && required > available + RESET_TOLERANCE)
        {
            return None;
        }
        let delay = if retry_time.is_reported { required } else { required.min(available) };
        wait.deduct(now, delay);
        Some(delay)
    }

    /// Counts the last `duration`, which the agent itself spent waiting at a usage limit.
    pub fn deduct_limit_wait(&self, duration: Duration) {
        self.lock_limit_wait().deduct(Timestamp::now() - duration, duration);
    }

    fn lock_limit_wait(&self) -> MutexGuard<'_, LimitWait> {
        self.limit_wait.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` if the turn must not be retried.
    pub fn select_delay(
        &self,
        kind: BackendErrorKind,
        attempts: &mut Attempts,
    ) -> Option<Duration> {
        use BackendErrorKind::*;
        let is_retryable = match kind {
            Transient | Disconnected | EmptyTurn => true,
            // The preflight verified the key, so `Unauthorized` may be a stale session, which
            // resuming renews.
            Unknown | Idle | Protocol | Unauthorized | UnknownAgent => {
                !std::mem::replace(&mut attempts.has_used_single_retry, true)
            }
            UsageLimit | LoggedOut | Rejected | Refused | ContextWindowFull | Cancelled
            | TimedOut | Interrupted(_) => false,
        };
        attempts.failure_count += 1;
        (is_retryable && attempts.failure_count < self.max_attempts)
            .then(|| self.backoff.get_delay(attempts.failure_count - 1))
    }
}

impl LimitWait {
    fn get_reserved_time(&self, from: Timestamp) -> Duration {
        self.reserved_until.duration_since(from).try_into().unwrap_or_default()
    }

    fn deduct(&mut self, start: Timestamp, duration: Duration) {
        let unreserved = duration.saturating_sub(self.get_reserved_time(start));
        self.remaining = self.remaining.saturating_sub(unreserved);
        self.reserved_until = self.reserved_until.max(start + duration);
    }
}

#[cfg(test)]
mod tests {
    use super::BackendErrorKind::*;
    use super::*;

    #[test]
    fn retry_delays_depend_on_error_kind_and_settings() {
        for (settings, kind, expected) in [
            ("", Transient, &[5, 15, 60, 180, 600, 600, 600][..]),
            ("retry_max_attempts = 3\nretry_backoff_seconds = '2'", Disconnected, &[2, 2]),
            ("retry_on = false", Transient, &[]),
            ("", Unknown, &[5]),
            ("", Idle, &[5]),
            ("", TimedOut, &[]),
            ("", Cancelled, &[]),
            ("", Rejected, &[]),
            ("", UsageLimit, &[]),
        ] {
            let policy = RetryPolicy::new(&toml::from_str(settings).unwrap());
            let mut attempts = Attempts::default();
            let delays = std::iter::from_fn(|| policy.select_delay(kind, &mut attempts));
            let seconds: Vec<_> = delays.map(|delay| delay.as_secs()).collect();
            assert_eq!(seconds, expected, "{kind:?} with {settings:?}");
        }
    }

    #[test]
    fn limit_waits_share_one_duration_and_overlapping_waits_count_once() {
        for (is_reported, expected) in [(false, &[900, 900, 600][..]), (true, &[900, 900])] {
            let policy = RetryPolicy::new(&toml::from_str("wait_for_limits = '40m'").unwrap());
            let mut now = Timestamp::UNIX_EPOCH;
            let delays = std::iter::from_fn(|| {
                let retry_time = RetryTime { at: now + Duration::from_mins(15), is_reported };
                let delay = policy.reserve_limit_wait(retry_time, now)?;
                // A second worker waits at the same time.
                assert_eq!(policy.reserve_limit_wait(retry_time, now), Some(delay));
                now += delay;
                Some(delay)
            });
            assert_eq!(delays.map(|delay| delay.as_secs()).collect::<Vec<_>>(), expected);
        }
    }
}
