//! The dependencies of an operation that calls the provider.

use crate::blueprint::provider::{Provider, Settings};
use crate::blueprint::{Event, Preferences};
use crate::process::Interrupt;

#[derive(Clone, Copy)]
pub struct WorkflowContext<'a> {
    pub provider: &'a dyn Provider,
    pub settings: &'a Settings,
    pub interrupt: &'a Interrupt,
    /// Called from more than one thread.
    pub emit_event: &'a (dyn Fn(Event) + Sync),
}

/// Owns the parts of `WorkflowContext` that all operations of a process share.
pub struct ProviderConnection {
    pub provider: Box<dyn Provider>,
    pub settings: Settings,
    /// The flags that selected `provider`.
    pub preferences: Preferences,
    pub interrupt: Interrupt,
}

impl ProviderConnection {
    pub fn create_context<'a>(
        &'a self,
        emit_event: &'a (dyn Fn(Event) + Sync),
    ) -> WorkflowContext<'a> {
        let Self { provider, settings, interrupt, .. } = self;
        WorkflowContext { provider: &**provider, settings, interrupt, emit_event }
    }
}
