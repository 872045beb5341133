//! A non-blocking semaphore: a request above `max_count` is rejected with status 429, not queued.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::http::{ApiError, StatusCode};

pub struct ConcurrencyLimit {
    active_count: Arc<AtomicUsize>,
    max_count: usize,
    resource_name: &'static str,
    flag: &'static str,
}

pub struct Permit(Arc<AtomicUsize>);

impl ConcurrencyLimit {
    pub fn new(max_count: usize, resource_name: &'static str, flag: &'static str) -> Self {
        Self { active_count: Arc::default(), max_count, resource_name, flag }
    }

    pub fn try_acquire(&self) -> Result<Permit, ApiError> {
        let permit = Permit(Arc::clone(&self.active_count));
        if self.active_count.fetch_add(1, SeqCst) < self.max_count {
            return Ok(permit);
        }
        Err(ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("the maximum number of {} ({}) is reached", self.resource_name, self.max_count),
            format!("try again later, or raise {}", self.flag),
        ))
    }

    pub fn is_in_use(&self) -> bool {
        self.active_count.load(SeqCst) > 0
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
