//! Runs remote workers through real OpenSSH, Slurm and bubblewrap, with the recipes in
//! docs/workers.md. `.ci/worker-engines` installs the engines and runs these tests as root.

#![cfg(target_os = "linux")]

/// Defines each test once for SSH and once for Slurm.
macro_rules! test_each_engine {
    ($($test:ident),*) => {$(
        mod $test {
            test_each_engine!($test: ssh Ssh, slurm Slurm);
        }
    )*};
    ($test:ident: $($name:ident $engine:ident),*) => {$(
        #[test]
        #[ignore = "needs the real engines; run .ci/worker-engines"]
        fn $name() {
            super::$test(crate::fixture::Engine::$engine);
        }
    )*};
}

#[expect(dead_code, reason = "these tests use only OpenCode")]
#[path = "../real_agents/fixture.rs"]
mod agent_fixture;
mod fixture;
mod keys;
mod lost_workers;
#[expect(dead_code, reason = "these tests script no provider error")]
#[path = "../real_agents/model.rs"]
mod model;
mod network;
mod opencode;
mod processes;
mod queues;
mod sandbox;
mod slurm_cluster;
mod ssh_server;
