//! Tests the binary with Cursor's real bridge and a mock API. `.ci/real-bridge` runs these tests.

#![cfg(target_os = "linux")]

mod backend;
mod fixture;
mod proxy;
mod wire;

mod end_to_end;
mod fake_conformance;
mod local_runs;
mod startup;
