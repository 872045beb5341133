//! Compares a cycle's result with its baseline. A gate reports violations, and repairs nothing.

mod change_set;
mod check_gate;
mod file_roles;
mod gates;
mod ignored_files;
mod inline_tests;
mod manifest;
mod queue_audit;
mod report_findings;
mod rerun_cache;
mod reruns;
mod rules;
mod start_state;
mod undelivered;
mod verifier;
mod violation;

pub use gates::{
    FINAL_GATES, IMPLEMENTATION_GATES, QueueGate, UPDATE_GATES, list_update_violations,
};
pub use queue_audit::{QueueAudit, find_user_cancellation};
pub use rules::{Successor, find_handover_error};
pub use start_state::{StartState, find_acceptance_check};
pub use verifier::{Gate, Inspection, Verifier};
pub use violation::{Violation, ViolationText};
