//! `--workers`: cycles in `cyclopsctl worker` processes, which a launcher starts on any machine.
//!
//! In the coordinator, a `slot` launches a `worker_process`, and a `relay` follows each of its
//! cycles. In the worker, the `server` runs them in its `repository`, and the `uplink` reports them.

mod connection;
mod frame;
mod launch;
mod protocol;
mod relay;
mod repository;
mod server;
mod slot;
mod uplink;
mod validation;
mod worker_process;

pub use launch::LaunchPlan;
pub use protocol::StartupStep;
pub use relay::discard_running_turn;
pub use server::serve_coordinator;
pub use slot::Slot;
pub use worker_process::diagnose_worker;
