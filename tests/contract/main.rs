//! Snapshots of the interfaces that users' programs depend on: flags, JSON output, the journal and
//! the HTTP API. Help text and messages are excluded, because their wording may change.
//!
//! A removed or changed line in one of these snapshots is a breaking change, and needs an upgrade
//! step in `CHANGELOG.md`.

// The agents and checks are scripted in the POSIX shell.
#![cfg(unix)]

mod flags;
mod journal;
mod json_output;
mod openapi;
mod shape;
