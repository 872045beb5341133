//! The settings and limits that all conversations of a run share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::retry::RetryPolicy;
use super::turn::Timeouts;
use crate::budget::Budget;
use crate::clock::{Clock, SystemClock};
use crate::config::Settings;
use crate::process::Interrupt;
use crate::routing::Routes;

pub struct AgentPolicy {
    pub budget: Budget,
    pub interrupt: Interrupt,
    pub max_context_chars: usize,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) retry: RetryPolicy,
    pub(super) timeouts: Timeouts,
    routes: Mutex<Routes>,
    has_started_turn: AtomicBool,
}

impl AgentPolicy {
    pub fn new(settings: &Settings, routes: Routes, interrupt: Interrupt) -> Self {
        let clock = Arc::new(SystemClock);
        Self {
            budget: Budget::new(settings, clock.clone()),
            max_context_chars: settings.ai_context_max_chars.get() as usize,
            retry: RetryPolicy::new(settings),
            timeouts: Timeouts { idle: settings.idle_timeout, phase: settings.phase_timeout },
            routes: Mutex::new(routes),
            has_started_turn: AtomicBool::new(false),
            interrupt,
            clock,
        }
    }

    pub fn lock_routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Until this is true, an error is a startup error.
    pub fn has_started_turn(&self) -> bool {
        self.has_started_turn.load(Ordering::Relaxed)
    }

    pub fn mark_turn_started(&self) {
        self.has_started_turn.store(true, Ordering::Relaxed);
    }
}
