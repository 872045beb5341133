//! The `cyclopsctl` program. Its interface is the command line; `docs/architecture.md` maps the code.

mod agent;
mod blueprint;
mod budget;
mod checks;
mod cli;
mod clock;
mod command_hints;
mod config;
mod config_value;
mod cycle;
mod doctor;
mod error;
mod events;
mod evidence;
mod files;
mod git;
mod handover;
mod journal;
mod json_extract;
mod limits;
mod preflight;
mod process;
mod prompts;
mod requirements;
mod routing;
mod run;
mod secrets;
mod setup;
mod tasks;
mod temporary_files;
mod text;
mod ui;
mod verdict;
mod verify;
mod workspace;
mod worktree_pool;

pub use cli::main;

/// Returns the configuration of every property test, with a fixed seed.
#[cfg(test)]
fn build_proptest_config() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
